"""Describe veins by how strong a dark line is at each place, and which way it runs.

A *field* is uint8 (H, W, 4). Its channels are the strength, and the strength times the cosine and the sine of
twice the line's direction, each with its local mean removed and `ZERO` added; and the mask, 0 to 255.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.regions.foreground import disc
from candy_bio.imaging.ridge.fields.backgrounds import enlarged, halve, local_means, shading_along_outline
from candy_bio.imaging.ridge.fields.lines import Planes, differentiate, line_strength, saturate

ZERO = 128
_NEIGHBOURHOOD = 8
"""Over this many pixels, a line is compared with those around it."""
_BLURRED_RIM = 4
"""Within this many pixels of the picture's border, blurring makes a trough of any slope."""
_DARK = np.float32(0.05)
"""Added before the logarithm, which would otherwise make much of the noise in dark skin."""
_BLACK = np.log(_DARK) + np.float32(1e-5)
_TROUGH = np.ones((5, 5), np.uint8)
_TYPICAL = 30
"""The root mean square of a field's values."""

Field = NDArray[np.uint8]
Box = tuple[slice, slice]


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
    """The scale, in x and y, of the mean that is taken off. Long, common lines tell people apart least."""
    rounded: float
    """If not 0, the skin is a level finger, whose shading is steady over this distance along its outline."""


def ridge_field(
    level: Planes, mask: NDArray[np.bool_], box: Box | None, lines: Lines, sigma: float
) -> tuple[Field, float]:
    """The field of a region, and its *trust*, from 0 to 1.

    Trust is low where the lines are steps in brightness, and not troughs as veins are. `level` is the
    region's `log_level`, `box` is the `crop_box` of its mask, and `sigma` is the scale of its veins in
    pixels.
    """
    sigma *= lines.sigma
    if box:  # its edge is no edge of the skin, so nothing there need be left out
        lines = replace(lines, margin=0, fade=1)
    inner: Any = cv2.erode(mask.view(np.uint8), disc(lines.margin), borderValue=0)
    if cv2.countNonZero(inner) < 500:
        raise AcquisitionError("region is too small to show veins")

    # Smooth the picture, and take off a finger's shading.
    blur = _blurring(mask | (level > _BLACK), box, sigma * lines.drawn_out, sigma / lines.drawn_out)
    smooth = blur(level)
    flat = blur(level - shading_along_outline(level, mask, lines.rounded)) if lines.rounded else smooth
    trough_depth: Any = cv2.morphologyEx(smooth, cv2.MORPH_BLACKHAT, _TROUGH)
    within = np.s_[_BLURRED_RIM:-_BLURRED_RIM, _BLURRED_RIM:-_BLURRED_RIM]
    if not ((trough_depth > 1e-6) & inner.view(bool))[within].any():
        raise AcquisitionError("no veins in view")

    # Find the lines from the derivatives, less the steady part that belongs to the surface.
    planes = np.zeros((6, *level.shape), np.float32)  # the mask, and five derivatives
    raw = np.empty((4, *level.shape), np.float32)
    planes[0, 1:-1, 1:-1] = inner[1:-1, 1:-1]
    differentiate(flat, smooth, lines.drawn_out / sigma, planes)
    quarters = halve(halve(planes))
    steady = enlarged(local_means(quarters, lines.shading), level.shape)
    line_strength(planes, steady, float(lines.steepness), raw)

    # Measure each line against the usual strength, both nearby and in the whole region.
    quarters[1] = halve(halve(raw[:1]))
    area, strength = quarters[:2].sum(axis=(1, 2)).tolist()
    nearby = local_means(quarters[:2], (_NEIGHBOURHOOD, _NEIGHBOURHOOD)) * (lines.knee * lines.local)
    overall = lines.knee * (1 - lines.local) * strength / area + 1e-12
    usual = enlarged(nearby + overall, level.shape)
    energy, in_troughs = saturate(raw, usual[0], float(lines.creases), trough_depth, planes[1:4])
    trust = min(in_troughs / energy / lines.troughs, 1.0) if energy else 0.0
    return _field(planes[:4], inner, lines), trust


def _field(planes: Planes, inner: NDArray[np.uint8], lines: Lines) -> Field:
    """Pack planes of the region's size into a field of half that size.

    The planes are the mask, the strength, and the two of direction. Their local means are taken off, their
    rim is faded, and their root mean square is brought to `_TYPICAL`.
    """
    count, height, width = planes.shape  # their rims are empty, so they can be blurred as one picture
    blurred = cv2.GaussianBlur(planes.reshape(-1, width), (3, 3), 0.7)
    sums = halve(blurred.reshape(count, height, width))
    inside, values = sums[0], sums[1:]
    values -= inside * enlarged(local_means(halve(sums), lines.surround), inside.shape)

    weight = halve(inner[None])[0]
    if lines.fade > 2:
        weight = np.minimum(cv2.distanceTransform(weight, cv2.DIST_L2, 3) / (lines.fade / 2), 1)
    values *= weight

    gain = _TYPICAL / math.sqrt(np.vdot(values, values) / cv2.sumElems(inside)[0] + 1e-12)
    rows = values.reshape(-1, width // 2)
    channels = cv2.addWeighted(rows, gain, rows, 0, ZERO, dtype=cv2.CV_8U).reshape(values.shape)
    return cv2.merge([*channels, cv2.convertScaleAbs(inside, alpha=255)])


def log_level(region: NDArray[Any]) -> Planes:
    """The logarithm of a region's brightness, on the scale on which white is 1."""
    image: Any = np.asarray(normalise(region))
    level: Any = cv2.log(cv2.threshold(image, 0, 0, cv2.THRESH_TOZERO)[1] + _DARK)
    return level


def mask_box(field: Field) -> tuple[int, int, int, int]:
    """The top, bottom, left and right of a field's mask."""
    left, top, width, height = cv2.boundingRect(cv2.extractChannel(field, 3))
    return top, top + height, left, left + width


def crop_box(mask: NDArray[np.bool_]) -> Box | None:
    """The rows and columns of a rectangular mask, which marks a crop. None for a mask with an outline."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    is_box = np.count_nonzero(mask) == width * height > 0
    return (slice(top, top + height), slice(left, left + width)) if is_box else None


def _blurring(
    seen: NDArray[np.bool_], box: Box | None, sigma_x: float, sigma_y: float
) -> Callable[[Planes], Planes]:
    """A function that blurs a plane, without taking the end of the picture for a step in brightness.

    `seen` marks the pixels of the canvas that lie within the picture.
    """
    size = [2 * round(3.5 * sigma) + 1 for sigma in (sigma_x, sigma_y)]
    gaussian: Any = partial(cv2.GaussianBlur, ksize=size, sigmaX=sigma_x, sigmaY=sigma_y)
    if box:  # slopes carry on beyond a crop, and so make no line at its edge
        beyond = [(side.start, size - side.stop) for side, size in zip(box, seen.shape, strict=True)]
        return lambda plane: gaussian(np.pad(plane[box], beyond, "reflect", reflect_type="odd"))
    if seen.all():
        return gaussian
    weights = seen.astype(np.float32)
    totals = gaussian(weights) + np.float32(1e-6)
    return lambda plane: gaussian(plane * weights) / totals
