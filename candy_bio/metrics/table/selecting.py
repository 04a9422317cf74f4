"""Finding a few of a table's rows or scores, without holding all of them in memory."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.labels import MATED
from candy_bio.metrics.table.blocks import blocks
from candy_bio.metrics.table.score_table import ScoreTable


def hardest_rows(table: ScoreTable, kind: int, count: int) -> list[int]:
    """The `count` rows with the lowest mated scores, or the highest of another class. Ties go in order."""
    hardest: list[tuple[float, int]] = []
    for block in blocks(len(table), 2**16):
        ease = table.scores[block] * (1 if kind == MATED else -1)
        harder = ease < hardest[-1][0] if len(hardest) == count else table.scored[block]
        rows = np.flatnonzero(harder & (table.kinds[block] == kind))
        rows = rows[np.argsort(ease[rows], kind="stable")[:count]]
        hardest += zip(ease[rows].tolist(), (rows + block.start).tolist(), strict=True)
        hardest = sorted(hardest)[:count]
    return [row for _, row in hardest]


def random_rows(table: ScoreTable, kinds: Sequence[int], about: int) -> NDArray[np.intp]:
    """A random sample of `about` this many rows of each class, in order. It is the same on every call."""
    shares = np.zeros(3)
    for kind in kinds:
        shares[kind] = about / max(int(np.count_nonzero(table.kinds == kind)), 1)
    rng = np.random.default_rng(0)
    found = []
    for block in blocks(len(table)):
        chances = shares[table.kinds[block]]
        found.append(np.flatnonzero(rng.random(chances.size) < chances) + block.start)
    return np.concatenate(found)


def unscored_rows(table: ScoreTable) -> Iterator[NDArray[np.intp]]:
    """The numbers of the rows that have no score, some at a time."""
    for block in blocks(len(table)):
        if (rows := np.flatnonzero(~table.scored[block])).size:
            yield rows + block.start


def scores_around(table: ScoreTable, threshold: float) -> tuple[float, float]:
    """The highest score that the threshold rejects, and the lowest that it accepts; infinite if none."""
    cut = np.float64(threshold)  # a bare float would be rounded to the scores' precision
    below, above = -np.inf, np.inf
    for block in blocks(len(table)):
        scores = table.scores[block]
        higher = scores[scores > np.float64(below)]
        below = float(higher[higher < cut].max(initial=below))
        above = float(higher[higher >= cut].min(initial=above))
    return below, above
