"""A detector's last step. Labels are 1 for bona fide and 0 for attack; higher scores are bona fide."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtri
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.covariance import oas, shrunk_covariance
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from candy_bio.core.errors import InputError
from candy_bio.core.labels import ATTACK, BONA_FIDE

EVEN_ODDS = 10.0
"""Log odds within about this of 0 are in doubt. `OpenSet` squeezes those beyond it towards -1 and 1."""
LEAST_SPREAD = 0.01
"""Texture cues are logarithms. One that never varied in training is still allowed to vary by 1%."""
MOST_MARGIN = 0.5
_NAMES = {ATTACK: "attack", BONA_FIDE: "bona fide"}


class PadClassifier(ClassifierMixin, BaseEstimator):
    """Subclasses write `fit` and `decision_function`."""

    classes_ = np.array([ATTACK, BONA_FIDE])

    def predict(self, X: Any) -> NDArray[np.int_]:
        """The labels at a threshold of 0. A run sets its own threshold, by a criterion."""
        return (self.decision_function(X) >= 0).astype(int)

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") for name in vars(self))


def bona_fide_rows(y: ArrayLike, needed: Sequence[int] = (BONA_FIDE, ATTACK)) -> NDArray[np.bool_]:
    """Which training samples are bona fide, if there are enough of each class that is needed."""
    labels = np.asarray(y)
    if unknown := set(labels.ravel().tolist()) - set(_NAMES):
        raise InputError(f"training label {unknown.pop()!r} is unknown; use 1 for bona fide and 0 for attack")
    for label in needed:
        if (count := np.count_nonzero(labels == label)) < 2:
            other = ", or use texture-one-class or multicue-one-class" if label == ATTACK else ""
            raise InputError(
                f"the training group has {count} usable {_NAMES[label]} samples, and this detector needs at "
                f"least 2 of that class; add some{other}"
            )
    return labels == BONA_FIDE


@dataclass(eq=False, repr=False)
class GaussianMixtures(PadClassifier):
    """PCA, then a mixture per class whose size minimises AIC. The score is the log-likelihood difference.

    AIC alone overfits small samples, so a component needs 5 samples per dimension, and 50 at least.
    """

    variance: float = 0.99
    max_components: int = 32
    reg_covar: float = 1e-4
    seed: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        bona_fide = bona_fide_rows(y)
        vectors = np.asarray(X, np.float64)
        self.varying_ = np.ptp(vectors, axis=0) > 0  # most of a histogram's bins are always empty
        if not self.varying_.any():
            raise InputError("every training sample has the same features; check the training group's files")
        vectors = vectors[:, self.varying_]
        solver = "covariance_eigh" if len(vectors) > vectors.shape[1] else "full"
        pca = PCA(self.variance, svd_solver=solver).fit(vectors)
        self.centre_, self.axes_ = pca.mean_, pca.components_
        reduced = self._reduced(X)
        # `reg_covar` is a share of the mean variance, so that it means the same for features on any scale.
        floor = self.reg_covar * pca.explained_variance_.mean()
        mixtures = (
            fit_mixture(reduced[rows], self.max_components, floor, self.seed or 0)
            for rows in (bona_fide, ~bona_fide)
        )
        self.bona_fide_, self.attack_ = ((m.weights_, m.means_, m.precisions_cholesky_) for m in mixtures)
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        reduced = self._reduced(X)
        return log_likelihoods(reduced, *self.bona_fide_) - log_likelihoods(reduced, *self.attack_)

    def _reduced(self, X: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(X, np.float64)[:, self.varying_] - self.centre_) @ self.axes_.T


def fit_mixture(points: ArrayLike, max_components: int, reg_covar: float, seed: int = 0) -> GaussianMixture:
    """The mixture of full-covariance Gaussians with the least AIC, in float64 whatever the input."""
    samples = np.asarray(points, np.float64)
    supported = len(samples) // max(50, 5 * samples.shape[1])
    largest = max(1, min(max_components, supported, len(np.unique(samples, axis=0))))
    mixtures = (
        GaussianMixture(size, reg_covar=reg_covar, max_iter=500, random_state=seed).fit(samples)
        for size in range(1, largest + 1)
    )
    with threadpool_limits(1):  # on matrices this small, more threads take five times as long
        return min(mixtures, key=lambda mixture: mixture.aic(samples))


def log_likelihoods(
    points: NDArray[Any], weights: NDArray[Any], means: NDArray[Any], roots: NDArray[Any]
) -> Any:
    """Of (N, D) points under a Gaussian mixture. `roots` are the Cholesky factors of its precisions."""
    distances = (((points - means[:, None]) @ roots) ** 2).sum(axis=2)
    peaks = np.log(weights) + np.log(roots.diagonal(axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(axis=1)
    return np.logaddexp.reduce(peaks[:, None] - distances / 2, axis=0)


class CueClassifier(PadClassifier):
    """Models bona fide cues as one Gaussian. `fit` sets its mean, and the matrix that whitens it."""

    centre_: NDArray[np.float64]
    whitening_: NDArray[np.float64]

    def spreads(self) -> NDArray[np.float64]:
        """The standard deviation of each cue among bona fide presentations."""
        return np.linalg.norm(np.linalg.inv(self.whitening_), axis=0)

    def _whitened(self, X: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(X, np.float64) - self.centre_) @ self.whitening_


@dataclass(eq=False, repr=False)
class OpenSet(CueClassifier):
    """How much likelier a vector is to be bona fide than a known attack, or something never seen.

    Bona fide vectors are one Gaussian, and each training attack is a copy of it about its own place. The
    unknown has an even density: the Gaussian's, at the distance that leaves `tail` of it outside.
    With `one_class`, attacks are ignored, and the score falls with the Mahalanobis distance.
    """

    one_class: bool = False
    tail: float = 1e-3

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        bona_fide = bona_fide_rows(y, [BONA_FIDE] if self.one_class else [BONA_FIDE, ATTACK])
        vectors = np.asarray(X, np.float64)
        scaler = StandardScaler().fit(vectors[bona_fide])
        variances, axes = np.linalg.eigh(oas(scaler.transform(vectors[bona_fide]))[0])
        self.centre_ = scaler.mean_
        self.whitening_ = axes / np.sqrt(np.maximum(variances, 1e-6)) / scaler.scale_[:, None]
        self.unknown_ = float(chdtri(vectors.shape[1], self.tail))
        self.attacks_ = self._whitened(vectors[:0] if self.one_class else vectors[~bona_fide])
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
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


@dataclass(eq=False, repr=False)
class DistanceAndMargin(CueClassifier):
    """How near a vector is to the bona fide ones, plus an SVM's margin against the known attacks.

    The Mahalanobis distance rejects what is unlike skin in any direction, and so attacks never seen. The SVM
    finds the subtler ones that training has shown. Its margin is capped, so that it cannot vouch for a vector
    that is far from both classes. With `one_class` there is no SVM, and attacks are ignored.
    """

    one_class: bool = False
    tail: float = 1e-3
    C: float = 1.0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        bona_fide = bona_fide_rows(y, [BONA_FIDE] if self.one_class else [BONA_FIDE, ATTACK])
        vectors = np.asarray(X, np.float64)
        count, cues = vectors[bona_fide].shape
        self.centre_ = vectors[bona_fide].mean(axis=0)
        spreads = np.maximum(vectors[bona_fide].std(axis=0), LEAST_SPREAD)
        standard = (vectors[bona_fide] - self.centre_) / spreads
        correlations = standard.T @ standard / count
        np.fill_diagonal(correlations, 1)
        # The fewer samples there are for each cue, the less their correlations are believed.
        variances, axes = np.linalg.eigh(shrunk_covariance(correlations, min(0.4 * cues / count, 1)))
        self.whitening_ = axes / np.sqrt(variances) / spreads[:, None]
        self.limit_ = float(chdtri(cues, self.tail))

        self.svm_ = None
        if not self.one_class:
            svm = SVC(C=self.C, gamma=0.25 / cues, class_weight="balanced")
            self.svm_ = svm.fit(_drawn_in(self._whitened(vectors)), bona_fide)
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        points = self._whitened(X)
        evidence = np.log(self.limit_ / ((points**2).sum(axis=1) + 1e-9))
        if self.svm_ is not None:
            evidence += np.minimum(self.svm_.decision_function(_drawn_in(points)), MOST_MARGIN)
        return evidence / np.hypot(evidence, 1)  # bounded for the same reason as `OpenSet`'s


def _drawn_in(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Coordinates beyond about 3 deviations grow only as a logarithm, so that crude attacks stay in reach."""
    return 3 * np.arcsinh(points / 3)


