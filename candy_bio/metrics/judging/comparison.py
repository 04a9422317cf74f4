"""Comparing systems on the same trials. Only the trials on which two systems disagree say which is better.

`paired_difference` compares two systems at their thresholds. `ChosenFigure` compares any number by a figure
that a user names, and `above_zero` says which of the differences could not be chance.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.core.tasks import TASKS, Task
from candy_bio.metrics.intervals import TAIL
from candy_bio.metrics.judging.evaluation import as_json, choose_cut
from candy_bio.metrics.judging.figures import (
    FIGURES,
    Decisions,
    ErrorRate,
    Figure,
    SearchRate,
    Sum,
)
from candy_bio.metrics.judging.identification import search
from candy_bio.metrics.rates import ErrorCounter, Errors, Estimate, Rate, combine
from candy_bio.metrics.table import KIND_NAMES, MATED, ScoreTable
from candy_bio.metrics.table.labels import same_names, shared_codes
from candy_bio.metrics.table.pooling import pooled_table
from candy_bio.metrics.thresholds import Criterion, highest_within, lowest_within, parse_target

if TYPE_CHECKING:
    import pandas as pd

Gap = list[tuple[Rate, float]]
"""Rates with weights, whose sum is one system's errors minus another's."""
_OTHER_NAMES = {"d'": "d_prime", "dprime": "d_prime", "rank": "rank_1", "t_eer": "tandem_eer"}
_TRIAL_ROLES = ("probe", "probe_subject", "reference", "reference_subject", "species")


def align(baseline: ScoreTable, other: ScoreTable) -> ScoreTable:
    """`other` with its rows in `baseline`'s order. Tables of different trials are refused.

    Parameters
    ----------
    baseline, other : ScoreTable
    """
    refusal = f"{baseline.name} and {other.name} are not on the same trials"
    if baseline.task != other.task:
        raise InputError(f"{refusal}: one is verification and the other PAD")
    for kind, name in KIND_NAMES[baseline.task].items():
        first, second = (np.count_nonzero(table.kinds == kind) for table in (baseline, other))
        if first != second:
            raise InputError(f"{refusal}: one has {first} {name} rows and the other {second}")
    named = []
    for role in _TRIAL_ROLES:
        mine, theirs = baseline.role(role), other.role(role)
        if mine is not None and theirs is not None:
            named.append((mine, theirs))
        elif (mine or theirs) and role != "species":
            raise InputError(f"{refusal}: only one of them names its {role.replace('_', ' ')}s")
    if np.array_equal(baseline.kinds, other.kinds) and all(same_names(*pair).all() for pair in named):
        return other
    keys: list[Any] = [(baseline.kinds, other.kinds), *(shared_codes(pair)[0] for pair in named)]
    if baseline.role("probe") is None:
        raise InputError(f"{refusal}: their rows differ in order, and have no probe names to pair them by")
    orders = [np.lexsort([key[side] for key in keys]) for side in (0, 1)]
    differs = np.logical_or.reduce([key[0][orders[0]] != key[1][orders[1]] for key in keys])
    if differs.any():
        found = [
            _trial(table, order[differs.argmax()])
            for table, order in zip((baseline, other), orders, strict=True)
        ]
        raise InputError(f"{refusal}: where one has {found[0]}, the other has {found[1]}")
    rows = np.empty(len(other), dtype=np.intp)
    rows[orders[0]] = orders[1]
    return other[rows]


def _trial(table: ScoreTable, row: int) -> str:
    sides = [(side, table.role(side)) for side in ("probe", "reference")]
    return " against ".join(f"{side} {excerpt(labels.at(row))}" for side, labels in sides if labels)


@dataclass(frozen=True)
class Difference:
    """A system's error rates minus the baseline's, so below zero is better.

    Every planned trial counts, and a failure is a rejection: nothing is gained by failing on hard samples.

    Attributes
    ----------
    false_accepts, false_rejects, half_total : Estimate or None
        Fractions; None where a class has no trials.
    """

    false_accepts: Estimate | None
    false_rejects: Estimate | None
    half_total: Estimate | None

    @property
    def significant(self) -> bool:
        """Whether the half total's 95% interval leaves out zero."""
        return (
            self.half_total is not None
            and not self.half_total.interval[0] <= 0 <= self.half_total.interval[1]
        )

    def to_json(self) -> dict[str, Any]:
        return as_json(vars(self) | {"significant": self.significant})


