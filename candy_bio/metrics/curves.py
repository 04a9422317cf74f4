"""Figures over all thresholds. Mated (or bona fide) scores come first; NaN is left out, infinities stay."""

import math

import numpy as np
from numpy.typing import ArrayLike

from candy_bio.metrics.rates import ErrorCounter, Estimate, Rate
from candy_bio.metrics.table import MATED, ScoreTable
from candy_bio.metrics.table.classes import Classes, Curve, arcsine
from candy_bio.metrics.thresholds import equal_error_threshold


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
    accepts, rejects = (
        ErrorCounter((table.kinds == kind) & table.scored, table.people).rates_at(
            table.scores, thresholds, accepted=kind != MATED
        )
        for kind in (table.negative, MATED)
    )
    return list(zip(accepts, rejects, strict=True))


def equal_error_rate(table: ScoreTable) -> Estimate:
    """The EER. Its interval follows the crossing as each rate in turn moves to an end of its own."""
    classes = table.classes
    [(fmr, fnmr)] = rates_at(table, [equal_error_threshold(classes)])

    def crossing(extra_fmr: float, extra_fnmr: float) -> float:
        """Where the two staircases meet, on the arcsine scale."""
        rates = arcsine(classes.rates(classes.crossing(extra_fnmr - extra_fmr)))
        rates += np.array([[extra_fmr], [extra_fnmr]])
        return float(rates.max(axis=0).min() + rates.min(axis=0).max()) / 2

    value, centre = (fmr.errors / fmr.trials + fnmr.errors / fnmr.trials) / 2, crossing(0, 0)
    gaps = np.array(
        [arcsine(rate.interval or (0, 1)) - arcsine(rate.errors / rate.trials) for rate in (fmr, fnmr)]
    )
    below, above = (math.hypot(crossing(a, 0) - centre, crossing(0, b) - centre) for a, b in gaps.T)
    low, high = np.sin(np.clip([centre - below, centre + above], 0, np.pi / 2)) ** 2
    if value == 0:  # the classes do not meet, so either rate may be the one that is not really zero
        high = max(rate.interval[1] for rate in (fmr, fnmr) if rate.interval)
    return Estimate(value, (min(value, low), max(value, high)))
