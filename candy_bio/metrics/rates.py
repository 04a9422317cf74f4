"""Error rates at a given threshold.

Conventions
-----------
A `Rate` is a count of errors and a count of trials. Its fraction and its 95% interval follow from those.
An `Estimate` is a figure that is worked out from several rates, such as their mean, and has an interval too.

A score is accepted when it is at or above the threshold. The functions on arrays leave out scores of NaN.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.intervals import TAIL, Interval, Tallies, binomial_interval, clustered_interval
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.arrays import as_scores
from candy_bio.metrics.table.people import People, accepted_at


def percent(fraction: float | None) -> str:
    """Return a fraction as a percentage, without the percent sign.

    It has two decimals. A value within 0.1 of 0 or 100 gets more, so that it is not mistaken for either.
    """
    if fraction is None:
        return "n/a"
    distance_to_an_end = 100 * min(abs(fraction), abs(1 - fraction))
    decimals = 2
    if 1e-9 < distance_to_an_end < 0.1:
        decimals = min(8, 1 - math.floor(math.log10(distance_to_an_end)))
    return f"{100 * fraction:.{decimals}f}"


def bracketed(interval: Interval | None) -> str:
    """Return the text that follows a figure, such as " [3.52, 15.16]"."""
    return f" [{percent(interval[0])}, {percent(interval[1])}]" if interval else ""


@dataclass(frozen=True)
class Rate:
    """An error rate, as a count of errors among trials.

    Parameters
    ----------
    errors, trials : int
        How many trials went wrong, and how many were counted.
    interval : (float, float), optional
        The 95% interval, in fractions. By default it comes from the counts. With no trials it is None.
    tallies : Tallies, optional
        The errors and trials of each pair of people, so that the interval can allow for errors that
        cluster by person. Without them the interval is binomial.

    Examples
    --------
    >>> print(Rate(8, 100))
    8.00% (8/100) [3.52, 15.16]
    """

    errors: int
    trials: int
    interval: Interval | None = field(default=None, compare=False)
    tallies: Tallies | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.interval is None and self.trials:
            object.__setattr__(self, "interval", self.interval_at(TAIL))

    @property
    def rate(self) -> float | None:
        """The share of the trials that are errors, or None if there are no trials."""
        return self.errors / self.trials if self.trials else None

    def interval_at(self, tail: float) -> Interval:
        """Return the interval that leaves this chance beyond each of its ends."""
        if self.tallies is None:
            return binomial_interval(self.errors, self.trials, tail)
        return clustered_interval(self.tallies, tail)

    def to_json(self) -> dict[str, Any]:
        """Return the counts, the rate and the interval as plain values."""
        interval = list(self.interval) if self.interval else None
        return {"errors": self.errors, "trials": self.trials, "rate": self.rate, "interval": interval}

    def __str__(self) -> str:
        if not self.trials:
            return "n/a (0/0)"
        return f"{percent(self.rate)}% ({self.errors}/{self.trials}){bracketed(self.interval)}"


class Estimate(float):
    """A fraction worked out from several rates. It is a float that also has an `interval`.

    Parameters
    ----------
    value : float
        The fraction itself.
    interval : (float, float)
        The 95% interval, in fractions.
    """

    interval: Interval

    def __new__(cls, value: float, interval: Interval = (0.0, 1.0)) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.interval = (float(interval[0]), float(interval[1]))
        return estimate

    def __str__(self) -> str:
        return f"{percent(self)}%{bracketed(self.interval)}"


class ErrorCounter:
    """A fixed set of trials, among which errors of several kinds can be counted.

    `among` marks the rows that are trials, and `people` says who is in each row. The trials of each pair of
    people are tallied once, however many rates are then asked for.
    """

    def __init__(self, among: NDArray[np.bool_], people: People | None) -> None:
        self.among = among
        self.people = people
        self.size = int(np.count_nonzero(among))
        self._trial_tally = None if people is None else _in_smallest_type(people.tally(among))

    def rate(self, wrong: NDArray[np.bool_]) -> Rate:
        """Return the share of the trials that `wrong` marks."""
        errors = wrong & self.among
        error_tally = None if self.people is None else self.people.tally(errors)
        return self._rate_of(int(np.count_nonzero(errors)), error_tally)

    def rates_at(
        self, scores: NDArray[np.floating], thresholds: Sequence[float], *, accepted: bool
    ) -> list[Rate]:
        """Return the share of the trials that each of the rising thresholds accepts, or else rejects."""
        counts, tallies = accepted_at(scores, self.among, thresholds, self.people)
        if not accepted:
            counts = [self.size - count for count in counts]
            if self._trial_tally is not None:
                tallies = [self._trial_tally - tally for tally in tallies]
        return [self._rate_of(count, tally) for count, tally in zip(counts, tallies, strict=True)]

    def _rate_of(self, errors: int, error_tally: Any) -> Rate:
        """Return the rate of these errors. Their tally may be a plain 0 if there are none."""
        trial_tally = self._trial_tally
        if self.people is None or trial_tally is None or not self.size:
            return Rate(errors, self.size)
        error_tally = np.broadcast_to(error_tally, trial_tally.shape).astype(trial_tally.dtype)
        tallies = Tallies(error_tally, trial_tally, self.people.count, self.people.repeats)
        return Rate(errors, self.size, tallies=tallies)


def _in_smallest_type(tally: NDArray[np.int64]) -> NDArray[Any]:
    """Return the tally in the smallest integer type that holds it, since every rate keeps its tallies."""
    return tally.astype(np.min_scalar_type(int(tally.max())))


class Errors(NamedTuple):
    """The rows of a table that a rate counts (`among`), and the rows that were decided wrongly."""

    table: ScoreTable
    among: NDArray[np.bool_]
    wrong: NDArray[np.bool_]

    def rate(self) -> Rate:
        """Return the share of the counted rows that are wrong."""
        return ErrorCounter(self.among, self.table.people_in(self.among)).rate(self.wrong)


def combine(rates: Sequence[Rate], weights: Sequence[float], tail: float = TAIL) -> Estimate | None:
    """Return a weighted sum of rates with its interval, or None if any rate has no trials.

    The distances from the terms to the ends of their own intervals add as standard deviations do.
    """
    if not all(rate.trials for rate in rates):
        return None
    terms = np.array(weights) * [rate.errors / rate.trials for rate in rates]
    total = terms.sum()
    intervals = [rate.interval if tail == TAIL else rate.interval_at(tail) for rate in rates]
    # A negative weight swaps the ends of its term.
    lows, highs = np.sort(np.array(intervals) * np.array(weights)[:, None], axis=1).T

    # A correlation may widen the interval but never narrow it: among few people, it is mostly chance.
    signs = np.sign(weights)
    correlation = np.maximum(_correlation(rates) * np.outer(signs, signs), 0)
    below = math.sqrt((lows - terms) @ correlation @ (lows - terms))
    above = math.sqrt((highs - terms) @ correlation @ (highs - terms))
    return Estimate(total, (max(total - below, lows.sum()), total + above))


def _correlation(rates: Sequence[Rate]) -> NDArray[np.float64]:
    """Return the matrix of how the rates vary together from person to person. It is 0 where unknown."""
    residuals = {}
    for index, rate in enumerate(rates):
        if rate.tallies is not None:
            expected_errors = rate.errors / rate.trials * rate.tallies.trials.sum(axis=1)
            residuals[index] = rate.tallies.errors.sum(axis=1) - expected_errors

    correlation = np.eye(len(rates))
    for (row, first), (column, second) in permutations(residuals.items(), 2):
        squared_norms = (first @ first) * (second @ second)
        if first.shape == second.shape and squared_norms > 1e-12:
            correlation[row, column] = first @ second / math.sqrt(squared_norms)
    return correlation


def half_total(first: Rate, second: Rate) -> Estimate | None:
    """Return the mean of two rates, such as the half total error rate (HTER) of FMR and FNMR.

    For an attack detector, the mean of APCER and BPCER is the average classification error rate (ACER).

    Parameters
    ----------
    first, second : Rate
        The two error rates.

    Returns
    -------
    Estimate or None
        None if either rate has no trials.
    """
    return combine([first, second], [0.5, 0.5])


def worst(rates: Iterable[Rate]) -> Rate:
    """Return the highest rate, with an interval for the highest true rate, whichever rate that belongs to."""
    measured = [rate for rate in rates if rate.trials]
    if len(measured) < 2:
        return measured[0] if measured else Rate(0, 0)
    highest = max(measured, key=lambda rate: (rate.rate, rate.trials))
    highest_value = highest.errors / highest.trials
    contenders = [rate for rate in measured if rate.interval and rate.interval[1] >= highest_value]

    # The highest of several is probably high by luck, so they share the chance of too high a lower end.
    tail = min(TAIL, 2 * TAIL / len(contenders))
    low = max(rate.interval_at(tail)[0] for rate in contenders)
    high = max(rate.interval[1] for rate in contenders if rate.interval)
    return replace(highest, interval=(low, high))


def _share(scores: ArrayLike, threshold: float, people: People | None, *, accepted: bool) -> Rate:
    """Return the share of the scores that the threshold accepts, or else rejects. NaN is left out."""
    values = as_scores(scores)
    if math.isnan(threshold):
        raise InputError("the threshold is NaN; it must be a number")
    if people is not None and people.cells.size != values.size:
        raise InputError(
            f"there are {values.size} scores, but people names {people.cells.size} trials; "
            "name the people of every score"
        )
    is_accepted = values >= threshold
    trials = ErrorCounter(~np.isnan(values), people)
    return trials.rate(is_accepted if accepted else ~is_accepted)


def false_match_rate(non_mated: ArrayLike, *, threshold: float, people: People | None = None) -> Rate:
    """Return the false match rate (FMR): the share of non-mated comparisons that are accepted.

    Parameters
    ----------
    non_mated : (N,) array of float
        Similarity scores. NaN is a failed comparison, and is left out.
    threshold : float
        A score at or above it is accepted.
    people : People, optional
        The two people in each comparison. Without them the interval is binomial.

    Examples
    --------
    >>> false_match_rate([0.2, 0.5], threshold=0.5).rate
    0.5
    """
    return _share(non_mated, threshold, people, accepted=True)


def false_non_match_rate(mated: ArrayLike, *, threshold: float, people: People | None = None) -> Rate:
    """Return the false non-match rate (FNMR): the share of mated comparisons that are rejected.

    Parameters
    ----------
    mated : (N,) array of float
        Similarity scores. NaN is a failed comparison, and is left out.
    threshold : float
        A score at or above it is accepted.
    people : People, optional
        The person in each comparison. Without them the interval is binomial.

    Examples
    --------
    >>> false_non_match_rate([0.2, 0.5, 0.7, 0.9], threshold=0.5).rate
    0.25
    """
    return _share(mated, threshold, people, accepted=False)


def apcer(
    attacks: ArrayLike | Mapping[str, ArrayLike],
    species: ArrayLike | None = None,
    *,
    threshold: float,
    people: People | None = None,
) -> Rate:
    """Return the attack presentation classification error rate (APCER) of the worst species.

    A species' APCER is the share of its attacks that are classed as bona fide.

    Parameters
    ----------
    attacks : (N,) array of float, or a mapping from each species to such an array
        A detector's scores, where higher is bona fide. NaN is no response, and is left out.
    species : (N,) array, optional
        Each attack's species. Without it, an array of attacks is one species.
    threshold : float
        A score at or above it is classed as bona fide.
    people : People, optional
        The person whom each attack copies. Without them the interval is binomial.

    Examples
    --------
    >>> apcer({"print": [0.1, 0.2, 0.3], "glove": [0.2, 0.9]}, threshold=0.5).rate
    0.5
    """
    if isinstance(attacks, Mapping):
        each_species = [as_scores(scores) for scores in attacks.values()]
        sizes = [scores.size for scores in each_species]
        species = np.repeat(range(len(sizes)), sizes)
        attacks = np.concatenate([[], *each_species])
    scores = as_scores(attacks)
    pooled = _share(scores, threshold, people, accepted=True)  # this also checks the arguments
    if species is None:
        return pooled

    names = np.asarray(species).astype(str).ravel()
    if names.size != scores.size:
        raise InputError(f"there are {scores.size} scores but {names.size} species; give one for each score")
    rates = []
    for name in np.unique(names):
        rows = names == name
        own_people = None if people is None else people[rows]
        rates.append(_share(scores[rows], threshold, own_people, accepted=True))
    return worst(rates)


def bpcer(bona_fide: ArrayLike, *, threshold: float, people: People | None = None) -> Rate:
    """Return the bona fide presentation classification error rate (BPCER).

    It is the share of bona fide presentations that are classed as attacks.

    Parameters
    ----------
    bona_fide : (N,) array of float
        A detector's scores, where higher is bona fide. NaN is no response, and is left out.
    threshold : float
        A score at or above it is classed as bona fide.
    people : People, optional
        The person in each presentation. Without them the interval is binomial.

    Examples
    --------
    >>> bpcer([0.4, 0.9], threshold=0.5).rate
    0.5
    """
    return _share(bona_fide, threshold, people, accepted=False)
