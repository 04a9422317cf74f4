"""Gaussian filters of a float32 image, a row at a time: down the columns, and then along the row.

Derivatives of one order in y share their first pass, which OpenCV's `sepFilter2D` would repeat.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.vectors import LANES, load, store

Plane = NDArray[Any]
"""One float32 value for each pixel."""
Border = Literal["edge", "symmetric", "reflect"]
"""What lies beyond the image, as in `numpy.pad`."""


def gaussian_blur(image: Plane, sigma: float, radius: int) -> Plane:
    """The same as `cv2.GaussianBlur` with a side of `2 * radius + 1`."""
    bell = np.exp(np.arange(radius + 1) ** 2 / (-2 * sigma**2))
    return _filtered(image, bell[None] / (2 * bell.sum() - 1), [(0, 0)], "reflect")[0]


def gaussian_derivatives(
    image: Plane, sigma: float, radius: int, border: Border, orders: Sequence[tuple[int, int]]
) -> Plane:
    """(N, H, W): a derivative for each of `orders`, which are in x and y, up to 2 each. Sort them by y."""
    x = np.arange(radius + 1)
    bell = np.exp(-(x**2) / (2 * sigma**2)) / (np.sqrt(2 * np.pi) * sigma)
    halves = np.array([bell, x / sigma**2 * bell, (x**2 - sigma**2) / sigma**4 * bell])
    return _filtered(image, halves, orders, border)


def _filtered(
    image: Plane, halves: NDArray[np.float64], orders: Sequence[tuple[int, int]], border: Border
) -> Plane:
    """`halves` has the filter of each order from its centre on. Those of odd order are antisymmetric."""
    (height, width), radius = image.shape, halves.shape[1] - 1
    if width < LANES:
        wider = image[:, _sources(width, LANES + radius, border)]
        return _filtered(wider, halves, orders, border)[..., LANES + radius : -LANES - radius].copy()
    planes, line = (
        np.empty((len(orders), height, width), np.float32),
        np.empty(width + 2 * radius, np.float32),
    )
    rows, columns = _sources(height, radius, border) * width, _sources(width, radius, border)
    pixels, taps = np.ascontiguousarray(image, np.float32).ravel(), np.arange(2 * radius + 1)
    _filter(pixels, halves.astype(np.float32), np.array(orders), rows, columns, taps, line, planes.ravel())
    return planes


@lru_cache(maxsize=64)
def _sources(size: int, radius: int, border: Border) -> NDArray[np.intp]:
    """For each place from `-radius` to `size + radius`, the one within the image that it shows."""
    return np.pad(np.arange(size), radius, border)


@kernel
def _filter(
    pixels: Plane,
    halves: Plane,
    orders: NDArray[np.intp],
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
    taps: NDArray[np.intp],
    line: Plane,
    planes: Plane,
) -> None:
    radius = len(taps) // 2
    height, width = len(rows) - 2 * radius, len(columns) - 2 * radius
    for y in range(height):
        for plane in range(len(orders)):
            if plane == 0 or orders[plane, 1] != orders[plane - 1, 1]:
                _correlate(pixels, rows, y + radius, halves, orders[plane, 1], line, radius, width)
                for left in range(radius):
                    right = radius + width + left
                    line[left], line[right] = line[radius + columns[left]], line[radius + columns[right]]
            _correlate(
                line, taps, radius, halves, orders[plane, 0], planes, (plane * height + y) * width, width
            )


@kernel
def _correlate(
    values: Plane,
    starts: NDArray[np.intp],
    middle: int,
    halves: Plane,
    order: int,
    result: Plane,
    at: int,
    count: int,
) -> None:
    """Sum the stretches of `values` whose `starts` lie round `middle`, into `count` places from `at` on."""
    sign, last = np.float32(1 - 2 * (order & 1)), count - LANES
    for start in range(0, count, 4 * LANES):  # four sums at a time hide the latency of adding
        i, j, k = min(start, last), min(start + LANES, last), min(start + 2 * LANES, last)
        m, centre, weight = min(start + 3 * LANES, last), starts[middle], halves[order, 0]
        a, b = weight * load(values, centre + i), weight * load(values, centre + j)
        c, d = weight * load(values, centre + k), weight * load(values, centre + m)
        for tap in range(1, halves.shape[1]):
            after, before, weight = starts[middle + tap], starts[middle - tap], halves[order, tap]
            a += weight * (load(values, after + i) + sign * load(values, before + i))
            b += weight * (load(values, after + j) + sign * load(values, before + j))
            c += weight * (load(values, after + k) + sign * load(values, before + k))
            d += weight * (load(values, after + m) + sign * load(values, before + m))
        store(result, at + i, a)
        store(result, at + j, b)
        store(result, at + k, c)
        store(result, at + m, d)
