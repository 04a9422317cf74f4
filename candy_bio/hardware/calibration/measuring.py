"""Measuring a rig's dark frames, flat fields and light directions.

Levels are shares of a camera's full scale. A stack is an array of frames, (K, H, W).
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.hardware.acquisition import Operator, acquire
from candy_bio.hardware.calibration.sphere import light_directions
from candy_bio.hardware.devices.station import Frames, Station, Subject
from candy_bio.imaging.photometric.stereo import checked_lights
from candy_bio.rigs import Camera, Step
from candy_bio.rigs.calibration import FLAT_SHAPE, Calibration, photometric_lightings

DARK_FRAMES = 8
REPEATS = 2
MAX_DARK_LEVEL = 0.25
MIN_CARD_LEVEL = 0.05
MAX_CARD_SATURATED = 0.01
MAX_FLICKER = 0.1
MIN_FLAT = 0.1
"""Caps the gain in corners that a light hardly reaches, where it would only raise noise."""

Stack = NDArray[np.float32]


def calibrate(station: Station, operator: Operator | None = None) -> dict[str, Calibration]:
    """Measure a rig, by recording nothing, a matte card and a mirror sphere.

    Parameters
    ----------
    station : Station
        The rig's devices.
    operator : Operator, optional
        Who is asked to show each target. By default nobody is asked.

    Returns
    -------
    dict of str to Calibration
        For each infrared camera: its (H, W) dark frame, and each bank's flat field and direction.
    """
    rig = station.rig
    steps = list(photometric_lightings(rig).values())
    if not steps:
        raise InputError(f'rig "{rig.name}" has no photometric steps, so there is nothing to calibrate')

    def measure(subject: Subject, plan: Sequence[Step | None], read: Callable[[Camera, Stack], Any]) -> Any:
        use = partial(_each_camera, station, read)
        return acquire(station, subject, operator or Operator(), use, steps=plan)

    darks = measure("nothing", [None] * DARK_FRAMES, _dark)
    # Each light comes on after darkness, so a frame that is stale cannot pass for a fresh one.
    plan = [item for step in steps for item in (None, *[step] * REPEATS)]
    cards = measure("card", plan, lambda camera, stack: _card(camera, stack, darks[camera.name], steps))
    lights = measure("sphere", steps, lambda camera, stack: _directions(camera, stack - darks[camera.name]))

    calibrations = {}
    for name, dark in darks.items():
        flats = flat_fields(cards[name], lights[name])
        calibrations[name] = Calibration.of(rig, rig.camera(name), dark, lights[name], flats)
    return calibrations


def flat_fields(cards: Stack, directions: NDArray[np.floating]) -> Stack:
    """Return each light's strength across the view, from pictures of a matte card that faces the camera."""
    small = np.stack([cv2.resize(card, FLAT_SHAPE[::-1], interpolation=cv2.INTER_AREA) for card in cards])
    strength = small / directions[:, 2, None, None]  # a slanted light looks dimmer than it is
    return np.maximum(strength / _middle(strength).mean(), MIN_FLAT).astype(np.float32)


def _each_camera(station: Station, read: Callable[[Camera, Stack], Any], frames: Frames) -> Mapping[str, Any]:
    """Apply `read` to each infrared camera's stack. An error is given the camera's name."""
    results = {}
    for camera in station.rig.cameras_for(None):
        try:
            results[camera.name] = read(camera, np.array(frames[camera.name], dtype=np.float32))
        except AcquisitionError as error:
            raise AcquisitionError(f'camera "{camera.name}": {error}') from None
    return results


def _dark(camera: Camera, stack: Stack) -> Stack:
    """Return the mean dark frame, or refuse a room that is too bright."""
    dark = stack.mean(axis=0)
    level = dark.mean() / camera.full_scale
    if level > MAX_DARK_LEVEL:
        raise AcquisitionError(f"it reads {level:.0%} of full scale with the lights off; shade the rig")
    return dark


def _card(camera: Camera, stack: Stack, dark: Stack, steps: Sequence[Step]) -> Stack:
    """Return the card's mean picture under each step, less the dark frame, or refuse poor pictures.

    For each step, the stack has one dark frame and then `REPEATS` lit ones.
    """
    lit = stack.reshape(len(steps), REPEATS + 1, *dark.shape)[:, 1:]
    for step, frames in zip(steps, lit, strict=True):
        signal = _middle(frames - dark) / camera.full_scale
        first, last = signal[0].mean(), signal[-1].mean()
        bank = f'bank "{step.banks[0]}"'
        if abs(last - first) > MAX_FLICKER * max(last, MIN_CARD_LEVEL):
            raise AcquisitionError(f"its frames lag behind {bank}; raise queued_frames or settle_s")
        if last < MIN_CARD_LEVEL:
            raise AcquisitionError(
                f"the card is dark under {bank}; check the bank, exposure and queued_frames"
            )
        if np.percentile(signal[-1], 1) < last / 4:
            raise AcquisitionError("the card does not fill the view")
        if np.mean(frames >= camera.full_scale) > MAX_CARD_SATURATED:
            raise AcquisitionError(f"the card is overexposed under {bank}; use a grey one")
    return lit.mean(axis=1) - dark


def _directions(camera: Camera, stack: Stack) -> NDArray[np.float64]:
    """Return the lights' directions from pictures of the sphere, or refuse ones that cannot give normals."""
    directions = light_directions(stack, focal_px=camera.focal_px)
    if directions[:, 2].min() <= 0:
        raise AcquisitionError("a highlight lies on the sphere's rim; is something else reflected in it?")
    try:
        checked_lights(directions)
    except InputError as error:
        raise AcquisitionError(str(error)) from None
    return directions


def _middle(images: Stack) -> Stack:
    """Return the middle half of each picture's width and height."""
    height, width = images.shape[-2:]
    return images[..., height // 4 : -height // 4, width // 4 : -width // 4]
