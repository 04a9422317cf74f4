"""How well a picture shows its veins, judged from that picture alone."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.samples import Region, mask_of

_VEIN_SIGMA, _PATCH_SIGMA = 2.5, 10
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
    image: NDArray[Any] = np.maximum(np.asarray(region, np.float32), 0)
    share: NDArray[Any] = mask_of(region).astype(np.float32)
    if not isinstance(region, Region):  # a whole picture, whose dark background is not to be judged
        share *= cv2.blur(image, (9, 9)) > 0.3 * image.max()
    if (scale := math.sqrt(_LARGEST_AREA / image.size)) < 1:
        size = [max(1, round(side * scale)) for side in image.shape[::-1]]
        image, share = (cv2.resize(one, size, interpolation=cv2.INTER_AREA) for one in (image, share))
    skin = _shrunk_by(share > 0.5, 4)  # the edge of a lit finger would pass for a vein
    inner = _shrunk_by(skin, 5)
    if not inner.any() or not (peak := image.max()) > 0:
        return 0.0

    def smoothed(sigma: float) -> NDArray[np.float32]:
        return np.log(_mean_within(image / peak, skin, sigma) + 0.02)

    smooth = smoothed(_VEIN_SIGMA)
    xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
    mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    lines = np.maximum(mean + spread - np.abs(mean - spread), 0)  # a vein curves across itself, and not along
    contrast = np.exp(np.log(_mean_within(lines, inner, _PATCH_SIGMA)[inner] + 1e-5).mean())
    logarithm = np.log(image / peak + 0.02)
    noise = np.abs(logarithm - smoothed(1))[inner].mean()
    evenness = math.exp(-((_slope(logarithm, skin) / _SLOPE) ** 2))
    return float(contrast / math.hypot(noise, _LEAST_NOISE)) * evenness


def _slope(image: NDArray[Any], skin: NDArray[np.bool_]) -> float:
    """Of the plane that fits the skin once its veins are filled in."""
    lit = np.where(skin, cv2.blur(image, (3, 3)), image.min()).astype(np.float32)
    filled = cv2.morphologyEx(lit, cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))[skin]
    places = np.argwhere(skin).astype(float)
    places -= places.mean(axis=0)
    gradient = np.linalg.solve(places.T @ places, places.T @ filled)
    return float(np.hypot(*gradient) * places.std(axis=0).min())


def _shrunk_by(mask: NDArray[np.bool_], pixels: int) -> NDArray[np.bool_]:
    return cv2.erode(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8), borderValue=0) > 0


def _mean_within(image: NDArray[Any], mask: NDArray[np.bool_], sigma: float) -> NDArray[Any]:
    total, weight = (cv2.GaussianBlur(one, (0, 0), sigma) for one in (image * mask, mask.astype(np.float32)))
    return total / np.maximum(weight, 1e-3)
