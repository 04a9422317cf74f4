"""Rates are counts. A score is accepted when it is `>=` the threshold, and NaN is no trial at all."""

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
    """Two decimals, or as many as keep a rate from reading as 0 or 100 when it is not."""
    if fraction is None:
        return "n/a"
    nearest = 100 * min(abs(fraction), abs(1 - fraction))
    decimals = min(8, 1 - math.floor(math.log10(nearest))) if 1e-9 < nearest < 0.1 else 2
    return f"{100 * fraction:.{decimals}f}"


def _bracket(interval: Interval | None) -> str:
    return f" [{percent(interval[0])}, {percent(interval[1])}]" if interval else ""


@dataclass(frozen=True)
class Rate:
    """An error rate, as a count.

    Parameters
    ----------
    errors, trials : int
    interval : (float, float), optional
        The 95% interval, in fractions. By default the exact binomial one; None with no trials.
    tallies : Tallies, optional
        The errors and trials of each pair of people, for an interval that allows for clustering.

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
        """A fraction; None with no trials."""
        return self.errors / self.trials if self.trials else None

    def interval_at(self, tail: float) -> Interval:
        if self.tallies is None:
            return binomial_interval(self.errors, self.trials, tail)
        return clustered_interval(self.tallies, tail)

    def to_json(self) -> dict[str, Any]:
        interval = list(self.interval) if self.interval else None
        return {"errors": self.errors, "trials": self.trials, "rate": self.rate, "interval": interval}

    def __str__(self) -> str:
        if not self.trials:
            return "n/a (0/0)"
        return f"{percent(self.rate)}% ({self.errors}/{self.trials}){_bracket(self.interval)}"


class Estimate(float):
    """A fraction worked out from several rates. It is a float that also has an `interval`.

    Parameters
    ----------
    value : float
    interval : (float, float)
        The 95% interval, in fractions.
    """

    interval: Interval

    def __new__(cls, value: float, interval: Interval = (0.0, 1.0)) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.interval = (float(interval[0]), float(interval[1]))
        return estimate

    def __str__(self) -> str:
        return f"{percent(self)}%{_bracket(self.interval)}"


class ErrorCounter:
    """A set of trials, in which errors of several kinds can be counted."""

    def __init__(self, among: NDArray[np.bool_], people: People | None) -> None:
        self.among, self.people = among, people
        self.size = int(np.count_nonzero(among))
        self._tally = None if people is None else _compact(people.tally(among))

    def rate(self, wrong: NDArray[np.bool_]) -> Rate:
        wrong = wrong & self.among
        return self._counted(int(np.count_nonzero(wrong)), self.people and self.people.tally(wrong))

    def rates_at(self, scores: NDArray[np.floating], cuts: Sequence[float], *, accepted: bool) -> list[Rate]:
        """At each of the rising `cuts`, the share of the trials that are accepted, or that are not."""
        counts, tallies = accepted_at(scores, self.among, cuts, self.people)
        if not accepted:
            counts = [self.size - count for count in counts]
            tallies = [0 if self._tally is None else self._tally - tally for tally in tallies]
        return list(map(self._counted, counts, tallies))

    def _counted(self, errors: int, tally: Any) -> Rate:
        if self.people is None or self._tally is None or not self.size:
            return Rate(errors, self.size)
        tally = np.broadcast_to(tally, self._tally.shape).astype(self._tally.dtype)
        tallies = Tallies(tally, self._tally, self.people.count, self.people.repeats)
        return Rate(errors, self.size, tallies=tallies)


class Errors(NamedTuple):
    """The rows of a table that a rate counts, and the rows that went wrong."""

    table: ScoreTable
    among: NDArray[np.bool_]
    wrong: NDArray[np.bool_]

    def rate(self) -> Rate:
        return ErrorCounter(self.among, self.table.people).rate(self.wrong)


def _compact(tally: NDArray[np.int64]) -> NDArray[Any]:
    return tally.astype(np.min_scalar_type(int(tally.max())))


def combine(rates: Sequence[Rate], weights: Sequence[float], tail: float = TAIL) -> Estimate | None:
    """A weighted sum of rates. Its interval comes from theirs, and from how they vary together by person."""
    if not all(rate.trials for rate in rates):
        return None
    terms = np.array([weight * (rate.rate or 0.0) for rate, weight in zip(rates, weights, strict=True)])
    intervals = [rate.interval if tail == TAIL else rate.interval_at(tail) for rate in rates]
    ends = np.sort(np.array(intervals) * np.array(weights)[:, None], axis=1)
    # A correlation may widen the interval but never narrow it: among few people, it is mostly chance.
    correlation = np.maximum(_correlation(rates) * np.outer(np.sign(weights), np.sign(weights)), 0)
    below, above = (math.sqrt(gap @ correlation @ gap) for gap in (ends - terms[:, None]).T)
    return Estimate(terms.sum(), (max(terms.sum() - below, ends[:, 0].sum()), terms.sum() + above))


def _correlation(rates: Sequence[Rate]) -> NDArray[np.float64]:
    influence = {
        index: rate.tallies[0].sum(axis=1) - rate.errors / rate.trials * rate.tallies[1].sum(axis=1)
        for index, rate in enumerate(rates)
        if rate.tallies is not None
    }
    correlation = np.eye(len(rates))
    for (i, first), (j, second) in permutations(influence.items(), 2):
        if first.shape == second.shape and (norm := (first @ first) * (second @ second)) > 1e-12:
            correlation[i, j] = first @ second / math.sqrt(norm)
    return correlation


def half_total(first: Rate, second: Rate) -> Estimate | None:
    """The mean of two rates: HTER from FMR and FNMR, or ACER from APCER and BPCER.

    Parameters
    ----------
    first, second : Rate

    Returns
    -------
    Estimate or None
        None if either rate has no trials.
    """
    return combine([first, second], [0.5, 0.5])


def worst(rates: Iterable[Rate]) -> Rate:
    """The highest rate. Its interval is for the highest true rate, whichever of them that is."""
    measured = [rate for rate in rates if rate.trials]
    if len(measured) < 2:
        return measured[0] if measured else Rate(0, 0)
    highest = max(measured, key=lambda rate: (rate.rate, rate.trials))
    top = highest.errors / highest.trials
    contenders = [(rate, rate.interval[1]) for rate in measured if rate.interval and rate.interval[1] >= top]
    # The highest of several is likely a lucky one, so they share the chance of too high a lower end.
    tail = min(TAIL, 2 * TAIL / len(contenders))
    low = max(rate.interval_at(tail)[0] for rate, _ in contenders)
    return replace(highest, interval=(low, max(high for _, high in contenders)))


def _share(scores: ArrayLike, threshold: float, people: People | None, *, accepted: bool) -> Rate:
    values = as_scores(scores)
    if math.isnan(threshold):
        raise InputError("the threshold is NaN; it must be a number")
    if people is not None and people.cells.size != values.size:
        raise InputError(
            f"there are {values.size} scores but people for {people.cells.size}; give one for each"
        )
    return ErrorCounter(~np.isnan(values), people).rate((values >= threshold) == accepted)


def false_match_rate(non_mated: ArrayLike, *, threshold: float, people: People | None = None) -> Rate:
    """Share of non-mated comparisons that are accepted.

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
    """Share of mated comparisons that are rejected.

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
    """Share of attacks that are classed as bona fide, for the species that succeeds most.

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
        parts = [as_scores(scores) for scores in attacks.values()]
        attacks, species = np.concatenate([[], *parts]), np.repeat(range(len(parts)), list(map(len, parts)))
    scores, pooled = as_scores(attacks), _share(attacks, threshold, people, accepted=True)
    if species is None:
        return pooled
    if (names := np.asarray(species).astype(str).ravel()).size != scores.size:
        raise InputError(f"there are {scores.size} scores but {names.size} species; give one for each")
    groups = (names == name for name in np.unique(names))
    return worst(_share(scores[rows], threshold, people and people[rows], accepted=True) for rows in groups)


def bpcer(bona_fide: ArrayLike, *, threshold: float, people: People | None = None) -> Rate:
    """Share of bona fide presentations that are classed as attacks.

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
