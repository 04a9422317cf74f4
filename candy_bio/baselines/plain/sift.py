"""What the two steps of `sift` compute."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.plain.steps import PlainMatcher, PlainStep
from candy_bio.core.samples import mask_of
from candy_bio.imaging.descriptors.keypoints import descriptor_distances, sift_descriptors


@dataclass(eq=False, repr=False)
class PlainSiftDescriptors(PlainStep):
    contrast: float = 0.02
    most: int = 500

    ragged = True

    def apply(self, sample: NDArray[Any]) -> NDArray[np.uint8]:
        return sift_descriptors(sample, mask_of(sample), self.contrast, self.most)


class PlainSiftMatcher(PlainMatcher):
    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.floating]:
        return -descriptor_distances(references, probes)
