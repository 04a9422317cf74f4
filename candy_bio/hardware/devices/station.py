"""A station: a rig's cameras and lights, opened and working together.

A camera keeps a queue of frames, so the frames that it delivers just after a change of light are stale. They
are dropped. The lights are switched off on every way out, including signals.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.hardware.devices.lights import PinLights, SerialLights, SteadyLights
from candy_bio.hardware.devices.opencv import OpenCVCamera
from candy_bio.hardware.devices.pi_camera import PiCamera
from candy_bio.hardware.devices.signals import TERMINATING, exiting_cleanly, postponed
from candy_bio.rigs import Camera, Rig, Step
from candy_bio.rigs.calibration import Calibration

Frames = dict[str, list[NDArray[Any]]]
"""Each camera's frames, in the order of the steps that it recorded."""


class FrameSource(Protocol):
    """What a station needs of a camera."""

    def read(self) -> NDArray[Any]:
        """Return the oldest unread frame. Raise `DeviceError` rather than wait for ever."""


class Lights(Protocol):
    """What a station needs of its lights."""

    def show(self, step: Step | None) -> bool:
        """Light only the step's banks, or none for None. Return whether waiting frames are now stale."""


@dataclass(frozen=True)
class Presentation:
    """What is shown to a rig.

    Parameters
    ----------
    person : str
        Whose hand it is, or for an attack whom it copies.
    hand : {"left", "right"}
        Which hand.
    capture : int
        The number of the presentation, from 1.
    species : str
        The attack instrument, or "" if it is bona fide.
    finger : {"", "thumb", "index", "middle", "ring", "little"}
        Which finger, on a rig for single fingers.
    """

    person: str
    hand: str = "right"
    capture: int = 1
    species: str = ""
    finger: str = ""

    @property
    def body_part(self) -> str:
        """In words, such as "left hand" or "right index finger"."""
        if not self.finger:
            return f"{self.hand} hand"
        return f"{self.hand} thumb" if self.finger == "thumb" else f"{self.hand} {self.finger} finger"


Subject = Presentation | Literal["nothing", "card", "sphere"]
"""What is held before a rig: a presentation, or one of the three targets for calibration."""


class Station:
    """A rig's devices, which record its sequence together.

    Parameters
    ----------
    rig : Rig
        What to record.
    cameras : mapping of str to FrameSource
        For each camera's name, an object whose ``read()`` gives its oldest unread frame, (H, W) or RGB.
    lights : Lights
        An object whose ``show(step)`` lights that step's banks, or none for None, and says whether the light
        changed.
    """

    simulated = False
    replayed = False

    def __init__(self, rig: Rig, cameras: Mapping[str, FrameSource], lights: Lights) -> None:
        self.rig = rig
        self.cameras = cameras
        self.lights = lights
        self.calibration: Mapping[str, Calibration] = {}

    def expect(self, subject: Subject) -> None:
        """Announce the next subject. A simulated station needs this, and a real one ignores it."""

    def record(self, steps: Sequence[Step | None] | None = None) -> Frames:
        """Record the rig's sequence, or these steps, and then switch the lights off.

        A step of None is a dark frame.
        """
        frames: Frames = {camera.name: [] for camera in self.rig.cameras}
        with postponed("SIGTSTP"):
            try:
                for step in self.rig.sequence if steps is None else steps:
                    cameras = self.rig.cameras_for(step)
                    if self.lights.show(step):
                        self._drop_stale(cameras)
                    for camera in cameras:
                        frames[camera.name].append(self.cameras[camera.name].read())
            finally:
                _switch_off(self.lights)
        return frames

    @contextmanager
    def lit(self, step: Step) -> Iterator[None]:
        """Keep a step's lights on within the block, in which its cameras can be read at will."""
        with postponed("SIGTSTP"):
            try:
                if self.lights.show(step):
                    self._drop_stale(self.rig.cameras_for(step))
                yield
            finally:
                _switch_off(self.lights)

    def _drop_stale(self, cameras: Sequence[Camera]) -> None:
        """Read and discard the frames that wait in each camera's queue."""
        # Taking turns keeps the cameras in step, and waits for them all at once.
        for age in range(max(camera.queued_frames for camera in cameras)):
            for camera in cameras:
                if age < camera.queued_frames:
                    self.cameras[camera.name].read()


@contextmanager
def open_rig(rig: Rig) -> Iterator[Station]:
    """Open a rig's devices for a ``with`` block. However that ends, the lights are switched off.

    Parameters
    ----------
    rig : Rig
        With a `device` for each camera. If its lights change, it also needs a `controller` or `pins`.

    Yields
    ------
    Station
    """
    _require_complete(rig)
    if not (rig.controller or rig.has_pins):
        rig = rig.model_copy(update={"cameras": tuple(map(_under_steady_light, rig.cameras))})
    with exiting_cleanly(), ExitStack() as stack:
        lights = stack.enter_context(closing(_open_lights(rig)))
        _switch_off(lights)
        cameras = {camera.name: stack.enter_context(closing(_open_camera(camera))) for camera in rig.cameras}
        try:
            yield Station(rig, cameras, lights)
        finally:
            if not lights.dark:
                _switch_off(lights)


def _require_complete(rig: Rig) -> None:
    """Refuse a rig whose file lacks a device, or a way to switch lights that must change."""
    missing = [f'`device` of camera "{camera.name}"' for camera in rig.cameras if not camera.device]
    lightings = {(step.wavelength, frozenset(step.banks)) for step in rig.sequence}
    if len(lightings) > 1 and not (rig.controller or rig.has_pins):
        missing.append("a [controller] or `pins` to switch its lights")
    if missing:
        raise InputError(
            f'rig "{rig.name}" lacks {", ".join(missing)}. Fill in its file, or use --simulate. '
            "`candy-bio capture --show-rig [sweet|finger|dorsal|palm]` prints a file for --rig"
        )


def _under_steady_light(camera: Camera) -> Camera:
    """Return the camera as it is used under steady light, where a video file has no stale frames."""
    if Path(camera.device).is_file() and "queued_frames" not in camera.model_fields_set:
        return camera.model_copy(update={"queued_frames": 0})
    return camera


def _open_lights(rig: Rig) -> SerialLights | PinLights | SteadyLights:
    if rig.controller:
        return SerialLights(rig, rig.controller)
    return PinLights(rig) if rig.has_pins else SteadyLights()


def _open_camera(camera: Camera) -> OpenCVCamera | PiCamera:
    return OpenCVCamera(camera) if camera.pi_number is None else PiCamera(camera)


def _switch_off(lights: Lights) -> None:
    """Switch every light off, without letting a signal interrupt that."""
    with postponed("SIGINT", *TERMINATING):  # an impatient second Ctrl-C must not cut this short
        lights.show(None)
