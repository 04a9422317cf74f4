"""A frozen backbone, and the heads that are solved for on its features.

The backbone's output depends on no training, so a run keeps it in the cache. Every fold, seed and species
that is left out then shares it, and a fit costs only the head's linear algebra.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import linalg
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from candy_bio.baselines.learning import augmentation
from candy_bio.baselines.learning.backbones import Architecture, Backbone, Weights
from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.baselines.steps import Stateless
from candy_bio.baselines.verification.matchers import shift_limits
from candy_bio.core.samples import mask_of
from candy_bio.imaging.devices import torch_device

Map = NDArray[np.float32]
"""Features (channels, rows, columns)."""
Features = dict[str, NDArray[np.float32]]
"""What a frozen backbone makes of one sample."""

_CHANNELS = 48
"""Of a template."""
_MOST_SAMPLES = 2000
"""Beyond about this many training samples, the head's covariances no longer change."""
_MOST_OF_A_SUBJECT = 8
_LARGEST_SHIFT = 0.2
_SHRINKAGE = 0.3
_WHITENING_POWER, _WHITENING_FLOOR = 0.25, 0.1
_INVERSE_PENALTY = 0.1


@dataclass(eq=False, repr=False)
class _FrozenBackbone(Stateless):
    """A step that runs a backbone and learns nothing."""

    architecture: Architecture
    weights: Weights
    shape: tuple[int, int]
    device: str | None

    batch_size = 8

    def transform(self, X: Sequence[Any]) -> list[Features]:
        """Each sample's features. A sample that has been through this step already is handed on."""
        features = list(X)
        waiting = [index for index, sample in enumerate(features) if not isinstance(sample, dict)]
        for start in range(0, len(waiting), self.batch_size):
            batch = waiting[start : start + self.batch_size]
            for index, made in zip(batch, self._features([features[index] for index in batch]), strict=True):
                features[index] = made
        return features

    def _features(self, samples: Sequence[Any]) -> list[Features]:
        raise NotImplementedError

    def _maps(self, images: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
        device = torch_device(self.device)
        from candy_bio.baselines.learning.modules import run_network

        return run_network(Backbone(self.architecture, self.weights), None, images, device)


class VeinFeatures(_FrozenBackbone):
    """From a region to its "map" of features, and to "skin": the share of each cell that is on the mask."""

    def _features(self, samples: Sequence[Any]) -> list[Features]:
        maps = self._maps([augmentation.vein_input(region, self.shape) for region in samples])
        # The root keeps a few strong responses from outweighing all the others.
        maps = np.copysign(np.sqrt(np.abs(maps)), maps)
        rows, columns = maps.shape[2:]
        masks = [mask_of(region).astype(np.float32) for region in samples]
        skins = [cv2.resize(mask, (columns, rows), interpolation=cv2.INTER_AREA) for mask in masks]
        return [
            {"map": one, "skin": np.asarray(skin, np.float32)} for one, skin in zip(maps, skins, strict=True)
        ]


class TextureFeatures(_FrozenBackbone):
    """From a patch of skin to the "mean" of each feature over the patch."""

    def _features(self, samples: Sequence[Any]) -> list[Features]:
        maps = self._maps([augmentation.texture_input(patch, self.shape) for patch in samples])
        return [{"mean": mean} for mean in maps.mean(axis=(2, 3))]


def fit_detection_head(features: TrainingSet) -> Weights:
    """A logistic regression on the standardised features, in which both classes weigh the same."""
    means = np.array([one["mean"] for one in features], np.float64)
    scaler = StandardScaler().fit(means)
    regression = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", max_iter=1000)
    regression.fit(scaler.transform(means), features.labels)
    slopes = regression.coef_[0] / scaler.scale_
    return {"slopes": slopes, "intercept": regression.intercept_ - slopes @ scaler.mean_}


def log_odds(features: Features, head: Weights) -> float:
    """The log odds that a patch is bona fide, by the head that `fit_detection_head` gave."""
    return float(features["mean"] @ head["slopes"] + head["intercept"][0])


def template(features: Features, head: Weights) -> Map:
    """A region's template, by the head that `fit_verification_head` gave. It is 0 off the skin."""
    projected = _projected(features, head["mean"], head["projection"])
    whitened = (head["whitening"] @ _neighbourhoods(projected)).reshape(projected.shape)
    # Evening out the cells' lengths part of the way lets faint veins count, but not noise.
    lengths = np.linalg.norm(whitened, axis=0)
    return whitened / np.sqrt(np.maximum(lengths, 1e-9)) * features["skin"]


def fit_verification_head(features: TrainingSet) -> Weights:
    """The three linear parts of the head, each from one pass over the training samples.

    "mean" is the mean map, which holds what all regions share, such as their outline. "projection" is a
    linear discriminant analysis of the cells. "whitening" is a 3 x 3 convolution that takes out part of the
    correlation between neighbouring cells, so that one long vein does not count many times over.
    """
    subjects = _chosen_rows(features)
    rows = np.concatenate(subjects)
    mean, covariance = _mean_and_covariance(features[rows])
    features.progress("solving for the head", 1, 3)

    # The principal components are good enough to line two maps up.
    components = _best_directions(covariance, np.eye(len(covariance)), whiten=True)
    within = _covariance_within_subjects([features[own] for own in subjects], mean, components)
    projection = _best_directions(covariance, within)
    features.progress("solving for the head", 2, 3)

    whitening = _whitening_filters(_projected(one, mean, projection) for one in features[rows])
    features.progress("solving for the head", 3, 3)
    return {"mean": mean, "projection": projection, "whitening": whitening}


def _chosen_rows(samples: TrainingSet) -> list[NDArray[np.intp]]:
    """The rows of each subject that the head learns from. A large set is thinned out evenly."""
    subjects = [_spread(rows, _MOST_OF_A_SUBJECT) for rows in samples.rows_by_label()]
    share = _MOST_SAMPLES / sum(map(len, subjects))
    return [subjects[index] for index in _spread(np.arange(len(subjects)), int(share * len(subjects)))]


def _spread(items: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """At most so many of the items, evenly spaced."""
    return items[np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _mean_and_covariance(features: TrainingSet) -> tuple[Map, NDArray[np.float64]]:
    """The mean map, and the covariance of the channels about it."""
    total: Any = 0.0
    products: Any = 0.0
    for one in features:
        cells = _cells(one["map"]).astype(np.float64)
        total = total + one["map"].astype(np.float64)
        products = products + cells @ cells.T
    mean = total / len(features)
    mean_cells = _cells(mean)
    covariance = (products / len(features) - mean_cells @ mean_cells.T) / mean_cells.shape[1]
    return mean.astype(np.float32), covariance


def _covariance_within_subjects(
    subjects: Sequence[TrainingSet], mean: Map, components: NDArray[np.float32]
) -> NDArray[np.float64]:
    """How the features of one spot of skin vary between pictures, shrunk towards a multiple of the identity.

    If no subject has two different pictures, it is the identity, and the projection is onto principal
    components.
    """
    products, count = np.zeros((len(mean), len(mean))), 0
    for subject in subjects:
        centred = [one["map"] - mean for one in subject]
        reduced = [np.tensordot(components, one, 1) for one in centred]
        for first, second in combinations(range(len(centred)), 2):
            here, there = _best_overlap(reduced[first], reduced[second])
            differences = _cells(centred[first][here] - centred[second][there])
            products += differences @ differences.T
            count += 2 * differences.shape[1]
    if not products.any():
        return np.eye(len(mean))
    covariance = products / count
    return covariance + _SHRINKAGE * covariance.diagonal().mean() * np.eye(len(mean))


def _best_overlap(first: Map, second: Map) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The parts of two maps that lie on each other, at the shift at which they agree best."""
    _, rows, columns = first.shape
    most_down, most_right = shift_limits(first.shape, _LARGEST_SHIFT)
    padded = np.pad(first, [(0, 0), (most_down, most_down), (most_right, most_right)])
    agreement = np.einsum("cyxij,cij->yx", sliding_window_view(padded, (rows, columns), axis=(1, 2)), second)
    top, left = np.unravel_index(agreement.argmax(), agreement.shape)

    def part(down: int, right: int) -> tuple[slice, ...]:
        return np.s_[:, max(down, 0) : rows + min(down, 0), max(right, 0) : columns + min(right, 0)]

    down, right = int(top) - most_down, int(left) - most_right
    return part(down, right), part(-down, -right)


def _best_directions(
    covariance: NDArray[np.float64], noise: NDArray[np.float64], whiten: bool = False
) -> NDArray[np.float32]:
    """As rows, the directions in which `covariance` is largest against `noise`.

    Along each, the noise has a variance of 1. With `whiten`, the features have.
    """
    variances, directions = linalg.eigh(covariance, noise)
    if whiten:
        directions = directions / np.sqrt(np.maximum(variances, 1e-12))
    return np.ascontiguousarray(directions.T[-_CHANNELS:], np.float32)


def _whitening_filters(maps: Iterator[Map]) -> NDArray[np.float32]:
    """A matrix from a cell's 3 x 3 neighbourhood to its new features, which partly whitens these maps."""
    products: Any = 0.0
    for one in maps:
        neighbourhoods = _neighbourhoods(one)
        products = products + (neighbourhoods @ neighbourhoods.T).astype(np.float64)
    variances, directions = linalg.eigh(products)
    gains = (variances / max(variances.mean(), 1e-12) + _WHITENING_FLOOR) ** -_WHITENING_POWER
    whitening = (directions * gains) @ directions.T
    return np.ascontiguousarray(whitening[4::9], np.float32)  # the fifth of each channel's nine is the centre


def _projected(features: Features, mean: Map, projection: NDArray[np.float32]) -> Map:
    """The map less the mean, with fewer channels, and 0 off the skin."""
    return np.tensordot(projection, features["map"] - mean, 1) * features["skin"]


def _neighbourhoods(features: Map) -> NDArray[np.float32]:
    """(9 x channels, cells): for each channel in turn, its values in the 3 x 3 cells around each cell."""
    padded = np.pad(features, [(0, 0), (1, 1), (1, 1)])
    return sliding_window_view(padded, features.shape[1:], axis=(1, 2)).reshape(9 * len(features), -1)


def _cells(features: NDArray[Any]) -> NDArray[Any]:
    """A map as (channels, cells)."""
    return features.reshape(len(features), -1)
