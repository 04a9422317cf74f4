"""The learned enhancement that the Candy paper puts before maximum curvature."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.steps import RunsNetworks, Step
from candy_bio.core.ranges import require_within
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.vein_pattern import require_vein_pattern
from candy_bio.imaging.veins.enhancement import vein_probability


@dataclass(eq=False, repr=False)
class Enhancer(RunsNetworks, Step):
    """Darkens an (H, W) region where the network sees a vein.

    Parameters
    ----------
    weights : path, optional
        A file from `candy-bio train enhancer`. By default, the one that ships.
    strength : float
        The share, from 0 to 1, that is taken off a pixel which is surely vein.
    """

    weights: Path | str | None = None
    strength: float = 0.1

    def networks_used(self) -> tuple[str, ...]:
        return () if self.weights else ("enhancer",)

    def apply(self, sample: NDArray[Any]) -> Region:
        require_within(0.0, 1.0, strength=self.strength)
        require_vein_pattern(sample)  # the network would draw veins where there are none
        image, mask = np.asarray(normalise(sample)), mask_of(sample)
        veins = vein_probability(image, mask, Path(self.weights or self.networks["enhancer"]))
        darkened = image * (1 - np.float32(self.strength) * veins)
        return Region(darkened, mask, to_picture=getattr(sample, "to_picture", None))
