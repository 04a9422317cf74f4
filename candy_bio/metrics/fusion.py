"""Fusing several systems' scores of the same trials into one score.

Conventions
-----------
Scores are an array with a row for each trial and a column for each system. A fusion is fitted on the
development group, and can then be applied to any trials. A trial that has NaN in any system gets NaN.

Every fusion is plain arrays, so that a kept model can store it and apply it without scikit-learn.
"""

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
"""The most points at which an SVM's decision is stored."""
_SVM_ROWS = 1500
_LOGISTIC_ROWS = 50_000
"""The most trials of each class on which each method is fitted."""
_FARTHEST = 1e12
"""An infinite score is put this many standard deviations out, so that sums stay numbers."""


@dataclass(frozen=True, eq=False)
class Fusion:
    """A fitted fusion. Call it on (trials, systems) scores to get one score for each trial.

    A trial that any system failed stays a failure. Make a fusion with `fit_fusion`.

    Attributes
    ----------
    method : {"sum", "logistic", "svm"}
        How the scores are combined, as `fit_fusion` names it.
    centre, scale, weights : (systems,) array of float
        Each system's score has its centre subtracted, is divided by its scale, and is weighted.
    bias : float
        It is added to the sum of the weighted scores.
    grid : array of float, optional
        The SVM's decision, which is added too. It has an axis for each system, along which the scaled score
        runs evenly from 0 to 1.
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
        """Return the fused scores of one batch of trials."""
        scale = self.scale[:, None]
        centred = np.ascontiguousarray(values.T) - self.centre[:, None]
        scaled = np.clip(centred, -_FARTHEST * scale, _FARTHEST * scale) / scale
        # The systems are added one by one. A matrix product would round equal trials differently.
        fused = reduce(np.add, scaled * self.weights[:, None]) + self.bias
        return fused if self.grid is None else fused + _interpolated(self.grid, scaled)


def _interpolated(grid: NDArray[np.float64], points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the grid's values at (axes, N) points of the unit cube, by multilinear interpolation.

    scipy's interpolator gives the same values, but would double the time of a single match.
    """
    size = len(grid)
    positions = np.fmin(np.fmax(points, 0), 1) * (size - 1)
    cells = np.minimum(positions.astype(np.intp), size - 2)
    fractions = positions - cells

    first_corners = np.ravel_multi_index(tuple(cells), grid.shape)
    corner_offsets = np.ravel_multi_index(tuple(np.indices((2,) * grid.ndim)), grid.shape).ravel()
    values = [grid.ravel()[offset:].take(first_corners) for offset in corner_offsets.tolist()]
    # Each pass interpolates along one axis, from the last, and so halves the number of corners.
    for fraction in fractions[::-1]:
        values = [low + fraction * (high - low) for low, high in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def fit_fusion(scores: ArrayLike, mated: ArrayLike, method: str = "svm") -> Fusion:
    """Fit a fusion of several systems' scores, and return it.

    Parameters
    ----------
    scores : (trials, systems) array of float
        Only the trials whose scores are all finite are used.
    mated : (trials,) array of bool
        Whether each trial is mated.
    method : {"sum", "logistic", "svm"}
        "sum" adds the scores, each standardised by its system's non-mated scores. "logistic" gives a
        log-likelihood ratio. "svm" is a support vector machine with a radial kernel. It is made monotone, so
        that raising one system's score never lowers the result.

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
    mated_scores, non_mated_scores = values[usable & labels], values[usable & ~labels]
    if not len(mated_scores) or not len(non_mated_scores):
        raise InputError(
            "fusion needs both classes, but the trials that every system scored are "
            f"{len(mated_scores)} mated and {len(non_mated_scores)} non-mated"
        )
    if method == "svm":
        return _fit_svm(mated_scores, non_mated_scores)
    standardised_sum = _fit_sum(non_mated_scores)
    if method == "sum":
        return standardised_sum
    return _fit_logistic(mated_scores, non_mated_scores, standardised_sum.centre, standardised_sum.scale)


def _fit_sum(non_mated: NDArray[np.float64]) -> Fusion:
    """Return the fusion that adds the scores, each standardised by its system's non-mated scores."""
    centre = non_mated.mean(axis=0)
    return Fusion("sum", centre, _nonzero(non_mated.std(axis=0)), np.ones(centre.size))


def _fit_logistic(
    mated: NDArray[np.float64],
    non_mated: NDArray[np.float64],
    centre: NDArray[np.float64],
    scale: NDArray[np.float64],
) -> Fusion:
    """Return the logistic regression on the scores, after they are standardised by `centre` and `scale`."""
    from sklearn.linear_model import LogisticRegression

    mated, non_mated = (mated - centre) / scale, (non_mated - centre) / scale
    rows, labels, weights = _training_set(mated, non_mated, _LOGISTIC_ROWS)
    model = LogisticRegression(solver="newton-cholesky").fit(rows, labels, sample_weight=weights)
    return Fusion("logistic", centre, scale, model.coef_[0], float(model.intercept_[0]))


def _fit_svm(mated: NDArray[np.float64], non_mated: NDArray[np.float64]) -> Fusion:
    """Return a monotone version of an SVM with a radial kernel.

    Far from its training data, such an SVM falls back to its bias, and would reject the very best matches.
    So its decision is taken on a grid and made monotone.
    """
    from sklearn.svm import SVC

    systems = mated.shape[1]
    if systems > MAX_SVM_SYSTEMS:
        raise InputError(f"SVM fusion takes at most {MAX_SVM_SYSTEMS} systems, not {systems}; use logistic")

    # The range in which the classes meet becomes the unit cube.
    low = np.minimum(np.quantile(non_mated, 0.01, axis=0), np.quantile(mated, 0.01, axis=0))
    high = np.maximum(np.quantile(non_mated, 0.999, axis=0), np.quantile(mated, 0.75, axis=0))
    scale = _nonzero(high - low)
    mated = np.clip((mated - low) / scale, 0, 1)
    non_mated = np.clip((non_mated - low) / scale, 0, 1)

    rows, labels, weights = _training_set(mated, non_mated, _SVM_ROWS)
    gamma = 8 / systems  # scikit-learn's "scale", for two classes spread over the unit cube
    model = SVC(gamma=gamma).fit(rows, labels, sample_weight=weights)
    grid = _made_monotone(_decision_on_grid(model, systems))
    slight_slope = np.full(systems, 0.1 / systems)  # it orders the trials where the grid is flat
    return Fusion("svm", low, scale, slight_slope, grid=grid)


def _decision_on_grid(model: Any, systems: int) -> NDArray[np.float64]:
    """Return a fitted SVM's decision at the points of an even grid over the unit cube.

    The radial kernel is a product of one factor for each system. Building the grid from those factors is much
    faster than calling `decision_function` on every point.
    """
    axis = np.linspace(0, 1, min(257, int(_GRID_POINTS ** (1 / systems))))
    # The factors are (systems, support vectors, points along the axis).
    first_factor, *other_factors = np.exp(-model.gamma * (model.support_vectors_.T[:, :, None] - axis) ** 2)
    product = model.dual_coef_.T
    for factor in other_factors:
        product = (product[:, :, None] * factor[:, None, :]).reshape(len(product), -1)
    summed_over_vectors = first_factor.T @ product
    return summed_over_vectors.reshape((axis.size,) * systems) + model.intercept_[0]


def _made_monotone(grid: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the mean of the nearest grids above and below this one that never fall along any axis."""
    above = below = grid
    for axis in range(grid.ndim):
        above = np.maximum.accumulate(above, axis=axis)
        below = np.flip(np.minimum.accumulate(np.flip(below, axis), axis=axis), axis)
    return (above + below) / 2


def _training_set(mated: NDArray[Any], non_mated: NDArray[Any], limit: int) -> tuple[Any, Any, Any]:
    """Return the rows, labels and weights to fit on: at most `limit` rows of each class.

    The weights give both classes the same total.
    """
    mated_rows, mated_weights = _hardest_and_a_sample(mated, mated.sum(axis=1), limit)
    non_mated_rows, non_mated_weights = _hardest_and_a_sample(non_mated, -non_mated.sum(axis=1), limit)
    rows = np.concatenate([mated_rows, non_mated_rows])
    labels = np.repeat([True, False], [len(mated_rows), len(non_mated_rows)])
    class_total = min(len(mated), len(non_mated), limit)
    return rows, labels, np.concatenate([mated_weights, non_mated_weights]) * class_total


def _hardest_and_a_sample(rows: NDArray[Any], ease: NDArray[Any], limit: int) -> tuple[Any, Any]:
    """Return at most `limit` rows of one class, with weights that add up to 1.

    If there are too many, half of those returned are the hardest rows, which have the least `ease`. The other
    half are evenly spaced among the rest, and are weighted to stand for all of them.
    """
    order = np.argsort(ease, kind="stable")
    stands_for = np.ones(min(limit, len(rows)))
    if len(rows) > limit:
        hardest = limit // 2
        sampled = np.linspace(hardest, len(rows) - 1, limit - hardest).astype(int)
        order = np.r_[order[:hardest], order[sampled]]
        stands_for[hardest:] = (len(rows) - hardest) / (limit - hardest)
    return rows[order], stands_for / len(rows)


def _nonzero(scale: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the scales with 1 in place of 0, so that a system whose scores are constant does no harm."""
    return np.where(scale > 0, scale, 1.0)
