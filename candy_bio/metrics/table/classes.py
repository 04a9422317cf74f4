"""The sorted scores of two classes, from which the errors at any threshold can be counted."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.table.arrays import as_scores, is_large
from candy_bio.metrics.table.blocks import blocks

_SEARCHED_AT_ONCE = 2**24


class Curve(NamedTuple):
    """Every corner of the error trade-off, from accepting all (1, 0) to rejecting all (0, 1).

    Attributes
    ----------
    fmr, fnmr : (K,) array of float
        Fractions, in order of rising threshold.
    """

    fmr: NDArray[np.float64]
    fnmr: NDArray[np.float64]


def _sorted_scores(scores: Any, kind: str, presorted: bool) -> NDArray[Any]:
    """One class's scores in rising order, without NaN.

    They have double precision, but very many non-mated scores that came in single precision stay in it.
    """
    is_single = getattr(scores, "dtype", None) == np.float32
    stays_single = is_single and kind != "mated" and is_large(np.size(scores))
    if not stays_single:
        scores = as_scores(scores)
    if not presorted:
        scores = np.sort(scores, axis=None)
        first_nan = np.searchsorted(scores, scores.dtype.type(np.nan))  # NaN sorts last
        scores = scores[:first_nan]
    if not scores.size:
        raise InputError(f"there are no {kind} scores")
    return scores


def count_below(scores: NDArray[Any], cuts: ArrayLike, side: Literal["left", "right"] = "left") -> Any:
    """Count the sorted scores below each cut, or with `side="right"`, at or below it.

    This equals `np.searchsorted`, which would copy all single-precision scores to compare them with a double.
    """
    cuts = np.asarray(cuts, dtype=np.float64)
    if cuts.size > 2 and scores.size > _SEARCHED_AT_ONCE:
        return sum(count_below(scores[rows], cuts, side) for rows in blocks(scores.size, _SEARCHED_AT_ONCE))
    if scores.dtype == np.float64:
        return np.searchsorted(scores, cuts, side)

    # Search for the cut as rounded to single precision. The scores equal to that lie on one side of the cut.
    with np.errstate(over="ignore"):
        rounded = cuts.astype(scores.dtype)
    without_equal = np.searchsorted(scores, rounded, "left")
    with_equal = np.searchsorted(scores, rounded, "right")
    equal_ones_count = rounded < cuts if side == "left" else rounded <= cuts
    return np.where(equal_ones_count, with_equal, without_equal)[()]


def _mean(function: Callable[[Any], Any], scores: NDArray[Any]) -> float:
    """The mean of `function(scores)`, computed in blocks that fit in the processor's cache."""
    sums = (np.float64(function(scores[rows]).sum()) for rows in blocks(scores.size, 2**16))
    return float(sum(sums) / scores.size)


def arcsine(rate: ArrayLike) -> Any:
    """A rate on the arcsine scale, where its uncertainty hardly depends on its size."""
    return np.arcsin(np.sqrt(rate))


