"""Gaussian derivatives of a float32 image, by passes along rows and then columns.

Derivatives of one order in x share their row pass, which OpenCV's `sepFilter2D` would repeat.
"""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel

Plane = NDArray[np.float32]

_BLOCK = 2048  # outputs summed at a time: they stay in the first-level cache
_ROWS = 8


def gaussian_derivatives(
    image: Plane, sigma: float, radius: int, border: int, planes: Mapping[tuple[int, int], Plane]
) -> None:
    """Fill each of `planes` with the derivative that its key names: the orders in x and y, up to 2 each.

    The caller gives the planes since fresh memory costs as much as the filtering. One may be `image` itself.
    """
    x = np.arange(radius + 1)
    bell = np.exp(-(x**2) / (2 * sigma**2)) / (np.sqrt(2 * np.pi) * sigma)
    halves = np.array([bell, x / sigma**2 * bell, (x**2 - sigma**2) / sigma**4 * bell], np.float32)
    padded: Any = cv2.copyMakeBorder(image, radius, radius, radius, radius, border)
    rows = np.empty((len(padded), image.shape[1]), np.float32)
    for x_order in {x_order for x_order, _ in planes}:
        _filter_rows(padded, halves[x_order], (-1) ** x_order, rows)
        for (i, j), plane in planes.items():
            if i == x_order:
                _filter(rows.ravel(), halves[j], (-1) ** j, image.shape[1], plane.ravel())


@kernel
def _filter_rows(padded: Plane, half: Plane, sign: int, result: Plane) -> None:
    """Filter a few rows at a time as one long line, and drop the values that span two rows."""
    stride, width = padded.shape[1], result.shape[1]
    line = np.empty(_ROWS * stride, np.float32)
    for top in range(0, len(padded), _ROWS):
        count = min(_ROWS, len(padded) - top)
        _filter(padded[top:].ravel(), half, sign, np.intp(1), line[: (count - 1) * stride + width])
        for y in range(count):
            row, source = result[top + y], line[y * stride :]
            for x in range(width):
                row[x] = source[x]


@kernel
def _filter(values: Plane, half: Plane, sign: int, stride: int | np.intp, result: Plane) -> None:
    """Correlate with an even (`sign` 1) or odd (-1) filter, given from its centre on, taps `stride` apart."""
    radius, mirror = len(half) - 1, np.float32(sign)
    for start in range(0, len(result), _BLOCK):
        block, centre = result[start : start + _BLOCK], start + radius * stride
        middle, weight = values[centre:], half[0]
        for x in range(len(block)):
            block[x] = weight * middle[x]
        for first in range(1, radius + 1, 4):
            i, j, k = min(first + 1, radius), min(first + 2, radius), min(first + 3, radius)
            a, a_ = values[centre + first * stride :], values[centre - first * stride :]
            b, b_ = values[centre + i * stride :], values[centre - i * stride :]
            c, c_ = values[centre + j * stride :], values[centre - j * stride :]
            d, d_ = values[centre + k * stride :], values[centre - k * stride :]
            wa, wb, wc, wd = half[first], half[i] * (i > first), half[j] * (j > i), half[k] * (k > j)
            for x in range(len(block)):
                near = wa * (a[x] + mirror * a_[x]) + wb * (b[x] + mirror * b_[x])
                block[x] += near + wc * (c[x] + mirror * c_[x]) + wd * (d[x] + mirror * d_[x])