def paired_difference(
    baseline: "ScoreTable | pd.DataFrame",
    other: "ScoreTable | pd.DataFrame",
    *,
    thresholds: tuple[float, float],
) -> Difference:
    """Compare two systems, each at its own threshold as `Result.threshold` gives it.

    Parameters
    ----------
    baseline, other : ScoreTable or pandas.DataFrame
        The same trials, in any order.
    thresholds : (float, float)
        The baseline's and the other's, in their scores' own units.
    """
    baseline = ScoreTable.of(baseline, "the baseline").by_presentation()
    other = ScoreTable.of(other, "the other system").by_presentation()
    tables = baseline, align(baseline, other)
    before, after = (_wrong(table, threshold) for table, threshold in zip(tables, thresholds, strict=True))
    differ = before != after
    del before
    classes = (ErrorCounter(baseline.kinds == kind, baseline.people) for kind in (baseline.negative, MATED))
    accepts, rejects = ([trials.rate(differ & after), trials.rate(differ > after)] for trials in classes)
    return Difference(
        combine(accepts, [1, -1]), combine(rejects, [1, -1]), combine(accepts + rejects, [0.5, -0.5] * 2)
    )


def _wrong(table: ScoreTable, threshold: float) -> NDArray[np.bool_]:
    return table.accepted(-threshold if table.distance else threshold) != (table.kinds == MATED)


class Limit(NamedTuple):
    """A point of a group's own curve: the best one at which a rate is within a target."""

    text: str
    rate: ErrorRate | SearchRate
    target: Fraction

    def threshold(self, decisions: Decisions) -> float | None:
        """None if the group has no trials for the rate, or no threshold meets the target."""
        limited = [(scores, trials) for scores, trials in self._deciding_scores(decisions) if trials]
        if not limited:
            return None
        counts_rejections = (
            self.rate.name == "fnir" if isinstance(self.rate, SearchRate) else self.rate.kind == MATED
        )
        if counts_rejections:
            return highest_within(*limited[0], self.target)
        return max(lowest_within(scores, trials, self.target) for scores, trials in limited)

    def _deciding_scores(self, decisions: Decisions) -> list[tuple[NDArray[np.floating], int]]:
        """The sorted scores of the rate's trials, and the number of trials: for each species, if need be."""
        table, rate = decisions.table, self.rate
        if isinstance(rate, SearchRate):
            found = search(table)
            within_rank = np.where(found.ranks <= decisions.rank, found.mate_scores, np.nan)
            scores = within_rank[found.mated] if rate.name == "fnir" else found.top_scores[~found.mated]
            return [(np.sort(scores[~np.isnan(scores)]), scores.size)]
        if rate.kind in (MATED, table.negative) and not rate.worst_species and not table.missing_class():
            sorted_already = table.classes.mated if rate.kind == MATED else table.classes.non_mated
            return [(sorted_already, int(np.count_nonzero(decisions.errors(rate).among)))]
        species = list(decisions.species) if rate.worst_species else [None]
        counted = (decisions.errors(rate, name).among for name in species)
        return [(table.sorted_scores(rows), int(np.count_nonzero(rows))) for rows in counted]


