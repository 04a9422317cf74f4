"""From light to stored values: one exposure rule and one noise for everything that a camera sees."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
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


def metered_gain(light: Plane) -> float:
    """Automatic exposure, which brings the bright parts of the middle of the view to a set level."""
    rows, columns = light.shape[:2]
    middle = light[rows // 4 : -rows // 4 : 4, columns // 3 : -columns // 3 : 4].ravel()
    rank = int(0.95 * middle.size)
    return METERED_LEVEL / max(float(np.partition(middle, rank)[rank]), METERED_LEVEL / MAX_GAIN)


def record(
    light: Plane, gain: float, full_scale: int, rng: np.random.Generator, shake: tuple[float, float] = (0, 0)
) -> NDArray[Any]:
    """Add photon and read noise to `light * gain`, moved by under a pixel, and round it to stored values."""
    rows, columns = light.shape
    starts = rng.integers(NOISE_POOL - columns, size=(rows, 2))
    stored = np.empty((rows, columns), np.uint16)
    settings = np.array([gain, full_scale, *np.clip(shake, -1, 1)], np.float32)
    _expose(light, settings, _noise_pool(), starts, stored)
    return stored.astype(np.min_scalar_type(full_scale), copy=False)


@cache
def _noise_pool() -> Plane:
    """Each row of a frame adds two random stretches of this pool, which is far cheaper than new draws."""
    return generator("noise").standard_normal(NOISE_POOL, dtype=np.float32) * np.float32(0.5**0.5)


@kernel
def _expose(
    light: Plane, settings: Plane, pool: Plane, starts: NDArray[np.int64], stored: NDArray[np.uint16]
) -> None:
    gain, full_scale, dx, dy = settings[0], settings[1], settings[2], settings[3]
    zero, one = np.float32(0), np.float32(1)
    left, right = max(dx, zero), max(-dx, zero)
    photon = np.float32(1 / FULL_WELL_ELECTRONS)
    read = np.float32((READ_ELECTRONS / FULL_WELL_ELECTRONS) ** 2)
    rows, columns = light.shape
    line = np.empty(columns + 2, np.float32)
    for row in range(rows):
        other = min(max(row + (-1 if dy > 0 else 1), 0), rows - 1)
        for column in range(columns):
            here = light[row, column]
            line[column + 1] = gain * (here + abs(dy) * (light[other, column] - here))
        line[0], line[columns + 1] = line[1], line[columns]
        first, second = pool[starts[row, 0] :], pool[starts[row, 1] :]
        for column in range(columns):
            moved = left * line[column] + (one - left - right) * line[column + 1] + right * line[column + 2]
            level = max(moved, zero)
            noise = np.sqrt(level * photon + read) * (first[column] + second[column])
            level += noise + np.float32(BLACK_LEVEL)
            stored[row, column] = np.int32(min(max(level, zero), one) * full_scale + np.float32(0.5))
