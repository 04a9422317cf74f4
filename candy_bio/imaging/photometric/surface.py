"""The shape of what was presented, as the Candy paper describes it: normals, hand region, angle histogram."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import LitFrames
from candy_bio.imaging.intensity import without_lone_glints
from candy_bio.imaging.jit import kernel
from candy_bio.imaging.photometric.stereo import fit_surface

ALBEDO_SPREAD = 4.0
"""The albedo's standard deviation in k-means. Normals vary by at most 1, so a dark background's random
normals cannot decide the clusters, and the bit depth plays no part."""
CLUSTERED_PIXELS = 20_000
"""K-means finds its two centres on a grid of about this many pixels."""
SMALLEST_HAND = 0.002
"""As a share of the picture. It is this low since the region of a glossy sheet may be one highlight."""
DIM, DIM_AND_EVEN = 6.0, 30.0
"""Nothing is in view under this ratio of brightness to noise: in any picture, and in a featureless one."""
DARK_FRAME = 0.05
"""A frame with under this share of the brightest frame's light was not lit."""


@dataclass(frozen=True, eq=False)
class RecoveredShape:
    """Each pixel's normal and albedo, and the region of the hand or the attack."""

    normals: NDArray[np.float32]
    """(H, W, 3)"""
    albedo: NDArray[np.float32]
    region: NDArray[np.bool_]

    def histogram(self, bins: int = 41) -> NDArray[np.float64]:
        """The share of the region's normals in (bins, bins) cells, both angles from -90 to 90 degrees.

        Rows go by the angle to the x-y plane, columns by the angle to the y-z plane.
        """
        counts = np.zeros((bins, bins), np.int32)
        x, z = (self.normals[..., axis].ravel() for axis in (0, 2))
        _count_angles(x, z, self.region.ravel(), *_bins(bins), counts)
        return counts / counts.sum()


@lru_cache(maxsize=4)
def _bins(bins: int) -> tuple[NDArray[np.float64], NDArray[np.uint16]]:
    """Return the sines of the bins' upper edges, and a table of the bin of evenly spaced sines.

    Looking a sine up in the table is quicker than an arcsine. The table is finer than the narrowest bin, so
    its answer is at most one bin too low, and one comparison with an edge corrects that.
    """
    edges = np.r_[np.sin(np.linspace(-np.pi / 2, np.pi / 2, bins + 1))[1:-1], np.inf]
    return edges, np.searchsorted(edges, np.linspace(-1, 1, bins * bins + 1), side="right").astype(np.uint16)


def reconstruct(frames: LitFrames) -> RecoveredShape:
    """Recover the normals, the albedo and the region of a photometric set.

    Raises `AcquisitionError` if a frame is missing or blank, or if no hand is found.
    """
    if len(frames.images) < max(3, len(frames.lights)):
        raise AcquisitionError("missing frames")
    if len(frames.images) > len(frames.lights):
        raise InputError(
            f"{len(frames.images)} frames do not go with {len(frames.lights)} lights; give one each"
        )
    images = without_lone_glints(frames).images
    fit = fit_surface(images, frames.lights, peak=require_frames(images))
    region = hand_region(fit)
    if np.count_nonzero(region) < SMALLEST_HAND * region.size:
        raise AcquisitionError("no hand found")
    return RecoveredShape(np.moveaxis(fit[:3], 0, 2), fit[3], region)


