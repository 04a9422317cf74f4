"""Put a finger or a hand on a canvas of fixed size, so that later steps need not know the sensor."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import Region

FINGER_CANVAS = (80, 256)
FINGER_WIDTH = 60
"""Mean width of a finger on its canvas, in pixels."""
FINGER_LENGTH = 236
"""Length on its canvas of a finger that is in view from base to tip."""
DORSAL_CANVAS = (160, 160)
DORSAL_RADIUS = 48
"""Radius, on its canvas, of the largest circle that fits in the back of a hand."""

Matrix = NDArray[np.float64]
"""3x3, acting on (x, y, 1)."""


def huang_normalise(image: NDArray[np.float32], mask: NDArray[np.bool_]) -> Region:
    """Level a finger's midline, centre it and scale it. The top of an upright finger goes to the right."""
    if mask.any(axis=1).sum() <= mask.any(axis=0).sum():
        to_canvas = _level(mask)
    else:
        to_canvas = _level(mask[::-1].T) @ np.array([[0, -1, len(mask) - 1], [1, 0, 0], [0, 0, 1]])
    return _place(image, to_canvas, _warp_mask(mask, to_canvas, FINGER_CANVAS))


def finger_of_hand(image: NDArray[np.float32], mask: NDArray[np.bool_], from_image: Matrix) -> Region:
    """`huang_normalise` for a whole finger, whose mask is in the frame that `from_image` leads to."""
    to_canvas = _level(mask, length=FINGER_LENGTH)
    return _place(image, to_canvas @ from_image, _warp_mask(mask, to_canvas, FINGER_CANVAS))


def centre_hand(image: NDArray[np.float32], mask: NDArray[np.bool_]) -> Region:
    """Centre the back of a hand and scale it. Its outline is too round to say which way is up."""
    step = 1 + min(mask.shape) // 300
    depth = cv2.distanceTransform(np.pad(mask[::step, ::step], 1).view(np.uint8), cv2.DIST_L2, 5)
    if not depth.any():
        raise AcquisitionError("no hand found")
    moments = cv2.moments(depth * depth)  # so that the forearm and the fingers hardly count
    x, y = (step * (moments[name] / moments["m00"] - 1) for name in ("m10", "m01"))
    to_canvas = _similarity(DORSAL_CANVAS, (x, y), DORSAL_RADIUS / (step * float(depth.max())))
    return _place(image, to_canvas, _warp_mask(mask, to_canvas, DORSAL_CANVAS))


def _level(mask: NDArray[np.bool_], length: float | None = None) -> Matrix:
    """Huang et al.'s line through the finger's midpoints, fitted only where its full width is in view.

    A neighbour can hide part of a finger's width, so its `length` on the canvas is the better scale.
    """
    columns = np.flatnonzero(mask.any(axis=0))
    if columns.size < 8:
        raise AcquisitionError("no finger found")
    first, last = columns[[0, -1]]
    columns = columns[:: 1 + columns.size // 128]
    sampled = mask[:, columns]
    top, bottom = sampled.argmax(axis=0), len(mask) - sampled[::-1].argmax(axis=0)
    widths = bottom - top
    full = widths >= 0.7 * np.median(widths)
    slope, offset = np.polyfit(columns[full], (top + bottom - 1)[full] / 2, 1)
    angle, middle = np.arctan(slope), (first + last) / 2
    scale = FINGER_WIDTH / (widths[full].mean() * np.cos(angle))
    if length:
        scale = np.clip(length * np.cos(angle) / (last + 1 - first), 0.75 * scale, 1.15 * scale)
    return _similarity(FINGER_CANVAS, (middle, slope * middle + offset), scale, angle)


def _similarity(
    shape: tuple[int, int], centre: tuple[float, float], scale: float, angle: float = 0
) -> Matrix:
    """Takes `centre` (x, y) to the middle of a canvas, and the direction `angle` (y down) to its right."""
    matrix = np.eye(3)
    matrix[:2] = cv2.getRotationMatrix2D(centre, float(np.degrees(angle)), scale)
    matrix[:2, 2] += (np.array(shape[::-1]) - 1) / 2 - centre
    return matrix


def _warp_mask(mask: NDArray[np.bool_], to_canvas: Matrix, shape: tuple[int, int]) -> NDArray[np.bool_]:
    return cv2.warpAffine(mask.view(np.uint8), to_canvas[:2], shape[::-1]) > 0


def _place(image: NDArray[Any], to_canvas: Matrix, inside: NDArray[np.bool_]) -> Region:
    """Values run from 0 to 1, which is the brightest skin apart from glints."""
    scale = np.hypot(*to_canvas[0, :2])
    while scale <= 0.4:
        image, scale, to_canvas = cv2.pyrDown(image), 2 * scale, to_canvas * (2, 2, 1)
    if scale < 0.8:  # or noise would alias into the canvas
        image = cv2.GaussianBlur(image, (5, 5), 0.4 / scale)
    canvas = cv2.warpAffine(image, to_canvas[:2], inside.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    skin = np.sort(canvas[inside])
    white = skin[-1 - skin.size // 200] if skin.size else 0
    if white <= 0 or white - skin[0] < 1e-5:
        raise AcquisitionError("blank region")
    return Region(np.clip(canvas / white, 0, 1), inside)
