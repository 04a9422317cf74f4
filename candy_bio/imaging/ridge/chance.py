"""How well two strangers' fields agree by chance.

A few long, clean lines agree with a stranger's far more easily than many short ones do. By Bartlett's
formula, a chance correlation's variance is the two autocorrelations' inner product, divided by the area.
"""

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.field import ZERO, Field

_LAGS = 6
_ONE = 1000


def autocorrelation(field: Field) -> NDArray[np.int16]:
    """In thousandths, for each lag of up to 6 cells that points down, or right along a row."""
    sums = _lagged_sums(np.ascontiguousarray(field[..., :3]).reshape(len(field), -1) - np.float32(ZERO))
    return np.rint(_ONE * sums.ravel()[_LAGS + 1 :] / max(sums[0, _LAGS], 1)).astype(np.int16)


def significance(
    correlations: NDArray[np.float64],
    lags: tuple[NDArray[np.int16], NDArray[np.int16]],
    areas: tuple[NDArray[np.float64], NDArray[np.float64]],
    weight: float = 1,
) -> NDArray[np.float64]:
    """Fisher's z of each pair's correlation, over its chance spread to the power `weight`."""
    shared = np.einsum("ij,ij->i", *lags, dtype=np.int64)
    variance = (1 + 2 * np.maximum(shared, 0) / _ONE**2) / np.sqrt(areas[0] * areas[1])
    return np.arctanh(0.95 * np.clip(correlations, -1, 1)) / variance ** (weight / 2)


@kernel
def _lagged_sums(rows: NDArray[np.float32]) -> NDArray[np.float64]:
    """Each of `rows` holds its cells' three channels in turn."""
    height, width = rows.shape
    sums = np.zeros((_LAGS + 1, 2 * _LAGS + 1))
    for down in range(_LAGS + 1):
        for right in range(-_LAGS, _LAGS + 1):
            for y in range(height - down):
                first, second = rows[y, max(-3 * right, 0) :], rows[y + down, max(3 * right, 0) :]
                total = np.float32(0)
                for x in range(width - 3 * abs(right)):
                    total += first[x] * second[x]
                sums[down, right + _LAGS] += total
    return sums
