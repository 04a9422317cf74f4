"""The steps that fit a network: one for verification, and one for attack detection.

With `steps=0`, a pretrained backbone stays frozen and only the head is fitted. Otherwise the backbone and the
head are trained together. Once fitted, a step holds plain arrays. It can therefore be kept without pickle,
and no longer needs the backbone's files.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import candy_bio
from candy_bio.baselines.learning import augmentation, backbones, frozen
from candy_bio.baselines.learning.backbones import Backbone
from candy_bio.baselines.learning.hub import RESNET_18, find_backbone
from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.baselines.pad.classifiers import PadClassifier, bona_fide_rows
from candy_bio.baselines.steps import each_sample, is_sampleset
from candy_bio.core.errors import InputError
from candy_bio.core.ranges import require_within
from candy_bio.imaging.devices import require_torch_extra, torch_device

_FEATURES = 32
_FRESH_RATE = 3e-3
_PRETRAINED_RATE = 6e-3
"""Times the spread of the filters, which is six times larger in timm's ResNet-18 than in Microsoft's."""
_FEWEST_PEOPLE_TO_VALIDATE = 5
_FROZEN_SIZE, _TRAINED_SIZE = 128, 80


class Network(BaseEstimator):
    """What the two steps share: their backbone, their training and their stored form."""

    lazy_fit = True
    _frozen_step: ClassVar[type[frozen.VeinFeatures | frozen.TextureFeatures]]
    steps: int
    batch_size: int
    seed: int | None
    device: str | None
    backbone: str | Path | None
    stages: int
    size: int | None
    learning_rate: float | None
    validation: float
    revision: str | None

    @property
    def costly_fit(self) -> bool:
        """Whether a fit takes so long that a run should make as few as it can."""
        return self.steps != 0

    @property
    def frozen_part(self) -> Any:
        """Once fitted with a frozen backbone, the step that runs it, so that a run can cache its output."""
        if getattr(self, "history_", None) != []:
            return None
        return self._frozen_step(self.architecture_, self.weights_, self.shape_, self.device)

    def pin_revision(self) -> None:
        """Download the backbone if need be, and set `revision` to exactly the one that was found."""
        if self.backbone:
            self.revision = find_backbone(self.backbone, self.revision).revision

    def _check_parameters(self) -> None:
        require_torch_extra("transformers")
        if self.steps != 0:
            require_within(2, 10**6, steps=self.steps)
        elif not self.backbone:
            raise InputError(f"with steps=0 only a head is fitted, so name a backbone, such as {RESNET_18}")
        elif self.learning_rate is not None:
            raise InputError("with steps=0 the backbone is frozen; set steps too, or leave learning_rate out")
        require_within(2, 10**6, batch_size=self.batch_size)
        require_within(0, 2**32, seed=self.seed or 0)
        require_within(1, backbones.STAGES, stages=self.stages)
        require_within(32, 1024, size=self._size)
        require_within(0.0, 1.0, learning_rate=self.learning_rate or 0.0)
        require_within(0.0, 0.9, validation=self.validation)
        torch_device(self.device)

    @property
    def _size(self) -> int:
        if self.size is not None:
            return self.size
        return _TRAINED_SIZE if self.steps else _FROZEN_SIZE

    def _first_backbone(self, random: np.random.Generator) -> Backbone:
        """The pretrained backbone, or without one a small random ResNet."""
        if not self.backbone:
            return backbones.small(self.stages, random)
        from candy_bio.baselines.learning.pretrained import read_backbone

        return read_backbone(find_backbone(self.backbone, self.revision), self.stages)

    def _input_shape(self, samples: TrainingSet, backbone: Backbone) -> tuple[int, int]:
        return augmentation.input_shape(samples[0], self._size, backbones.patch_size(backbone.architecture))

    def _fit_head(self, samples: TrainingSet, solve: Callable[[TrainingSet], backbones.Weights]) -> Self:
        """Keep the backbone frozen, and solve for the head on its features."""
        backbone = self._first_backbone(np.random.default_rng(0))
        shape = self._input_shape(samples, backbone)
        self.head_ = solve(samples.through(self._frozen_step(*backbone, shape, self.device)))
        self.architecture_, self.weights_ = backbone
        self.shape_ = shape
        self.history_: list[dict[str, float]] = []
        return self

    def _train(self, samples: TrainingSet, outputs: int, loss: Callable[..., Any]) -> Self:
        """Train the backbone and a head with so many `outputs`. `loss` is one of those in `losses`."""
        from candy_bio.baselines.learning.fine_tuning import Schedule, fine_tune
        from candy_bio.baselines.learning.modules import run_network

        seed, device = self.seed or 0, torch_device(self.device)
        random = np.random.default_rng(seed)
        backbone = self._first_backbone(random)
        shape = self._input_shape(samples, backbone)
        _, width, _, _ = run_network(backbone, None, [np.zeros(shape, np.float32)], device).shape
        head = {"head.weight": backbones.random_filters((outputs, width, 1, 1), random)}

        schedule = Schedule(self.steps, self._learning_rate(backbone), seed, device)
        loss_on = partial(loss, shape=shape, batch_size=self.batch_size, device=device)
        training, validation = self._split(samples, seed)
        self.weights_, self.head_, self.history_ = fine_tune(
            backbone, head, loss_on, training, validation, schedule
        )
        self.architecture_, self.shape_ = backbone.architecture, shape
        return self

    def _learning_rate(self, backbone: Backbone) -> float:
        if self.learning_rate is not None:
            return self.learning_rate
        return _PRETRAINED_RATE * backbones.filter_spread(backbone.weights) if self.backbone else _FRESH_RATE

    def _split(self, samples: TrainingSet, seed: int) -> tuple[TrainingSet, TrainingSet | None]:
        """The samples that train, and those that validate, if any do."""
        return samples.split(self.validation, seed) if self._validates(samples) else (samples, None)

    def _validates(self, samples: TrainingSet) -> bool:
        return bool(self.validation) and len(np.unique(samples.people)) >= _FEWEST_PEOPLE_TO_VALIDATE

    def _trained_maps(self, X: Any, as_input: Callable[..., NDArray[np.float32]]) -> list[NDArray[Any]]:
        """What the trained backbone and head make of each sample."""
        device = torch_device(self.device)
        require_torch_extra("transformers")
        from candy_bio.baselines.learning.modules import run_network

        backbone = Backbone(self.architecture_, self.weights_)
        images = [as_input(sample, self.shape_) for sample in each_sample(X)]
        maps: list[NDArray[Any]] = []
        for start in range(0, len(images), self.batch_size):
            maps.extend(run_network(backbone, self.head_, images[start : start + self.batch_size], device))
        return maps

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Models that release 0.2 kept have all their weights in `weights_`, under timm's names."""
        if "weights_" in state and "architecture_" not in state:
            head = {name: value for name, value in state["weights_"].items() if name.startswith("head")}
            body = {name: value for name, value in state["weights_"].items() if name not in head}
            architecture, weights = backbones.resnet_of(body)
            state = {**state, "architecture_": architecture, "weights_": weights, "head_": head}
        super().__setstate__({"revision": None, **state})


