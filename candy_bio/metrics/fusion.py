"""Fuse several systems' scores of the same trials into one. Fit on Dev, and apply anywhere."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.table.arrays import apply, safely_finite

METHODS = ("sum", "logistic", "svm")
MAX_SVM_SYSTEMS = 6
_GRID_POINTS = 2**17
_SVM_ROWS = 1500
_FAR = 1e12
"""In standard deviations: where an infinite score is put, so that sums stay numbers."""


@dataclass(frozen=True, eq=False)
class Fusion:
    """Call it on (trials, systems) scores. A trial that any system failed stays a failure.

    Attributes
    ----------
    method : str
    centre, scale, weights : (systems,) array of float
        Each score is centred, divided by its scale and weighted. `fit_fusion` finds them.
    bias : float
        Is added to their sum.
    grid : array of float, optional
        The SVM's decision on an even grid from 0 to 1 of each scaled score.
    """

    method: str
    centre: NDArray[np.float64]
    scale: NDArray[np.float64]
    weights: NDArray[np.float64]
    bias: float = 0.0
    grid: NDArray[np.float64] | None = None

    def __call__(self, scores: ArrayLike) -> NDArray[np.float64]:
        values = np.asarray(scores, dtype=np.float64)
        if values.ndim != 2 or values.shape[1] != self.centre.size:
            raise InputError(
                f"the fusion takes scores of shape (trials, {self.centre.size}), not {values.shape}"
            )
        return apply(self._fused, values, at_once=2**14)

    def _fused(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        centre, scale, weights = self.centre[:, None], self.scale[:, None], self.weights[:, None]
        scaled = np.clip(np.ascontiguousarray(values.T) - centre, -_FAR * scale, _FAR * scale) / scale
        fused = reduce(np.add, scaled * weights) + self.bias  # a matrix product rounds rows unequally
        return fused if self.grid is None else fused + _interpolated(self.grid, scaled)


def _interpolated(grid: NDArray[np.float64], points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Multilinear, at (axes, N) points of the unit cube. scipy's would double the time of a single match."""
    size = len(grid)
    places = np.fmin(np.fmax(points, 0), 1) * (size - 1)
    below = np.minimum(places.astype(np.intp), size - 2)
    shares, corner = places - below, reduce(lambda cell, step: cell * size + step, below)

    cell = np.ravel_multi_index(tuple(np.indices((2,) * grid.ndim)), grid.shape).ravel()
    values = [grid.ravel()[offset:].take(corner) for offset in cell.tolist()]
    for share in shares[::-1]:
        values = [low + share * (high - low) for low, high in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def fit_fusion(scores: ArrayLike, mated: ArrayLike, method: str = "svm") -> Fusion:
    """Fit on (trials, systems) scores and whether each trial is mated. Only finite rows are used.

    "sum" adds scores standardised on the non-mated trials. "logistic" gives a log-likelihood ratio. "svm" is
    an RBF SVM made monotone: raising one system's score never lowers the result.

    Parameters
    ----------
    scores : (trials, systems) array of float
    mated : (trials,) array of bool
    method : {"sum", "logistic", "svm"}

    Examples
    --------
    >>> fusion = fit_fusion([[9, 9], [0, 0], [2, 4]], [True, False, False], "sum")
    >>> fusion([[3, 4]]).tolist()
    [3.0]
    """
    values, labels = np.asarray(scores, dtype=np.float64), np.asarray(mated, dtype=bool)
    if method not in METHODS:
        raise InputError(f'"{method}" is not a fusion method; choose from {", ".join(METHODS)}')
    if values.ndim != 2 or labels.shape != values.shape[:1]:
        raise InputError(
            f"fusion needs (trials, systems) scores and (trials,) labels; got {values.shape}, {labels.shape}"
        )
    usable = safely_finite(values).all(axis=1)
    positives, negatives = values[usable & labels], values[usable & ~labels]
    if not len(positives) or not len(negatives):
        raise InputError(
            f"fusion needs both classes, but the trials that every system scored are {len(positives)} mated "
            f"and {len(negatives)} non-mated"
        )
    if method == "svm":
        return _fit_svm(positives, negatives)
    centre, scale = negatives.mean(axis=0), _nonzero(negatives.std(axis=0))
    if method == "sum":
        return Fusion(method, centre, scale, np.ones(centre.size))
    from sklearn.linear_model import LogisticRegression

    rows, labels, weights = _training_set((positives - centre) / scale, (negatives - centre) / scale, 50_000)
    model = LogisticRegression(solver="newton-cholesky").fit(rows, labels, sample_weight=weights)
    return Fusion(method, centre, scale, model.coef_[0], float(model.intercept_[0]))


def _nonzero(scale: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(scale > 0, scale, 1.0)


def _training_set(positives: NDArray[Any], negatives: NDArray[Any], limit: int) -> tuple[Any, Any, Any]:
    """At most `limit` rows of each class, with weights that give the classes equal say.

    The hardest rows are all kept, and evenly spaced ones stand in for the rest.
    """
    rows, weights = [], []
    for side, sign in ((positives, 1), (negatives, -1)):
        order = np.argsort(sign * side.sum(axis=1), kind="stable")
        share = np.ones(min(limit, len(side)))
        if len(side) > limit:
            hard = limit // 2
            order = np.r_[order[:hard], order[np.linspace(hard, len(side) - 1, limit - hard).astype(int)]]
            share[hard:] = (len(side) - hard) / (limit - hard)
        rows.append(side[order])
        weights.append(share / len(side))
    labels = np.repeat([True, False], [len(side) for side in rows])
    return np.concatenate(rows), labels, np.concatenate(weights) * min(len(positives), len(negatives), limit)


def _fit_svm(positives: NDArray[np.float64], negatives: NDArray[np.float64]) -> Fusion:
    """Away from its data an RBF SVM falls back to its bias, which would reject the very best matches.

    So its decision is taken on a grid, and replaced by the mean of the nearest monotone functions above and
    below it. A slight slope orders the trials where those are flat.
    """
    from sklearn.svm import SVC

    systems = positives.shape[1]
    if systems > MAX_SVM_SYSTEMS:
        raise InputError(f"SVM fusion takes at most {MAX_SVM_SYSTEMS} systems, not {systems}; use logistic")
    low = np.minimum(np.quantile(negatives, 0.01, axis=0), np.quantile(positives, 0.01, axis=0))
    high = np.maximum(np.quantile(negatives, 0.999, axis=0), np.quantile(positives, 0.75, axis=0))
    scale = _nonzero(high - low)
    positives, negatives = (np.clip((side - low) / scale, 0, 1) for side in (positives, negatives))
    rows, labels, weights = _training_set(positives, negatives, _SVM_ROWS)
    gamma = 8 / systems  # scikit-learn's "scale", for two classes spread over the unit cube
    model = SVC(gamma=gamma).fit(rows, labels, sample_weight=weights)
    axis = np.linspace(0, 1, min(257, int(_GRID_POINTS ** (1 / systems))))
    kernels = np.exp(-gamma * (model.support_vectors_.T[:, :, None] - axis) ** 2)  # separable, by system
    spread = reduce(
        lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), kernels[1:], model.dual_coef_.T
    )
    above = below = (kernels[0].T @ spread).reshape((axis.size,) * systems) + model.intercept_[0]
    for system in range(systems):
        above = np.maximum.accumulate(above, axis=system)
        below = np.flip(np.minimum.accumulate(np.flip(below, system), axis=system), system)
    return Fusion("svm", low, scale, np.full(systems, 0.1 / systems), grid=(above + below) / 2)
