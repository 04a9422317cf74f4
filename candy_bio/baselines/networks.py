"""The step that runs a trained torch module of the user's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

import candy_bio
from candy_bio.baselines.steps import Stateless, each_sample, is_sampleset
from candy_bio.core.errors import InputError, StepError
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.devices import torch_device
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

    def transform(self, X: Any) -> Any:
        if is_sampleset(X):
            return candy_bio.transform(self, X)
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