@dataclass(frozen=True)
class ChosenFigure:
    """A figure that a user named for a table of results. Make one with `parse`."""

    name: str
    """In `FIGURES`."""
    task: Task
    point: Limit | Criterion | None = None
    """The point of the judged group's own curve, if the figure is not at the run's threshold."""
    rank: int | None = None
    """Of `rank-N`. FNIR takes the rank of the decisions that it is given."""
    with_pad: bool = False

    @classmethod
    def parse(cls, text: str, task: Task) -> "ChosenFigure":
        """Read a name such as `eer`, `rank-1` or `iapar-with-pad`, or a point such as `tar@far=0.1%`."""
        name, at, point = re.sub(r"\s", "", text.lower()).partition("@")
        name = name.replace("-", "_")
        name = _OTHER_NAMES.get(name, name)
        rank = None
        if ranked := re.fullmatch(r"rank_?([1-9]\d{0,8})", name):
            name, rank = "rank", int(ranked[1])
        with_pad = task == "verification" and name.endswith("_with_pad")
        name = name.removesuffix("_with_pad") if with_pad else name
        chosen = cls(name, task, rank=rank, with_pad=with_pad)
        if name not in FIGURES[task] or (at and not chosen.at_threshold):
            raise _unknown_figure(text, task)
        if with_pad and not isinstance(chosen.figure.definition, ErrorRate | Sum):
            raise _unknown_figure(text, task)
        return replace(chosen, point=_parse_point(point, task)) if at else chosen

    @property
    def figure(self) -> Figure:
        return FIGURES[self.task][self.name]

    @property
    def at_threshold(self) -> bool:
        """Whether it depends on the run's threshold."""
        definition = self.figure.definition
        if callable(definition) or (isinstance(definition, ErrorRate) and definition.no_response):
            return False
        return self.point is None and self.rank is None

    @property
    def searches(self) -> bool:
        """Whether it needs every probe compared with every enrolled subject."""
        limited = self.point.rate if isinstance(self.point, Limit) else None
        return isinstance(self.figure.definition, SearchRate) or isinstance(limited, SearchRate)

    @property
    def is_tested(self) -> bool:
        """Whether it counts errors trial by trial, so that `gap` can compare two systems by it."""
        return self.name == "eer" or not callable(self.figure.definition)

    @property
    def title(self) -> str:
        if self.rank:
            return f"{self.figure.title}-{self.rank}"
        title = self.figure.title + " with PAD" * self.with_pad
        return f"{title}@{self.point.text.upper()}" if self.point else title

    def value(self, judged: Decisions) -> float | None:
        """The figure for a judged group, which comes with the run's thresholds; None if it is undefined."""
        decisions = self._decisions(judged)
        if decisions is None:
            return None
        found = decisions.value(self.figure)
        if not isinstance(found, Rate):
            return None if found is None else float(found)
        if found.rate is None:
            return None
        return 1 - found.rate if self.figure.higher_is_better else found.rate

    def gap(self, best: Sequence[Decisions], other: Sequence[Decisions], repeats: int = 1) -> Gap:
        """The errors of `other` minus those of `best`, over all their folds and paired by trial.

        A failure counts as a rejection. The gap is empty if a fold lacks the figure.
        """
        if self.name == "eer":
            half_total = "acer_pooled" if self.task == "pad" else "hter"
            return ChosenFigure(half_total, self.task, Criterion.parse("eer")).gap(best, other, repeats)
        definition = self.figure.definition
        assert not callable(definition), "see is_tested"
        rates = [definition.first, definition.second] if isinstance(definition, Sum) else [definition]
        weight = definition.weight if isinstance(definition, Sum) else 1.0
        trials = [judged.table for judged in best]
        gap: Gap = []
        for rate in rates:
            own = self._pooled_errors(rate, best, trials, repeats)
            its = self._pooled_errors(rate, other, trials, repeats)
            if own is None or its is None:
                return []
            its = its._replace(table=own.table)  # so that its people are worked out once
            if np.array_equal(own.among, its.among):  # unless their worst species differ
                only_own, only_its = own.wrong & ~its.wrong, its.wrong & ~own.wrong
                own, its = own._replace(wrong=only_own), its._replace(wrong=only_its)
            gap += [(its.rate(), weight), (own.rate(), -weight)]
        return gap

    def _decisions(self, judged: Decisions) -> Decisions | None:
        """The group's trials, decided where this figure is measured."""
        table = judged.table
        if self.with_pad and (judged.pad_threshold is None or table.pad_scores is None):
            return None
        pad_threshold = judged.pad_threshold if self.with_pad else None
        decisions = replace(judged, pad_threshold=pad_threshold, rank=self.rank or judged.rank)
        if self.point is None:
            return decisions
        if isinstance(self.point, Limit):
            threshold = self.point.threshold(decisions)
        else:
            threshold = None if table.missing_class() else choose_cut(self.point, table)
        return None if threshold is None else replace(decisions, threshold=threshold)

    def _pooled_errors(
        self,
        rate: ErrorRate | SearchRate,
        folds: Sequence[Decisions],
        trials: Sequence[ScoreTable],
        repeats: int,
    ) -> Errors | None:
        """The errors of all the folds, among every planned trial and in the row order of `trials`."""
        parts = []
        for judged, table in zip(folds, trials, strict=True):
            if (decisions := self._decisions(judged)) is None:
                return None
            species = None
            if isinstance(rate, ErrorRate) and rate.worst_species:
                species = decisions.worst_species(rate)
            if judged.table is not table:
                in_order = align(table, judged.table)
                table = replace(table, scores=in_order.scores, pad_scores=in_order.pad_scores)
            planned = replace(rate, among="all") if isinstance(rate, ErrorRate) else rate
            parts.append(replace(decisions, table=table).errors(planned, species))
        return Errors(
            pooled_table([part.table for part in parts], [0] * len(parts), repeats=repeats),
            np.concatenate([part.among for part in parts]),
            np.concatenate([part.wrong for part in parts]),
        )


