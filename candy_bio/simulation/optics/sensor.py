"""From light to stored values: one exposure rule and one noise for everything that a camera sees."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.vectors import LANES, load, maximum, minimum, sqrt, store
from candy_bio.simulation.optics.surfaces import Plane, Spectrum
from candy_bio.simulation.seeds import generator

FULL_WELL_ELECTRONS = 10000
READ_ELECTRONS = 12
BLACK_LEVEL = 0.004
METERED_LEVEL = 0.62
MAX_GAIN = 5
RESPONSE = Spectrum(1, 1, 1, 1, 0.5)
"""The LEDs' power times the sensor's sensitivity, both of which fall at 950 nm."""
NOISE_POOL = 2**17
_READ_VARIANCE = (READ_ELECTRONS / FULL_WELL_ELECTRONS) ** 2


def metered_gain(light: Plane) -> float:
    """Return the automatic exposure that brings the bright parts of the middle of the view to a set level."""
    rows, columns = light.shape[:2]
    middle = light[rows // 4 : -rows // 4 : 4, columns // 3 : -columns // 3 : 4].ravel()
    rank = int(0.95 * middle.size)
    return METERED_LEVEL / max(float(np.partition(middle, rank)[rank]), METERED_LEVEL / MAX_GAIN)


def record(
    light: Plane, gain: float, full_scale: int, rng: np.random.Generator, shake: tuple[float, float] = (0, 0)
) -> NDArray[Any]:
    """Return the stored frame of `light * gain`, with photon and read noise.

    `shake` moves the picture by up to one pixel, in x and in y.
    """
    rows, columns = light.shape
    starts = rng.integers(NOISE_POOL - columns, size=(rows, 2))
    stored = np.empty((rows, columns), np.uint16)
    dx, dy = (min(max(shift, -1), 1) for shift in shake)
    settings = float(gain), float(full_scale), float(dx), float(dy)
    light = np.ascontiguousarray(light, np.float32)
    _expose(light, settings, _noise_pool(), starts, np.empty(columns + 2, np.float32), stored)
    return stored.astype(np.min_scalar_type(full_scale), copy=False)


@cache
def _noise_pool() -> Plane:
    """Return a fixed pool of Gaussian noise.

    Each row of a frame gets the sum of two random stretches of the pool, which is far cheaper than new draws.
    """
    return generator("noise").standard_normal(NOISE_POOL, dtype=np.float32) * np.float32(0.5**0.5)


@kernel
def _expose(
    light: Plane,
    settings: tuple[float, ...],
    pool: Plane,
    starts: NDArray[np.int64],
    line: Plane,
    stored: NDArray[np.uint16],
) -> None:
    """Fill `stored` with the shifted, noisy and rounded light.

    `starts` gives each row's two stretches of the noise `pool`. `line` is scratch space for one row, with one
    more pixel at each end.
    """
    gain, full_scale, dx, dy = settings
    rows, columns = light.shape
    below, down = (-1, dy) if dy > 0 else (1, -dy)
    beside, across = (0, dx) if dx > 0 else (2, -dx)
    for row in range(rows):
        other = min(max(row + below, 0), rows - 1)
        for start in range(0, columns, LANES):
            column = min(start, columns - LANES)
            here = load(light, (row, column))
            store(line, column + 1, gain * (here + down * (load(light, (other, column)) - here)))
        line[0], line[columns + 1] = line[1], line[columns]
        first, second = starts[row, 0], starts[row, 1]
        for start in range(0, columns, LANES):
            column = min(start, columns - LANES)
            level = maximum((1 - across) * load(line, column + 1) + across * load(line, column + beside), 0)
            spread = sqrt(level * (1 / FULL_WELL_ELECTRONS) + _READ_VARIANCE)
            level += spread * (load(pool, first + column) + load(pool, second + column)) + BLACK_LEVEL
            store(stored, (row, column), minimum(maximum(level, 0), 1) * full_scale + 0.5)
