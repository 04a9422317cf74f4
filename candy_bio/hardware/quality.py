"""Whether a recording is good enough to keep: presence, exposure, fingers, focus and stillness."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.hardware.devices.station import Frames
from candy_bio.imaging.hand import find_fingers
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.regions.foreground import disc, enlarge, largest_blob, otsu_level, steepness, thumbnail
from candy_bio.rigs import Camera, Rig

MIN_HAND_SHARE = 0.02
SEARCH_PX = 24
"""The largest movement that is measured; any larger one reads as about this much."""

Image = NDArray[Any]
Mask = NDArray[np.bool_]


def check_quality(rig: Rig, frames: Frames, *, attack: bool = False) -> None:
    """Raise an `AcquisitionError` that lists what to put right.

    An attack need only be in view: asking for more would leave crude or glossy instruments out of a dataset.
    """
    cameras_with: dict[str, list[str]] = {}
    for camera in rig.cameras_for(None):
        for problem in _problems(rig, camera, frames[camera.name], attack):
            cameras_with.setdefault(problem, []).append(camera.name)
    if cameras_with:
        listed = (f"{problem} [camera {', '.join(names)}]" for problem, names in cameras_with.items())
        raise AcquisitionError("; ".join(listed))


def _problems(rig: Rig, camera: Camera, frames: Sequence[Image], attack: bool) -> list[str]:
    steps, limits, mm_per_px = rig.steps_for(camera), rig.limits, rig.distance_mm / camera.focal_px
    clearest = next(
        (frame for step, frame in zip(steps, frames, strict=True) if step.role == "vein"), frames[0]
    )
    try:
        image = normalise(clearest)
        hand = _foreground(image)
    except AcquisitionError:
        return ["overexposed" if clearest.min() >= camera.full_scale else "no hand in view"]
    if attack:
        return []
    samples = np.array([frame[::4, ::4][hand[::4, ::4]] for frame in frames])
    saturated = np.mean(samples >= camera.full_scale, axis=1).max()
    level = np.median(samples, axis=1).min() / camera.full_scale
    if saturated > limits.max_saturated:
        return [f"overexposed ({saturated:.0%} is white): hold it farther away, or lower the exposure"]
    if level < limits.min_level:
        return [f"too dark ({level:.0%} of full scale): hold it closer, and check that every bank lights"]
    problems = []
    try:
        find_fingers(image)
    except AcquisitionError as error:
        problems.append(f"{error}: show four fingers, side by side")
    if (blur := blur_px(image, hand) * mm_per_px) > limits.max_blur_mm:
        problems.append(f"out of focus ({blur:.1f} mm of blur): hold it {rig.distance_mm:g} mm away")
    lit = sorted((s.wavelength, s.shot, i) for i, s in enumerate(steps) if s.role == "photometric")
    sets = [[frames[i] for *_, i in members] for _, members in groupby(lit, key=lambda entry: entry[:2])]
    if (moved := max((movement_px(s, hand) for s in sets), default=0) * mm_per_px) > limits.max_movement_mm:
        problems.append(f"moved by {moved:.1f} mm between photometric frames: hold still")
    return problems


def _foreground(image: NDArray[np.float32]) -> Mask:
    small = thumbnail(image, 160 * 120)
    blob = largest_blob(small > 0.7 * otsu_level(small), opening=2)
    if blob.mean() < MIN_HAND_SHARE:
        raise AcquisitionError("no hand found")
    return enlarge(blob, image.shape)


def blur_px(image: NDArray[np.float32], hand: Mask) -> float:
    """The Gaussian blur of the hand's sharpest edges, from how much a known blur flattens them further."""
    near = cv2.dilate(hand.view(np.uint8), disc(4)) > 0
    fine, coarse = 1.0, 3.0
    sharp, soft = (steepness(cv2.GaussianBlur(image, (0, 0), sigma))[near] for sigma in (fine, coarse))
    steepest = soft >= np.quantile(soft[::7], 0.98)
    # An edge of blur s has a slope in proportion to 1 / hypot(s, sigma).
    ratio = max(np.quantile(sharp[steepest] / soft[steepest], 0.75) ** 2, 1.001)
    return float(np.sqrt(max(coarse**2 - ratio * fine**2, 0) / (ratio - 1)))


def movement_px(frames: Sequence[Image], hand: Mask) -> float:
    """The greatest distance between the hand's places in frames that are lit from different sides."""
    first, *others = (_edges(frame) for frame in frames)
    near = cv2.dilate(cv2.resize(hand.view(np.uint8), first.shape[::-1]), disc(4))
    left, top, width, height = cv2.boundingRect(near)
    reach = SEARCH_PX // 2
    pattern = (first * near)[top : top + height, left : left + width]  # the background would not move with it
    places = [np.zeros(2)]
    for edges in others:
        around = np.pad(edges, reach, "edge")[top : top + height + 2 * reach, left : left + width + 2 * reach]
        places.append(_peak(cv2.matchTemplate(around, pattern, cv2.TM_CCOEFF_NORMED)) - reach)
    return 2 * max(float(np.linalg.norm(one - other)) for one in places for other in places)


def _edges(frame: Image) -> NDArray[np.float32]:
    """At half size. Shading multiplies an image, so it hardly moves the edges of the logarithm."""
    half = cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).astype(np.float32)
    return steepness(cv2.GaussianBlur(np.log(half + 0.02 * half.max() + 1), (0, 0), 0.8))


def _peak(surface: Image) -> NDArray[np.float64]:
    """Row and column of the maximum, to a fraction of a pixel."""
    row, column = np.unravel_index(surface.argmax(), surface.shape)
    place = []
    for index, line in ((row, surface[:, column]), (column, surface[row])):
        before, top, after = np.pad(line, 1, "reflect")[index : index + 3]
        place.append(index + (after - before) / max(2 * (2 * top - before - after), 1e-9))
    return np.array(place)
