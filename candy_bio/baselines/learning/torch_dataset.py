"""A training set for torch's `DataLoader`."""

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset


class LabelledSamples(Protocol):
    """What a dataset needs of a `TrainingSet`."""

    @property
    def labels(self) -> NDArray[Any]: ...
    @property
    def people(self) -> NDArray[Any]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Any: ...
    def split(self, validation: float, seed: int) -> tuple[Self, Self]: ...


class RegionDataset(Dataset[tuple[Tensor, int]]):
    """A lazy torch `Dataset`. Each item is a region, float32 (1, H, W) from 0 to 1, and its class number.

    Parameters
    ----------
    samples : TrainingSet
        The regions and their labels.
    transform : callable, optional
        Is applied to each tensor, as for augmentation.
    protocol : VerificationProtocol or PadProtocol, optional
        The protocol that the regions come from, on which a network that learnt from them is evaluated.

    Attributes
    ----------
    classes : (C,) array
        The subject of each class number. Each finger of a hand is a subject.
    targets : (N,) array of int
        Each item's class number. Labels that are integers, as for attack detection, stay as they are.
    people : list of str
        Everyone in the set. As a step's `trained_on`, it makes a run refuse to evaluate on them.
    """

    def __init__(
        self,
        samples: LabelledSamples,
        transform: Callable[[Tensor], Tensor] | None = None,
        protocol: Any = None,
    ) -> None:
        self.samples, self.transform, self.protocol = samples, transform, protocol
        self.classes, numbers = np.unique(samples.labels, return_inverse=True)
        self.targets = samples.labels if samples.labels.dtype.kind in "iu" else numbers
        self.people = np.unique(samples.people).tolist()

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        values = torch.from_numpy(np.array(self.samples[int(index)], np.float32))
        image = values[None] if values.ndim == 2 else values
        return self.transform(image) if self.transform else image, int(self.targets[index])

    def split(self, validation: float = 0.2, seed: int = 0) -> tuple["RegionDataset", "RegionDataset"]:
        """The training set, and a validation set of that share of the people, without `transform`.

        Each numbers its own classes from 0.
        """
        train, held_out = self.samples.split(validation, seed)
        training_set = RegionDataset(train, self.transform, self.protocol)
        return training_set, RegionDataset(held_out, protocol=self.protocol)