class Cnn(TransformerMixin, Network):
    """Learns to turn a region into a map of features (channels, rows, columns) that tells subjects apart.

    Parameters
    ----------
    steps : int
        The most batches to train on. With 0, the backbone stays frozen and a linear head is solved for.
        `margin`, `seed` and `validation` then play no part.
    margin : float
        Radians, from 0 to 1, that training adds to the angle between two regions of one subject.
    batch_size : int
        Regions in each batch.
    seed : int, optional
        Fixes the first weights, the batches and who validates. By default the run's, or 0 outside a run.
    device : str, optional
        A torch device. By default the GPU, if there is one.
    backbone : str or path, optional
        A pretrained model of images that transformers can open, or a ResNet of timm's. Give its name on the
        Hugging Face hub, or a folder with its files. By default a small ResNet is trained from nothing.
    stages : int
        How many of the backbone's four stages are used. A transformer's stage is a quarter of its layers.
    size : int, optional
        Regions are scaled to the area of a square with this side, in pixels. By default it is 80, or 128 for
        a frozen backbone.
    learning_rate : float, optional
        By default 0.003, or for a pretrained backbone 0.006 times its filters' standard deviation.
    validation : float
        The share of the people who do not train, but choose the best weights and when to stop. With 0, or
        fewer than five people, all train and the last weights are kept.
    revision : str, optional
        The backbone's commit, branch or tag on the hub. By default the newest. A run records the commit.

    Attributes
    ----------
    architecture_ : dict
        What transformers needs to build the backbone.
    weights_, head_ : dict of str to array
        The weights of the backbone, and of the head.
    history_ : list of dict
        The `step`, `loss` and `validation_loss` at each check. It is empty if the backbone is frozen.

    Examples
    --------
    >>> regions = list(np.random.default_rng(0).random((4, 160, 160)))
    >>> Cnn(steps=2).fit(regions, list("aabb")).transform(regions)[0].shape
    (32, 10, 10)
    """

    _frozen_step = frozen.VeinFeatures

    def __init__(
        self,
        steps: int = 300,
        margin: float = 0.3,
        batch_size: int = 32,
        seed: int | None = None,
        device: str | None = None,
        backbone: str | Path | None = None,
        stages: int = 2,
        size: int | None = None,
        learning_rate: float | None = None,
        validation: float = 0.2,
        revision: str | None = None,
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
        self.revision = revision

    def fit(self, X: Sequence[NDArray[Any]], y: ArrayLike) -> Self:
        """Learn from regions (H, W) and their subjects."""
        self._check_parameters()
        require_within(0.0, 1.0, margin=self.margin)
        samples = TrainingSet.of(X, y)
        subjects = len(np.unique(samples.labels))
        if subjects < 2:
            raise InputError(f"the network learns from two or more subjects, and was given {subjects}")
        if self.steps == 0:
            return self._fit_head(samples, frozen.fit_verification_head)
        from candy_bio.baselines.learning.losses import margin_loss

        return self._train(samples, _FEATURES, partial(margin_loss, margin=self.margin))

    def transform(self, X: Any) -> Any:
        """A list with each region's map of features, or for a sampleset a lazy sampleset."""
        if is_sampleset(X):
            return candy_bio.transform(self, X)
        check_is_fitted(self)
        if backbone := self.frozen_part:
            return [frozen.template(features, self.head_) for features in backbone.transform(each_sample(X))]
        return self._trained_maps(X, augmentation.vein_input)


class CnnClassifier(PadClassifier, Network):
    """Learns to tell bona fide grey patches from attacks. The score is the mean log odds over the patch.

    Parameters
    ----------
    steps : int
        The most batches to train on. With 0, the backbone stays frozen and the head is a logistic regression.
    batch_size, seed, device, backbone, stages, learning_rate, revision
        As for `Cnn`.
    size : int
        Patches are scaled to the area of a square with this side, in pixels.
    validation : float
        As for `Cnn`. It is taken both of the people who have attacks and of those who have none.

    Attributes
    ----------
    architecture_, weights_, head_, history_
        As for `Cnn`.
    """

    _frozen_step = frozen.TextureFeatures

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
        revision: str | None = None,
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
        self.revision = revision

    def fit(self, X: Sequence[NDArray[Any]], y: ArrayLike) -> Self:
        """Learn from patches (H, W) and their labels: 1 for bona fide and 0 for attack."""
        self._check_parameters()
        labels = bona_fide_rows(y).astype(int)
        samples = TrainingSet.of(X, labels, people=np.arange(len(labels)))
        if self.steps == 0:
            return self._fit_head(samples, frozen.fit_detection_head)
        from candy_bio.baselines.learning.losses import detection_loss

        return self._train(samples, 1, detection_loss)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """(N,) scores, higher for bona fide."""
        check_is_fitted(self)
        if backbone := self.frozen_part:
            return np.array([frozen.log_odds(one, self.head_) for one in backbone.transform(each_sample(X))])
        maps = self._trained_maps(X, augmentation.texture_input)
        return np.array([odds.mean() for odds in maps], np.float64)

    def _split(self, samples: TrainingSet, seed: int) -> tuple[TrainingSet, TrainingSet | None]:
        """The samples that train, and those that validate, if each side can have both classes.

        Attacks often copy only a few people, so those people are split apart from the others.
        """
        if not self._validates(samples):
            return samples, None
        is_attacked = np.isin(samples.people, samples.people[samples.labels == 0])
        validates = np.zeros(len(samples), bool)
        for group in (samples[is_attacked], samples[~is_attacked]):
            if len(np.unique(group.people)) > 1:
                _, held_out = group.split(self.validation, seed)
                validates |= np.isin(samples.people, held_out.people)
        if any(len(np.unique(samples.labels[side])) < 2 for side in (validates, ~validates)):
            return samples, None
        return samples[~validates], samples[validates]
