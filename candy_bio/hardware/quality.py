"""Whether a recording is good enough to keep: presence, exposure, region, focus and stillness."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.regions import default_region
from candy_bio.core.errors import AcquisitionError
from candy_bio.hardware.devices.station import Frames
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.regions.canvas import Placement
from candy_bio.imaging.regions.foreground import disc, enlarge, largest_blob, otsu_level, steepness, thumbnail
from candy_bio.imaging.specks import fill_outliers, white_level
from candy_bio.rigs import Camera, Rig, Step

MIN_HAND_SHARE = 0.02
ALL_SKIN = 0.9
"""If skin fills more than this share of the view, it has no outline to measure."""
SEARCH_PX = 24
"""The largest movement that is measured; any larger one reads as about this much."""

Image = NDArray[Any]
Mask = NDArray[np.bool_]


class _BodyPart(NamedTuple):
    """What the checks need to know of an anatomy."""

    noun: str
    advice: str
    """What to do if its region is not found."""
    width_mm: float
    """An adult's usual width. It gives the picture's scale if the rig file does not."""
    against_dark: bool
    """Whether its outline is that of the brightest thing in view. Otherwise its region gives the outline."""


_BODY_PARTS = {
    "hand": _BodyPart("hand", "show four fingers, side by side", 75, against_dark=True),
    "finger": _BodyPart("finger", "show one finger, with both of its edges", 18, against_dark=False),
    "dorsal": _BodyPart("hand", "show the back of the hand", 80, against_dark=False),
    "palm": _BodyPart("hand", "show the palm, with the fingers spread", 85, against_dark=True),
    "crop": _BodyPart("skin", "fill the view with skin", 60, against_dark=False),
}


class Assessment(NamedTuple):
    """What the checks find in one camera's frames."""

    frame: Image
    """The frame that shows the skin best."""
    problems: list[str]
    placements: Sequence[Placement] = ()
    """Where the regions lie, if they were found."""
    level: float | None = None
    """The skin's median in its darkest frame, as a share of full scale. None if nothing is in view."""


def check_quality(rig: Rig, frames: Frames) -> None:
    """Raise an `AcquisitionError` that lists the problems of a recording, if it has any."""
    cameras_with: dict[str, list[str]] = {}
    for name, assessment in _assessments(rig, frames).items():
        for problem in assessment.problems:
            cameras_with.setdefault(problem, []).append(name)
    if cameras_with:
        listed = (f"{problem} [camera {', '.join(names)}]" for problem, names in cameras_with.items())
        raise AcquisitionError("; ".join(listed))


def in_view(rig: Rig, frames: Frames) -> bool:
    """Whether every infrared camera sees something, however poorly."""
    return all(assessment.level is not None for assessment in _assessments(rig, frames).values())


def _assessments(rig: Rig, frames: Frames) -> dict[str, Assessment]:
    """Check each infrared camera's frames of the rig's sequence."""
    return {
        camera.name: assess(rig, camera, rig.steps_for(camera), frames[camera.name])
        for camera in rig.cameras_for(None)
    }


def clearest(steps: Sequence[Step]) -> int:
    """Return the index of the step that shows the skin best: the first vein step, or else the first step."""
    return next((index for index, step in enumerate(steps) if step.role == "vein"), 0)


def assess(rig: Rig, camera: Camera, steps: Sequence[Step], frames: Sequence[Image]) -> Assessment:
    """Check one camera's frames, of which there is one for each step."""
    body_part = _BODY_PARTS[rig.anatomy]
    frame = frames[clearest(steps)]
    try:
        image = normalise(frame)
        skin = _foreground(image)
    except AcquisitionError:
        problem = "overexposed" if frame.min() >= camera.full_scale else f"no {body_part.noun} in view"
        return Assessment(frame, [problem])

    problems, placements = [], []
    try:
        placements = default_region(rig.anatomy).placements(image)
    except AcquisitionError as error:
        problems.append(f"{error}: {body_part.advice}")
    # Exposure is measured in the regions, since the brightest thing in view may be a background.
    measured = region_mask(placements, image.shape) if placements else skin
    if not body_part.against_dark:
        skin = measured

    samples = np.array([one[::4, ::4][measured[::4, ::4]] for one in frames])
    saturated = np.mean(samples >= camera.full_scale, axis=1).max()
    level = np.median(samples, axis=1).min() / camera.full_scale
    # Bad exposure would mislead the other checks, so it is then the only problem that is named.
    if saturated > rig.limits.max_saturated:
        problems = [f"overexposed ({saturated:.0%} is white): hold it farther away, or lower the exposure"]
    elif level < rig.limits.min_level:
        problems = [f"too dark ({level:.0%} of full scale): hold it closer, and check lights and exposure"]
    elif skin.mean() <= ALL_SKIN:  # blur and movement are measured on the outline
        mm_per_px = _mm_per_px(rig, camera, skin)
        problems += _focus_problems(rig, blur_px(image, skin) * mm_per_px)
        problems += _movement_problems(rig, steps, frames, skin, mm_per_px)
    return Assessment(frame, problems, placements, level)


