"""Figures that describe a system over all of its thresholds.

Conventions
-----------
The mated scores come first. For an attack detector, read bona fide for mated, and attack for non-mated.
Scores of NaN are left out, and infinite scores are kept.

The functions on arrays are thin wrappers of `Classes`, which sorts the scores once. The equal error rate of a
whole table is here too, because its interval follows both error rates along the curve.
"""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.metrics.rates import ErrorCounter, Estimate, Rate
from candy_bio.metrics.table import MATED, ScoreTable
from candy_bio.metrics.table.classes import Classes, Curve, arcsine
from candy_bio.metrics.thresholds import equal_error_threshold

_ANGLES = np.linspace(0, np.pi / 2, 9)
"""The ways in which FMR and FNMR may share one move: FMR takes the cosine, and FNMR takes the sine."""
_ERROR_COUNTS = np.r_[1, 2, 4 ** np.arange(1, 16)]
"""The counts of errors at which a rate's interval may be worked out. It is interpolated between them."""


def det_curve(mated: ArrayLike, non_mated: ArrayLike) -> Curve:
    """Return FMR and FNMR at every corner of the detection error trade-off (DET) curve.

    A receiver operating characteristic (ROC) is `1 - fnmr` against `fmr`.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.
    """
    return Classes(mated, non_mated).curve()


