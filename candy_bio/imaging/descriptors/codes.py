"""Descriptors that give each pixel a binary code, from the signs of a few filters, and count the codes.

Filters are an array of shape (bits, side, side). Each has a mean of 0, so brightness plays no part.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError

_TRAINING_PATCHES = 20_000
_NEIGHBOUR_CORRELATION = 0.9
"""LPQ's model of a picture: the correlation between two pixels that are 1 pixel apart."""


def code_histogram(image: NDArray[Any], filters: NDArray[Any]) -> NDArray[np.float64]:
    """Return the share of pixels that have each code.

    Bit i of a pixel's code is set if filter i's response is over 0. Pixels so near the border that the
    filters do not fit are left out.
    """
    bits, side, _ = filters.shape
    if min(image.shape) < side:
        raise AcquisitionError("the region is smaller than the filters")
    grey = np.asarray(image, np.float32)
    rows, columns = np.subtract(grey.shape, side - 1)
    codes = np.zeros((rows, columns), np.intp)
    for bit, taps in enumerate(filters):
        response = cv2.filter2D(grey, -1, taps, anchor=(0, 0))[:rows, :columns]
        codes += (response > 0) << bit
    return np.bincount(codes.ravel(), minlength=2**bits) / codes.size


@cache
def local_phase_filters(side: int, decorrelate: bool = True) -> NDArray[np.float64]:
    """Return the 8 filters of local phase quantisation, LPQ (Ojansivu and Heikkilä, 2008).

    They are the real and imaginary parts of a window's Fourier transform at its four lowest frequencies. A
    symmetric blur leaves the phase there unchanged. Decorrelating them makes the codes more even.
    """
    if side < 3 or side % 2 == 0:
        raise InputError(f"side is {side!r}; give an odd number of pixels, 3 or more")
    y, x = np.indices((side, side)).reshape(2, -1) - side // 2
    frequencies = np.array([(1, 0), (0, 1), (1, 1), (1, -1)]) / side
    waves = np.exp(-2j * np.pi * frequencies @ np.array([x, y]))
    filters = np.vstack([waves.real, waves.imag])
    if decorrelate:
        distances = np.hypot(x - x[:, None], y - y[:, None])
        covariance = filters @ _NEIGHBOUR_CORRELATION**distances @ filters.T
        # By symmetry some eigenvalues are equal, and each processor would choose other axes for them.
        unequal = np.diag(1 + 1e-6 * np.arange(8))
        axes = np.linalg.eigh(unequal @ covariance @ unequal)[1].T
        # An eigenvector's sign is arbitrary too, so it is fixed by a rule.
        signs = np.sign(axes @ 2.0 ** np.arange(8))
        filters = signs[:, None] * axes @ filters
    return filters.reshape(8, side, side)


def independent_filters(
    images: Sequence[NDArray[Any]], side: int, bits: int, seed: int = 0
) -> NDArray[np.float64]:
    """Learn the filters of binarised statistical image features, BSIF (Kannala and Rahtu, 2012).

    Random patches lose their own mean, are whitened to `bits` principal components, and go through
    independent component analysis.
    """
    import warnings

    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    if not 1 <= bits <= min(12, side * side - 1):
        raise InputError(f"bits is {bits!r}; give 1 to 12, and fewer than a filter's {side * side} pixels")
    rng = np.random.default_rng(seed)
    count = math.ceil(_TRAINING_PATCHES / len(images))
    drawn = []
    for image in images:
        windows = sliding_window_view(np.asarray(image), (side, side))
        rows, columns = (rng.integers(size, size=count) for size in windows.shape[:2])
        drawn.append(windows[rows, columns].reshape(count, -1))
    patches = np.vstack(drawn, dtype=np.float64)
    patches -= patches.mean(axis=1, keepdims=True)

    with warnings.catch_warnings():
        # Sensor noise is Gaussian, and has no preferred axes to converge to. Any whitened ones serve.
        warnings.simplefilter("ignore", ConvergenceWarning)
        analysis = FastICA(bits, max_iter=60, tol=1e-3, random_state=seed).fit(patches)
    return analysis.components_.reshape(bits, side, side)
