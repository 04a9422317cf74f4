"""What is known of a frame before it is decoded, and the sizes past which it is not."""

import math
from typing import Any

import numpy as np

from candy_bio.core.errors import AcquisitionError

MAX_PIXELS = 8192 * 8192
MAX_FILE_BYTES = 2**29
DAMAGED_IMAGE = "truncated or damaged image"

Header = tuple[tuple[int, ...], np.dtype[Any]]
"""The shape and type of a frame, which a source can tell without reading pixels."""


def require_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape[:2]) > MAX_PIXELS:
        raise AcquisitionError(f"image is over the limit of {MAX_PIXELS:,} pixels")
