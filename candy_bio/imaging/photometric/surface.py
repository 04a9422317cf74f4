"""The shape of what was presented, as the Candy paper describes it: normals, hand region, angle histogram."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames
from candy_bio.imaging.jit import kernel
from candy_bio.imaging.photometric.stereo import photometric_stereo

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
    normals: NDArray[np.float32]
    """(H, W, 3)"""
    albedo: NDArray[np.float32]
    region: NDArray[np.bool_]

    def histogram(self, bins: int = 41) -> NDArray[np.float64]:
        """The share of the region's normals in (bins, bins) cells, both angles from -90 to 90 degrees.

        Rows go by the angle to the x-y plane, columns by the angle to the y-z plane.
        """
        edges = np.sin(np.linspace(-np.pi / 2, np.pi / 2, bins + 1))
        edges[-1] = np.inf
        # A table finer than the narrowest bin stands in for the arcsine: it is at most one bin short.
        table = np.searchsorted(edges, np.linspace(-1, 1, bins * bins + 1), side="right") - 1
        counts = np.zeros((bins, bins))
        _count_angles(self.normals.reshape(-1, 3), self.region.ravel(), edges, table, counts)
        return counts / counts.sum()


def reconstruct(frames: LitFrames) -> RecoveredShape:
    """Normals, albedo and hand region. Raises `AcquisitionError` for missing or blank frames, or no hand."""
    if len(frames.images) < max(3, len(frames.lights)):
        raise AcquisitionError("missing frames")
    require_frames(frames.images)
    normals, albedo = photometric_stereo(frames.images, frames.lights)
    region = hand_region(normals, albedo)
    if np.count_nonzero(region) < SMALLEST_HAND * region.size:
        raise AcquisitionError("no hand found")
    return RecoveredShape(normals, albedo, region)


def hand_region(normals: NDArray[np.float32], albedo: NDArray[np.float32]) -> NDArray[np.bool_]:
    """The largest connected part of the brighter of two k-means clusters of (normal, albedo).

    An even sheet that fills the picture has no background, so all of it is the region.
    """
    step = max(1, round(np.sqrt(albedo.size / CLUSTERED_PIXELS)))
    points = np.empty((4, *albedo[::step, ::step].shape), np.float32)
    points[:3], points[3] = np.moveaxis(normals[::step, ::step], 2, 0), albedo[::step, ::step]
    points = points.reshape(4, -1)
    spread = points[3].std()
    if spread <= 1e-4 * points[3].mean():
        return albedo > 0
    points[3] *= ALBEDO_SPREAD / spread
    direction, offset = _two_means(points)
    direction[3] *= ALBEDO_SPREAD / spread
    bright = np.empty(albedo.shape, np.uint8)
    _assign(normals.ravel(), albedo.ravel(), direction, offset, bright.ravel())
    # Clusters that are shuffled together like this have only split the noise.
    speckled = np.count_nonzero(bright[::step, 1:] != bright[::step, :-1]) > 0.3 * bright[::step].size
    return albedo > 0 if speckled else _largest_component(bright)


def _largest_component(mask: NDArray[np.uint8]) -> NDArray[np.bool_]:
    count, labels = cv2.connectedComponents(mask, connectivity=4)
    if count <= 2:
        return mask.view(bool)
    return np.equal(labels, _commonest_label(labels.ravel(), count))


def require_frames(images: Iterable[NDArray[Any]]) -> None:
    """Refuse frames of one scene if any is blank or unlit, or the brightest shows only sensor noise."""
    rows = []
    for image in images:
        darkest, brightest = image.min(), image.max()
        if not np.isfinite([darkest, brightest]).all():
            raise AcquisitionError("image holds values that are not finite")
        if darkest == brightest:
            raise AcquisitionError("blank image")
        rows.append(image[::16].astype(np.float32).ravel())
    light = np.mean(rows, axis=1)
    if light.min() <= DARK_FRAME * light.max():
        raise AcquisitionError("blank image")
    line = rows[light.argmax()]
    bright = line[1:-1] >= light.max()
    # For white noise, the mean size of the second difference is 1.95 standard deviations.
    signal, noise = (
        values @ bright / max(1, bright.sum()) for values in (line[1:-1], abs(np.diff(line, 2)) / 1.95)
    )
    if signal <= noise * (DIM if line.std() > 2 * noise else DIM_AND_EVEN):
        raise AcquisitionError("no hand found")


@kernel
def _two_means(points: NDArray[np.float32]) -> tuple[NDArray[np.float32], np.float32]:
    """Lloyd's algorithm on (4, N) points. A point p is in the brighter cluster if direction . p > offset."""
    x, y, z, albedo = points[0], points[1], points[2], points[3]
    total = np.array([x.sum(), y.sum(), z.sum(), albedo.sum()], np.float32)
    direction, offset = np.array([0, 0, 0, 1], np.float32), np.float32(total[3] / len(albedo))
    previous = np.float32(-1)
    for _ in range(100):
        count = sum_x = sum_y = sum_z = sum_albedo = np.float32(0)
        a, b, c, d = direction[0], direction[1], direction[2], direction[3]
        for p in range(len(albedo)):
            member = np.float32(a * x[p] + b * y[p] + c * z[p] + d * albedo[p] > offset)
            count += member
            sum_x += member * x[p]
            sum_y += member * y[p]
            sum_z += member * z[p]
            sum_albedo += member * albedo[p]
        if count == previous:
            break
        previous, offset = count, np.float32(0)
        for axis, inside in enumerate((sum_x, sum_y, sum_z, sum_albedo)):
            bright, dark = inside / count, (total[axis] - inside) / (np.float32(len(albedo)) - count)
            direction[axis] = bright - dark
            offset += (bright * bright - dark * dark) / np.float32(2)
    return direction, offset


@kernel
def _assign(
    normals: NDArray[Any],
    albedo: NDArray[Any],
    direction: NDArray[Any],
    offset: np.float32,
    bright: NDArray[Any],
) -> None:
    a, b, c, d = direction[0], direction[1], direction[2], direction[3]
    for p in range(len(albedo)):
        bright[p] = (
            a * normals[3 * p] + b * normals[3 * p + 1] + c * normals[3 * p + 2] + d * albedo[p] > offset
        )


@kernel
def _commonest_label(labels: NDArray[Any], count: int) -> int:
    areas = np.zeros(count, np.int32)
    for label in labels:
        if label:
            areas[label] += 1
    return int(areas.argmax())


@kernel
def _count_angles(
    normals: NDArray[Any],
    region: NDArray[Any],
    edges: NDArray[Any],
    table: NDArray[Any],
    counts: NDArray[Any],
) -> None:
    scale = (len(table) - 1) / 2
    for p in range(len(region)):
        if region[p]:
            x, z = normals[p, 0], normals[p, 2]
            row, column = table[int((z + 1) * scale)], table[int((x + 1) * scale)]
            counts[row + (z >= edges[row + 1]), column + (x >= edges[column + 1])] += 1
