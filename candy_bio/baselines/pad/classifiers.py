"""The classifiers that end an attack detector.

Training labels are 1 for bona fide and 0 for attack, and a higher score means bona fide. Kept models record
the names of these classes and of their attributes, so those must not change.
"""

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
from candy_bio.core.ranges import require_within

EVEN_ODDS = 10.0
"""Log odds within about this of 0 are in doubt. `OpenSet` squeezes those beyond it towards -1 and 1."""
LEAST_SPREAD = 0.01
"""Texture cues are logarithms. One that never varied in training is still allowed to vary by 1%."""
MOST_MARGIN = 0.5
"""The most that the SVM of `DistanceAndMargin` can add in favour of bona fide."""
LOWEST_SOUND_THRESHOLD = -0.9
"""With no margin, `DistanceAndMargin` gives this score at 8 times the squared distance that scores 0."""
_NAMES = {ATTACK: "attack", BONA_FIDE: "bona fide"}


class PadClassifier(ClassifierMixin, BaseEstimator):
    """The base of a detector's last step. A subclass defines `fit` and `decision_function`."""

    classes_ = np.array([ATTACK, BONA_FIDE])

    def predict(self, X: Any) -> NDArray[np.int_]:
        """Return the labels at a threshold of 0. A run does not use this, but sets its own threshold."""
        return (self.decision_function(X) >= 0).astype(int)

    def __sklearn_is_fitted__(self) -> bool:
        return any(name.endswith("_") for name in vars(self))


def bona_fide_rows(y: ArrayLike, needed: Sequence[int] = (BONA_FIDE, ATTACK)) -> NDArray[np.bool_]:
    """Mark the bona fide training samples. Refuse labels with under two samples of a `needed` class."""
    labels = np.asarray(y)
    unknown = set(labels.ravel().tolist()) - set(_NAMES)
    if unknown:
        raise InputError(f"training label {unknown.pop()!r} is unknown; use 1 for bona fide and 0 for attack")
    for label in needed:
        count = np.count_nonzero(labels == label)
        if count < 2:
            other = ", or use texture-one-class or multicue-one-class" if label == ATTACK else ""
            raise InputError(
                f"the training group has {count} usable {_NAMES[label]} samples, and this detector needs at "
                f"least 2 of that class; add some{other}"
            )
    return labels == BONA_FIDE


@dataclass(eq=False, repr=False)
class GaussianMixtures(PadClassifier):
    """Principal component analysis, and then a Gaussian mixture for each class.

    The score is the difference of the log-likelihoods. The size of each mixture is chosen by `fit_mixture`.
    """

    variance: float = 0.99
    max_components: int = 32
    reg_covar: float = 1e-4
    seed: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        require_within(0.0, 10_000, variance=self.variance, reg_covar=self.reg_covar)
        require_within(1, 10_000, max_components=self.max_components)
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
        self.bona_fide_ = self._mixture_of(reduced[bona_fide], floor)
        self.attack_ = self._mixture_of(reduced[~bona_fide], floor)
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        reduced = self._reduced(X)
        return log_likelihoods(reduced, *self.bona_fide_) - log_likelihoods(reduced, *self.attack_)

    def _mixture_of(self, points: NDArray[np.float64], floor: float) -> tuple[Any, Any, Any]:
        """Fit one class's mixture, and return its parameters as `log_likelihoods` takes them."""
        mixture = fit_mixture(points, self.max_components, floor, self.seed or 0)
        return mixture.weights_, mixture.means_, mixture.precisions_cholesky_

    def _reduced(self, X: ArrayLike) -> NDArray[np.float64]:
        """Project feature vectors onto the principal components."""
        return (np.asarray(X, np.float64)[:, self.varying_] - self.centre_) @ self.axes_.T


def fit_mixture(points: ArrayLike, max_components: int, reg_covar: float, seed: int = 0) -> GaussianMixture:
    """Fit mixtures of several sizes, and return the one with the least Akaike information criterion (AIC).

    AIC alone overfits small samples. So each component needs 5 samples for each dimension, and at least 50.
    """
    samples = np.asarray(points, np.float64)
    supported = len(samples) // max(50, 5 * samples.shape[1])
    distinct = len(np.unique(samples, axis=0))
    largest = max(1, min(max_components, supported, distinct))
    mixtures = (
        GaussianMixture(size, reg_covar=reg_covar, max_iter=500, random_state=seed).fit(samples)
        for size in range(1, largest + 1)
    )
    with threadpool_limits(1):  # on matrices this small, more threads take five times as long
        return min(mixtures, key=lambda mixture: mixture.aic(samples))


