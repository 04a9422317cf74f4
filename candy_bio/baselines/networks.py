"""Steps that run torch networks: any module of the user's, and our small embedding network."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from candy_bio.baselines.steps import Stateless, each_sample
from candy_bio.core.errors import InputError, StepError
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.devices import torch_device
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.veins.enhancement import local_contrast
from candy_bio.imaging.veins.vein_maps import require_within

if TYPE_CHECKING:
    import torch


class TorchStep(TransformerMixin, Stateless):
    """Runs a trained module in batches.

    Grey images reach it as float32 (B, 1, H, W), and other arrays stacked as they are. An output of that
    same shape is an image again, and keeps its region's mask. The module is moved and put in eval mode.

    Parameters
    ----------
    module : torch.nn.Module
        Returns one tensor, with a row for each sample.
    batch_size : int
        Samples in each call.
    device : str, optional
        A torch device. By default the GPU, if there is one.
    """

    def __init__(self, module: "torch.nn.Module", batch_size: int = 32, device: str | None = None) -> None:
        self.module = module
        self.batch_size = batch_size
        self.device = device

    def transform(self, X: Iterable[Any]) -> list[NDArray[Any]]:
        require_within(1, 10**6, batch_size=self.batch_size)
        samples, size = list(each_sample(X)), self.batch_size
        return [
            output
            for start in range(0, len(samples), size)
            for output in self._run(samples[start : start + size])
        ]

    def _run(self, samples: Sequence[Any]) -> list[NDArray[Any]]:
        device = torch_device(self.device)
        import torch

        if len({np.shape(sample) for sample in samples}) > 1:
            raise InputError(
                "a batch holds samples of several shapes; put a region step first, or set batch_size=1"
            )
        batch = np.array(samples, np.float32)
        grey = batch.ndim == 3
        batch = batch[:, None] if grey else batch
        module = self.module.to(device).eval()
        with torch.inference_mode():
            result = module(torch.from_numpy(batch).to(device))
        is_tensor = isinstance(result, torch.Tensor)
        if not is_tensor or result.shape[:1] != (len(samples),):
            got = f"shape {tuple(result.shape)}" if is_tensor else type(result).__name__
            raise StepError(
                f"{type(module).__name__} returned {got} for a batch of {len(samples)}; "
                "it must return one tensor with a row for each sample"
            )
        outputs = result.float().cpu().numpy()
        if grey and outputs.shape == batch.shape:
            return [
                Region(output[0], mask_of(sample)) for output, sample in zip(outputs, samples, strict=True)
            ]
        return list(outputs)


class Cnn(TransformerMixin, BaseEstimator):
    """Learns to map a region to a vector whose angle tells subjects apart, by an additive cosine margin.

    Parameters
    ----------
    steps : int
        Batches to train on.
    margin : float
        From 0 to 1, taken off the cosine of a region with its own subject.
    batch_size : int
        Regions in each batch.
    seed : int, optional
        Fixes the first weights and the batches. By default the run's, or 0 outside a run.
    device : str, optional
        A torch device. By default the GPU, if there is one.
    """

    def __init__(
        self,
        steps: int = 600,
        margin: float = 0.3,
        batch_size: int = 32,
        seed: int | None = None,
        device: str | None = None,
    ) -> None:
        self.steps = steps
        self.margin = margin
        self.batch_size = batch_size
        self.seed = seed
        self.device = device

    def fit(self, X: Sequence[NDArray[Any]], y: Sequence[Any]) -> Self:
        device = torch_device(self.device)
        from candy_bio.baselines.training.embedding import train_embedding

        subjects, labels = np.unique(np.asarray(y), return_inverse=True)
        if len(subjects) < 2:
            raise InputError(f"the cnn learns from two or more subjects, and was given {len(subjects)}")
        require_within(2, 10**6, steps=self.steps, batch_size=self.batch_size)
        require_within(0.0, 1.0, margin=self.margin)
        require_within(0, 2**32, seed=self.seed or 0)
        images = [_contrast(region) for region in X]
        self.network_ = train_embedding(
            images, labels, self.steps, self.batch_size, self.margin, self.seed or 0, device
        )
        return self

    def transform(self, X: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
        check_is_fitted(self)
        return TorchStep(self.network_, self.batch_size, self.device).transform(map(_contrast, X))


def _contrast(region: NDArray[Any]) -> NDArray[np.float32]:
    return local_contrast(np.asarray(normalise(region)), mask_of(region))
