"""What the vein extractors share. Each takes a grey (H, W) image, veins dark, and a mask of its size."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.ranges import require_within
from candy_bio.imaging.jit import kernel

LARGEST_SCALE = 1000
"""Pixels. Past this a filter is wider than any picture of a hand, and would only run for hours."""


def checked_input(image: ArrayLike, mask: ArrayLike) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Check an image and its mask, and return C-contiguous copies in float32 and bool, as kernels need."""
    grey, inside = np.array(image, np.float32, order="C"), np.not_equal(np.asarray(mask), False, order="C")
    if grey.ndim != 2 or not grey.size:
        raise InputError(f"expected one grey image of shape (H, W), not shape {grey.shape}")
    if inside.shape != grey.shape:
        raise InputError(f"the mask has shape {inside.shape} but the image {grey.shape}; they must be equal")
    if not np.isfinite(grey).all():
        raise InputError("the image holds NaN or infinity; replace them, and leave them out of the mask")
    return grey, inside


def require_length(**settings: Any) -> None:
    """Refuse a length in pixels that no filter can have."""
    require_within(0.01, LARGEST_SCALE, **settings)


def above_median(response: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The pixels above the median of the positive responses."""
    scratch = np.empty(response.size, np.float32)
    positive = scratch[: _copy_positive(response.ravel(), scratch)]
    if not positive.size:
        return np.zeros(response.shape, bool)
    middle = (positive.size - 1) // 2
    positive.partition(middle)
    return response > positive[middle]


@kernel
def _copy_positive(values: NDArray[np.float32], kept: NDArray[np.float32]) -> np.uint64:
    """Copy the positive values to the start of `kept`, and return their count."""
    count = np.uint64(0)
    for value in values:  # no branch to mispredict, unlike a boolean index
        kept[count] = value
        count += np.uint64(value > 0)
    return count
