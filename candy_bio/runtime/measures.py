"""What a run notes about each sample's regions as it makes them."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.quality import vein_quality

MEASURES = ("size", "area", "brightness", "detail")


def measure(regions: Sequence[Any]) -> list[float]:
    """The logarithms of the `MEASURES`, averaged over one sample's regions. NaN where unknown."""
    rows = []
    for region in regions:
        if not _is_picture(region) or not (area := np.count_nonzero(mask := mask_of(region))):
            return [math.nan] * len(MEASURES)
        image, inside = np.asarray(region, np.float32), np.asarray(mask, bool).view(np.uint8)
        detail = cv2.norm(cv2.blur(image, (3, 3)), cv2.blur(image, (9, 9)), cv2.NORM_L1, inside) / area
        brightness = cv2.norm(image, cv2.NORM_L1, inside) / area
        size = region.size_in_picture if isinstance(region, Region) else None
        rows.append([size or math.nan, area / mask.size, brightness, detail])
    return [math.log(max(sum(column) / len(rows), 1e-6)) for column in zip(*rows, strict=True)]


def qualities(regions: Sequence[Any]) -> list[float]:
    """The vein quality of each region. NaN for what is no picture."""
    return [vein_quality(region) if _is_picture(region) else math.nan for region in regions]


def _is_picture(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2 and value.size > 0 and value.dtype.kind != "c"
