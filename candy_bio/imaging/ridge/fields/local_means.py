"""Means over wide neighbourhoods within a mask, which are worked out at a quarter of a region's size."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.ridge.fields.lines import Planes


def halve(planes: NDArray[Any]) -> NDArray[Any]:
    """(planes, H // 2, W // 2)."""
    count, height, width = planes.shape
    rows = planes[:, : height // 2 * 2, : width // 2 * 2].reshape(-1, width // 2 * 2)
    halves = cv2.resize(rows, (width // 2, len(rows) // 2), interpolation=cv2.INTER_AREA)
    return halves.reshape(count, height // 2, width // 2)


def local_means(quarters: Planes, sigma: tuple[float, float]) -> Planes:
    """Of all planes but the first, which is their mask. `sigma`, in x and y, is in the region's pixels."""
    _, height, width = quarters.shape
    sums = gaussian_matrix(height, sigma[1] / 4) @ quarters @ gaussian_matrix(width, sigma[0] / 4).T
    return sums[1:] / (sums[0] + np.float32(1e-6))


def enlarged(planes: Planes, shape: tuple[int, ...]) -> Planes:
    large = np.empty((len(planes), *shape), np.float32)
    for small, plane in zip(planes, large, strict=True):
        cv2.resize(small, shape[::-1], plane)
    return large


@cache
def gaussian_matrix(size: int, sigma: float) -> NDArray[Any]:
    """On planes this small, a product of matrices is quicker than a filter."""
    return np.asfortranarray(cv2.GaussianBlur(np.eye(size, dtype=np.float32), (1, 0), sigma, sigmaY=sigma))
