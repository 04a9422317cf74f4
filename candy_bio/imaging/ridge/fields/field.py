"""Describe veins by how strong a dark line is at each place, and which way it runs.

A *field* is uint8 (H, W, 4). Its channels are the strength, and the strength times the cosine and the sine of
twice the line's direction, each with its local mean removed and `ZERO` added; and the mask, 0 to 255.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.regions.foreground import disc
from candy_bio.imaging.ridge.fields.lines import Planes, differentiate, line_strength, saturate
from candy_bio.imaging.ridge.fields.shading import shading_along_outline

ZERO = 128
_NEIGHBOURHOOD = 8
"""Over this scale, a line is compared with those around it."""
_BLURRED_RIM = 4
"""Within this of the picture's border, blurring makes a trough of any slope."""
_TYPICAL = 30
"""The root mean square of a field's values."""

Field = NDArray[np.uint8]


@dataclass(frozen=True)
class Lines:
    """What counts as a vein. Lengths are in pixels of the image."""

    sigma: float
    """The derivatives' scale, as a share of the veins' own."""
    drawn_out: float
    """The derivatives' scale is this much larger along x, and smaller along y."""
    margin: int
    """How much of the mask's rim is left out."""
    fade: float
    """Over what distance from there the weight rises to 1."""
    shading: tuple[float, float]
    """Curvature that is steady over this scale, in x and y, belongs to the surface."""
    steepness: float
    """How much a slope counts against a line. A step in brightness curves too, but has no level floor."""
    creases: float
    """If not 0, the veins run along x, and a line across them loses this share of its strength."""
    troughs: float
    """The share of the lines that must be darker than both their sides for a field to be fully trusted."""
    knee: float
    """A line this many times the mean strength counts half as much as the strongest can."""
    local: float
    """How far that mean is taken from the neighbourhood, so that faint veins count beside strong ones."""
    surround: tuple[float, float]
    """Scale in x and y of the local mean that is taken off. Strangers share most the long, usual lines."""
    rounded: float
    """If not 0, the skin is a level finger, whose shading is steady over this distance along its outline."""


def ridge_field(
    image: NDArray[np.float32], mask: NDArray[np.bool_], lines: Lines, sigma: float
) -> tuple[Field, float]:
    """For an image that runs from 0 to 1: the field, at half size, and its trust, up to 1."""
    level: Any = cv2.log(image + np.float32(0.05))
    sigma *= lines.sigma
    if box := crop_box(mask):  # its edge is no edge of the skin, so nothing there need be left out
        lines = replace(lines, margin=0, fade=1)
    inner: Any = cv2.erode(mask.view(np.uint8), disc(lines.margin), borderValue=0)
    if cv2.countNonZero(inner) < 500:
        raise AcquisitionError("region is too small to show veins")
    blur = _blurring(mask | (image > 0), box, sigma * lines.drawn_out, sigma / lines.drawn_out)
    smooth = blur(level)
    flat = blur(level - shading_along_outline(level, mask, lines.rounded)) if lines.rounded else smooth
    trough_depth: Any = cv2.morphologyEx(smooth, cv2.MORPH_BLACKHAT, np.ones((5, 5), np.uint8))
    within = np.s_[_BLURRED_RIM:-_BLURRED_RIM, _BLURRED_RIM:-_BLURRED_RIM]
    if not np.any((trough_depth[within] > 1e-6) & inner.view(bool)[within]):
        raise AcquisitionError("no veins in view")

    derivatives, raw = np.zeros((6, *image.shape), np.float32), np.empty((4, *image.shape), np.float32)
    inside = derivatives[5]
    inside[1:-1, 1:-1] = inner[1:-1, 1:-1]
    differentiate(flat, smooth, lines.drawn_out / sigma, derivatives)
    steady = _local_means(_halve(derivatives), lines.shading, image.shape)
    line_strength(derivatives, steady, float(lines.steepness), raw)
    (nearby,) = _local_means(_halve([raw[0], inside]), (_NEIGHBOURHOOD, _NEIGHBOURHOOD), image.shape)
    overall = cv2.sumElems(raw[0])[0] / cv2.sumElems(inside)[0]
    usual = lines.knee * lines.local * nearby + np.float32(lines.knee * (1 - lines.local) * overall + 1e-12)
    saturate(raw, usual, float(lines.creases), trough_depth, saturated := derivatives[:5])
    energy, in_troughs = (cv2.sumElems(plane)[0] for plane in saturated[3:])

    sums = _halve([cv2.GaussianBlur(plane, (3, 3), 0.7) for plane in (*saturated[:3], inside)])
    from_rim = 2 * cv2.distanceTransform(_halve([inner])[0], cv2.DIST_L2, 3) / lines.fade
    surround = _local_means(sums, lines.surround, sums.shape[1:])
    values = (sums[:3] - sums[3] * surround) * np.minimum(from_rim, 1)
    values *= np.float32(_TYPICAL / np.sqrt(np.vdot(values, values) / cv2.sumElems(sums[3])[0] + 1e-12))
    fine = cv2.convertScaleAbs(cv2.merge([*np.maximum(values + np.float32(ZERO), 0), 255 * sums[3]]))
    return fine, min(in_troughs / energy / lines.troughs, 1.0) if energy else 0.0