def auc(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """Return the area under the ROC curve (AUC).

    It is the chance that a mated score is higher than a non-mated one. A tie counts as half.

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
    """Return d', the distance between the two mean scores in pooled standard deviations.

    It is None if that distance is not finite.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.
    """
    return Classes(mated, non_mated).d_prime()


def cllr(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """Return the log-likelihood-ratio cost (Cllr) of Brümmer and du Preez (2006).

    It is the cross-entropy in bits, if the scores are read as natural logarithms of likelihood ratios.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.
    """
    return Classes(mated, non_mated).cllr()


def min_cllr(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """Return the `cllr` that the scores would have after the best monotone calibration.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.
    """
    return Classes(mated, non_mated).min_cllr()


def rates_at(table: ScoreTable, thresholds: list[float]) -> list[tuple[Rate, Rate]]:
    """Return FMR and FNMR at each of the rising thresholds; for a detector, pooled APCER and BPCER."""
    false_accepts = _error_rates_at(table, table.negative, thresholds)
    false_rejects = _error_rates_at(table, MATED, thresholds)
    return list(zip(false_accepts, false_rejects, strict=True))


def _error_rates_at(table: ScoreTable, kind: int, thresholds: list[float]) -> list[Rate]:
    """Return one class's error rate at each of the rising thresholds."""
    rows = table.rows_of(kind, scored=True)
    trials = ErrorCounter(rows, table.people_in(rows))
    return trials.rates_at(table.scores, thresholds, accepted=kind != MATED)


def equal_error_rate(table: ScoreTable) -> Estimate:
    """Return the equal error rate (EER) with its interval.

    Each end of the interval is where FMR and FNMR would cross, if they were moved towards that end of their
    own intervals. Both are unlikely to be far out at once, so they share the move as a cosine and a sine do.
    The share that takes the crossing furthest gives the end.
    """
    classes = table.classes
    false_matches, false_non_matches = classes.counts(equal_error_threshold(classes))
    value = (false_matches / classes.non_mated.size + false_non_matches / classes.mated.size) / 2
    fmr_ends = _IntervalEnds.near(table, table.negative, false_matches)
    fnmr_ends = _IntervalEnds.near(table, MATED, false_non_matches)
    fmr, fnmr = _where_intervals_overlap(classes.curve(), fmr_ends, fnmr_ends)

    # Each of these arrays has a row for each way of sharing the move, and a column for each corner.
    fmr_shares, fnmr_shares = np.cos(_ANGLES), np.sin(_ANGLES)
    lower_fmr = _moved(fmr, fmr_ends.low(fmr), fmr_shares)
    lower_fnmr = _moved(fnmr, fnmr_ends.low(fnmr), fnmr_shares)
    higher_fmr = _moved(fmr, fmr_ends.high(fmr), fmr_shares)
    higher_fnmr = _moved(fnmr, fnmr_ends.high(fnmr), fnmr_shares)

    # A falling curve crosses a rising one where the lower of the two is highest, and the higher is lowest.
    low_crossings = np.minimum(lower_fmr, lower_fnmr).max(axis=1)
    high_crossings = np.maximum(higher_fmr, higher_fnmr).min(axis=1)
    low = np.sin(low_crossings.min()) ** 2
    high = np.sin(high_crossings.max()) ** 2
    return Estimate(value, (min(value, low), max(value, high)))


def _where_intervals_overlap(curve: Curve, fmr_ends: "_IntervalEnds", fnmr_ends: "_IntervalEnds") -> Curve:
    """Return the corners at which FMR's and FNMR's intervals overlap, and one more at each end.

    No other corner can affect the EER's interval, and leaving them out saves time with many scores.
    """
    fmr, fnmr = curve

    def overlap_has_begun(corner: int) -> bool:
        return fnmr_ends.high(fnmr[corner]) >= fmr_ends.low(fmr[corner])

    def overlap_has_ended(corner: int) -> bool:
        return fnmr_ends.low(fnmr[corner]) > fmr_ends.high(fmr[corner])

    first = bisect_left(range(fmr.size), True, key=overlap_has_begun)
    last = bisect_left(range(fmr.size), True, key=overlap_has_ended)
    corners = slice(max(first - 1, 0), last + 1)
    return Curve(fmr[corners], fnmr[corners])


def _moved(rates: NDArray[np.float64], ends: NDArray[np.float64], shares: NDArray[np.float64]) -> Any:
    """Return the rates on the arcsine scale, moved towards their ends by each share: (shares, rates)."""
    angles = arcsine(rates)
    return angles + shares[:, None] * (ends - angles)


class _IntervalEnds(NamedTuple):
    """The ends of one error rate's interval along the curve.

    They are worked out at a few thresholds, and interpolated between those. All three arrays are on the
    arcsine scale, on which a rate's uncertainty hardly depends on its size.
    """

    rates: NDArray[np.float64]
    lows: NDArray[np.float64]
    highs: NDArray[np.float64]

    @classmethod
    def near(cls, table: ScoreTable, kind: int, errors: int) -> "_IntervalEnds":
        """Work out the ends where the class has no errors, and where it has about this many."""
        scores = table.classes.mated if kind == MATED else table.classes.non_mated
        counts = _ERROR_COUNTS * table.repeats  # so that identical repeats give the interval of one run
        is_near = (errors / 16 < counts) & (counts <= 16 * errors + 4 * table.repeats)
        counts = counts[is_near & (counts < scores.size)]
        if kind == MATED:
            thresholds = np.r_[-np.inf, scores[counts]]
        else:
            # A threshold of NaN accepts nothing, not even +inf.
            thresholds = np.r_[scores[-counts[::-1]], np.nan]

        measured = _error_rates_at(table, kind, thresholds.tolist())
        measured.sort(key=lambda rate: rate.errors)
        rates = arcsine([rate.errors / rate.trials for rate in measured])
        lows, highs = arcsine(np.array([rate.interval for rate in measured])).T

        # The true rate only rises with the count of errors, so an end that falls is noise.
        lows = np.minimum.accumulate(lows[::-1])[::-1]
        highs = np.maximum.accumulate(highs)
        return cls(rates, lows, highs)

    def low(self, rates: ArrayLike) -> Any:
        """Return the lower end for each of these fractions, on the arcsine scale."""
        return self._interpolated(self.lows, rates)

    def high(self, rates: ArrayLike) -> Any:
        """Return the upper end for each of these fractions, on the arcsine scale."""
        return self._interpolated(self.highs, rates)

    def _interpolated(self, ends: NDArray[np.float64], rates: ArrayLike) -> Any:
        """Return the end for each rate, by interpolating the distance from a rate to its end."""
        angles = arcsine(rates)
        distances = np.interp(angles, self.rates, ends - self.rates)
        return np.clip(angles + distances, 0, np.pi / 2)
