"""Rates are counts. A score is accepted when it is `>=` the threshold, and NaN is no trial at all."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.intervals import TAIL, Interval, People, binomial_interval, clustered_interval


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
    errors: int
    trials: int
    interval: Interval | None = field(default=None, compare=False)
    """95%. Exact binomial unless one is given; None with no trials."""
    tallies: tuple[NDArray[Any], NDArray[Any]] | None = field(default=None, compare=False, repr=False)
    """Errors and trials for each pair of people."""

    def __post_init__(self) -> None:
        if self.interval is None and self.trials:
            object.__setattr__(self, "interval", self.interval_at(TAIL))

    @property
    def rate(self) -> float | None:
        """A fraction; None with no trials."""
        return self.errors / self.trials if self.trials else None

    def interval_at(self, tail: float) -> Interval:
        if self.tallies is None or self.errors in (0, self.trials):
            return binomial_interval(self.errors, self.trials, tail)
        return clustered_interval(self.tallies[0].astype(float), self.tallies[1].astype(float), tail)

    def to_json(self) -> dict[str, Any]:
        interval = list(self.interval) if self.interval else None
        return {"errors": self.errors, "trials": self.trials, "rate": self.rate, "interval": interval}

    def __str__(self) -> str:
        if not self.trials:
            return "n/a (0/0)"
        return f"{percent(self.rate)}% ({self.errors}/{self.trials}){_bracket(self.interval)}"


class Estimate(float):
    """A fraction worked out from several rates, with its 95% interval."""

    interval: Interval

    def __new__(cls, value: float, interval: Interval = (0.0, 1.0)) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.interval = (float(interval[0]), float(interval[1]))
        return estimate

    def __str__(self) -> str:
        return f"{percent(self)}%{_bracket(self.interval)}"


class Trials:
    """A set of trials, in which errors of several kinds can be counted."""

    def __init__(self, among: NDArray[np.bool_], people: People | None) -> None:
        self.among, self.people = among, people
        self.size = int(np.count_nonzero(among))
        self._tally = None if people is None else _compact(people.tally(among))

    def rate(self, wrong: NDArray[np.bool_]) -> Rate:
        wrong = wrong & self.among
        errors = int(np.count_nonzero(wrong))
        if self.people is None or self._tally is None or errors in (0, self.size):
            return Rate(errors, self.size)
        return Rate(errors, self.size, tallies=(_compact(self.people.tally(wrong)), self._tally))


def _compact(tally: NDArray[np.float64]) -> NDArray[Any]:
    return tally.astype(np.min_scalar_type(int(tally.max())))


def combine(rates: Sequence[Rate], weights: Sequence[float]) -> Estimate | None:
    """A weighted sum of rates. Its interval comes from theirs, and from how they vary together by person."""
    if not all(rate.trials for rate in rates):
        return None
    terms = np.array([weight * (rate.rate or 0.0) for rate, weight in zip(rates, weights, strict=True)])
    ends = np.sort(np.array([rate.interval for rate in rates]) * np.array(weights)[:, None], axis=1)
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
    """The mean of two rates: HTER from FMR and FNMR, or ACER from APCER and BPCER."""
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


def as_scores(scores: ArrayLike) -> NDArray[np.float64]:
    try:
        return np.asarray(scores, dtype=np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"scores must be numbers: {error}") from None


def moderate(scores: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Where arithmetic is safe: not NaN, not infinite, and not the largest float standing in for infinity."""
    return np.abs(scores) < 1e100


def _share(scores: ArrayLike, threshold: float, people: People | None, *, accepted: bool) -> Rate:
    values = as_scores(scores)
    if math.isnan(threshold):
        raise InputError("the threshold is NaN; it must be a number")
    if people is not None and people.cells.size != values.size:
        raise InputError(
            f"there are {values.size} scores but people for {people.cells.size}; give one for each"
        )
    return Trials(~np.isnan(values), people).rate((values >= threshold) == accepted)


def false_match_rate(non_mated: ArrayLike, *, threshold: float, people: People | None = None) -> Rate:
    """Share of non-mated comparisons that are accepted. On one species' PAD scores, its APCER."""
    return _share(non_mated, threshold, people, accepted=True)


def false_non_match_rate(mated: ArrayLike, *, threshold: float, people: People | None = None) -> Rate:
    """Share of mated comparisons that are rejected. On bona fide PAD scores, the BPCER."""
    return _share(mated, threshold, people, accepted=False)
