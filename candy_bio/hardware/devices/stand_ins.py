"""Rigs without devices: the simulator, and stored captures played back."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.database import read_capture
from candy_bio.hardware.devices.scenes import scene_for
from candy_bio.hardware.devices.station import Presentation, Station, Subject
from candy_bio.rigs import Camera, Rig, Step

POSES_PER_RETAKE = 1_000_000
"""Added to the capture number for each retake, so that its pose is not that of any other capture."""


class _Switch:
    """Lights that only record which step is lit."""

    step: Step | None = None

    def show(self, step: Step | None) -> bool:
        self.step = step
        return False  # a frame is made when it is asked for, so none is stale


@dataclass(frozen=True)
class _Feed:
    """A camera whose frames come from a function."""

    read: Callable[[], NDArray[Any]]


class _StandIn(Station):
    """A station with no devices. A subclass makes each frame on demand."""

    def __init__(self, rig: Rig) -> None:
        self._switch = _Switch()
        feeds = {camera.name: _Feed(partial(self._frame, camera)) for camera in rig.cameras}
        super().__init__(rig, feeds, self._switch)

    def _frame(self, camera: Camera) -> NDArray[Any]:
        """Return a camera's frame under the step that is now lit."""
        raise NotImplementedError


class SimulatedStation(_StandIn):
    """A station that renders its frames with the simulator.

    A person named by a number, such as "007", is that person of the simulated datasets. Any other name also
    stands for one fixed person.

    Parameters
    ----------
    rig : Rig
        The cameras and lights to render.
    seed : int
        Fixes the hands and the noise.
    """

    simulated = True

    def __init__(self, rig: Rig, seed: int = 0) -> None:
        super().__init__(rig)
        self._seed = seed
        self._shown: Counter[Presentation] = Counter()
        self.expect("nothing")

    def expect(self, subject: Subject) -> None:
        """Put the subject into the scene. A presentation that is repeated gets a new pose each time."""
        self._takes: Counter[tuple[str, Step | None]] = Counter()
        if isinstance(subject, Presentation):
            retakes = self._shown[subject]
            self._shown[subject] += 1
            subject = replace(subject, capture=subject.capture + POSES_PER_RETAKE * retakes)
        self._scene = scene_for(self.rig, subject, self._seed)

    def _frame(self, camera: Camera) -> NDArray[Any]:
        view = camera.name, self._switch.step
        self._takes[view] += 1
        return self._scene.render(camera, self._switch.step, self._takes[view] - 1)


class ReplayStation(_StandIn):
    """Plays the next capture file for each presentation. The rig and calibration are those in the files.

    Parameters
    ----------
    paths : sequence of path
        Captures of one rig, in the order in which to play them.
    """

    replayed = True

    def __init__(self, paths: Sequence[str | Path]) -> None:
        self._waiting = list(paths)
        if not self._waiting:
            raise InputError("no capture is given to replay")
        self._capture, self._started = read_capture(paths[0]), False
        super().__init__(self._capture.rig)
        self.simulated, self.calibration = self._capture.simulated, self._capture.calibration

    def expect(self, subject: Subject) -> None:
        """Move on to the next stored capture, whoever the subject is said to be."""
        if not isinstance(subject, Presentation):
            raise InputError("stored captures hold no calibration targets")
        if not self._waiting:
            raise InputError("no capture is left to replay; give --replay once for each presentation")
        path = self._waiting.pop(0)
        if self._started:  # the first was read for its rig
            self._capture = read_capture(path)
        self._started = True
        if (self._capture.rig, self._capture.simulated) != (self.rig, self.simulated):
            raise InputError(f"{path} is from another rig than the first capture that was replayed")
        if absent := [camera.name for camera in self.rig.cameras if camera.name not in self._capture.frames]:
            raise InputError(f"{path} has no frames of camera {absent[0]}; replay a capture of the whole rig")
        self.calibration = self._capture.calibration

    @property
    def unplayed(self) -> list[str | Path]:
        """The captures that no presentation has asked for yet."""
        return list(self._waiting)

    def _frame(self, camera: Camera) -> NDArray[Any]:
        index = self.rig.steps_for(camera).index(self._switch.step)
        return self._capture.frames[camera.name][index]
