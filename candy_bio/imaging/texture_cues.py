"""What `texture` measures: the marks that printing or displaying a picture, and taking it again, leave.

A recapture loses detail to blur, or gains it from grain and sharpening. Its dots or pixels make periodic
patterns, and its black is not as dark as a shadow. No cue assumes which way an attack moves it.

Every cue is the natural logarithm of a ratio, so none depends on bit depth, and those of real skin are close
to a normal distribution. Frequencies are in cycles per pixel, and nothing is resampled.
"""

from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.regions.foreground import quantiles

TEXTURE_CUES = (
    "noise_floor",
    "spectral_slope_12px",
    "spectral_slope_8px",
    "spectral_slope_6px",
    "spectral_slope_4px",
    "spectral_slope_3px",
    "spectral_slope_2px",
    "vertical_stripes",
    "horizontal_stripes",
    "detail_unevenness",
    "noise_unevenness",
    "kurtosis",
    "moire",
    "line_pattern",
    "edge_sharpness",
    "edge_steepness",
    "black_level",
    "stray_light",
    "shading",
)
RINGS = (0.045, 0.08, 0.12, 0.17, 0.24, 0.33, 0.45, 0.71)
"""The frequencies between rings of the spectrum. A slope is named for the period at which two rings meet."""
PATCH = 32
PATCHES = 200
"""About this many overlapping patches cover the skin."""
WIDE_PATCH = 256
"""The side of the one transform that looks for periodic patterns."""
RIM = 0.15
"""The share of the way from the outline to the middle in which skin curves away, and shows no texture."""
_TINY = 1e-10

Plane = NDArray[Any]


def texture_cues(image: NDArray[Any], mask: NDArray[np.bool_]) -> dict[str, float]:
    """Measure the `TEXTURE_CUES`, in that order, from a picture at full resolution and its skin mask."""
    if min(image.shape) < PATCH or not mask.any():
        raise AcquisitionError(f"the region is smaller than {PATCH} pixels")
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    inner = depth > RIM * depth.max()
    level = float(np.median(image[inner][::5]))
    if level <= 0:
        raise AcquisitionError("blank region")
    picture = np.asarray(image, np.float32) / level
    smooth = _blur(picture, 3)

    cues = _spectrum_cues(_patch_spectra(picture, smooth, depth))
    cues["kurtosis"] = _kurtosis(picture, inner)
    cues |= _periodic_cues(picture, depth)
    near = cv2.dilate(mask.view(np.uint8), np.ones((17, 17), np.uint8)).view(bool)
    cues |= _edge_cues(picture, smooth, near)
    cues |= _tone_cues(smooth, inner, near & ~mask)
    return {name: float(cues[name]) for name in TEXTURE_CUES}


