"""Telling skin from background by brightness alone, and the helpers for masks that all region steps use."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import AcquisitionError, InputError

_LEAST_STRUCTURE = 0.5
"""Share of a thumbnail's variance that must survive a blur. Sensor noise alone keeps a tenth."""
_LEAST_STRUCTURE_IF_TINY = 0.3
"""A picture with under half the thumbnail's width needs less, since its details are a few pixels wide."""


def quantiles(values: NDArray[Any], *shares: float) -> list[Any]:
    """The nearest of the values to each quantile. On small arrays, this takes a tenth of numpy's time."""
    ranked = np.sort(values, axis=None)
    return [ranked[round(share * (ranked.size - 1))] for share in shares]


def thumbnail(image: NDArray[Any], pixels: int) -> NDArray[Any]:
    """The picture at about this many pixels, as float32 from 0 to 1. Raises `AcquisitionError` for noise."""
    small, black, white = _shrunk(image, pixels)
    return np.clip((small - black) / (white - black), 0, 1, dtype=np.float32)


def require_something_in_view(image: NDArray[Any]) -> None:
    """Raise `AcquisitionError` if a picture is tiny, has one level, or is only noise."""
    _shrunk(image, 160 * 120)


def _shrunk(image: NDArray[Any], pixels: int) -> tuple[NDArray[Any], Any, Any]:
    """The picture at about this many pixels, with its black and its white level. Noise is refused."""
    height, width = image.shape
    if min(height, width) < 16:
        raise AcquisitionError("image is smaller than 16 pixels")
    scale = (pixels / image.size) ** 0.5
    size = max(round(width * scale), 8), max(round(height * scale), 8)
    while min(image.shape[1] / size[0], image.shape[0] / size[1]) >= 2:  # halving is several times faster
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    small = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    smooth = cv2.GaussianBlur(small, (0, 0), 1.5 * max(1.0, scale))
    black, white = quantiles(smooth[::2, ::2], 0.01, 0.99)
    variance, smooth_variance = (cv2.meanStdDev(one)[1].item() ** 2 for one in (small, smooth))
    least_structure = _LEAST_STRUCTURE_IF_TINY if scale > 2 else _LEAST_STRUCTURE
    if white <= black or smooth_variance < least_structure * variance:
        raise AcquisitionError("nothing in view")
    return small, black, white


@cache
def disc(radius: int) -> NDArray[np.uint8]:
    """A round structuring element, for erosion and dilation."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2).astype(np.uint8)


def otsu_level(image: NDArray[Any]) -> float:
    """Otsu's threshold for values from 0 to 1."""
    level, _ = cv2.threshold(cv2.convertScaleAbs(image, alpha=255), 0, 1, cv2.THRESH_OTSU)
    return (level + 0.5) / 255


def largest_outline(mask: NDArray[np.bool_], opening: int) -> NDArray[Any]:
    """The outline, as (x, y) anticlockwise, of the largest part that an opening of this radius leaves."""
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc(opening))
    outlines, _ = cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not outlines:
        raise AcquisitionError("no hand found")
    return max(outlines, key=cv2.contourArea).reshape(-1, 2)


def largest_blob(mask: NDArray[np.bool_], opening: int) -> NDArray[np.bool_]:
    """The largest part of a mask that an opening of this radius leaves, with its holes filled."""
    return cv2.fillPoly(np.zeros(mask.shape, np.uint8), [largest_outline(mask, opening)], 1).view(bool)


def enlarge(mask: NDArray[np.bool_], shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """A thumbnail's mask at the picture's size, with a smooth outline."""
    return cv2.resize(mask.view(np.uint8) * np.uint8(255), shape[::-1]) > 127


def otsu_mask(image: NDArray[Any]) -> NDArray[np.bool_]:
    """The skin on a darker background, by Otsu's threshold and an opening. A crop is all skin."""
    small = cv2.GaussianBlur(thumbnail(image, 160 * 120), (3, 3), 0)
    level = otsu_level(small)
    if _all_skin(cv2.resize(image, small.shape[::-1]), small, small > level):
        return np.ones(image.shape, dtype=bool)
    hand = largest_blob(small > 0.7 * level, opening=3)  # skin dims where it curves away
    if hand.mean() < 0.02:
        raise AcquisitionError("no hand found")
    return enlarge(hand, image.shape)


def _all_skin(image: NDArray[Any], stretched: NDArray[Any], bright: NDArray[np.bool_]) -> bool:
    """Whether the darker pixels are neither a class of their own nor dark enough to be background."""
    share = bright.mean()
    explained = share * (1 - share) * (stretched[bright].mean() - stretched[~bright].mean()) ** 2
    has_two_classes = explained >= 0.8 * stretched.var()
    return bool(not has_two_classes and image[~bright].mean() > 0.5 * image[bright].mean())


def polygon_mask(corners: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """The inside of a polygon whose corners are (row, column), its outline included."""
    try:
        points = np.asarray(corners, dtype=float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.shape[1:] != (2,) or len(points) < 3 or not (np.abs(points) < 1e6).all():
        raise InputError(f"polygon {corners!r} is not a list of three or more (row, column) corners")
    mask = np.zeros(shape, np.uint8)
    cv2.fillPoly(mask, [points[:, ::-1].round().astype(np.int32)], 1)
    return mask.view(bool)


def steepness(image: NDArray[Any]) -> NDArray[Any]:
    """The size of the Sobel gradient."""
    return cv2.magnitude(cv2.Sobel(image, cv2.CV_32F, 1, 0), cv2.Sobel(image, cv2.CV_32F, 0, 1))