@dataclass(eq=False, repr=False)
class KernelCascade(PadClassifier):
    """An SVM with a Gaussian kernel for each vector of a sample's tuple, on standardised features.

    The score is their least margin, so a sample must pass one after the other.
    """

    C: float = 10.0

    def fit(self, X: Sequence[Sequence[NDArray[Any]]], y: ArrayLike) -> Self:
        bona_fide = bona_fide_rows(y)
        self.svms_ = [
            make_pipeline(StandardScaler(), SVC(C=self.C, class_weight="balanced")).fit(vectors, bona_fide)
            for vectors in zip(*X, strict=True)
        ]
        return self

    def decision_function(self, X: Sequence[Sequence[NDArray[Any]]]) -> NDArray[np.float64]:
        check_is_fitted(self)
        stages = zip(self.svms_, zip(*X, strict=True), strict=True)
        return np.min([svm.decision_function(vectors) for svm, vectors in stages], axis=0)


@dataclass(eq=False, repr=False)
class LinearVote(PadClassifier):
    """A linear SVM for each vector of a sample's tuple. The score is their median margin.

    With an odd number of SVMs, that is at least 0 exactly when the majority vote is bona fide.
    """

    C: float = 10.0

    def fit(self, X: Sequence[Sequence[NDArray[Any]]], y: ArrayLike) -> Self:
        bona_fide = bona_fide_rows(y)
        self.planes_ = [self._plane(np.array(vectors), bona_fide) for vectors in zip(*X, strict=True)]
        return self

    def margins(self, X: Sequence[Sequence[NDArray[Any]]]) -> NDArray[np.float64]:
        """(samples, SVMs), positive for a vote of bona fide."""
        check_is_fitted(self)
        return np.array([[w @ x + b for x, (w, b) in zip(sample, self.planes_, strict=True)] for sample in X])

    def decision_function(self, X: Sequence[Sequence[NDArray[Any]]]) -> NDArray[np.float64]:
        return np.median(self.margins(X), axis=1)

    def _plane(
        self, vectors: NDArray[Any], bona_fide: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], float]:
        # One matrix product gives the kernel, many times faster than libsvm would for 27,648 features.
        centre = vectors.mean(axis=0)
        vectors = vectors - centre
        gram = (vectors @ vectors.T).astype(np.float64)
        variance = gram.diagonal().mean() or 1.0  # so that one C suits every descriptor
        svm = SVC(C=self.C, kernel="precomputed", class_weight="balanced").fit(gram / variance, bona_fide)
        weights = svm.dual_coef_[0] @ vectors[svm.support_] / variance
        return weights, float(svm.intercept_[0] - weights @ centre)
