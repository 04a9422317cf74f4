"""Gaussian derivatives of a float32 image, a few rows at a time: down the columns, and then along the rows.

Derivatives of one order in y share their first pass, which OpenCV's `sepFilter2D` would repeat.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from candy_bio.imaging.jit import inner, kernel
from candy_bio.imaging.vectors import LANES, load, store

Plane = NDArray[Any]
"""One float32 value for each pixel."""
Border = Literal["edge", "symmetric"]
"""What lies beyond the image, as in `numpy.pad`."""

_STRETCH = 4 * LANES  # four sums at a time hide the latency of adding
_BAND = 8  # rows filtered together, whose neighbours then stay in the first-level cache


def gaussian_derivatives(
    image: Plane, sigma: float, radius: int, border: Border, orders: Sequence[tuple[int, int]]
) -> Plane:
    """(N, H, W): an image's Gaussian derivative for each of `orders`.

    An order is (in x, in y), and each is at most 2. Orders that are sorted by y share work. The filters reach
    `radius` pixels to each side.
    """
    height, width = image.shape
    if width < _STRETCH:
        margin = _STRETCH // 2 + radius
        wider = image[:, _sources(width, margin, border)]
        return gaussian_derivatives(wider, sigma, radius, border, orders)[..., margin:-margin].copy()
    x = np.arange(radius + 1)
    bell = np.exp(-(x**2) / (2 * sigma**2)) / (np.sqrt(2 * np.pi) * sigma)
    halves = np.array([bell, x / sigma**2 * bell, (x**2 - sigma**2) / sigma**4 * bell], np.float32)
    planes = np.empty((len(orders), height, width), np.float32)
    lines = np.empty(_BAND * (width + 2 * radius), np.float32)
    rows, columns = _sources(height, radius, border) * width, _sources(width, radius, border)
    pixels, taps = np.ascontiguousarray(image, np.float32).ravel(), np.arange(2 * radius + 1)
    _filter(pixels, halves, np.array(orders), rows, columns, taps, lines, planes.ravel())
    return planes


@lru_cache(maxsize=64)
def _sources(size: int, radius: int, border: Border) -> NDArray[np.intp]:
    """For each place from `-radius` to `size + radius`, the index of the pixel that the border rule gives."""
    return np.pad(np.arange(size), radius, border)


def gaussian_derivative_in_numpy(
    image: Plane, sigma: float, radius: int, border: Border, order: tuple[int, int]
) -> Plane:
    """What `_filter` computes for one of its orders."""
    x = np.arange(-radius, radius + 1)
    bell = np.exp(-(x**2) / (2 * sigma**2)) / (np.sqrt(2 * np.pi) * sigma)
    filters = bell, x / sigma**2 * bell, (x**2 - sigma**2) / sigma**4 * bell
    x_order, y_order = order
    padded = np.pad(image, radius, border)
    down_columns = sliding_window_view(padded, len(x), axis=0) @ filters[y_order]
    return sliding_window_view(down_columns, len(x), axis=1) @ filters[x_order]


@kernel
def _filter(
    pixels: Plane,
    halves: Plane,
    orders: NDArray[np.intp],
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
    taps: NDArray[np.intp],
    lines: Plane,
    planes: Plane,
) -> None:
    """Fill `planes` with a derivative for each of `orders`, a band of rows at a time.

    `halves` holds the filter of each order from its centre on. Filters of odd order are antisymmetric.
    """
    radius = len(taps) // 2
    height, width = len(rows) - 2 * radius, len(columns) - 2 * radius
    stride = len(columns)
    for top in range(0, height, _BAND):
        band = min(_BAND, height - top)
        for plane in range(len(orders)):
            x_order, y_order = orders[plane, 0], orders[plane, 1]
            if plane == 0 or y_order != orders[plane - 1, 1]:
                for start in range(0, width, _STRETCH):
                    x = min(start, width - _STRETCH)
                    for y in range(band):
                        _correlate(
                            pixels, x, rows, top + y + radius, halves, y_order, lines, y * stride + radius + x
                        )
                for first in range(0, band * stride, stride):
                    for left in range(radius):
                        right = radius + width + left
                        lines[first + left] = lines[first + radius + columns[left]]
                        lines[first + right] = lines[first + radius + columns[right]]
            for y in range(band):
                for start in range(0, width, _STRETCH):
                    x = min(start, width - _STRETCH)
                    at = (plane * height + top + y) * width + x
                    _correlate(lines, y * stride + x, taps, radius, halves, x_order, planes, at)


@inner
def _correlate(
    values: Plane,
    first: int,
    steps: NDArray[np.intp],
    middle: int,
    halves: Plane,
    order: int,
    result: Plane,
    at: int,
) -> None:
    """Filter four vectors of `values`, and store them in `result` from `at` on.

    The values under a tap of the filter start at `first + steps[middle + tap]`.
    """
    sign, centre, weight = np.float32(1 - 2 * (order & 1)), first + steps[middle], halves[order, 0]
    a, b = weight * load(values, centre), weight * load(values, centre + LANES)
    c, d = weight * load(values, centre + 2 * LANES), weight * load(values, centre + 3 * LANES)
    for tap in range(1, halves.shape[1]):
        after, before, weight = first + steps[middle + tap], first + steps[middle - tap], halves[order, tap]
        a += weight * (load(values, after) + sign * load(values, before))
        b += weight * (load(values, after + LANES) + sign * load(values, before + LANES))
        c += weight * (load(values, after + 2 * LANES) + sign * load(values, before + 2 * LANES))
        d += weight * (load(values, after + 3 * LANES) + sign * load(values, before + 3 * LANES))
    store(result, at, a)
    store(result, at + LANES, b)
    store(result, at + 2 * LANES, c)
    store(result, at + 3 * LANES, d)