def log_likelihoods(
    points: NDArray[Any], weights: NDArray[Any], means: NDArray[Any], roots: NDArray[Any]
) -> Any:
    """Return the log-likelihood of each of (N, D) points under a Gaussian mixture.

    `roots` are the Cholesky factors of the components' precision matrices.
    """
    whitened = (points - means[:, None]) @ roots
    squared_distances = (whitened**2).sum(axis=2)
    diagonals = roots.diagonal(axis1=1, axis2=2)
    log_peaks = np.log(weights) + np.log(diagonals / np.sqrt(2 * np.pi)).sum(axis=1)
    return np.logaddexp.reduce(log_peaks[:, None] - squared_distances / 2, axis=0)


class CueClassifier(PadClassifier):
    """The base of classifiers that model the bona fide cues as one Gaussian.

    `fit` sets its mean `centre_`, and the matrix `whitening_` that turns it into a standard normal.
    """

    centre_: NDArray[np.float64]
    whitening_: NDArray[np.float64]

    def spreads(self) -> NDArray[np.float64]:
        """Return the standard deviation of each cue among bona fide presentations."""
        return np.linalg.norm(np.linalg.inv(self.whitening_), axis=0)

    def _whitened(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return the vectors in coordinates where a vector's length is its Mahalanobis distance."""
        return (np.asarray(X, np.float64) - self.centre_) @ self.whitening_


@dataclass(eq=False, repr=False)
class OpenSet(CueClassifier):
    """Scores how much likelier a vector is to be bona fide than to be a known or an unknown attack.

    The bona fide vectors are modelled as one Gaussian. Each training attack is modelled as the same Gaussian,
    moved to that attack. Unknown attacks have a flat density: that of the Gaussian at the distance beyond
    which the share `tail` of it lies.

    With `one_class`, the training attacks are ignored, and the score only falls with the Mahalanobis
    distance.
    """

    one_class: bool = False
    tail: float = 1e-3

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        require_within(1e-300, 1.0, tail=self.tail)
        bona_fide = bona_fide_rows(y, [BONA_FIDE] if self.one_class else [BONA_FIDE, ATTACK])
        vectors = np.asarray(X, np.float64)
        scaler = StandardScaler().fit(vectors[bona_fide])
        covariance, _ = oas(scaler.transform(vectors[bona_fide]))  # shrunk, since there are few samples
        variances, axes = np.linalg.eigh(covariance)
        self.centre_ = scaler.mean_
        self.whitening_ = axes / np.sqrt(np.maximum(variances, 1e-6)) / scaler.scale_[:, None]
        self.unknown_ = float(chdtri(vectors.shape[1], self.tail))  # a squared distance
        self.attacks_ = self._whitened(vectors[:0] if self.one_class else vectors[~bona_fide])
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        points = self._whitened(X)

        # These are all squared Mahalanobis distances, of which minus half is a log density.
        to_bona_fide = (points**2).sum(axis=1)
        to_unknown = np.full(len(points), self.unknown_)
        to_attacks = np.array([((self.attacks_ - point) ** 2).sum(axis=1) for point in points])
        to_attacks = to_attacks.reshape(len(points), len(self.attacks_))
        # No attack counts as nearer than two bona fide vectors usually are. Otherwise each training attack
        # would recognise itself, and a threshold set on them would be too low for new ones.
        to_attacks = np.maximum(to_attacks, 2 * points.shape[1])

        attack_log_density = np.logaddexp.reduce(-np.c_[to_unknown, to_attacks] / 2, axis=1)
        log_odds = -to_bona_fide / 2 - attack_log_density
        # Bounded, so that a threshold midway between the training classes stays near the bona fide ones
        # however crude the known attacks are, and does not let in a better one.
        return log_odds / np.hypot(log_odds, EVEN_ODDS)


@dataclass(eq=False, repr=False)
class DistanceAndMargin(CueClassifier):
    """Scores a vector by its nearness to the bona fide ones, plus a support vector machine's (SVM) margin.

    The Mahalanobis distance rejects whatever is unlike skin in any direction, and so catches unseen species.
    The SVM catches the subtler species that training has shown. Its margin is capped, so that it cannot make
    up for a large distance.

    With `one_class` there is no SVM, and the training attacks are ignored.
    """

    one_class: bool = False
    tail: float = 1e-3
    C: float = 1.0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        require_within(1e-300, 1.0, tail=self.tail)
        require_within(1e-12, 1e12, C=self.C)
        bona_fide = bona_fide_rows(y, [BONA_FIDE] if self.one_class else [BONA_FIDE, ATTACK])
        vectors = np.asarray(X, np.float64)
        count, cues = vectors[bona_fide].shape
        self.centre_ = vectors[bona_fide].mean(axis=0)
        spreads = np.maximum(vectors[bona_fide].std(axis=0), LEAST_SPREAD)
        standard = (vectors[bona_fide] - self.centre_) / spreads
        correlations = standard.T @ standard / count
        np.fill_diagonal(correlations, 1)
        # The fewer samples there are for each cue, the less their correlations are believed.
        shrinkage = min(0.4 * cues / count, 1)
        variances, axes = np.linalg.eigh(shrunk_covariance(correlations, shrinkage))
        self.whitening_ = axes / np.sqrt(variances) / spreads[:, None]
        self.limit_ = float(chdtri(cues, self.tail))  # the squared distance that scores 0

        self.svm_ = None
        if not self.one_class:
            svm = SVC(C=self.C, gamma=0.25 / cues, class_weight="balanced")
            self.svm_ = svm.fit(_compressed(self._whitened(vectors)), bona_fide)
        return self

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        points = self._whitened(X)
        squared_distances = (points**2).sum(axis=1)
        evidence = np.log(self.limit_ / (squared_distances + 1e-9))
        if self.svm_ is not None:
            margins = self.svm_.decision_function(_compressed(points))
            evidence += np.minimum(margins, MOST_MARGIN)
        return evidence / np.hypot(evidence, 1)  # bounded for the same reason as `OpenSet`'s


def _compressed(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Compress coordinates beyond about 3 standard deviations to a logarithm.

    Crude attacks would otherwise lie beyond the reach of the SVM's kernel.
    """
    return 3 * np.arcsinh(points / 3)


@dataclass(eq=False, repr=False)
class KernelCascade(PadClassifier):
    """An SVM with a Gaussian kernel for each of a sample's feature vectors, which are standardised first.

    The score is the least of their margins, so every SVM must accept a sample.
    """

    C: float = 10.0

    def fit(self, X: Sequence[Sequence[NDArray[Any]]], y: ArrayLike) -> Self:
        require_within(1e-12, 1e12, C=self.C)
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
    """A linear SVM for each of a sample's feature vectors. The score is the median of their margins.

    With an odd number of SVMs, the score is at least 0 exactly when the majority votes bona fide.
    """

    C: float = 10.0

    def fit(self, X: Sequence[Sequence[NDArray[Any]]], y: ArrayLike) -> Self:
        require_within(1e-12, 1e12, C=self.C)
        bona_fide = bona_fide_rows(y)
        self.planes_ = [self._plane(np.array(vectors), bona_fide) for vectors in zip(*X, strict=True)]
        return self

    def margins(self, X: Sequence[Sequence[NDArray[Any]]]) -> NDArray[np.float64]:
        """Return each SVM's margin, as (samples, SVMs). A positive margin is a vote for bona fide."""
        check_is_fitted(self)
        margins = []
        for sample in X:
            pairs = zip(sample, self.planes_, strict=True)
            margins.append([weights @ vector + offset for vector, (weights, offset) in pairs])
        return np.array(margins)

    def decision_function(self, X: Sequence[Sequence[NDArray[Any]]]) -> NDArray[np.float64]:
        return np.median(self.margins(X), axis=1)

    def _plane(
        self, vectors: NDArray[Any], bona_fide: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], float]:
        """Train one linear SVM, and return its weights and its offset."""
        # One matrix product gives the kernel, many times faster than libsvm would for 27,648 features.
        centre = vectors.mean(axis=0)
        vectors = vectors - centre
        gram = (vectors @ vectors.T).astype(np.float64)
        variance = gram.diagonal().mean() or 1.0  # so that one C suits every descriptor
        svm = SVC(C=self.C, kernel="precomputed", class_weight="balanced").fit(gram / variance, bona_fide)
        weights = svm.dual_coef_[0] @ vectors[svm.support_] / variance
        return weights, float(svm.intercept_[0] - weights @ centre)
