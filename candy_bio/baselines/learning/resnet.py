"""A ResNet (He et al., 2016) that ends in a map of features, built to fit whatever weights it is given."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from candy_bio.baselines.learning.backbones import Weights
from candy_bio.core.errors import InputError


def _convolution(weights: Weights, name: str, stride: int = 1) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    outputs, inputs, size, _ = weights[f"{name}.weight"].shape
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


class _Block(nn.Module):
    """Two convolutions, or a bottleneck's three, and a shortcut. The first of 3 x 3 takes the stride."""

    def __init__(self, weights: Weights, name: str, stride: int) -> None:
        super().__init__()
        self.count = 3 if f"{name}.conv3.weight" in weights else 2
        for number in range(1, self.count + 1):
            layers = _convolution(weights, f"{name}.conv{number}", stride if number == self.count - 1 else 1)
            self.add_module(f"conv{number}", layers[0])
            self.add_module(f"bn{number}", layers[1])
        projects = f"{name}.downsample.0.weight" in weights
        shortcut = _convolution(weights, f"{name}.downsample.0", stride) if projects else ()
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, features: Tensor) -> Tensor:
        changed = features
        for number in range(1, self.count + 1):
            changed = self.get_submodule(f"bn{number}")(self.get_submodule(f"conv{number}")(changed))
            changed = functional.relu(changed) if number < self.count else changed
        return functional.relu(changed + self.downsample(features))


def resnet(weights: Weights, fresh: bool = False) -> nn.Sequential:
    """From (B, 1, H, W) to (B, C, H / s, W / s), where s is 4, doubled by each stage after the first.

    After the stages comes "head.weight", a 1 x 1 convolution. Normalisations that `weights` lacks start as
    torch's do, if it is `fresh`. The caller's random numbers are left alone.
    """
    try:
        with torch.random.fork_rng(devices=[]):
            network = _layers(weights)
        missing, unused = network.load_state_dict(
            {k: torch.tensor(v) for k, v in weights.items()}, strict=False
        )
        if unused or (not fresh and any("num_batches_tracked" not in name for name in missing)):
            raise KeyError((*unused, *missing)[0])
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"the weights are not those of a plain ResNet: {str(error)[:120]}") from None
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _layers(weights: Weights) -> nn.Sequential:
    first, normalisation = _convolution(weights, "conv1", stride=2)
    layers = {"conv1": first, "bn1": normalisation, "relu": nn.ReLU(), "pool": nn.MaxPool2d(3, 2, 1)}
    for stage in range(1, 5):
        names = (f"layer{stage}.{block}" for block in itertools.count())
        blocks = [
            _Block(weights, name, stride=2 if stage > 1 and name.endswith(".0") else 1)
            for name in itertools.takewhile(lambda name: f"{name}.conv1.weight" in weights, names)
        ]
        layers[f"layer{stage}"] = nn.Sequential(*blocks)
    layers["head"], layers["head_bn"] = _convolution(weights, "head")
    network = nn.Sequential()
    for name, layer in layers.items():
        network.add_module(name, layer)
    return network


def weights_of(network: nn.Module) -> Weights:
    """Copies, as plain arrays."""
    return {name: np.array(value.cpu().numpy(), order="C") for name, value in network.state_dict().items()}


def as_batch(images: Sequence[NDArray[np.float32]], device: torch.device) -> Tensor:
    """(B, 1, H, W) on the device."""
    return torch.from_numpy(np.array(images, np.float32)[:, None]).to(device)
