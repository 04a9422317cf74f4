"""SIFT descriptors, and the dorsal-hand paper's distance between two sets of them."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.descriptors.texture import equalise
from candy_bio.imaging.jit import kernel
from candy_bio.imaging.regions.foreground import disc

FEWEST_KEYPOINTS = 4
OUTLINE = 4
"""Keypoints within this many pixels of the mask's edge describe the outline, not veins."""


def sift_descriptors(
    image: NDArray[Any], mask: NDArray[np.bool_], contrast: float = 0.02, most: int = 500
) -> NDArray[np.uint8]:
    """Describe the `most` strongest keypoints inside the mask, as an array of shape (keypoints, 128)."""
    sift = cv2.SIFT.create(nfeatures=most, contrastThreshold=contrast)
    inside = cv2.erode(mask.astype(np.uint8), disc(OUTLINE))
    keypoints, descriptors = sift.detectAndCompute(equalise(image, clip_limit=4.0, tiles=4), inside)
    if len(keypoints) < FEWEST_KEYPOINTS:
        raise AcquisitionError("too few keypoints")
    return descriptors.astype(np.uint8)  # OpenCV has rounded them to bytes already


def descriptor_distances(
    references: Sequence[NDArray[np.uint8]], probes: Sequence[NDArray[np.uint8]]
) -> NDArray[np.float64]:
    """Return the distance of each reference from each probe, as an array of shape (references, probes).

    The distance of two sets of descriptors is the root mean square distance over the pairs that are each
    other's nearest. Two sets always have such a pair. Sums of products of bytes are exact in float32, so ties
    are broken in the same way on every machine.
    """
    distances = np.empty((len(references), len(probes)))
    if not distances.size:
        return distances
    pooled = np.concatenate(probes, dtype=np.float32)
    pooled_norms = np.einsum("ij,ij->i", pooled, pooled)
    bounds = np.cumsum([0, *map(len, probes)])
    for reference, row in zip(references, distances, strict=True):
        descriptors = reference.astype(np.float32)
        norms = np.einsum("ij,ij->i", descriptors, descriptors)
        _mutual_distances(pooled @ descriptors.T, pooled_norms, norms, bounds, row)
    return distances


@kernel
def _mutual_distances(
    products: NDArray[Any],
    probe_norms: NDArray[Any],
    reference_norms: NDArray[Any],
    bounds: NDArray[Any],
    distances: NDArray[Any],
) -> None:
    """Fill `distances` with one reference's distance from each probe.

    The descriptors of all probes are pooled, and those of probe i lie from `bounds[i]` to `bounds[i + 1]`.
    `products` has their dot products with the reference's descriptors, and the norms are squared.
    """
    count = len(reference_norms)
    # For each descriptor of the reference: the probe's nearest (`partner`), and its squared distance.
    least, partner = np.empty(count, np.int32), np.empty(count, np.int32)
    # For each descriptor of a probe: the reference's nearest.
    nearest = np.empty(len(products), np.int64)
    for probe in range(len(distances)):
        least[:] = np.iinfo(np.int32).max
        for p in range(bounds[probe], bounds[probe + 1]):
            best = np.iinfo(np.int64).max
            for r in range(count):
                squared = np.int32(probe_norms[p] + reference_norms[r] - np.float32(2) * products[p, r])
                best = min(best, int(np.int64(squared) << 32 | r))  # an argmin that vectorises
                partner[r] = p if squared < least[r] else partner[r]
                least[r] = min(least[r], squared)
            nearest[p] = best & 0xFFFFFFFF
        total, pairs = 0.0, 0
        for r in range(count):
            if nearest[partner[r]] == r:
                total += least[r]
                pairs += 1
        distances[probe] = np.sqrt(total / pairs)
