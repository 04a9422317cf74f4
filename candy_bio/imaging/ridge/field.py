"""Describe veins by how strong a dark line is at each place, and which way it runs.

A *field* is uint8 (H, W, 4). Its channels are the strength, and the strength times the cosine and the sine of
twice the line's direction, each with its local mean removed and `ZERO` added; and the mask, 0 to 255.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.jit import kernel
from candy_bio.imaging.regions.foreground import disc
from candy_bio.imaging.ridge.shading import shading_along_outline

ZERO = 128
_NEIGHBOURHOOD = 8
"""Over this scale, a line is compared with those around it."""
_BLURRED_RIM = 4
"""Within this of the picture's border, blurring makes a trough of any slope."""
_TYPICAL = 30
"""The root mean square of a field's values."""

Field = NDArray[np.uint8]
Planes = NDArray[np.float32]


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


def ridge_fields(
    image: NDArray[np.float32], mask: NDArray[np.bool_], lines: Lines, sigma: float
) -> tuple[Field, Field, float]:
    """For an image that runs from 0 to 1: the field at half and at quarter size, and its trust, up to 1."""
    level, sigma = cv2.log(image + np.float32(0.05)), sigma * lines.sigma
    if box := crop_box(mask):  # its edge is no edge of the skin, so nothing there need be left out
        lines = replace(lines, margin=0, fade=1)
    inner = cv2.erode(mask.view(np.uint8), disc(lines.margin), borderValue=0)
    if cv2.countNonZero(inner) < 500:
        raise AcquisitionError("region is too small to show veins")

    gaussian = partial(
        cv2.GaussianBlur, ksize=(0, 0), sigmaX=sigma * lines.drawn_out, sigmaY=sigma / lines.drawn_out
    )
    seen = (mask | (image > 0)).astype(np.float32)  # the end of the picture is no step in brightness

    def blur(plane: NDArray[Any]) -> NDArray[Any]:
        if box:  # slopes carry on beyond a crop, and so make no line at its edge
            beyond = [(side.start, size - side.stop) for side, size in zip(box, mask.shape, strict=True)]
            plane = np.pad(plane[box], beyond, "reflect", reflect_type="odd")
            return gaussian(plane)
        return gaussian(plane * seen) / (gaussian(seen) + np.float32(1e-6))

    smooth = blur(level)
    flat = blur(level - shading_along_outline(level, mask, lines.rounded)) if lines.rounded else smooth
    derivatives = _derivatives(flat, smooth, inner, sigma / lines.drawn_out)
    shading = _blur_sums(_halve(derivatives), *lines.shading)
    strength, exposed = _line_strength(derivatives, shading, lines.steepness)
    nearby = _blur_sums(_halve(strength), _NEIGHBOURHOOD, _NEIGHBOURHOOD)
    _saturate(strength, nearby, lines.knee, lines.local, lines.creases)
    trough_depth = cv2.morphologyEx(smooth, cv2.MORPH_BLACKHAT, np.ones((5, 5), np.uint8))
    if not np.any((trough_depth * inner)[_BLURRED_RIM:-_BLURRED_RIM, _BLURRED_RIM:-_BLURRED_RIM] > 1e-6):
        raise AcquisitionError("no veins in view")
    trust = min(_trough_share(strength, exposed, trough_depth) / lines.troughs, 1.0)

    sums = _halve(cv2.GaussianBlur(strength, (3, 3), 0.7))
    from_rim = 2 * np.minimum(cv2.distanceTransform(_halve(inner), cv2.DIST_L2, 3), lines.fade)
    fine = _quantise(sums, _blur_sums(sums, *lines.surround), from_rim / lines.fade)
    return fine, _coarsen(fine), trust


