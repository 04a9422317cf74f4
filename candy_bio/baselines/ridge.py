"""`ridge`: fields of vein strength and direction, aligned from coarse to fine. It needs no training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from candy_bio.baselines.regions import default_region
from candy_bio.baselines.steps import Matcher, Step
from candy_bio.core.anatomies import Anatomy
from candy_bio.imaging.ridge.matching import ridge_alignment, ridge_scores
from candy_bio.imaging.ridge.template import RidgeTemplate, ridge_template, stack_templates
from candy_bio.imaging.vein_pattern import require_vein_pattern


@dataclass(eq=False, repr=False)
class RidgeField(Step):
    """Makes a `RidgeTemplate` of each region. A region with too little vein pattern fails.

    Parameters
    ----------
    anatomy : str
        What the regions show.
    sigma : float
        The scale of the veins, in pixels of the region.
    """

    anatomy: Anatomy = "finger"
    sigma: float = 2.0

    def apply(self, sample: NDArray[Any]) -> RidgeTemplate:
        template = ridge_template(sample, self.anatomy, self.sigma)
        require_vein_pattern(sample)
        return template


@dataclass(eq=False, repr=False)
class RidgeMatcher(Matcher):
    """How far the correlation of two aligned `RidgeTemplate`s exceeds what chance gives for such patterns.

    Parameters
    ----------
    anatomy : str
        What the regions show. It sets how far the matcher searches.
    """

    anatomy: Anatomy = "finger"

    fast = True
    # Whole blocks pay only if this share of their pairs are trials: one probe at a time is nearly as quick.
    least_fill = 0.4

    def compare(
        self, references: Sequence[RidgeTemplate], probes: Sequence[RidgeTemplate]
    ) -> NDArray[np.float64]:
        return ridge_scores(references, probes, self.anatomy)

    def stack(self, references: Sequence[RidgeTemplate]) -> Any:
        return stack_templates(references)

    def align(self, reference: RidgeTemplate, probe: RidgeTemplate) -> NDArray[np.float64]:
        """The 2x3 matrix that takes (x, y, 1) of the probe's picture to the reference's."""
        return ridge_alignment(reference, probe, self.anatomy)


def ridge(anatomy: Anatomy) -> Pipeline:
    """The `ridge` pipeline: fields of veins, aligned over rotation, scale and local stretch.

    Parameters
    ----------
    anatomy : {"hand", "finger", "dorsal", "palm", "crop"}
        What the pictures show.

    Examples
    --------
    >>> list(ridge("finger").named_steps)
    ['region', 'veins', 'matcher']
    """
    steps = [
        ("region", default_region(anatomy)),
        ("veins", RidgeField(anatomy)),
        ("matcher", RidgeMatcher(anatomy)),
    ]
    return Pipeline(steps)
