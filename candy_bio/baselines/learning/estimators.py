"""The steps that train a ResNet: one for verification, and one for attack detection."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import candy_bio
from candy_bio.baselines.learning import augmentation, backbones
from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.baselines.pad.classifiers import PadClassifier, bona_fide_rows
from candy_bio.baselines.steps import each_sample, is_sampleset
from candy_bio.core.errors import InputError
from candy_bio.imaging.devices import torch_device
from candy_bio.imaging.veins.vein_maps import require_within

_FEATURES = 32
_FRESH_RATE = 3e-3
_PRETRAINED_RATE = 6e-3
"""Times the spread of the filters, which is six times larger in timm's ResNet-18 than in Microsoft's."""
_FEWEST_PEOPLE_TO_VALIDATE = 5


class _Network(BaseEstimator):
    """Once fitted it holds plain arrays, so it can be kept without pickle and needs its backbone no more."""

    lazy_fit = True
    steps: int
    batch_size: int
    seed: int | None
    device: str | None
    backbone: str | Path | None
    stages: int
    size: int
    learning_rate: float | None
    validation: float

    def _train(self, samples: TrainingSet, outputs: int, loss: Callable[..., Any], **options: Any) -> Self:
        from candy_bio.baselines.learning.fine_tuning import Schedule, fine_tune

        require_within(2, 10**6, steps=self.steps, batch_size=self.batch_size)
        require_within(0, 2**32, seed=self.seed or 0)
        require_within(1, 4, stages=self.stages)
        require_within(32, 1024, size=self.size)
        require_within(0.0, 1.0, learning_rate=self.learning_rate or 0.0)
        require_within(0.0, 0.9, validation=self.validation)
        seed, device = self.seed or 0, torch_device(self.device)
        random = np.random.default_rng(seed)
        if self.backbone:
            weights = backbones.pretrained(self.backbone, self.stages)
            rate = _PRETRAINED_RATE * backbones.filter_spread(weights)
        else:
            weights, rate = backbones.small(self.stages, random), _FRESH_RATE
        width = max(len(value) for name, value in weights.items() if name.startswith(f"layer{self.stages}"))
        weights["head.weight"] = backbones.random_filters((outputs, width, 1, 1), random)
        shape = augmentation.input_shape(samples[0], self.size)
        loss_on = partial(loss, shape=shape, batch_size=self.batch_size, device=device, **options)
        schedule = Schedule(
            self.steps, rate if self.learning_rate is None else self.learning_rate, seed, device
        )
        self.weights_, self.history_ = fine_tune(weights, loss_on, *self._split(samples, seed), schedule)
        self.shape_ = shape
        return self

    def _split(self, samples: TrainingSet, seed: int) -> tuple[TrainingSet, TrainingSet | None]:
        if not self.validation or len(np.unique(samples.people)) < _FEWEST_PEOPLE_TO_VALIDATE:
            return samples, None
        return samples.split(self.validation, seed)

    def _maps(self, X: Any, as_input: Callable[..., NDArray[np.float32]]) -> list[NDArray[np.float32]]:
        check_is_fitted(self)
        device = torch_device(self.device)
        import torch

        from candy_bio.baselines.learning.resnet import as_batch, resnet

        network = resnet(self.weights_).to(device).eval()
        images = [as_input(sample, self.shape_) for sample in each_sample(X)]
        with torch.inference_mode():
            batches = (images[at : at + self.batch_size] for at in range(0, len(images), self.batch_size))
            return [one for batch in batches for one in network(as_batch(batch, device)).cpu().numpy()]


class Cnn(TransformerMixin, _Network):
    """Learns to map a region to features (32, rows, columns) whose angle tells subjects apart.

    Parameters
    ----------
    steps : int
        The most batches to train on.
    margin : float
        Radians, from 0 to 1, that training adds to the angle between two regions of one subject.
    batch_size : int
        Regions in each batch.
    seed : int, optional
        Fixes the first weights, the batches and who validates. By default the run's, or 0 outside a run.
    device : str, optional
        A torch device. By default the GPU, if there is one.
    backbone : str or path, optional
        A pretrained ResNet: its name on the Hugging Face hub, or a folder with its model.safetensors.
        By default a small one is trained from nothing.
    stages : int
        How many of the ResNet's four stages are used. Each after the first halves the map's sides.
    size : int
        Regions are scaled to the area of a square with this side, in pixels.
    learning_rate : float, optional
        By default 0.003, or for a pretrained backbone 0.006 times its filters' standard deviation.
    validation : float
        The share of the people who do not train, but choose the best weights and when to stop. With 0, or
        fewer than five people, all train and the last weights are kept.

    Attributes
    ----------
    weights_ : dict of str to array
    history_ : list of dict
        The `step`, `loss` and `validation_loss` at each check.

    Examples
    --------
    >>> regions = list(np.random.default_rng(0).random((4, 160, 160)))
    >>> Cnn(steps=2).fit(regions, list("aabb")).transform(regions)[0].shape
    (32, 10, 10)
    """

    def __init__(
        self,
        steps: int = 300,
        margin: float = 0.3,
        batch_size: int = 32,
        seed: int | None = None,
        device: str | None = None,
        backbone: str | Path | None = None,
        stages: int = 2,
        size: int = 80,
        learning_rate: float | None = None,
        validation: float = 0.2,
    ) -> None:
        self.steps = steps
        self.margin = margin
        self.batch_size = batch_size
        self.seed = seed
        self.device = device
        self.backbone = backbone
        self.stages = stages
        self.size = size
        self.learning_rate = learning_rate
        self.validation = validation

    def fit(self, X: Sequence[NDArray[Any]], y: ArrayLike) -> Self:
        """Train on regions (H, W) and their subjects."""
        torch_device(self.device)
        from candy_bio.baselines.learning.losses import margin_loss

        samples = TrainingSet.of(X, y)
        if (subjects := len(np.unique(samples.labels))) < 2:
            raise InputError(f"the cnn learns from two or more subjects, and was given {subjects}")
        require_within(0.0, 1.0, margin=self.margin)
        return self._train(samples, _FEATURES, margin_loss, margin=self.margin)

    def transform(self, X: Any) -> Any:
        """A list with each region's features, or for a sampleset a lazy sampleset."""
        return candy_bio.transform(self, X) if is_sampleset(X) else self._maps(X, augmentation.vein_input)


