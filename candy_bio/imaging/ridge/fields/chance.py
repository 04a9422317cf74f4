"""How well two strangers' fields agree by chance.

A few long, clean lines agree with a stranger's far more easily than many short ones do. By Bartlett's
formula, a chance correlation's variance is the two autocorrelations' inner product, divided by the area.
"""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.ridge.fields.field import ZERO, Field

_LAGS = 6
_ONE = 1000


def autocorrelation(field: Field) -> NDArray[np.int16]:
    """Of the directions, in thousandths, for each lag of up to 6 cells that points down or right."""
    height, width, _ = field.shape
    down, across = (_lag_waves(cv2.getOptimalDFTSize(size + _LAGS)) for size in (height, width))
    padded = np.zeros((down.shape[1], across.shape[1], 2), np.float32)  # so that no lag wraps round
    padded[:height, :width] = cv2.merge(cv2.split(field)[1:3])
    padded[:height, :width] -= ZERO
    transform = cv2.dft(padded, nonzeroRows=height).view(np.complex64)[..., 0]
    power = np.square(transform.real) + np.square(transform.imag)
    sums = (down[_LAGS:] @ power @ across.T).real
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


@lru_cache
def _lag_waves(size: int) -> NDArray[np.complex64]:
    """(lags, frequencies): the part of an inverse transform that is needed."""
    return np.exp(2j * np.pi * np.outer(np.arange(-_LAGS, _LAGS + 1), np.fft.fftfreq(size))).astype(
        np.complex64
    )
