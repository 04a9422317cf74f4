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
    """In double precision, but very many non-mated scores stay in single precision if they came so."""
    if kind == "mated" or getattr(scores, "dtype", None) != np.float32 or not is_large(np.size(scores)):
        scores = as_scores(scores)
    if not presorted:
        scores = np.sort(scores, axis=None)
        scores = scores[: np.searchsorted(scores, scores.dtype.type(np.nan))]
    if not scores.size:
        raise InputError(f"there are no {kind} scores")
    return scores


def count_below(scores: NDArray[Any], cuts: ArrayLike, side: Literal["left", "right"] = "left") -> Any:
    """`np.searchsorted`, which would copy all single-precision scores to compare them with one double."""
    cuts = np.asarray(cuts, dtype=np.float64)
    if cuts.size > 2 and scores.size > _SEARCHED_AT_ONCE:
        return sum(count_below(scores[rows], cuts, side) for rows in blocks(scores.size, _SEARCHED_AT_ONCE))
    if scores.dtype == np.float64:
        return np.searchsorted(scores, cuts, side)
    with np.errstate(over="ignore"):
        near = cuts.astype(scores.dtype)
    left, right = np.searchsorted(scores, near, "left"), np.searchsorted(scores, near, "right")
    return np.where(near < cuts if side == "left" else near <= cuts, right, left)[()]


def _mean(function: Callable[[Any], Any], scores: NDArray[Any]) -> float:
    """A block at a time, which stays in the processor's cache."""
    sums = (np.float64(function(scores[rows]).sum()) for rows in blocks(scores.size, 2**16))
    return float(sum(sums) / scores.size)


def arcsine(rate: ArrayLike) -> Any:
    """The scale on which a rate's uncertainty hardly depends on its size."""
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
        """False matches and false non-matches at each threshold."""
        return self.non_mated.size - count_below(self.non_mated, thresholds), count_below(
            self.mated, thresholds
        )

    def rates(self, thresholds: ArrayLike) -> tuple[Any, Any]:
        false_matches, false_non_matches = self.counts(thresholds)
        return false_matches / self.non_mated.size, false_non_matches / self.mated.size

    def below(self, score: float) -> float | None:
        """The next score down, of either class."""
        places = [(side, count_below(side, score)) for side in (self.mated, self.non_mated)]
        return max((float(side[place - 1]) for side, place in places if place), default=None)

    def crossing(self, offset: float = 0.0) -> NDArray[np.float64]:
        """The one or two neighbouring scores between which FNMR overtakes FMR.

        `offset` is FNMR's head start on the arcsine scale.
        """

        def overtaken(score: float) -> bool:
            fmr, fnmr = self.rates(score)
            return bool(arcsine(fnmr) + offset >= arcsine(fmr))

        sides = (self.mated, self.non_mated)
        after = [
            float(side[place])
            for side in sides
            if (place := bisect_left(side, True, key=overtaken)) < side.size
        ]
        if not after:
            return np.array([max(float(side[-1]) for side in sides)])
        before = self.below(min(after))
        return np.array([min(after)] if before is None else [before, min(after)])

    @cached_property
    def corners(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Counts just below and just above each distinct mated score; between those only FMR moves."""
        starts = np.flatnonzero(np.r_[True, self.mated[1:] != self.mated[:-1]])
        passed = [
            count_below(self.non_mated, self.mated[starts]),
            count_below(self.non_mated, self.mated[starts], "right"),
        ]
        false_matches = self.non_mated.size - np.r_[0, np.stack(passed, axis=1).ravel(), self.non_mated.size]
        false_non_matches = np.repeat(np.r_[starts, self.mated.size], 2)
        moved = np.r_[True, (np.diff(false_matches) != 0) | (np.diff(false_non_matches) != 0)]
        return false_matches[moved], false_non_matches[moved]

    def curve(self) -> Curve:
        return Curve(self.corners[0] / self.non_mated.size, self.corners[1] / self.mated.size)

    def auc(self) -> float:
        fmr, fnmr = self.curve()
        return float(np.trapezoid(1 - fmr, fnmr))

    def d_prime(self) -> float | None:
        with np.errstate(all="ignore"):
            centre = _mean(np.asarray, self.non_mated)
            variance = _mean(lambda scores: np.square(scores - centre), self.non_mated)
            value = (self.mated.mean() - centre) / np.sqrt((self.mated.var() + variance) / 2)
        return float(value) if np.isfinite(value) else None

    def cllr(self) -> float:
        with np.errstate(over="ignore"):
            return float((_mean(_softplus, -self.mated) + _mean(_softplus, self.non_mated)) / (2 * np.log(2)))

    def min_cllr(self) -> float:
        """The best monotone calibration gives one likelihood ratio to each side of the convex hull."""
        x, y = self.corners
        while not (convex := np.diff(x)[:-1] * np.diff(y)[1:] < np.diff(y)[:-1] * np.diff(x)[1:]).all():
            x, y = x[np.r_[True, convex, True]], y[np.r_[True, convex, True]]
        shares = np.stack([-np.diff(x) / self.non_mated.size, np.diff(y) / self.mated.size])
        shares = shares[:, shares.all(axis=0)]
        return float((shares * np.log2(shares.sum(axis=0) / shares)).sum() / 2)


def _softplus(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))  # several times faster than logaddexp