def mask_box(field: Field) -> tuple[int, int, int, int]:
    """The top, bottom, left and right of a field's mask."""
    left, top, width, height = cv2.boundingRect(cv2.extractChannel(field, 3))
    return top, top + height, left, left + width


def crop_box(mask: NDArray[np.bool_]) -> tuple[slice, slice] | None:
    """The rows and columns of a mask that is a rectangle, as that of a crop is and that of no outline."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    is_box = np.count_nonzero(mask) == width * height > 0
    return (slice(top, top + height), slice(left, left + width)) if is_box else None


def _blurring(
    seen: NDArray[np.bool_], box: tuple[slice, slice] | None, sigma_x: float, sigma_y: float
) -> Callable[[Planes], Planes]:
    """A Gaussian for which the end of the picture is no step in brightness."""
    size = [2 * round(3.5 * sigma) + 1 for sigma in (sigma_x, sigma_y)]
    gaussian: Any = partial(cv2.GaussianBlur, ksize=size, sigmaX=sigma_x, sigmaY=sigma_y)
    if box:  # slopes carry on beyond a crop, and so make no line at its edge
        beyond = [(side.start, size - side.stop) for side, size in zip(box, seen.shape, strict=True)]
        return lambda plane: gaussian(np.pad(plane[box], beyond, "reflect", reflect_type="odd"))
    weights = seen.astype(np.float32)
    totals = gaussian(weights) + np.float32(1e-6)
    return lambda plane: gaussian(plane * weights) / totals


def _halve(planes: Any) -> NDArray[Any]:
    count, height, width = (planes := np.asarray(planes)).shape
    rows = planes[:, : height // 2 * 2, : width // 2 * 2].reshape(-1, width // 2 * 2)
    halves = cv2.resize(rows, (width // 2, len(rows) // 2), interpolation=cv2.INTER_AREA)
    return halves.reshape(count, height // 2, width // 2)


def _local_means(halves: Planes, sigma: tuple[float, float], shape: tuple[int, ...]) -> Planes:
    """At `shape`, the local means of half-size planes, within the mask that is the last of them."""
    down, across = (
        _gaussian_matrix(size // 2, one / 4) for size, one in zip(halves.shape[1:], sigma[::-1], strict=True)
    )
    *sums, inside = down @ _halve(halves) @ across.T
    means = np.empty((len(sums), *shape), np.float32)
    for small, mean in zip(sums / (inside + np.float32(1e-6)), means, strict=True):
        cv2.resize(small, shape[::-1], mean)
    return means


@cache
def _gaussian_matrix(size: int, sigma: float) -> NDArray[Any]:
    """On planes this small, a product of matrices is quicker than a filter."""
    return cv2.GaussianBlur(np.eye(size, dtype=np.float32), (1, 0), sigma, sigmaY=sigma)