def _parse_point(text: str, task: Task) -> Limit | Criterion:
    """A limit on a rate, such as `far=1%`, or else any criterion, such as `eer` or `fmr=1%:bob`."""
    text = text.replace("<=", "=").replace(",", ".")
    name, _, value = text.partition("=")
    figure = FIGURES[task].get(name.replace("-", "_"))
    if figure and not figure.higher_is_better and isinstance(figure.definition, ErrorRate | SearchRate):
        target = parse_target(name, value)
        if target is not None and ChosenFigure.parse(name, task).at_threshold:
            return Limit(text, figure.definition, target)
    return Criterion.parse(text, task)


def _unknown_figure(text: str, task: Task) -> InputError:
    terms = TASKS[task]
    names = ", ".join("rank-1" if name == "rank" else name.replace("_", "-") for name in FIGURES[task])
    guarded = ", a rate behind a detector such as iapar-with-pad" * (task == "verification")
    return InputError(
        f"{excerpt(text)} is not a figure for {terms.title}; write one of {names}{guarded}, a point of "
        f"the curve such as {terms.false_rejects}@{terms.false_accepts}=1%, or cost"
    )


def gap_value(gap: Gap) -> float:
    """The difference in errors that the gap stands for."""
    return sum(weight * (rate.rate or 0.0) for rate, weight in gap)


def with_seed_spread(difference: Estimate, by_seed: Sequence[float], tail: float = TAIL) -> Estimate:
    """A difference whose interval also allows for how it varies from one training seed to another.

    `by_seed` has the difference for each seed. Student's margin for their mean is independent of the margin
    that is due to the choice of people, so the two add in squares. With no seeds, nothing changes.
    """
    if len(by_seed) < 2:
        return difference
    standard_error = np.std(by_seed, ddof=1) / math.sqrt(len(by_seed))
    # Error rates are not normal over seeds, and the whole tail would let chance through a little too often.
    margin = stdtrit(len(by_seed) - 1, 1 - tail / 2) * standard_error
    below, above = (math.hypot(end - difference, margin) for end in difference.interval)
    return Estimate(difference, (max(difference - below, -1), min(difference + above, 1)))


def above_zero(gaps: Sequence[Gap], family: int, by_seed: Sequence[Sequence[float]] = ()) -> list[bool]:
    """Which gaps are significantly above zero, by Holm's method among `family` two-sided tests at 5%.

    `by_seed` has each gap's value for each training seed, or none for a gap that depends on no seed.
    """
    found = [False] * len(gaps)

    def clears(place: int, tail: float) -> bool:
        gap = gaps[place]
        total = combine([rate for rate, _ in gap], [weight for _, weight in gap], tail)
        if total is None:
            return False
        return with_seed_spread(total, by_seed[place] if by_seed else (), tail).interval[0] > 0

    while (known := sum(found)) < len(gaps):
        found = [old or clears(place, TAIL / (family - known)) for place, old in enumerate(found)]
        if sum(found) == known:
            break
    return found
