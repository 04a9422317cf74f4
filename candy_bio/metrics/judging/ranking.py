"""Several systems by one figure: its value, and whether the best one's lead could be chance."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.core.tasks import TASKS, Task
from candy_bio.metrics.intervals import TAIL
from candy_bio.metrics.judging.comparison import align
from candy_bio.metrics.judging.evaluation import choose_cut
from candy_bio.metrics.judging.failures import unenrolled_rows
from candy_bio.metrics.judging.pooling import pooled_table
from candy_bio.metrics.judging.searches import search
from candy_bio.metrics.rates import ErrorCounter, Rate, combine
from candy_bio.metrics.table import MATED, ScoreTable
from candy_bio.metrics.thresholds import Criterion

Judged = tuple[ScoreTable, float]
"""A judged group's scores, and the run's threshold on them."""
Gap = list[tuple[Rate, float]]
"""Rates with weights, whose sum is one system's errors minus another's."""


class _Term(NamedTuple):
    """One error rate within a figure."""

    table: ScoreTable
    among: NDArray[np.bool_]
    wrong: NDArray[np.bool_]
    counted: NDArray[np.bool_]
    """The rows of the figure's own definition, which may leave failures out."""


@dataclass(frozen=True)
class ChosenFigure:
    """A figure for a table of results. Make one with `parse`."""

    name: str
    own_point: Criterion | None = None
    """The point of the judged group's own curve, if the figure is not at the run's threshold."""
    rank: int | None = None

    @classmethod
    def parse(cls, text: str, task: Task) -> "ChosenFigure":
        """Read `eer`, `rank-1`, a rate such as `fnmr`, or a point of the curve such as `fnmr@fmr=0.1%`."""
        terms, matcher = TASKS[task], task == "verification"
        rates = [terms.false_accepts, terms.false_rejects, terms.half_total, *["iapar"] * matcher]
        name, at, point = re.sub(r"\s", "", text.lower()).partition("@")
        if name == "eer" and not at:
            return cls(name, Criterion.parse("eer"))
        if matcher and not at and (rank := re.fullmatch(r"rank-?([1-9]\d{0,8})", name)):
            return cls(f"rank-{rank[1]}", rank=int(rank[1]))
        if name not in rates:
            known = ", ".join(["eer", *rates, *["rank-1"] * matcher, f"{rates[1]}@{rates[0]}=1%"])
            raise InputError(f"{excerpt(text)} is not a figure for {terms.title}; write one like {known}")
        return cls(name, Criterion.parse(point, task) if at else None)

    @property
    def at_threshold(self) -> bool:
        return self.own_point is None and self.rank is None

    @property
    def title(self) -> str:
        if self.rank:
            return self.name.capitalize()
        return (
            f"{self.name}@{self.own_point.text}" if self.own_point and self.name != "eer" else self.name
        ).upper()

    def error(self, judged: Judged) -> float | None:
        """A fraction, in which lower is better: for a rank, the share of misses."""
        terms = self._terms(*judged)
        if not terms or not all(term.counted.any() for term in terms):
            return None
        return float(np.mean([_share(term.wrong, term.counted) for term in terms]))

    def gap(self, best: Sequence[Judged], other: Sequence[Judged], repeats: int = 1) -> Gap:
        """`other` minus `best` over all their folds, paired by trial. A failure counts as a rejection."""
        first = [self._terms(*judged) for judged in best]
        second = [
            self._terms(replace(mine, scores=align(mine, theirs).scores), cut)
            for (mine, _), (theirs, cut) in zip(best, other, strict=True)
        ]
        tables = [terms[0].table for terms in first]
        people = pooled_table(tables, [0] * len(tables), repeats=repeats).people
        gap, weight = [], 1 / len(first[0])
        for place in range(len(first[0])):
            (among, wrong), (its_among, its_wrong) = (
                [
                    np.concatenate([getattr(terms[place], mask) for terms in side])
                    for mask in ("among", "wrong")
                ]
                for side in (first, second)
            )
            if np.array_equal(among, its_among):  # unless their worst species differ
                wrong, its_wrong = wrong & ~its_wrong, its_wrong & ~wrong
            gap.append((ErrorCounter(its_among, people).rate(its_wrong), weight))
            gap.append((ErrorCounter(among, people).rate(wrong), -weight))
        return gap

    def _terms(self, table: ScoreTable, cut: float) -> list[_Term]:
        if self.rank:
            found = search(table)
            return [_Term(found.probes, found.mated, found.ranks > self.rank, found.mated)]
        if self.own_point:
            if table.missing_class():
                return []
            cut = choose_cut(self.own_point, table)
        wrong = table.accepted(cut) != (table.kinds == MATED)
        counted = ~unenrolled_rows(table) if self.name == "iapar" else table.scored
        accepts, rejects = table.kinds == table.negative, table.kinds == MATED
        if self.name in ("apcer", "acer", "iapar"):
            species = [rows for rows in table.species().values() if (rows & counted).any()]
            accepts = max(species, key=lambda rows: _share(wrong, rows & counted), default=rejects & False)
        terms = TASKS[table.task]
        both = self.name in ("eer", terms.half_total)
        classes = [accepts, rejects] if both else [rejects if self.name == terms.false_rejects else accepts]
        return [_Term(table, rows, wrong, rows & counted) for rows in classes]


def _share(wrong: NDArray[np.bool_], among: NDArray[np.bool_]) -> float:
    return float(np.count_nonzero(wrong & among) / np.count_nonzero(among))


def above_zero(gaps: Sequence[Gap], family: int) -> list[bool]:
    """Which gaps are significantly above zero, by Holm's method among `family` two-sided tests at 5%."""
    found = [False] * len(gaps)

    def clears(gap: Gap, tail: float) -> bool:
        total = combine([rate for rate, _ in gap], [weight for _, weight in gap], tail)
        return total is not None and total.interval[0] > 0

    while (known := sum(found)) < len(gaps):
        found = [old or clears(gap, TAIL / (family - known)) for old, gap in zip(found, gaps, strict=True)]
        if sum(found) == known:
            break
    return found
