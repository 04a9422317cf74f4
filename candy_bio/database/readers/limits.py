"""The sizes past which a frame is not decoded."""

import math

from candy_bio.core.errors import AcquisitionError

MAX_PIXELS = 8192 * 8192
MAX_FILE_BYTES = 2**29
DAMAGED_IMAGE = "truncated or damaged image"


def require_size(shape: tuple[int, ...]) -> None:
    """Refuse a frame that has too many pixels."""
    if math.prod(shape[:2]) > MAX_PIXELS:
        raise AcquisitionError(f"image is over the limit of {MAX_PIXELS:,} pixels")