def region_mask(placements: Sequence[Placement], shape: tuple[int, ...]) -> Mask:
    """Mark the pixels of a picture that lie in any of its regions."""
    mask = np.zeros(shape, bool)
    for to_canvas, inside in placements:
        backwards = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST
        mask |= cv2.warpAffine(inside.astype(np.uint8), to_canvas[:2], shape[::-1], flags=backwards) > 0
    return mask


def _focus_problems(rig: Rig, blur_mm: float) -> list[str]:
    """Return the message for too much blur, or an empty list."""
    if blur_mm <= rig.limits.max_blur_mm:
        return []
    advice = f"hold it {rig.distance_mm:g} mm away" if rig.distance_mm else "move it, or focus the lens"
    return [f"out of focus ({blur_mm:.1f} mm of blur): {advice}"]


def _movement_problems(
    rig: Rig, steps: Sequence[Step], frames: Sequence[Image], skin: Mask, mm_per_px: float
) -> list[str]:
    """Return the message for too much movement within a photometric set, or an empty list."""
    sets = defaultdict(list)
    for step, frame in zip(steps, frames, strict=True):
        if step.role == "photometric":
            sets[step.wavelength, step.shot].append(frame)
    moved = max((movement_px(one_set, skin) for one_set in sets.values()), default=0) * mm_per_px
    if moved <= rig.limits.max_movement_mm:
        return []
    return [f"moved by {moved:.1f} mm between photometric frames: hold still"]


def _mm_per_px(rig: Rig, camera: Camera, skin: Mask) -> float:
    """Return the picture's scale from the rig file, or else estimate it from the width of the skin."""
    if rig.distance_mm and camera.focal_px:
        return rig.distance_mm / camera.focal_px
    radius_px = cv2.distanceTransform(np.pad(skin, 1).view(np.uint8), cv2.DIST_L2, 3).max()
    return _BODY_PARTS[rig.anatomy].width_mm / (2 * float(radius_px))


def _foreground(image: NDArray[np.float32]) -> Mask:
    """Mark the largest bright object, or raise `AcquisitionError` if it is too small to be a hand."""
    small = thumbnail(image, 160 * 120)
    blob = largest_blob(small > 0.7 * otsu_level(small), opening=2)
    if blob.mean() < MIN_HAND_SHARE:
        raise AcquisitionError("no hand found")
    return enlarge(blob, image.shape)


def blur_px(image: NDArray[np.float32], hand: Mask) -> float:
    """Estimate the Gaussian blur of the hand's sharpest edges, in pixels.

    The picture is blurred by two known amounts. The sharper an edge was, the more the stronger blur flattens
    it.
    """
    near = cv2.dilate(hand.view(np.uint8), disc(4)) > 0
    fine, coarse = 1.0, 3.0
    sharp, soft = (steepness(cv2.GaussianBlur(image, (0, 0), sigma))[near] for sigma in (fine, coarse))
    steepest = soft >= np.quantile(soft[::7], 0.98)
    # An edge of blur s has a slope in proportion to 1 / hypot(s, sigma).
    ratio = max(np.quantile(sharp[steepest] / soft[steepest], 0.75) ** 2, 1.001)
    return float(np.sqrt(max(coarse**2 - ratio * fine**2, 0) / (ratio - 1)))


def movement_px(frames: Sequence[Image], hand: Mask) -> float:
    """Return the greatest distance between the hand's places in frames that are lit from different sides."""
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
    """Return the steepness of a frame's logarithm, at half size.

    Shading multiplies a picture, so it hardly moves the edges of the logarithm.
    """
    levels = frame.astype(np.float32)
    fill_outliers(levels, white_level(levels, float(levels.max())))  # stuck pixels would seem to hold still
    half = cv2.resize(levels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return steepness(cv2.GaussianBlur(np.log(half + 0.02 * half.max() + 1), (0, 0), 0.8))


def _peak(surface: Image) -> NDArray[np.float64]:
    """Return the row and the column of a maximum, to a fraction of a pixel, by fitting a parabola."""
    row, column = np.unravel_index(surface.argmax(), surface.shape)
    place = []
    for index, line in ((row, surface[:, column]), (column, surface[row])):
        before, top, after = np.pad(line, 1, "reflect")[index : index + 3]
        place.append(index + (after - before) / max(2 * (2 * top - before - after), 1e-9))
    return np.array(place)
