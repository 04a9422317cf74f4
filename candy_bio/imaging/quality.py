"""How well a picture shows its veins, measured on that picture alone."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.intensity import normalise

_VEIN_SIGMA, _PATCH_SIGMA = 1.2, 5
"""In pixels of the picture at half its size."""
_LARGEST_AREA = 200 * 200
"""In pixels. A larger picture is shrunk, so that its veins are about as wide as a region's."""
_LEAST_NOISE = 0.01
"""Of the logarithm of intensity. Less noise earns little, so that blur is not taken for quality."""
_SLOPE = 0.1
"""A change of log intensity, over one standard deviation of the skin's width, that divides quality by e."""


def vein_quality(region: NDArray[Any]) -> float:
    """The contrast of a region's dark lines over its noise, and less if the skin is brighter on one side.

    The contrast is a geometric mean over patches of skin, so veins must show all over it. A slope of light
    shows a finger or hand that lies off centre or rolled, and so will match its other pictures less well.

    Parameters
    ----------
    region : (H, W) array
        A `Region`, or a picture, of which all but the dark parts is taken for skin.
        Its scale of intensity does not matter.

    Returns
    -------
    float
        From 0; higher is better. Real fingers and hands give up to about 1.

    Examples
    --------
    >>> skin = np.random.default_rng(0).normal(100, 2, (64, 64))
    >>> veined = skin - 30 * (np.abs(np.arange(64) - 32) < 3)
    >>> vein_quality(veined) > 3 * vein_quality(skin)
    True
    """
    try:
        image = np.asarray(normalise(region))
    except AcquisitionError:  # it is blank
        return 0.0
    skin = mask_of(region).view(np.uint8)
    scale = math.sqrt(_LARGEST_AREA / image.size)
    if scale < 1:
        image, skin = _resized(image, scale), _resized(skin, scale)
    peak = image.max()
    if not peak > 0:
        return 0.0
    logarithm = cv2.log(image.clip(0, peak) * (1 / peak) + np.float32(0.02))
    if not isinstance(region, Region):  # a whole picture, whose dark background must not be measured
        skin = skin * (cv2.blur(image, (5, 5)) > 0.3 * peak)
    inner = _eroded(skin, 9)  # the edge of a lit finger would pass for a vein
    smooth = cv2.GaussianBlur(logarithm, (5, 5), 1)
    noise = cv2.norm(logarithm, smooth, cv2.NORM_L1, inner) / max(cv2.countNonZero(inner), 1)
    # Veins and shading need only half the resolution.
    half = _resized(logarithm, 0.5)
    skin, inner = _eroded(_resized(skin, 0.5), 2), _resized(inner, 0.5)
    if not cv2.countNonZero(inner):
        return 0.0
    evenness = math.exp(-((_slope(half, skin) / _SLOPE) ** 2))
    return _contrast(half, inner) / math.hypot(noise, _LEAST_NOISE) * evenness


def _contrast(image: NDArray[Any], inner: NDArray[Any]) -> float:
    """The geometric mean, over patches of `inner`, of the curvature across dark lines."""
    smooth = cv2.GaussianBlur(image, (7, 7), _VEIN_SIGMA)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *order, scale=1 / 4) for order in ((2, 0), (0, 2), (1, 1)))
    # The larger eigenvalue less the size of the smaller: a vein curves across itself, and not along.
    lines = np.maximum(np.minimum(xx + yy, cv2.magnitude(xx - yy, xy + xy)), 0)
    share = inner.astype(np.float32)
    total, area = (_resized(one, 1 / 4) for one in (lines * share, share))
    near_total, near_area = (cv2.GaussianBlur(one, (7, 7), _PATCH_SIGMA / 4) for one in (total, area))
    return math.exp(np.vdot(np.log(near_total / (near_area + 1e-9) + 1e-5), area) / area.sum())


def _slope(image: NDArray[Any], skin: NDArray[Any]) -> float:
    """How much the brightness rises across the skin's width, by a plane fitted with the veins filled in."""
    lit = cv2.copyTo(image, skin, np.full_like(image, image.min()))
    filled = cv2.morphologyEx(lit, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    shape, light = cv2.moments(skin), cv2.moments(filled * skin)
    xx, xy, yy, area = shape["mu20"], shape["mu11"], shape["mu02"], shape["m00"]
    with_x, with_y = (light[name] - light["m00"] * shape[name] / area for name in ("m10", "m01"))
    if (determinant := xx * yy - xy * xy) <= 0:
        return 0.0
    gradient = math.hypot(yy * with_x - xy * with_y, xx * with_y - xy * with_x) / determinant
    return gradient * math.sqrt(min(xx, yy) / area)


def _eroded(mask: NDArray[Any], pixels: int) -> NDArray[Any]:
    """A mask without this many pixels of its rim. The picture's border counts as rim."""
    return cv2.erode(mask, np.ones((2 * pixels + 1,) * 2, np.uint8), borderValue=0)


def _resized(image: NDArray[Any], scale: float) -> NDArray[Any]:
    """An image scaled by a factor, with at least one pixel a side."""
    size = [max(1, round(side * scale)) for side in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
