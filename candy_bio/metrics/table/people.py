"""Who took part in each trial, and how many trials each pair of people has. Intervals rest on these."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.table.blocks import blocks

MAX_CLUSTERS = 256
"""More people than this are dealt at random into this many clusters, which are just as independent."""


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
        """From the two clusters in each trial, among `count` people."""
        cells = np.multiply(first, min(count, MAX_CLUSTERS), dtype=np.uint16)
        return cls(np.add(cells, second, out=cells), count, repeats)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.integer]) -> "People":
        return People(self.cells[rows], self.count, self.repeats)

    def on_side(self, side: str) -> "People":
        """Only each trial's "probe" or "reference" person."""
        size = min(self.count, MAX_CLUSTERS)
        clusters = (self.cells // size if side == "probe" else self.cells % size).astype(np.uint8)
        return People.from_clusters(clusters, clusters, self.count, self.repeats)

    def tally(self, rows: NDArray[np.bool_]) -> NDArray[np.int64]:
        """How many of `rows` each pair of people has, as a symmetric table."""
        if 2 * np.count_nonzero(rows) > rows.size:
            return self._everyone - self.tally_of(self.cells[own][~rows[own]] for own in blocks(rows.size))
        return self.tally_of(self.cells[own][rows[own]] for own in blocks(rows.size))

    @cached_property
    def _everyone(self) -> NDArray[np.int64]:
        return self.tally_of(self.cells[own] for own in blocks(self.cells.size))

    def tally_of(self, batches: Iterable[NDArray[Any]]) -> NDArray[np.int64]:
        """As `tally`, of some of `cells`."""
        size = min(self.count, MAX_CLUSTERS)
        flat = np.zeros(size**2, dtype=np.int64)
        for cells in batches:
            np.add.at(flat, cells, 1)
        counts = flat.reshape(size, size)
        return counts + counts.T - np.diag(counts.diagonal())


def accepted_at(
    scores: NDArray[np.floating], among: NDArray[np.bool_], cuts: Sequence[float], people: People | None
) -> tuple[list[int], list[Any]]:
    """How many trials of `among` each of the rising `cuts` accepts: in all, and for each pair of people."""
    counts = [0] * len(cuts)
    tallies: list[Any] = [0] * len(cuts)
    for rows in blocks(scores.size):
        values = scores[rows]
        cells = (people.cells if people else among)[rows]
        for place, cut in enumerate(np.asarray(cuts, np.float64)):
            kept = values >= cut if place else (values >= cut) & among[rows]
            if not kept.all():
                places = np.flatnonzero(kept)  # much faster than a mask that has no long runs
                values, cells = values.take(places), cells.take(places)
            if not values.size:
                break
            counts[place] += values.size
            if people:
                tallies[place] += people.tally_of([cells])
    return counts, tallies
