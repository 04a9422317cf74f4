"""How well two strangers' fields agree by chance.

A few long, clean lines agree with a stranger's far more easily than many short ones do. By Bartlett's
formula, a chance correlation's variance is the two autocorrelations' inner product, divided by the area.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.field import ZERO, Field

_LAGS = 6
_ONE = 1000
_RUN = 2**16
"""This many products of two bytes fit 32 bits."""


def autocorrelation(field: Field) -> NDArray[np.int16]:
    """Of the directions, in thousandths, for each lag of up to 6 cells that points down or right."""
    height, width, _ = field.shape
    padded = np.zeros((2, height + _LAGS + 1, width + _LAGS), np.int16)  # so that no lag reaches another row
    np.subtract(cv2.split(field)[1:3], np.int16(ZERO), out=padded[:, :height, :width])
    sums = np.zeros((_LAGS + 1, 2 * _LAGS + 1), np.int64)
    _add_lagged_products(padded.ravel(), width + _LAGS, sums)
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
def _add_lagged_products(values: NDArray[np.int16], stride: int, sums: NDArray[np.int64]) -> None:
    count = len(values) - (_LAGS + 1) * stride
    for start in range(0, count, _RUN):
        for down in range(_LAGS + 1):
            for right in range(-_LAGS if down else 0, _LAGS + 1):
                lag, total = np.uint64(down * stride + right), 0
                for i in range(np.uint64(start), np.uint64(min(start + _RUN, count))):
                    total += values[i] * values[i + lag]
                sums[down, right + _LAGS] += np.int32(total)  # which lets the loop add in 32 bits
