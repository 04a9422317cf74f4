"""95% intervals for an error rate whose errors cluster by person.

People are the independent units, and a non-mated trial belongs to both of its people. An interval holds the
true rates under which the count of errors would be in neither tail. How far that count varies comes from the
spread between people; a few errors show little of that spread, so until there are many, strong clustering is
assumed. docs/reference/metrics.md has the method and its measured coverage.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv, chdtri, expit, logit, ndtri, owens_t, stdtrit

from candy_bio.metrics.table.people import MAX_CLUSTERS

Interval = tuple[float, float]
TAIL = 0.025
ASSUMED_CLUSTERING = 0.5
"""The share of the scores' variance that is taken to belong to people, until the errors show otherwise."""
_FEW_PEOPLE = 5
"""With errors by this many people, half of the assumed excess variance still stands."""


class Tallies(NamedTuple):
    """The errors and the trials of each pair of people, as `People.tally` gives them."""

    errors: NDArray[Any]
    trials: NDArray[Any]
    people: int
    repeats: int = 1


def binomial_interval(errors: int, trials: int, tail: float = TAIL) -> Interval:
    """Clopper and Pearson's exact interval; with no errors, or nothing else, the one-sided bound."""
    if errors in (0, trials):
        bound = (2 * tail) ** (1 / trials)
        return (bound, 1.0) if errors else (0.0, 1 - bound)
    right = trials - errors
    return float(betaincinv(errors, right + 1, tail)), float(betaincinv(errors + 1, right, 1 - tail))


