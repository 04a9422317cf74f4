"""Vein extractors that filter: wide lines, principal curvature and Gabor. Grey values are used as given."""

from typing import Literal

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.ranges import require_within
from candy_bio.imaging.jit import kernel
from candy_bio.imaging.vectors import LANES, floats, load, store, where
from candy_bio.imaging.veins.derivatives import Plane, gaussian_derivatives
from candy_bio.imaging.veins.vein_maps import above_median, checked_input, require_length


def wide_lines(
    image: ArrayLike, mask: ArrayLike, radius: float = 5, threshold: float = 1.0, share: float = 0.51
) -> NDArray[np.bool_]:
    """Huang et al.'s wide line detector (2010).

    A pixel is vein when at most `share` of the disc round it is no more than `threshold` brighter than it:
    by default 41 of 81 pixels. Pixels within `radius` of the border are never vein.
    """
    grey, inside = checked_input(image, mask)
    require_length(radius=radius)
    require_within(0.0, 1.0, share=share)
    radius = int(np.ceil(radius))
    rows, columns = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    disc = (rows * grey.shape[1] + columns)[rows**2 + columns**2 <= radius**2]
    veins = np.zeros(grey.shape, bool)
    if min(grey.shape) > 2 * radius:
        pixels = np.concatenate([grey.ravel(), np.zeros(4 * LANES, np.float32)])
        counts: Plane = np.empty_like(pixels)
        _count_similar(pixels, disc, float(threshold), counts)
        counts = counts[: grey.size].reshape(grey.shape)
        core = np.s_[radius:-radius, radius:-radius]
        veins[core] = (counts[core] <= int(share * disc.size)) & inside[core]
    return veins


def count_similar_in_numpy(grey: Plane, radius: int, threshold: float) -> NDArray[np.intp]:
    """What `_count_similar` computes, for the pixels that are at least `radius` from the border."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    disc = x**2 + y**2 <= radius**2
    neighbours = sliding_window_view(grey, disc.shape)[..., disc]
    middles = grey[radius:-radius, radius:-radius, None]
    return np.sum(neighbours - middles <= threshold, axis=2)


@kernel
def _count_similar(grey: Plane, disc: NDArray[np.int64], threshold: float, counts: Plane) -> None:
    """For each pixel, count the pixels of its disc that are at most `threshold` brighter.

    It takes four vectors at a time, so both arrays need that much space at their ends.
    """
    for i in range(disc[-1], len(grey) - disc[-1] - 4 * LANES, 4 * LANES):
        j, k, m = i + LANES, i + 2 * LANES, i + 3 * LANES
        at_i, at_j, at_k, at_m = load(grey, i), load(grey, j), load(grey, k), load(grey, m)
        a = b = c = d = floats(0)
        for offset in disc:
            a = where(load(grey, i + offset) - at_i <= threshold, a + 1, a)
            b = where(load(grey, j + offset) - at_j <= threshold, b + 1, b)
            c = where(load(grey, k + offset) - at_k <= threshold, c + 1, c)
            d = where(load(grey, m + offset) - at_m <= threshold, d + 1, d)
        store(counts, i, a)
        store(counts, j, b)
        store(counts, k, c)
        store(counts, m, d)


def principal_curvature(
    image: ArrayLike,
    mask: ArrayLike,
    sigma: float = 3.0,
    threshold: float = 4.0,
    level: Literal["median", "otsu"] = "median",
) -> NDArray[np.bool_]:
    """Choi et al.'s principal curvature (2009): where the field of unit gradients spreads out most.

    Gradients below `threshold` percent of the steepest count as noise. The response is cut at its median,
    which marks half of the mask, or at Otsu's level.
    """
    grey, inside = checked_input(image, mask)
    require_length(sigma=sigma)
    require_within(0.0, 100.0, threshold=threshold)
    if level not in ("median", "otsu"):
        raise InputError(f'level is "{level}"; choose median or otsu')

    def differentiate(field: Plane, scale: float, *orders: tuple[int, int]) -> Plane:
        return gaussian_derivatives(field, scale, round(4 * scale), "symmetric", orders)

    gx, gy = differentiate(grey, sigma, (1, 0), (0, 1))
    steepness = cv2.magnitude(gx, gy, grey)
    _make_unit(gx.ravel(), gy.ravel(), steepness.ravel(), steepness.max() * np.float32(threshold / 100))
    (xx,) = differentiate(gx, sigma / 2**0.5, (1, 0))
    xy, yy = differentiate(gy, sigma / 2**0.5, (1, 0), (0, 1))
    response = gx  # its memory is no longer needed
    _larger_eigenvalue(xx.ravel(), xy.ravel(), yy.ravel(), response.ravel())
    response *= inside
    response -= response.min()
    response *= inside
    if level == "median" or not response.any():
        return above_median(response)
    levels = (response * (255 / response.max())).astype(np.uint8)
    return levels > cv2.threshold(levels[inside], 0, 1, cv2.THRESH_OTSU)[0]


@kernel
def _make_unit(gx: Plane, gy: Plane, steepness: Plane, least: np.float32) -> None:
    """Scale each gradient to length 1, in place. One that is no steeper than `least` becomes 0."""
    for i in range(len(gx)):
        scale = np.float32(1) / steepness[i] if steepness[i] > least else np.float32(0)
        gx[i] *= scale
        gy[i] *= scale


@kernel
def _larger_eigenvalue(xx: Plane, xy: Plane, yy: Plane, result: Plane) -> None:
    """Fill `result` with the larger eigenvalue of each pixel's symmetric 2 x 2 matrix."""
    half = np.float32(0.5)
    for i in range(len(xx)):
        gap = half * (xx[i] - yy[i])
        result[i] = half * (xx[i] + yy[i]) + np.sqrt(gap * gap + xy[i] * xy[i])


def gabor_veins(
    image: ArrayLike, mask: ArrayLike, wavelength: float = 12.0, orientations: int = 8
) -> NDArray[np.bool_]:
    """Mark the veins with a bank of even Gabor filters that are tuned to dark lines.

    A pixel is vein if its strongest response is above the median of the positive responses. A vein about half
    of `wavelength` wide responds most.
    """
    grey, inside = checked_input(image, mask)
    require_length(wavelength=wavelength)
    require_within(1, 180, orientations=orientations)
    sigma = wavelength / 4
    size = 2 * int(np.ceil(3.5 * sigma)) + 1
    response = np.zeros_like(grey)
    for angle in np.arange(orientations) * np.pi / orientations:
        wave, envelope = (
            cv2.getGaborKernel((size, size), sigma, angle, period, 0.7, 0) for period in (wavelength, 1e9)
        )
        dark_line = envelope * wave.sum() / envelope.sum() - wave  # blind to brightness itself
        np.maximum(response, cv2.filter2D(grey, -1, dark_line, borderType=cv2.BORDER_REPLICATE), out=response)
    return above_median(response * inside)
