"""The step that runs a trained torch module of the user's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin

import candy_bio
from candy_bio.baselines.steps import Stateless, each_sample, is_sampleset
from candy_bio.core.errors import InputError, StepError
from candy_bio.core.ranges import require_within
from candy_bio.core.samples import Region, mask_of
from candy_bio.imaging.devices import torch_device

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
        """A list with the module's output for each sample, or for a sampleset a lazy sampleset."""
        if is_sampleset(X):
            return candy_bio.transform(self, X)
        require_within(1, 10**6, batch_size=self.batch_size)
        samples = list(each_sample(X))
        outputs = []
        for start in range(0, len(samples), self.batch_size):
            outputs += self._run(samples[start : start + self.batch_size])
        return outputs

    def _run(self, samples: Sequence[Any]) -> list[NDArray[Any]]:
        """The module's output for each sample of one batch."""
        device = torch_device(self.device)
        import torch

        if len({np.shape(sample) for sample in samples}) > 1:
            raise InputError(
                "a batch holds samples of several shapes; put a region step first, or set batch_size=1"
            )
        batch = np.array(samples, np.float32)
        is_grey = batch.ndim == 3
        if is_grey:
            batch = batch[:, None]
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
        if is_grey and outputs.shape == batch.shape:
            masks = map(mask_of, samples)
            return [Region(image, mask) for (image,), mask in zip(outputs, masks, strict=True)]
        return list(outputs)
