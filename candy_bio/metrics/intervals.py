"""Confidence intervals for one error rate.

Conventions
-----------
An interval is a pair of fractions. `tail` is the chance that the true rate lies beyond either one of its
ends, so the default of 2.5% gives a 95% interval.

One person's trials tend to fail together. So people are the independent units, and a non-mated trial belongs
to both of its people. The *excess* measures that clustering: a count of errors has the binomial variance
times ``1 + excess``.

Method
------
An interval holds the true rates under which the observed count of errors would be in neither tail. The excess
is measured from the differences between people. A few errors show little of those differences, so until many
people have errors, strong clustering is assumed.

docs/reference/metrics.md states the method, and docs/evidence/statistics.md gives its measured coverage.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv, chdtri, expit, logit, ndtri, owens_t, stdtrit

from candy_bio.metrics.table.people import MAX_CLUSTERS

Interval = tuple[float, float]
PairCounts = NDArray[np.float64]
"""A symmetric table with a count for each pair of people. The diagonal has the trials within one person."""
OfRate = Callable[[Any], Any]
"""A function of a true rate, or of an array of them."""

TAIL = 0.025
_CLUSTERING_OF_PAIRS = 0.5
"""The share of non-mated scores' variance that is put down to people, until the errors show otherwise."""
_CLUSTERING_OF_ONE_PERSON = 0.8
"""That share for trials of one person, such as mated ones.

It is higher because a real hand that lay badly on one visit fails nearly all of its trials.
"""
_FEW_PEOPLE = 5
"""When this many people have errors, half of the assumed excess still stands."""
_ALMOST_ONE = 1 - 1e-9


class Tallies(NamedTuple):
    """The errors and the trials of each pair of people, as `People.tally` gives them."""

    errors: NDArray[Any]
    trials: NDArray[Any]
    people: int
    """The number of people. It exceeds the size of the tables if people were put into clusters."""
    repeats: int = 1
    """How often each trial was run. The interval is that of one average run."""


def binomial_interval(errors: int, trials: int, tail: float = TAIL) -> Interval:
    """Return Clopper and Pearson's exact interval, which takes the trials to be independent.

    If no trial or every trial is an error, the interval has only one free end, which gets both tails.
    """
    if errors in (0, trials):
        bound = (2 * tail) ** (1 / trials)
        return (bound, 1.0) if errors else (0.0, 1 - bound)
    successes = trials - errors
    low = betaincinv(errors, successes + 1, tail)
    high = betaincinv(errors + 1, successes, 1 - tail)
    return float(low), float(high)


def clustered_interval(tallies: Tallies, tail: float = TAIL) -> Interval:
    """Return the interval that allows for one person's trials failing together."""
    present = np.flatnonzero(tallies.trials.any(axis=1))
    errors = tallies.errors[present][:, present] / tallies.repeats
    trials = tallies.trials[present][:, present] / tallies.repeats
    error_count, trial_count = _total(errors), _total(trials)

    if 2 * error_count > trial_count:
        # The method suits rare events, and here the successes are the rarer ones.
        successes = tallies._replace(errors=tallies.trials - tallies.errors)
        low, high = clustered_interval(successes, tail)
        return 1 - high, 1 - low

    assumed_excess = _assumed_excess(trials, tallies.people)
    if not error_count:

        def chance_of_none(true_rate: Any) -> Any:
            return _chance_of_at_most(0, trial_count, true_rate, assumed_excess(true_rate))

        return 0.0, _rate_where(chance_of_none, 2 * tail, between=(0.01 / trial_count, _ALMOST_ONE))

    rate = error_count / trial_count
    assumed_here = float(assumed_excess(np.array(rate)))
    excess_below, excess_above = _excess_for_each_end(errors, trials, assumed_here, tail)
    greatest_excess = _greatest_excess(trials)

    def chance_of_fewer(true_rate: Any, excess: Any) -> Any:
        """The chance of fewer errors than were seen, plus half the chance of just as many (mid-p)."""
        counts = np.array([[error_count - 1], [error_count]])
        excess = np.minimum(excess, greatest_excess)
        return _chance_of_at_most(counts, trial_count, true_rate, excess).mean(axis=0)

    def chance_at_lower_rate(true_rate: Any) -> Any:
        return chance_of_fewer(true_rate, excess_below)

    def chance_at_higher_rate(true_rate: Any) -> Any:
        # Clustering weighs more at a higher rate, so the excess grows in step with the assumed one.
        growth = np.maximum(assumed_excess(true_rate) / assumed_here, 1) if assumed_here > 1e-9 else 1
        return chance_of_fewer(true_rate, excess_above * growth)

    low = _rate_where(chance_at_lower_rate, 1 - tail, between=(1e-4 / trial_count, rate))
    high = _rate_where(chance_at_higher_rate, tail, between=(rate, _ALMOST_ONE))
    return low, high


