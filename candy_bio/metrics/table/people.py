"""Who took part in each trial, and how many trials each pair of people has.

Confidence intervals need these counts, because the trials of one person are not independent.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.table.blocks import blocks

MAX_CLUSTERS = 256
"""More people than this are put at random into this many clusters, which are just as independent."""


@dataclass(frozen=True, eq=False)
class People:
    """Who took part in each trial. Make one with `People.of`, and give it to a rate for its interval.

    Attributes
    ----------
    cells : (N,) array of uint16
        Each trial's cell in a square table of people, or of clusters of people if there are over 256.
    count : int
        The number of people.
    repeats : int
        How often each trial was run. An interval is that of one average run.
    """

    cells: NDArray[np.uint16]
    count: int
    repeats: int = 1

    @classmethod
    def of(cls, first: ArrayLike, second: ArrayLike | None = None) -> "People":
        """Name the person in each trial, or the two people in each comparison.

        Parameters
        ----------
        first, second : (N,) array
            Any identifiers. Leave out `second` for mated trials and for presentations to a detector.
        """
        sides = [np.asarray(side).ravel() for side in (first, first if second is None else second)]
        if sides[0].size != sides[1].size:
            raise InputError(f"there are {sides[0].size} first people and {sides[1].size} second ones")
        names, codes = np.unique(np.concatenate(sides), return_inverse=True)
        clusters = cls.clusters(len(names))[codes]
        return cls.from_clusters(clusters[: len(sides[0])], clusters[len(sides[0]) :], len(names))

    @staticmethod
    def clusters(count: int) -> NDArray[np.uint8]:
        """The cluster of each of `count` people, the same on every call."""
        return (np.random.default_rng(0).permutation(count) % MAX_CLUSTERS).astype(np.uint8)

    @classmethod
    def from_clusters(
        cls, first: NDArray[Any], second: NDArray[Any], count: int, repeats: int = 1
    ) -> "People":
        """Make the people from the two clusters in each trial. `count` is the number of people."""
        cells = np.multiply(first, min(count, MAX_CLUSTERS), dtype=np.uint16)
        return cls(np.add(cells, second, out=cells), count, repeats)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.integer]) -> "People":
        return People(self.cells[rows], self.count, self.repeats)

    def on_side(self, side: str) -> "People":
        """The same trials, each with only its "probe" or its "reference" person."""
        size = min(self.count, MAX_CLUSTERS)
        clusters = (self.cells // size if side == "probe" else self.cells % size).astype(np.uint8)
        return People.from_clusters(clusters, clusters, self.count, self.repeats)

    def tally(self, rows: NDArray[np.bool_]) -> NDArray[np.int64]:
        """How many of `rows` each pair of people has, as a symmetric table."""
        if 2 * np.count_nonzero(rows) > rows.size:  # it is faster to count the others
            others = (self.cells[block][~rows[block]] for block in blocks(rows.size))
            return self._tally_of_all - self.tally_of(others)
        return self.tally_of(self.cells[block][rows[block]] for block in blocks(rows.size))

    @cached_property
    def _tally_of_all(self) -> NDArray[np.int64]:
        return self.tally_of(self.cells[block] for block in blocks(self.cells.size))

    def tally_of(self, batches: Iterable[NDArray[Any]]) -> NDArray[np.int64]:
        """The symmetric table of counts that `tally` gives, from batches of the trials' `cells`."""
        size = min(self.count, MAX_CLUSTERS)
        flat = np.zeros(size**2, dtype=np.int64)
        for cells in batches:
            np.add.at(flat, cells, 1)
        counts = flat.reshape(size, size)
        return counts + counts.T - np.diag(counts.diagonal())


def accepted_at(
    scores: NDArray[np.floating], among: NDArray[np.bool_], cuts: Sequence[float], people: People | None
) -> tuple[list[int], list[Any]]:
    """Count the trials of the mask `among` that each threshold accepts. The `cuts` must be in rising order.

    Returns the count for each threshold, and with `people`, each threshold's `tally` of those trials.
    """
    counts = [0] * len(cuts)
    tallies: list[Any] = [0] * len(cuts)
    for rows in blocks(scores.size):
        values = scores[rows]
        cells = (people.cells if people else among)[rows]  # without people, these are never counted
        # Each threshold looks only at the trials that the one before it accepted.
        for index, cut in enumerate(np.asarray(cuts, np.float64)):
            accepted = values >= cut
            if index == 0:
                accepted &= among[rows]
            if not accepted.all():
                kept = np.flatnonzero(accepted)  # much faster than a mask that has no long runs
                values, cells = values.take(kept), cells.take(kept)
            if not values.size:
                break
            counts[index] += values.size
            if people:
                tallies[index] += people.tally_of([cells])
    return counts, tallies