def crop_box(mask: NDArray[np.bool_]) -> tuple[slice, slice] | None:
    """The rows and columns of a mask that is a rectangle, as that of a crop is and that of no outline."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    is_box = np.count_nonzero(mask) == width * height > 0
    return (slice(top, top + height), slice(left, left + width)) if is_box else None


def _coarsen(fine: Field) -> Field:
    """Wide enough lines that a rough pose still finds them, with the contrast that the blur took put back."""
    coarse = _halve(cv2.GaussianBlur(fine.astype(np.float32), (7, 7), 1.2))
    coarse[..., :3] = 2 * coarse[..., :3] - ZERO
    return np.clip(coarse + 0.5, 0, 255).astype(np.uint8)


def _halve(image: NDArray[Any]) -> NDArray[Any]:
    height, width = image.shape[0] // 2, image.shape[1] // 2
    return cv2.resize(image[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)


def _blur_sums(masked: Planes, sigma_x: float, sigma_y: float) -> NDArray[Any]:
    """Blur a half-size image whose last channel is the mask. Dividing by that gives means inside it."""
    blurred = cv2.GaussianBlur(_halve(masked), (0, 0), sigma_x / 4, sigmaY=sigma_y / 4)
    return cv2.resize(blurred, masked.shape[1::-1])


@kernel
def _derivatives(flat: NDArray[Any], smooth: NDArray[Any], inner: NDArray[Any], sigma: float) -> Planes:
    """Inside the mask: xx, yy, xy of `flat`; x and y of `smooth`, over `sigma` for the same unit; and 1."""
    height, width = smooth.shape
    out = np.zeros((height, width, 6), np.float32)
    for y in range(1, height - 1):
        above, row, below = flat[y - 1], flat[y], flat[y + 1]
        for x in range(1, width - 1):
            if inner[y, x]:
                out[y, x, 0] = row[x - 1] + row[x + 1] - 2 * row[x]
                out[y, x, 1] = above[x] + below[x] - 2 * row[x]
                out[y, x, 2] = (above[x - 1] + below[x + 1] - above[x + 1] - below[x - 1]) / 4
                out[y, x, 3] = (smooth[y, x + 1] - smooth[y, x - 1]) / (2 * sigma)
                out[y, x, 4] = (smooth[y + 1, x] - smooth[y - 1, x]) / (2 * sigma)
                out[y, x, 5] = 1
    return out


@kernel
def _line_strength(
    derivatives: Planes, shading: Planes, steepness: float
) -> tuple[Planes, NDArray[np.bool_]]:
    """A field's channels at full size, from the Hessian's larger eigenvalue.

    Also where a line is *exposed*: so deep that the slope of the shading cannot hide its trough.
    """
    height, width, _ = derivatives.shape
    out, exposed = np.zeros((height, width, 4), np.float32), np.zeros((height, width), np.bool_)
    for y in range(height):
        for x in range(width):
            if derivatives[y, x, 5]:
                d, steady = derivatives[y, x], shading[y // 2, x // 2]
                k = np.float32(1) / steady[5]
                xx, yy, xy = d[0] - k * steady[0], d[1] - k * steady[1], d[2] - k * steady[2]
                slope = np.sqrt((d[3] - k * steady[3]) ** 2 + (d[4] - k * steady[4]) ** 2)
                spread = np.sqrt((yy - xx) ** 2 + 4 * xy * xy) + 1e-12
                cos, sin = (yy - xx) / spread, -2 * xy / spread
                curvature = (xx + yy + spread) / 2
                exposed[y, x] = curvature**2 > k * k * (steady[3] ** 2 + steady[4] ** 2)
                strength = max(curvature - steepness * slope, 0)
                out[y, x, 0], out[y, x, 1], out[y, x, 2], out[y, x, 3] = strength, cos, sin, 1
    return out, exposed


@kernel
def _saturate(strength: Planes, nearby: Planes, knee: float, local: float, creases: float) -> None:
    """Take contrast out of the strength, and multiply the direction by what is left."""
    overall = np.float32((1 - local) * strength[:, :, 0].sum() / strength[:, :, 3].sum() + 1e-12)
    for y in range(strength.shape[0]):
        for x in range(strength.shape[1]):
            if strength[y, x, 3]:
                mean = overall + local * nearby[y // 2, x // 2, 0] / nearby[y // 2, x // 2, 3]
                strength[y, x, 0] /= strength[y, x, 0] + knee * mean
                strength[y, x, 0] *= 1 - creases * ((1 - strength[y, x, 1]) / 2) ** 2
                strength[y, x, 1] *= strength[y, x, 0]
                strength[y, x, 2] *= strength[y, x, 0]


@kernel
def _trough_share(strength: Planes, exposed: NDArray[np.bool_], trough_depth: NDArray[Any]) -> float:
    """How much of the clear, exposed lines' energy lies in a trough. Tends to 1 where few are exposed."""
    total = in_trough = 0.0
    for y in range(strength.shape[0]):
        for x in range(strength.shape[1]):
            energy = max(strength[y, x, 0] - 0.2, 0) ** 2 * (1 if exposed[y, x] else 0.01)
            total += energy
            in_trough += energy * (trough_depth[y, x] > 1e-5 or not exposed[y, x])
    return in_trough / total if total else 0.0


@kernel
def _quantise(sums: Planes, surround: Planes, weight: NDArray[Any]) -> Field:
    height, width, _ = sums.shape
    values, field = np.empty((height, width, 3), np.float32), np.empty((height, width, 4), np.uint8)
    for y in range(height):
        for x in range(width):
            for channel in range(3):
                mean = sums[y, x, 3] * surround[y, x, channel] / (surround[y, x, 3] + 1e-6)
                values[y, x, channel] = (sums[y, x, channel] - mean) * min(weight[y, x], 1)
    gain = _TYPICAL / np.sqrt((values * values).sum() / sums[:, :, 3].sum() + 1e-12)
    for y in range(height):
        for x in range(width):
            for channel in range(3):
                field[y, x, channel] = min(max(ZERO + 0.5 + gain * values[y, x, channel], 0), 255)
            field[y, x, 3] = 255 * sums[y, x, 3] + 0.5
    return field
