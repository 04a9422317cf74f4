"""The network that both region finders use, a small U-Net, and its training."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from candy_bio.baselines.training.loop import Checkpoint, Residual, convolution, seeded, train
from candy_bio.baselines.training.onnx_export import write_onnx
from candy_bio.baselines.training.region_examples import (
    CLASSES,
    LabelledPicture,
    hand_input_and_target,
    skin_input_and_target,
)
from candy_bio.imaging.regions.views import VIEW
from candy_bio.imaging.vectors import processor_features

BATCH_SIZE = 32
_WIDTHS = {"skin-finder": (16, 32, 48, 64, 64), "hand-finder": (16, 32, 64, 80, 96)}
_INPUT_AND_TARGET = {"skin-finder": skin_input_and_target, "hand-finder": hand_input_and_target}


class Level(nn.Module):
    """Features at one size, corrected by what the levels below make of a wider field."""

    def __init__(self, width: int, *below: int) -> None:
        super().__init__()
        inner, *rest = below
        lowest = (Residual(convolution(inner, inner), convolution(inner, inner)) for _ in range(2))
        self.below = nn.Sequential(
            convolution(width, inner, stride=2),
            *((convolution(inner, inner), Level(inner, *rest)) if rest else lowest),
            convolution(inner, width, size=1),
        )
        self.merge = convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return self.merge(features + functional.interpolate(self.below(features), scale_factor=2))


def segmenter(classes: int, widths: tuple[int, ...]) -> nn.Sequential:
    """From `channels` of a view to each pixel's log odds. Multiples of 16 fill vector units."""
    return nn.Sequential(
        convolution(3, widths[0], size=4, stride=2),
        Level(*widths),
        nn.Conv2d(widths[0], classes, 3, padding=1),
    )


def fit(
    kind: str,
    examples: Sequence[LabelledPicture],
    steps: int,
    seed: int,
    device: torch.device,
    checkpoint: Checkpoint,
    progress: Callable[[int], None],
) -> nn.Module:
    network = seeded(lambda: segmenter(CLASSES[kind], _WIDTHS[kind]), seed).to(device)
    network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    short_floats = has_bfloat16(device)

    def loss_of_batch(random: np.random.Generator) -> Tensor:
        batch = [
            _INPUT_AND_TARGET[kind](examples[i], random)
            for i in random.integers(len(examples), size=BATCH_SIZE)
        ]
        views, shares = (torch.from_numpy(np.stack(part)).to(device) for part in zip(*batch, strict=True))
        with torch.autocast(device.type, torch.bfloat16, enabled=short_floats):
            log_odds = network(views.contiguous(memory_format=torch.channels_last))
        return functional.cross_entropy(log_odds.float().contiguous(), shares)

    train(network, loss_of_batch, steps, seed, checkpoint, progress)
    return network.to(memory_format=torch.contiguous_format)


def has_bfloat16(device: torch.device) -> bool:
    """Where it has to be emulated, training takes ten times as long as in float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and "+avx512bf16" in processor_features()


class Shares(nn.Module):
    """Softmax over the classes, spelt out, since onnxruntime's own takes a fifth of the network's time."""

    def forward(self, log_odds: Tensor) -> Tensor:
        odds = (log_odds - log_odds.amax(dim=1, keepdim=True)).exp()
        return odds / odds.sum(dim=1, keepdim=True)


def export(network: nn.Module, path: Path, kind: str, recipe: dict[str, Any]) -> None:
    with_shares = nn.Sequential(network, Shares())
    names = {"input_names": ["view"], "output_names": ["shares"]}
    write_onnx(with_shares, torch.zeros(1, 3, *VIEW), path, kind, recipe, **names)