class Classes:
    """The scores of two classes, each sorted once.

    Parameters
    ----------
    mated, non_mated : 1-D array of float
        Similarity scores. NaN is left out.
    presorted : bool
        Whether both are in rising order already, and have no NaN.
    """

    def __init__(self, mated: ArrayLike, non_mated: ArrayLike, *, presorted: bool = False) -> None:
        self.mated = _sorted_scores(mated, "mated", presorted)
        self.non_mated = _sorted_scores(non_mated, "non-mated", presorted)

    def counts(self, thresholds: ArrayLike) -> tuple[Any, Any]:
        """The numbers of false matches and of false non-matches at each threshold."""
        false_matches = self.non_mated.size - count_below(self.non_mated, thresholds)
        false_non_matches = count_below(self.mated, thresholds)
        return false_matches, false_non_matches

    def rates(self, thresholds: ArrayLike) -> tuple[Any, Any]:
        """The false match rate (FMR) and the false non-match rate (FNMR) at each threshold."""
        false_matches, false_non_matches = self.counts(thresholds)
        return false_matches / self.non_mated.size, false_non_matches / self.mated.size

    def below(self, score: float) -> float | None:
        """The highest score of either class that is below this one; None if there is none."""
        places = [(side, count_below(side, score)) for side in (self.mated, self.non_mated)]
        return max((float(side[place - 1]) for side, place in places if place), default=None)

    def crossing(self, offset: float = 0.0) -> NDArray[np.float64]:
        """The one or two neighbouring scores between which the FNMR rises above the FMR.

        `offset` is first added to the FNMR, on the arcsine scale.
        """

        def overtaken(score: float) -> bool:
            fmr, fnmr = self.rates(score)
            return bool(arcsine(fnmr) + offset >= arcsine(fmr))

        # The lowest score of each class at which that has happened.
        sides = (self.mated, self.non_mated)
        after = []
        for scores in sides:
            index = bisect_left(scores, True, key=overtaken)
            if index < scores.size:
                after.append(float(scores[index]))
        if not after:
            return np.array([max(float(scores[-1]) for scores in sides)])
        before = self.below(min(after))
        return np.array([min(after)] if before is None else [before, min(after)])

    @cached_property
    def corners(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The numbers of false matches and of false non-matches at each corner of the error trade-off.

        The corners lie just below and just above each mated score. Between those, only the FMR moves.
        """
        first_of_equals = np.flatnonzero(np.r_[True, self.mated[1:] != self.mated[:-1]])
        different_scores = self.mated[first_of_equals]
        just_below = count_below(self.non_mated, different_scores)
        just_above = count_below(self.non_mated, different_scores, "right")
        rejected = np.r_[0, np.stack([just_below, just_above], axis=1).ravel(), self.non_mated.size]

        false_matches = self.non_mated.size - rejected
        false_non_matches = np.repeat(np.r_[first_of_equals, self.mated.size], 2)
        moved = np.r_[True, (np.diff(false_matches) != 0) | (np.diff(false_non_matches) != 0)]
        return false_matches[moved], false_non_matches[moved]

    def curve(self) -> Curve:
        """The FMR and the FNMR at each corner of the error trade-off."""
        false_matches, false_non_matches = self.corners
        return Curve(false_matches / self.non_mated.size, false_non_matches / self.mated.size)

    def auc(self) -> float:
        """The area under the receiver operating characteristic (ROC) curve."""
        fmr, fnmr = self.curve()
        return float(np.trapezoid(1 - fmr, fnmr))

    def d_prime(self) -> float | None:
        """The distance between the classes' means, in pooled standard deviations; None if not finite."""
        with np.errstate(all="ignore"):
            centre = _mean(np.asarray, self.non_mated)
            variance = _mean(lambda scores: np.square(scores - centre), self.non_mated)
            value = (self.mated.mean() - centre) / np.sqrt((self.mated.var() + variance) / 2)
        return float(value) if np.isfinite(value) else None

    def cllr(self) -> float:
        """The log-likelihood-ratio cost in bits, with each score as the natural logarithm of a ratio."""
        with np.errstate(over="ignore"):
            mated_cost = _mean(_softplus, -self.mated)
            non_mated_cost = _mean(_softplus, self.non_mated)
            return float((mated_cost + non_mated_cost) / (2 * np.log(2)))

    def min_cllr(self) -> float:
        """The lowest `cllr` that any monotone calibration of the scores gives.

        That calibration gives one likelihood ratio to each edge of the convex hull of the error trade-off.
        """
        x, y = self.corners
        while True:
            dx, dy = np.diff(x), np.diff(y)
            is_convex = dx[:-1] * dy[1:] < dy[:-1] * dx[1:]
            if is_convex.all():
                break
            kept = np.r_[True, is_convex, True]
            x, y = x[kept], y[kept]

        # Each class's share of the scores along each edge. An edge with only one class costs nothing.
        shares = np.stack([-dx / self.non_mated.size, dy / self.mated.size])
        shares = shares[:, shares.all(axis=0)]
        return float((shares * np.log2(shares.sum(axis=0) / shares)).sum() / 2)


def _softplus(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """log(1 + exp(values)), without overflow. This is several times faster than `np.logaddexp`."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))
