"""How well the fields of a non-mated pair correlate by chance.

A few long, clean lines match another person's far more easily than many short ones do. Bartlett's formula
measures this: the variance of a chance correlation is the inner product of the two autocorrelations, divided
by the area.
"""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.ridge.fields.field import ZERO, Field

_LAGS = 6
"""The longest lag, in cells."""
_ONE = 1000
"""A correlation of 1, as it is stored."""


def autocorrelation(field: Field) -> NDArray[np.int16]:
    """The autocorrelation of a field's direction channels, in thousandths, as a flat array.

    It has a value for each lag of up to 6 cells that points down or right. The other lags repeat these.
    """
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
    """How far each pair's correlation exceeds chance: Fisher's z, divided by its spread under chance.

    `lags` and `areas` hold the `autocorrelation` and the area of the references and of the probes, with a row
    for each pair. The spread is raised to the power `weight`.
    """
    shared = np.einsum("ij,ij->i", *lags, dtype=np.int64)
    variance = (1 + 2 * np.maximum(shared, 0) / _ONE**2) / np.sqrt(areas[0] * areas[1])
    fisher_z = np.arctanh(0.95 * np.clip(correlations, -1, 1))  # the factor keeps a perfect match finite
    return fisher_z / variance ** (weight / 2)


@lru_cache
def _lag_waves(size: int) -> NDArray[np.complex64]:
    """(lags, frequencies): the rows of an inverse Fourier transform that give the lags of up to 6 cells."""
    cycles = np.outer(np.arange(-_LAGS, _LAGS + 1), np.fft.fftfreq(size))
    return np.exp(2j * np.pi * cycles).astype(np.complex64)