def _patch_spectra(picture: Plane, smooth: Plane, depth: Plane) -> Plane:
    """Return the power spectra of patches of skin, as (patches, PATCH, PATCH // 2 + 1).

    `smooth` is the blurred picture, and `depth` is each pixel's distance from the skin's outline.
    """
    # Photon noise grows as the root of the brightness. Dividing by that makes it the same in every patch.
    detail = (picture - smooth) / np.sqrt(np.maximum(smooth, 0.05))

    # The patches lie on a grid, as far inside the skin as its size allows.
    deepest = depth.max()
    deep = depth >= min(PATCH / 2 + RIM * deepest, 0.8 * deepest)
    spacing = max(4, int(np.sqrt(np.count_nonzero(deep) / PATCHES)))
    top, left = np.mod(_middle_pixel(deep), spacing)  # so that the grid meets even the smallest skin
    centres = np.argwhere(deep[top::spacing, left::spacing]) * spacing + (top, left)
    corners = np.clip(centres - PATCH // 2, 0, np.subtract(picture.shape, PATCH))
    patches = sliding_window_view(detail, (PATCH, PATCH))[corners[:, 0], corners[:, 1]]

    taper = np.hanning(PATCH + 2)[1:-1].astype(np.float32)
    window = np.outer(taper, taper)
    return np.abs(fft.rfft2(patches * window)) ** 2 / np.sum(window**2) + _TINY


def _spectrum_cues(spectra: Plane) -> dict[str, float]:
    """Measure the noise floor, the slopes, the stripes and the unevenness from the patches' spectra.

    The levels are those of the median spectrum. Veins and hairs cross few patches, and so hardly move it, but
    a printer or a screen marks every patch.
    """
    typical = np.log(np.sort(spectra, axis=0)[len(spectra) // 2])
    down, across = _frequencies(PATCH)
    radius = np.hypot(down, across)
    rings = [(radius >= low) & (radius < high) for low, high in pairwise(RINGS)]
    # Stripes lie on the axes, and are measured apart. The smallest ring has too little else.
    off_axes = np.minimum(down, across) > 1.5 / PATCH
    areas = [rings[0], *(ring & off_axes for ring in rings[1:])]

    levels = np.array([typical[area].mean() for area in areas])
    unevenness = [_unevenness(spectra[:, area].mean(axis=1)) for area in areas]

    def above_rings(axis: NDArray[np.bool_]) -> float:
        """Return how far the spectrum on an axis lies above the rest of the middle rings."""
        return float(np.mean([typical[rings[n] & axis].mean() - levels[n] for n in range(2, 6)]))

    slope_names = [name for name in TEXTURE_CUES if name.startswith("spectral_slope")]
    return {
        "noise_floor": levels[-1],
        **dict(zip(slope_names, -np.diff(levels), strict=True)),
        "vertical_stripes": above_rings(down == 0),
        "horizontal_stripes": above_rings(across == 0),
        "detail_unevenness": float(np.mean(unevenness[2:4])),
        "noise_unevenness": float(np.mean(unevenness[4:])),
    }


def _unevenness(powers: Plane) -> float:
    """Measure how much the patches' powers differ. Skin's detail varies, and paper's grain is even."""
    quiet, busy = quantiles(np.log(powers), 0.15, 0.9)
    return np.log(busy - quiet + 0.01)


def _kurtosis(picture: Plane, inner: NDArray[np.bool_]) -> float:
    """Measure the kurtosis of the finest detail.

    It is high for skin, whose pores and hairs are sparse. Blur and grain both bring it nearer to that of
    noise.
    """
    squares = (picture - _blur(picture, 1)) ** 2
    relative = (squares / (cv2.blur(squares, (15, 15)) + _TINY))[inner]
    return np.log((np.mean(relative**2) + _TINY) / (np.mean(relative) ** 2 + _TINY))


def _periodic_cues(picture: Plane, depth: Plane) -> dict[str, float]:
    """Measure the tallest peaks of one large spectrum, in which even a faint regular pattern stands out."""
    row, column = _middle_pixel(depth == depth.max())
    reach = WIDE_PATCH // 2
    box = np.s_[max(row - reach, 0) : row + reach, max(column - reach, 0) : column + reach]
    weights = np.clip((depth[box] / depth.max() - RIM) / 0.3, 0, 1)
    weights *= np.outer(*(np.minimum(3 * np.hanning(side), 1) for side in weights.shape))

    # Weighing each place by the inverse of its variance keeps veins and hairs out of the spectrum.
    detail = picture[box] - _blur(picture[box], 2)
    variance = cv2.blur(detail * detail, (7, 7))
    usual = np.sum(variance * weights) / (np.sum(weights) + _TINY)
    weighted = detail * weights / (variance + usual + _TINY)
    power = np.abs(fft.rfft2(weighted, (WIDE_PATCH, WIDE_PATCH))) ** 2 + _TINY
    power = fft.fftshift(power, axes=0)
    # The height of each frequency above those around it.
    height = np.log(cv2.blur(power, (2, 2))) - cv2.blur(np.log(power), (21, 21))

    down, across = (fft.fftshift(axis, axes=0) for axis in _frequencies(WIDE_PATCH))
    coarsest = int(0.04 * WIDE_PATCH)
    off_axes = (np.minimum(down, across) > 2.5 / WIDE_PATCH) & (np.hypot(down, across) > 0.04)
    # A sensor's own stripes raise a whole axis, so a peak there is measured against that axis.
    horizontal_axis = height[reach - 1 : reach + 2, coarsest:].max(axis=0)
    vertical_axis = height[reach + coarsest :, :2].max(axis=1)
    return {
        "moire": height[off_axes].max(),
        "line_pattern": max(axis.max() - np.median(axis) for axis in (horizontal_axis, vertical_axis)),
    }


def _edge_cues(picture: Plane, smooth: Plane, near: NDArray[np.bool_]) -> dict[str, float]:
    """Measure how much a further blur flattens the strongest edges, at two scales.

    An edge that is already blurred is flattened less. The strongest edges are the outline, or in a crop the
    veins and creases.
    """
    sharp, soft, softer = (_gradient(plane) for plane in (picture, _blur(picture, 1.2), smooth))
    strength = cv2.magnitude(*soft)
    edges = near & (strength >= quantiles(strength[near][::3], 0.97)[0])
    pixels = np.flatnonzero(edges)
    sharp_edges, soft_edges, softer_edges = (
        np.array([axis.take(pixels) for axis in gradient]) for gradient in (sharp, soft, softer)
    )

    def flattening(before: Plane, after: Plane) -> float:
        """Return the median share by which the gradients were steeper before a blur."""
        ratios = np.sum(before * after, axis=0) / (np.sum(after * after, axis=0) + _TINY)
        return max(float(np.median(ratios)) - 1, 0)

    return {
        "edge_sharpness": np.log(flattening(sharp_edges, soft_edges) + 0.01),
        "edge_steepness": np.log(flattening(soft_edges, softer_edges) + 0.03),
    }


def _tone_cues(smooth: Plane, inner: NDArray[np.bool_], beside: NDArray[np.bool_]) -> dict[str, float]:
    """Measure the darkest tone, the light just beside the skin, and the depth of the skin's own shadows."""
    (black,) = quantiles(smooth[::3, ::3], 0.02)
    # A crop has nothing beside its skin, so its rim stands in.
    (stray,) = quantiles(smooth[beside if beside.any() else ~inner], 0.3)
    shadow, middle = np.log(np.maximum(quantiles(smooth[inner][::5], 0.03, 0.5), 1e-3))
    return {
        "black_level": np.log(max(black, 0) + 0.01),
        "stray_light": np.log(max(stray, 0) + 0.01),
        "shading": np.log(middle - shadow + 1e-3),
    }


def _middle_pixel(mask: NDArray[np.bool_]) -> tuple[int, int]:
    """Return the row and the column of the pixel that is halfway through a mask, in reading order."""
    pixels = np.flatnonzero(mask)
    return divmod(int(pixels[len(pixels) // 2]), mask.shape[1])


def _frequencies(side: int) -> tuple[Plane, Plane]:
    """Return the size of the vertical and of the horizontal frequency at each place of a square's `rfft2`."""
    down, across = np.meshgrid(np.abs(fft.fftfreq(side)), fft.rfftfreq(side), indexing="ij")
    return down, across


def _gradient(plane: Plane) -> tuple[Plane, Plane]:
    return cv2.Sobel(plane, -1, 1, 0), cv2.Sobel(plane, -1, 0, 1)


def _blur(plane: Plane, sigma: float) -> Plane:
    return cv2.GaussianBlur(plane, (0, 0), sigma)
