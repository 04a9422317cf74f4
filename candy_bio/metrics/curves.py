"""Figures over all thresholds. Mated (or bona fide) scores come first; NaN is left out, infinities stay."""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.metrics.rates import ErrorCounter, Estimate, Rate
from candy_bio.metrics.table import MATED, ScoreTable
from candy_bio.metrics.table.classes import Classes, Curve, arcsine
from candy_bio.metrics.thresholds import equal_error_threshold

_ANGLES = np.linspace(0, np.pi / 2, 9)
"""The ways in which two rates may share a move."""


def det_curve(mated: ArrayLike, non_mated: ArrayLike) -> Curve:
    """The exact curve. A ROC is `fmr` against `1 - fnmr`.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.
    """
    return Classes(mated, non_mated).curve()


def auc(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """The chance that a mated score beats a non-mated one, a tie counting half.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.

    Examples
    --------
    >>> auc([0.9, 0.4], [0.1, 0.5])
    0.75
    """
    return Classes(mated, non_mated).auc()


def d_prime(mated: ArrayLike, non_mated: ArrayLike) -> float | None:
    """The distance between the means in pooled standard deviations; None if there is no finite one.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.
    """
    return Classes(mated, non_mated).d_prime()


def cllr(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """The cost in bits of reading the scores as natural log-likelihood ratios.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.
    """
    return Classes(mated, non_mated).cllr()


def min_cllr(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """`cllr` after the best monotone calibration.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.
    """
    return Classes(mated, non_mated).min_cllr()


def rates_at(table: ScoreTable, thresholds: list[float]) -> list[tuple[Rate, Rate]]:
    """FMR and FNMR (for PAD, pooled APCER and BPCER) at each of the rising thresholds."""
    accepts = _errors_at(table, table.negative, thresholds)
    rejects = _errors_at(table, MATED, thresholds)
    return list(zip(accepts, rejects, strict=True))


def _errors_at(table: ScoreTable, kind: int, thresholds: list[float]) -> list[Rate]:
    trials = ErrorCounter(table.rows_of(kind, scored=True), table.people)
    return trials.rates_at(table.scores, thresholds, accepted=kind != MATED)


def equal_error_rate(table: ScoreTable) -> Estimate:
    """The EER with its interval.

    Each end of the interval is where FMR and FNMR would cross, were they moved towards that end of their own
    intervals. Both are unlikely to be far out at once, so they share the move as a cosine and a sine do, and
    the share that takes the crossing furthest counts. Each step keeps order: where both rates and their ends
    are higher, so is the result.
    """
    classes = table.classes
    false_matches, false_non_matches = classes.counts(equal_error_threshold(classes))
    value = (false_matches / classes.non_mated.size + false_non_matches / classes.mated.size) / 2
    fmr_ends = _IntervalEnds.near(table, table.negative, false_matches)
    fnmr_ends = _IntervalEnds.near(table, MATED, false_non_matches)

    # Only the corners of the curve near the crossing can matter, which saves time with many scores.
    fmr, fnmr = classes.curve()
    first = bisect_left(
        range(fmr.size), True, key=lambda at: fnmr_ends.high(fnmr[at]) >= fmr_ends.low(fmr[at])
    )
    last = bisect_left(range(fmr.size), True, key=lambda at: fnmr_ends.low(fnmr[at]) > fmr_ends.high(fmr[at]))
    near = slice(max(first - 1, 0), last + 1)
    fmr, fnmr = fmr[near], fnmr[near]

    def moved(rates: NDArray[np.float64], ends: NDArray[np.float64], shares: NDArray[np.float64]) -> Any:
        return arcsine(rates) + shares[:, None] * (ends - arcsine(rates))

    shares, other_shares = np.cos(_ANGLES), np.sin(_ANGLES)
    lowered = np.minimum(
        moved(fmr, fmr_ends.low(fmr), shares), moved(fnmr, fnmr_ends.low(fnmr), other_shares)
    )
    raised = np.maximum(
        moved(fmr, fmr_ends.high(fmr), shares), moved(fnmr, fnmr_ends.high(fnmr), other_shares)
    )
    low = np.sin(lowered.max(axis=1).min()) ** 2
    high = np.sin(raised.min(axis=1).max()) ** 2
    return Estimate(value, (min(value, low), max(value, high)))


class _IntervalEnds(NamedTuple):
    """The ends of one error rate's interval along the curve, on the arcsine scale.

    They are worked out at a few thresholds, and interpolated between those.
    """

    rates: NDArray[np.float64]
    lows: NDArray[np.float64]
    highs: NDArray[np.float64]

    @classmethod
    def near(cls, table: ScoreTable, kind: int, errors: int) -> "_IntervalEnds":
        """From thresholds at which the class has about this many errors, and one at which it has none."""
        scores = table.classes.mated if kind == MATED else table.classes.non_mated
        ladder = np.r_[1, 2, 4 ** np.arange(1, 16)]
        counts = ladder[(errors / 16 < ladder) & (ladder <= 16 * errors + 4) & (ladder < scores.size)]
        # A threshold of NaN accepts nothing, not even +inf.
        thresholds = np.r_[-np.inf, scores[counts]] if kind == MATED else np.r_[scores[-counts[::-1]], np.nan]
        measured = sorted(_errors_at(table, kind, thresholds.tolist()), key=lambda rate: rate.errors)
        rates = arcsine([rate.errors / rate.trials for rate in measured])
        lows, highs = arcsine(np.array([rate.interval for rate in measured])).T
        # The true rate only rises along the ladder, so an end that falls is noise.
        return cls(rates, np.minimum.accumulate(lows[::-1])[::-1], np.maximum.accumulate(highs))

    def low(self, rates: ArrayLike) -> Any:
        return self._interpolated(self.lows, rates)

    def high(self, rates: ArrayLike) -> Any:
        return self._interpolated(self.highs, rates)

    def _interpolated(self, ends: NDArray[np.float64], rates: ArrayLike) -> Any:
        angles = arcsine(rates)
        gaps = np.interp(angles, self.rates, ends - self.rates)
        return np.clip(angles + gaps, 0, np.pi / 2)