def students_margin(terms: Sequence[tuple[Tallies, float]], tail: float = TAIL) -> float:
    """Return the half-width of Student's interval over people, for a sum of rates with these weights.

    The rates must be of the same people. With only one person, the margin is infinite.
    """
    present = np.flatnonzero(np.any([tallies.trials.any(axis=1) for tallies, _ in terms], axis=0))
    if present.size < 2:
        return math.inf
    residuals = np.zeros((present.size, present.size))
    for tallies, weight in terms:
        errors = tallies.errors[present][:, present].astype(float)
        trials = tallies.trials[present][:, present].astype(float)
        rate = _total(errors) / _total(trials)
        residuals += weight * (errors - rate * trials) / _total(trials)
    return float(stdtrit(present.size - 1, 1 - tail)) * math.sqrt(_variance_between_people(residuals))


def _total(counts: PairCounts) -> float:
    """Return the sum over all pairs of people. The table holds each pair of different people twice."""
    return float(counts.sum() + counts.trace()) / 2


def _is_within_people(counts: PairCounts) -> bool:
    """Return whether each counted trial involves only one person, as a mated trial does."""
    return math.isclose(counts.trace(), _total(counts))


def _excess_for_each_end(
    errors: PairCounts, trials: PairCounts, assumed: float, tail: float
) -> tuple[float, float]:
    """Return the excess to use for the lower end of the interval, and for the upper end.

    A study that misses the few people who err most shows both too low a rate and too little clustering. So a
    part of the `assumed` excess is kept as an allowance. That part shrinks as more people have errors.
    """
    observed = _observed_excess(errors, trials, tail)
    people_with_errors = np.count_nonzero(errors.any(axis=1))
    independent_sources = people_with_errors if _is_within_people(errors) else people_with_errors / 2
    allowance = assumed / (1 + (independent_sources / _FEW_PEOPLE) ** 2)

    degrees_of_freedom = people_with_errors - 1
    if degrees_of_freedom > 1:
        # The allowance need not pass the upper confidence limit of the observed variance.
        limit = (1 + observed) * degrees_of_freedom / chdtri(degrees_of_freedom, 1 - TAIL) - 1
        allowance = min(allowance, limit)

    below = max(observed, allowance / 2)
    above = max(observed, min(assumed, 2 * observed + allowance))
    return below, above


