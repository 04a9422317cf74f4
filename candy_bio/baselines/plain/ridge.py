"""What the two steps of `ridge` compute."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.plain.steps import PlainMatcher, PlainStep
from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.ridge.matching import ridge_alignment, ridge_scores
from candy_bio.imaging.ridge.template import RidgeTemplate, ridge_template, stack_templates


@dataclass(eq=False, repr=False)
class PlainRidgeField(PlainStep):
    anatomy: Anatomy = "finger"
    sigma: float = 2.0

    def apply(self, sample: NDArray[Any]) -> RidgeTemplate:
        return ridge_template(sample, self.anatomy, self.sigma)


@dataclass(eq=False, repr=False)
class PlainRidgeMatcher(PlainMatcher):
    anatomy: Anatomy = "finger"

    fast = True
    least_fill = 0.4  # a probe at a time, a pair costs little more than in a block

    def compare(
        self, references: Sequence[RidgeTemplate], probes: Sequence[RidgeTemplate]
    ) -> NDArray[np.float64]:
        return ridge_scores(references, probes, self.anatomy)

    def stack(self, references: Sequence[RidgeTemplate]) -> Any:
        return stack_templates(references)

    def align(self, reference: RidgeTemplate, probe: RidgeTemplate) -> NDArray[np.float64]:
        """The 2x3 matrix that takes (x, y, 1) of the probe's picture to the reference's."""
        return ridge_alignment(reference, probe, self.anatomy)