def clustered_interval(tallies: Tallies, tail: float = TAIL) -> Interval:
    """The interval that allows for one person's trials failing together."""
    present = np.flatnonzero(tallies.trials.any(axis=1))
    errors, trials = (tally[present][:, present] / tallies.repeats for tally in tallies[:2])
    count, total = _total(errors), _total(trials)
    if 2 * count > total:
        low, high = clustered_interval(tallies._replace(errors=tallies.trials - tallies.errors), tail)
        return 1 - high, 1 - low
    rate, assumed = count / total, _assumed_excess(trials, tallies.people)
    if not count:
        return 0.0, _crossing(lambda p: _at_most(0, total, p, assumed(p)), 0.01 / total, 1 - 1e-9, 2 * tail)

    erring = np.count_nonzero(errors.any(axis=1)) / (1 if math.isclose(errors.trace(), count) else 2)
    observed, at_rate = _observed_excess(errors, trials, tail), float(assumed(np.array(rate)))
    # A study that misses the few people who err most shows both too low a rate and too little spread.
    doubt = at_rate / (1 + (erring / _FEW_PEOPLE) ** 2)
    if (freedom := np.count_nonzero(errors.any(axis=1)) - 1) > 1:  # unless many errors rule that out
        doubt = min(doubt, (1 + observed) * freedom / chdtri(freedom, 1 - TAIL) - 1)
    above = max(observed, min(at_rate, 2 * observed + doubt))
    below = max(observed, doubt / 2)
    most = (
        total / min(total, len(trials) if math.isclose(trials.trace(), total) else max(1, len(trials) // 2))
        - 1
    )

    def chance(true: Any, excess: Any) -> Any:
        """Of fewer errors than were seen, with half the chance of as many."""
        counts = np.array([[count - 1], [count]])
        return _at_most(counts, total, true, np.minimum(excess, most)).mean(axis=0)

    def grown(true: Any) -> Any:
        """Clustering weighs more at a higher rate, so the excess grows as the assumed one does."""
        return above * np.maximum(assumed(true) / at_rate, 1) if at_rate > 1e-9 else above

    return (
        _crossing(lambda true: chance(true, below), 1e-4 / total, rate, 1 - tail),
        _crossing(lambda true: chance(true, grown(true)), rate, 1 - 1e-9, tail),
    )


def _total(tally: NDArray[np.float64]) -> float:
    return float(tally.sum() + tally.trace()) / 2


def _observed_excess(errors: NDArray[np.float64], trials: NDArray[np.float64], tail: float) -> float:
    """How far the error count's variance exceeds the binomial one, as a multiple of that.

    Summing over people counts each pair twice, so the pairs come off once. Student's factor allows for
    measuring a variance on few people.
    """
    people, total = len(trials), _total(trials)
    if people < 2:
        return 0.0
    rate = _total(errors) / total
    residuals = errors - rate * trials
    own = np.square(residuals.diagonal()).sum()
    pairs = (np.square(residuals).sum() - own) / 2
    variance = max(np.square(residuals.sum(axis=1)).sum() - pairs, own + pairs) * people / (people - 1)
    student = (stdtrit(people - 1, tail) / ndtri(tail)) ** 2
    return max(0.0, float(student * (variance / (total * rate * (1 - rate)) - 1)))


def _assumed_excess(trials: NDArray[np.float64], people: int) -> Callable[[Any], Any]:
    """The excess variance at any true rate, were scores normal with `ASSUMED_CLUSTERING`.

    Two trials of the same people then have that correlation, and two that share one person half of it.
    """
    crowd, total = max(1.0, people / MAX_CLUSTERS), _total(trials)
    if crowd > 1 and len(trials) < MAX_CLUSTERS:  # empty clusters show that only some people took part
        share = len(trials) / MAX_CLUSTERS
        crowd *= (1 - (1 - share) ** (1 / crowd)) / share
    own, paired = trials.diagonal(), trials - np.diag(trials.diagonal())
    same_person = (own * np.maximum(own / crowd - 1, 0)).sum()
    same_pair = (paired * np.maximum(paired / crowd**2 - 1, 0)).sum() / 2
    each = trials.sum(axis=1)
    one_shared = max(0.0, (each * np.maximum(each / crowd - 1, 0)).sum() - same_person - 2 * same_pair)
    shares = ((same_person + same_pair, ASSUMED_CLUSTERING), (one_shared, ASSUMED_CLUSTERING / 2))

    def excess(rate: Any) -> Any:
        return sum(pairs / total * _error_correlation(rate, share) for pairs, share in shares)

    return excess


def _error_correlation(rate: Any, correlation: float) -> Any:
    """Between the errors of two trials whose normal scores have this correlation."""
    apart = 2 * owens_t(ndtri(rate), math.sqrt((1 - correlation) / (1 + correlation)))
    return np.maximum(1 - apart / (rate * (1 - rate)), 0)


def _at_most(count: Any, total: float, rate: Any, excess: Any) -> Any:
    """The chance of at most `count` errors, given the true rate and the excess variance.

    The count is binomial or negative binomial, whichever has that mean and variance. So is the count of
    right answers, which describes a high rate better; the two are mixed by the rate.
    """

    def chance(limit: Any, share: Any) -> Any:
        mean, ratio = total * share, (1 + excess) * (1 - share)
        size = mean / np.maximum(np.abs(ratio - 1), 1e-9)
        first = np.where(ratio > 1, size, np.maximum(size - limit, 1e-300))
        return betainc(first, limit + 1, np.minimum(np.minimum(ratio, 1 / ratio), 1 - 1e-9))

    return (1 - rate) * chance(count, rate) + rate * (1 - chance(total - count - 1, 1 - rate))


def _crossing(chance: Callable[[Any], Any], low: float, high: float, level: float) -> float:
    """The rate between `low` and `high` at which `chance` first falls to `level`."""
    for _ in range(3):  # scipy.optimize would take longer to import than a command takes
        rates = expit(np.linspace(logit(low), logit(high), 12))
        chances = chance(rates)
        if chances[0] <= level or chances.min() > level:
            return low if chances[0] <= level else high
        place = int(np.argmax(chances <= level))
        low, high = rates[place - 1 : place + 1]
    return float(np.interp(level, chances[[place, place - 1]], [high, low]))