class CnnClassifier(PadClassifier, _Network):
    """Learns to tell bona fide grey patches from attacks. The score is the mean log odds over the patch.

    Parameters
    ----------
    steps, batch_size, seed, device, backbone, stages, size, learning_rate
        As for `Cnn`.
    validation : float
        As for `Cnn`. It is taken both of the people who have attacks and of those who have none.

    Attributes
    ----------
    weights_, history_
        As for `Cnn`.
    """

    def __init__(
        self,
        steps: int = 150,
        batch_size: int = 32,
        seed: int | None = None,
        device: str | None = None,
        backbone: str | Path | None = None,
        stages: int = 2,
        size: int = 100,
        learning_rate: float | None = None,
        validation: float = 0.2,
    ) -> None:
        self.steps = steps
        self.batch_size = batch_size
        self.seed = seed
        self.device = device
        self.backbone = backbone
        self.stages = stages
        self.size = size
        self.learning_rate = learning_rate
        self.validation = validation

    def fit(self, X: Sequence[NDArray[Any]], y: ArrayLike) -> Self:
        """Train on patches (H, W) and their labels: 1 for bona fide and 0 for attack."""
        torch_device(self.device)
        from candy_bio.baselines.learning.losses import detection_loss

        labels = bona_fide_rows(y).astype(int)
        return self._train(TrainingSet.of(X, labels, np.arange(len(labels))), 1, detection_loss)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """(N,) scores, higher for bona fide."""
        return np.array([odds.mean() for odds in self._maps(X, augmentation.texture_input)], np.float64)

    def _split(self, samples: TrainingSet, seed: int) -> tuple[TrainingSet, TrainingSet | None]:
        """Attacks often copy only a few people, and both sides need some."""
        copied = np.isin(samples.people, samples.people[samples.labels == 0])
        groups = [group for group in (samples[copied], samples[~copied]) if len(np.unique(group.people)) > 1]
        if super()._split(samples, seed)[1] is None or not groups:
            return samples, None
        chosen = np.concatenate([group.split(self.validation, seed)[1].people for group in groups])
        held_out = np.isin(samples.people, chosen)
        both_classes = all(len(np.unique(samples.labels[side])) == 2 for side in (held_out, ~held_out))
        return (samples[~held_out], samples[held_out]) if both_classes else (samples, None)
