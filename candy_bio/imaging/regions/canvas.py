"""Put a finger or a hand on a canvas of fixed size, so that later steps need not know the sensor."""

import math
from numbers import Integral
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Region
from candy_bio.imaging.regions.fingers import Fingers
from candy_bio.imaging.regions.foreground import enlarge, quantiles
from candy_bio.imaging.regions.views import Matrix, canvas_in_picture, resizing, similarity, warp

FINGER_CANVAS = (80, 256)
FINGER_WIDTH = 60
"""Mean width of a finger on its canvas, in pixels."""
FINGER_LENGTH = 236
"""Length on its canvas of a finger that is in view from base to tip."""
DORSAL_CANVAS = (160, 160)
DORSAL_RADIUS = 48
"""Radius, on its canvas, of the largest circle that fits in the back of a hand."""

CROP_SIZE = 128
"""Side, on the square canvas, of a square crop or a palm."""
_ROUGH = (256, 256)

Placement = tuple[Matrix, NDArray[np.bool_]]
"""The matrix from a picture to a canvas, and which pixels of the canvas are skin."""


def level_finger(mask: NDArray[np.bool_]) -> Placement:
    """Level a finger's midline, centre it and scale it. The top of an upright finger goes to the right."""
    if mask.all():
        scale = min(FINGER_WIDTH / min(mask.shape), FINGER_CANVAS[1] / max(mask.shape))
        return _whole(mask.shape, FINGER_CANVAS, scale, -np.pi / 2 * (mask.shape[0] > mask.shape[1]))
    left, top, *size = cv2.boundingRect(mask.view(np.uint8))
    if not any(size):
        raise AcquisitionError("no finger found")
    centre = np.add((left, top), np.subtract(size, 1) / 2)
    rough = similarity(_ROUGH, centre, _ROUGH[0] / math.hypot(*size), _heading(mask))
    to_canvas = _level(warp_mask(mask, rough, _ROUGH)) @ rough
    return to_canvas, warp_mask(mask, to_canvas, FINGER_CANVAS)


def level_finger_of_hand(fingers: Fingers, number: int) -> Placement:
    """Level one finger of a hand, which is in view from base to tip, with its tip to the right."""
    mask = fingers.labels == number
    to_canvas = _level(mask, length=FINGER_LENGTH)
    return to_canvas @ fingers.from_image, warp_mask(mask, to_canvas, FINGER_CANVAS)


def fit_crop(shape: tuple[int, ...]) -> Placement:
    """Put a whole picture on the square canvas, in its own proportions."""
    return _whole(shape, DORSAL_CANVAS, min(CROP_SIZE / np.prod(shape) ** 0.5, DORSAL_CANVAS[0] / max(shape)))


def centre_hand(mask: NDArray[np.bool_], full_zoom: float | None = None) -> Placement:
    """Centre the back of a hand and scale it. Its outline is too round to say which way is up.

    Of any enlargement beyond `full_zoom`, only the square root is applied.
    """
    if mask.all():
        return fit_crop(mask.shape)
    step = 1 + min(mask.shape) // 300
    depth = cv2.distanceTransform(np.pad(mask[::step, ::step], 1).view(np.uint8), cv2.DIST_L2, 5)
    if not depth.any():
        raise AcquisitionError("no hand found")
    moments = cv2.moments(depth * depth)  # so that the forearm and the fingers hardly count
    x, y = (step * (moments[name] / moments["m00"] - 1) for name in ("m10", "m01"))
    # A hand that nearly fills the picture nears the scale of a crop, so that no step lies between the two.
    radius = np.interp(np.count_nonzero(depth) / depth.size, (0.7, 0.93), (DORSAL_RADIUS, CROP_SIZE / 2))
    zoom = radius / (step * float(depth.max()))
    if full_zoom is not None and zoom > full_zoom:
        zoom = math.sqrt(zoom * full_zoom)
    to_canvas = similarity(DORSAL_CANVAS, (x, y), zoom)
    return to_canvas, warp_mask(mask, to_canvas, DORSAL_CANVAS)


def _whole(shape: tuple[int, ...], canvas: tuple[int, int], scale: float, angle: float = 0) -> Placement:
    """Centre a whole picture on a canvas. All of it counts as skin."""
    to_canvas = similarity(canvas, (np.array(shape[::-1]) - 1) / 2, scale, angle)
    return to_canvas, warp_mask(np.ones(shape, bool), to_canvas, canvas)