def hand_region(fit: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The largest connected part of the brighter of two k-means clusters of (4, H, W) normals and albedo.

    An even sheet that fills the picture has no background, so all of it is the region.
    """
    albedo = fit[3]
    step = max(1, round(np.sqrt(albedo.size / CLUSTERED_PIXELS)))
    points = fit[:, ::step, ::step].copy().reshape(4, -1)
    spread = points[3].std()
    if spread <= 1e-4 * points[3].mean():
        return albedo > 0
    points[3] *= ALBEDO_SPREAD / spread
    direction, offset = _two_means(points)
    direction[3] *= ALBEDO_SPREAD / spread
    bright = (direction @ fit.reshape(4, -1) > offset).reshape(albedo.shape)
    # Clusters that are shuffled together like this have only split the noise.
    speckled = np.count_nonzero(bright[::step, 1:] != bright[::step, :-1]) > 0.3 * bright[::step].size
    return albedo > 0 if speckled else _largest_component(bright)


def _two_means(points: NDArray[np.float32]) -> tuple[NDArray[np.float32], np.float32]:
    """Split (4, N) points into two clusters by k-means, and return the plane between the clusters.

    A point p is in the brighter cluster if `direction @ p > offset`.
    """
    total, size = points.sum(axis=1), points.shape[1]
    # The first split is at the mean albedo.
    direction, offset = np.array([0, 0, 0, 1], np.float32), total[3] / size
    bright_sum = np.empty(4, np.float32)
    previous_count = -1.0
    for _ in range(100):
        count = _sum_beyond(points, direction, offset, bright_sum)
        if count in (previous_count, 0, size):
            break
        previous_count = count
        bright = bright_sum / count
        dark = (total - bright_sum) / (size - count)
        direction = bright - dark
        offset = (bright @ bright - dark @ dark) / 2
    return direction, offset


def _largest_component(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Keep the largest connected part of a mask.

    A flood fill from the fullest row nearly always finds it, several times faster than labelling every part.
    """
    filled = mask.astype(np.uint8)
    row = int(filled[:, ::8].sum(axis=1).argmax())
    columns = np.flatnonzero(mask[row])
    if columns.size:
        area = cv2.floodFill(filled, None, (int(columns[len(columns) // 2]), row), (2,), flags=4)[0]
        if 2 * area > np.count_nonzero(mask):
            return filled == 2
    _, labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    return mask & (labels == np.bincount(labels[mask], minlength=1).argmax())


def require_frames(images: Iterable[NDArray[Any]]) -> float:
    """Check that one scene's frames show something, and return their highest value.

    Raises `AcquisitionError` if a frame is blank or unlit, or if the brightest frame shows only noise.
    """
    rows, peak = [], -np.inf
    for image in images:
        darkest, brightest = image.min(), image.max()
        if not np.isfinite([darkest, brightest]).all():
            raise AcquisitionError("image holds values that are not finite")
        if darkest == brightest:
            raise AcquisitionError("blank image")
        rows.append(image[::16].astype(np.float32).ravel())
        peak = max(peak, float(brightest))
    light = np.array([row.mean() for row in rows])
    if light.min() <= DARK_FRAME * light.max():
        raise AcquisitionError("blank image")
    line = rows[light.argmax()]
    bright = (line[1:-1] >= light.max()).astype(np.float32)
    count = max(1, bright.sum())
    signal = line[1:-1] @ bright / count
    # For white noise, the mean size of the second difference is 1.95 standard deviations.
    noise = (abs(np.diff(line, 2)) / 1.95) @ bright / count
    has_features = line.std() > 2 * noise
    if signal <= noise * (DIM if has_features else DIM_AND_EVEN):
        raise AcquisitionError("no hand found")
    return peak


@kernel
def _sum_beyond(
    points: NDArray[Any], direction: NDArray[Any], offset: np.float32, sums: NDArray[Any]
) -> float:
    """Count the points beyond a plane, and put their sum into `sums`."""
    a, b, c, d = direction[0], direction[1], direction[2], direction[3]
    count = sum_x = sum_y = sum_z = sum_albedo = np.float32(0)
    for p in range(points.shape[1]):
        x, y, z, albedo = points[0, p], points[1, p], points[2, p], points[3, p]
        member = np.float32(a * x + b * y + c * z + d * albedo > offset)
        count, sum_x, sum_y = count + member, sum_x + member * x, sum_y + member * y
        sum_z, sum_albedo = sum_z + member * z, sum_albedo + member * albedo
    sums[0], sums[1], sums[2], sums[3] = sum_x, sum_y, sum_z, sum_albedo
    return float(count)


@kernel
def _count_angles(
    x: NDArray[Any],
    z: NDArray[Any],
    region: NDArray[Any],
    edges: NDArray[Any],
    table: NDArray[Any],
    counts: NDArray[Any],
) -> None:
    """Add each pixel of the region to `counts`, by its normal's z and x. `_bins` gives the tables."""
    scale = (len(table) - 1) / 2
    for p in range(len(region)):
        if region[p]:
            row, column = table[np.uint32((z[p] + 1) * scale)], table[np.uint32((x[p] + 1) * scale)]
            counts[row + np.uint16(z[p] >= edges[row]), column + np.uint16(x[p] >= edges[column])] += 1
