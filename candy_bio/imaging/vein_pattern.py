"""Whether a region shows enough of a vein pattern to be matched.

Every extractor finds lines, even on skin that shows none: it then follows the shading, which is much the same
for everybody. Two such regions would match each other, so they are refused before that.

The measures are taken on the logarithm of the brightness, away from the rim of the skin. Most limits are on
ratios of two measures, so that a faint pattern still passes.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import mask_of
from candy_bio.imaging.intensity import normalise

_CANVAS_AREA = 160 * 160
"""In pixels. A larger region is shrunk to this, so that its veins have the width that the limits assume."""
_DARK = np.float32(0.05)
"""Added before the logarithm, which would otherwise magnify the noise of dark skin."""
_RIM = 4
"""The width of the skin's rim that is left out, in pixels of the region at half its size."""
_LEAST_AREA = 400
"""With fewer such pixels inside the rim, the measures would be chance, and the region is not refused."""
_BACKGROUND_LEVEL, _MOST_BACKGROUND = 0.35, 0.03
"""Nor is a region refused if over 3% of its supposed skin is darker than 35% of the mean."""

_NO_DETAIL = 0.0003
"""A region with less detail than this is refused whatever else it shows."""
_DOMED = 0.8
"""Skin that is lit from the front may be a higher dome than this, which masks its faint veins."""
_LEAST_FINE_SHARE = 0.22
_LEAST_DETAIL, _LEAST_DETAIL_ON_DOME = 0.001, 0.0004
"""A region shows only shading if both its fine share and its detail are under these limits."""
_LEAST_TROUGHS = 1.6
"""A region that is no dome shows only steps if its troughs are shallower than this."""
_GRAINY = 0.52
"""Above this fine share the detail is mostly noise, which hides the troughs of faint veins."""


class Pattern(NamedTuple):
    """What `measure_pattern` finds."""

    detail: float
    """The mean size of the changes in brightness that are about as narrow as a vein."""
    fine_share: float
    """The detail, as a share of all the curvature of the brightness. Smooth shading has little."""
    troughs: float
    """The mean depth of the narrow troughs, in units of the median detail. Steps in brightness have none."""
    dome: float
    """How much the brightness falls away to all sides, in units of the detail. A dome hides faint troughs."""


def require_vein_pattern(region: NDArray[Any]) -> None:
    """Raise `AcquisitionError` if a region has too little vein pattern to be matched.

    The limits hold for skin as a camera sees it. So a region passes if a step has changed its pixels since
    it was cut out, as the enhancer does.
    """
    to_picture = getattr(region, "to_picture", None)
    # A region step sets both attributes. A later step that changes the pixels keeps only `to_picture`.
    was_changed = to_picture is not None and getattr(region, "size_in_picture", None) is None
    if was_changed:
        return
    resolution = 1.0 if to_picture is None else math.hypot(*to_picture[0, :2])
    pattern = measure_pattern(np.asarray(normalise(region)), mask_of(region), resolution)
    if pattern is None:
        return
    is_dome = pattern.dome >= _DOMED
    least_detail = _LEAST_DETAIL_ON_DOME if is_dome else _LEAST_DETAIL
    only_shading = pattern.fine_share < _LEAST_FINE_SHARE and pattern.detail < least_detail
    only_steps = pattern.troughs < _LEAST_TROUGHS and not is_dome and pattern.fine_share < _GRAINY
    if pattern.detail < _NO_DETAIL or only_shading or only_steps:
        raise AcquisitionError("too little vein pattern")


def measure_pattern(
    image: NDArray[np.float32], mask: NDArray[np.bool_], resolution: float = 1
) -> Pattern | None:
    """Measure a region whose white is 1. Returns None if it is too small, or its mask holds background.

    `resolution` is how many pixels of the picture one pixel of the region spans. A region that was enlarged
    is shrunk again, since enlarging has made it smooth.
    """
    scale = min(math.sqrt(_CANVAS_AREA / image.size), resolution, 1) / 2
    size = [max(round(side * scale), 1) for side in image.shape[::-1]]
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    skin = cv2.resize(mask.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
    inner = cv2.erode(skin, np.ones((2 * _RIM + 1, 2 * _RIM + 1), np.uint8), borderValue=0)
    area = cv2.countNonZero(inner)
    if area < _LEAST_AREA:
        return None
    is_background = small < _BACKGROUND_LEVEL * cv2.mean(small, inner)[0]
    if np.count_nonzero(is_background[inner > 0]) > _MOST_BACKGROUND * area:
        return None  # a whole picture or a loose crop, in which the skin's outline would swamp the veins

    level = cv2.GaussianBlur(cv2.log(np.maximum(small, 0) + _DARK), (5, 5), 0.7)
    curvature = level - cv2.GaussianBlur(level, (5, 5), 1)
    fine = curvature - cv2.GaussianBlur(curvature, (5, 5), 1)
    depth = cv2.morphologyEx(level, cv2.MORPH_BLACKHAT, np.ones((5, 5), np.uint8))

    def mean_size(plane: NDArray[Any]) -> float:
        return cv2.norm(plane, cv2.NORM_L1, inner) / area + 1e-9

    detail = mean_size(fine)
    # One sharp edge, such as a ring's, would swamp a mean.
    sizes = np.abs(fine[inner > 0])
    median_detail = float(np.partition(sizes, area // 2)[area // 2]) + 1e-9
    return Pattern(
        detail=detail,
        fine_share=detail / mean_size(curvature),
        troughs=mean_size(depth) / median_detail,
        dome=cv2.mean(curvature, inner)[0] / detail,
    )
