"""How the fitted attack classifiers score features. Higher is bona fide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

EVEN_ODDS = 10.0
"""Log odds within about this of 0 are in doubt. `OpenSet` squeezes those beyond it towards -1 and 1."""


class _Learnt:
    """The arrays that the estimators' `fit` sets. They are declared here so as not to be parameters."""

    varying_: Any
    centre_: Any
    axes_: Any
    bona_fide_: Any
    attack_: Any
    whitening_: Any
    attacks_: Any
    unknown_: Any
    planes_: Any

    def _require_fitted(self) -> None:
        if not any(name.endswith("_") for name in vars(self)):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"this {type(self).__name__} has not been fitted; call fit first")


@dataclass(eq=False, repr=False)
class PlainGaussianMixtures(_Learnt):
    variance: float = 0.99
    max_components: int = 32
    reg_covar: float = 1e-4
    seed: int | None = None

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        self._require_fitted()
        reduced = self._reduced(X)
        return log_likelihoods(reduced, *self.bona_fide_) - log_likelihoods(reduced, *self.attack_)

    def _reduced(self, X: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(X, np.float64)[:, self.varying_] - self.centre_) @ self.axes_.T


def log_likelihoods(
    points: NDArray[Any], weights: NDArray[Any], means: NDArray[Any], roots: NDArray[Any]
) -> Any:
    """Of (N, D) points under a Gaussian mixture. `roots` are the Cholesky factors of its precisions."""
    distances = (((points - means[:, None]) @ roots) ** 2).sum(axis=2)
    peaks = np.log(weights) + np.log(roots.diagonal(axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(axis=1)
    return np.logaddexp.reduce(peaks[:, None] - distances / 2, axis=0)


@dataclass(eq=False, repr=False)
class PlainOpenSet(_Learnt):
    one_class: bool = False
    tail: float = 1e-3

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        self._require_fitted()
        points = self._whitened(X)
        unknown = np.full(len(points), self.unknown_)
        # No attack counts as nearer than two bona fide vectors usually are. Otherwise each training attack
        # would recognise itself, and a threshold set on them would be too low for new ones.
        distances = np.array([((self.attacks_ - point) ** 2).sum(axis=1) for point in points])
        known = np.maximum(distances.reshape(len(points), len(self.attacks_)), 2 * points.shape[1])
        rivals = np.logaddexp.reduce(-np.c_[unknown, known] / 2, axis=1)
        log_odds = -(points**2).sum(axis=1) / 2 - rivals
        # Bounded, so that a threshold midway between the training classes stays near the bona fide ones
        # however crude the known attacks are, and does not let in a better one.
        return log_odds / np.hypot(log_odds, EVEN_ODDS)

    def _whitened(self, X: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(X, np.float64) - self.centre_) @ self.whitening_


@dataclass(eq=False, repr=False)
class PlainLinearVote(_Learnt):
    C: float = 10.0

    def margins(self, X: Sequence[Sequence[NDArray[Any]]]) -> NDArray[np.float64]:
        """(samples, SVMs), positive for a vote of bona fide."""
        self._require_fitted()
        return np.array([[w @ x + b for x, (w, b) in zip(sample, self.planes_, strict=True)] for sample in X])

    def decision_function(self, X: Sequence[Sequence[NDArray[Any]]]) -> NDArray[np.float64]:
        return np.median(self.margins(X), axis=1)