def _heading(mask: NDArray[np.bool_]) -> float:
    """The direction of most of a mask's outline, in radians, with y down.

    It lies between -135 and 45 degrees. The picture's frame does not count as outline.
    """
    step = 1 + max(mask.shape) // 160
    soft = cv2.blur(mask[::step, ::step].astype(np.float32), (5, 5), borderType=cv2.BORDER_REPLICATE)
    down, right = (cv2.Sobel(soft, -1, x, 1 - x, ksize=1, borderType=cv2.BORDER_REPLICATE) for x in (0, 1))
    doubled = math.atan2(-2 * np.vdot(right, down), np.vdot(down, down) - np.vdot(right, right))
    return float(doubled / 2 - np.pi * (doubled > np.pi / 2))


def _level(mask: NDArray[np.bool_], length: float | None = None) -> Matrix:
    """The matrix that makes a finger's midline horizontal on its canvas, and scales the finger.

    The midline is Huang et al.'s line through the midpoints, fitted only where the full width is in view. The
    scale comes from the finger's width, unless its `length` on the canvas is given. The length is the better
    measure for a finger of a hand, since a neighbour can hide part of the width.
    """
    columns = np.flatnonzero(mask.any(axis=0))
    if columns.size < 8:
        raise AcquisitionError("no finger found")
    first, last = columns[[0, -1]]
    columns = columns[:: 1 + columns.size // 128]
    sampled = cv2.transpose(mask.view(np.uint8))[columns]
    top, below = (side.view(bool).argmax(axis=1) for side in (sampled, cv2.flip(sampled, 1)))
    bottom = len(mask) - below
    widths = bottom - top
    full = np.abs(widths / quantiles(widths, 0.5)[0] - 1.1) <= 0.4  # neither the tip nor the palm
    count, middle = np.count_nonzero(full), (first + last) / 2
    x, y = columns[full] - middle, (top + bottom - 1)[full] / 2
    spread = x - x.sum() / count
    slope = spread @ y / max(spread @ spread, 1e-9)
    angle = math.atan(slope)
    scale = FINGER_WIDTH * count / (widths[full].sum() * math.cos(angle))
    if length:
        scale = min(max(length * math.cos(angle) / (last + 1 - first), 0.75 * scale), 1.15 * scale)
    return similarity(FINGER_CANVAS, (middle, (y - slope * x).sum() / count), scale, angle)


def warp_mask(mask: NDArray[np.bool_], to_canvas: Matrix, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A mask moved onto a canvas of this shape."""
    return cv2.warpAffine(mask.view(np.uint8), to_canvas[:2], shape[::-1], flags=cv2.INTER_NEAREST) > 0


def place(
    image: NDArray[Any], placement: Placement, size: int | None = None, *, keep_levels: bool = False
) -> Region:
    """Resample a picture onto its canvas, and return it as a `Region`.

    Values run from 0 to 1, where 1 is the brightest skin apart from glints. What lies beyond the picture is
    0. With a `size`, the canvas is scaled so that its longer side has that many pixels. With `keep_levels`,
    the values stay those of the image.
    """
    to_canvas, inside = placement
    if size is not None:
        if not isinstance(size, Integral) or not 32 <= size <= 2048:
            raise InputError(f"size is {size!r}; give a whole number of pixels from 32 to 2048")
        shape = tuple(round(side * size / max(inside.shape)) for side in inside.shape)
        to_canvas = resizing(inside.shape, shape) @ to_canvas
        inside = enlarge(inside, shape)
    canvas = warp(np.asarray(image), to_canvas, inside.shape, cv2.BORDER_REPLICATE)
    if not _lies_within(image.shape, to_canvas, inside.shape):
        canvas *= inside | warp_mask(np.ones(image.shape, bool), to_canvas, inside.shape)
    skin = canvas[inside]
    rank = -1 - skin.size // 200  # the brightest 0.5% may be glints
    white = np.partition(skin, rank)[rank] if skin.size else 0
    if white <= 0 or white - skin.min() < 1e-5:
        raise AcquisitionError("blank region")
    size_in_picture = 1 / (math.hypot(*to_canvas[0, :2]) * image.size**0.5)
    pixels = canvas if keep_levels else np.clip(canvas / white, 0, 1)
    return Region(
        pixels, inside, size_in_picture, np.asarray(cv2.invertAffineTransform(to_canvas[:2]), float)
    )


def _lies_within(picture: tuple[int, ...], to_canvas: Matrix, canvas: tuple[int, ...]) -> bool:
    """Whether the whole canvas shows pixels of the picture."""
    rows, columns = canvas_in_picture(to_canvas, canvas)
    return min(rows[0], columns[0]) >= 0 and rows[1] <= picture[0] - 1 and columns[1] <= picture[1] - 1
