"""Comparing systems on the same trials, and testing whether a difference could be chance.

Conventions
-----------
A comparison is paired: only the trials on which two systems disagree say which is better. Every planned trial
counts, and a failure is a rejection, so that no system gains by failing on hard samples.

A difference is one system's error rate minus another's. It is significant if its interval leaves out zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from candy_bio.metrics.intervals import TAIL, students_margin
from candy_bio.metrics.judging.aligning import align
from candy_bio.metrics.judging.evaluation import as_json
from candy_bio.metrics.rates import ErrorCounter, Estimate, Rate, combine
from candy_bio.metrics.table import MATED, ScoreTable

if TYPE_CHECKING:
    import pandas as pd

Gap = list[tuple[Rate, float]]
"""The terms of a difference: rates with weights, whose sum is one system's errors minus another's."""


@dataclass(frozen=True)
class Difference:
    """A system's error rates minus the baseline's, so below zero is better.

    Every planned trial counts, and a failure is a rejection: nothing is gained by failing on hard samples.

    Attributes
    ----------
    false_accepts, false_rejects, half_total : Estimate or None
        The differences in the two kinds of error, and their mean, in fractions. A difference is None if its
        class has no trials.
    """

    false_accepts: Estimate | None
    false_rejects: Estimate | None
    half_total: Estimate | None

    @property
    def significant(self) -> bool:
        """Whether the half total's 95% interval leaves out zero."""
        if self.half_total is None:
            return False
        low, high = self.half_total.interval
        return not low <= 0 <= high

    def to_json(self) -> dict[str, Any]:
        """Return the differences, their intervals and the verdict as plain values."""
        return as_json(vars(self) | {"significant": self.significant})


def paired_difference(
    baseline: "ScoreTable | pd.DataFrame",
    other: "ScoreTable | pd.DataFrame",
    *,
    thresholds: tuple[float, float],
) -> Difference:
    """Return the error rates of one system minus those of a baseline, each at its own threshold.

    Parameters
    ----------
    baseline, other : ScoreTable or pandas.DataFrame
        The same trials, in any order.
    thresholds : (float, float)
        The baseline's and the other's, in their scores' own units, as `Result.threshold` gives them.
    """
    baseline = ScoreTable.of(baseline, "the baseline").by_presentation()
    other = ScoreTable.of(other, "the other system").by_presentation()
    other = align(baseline, other)
    baseline_threshold, other_threshold = thresholds
    other_is_wrong = _wrong_decisions(other, other_threshold)
    disagree = _wrong_decisions(baseline, baseline_threshold) != other_is_wrong

    def added_minus_removed_errors(kind: int) -> Gap:
        rows = baseline.rows_of(kind)
        trials = ErrorCounter(rows, better_named(baseline, other).people_in(rows))
        return [(trials.rate(disagree & other_is_wrong), 1), (trials.rate(disagree & ~other_is_wrong), -1)]

    accepts = added_minus_removed_errors(baseline.negative)
    rejects = added_minus_removed_errors(MATED)
    return Difference(
        false_accepts=gap_estimate(accepts),
        false_rejects=gap_estimate(rejects),
        half_total=gap_estimate([(rate, weight / 2) for rate, weight in accepts + rejects]),
    )


def better_named(first: ScoreTable, second: ScoreTable) -> ScoreTable:
    """Of two tables of the same trials, return the one whose people a test should use.

    If only one names the people, the other's subjects belong to those people too.
    """
    return second if second.names_people and not first.names_people else first


def _wrong_decisions(table: ScoreTable, threshold: float) -> NDArray[np.bool_]:
    """Return the rows that a threshold, in the scores' own units, decides wrongly."""
    cut = -threshold if table.distance else threshold
    return table.accepted(cut) != (table.kinds == MATED)


def gap_value(gap: Gap) -> float:
    """Return the difference in errors that the gap adds up to."""
    return sum(weight * (rate.rate or 0.0) for rate, weight in gap)


def gap_estimate(gap: Gap, tail: float = TAIL) -> Estimate | None:
    """Return that difference with its interval, or None if one of its rates has no trials.

    The interval is never narrower than Student's over people. The rates' own intervals assume moderate
    clustering, so with those alone, one person who fails every trial would make a difference significant.
    """
    difference = combine([rate for rate, _ in gap], [weight for _, weight in gap], tail)
    by_people = [(rate.tallies, weight) for rate, weight in gap if rate.tallies is not None]
    if difference is None or not by_people:
        return difference
    margin = students_margin(by_people, tail)
    low, high = difference.interval
    largest = sum(weight for _, weight in gap if weight > 0)
    low = max(min(low, difference - margin), -largest)
    high = min(max(high, difference + margin), largest)
    return Estimate(difference, (low, high))


def with_seed_spread(difference: Estimate, by_seed: Sequence[float], tail: float = TAIL) -> Estimate:
    """Return the difference with an interval that also allows for how it varies between training seeds.

    `by_seed` has the difference for each seed. Student's margin for their mean is independent of the margin
    that is due to the choice of people, so the two add in squares. With under two seeds, nothing changes.
    """
    if len(by_seed) < 2:
        return difference
    standard_error = np.std(by_seed, ddof=1) / math.sqrt(len(by_seed))
    # Error rates are not normal over seeds, and the whole tail would let chance through a little too often.
    seed_margin = stdtrit(len(by_seed) - 1, 1 - tail / 2) * standard_error
    low, high = difference.interval
    low = difference - math.hypot(low - difference, seed_margin)
    high = difference + math.hypot(high - difference, seed_margin)
    return Estimate(difference, (max(low, -1), min(high, 1)))


def above_zero(gaps: Sequence[Gap], family: int, by_seed: Sequence[Sequence[float]] = ()) -> list[bool]:
    """Return whether each gap is significantly above zero, by Holm's method at 5%.

    `family` is the number of two-sided tests that share the 5%. `by_seed` has each gap's value for each
    training seed, or no values for a gap that depends on no seed.
    """

    def is_above_zero(index: int, tail: float) -> bool:
        difference = gap_estimate(gaps[index], tail)
        if difference is None:
            return False
        low, _ = with_seed_spread(difference, by_seed[index] if by_seed else (), tail).interval
        return low > 0

    # Each significant gap leaves fewer tests to share the 5%, so the others are tried again.
    undecided = set(range(len(gaps)))
    while undecided:
        tests_left = family - (len(gaps) - len(undecided))
        significant = {index for index in undecided if is_above_zero(index, TAIL / tests_left)}
        if not significant:
            break
        undecided -= significant
    return [index not in undecided for index in range(len(gaps))]
