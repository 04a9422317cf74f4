"""The three kinds of step, as `candy_bio.baselines.steps` describes them."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.samples import Prepared, Region
from candy_bio.imaging.intensity import normalise


class TakesLists:
    """A step that is given a list of samples, where scikit-learn would give it one array."""


class PlainStep(TakesLists):
    def apply(self, sample: Any) -> Any:
        """The result for one sample: an array, or a tuple or dict of arrays. May raise `AcquisitionError`."""
        raise NotImplementedError

    def transform(self, X: Iterable[Any]) -> list[Any]:
        return [self.apply(sample) for sample in X]


class PlainRegionStep(TakesLists):
    parts: ClassVar[tuple[str, ...]] = ("",)

    def find(self, image: NDArray[np.float32]) -> Sequence[Region]:
        """A region for each part of an (H, W) picture whose peak is 1. May raise `AcquisitionError`."""
        raise NotImplementedError

    def transform(self, X: Iterable[Any]) -> list[Any]:
        return [region for image in X for region in self.find(_as_picture(image))]


class PlainMatcher(TakesLists):
    symmetric: ClassVar[bool] = False
    fast: ClassVar[bool] = False

    def compare(self, references: Sequence[Any], probes: Sequence[Any]) -> NDArray[np.floating]:
        """Scores (references, probes), higher for mated. No score depends on the other templates given."""
        raise NotImplementedError

    def stack(self, references: Sequence[Any]) -> Any:
        """A gallery's references in the form that `compare` searches fastest. It must have their length."""
        return references


def _as_picture(sample: Any) -> NDArray[np.float32]:
    if isinstance(sample, Prepared):
        raise InputError("a region step takes pictures, and was given ready-made regions or templates")
    return normalise(sample)
