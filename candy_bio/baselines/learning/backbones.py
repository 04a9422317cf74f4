"""A backbone as plain data: the configuration from which transformers builds it, and its weights.

Plain data can be stored without pickle, and can be part of a cache key. `pretrained` reads a backbone from
its files, and `modules` makes a torch module of it.

A backbone has four stages, and only the first few are kept. For a vision transformer, a stage is a quarter
of its layers.
"""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Weights = dict[str, NDArray[Any]]
"""Arrays by the names that their module's `state_dict` gives them."""
Architecture = dict[str, Any]
"""It has "config" for transformers, and "stages". A backbone for colour also has "mean" and "std"."""

STAGES = 4
_SMALL_WIDTHS = (24, 48, 96, 192)
STEM = "embedder.embedder.convolution.weight"
_TIMM_NAMES = {
    r"^resnet\.": "",
    r"^conv1\.": "embedder.embedder.convolution.",
    r"^bn1\.": "embedder.embedder.normalization.",
    r"^layer(\d)\.": lambda found: f"encoder.stages.{int(found[1]) - 1}.layers.",
    r"\.conv(\d)\.": lambda found: f".layer.{int(found[1]) - 1}.convolution.",
    r"\.bn(\d)\.": lambda found: f".layer.{int(found[1]) - 1}.normalization.",
    r"\.downsample\.0\.": ".shortcut.convolution.",
    r"\.downsample\.1\.": ".shortcut.normalization.",
}
"""From the names that timm and torchvision give a ResNet's weights, to those of transformers."""


class Backbone(NamedTuple):
    architecture: Architecture
    weights: Weights


def small(stages: int, random: np.random.Generator) -> Backbone:
    """A narrow ResNet with one block in each stage and random weights, to be trained from nothing."""
    inputs = _SMALL_WIDTHS[0]
    weights = {"conv1.weight": random_filters((inputs, 1, 7, 7), random)}
    for stage, width in enumerate(_SMALL_WIDTHS[:stages], 1):
        shapes = {"conv1": (width, inputs, 3, 3), "conv2": (width, width, 3, 3)}
        if stage > 1:
            shapes["downsample.0"] = (width, inputs, 1, 1)
        for name, shape in shapes.items():
            weights[f"layer{stage}.0.{name}.weight"] = random_filters(shape, random)
        inputs = width
    return resnet_of(weights)


def resnet_of(weights: Weights) -> Backbone:
    """The ResNet that has these weights, under the names of timm or transformers.

    Its depth and widths are read from their shapes. A batch normalisation that has no weights starts as
    torch's does.
    """
    weights = {transformers_name(name): value for name, value in weights.items()}
    is_bottleneck = convolution_name(0, 0, 2) in weights
    last_layer = 2 if is_bottleneck else 1
    depths, widths = [], []
    for stage in range(STAGES):
        any_block = convolution_name(stage, r"\d+", last_layer)
        blocks = [name for name in weights if re.fullmatch(any_block, name)]
        if blocks:
            depths.append(len(blocks))
            widths.append(len(weights[blocks[0]]))
    config = {
        "model_type": "resnet",
        "num_channels": weights[STEM].shape[1],
        "embedding_size": len(weights[STEM]),
        "layer_type": "bottleneck" if is_bottleneck else "basic",
        "depths": depths,
        "hidden_sizes": widths,
    }
    return Backbone({"config": config, "stages": len(depths)}, _fresh_normalisations(weights) | weights)


def transformers_name(name: str) -> str:
    """The name that transformers gives to one of a ResNet's weights."""
    for pattern, replacement in _TIMM_NAMES.items():
        name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
    return name


def convolution_name(stage: int, block: int | str, layer: int) -> str:
    """What transformers calls the filters of one convolution of a ResNet. Everything counts from 0."""
    return f"encoder.stages.{stage}.layers.{block}.layer.{layer}.convolution.weight"


def _fresh_normalisations(weights: Weights) -> Weights:
    """The starting values of the batch normalisation that follows each of a ResNet's convolutions."""
    starts = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}
    fresh = {}
    for name, filters in weights.items():
        if name.endswith(".convolution.weight"):
            layer = name.removesuffix(".convolution.weight")
            for part, start in starts.items():
                fresh[f"{layer}.normalization.{part}"] = np.full(len(filters), start, np.float32)
    return fresh


def patch_size(architecture: Architecture) -> int:
    """The side of the patches into which the backbone cuts a picture, or 1 if it cuts none."""
    side = architecture["config"].get("patch_size", 1)
    return side if isinstance(side, int) else max(side)


def filter_spread(weights: Weights) -> float:
    """The standard deviation of the weights of all the convolutions and linear layers."""
    return float(np.concatenate([value.ravel() for value in weights.values() if value.ndim in (2, 4)]).std())


def random_filters(shape: tuple[int, ...], random: np.random.Generator) -> NDArray[np.float32]:
    """Starting weights for a convolution, drawn as torch draws them."""
    return (random.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)