def _greatest_excess(trials: PairCounts) -> float:
    """Return the excess if all the trials of each person, or of each separate pair, went the same way."""
    people, trial_count = len(trials), _total(trials)
    independent_units = people if _is_within_people(trials) else max(1, people // 2)
    return trial_count / min(trial_count, independent_units) - 1


def _observed_excess(errors: PairCounts, trials: PairCounts, tail: float) -> float:
    """Return the excess that the differences between these people show.

    It is widened by Student's factor, because a variance that is measured on few people is uncertain.
    """
    people, trial_count = len(trials), _total(trials)
    if people < 2:
        return 0.0
    rate = _total(errors) / trial_count
    variance = _variance_between_people(errors - rate * trials)
    binomial_variance = trial_count * rate * (1 - rate)
    students_factor = (stdtrit(people - 1, tail) / ndtri(tail)) ** 2
    return max(0.0, float(students_factor * (variance / binomial_variance - 1)))


def _variance_between_people(residuals: PairCounts) -> float:
    """Return the variance of a total, from how far each pair of people lies from its expected part of it."""
    people = len(residuals)
    within_people = np.square(residuals.diagonal()).sum()
    within_pairs = (np.square(residuals).sum() - within_people) / 2
    # The sum over people holds each pair's own square twice, so those come off once.
    by_person = np.square(residuals.sum(axis=1)).sum() - within_pairs
    return float(max(by_person, within_people + within_pairs) * people / (people - 1))


def _assumed_excess(trials: PairCounts, people: int) -> OfRate:
    """Return the excess as a function of the true rate, if scores are normal and cluster as assumed.

    The scores of two trials of the same people then have the assumed share as their correlation. Two trials
    that share one of their two people have half of it. The excess is the sum of the correlations of one
    trial's error with all the other errors, averaged over the trials.
    """
    cluster_size = _people_in_a_cluster(len(trials), people)
    of_one_person = trials.diagonal()
    of_two_people = trials - np.diag(of_one_person)

    same_person = _ordered_pairs(of_one_person, cluster_size)
    same_two_people = _ordered_pairs(of_two_people, cluster_size**2) / 2
    any_shared = _ordered_pairs(trials.sum(axis=1), cluster_size)
    one_shared = max(0.0, any_shared - same_person - 2 * same_two_people)
    all_shared = same_person + same_two_people
    trial_count = _total(trials)
    clustering = _CLUSTERING_OF_ONE_PERSON if _is_within_people(trials) else _CLUSTERING_OF_PAIRS

    def excess(rate: Any) -> Any:
        strong = all_shared / trial_count * _error_correlation(rate, clustering)
        weak = one_shared / trial_count * _error_correlation(rate, clustering / 2)
        return strong + weak

    return excess


def _people_in_a_cluster(clusters: int, people: int) -> float:
    """Return how many people with trials share one row of the tallies. It is 1 unless there are very many."""
    size = max(1.0, people / MAX_CLUSTERS)
    if size > 1 and clusters < MAX_CLUSTERS:
        # Some clusters have no trials, which shows that only some of the people took part.
        occupied = clusters / MAX_CLUSTERS
        taking_part = 1 - (1 - occupied) ** (1 / size)
        size *= taking_part / occupied
    return size


def _ordered_pairs(counts: NDArray[np.float64], owners: float) -> float:
    """Return how many ordered pairs of trials have the same owner, if `owners` share each count equally."""
    return (counts * np.maximum(counts / owners - 1, 0)).sum()


def _error_correlation(rate: Any, score_correlation: float) -> Any:
    """Return the correlation between the errors of two trials whose normal scores have this correlation."""
    slope = math.sqrt((1 - score_correlation) / (1 + score_correlation))
    only_the_first_errs = 2 * owens_t(ndtri(rate), slope)
    return np.maximum(1 - only_the_first_errs / (rate * (1 - rate)), 0)


def _chance_of_at_most(errors: Any, trials: float, rate: Any, excess: Any) -> Any:
    """Return the chance of at most this many errors, given the true rate and the excess.

    The count of errors is modelled best at a low rate, and the count of successes at a high rate. So the two
    answers are mixed by the rate.
    """
    from_errors = _count_distribution(errors, trials, rate, excess)
    from_successes = 1 - _count_distribution(trials - errors - 1, trials, 1 - rate, excess)
    return (1 - rate) * from_errors + rate * from_successes


def _count_distribution(count: Any, trials: float, rate: Any, excess: Any) -> Any:
    """Return the chance of at most `count` events, in the distribution that has the right mean and variance.

    That is a negative binomial if the variance exceeds the mean, and otherwise a binomial. The incomplete
    beta function gives both, and takes counts that are not whole numbers.
    """
    mean = trials * rate
    variance_to_mean = (1 + excess) * (1 - rate)
    size = mean / np.maximum(np.abs(variance_to_mean - 1), 1e-9)
    shape = np.where(variance_to_mean > 1, size, np.maximum(size - count, 1e-300))
    probability = np.minimum(variance_to_mean, 1 / variance_to_mean)
    return betainc(shape, count + 1, np.minimum(probability, _ALMOST_ONE))


def _rate_where(chance: OfRate, level: float, between: Interval) -> float:
    """Return the rate at which `chance` first falls to `level`, or the nearer limit if it never crosses it.

    It searches three ever finer grids, because importing scipy.optimize takes longer than most commands do.
    """
    low, high = between
    for _ in range(3):
        rates = expit(np.linspace(logit(low), logit(high), 12))
        chances = chance(rates)
        if chances[0] <= level:
            return low
        if chances.min() > level:
            return high
        after = int(np.argmax(chances <= level))
        low, high = rates[after - 1], rates[after]
    return float(np.interp(level, [chances[after], chances[after - 1]], [high, low]))
