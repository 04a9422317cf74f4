"""`sift`: the verification system that the dorsal-hand paper attacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from candy_bio.baselines.regions import default_region
from candy_bio.baselines.steps import Matcher, Step
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.ranges import require_within
from candy_bio.core.samples import mask_of
from candy_bio.imaging.descriptors.keypoints import descriptor_distances, sift_descriptors
from candy_bio.imaging.vein_pattern import require_vein_pattern


@dataclass(eq=False, repr=False)
class SiftDescriptors(Step):
    """Finds a region's SIFT keypoints, and gives their (keypoints, 128) descriptors.

    Parameters
    ----------
    contrast : float
        SIFT's contrast threshold. A lower one keeps fainter keypoints.
    most : int
        At most this many of the strongest keypoints are kept.
    """

    contrast: float = 0.02
    most: int = 500

    ragged = True

    def apply(self, sample: NDArray[Any]) -> NDArray[np.uint8]:
        require_within(0.0, 1.0, contrast=self.contrast)
        require_within(0, 1_000_000, most=self.most)
        require_vein_pattern(sample)
        return sift_descriptors(sample, mask_of(sample), self.contrast, self.most)


class SiftMatcher(Matcher):
    """The paper's distance between two sets of descriptors, negated so that higher means mated."""

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.floating]:
        return -descriptor_distances(references, probes)


def sift(anatomy: Anatomy = "dorsal") -> Pipeline:
    """SIFT keypoints, compared by the distance between matching descriptors."""
    return Pipeline(
        [("region", default_region(anatomy)), ("features", SiftDescriptors()), ("matcher", SiftMatcher())]
    )
