"""The network that both region finders use, a small U-Net, and its training."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from candy_bio.baselines.training.loop import Checkpoint, Residual, convolution, seeded, train
from candy_bio.baselines.training.onnx_export import write_onnx
from candy_bio.baselines.training.region_examples import CLASSES, LabelledPicture
from candy_bio.baselines.training.region_views import hand_input_and_target, skin_input_and_target
from candy_bio.imaging.regions.views import VIEW
from candy_bio.imaging.vectors import processor_features

BATCH_SIZE = 32
_LEARNING_RATE, _FINE_TUNING_RATE = 3e-3, 1.5e-3
_FILTER_NORM = 2
"""About the length that training gives to a convolution's filter."""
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
    """A U-Net from the `channels` of a view to each cell's log odds for each class.

    `widths` are the numbers of features at each level. Multiples of 16 fill a processor's vector units.
    """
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
    start_from: Path | None = None,
) -> nn.Module:
    """Train a finder, from random weights or from those in the ONNX file `start_from`."""

    def draw_batch(random: np.random.Generator, size: int) -> tuple[Tensor, Tensor]:
        chosen = random.integers(len(examples), size=size)
        views, targets = zip(*(_INPUT_AND_TARGET[kind](examples[i], random) for i in chosen), strict=True)
        return torch.from_numpy(np.stack(views)), torch.from_numpy(np.stack(targets))

    network = seeded(lambda: segmenter(CLASSES[kind], _WIDTHS[kind]), seed)
    if start_from:
        typical_views, _ = draw_batch(np.random.default_rng(seed), 8 * BATCH_SIZE)
        load_exported(network, start_from, typical_views)
    network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    use_bfloat16 = has_bfloat16(device)

    def loss_of_batch(random: np.random.Generator) -> Tensor:
        views, targets = draw_batch(random, BATCH_SIZE)
        with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
            log_odds = network(views.to(device, memory_format=torch.channels_last))
        return functional.cross_entropy(log_odds.float().contiguous(), targets.to(device))

    learning_rate = _FINE_TUNING_RATE if start_from else _LEARNING_RATE
    train(network, loss_of_batch, steps, seed, checkpoint, progress, learning_rate=learning_rate)
    return network.to(memory_format=torch.contiguous_format)


@torch.no_grad()
def load_exported(network: nn.Module, path: Path, views: Tensor) -> None:
    """Give a new `segmenter` the weights of an exported one, so that both compute the same.

    Exporting folds each batch normalisation into the convolution before it. Training needs them apart, so
    each normalisation is rebuilt from the mean and variance of its input on these typical `views`.
    """
    graph = onnx.load(path).graph
    convolutions = (node for node in graph.node if node.op_type == "Conv")
    stored = {array.name: onnx.numpy_helper.to_array(array) for array in graph.initializer}
    weights = ([torch.tensor(stored[name]) for name in node.input[1:]] for node in convolutions)

    def load_block(block: Any, inputs: tuple[Tensor]) -> None:
        weight, bias = next(weights)
        convolve, normalise, _ = block.children()
        # The normalisation undoes any scale, but the scale decides how far each step of training reaches.
        scale = weight.flatten(1).norm(dim=1).clamp(min=1e-8) / _FILTER_NORM
        convolve.weight.copy_(weight / scale[:, None, None, None])
        variance, mean = torch.var_mean(convolve(*inputs), dim=(0, 2, 3))
        normalise.running_mean.copy_(mean)
        normalise.running_var.copy_(variance)
        normalise.weight.copy_(scale * (variance + normalise.eps).sqrt())
        normalise.bias.copy_(scale * mean + bias)

    # The file lists its convolutions in the order in which they run, and so do the hooks.
    blocks = [module for module in network.modules() if nn.BatchNorm2d in map(type, module.children())]
    hooks = [block.register_forward_pre_hook(load_block) for block in blocks]
    network.eval()(views)
    for hook in hooks:
        hook.remove()
    *_, last = network.children()
    last.load_state_dict(dict(zip(("weight", "bias"), next(weights), strict=True)))


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 itself. Emulating it is ten times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and "+avx512bf16" in processor_features()


class Shares(nn.Module):
    """Softmax over the classes, spelt out, since onnxruntime's own takes a fifth of the network's time."""

    def forward(self, log_odds: Tensor) -> Tensor:
        odds = (log_odds - log_odds.amax(dim=1, keepdim=True)).exp()
        return odds / odds.sum(dim=1, keepdim=True)


def export(network: nn.Module, path: Path, kind: str, recipe: dict[str, Any]) -> None:
    """Write a trained finder as ONNX. It gives shares, where the network gives log odds."""
    with_shares = nn.Sequential(network, Shares())
    names = {"input_names": ["view"], "output_names": ["shares"]}
    write_onnx(with_shares, torch.zeros(1, 3, *VIEW), path, kind, recipe, **names)
