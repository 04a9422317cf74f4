"""Descriptors of a whole grey picture that need no reference: its bandwidth, and measures of its quality."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.special import gamma

DROPS_DB = (3, 6, 12, 24)
_SHAPES = np.arange(0.2, 10, 0.01)
_MOMENT_RATIOS = gamma(2 / _SHAPES) ** 2 / (gamma(1 / _SHAPES) * gamma(3 / _SHAPES))
"""mean(|x|)² / mean(x²) of the generalised Gaussian with each shape. It rises with the shape."""
_TINY = 1e-12


def spectral_bandwidths(image: NDArray[Any]) -> NDArray[np.float64]:
    """The bandwidth of the vertical spectrum at each of `DROPS_DB`, and then of the horizontal one.

    The vertical spectrum is the Fourier energy in decibels, averaged over all horizontal frequencies. Its
    bandwidth is the share of its frequencies that lie within so many decibels of its peak.
    """
    window = np.outer(*map(np.hanning, image.shape))
    energy = np.abs(fft.fft2((image - image.mean()) * window)) ** 2
    decibels = 10 * np.log10(energy + _TINY)
    profiles = decibels.mean(axis=1), decibels.mean(axis=0)
    return np.array([np.mean(profile >= profile.max() - drop) for profile in profiles for drop in DROPS_DB])


def quality_measures(image: NDArray[Any]) -> NDArray[np.float64]:
    """38 no-reference measures of a picture whose values run from 0 to 1.

    They are BRISQUE's 18 statistics at full and at half size (Mittal, Moorthy and Bovik, 2012), then
    scikit-image's measure of blur, and the entropy of the grey levels.
    """
    from skimage.measure import blur_effect, shannon_entropy

    grey = 255 * np.asarray(image, np.float64)
    halved = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    blur = blur_effect(grey) if np.ptp(grey) else 1
    entropy = shannon_entropy(grey.round())
    return np.array([*_scene_statistics(grey), *_scene_statistics(halved), blur, entropy])


def _scene_statistics(grey: NDArray[Any]) -> list[float]:
    """Return BRISQUE's 18 statistics of one scale.

    They describe the distribution of the locally normalised contrast, and of its product with the contrast of
    each of four neighbours.
    """
    mean = cv2.GaussianBlur(grey, (7, 7), 7 / 6)
    variance = cv2.GaussianBlur(grey * grey, (7, 7), 7 / 6) - mean * mean
    contrast = (grey - mean) / (np.sqrt(np.abs(variance)) + 1)

    power = float(np.mean(contrast**2))
    statistics = [_shape(np.mean(np.abs(contrast)) ** 2 / (power + _TINY)), power]
    for products in (
        contrast[:, :-1] * contrast[:, 1:],
        contrast[:-1] * contrast[1:],
        contrast[:-1, :-1] * contrast[1:, 1:],
        contrast[:-1, 1:] * contrast[1:, :-1],
    ):
        statistics += fit_asymmetric_gaussian(products)
    return statistics


def fit_asymmetric_gaussian(values: NDArray[Any]) -> list[float]:
    """Fit an asymmetric generalised Gaussian by moments. Return its shape, mean and two variances."""
    left = _mean_square(values[values < 0])
    right = _mean_square(values[values > 0])
    skew = np.sqrt(left / right)
    ratio = np.mean(np.abs(values)) ** 2 / (np.mean(values**2) + _TINY)
    shape = _shape(ratio * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2)
    mean = (np.sqrt(right) - np.sqrt(left)) * np.sqrt(np.interp(shape, _SHAPES, _MOMENT_RATIOS))
    return [shape, float(mean), left, right]


def _mean_square(values: NDArray[Any]) -> float:
    """Return the mean of the squares. It is never 0, even if there are no values."""
    return float(np.sum(values**2) / max(values.size, 1)) + _TINY


def _shape(moment_ratio: float) -> float:
    """Return the shape of the generalised Gaussian with this ratio: 2 if Gaussian, and 1 if Laplacian."""
    return float(np.interp(moment_ratio, _MOMENT_RATIOS, _SHAPES))
