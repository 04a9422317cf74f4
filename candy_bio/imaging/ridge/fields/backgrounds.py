"""The smooth backgrounds that are taken off a picture: local means, and the shading of a finger.

Local means are worked out within the mask, at a quarter of a region's size. The shading of a level finger
follows its outline, and is much the same for everybody.
"""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.fields.lines import Planes

_STEP = 4
"""The shading changes so slowly along a finger that this many columns can be taken as one."""
_MEAN = np.full(_STEP, 1 / _STEP, np.float32)


def halve(planes: NDArray[Any]) -> NDArray[Any]:
    """Shrink (planes, H, W) to (planes, H // 2, W // 2) by averaging squares of four pixels."""
    count, height, width = planes.shape
    rows = planes[:, : height // 2 * 2, : width // 2 * 2].reshape(-1, width // 2 * 2)
    halves = cv2.resize(rows, (width // 2, len(rows) // 2), interpolation=cv2.INTER_AREA)
    return halves.reshape(count, height // 2, width // 2)


def local_means(quarters: Planes, sigma: tuple[float, float]) -> Planes:
    """The Gaussian-weighted mean, within a mask, around each pixel of some planes at a quarter size.

    The first plane is the mask, and has no result. `sigma` is given for x and y, in pixels of the region.
    """
    _, height, width = quarters.shape
    sums = gaussian_matrix(height, sigma[1] / 4) @ quarters @ gaussian_matrix(width, sigma[0] / 4).T
    return sums[1:] / (sums[0] + np.float32(1e-6))


def enlarged(planes: Planes, shape: tuple[int, ...]) -> Planes:
    """The planes resized to `shape`, by linear interpolation."""
    large = np.empty((len(planes), *shape), np.float32)
    for small, plane in zip(planes, large, strict=True):
        cv2.resize(small, shape[::-1], plane)
    return large


@cache
def gaussian_matrix(size: int, sigma: float) -> NDArray[Any]:
    """The matrix that blurs a vector of this size by a Gaussian.

    On planes as small as these, a product of matrices is quicker than a filter.
    """
    return np.asfortranarray(cv2.GaussianBlur(np.eye(size, dtype=np.float32), (1, 0), sigma, sigmaY=sigma))


def shading_along_outline(level: NDArray[Any], mask: NDArray[np.bool_], reach: float) -> NDArray[Any]:
    """The shading of a level finger: each pixel's mean over about `reach` pixels along the finger.

    The mean follows the curve that keeps the pixel's relative place between the finger's two edges.
    """
    height, width = mask.shape
    ends, skin = np.empty((3, width), np.float32), np.empty((2, height, width), np.float32)
    _outline(np.ascontiguousarray(level), np.ascontiguousarray(mask).view(np.uint8), ends, skin)
    top, bottom, weight = _narrowed(cv2.GaussianBlur(ends, (19, 1), 3)) + np.float32(1e-6)
    finger_width = np.maximum((bottom - top) / weight, 1)
    first_row, row_step = top / weight, finger_width / (height - 1)

    # Stretch each column until the finger fills it, blur along the rows, and undo the stretch.
    narrow = _narrowed(skin)
    straight = np.empty_like(narrow)
    _resample_columns(narrow, first_row, row_step, straight)
    sums = straight @ gaussian_matrix(len(first_row), reach / _STEP).T
    means = sums[:1] / (sums[1:] + np.float32(1e-6))
    _resample_columns(means, -first_row / row_step, 1 / row_step, straight)
    return cv2.resize(straight[0], (width, height))


def _narrowed(planes: NDArray[Any]) -> Planes:
    """The planes with each run of `_STEP` columns replaced by its mean."""
    whole = planes[..., : planes.shape[-1] // _STEP * _STEP]
    return (whole.reshape(-1, _STEP) @ _MEAN).reshape(*planes.shape[:-1], -1)


@kernel
def _outline(level: Planes, mask: NDArray[np.uint8], ends: Planes, skin: Planes) -> None:
    """Find the finger's edges in each column, and mask its brightness.

    The rows of `ends` get each column's top, its bottom, and 1. The planes of `skin` get the level within the
    mask, and the mask. All are 0 in a column where the frame cuts off a corner of the finger.
    """
    height, width = mask.shape
    widest = 0.0
    for x in range(width):
        ends[0, x], ends[1, x], ends[2, x] = height, 0, 0
    for y in range(height):
        for x in range(width):
            inside = np.float32(mask[y, x])
            ends[0, x] = min(ends[0, x], np.float32(height) - inside * np.float32(height - y))
            ends[1, x] = max(ends[1, x], inside * np.float32(y))
            ends[2, x] += inside
    for x in range(width):
        widest = max(widest, ends[2, x])
    for x in range(width):
        ends[2, x] = ends[2, x] > 0.6 * widest
        ends[0, x], ends[1, x] = ends[0, x] * ends[2, x], ends[1, x] * ends[2, x]
    for y in range(height):
        for x in range(width):
            skin[1, y, x] = inside = np.float32(mask[y, x]) * ends[2, x]
            skin[0, y, x] = inside * level[y, x]


@kernel
def _resample_columns(planes: Planes, first: Planes, step: Planes, out: Planes) -> None:
    """Fill `out` by reading each column from its `first` row on, at its own `step`, clamped at its ends."""
    count, height, width = planes.shape
    for y in range(height):
        for x in range(width):
            place = min(max(first[x] + step[x] * np.float32(y), np.float32(0)), np.float32(height - 1.001))
            row = np.uint32(place)
            for plane in range(count):
                above, below = planes[plane, row, x], planes[plane, row + np.uint32(1), x]
                out[plane, y, x] = above + (place - np.float32(row)) * (below - above)
