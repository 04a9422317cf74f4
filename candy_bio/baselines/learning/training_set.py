"""Labelled samples that are read one at a time, so that they need not fit in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xxhash
from numpy.typing import ArrayLike, NDArray

from candy_bio.baselines.steps import each_sample
from candy_bio.core.errors import InputError
from candy_bio.core.progress import Progress, silent

if TYPE_CHECKING:
    from candy_bio.baselines.learning.torch_dataset import RegionDataset


@dataclass(frozen=True, eq=False)
class TrainingSet(Sequence[Any]):
    """The `X` that `fit` is given if its step has the attribute ``lazy_fit = True``.

    An integer index reads one sample. A slice, an array of indices or a mask gives another lazy set.

    Parameters
    ----------
    read : callable
        Gives the sample for one of `rows`.
    rows : (N,) array of int
        Which samples belong to the set.
    labels : (N,) array
        Each one's subject, or for attack detection 1 for bona fide and 0 for attack.
    people : (N,) array of str
        Whom each is of.
    progress : callable, optional
        The run's, to be called with a stage's name, how many of its items are done, and how many there are.
    checkpoint : Path, optional
        A file in the cache that only this step with these samples uses, in which it may keep its state to go
        on from after a kill. Neither it nor its folder need exist.
    cached : callable, optional
        A run's way to do `through`. It is given the step and `rows`, and returns the new `read`.

    Examples
    --------
    >>> samples = TrainingSet.of([np.zeros((2, 2))] * 10, list("aabbccddee"))
    >>> [len(part) for part in samples.split(validation=0.2)]
    [8, 2]
    """

    read: Callable[[int], Any]
    rows: NDArray[np.intp]
    labels: NDArray[Any]
    people: NDArray[Any]
    progress: Progress = silent
    checkpoint: Path | None = None
    cached: Callable[[Any, NDArray[np.intp]], Callable[[int], Any]] | None = None

    @classmethod
    def of(cls, X: Any, y: ArrayLike, people: ArrayLike | None = None) -> "TrainingSet":
        """A set as it is, or one of samples in memory. Without `people`, each label counts as a person."""
        if isinstance(X, TrainingSet):
            return replace(X, labels=np.asarray(y))
        samples = list(each_sample(X))
        labels = np.asarray(y)
        if len(samples) != len(labels):
            raise InputError(f"there are {len(samples)} training samples and {len(labels)} labels")
        whose = labels if people is None else np.asarray(people)
        return cls(samples.__getitem__, np.arange(len(samples)), labels, whose)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self.read(int(self.rows[index]))
        chosen = {name: getattr(self, name)[index] for name in ("rows", "labels", "people")}
        place = self.checkpoint
        if place:  # what is learnt from a part of the samples is not what is learnt from them all
            place = place.with_name(xxhash.xxh3_64_hexdigest(chosen["rows"].tobytes()) + place.name[-100:])
        return replace(self, **chosen, checkpoint=place)

    def __getstate__(self) -> dict[str, Any]:
        """The set without its ties to the run, which a `DataLoader`'s worker processes cannot have."""
        return vars(self) | {"progress": silent, "cached": None}

    def rows_by_label(self) -> list[NDArray[np.intp]]:
        """For each label in sorted order, the indices of its samples."""
        _, counts = np.unique(self.labels, return_counts=True)
        return np.split(np.argsort(self.labels, kind="stable"), np.cumsum(counts)[:-1])

    def through(self, step: Any) -> Self:
        """The set of what a step that learns nothing makes of each sample.

        In a run, the results are computed on every worker and kept in the cache, where other fits find them.
        """
        if self.cached:
            return replace(self, read=self.cached(step, self.rows), cached=None)
        results = dict(zip(self.rows.tolist(), step.transform(list(self)), strict=True))
        return replace(self, read=results.__getitem__)

    def split(self, validation: float = 0.2, seed: int = 0) -> tuple[Self, Self]:
        """The samples that train, and those that validate. The second set has that share of the people."""
        people = np.unique(self.people)
        if not 0 < validation < 1 or len(people) < 2:
            raise InputError(
                f"a share of {validation} of {len(people)} people cannot validate; the share must lie "
                "between 0 and 1, and there must be two people or more"
            )
        count = min(max(round(validation * len(people)), 1), len(people) - 1)
        chosen = np.random.default_rng(seed).permutation(people)[:count]
        held_out = np.isin(self.people, chosen)
        return self[~held_out], self[held_out]

    def to_torch(self, transform: Callable[[Any], Any] | None = None) -> "RegionDataset":
        """The set as a torch `Dataset` of (1, H, W) tensors, each through `transform`, and class numbers."""
        from candy_bio.baselines.learning.torch_dataset import RegionDataset

        return RegionDataset(self, transform)
