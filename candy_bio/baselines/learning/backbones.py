"""A ResNet's first weights: pretrained, from the model hub or a folder, or small and random."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.imaging.devices import require_torch_extra

Weights = dict[str, NDArray[Any]]
"""By the names that torchvision and timm use."""

RESNET_18 = "timm/resnet18.a1_in1k"
FILE = "model.safetensors"
_SMALL_WIDTHS = (24, 48, 96, 192)
_FROM_TRANSFORMERS = {
    r"^resnet\.": "",
    r"^embedder\.embedder\.convolution": "conv1",
    r"^embedder\.embedder\.normalization": "bn1",
    r"^encoder\.stages\.(\d)\.layers": lambda found: f"layer{int(found[1]) + 1}",
    r"layer\.(\d)\.convolution": lambda found: f"conv{int(found[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda found: f"bn{int(found[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
}


def pretrained(backbone: str | Path, stages: int) -> Weights:
    """The stem and the first stages, for grey pictures. Only safetensors are read, so no code runs."""
    require_torch_extra("huggingface_hub", "safetensors")
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    path = _located(backbone)
    try:
        stored = {_common_name(name): value for name, value in load_file(path).items()}
    except SafetensorError:
        raise InputError(f"{path} is damaged, or is no safetensors file") from None
    if not all(name in stored for name in ("conv1.weight", f"layer{stages}.0.conv2.weight")):
        raise InputError(
            f"backbone {backbone} is no ResNet of {stages} stages or more, as timm, torchvision or "
            f"transformers saves one; use one such as {RESNET_18}, or run your network with TorchStep"
        )
    kept = re.compile(rf"(conv1|bn1|layer[1-{stages}])\..*(weight|bias|running_mean|running_var)")
    weights = {name: value.float().numpy() for name, value in stored.items() if kept.fullmatch(name)}
    weights["conv1.weight"] = weights["conv1.weight"].sum(axis=1, keepdims=True)
    return weights


def _common_name(name: str) -> str:
    for pattern, replacement in _FROM_TRANSFORMERS.items():
        name = re.sub(pattern, replacement, name)  # type: ignore[call-overload]
    return name


def _located(backbone: str | Path) -> Path:
    from huggingface_hub import hf_hub_download

    path = Path(backbone).expanduser()
    if path.is_dir():
        if not (path / FILE).is_file():
            raise InputError(f"backbone {path} holds no {FILE}; weights in other formats are not read")
        return path / FILE
    if path.is_file():
        return path
    if not isinstance(backbone, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", backbone):
        raise InputError(f"backbone {backbone} is neither a folder nor a model's name, such as {RESNET_18}")
    try:
        return Path(hf_hub_download(backbone, FILE))
    except (OSError, ValueError) as error:
        raise InputError(
            f"backbone {backbone} is no folder here, and its {FILE} cannot be had from the model hub "
            f"({type(error).__name__}); download it where there is a network, and name its folder as backbone"
        ) from None


def filter_spread(weights: Weights) -> float:
    """The standard deviation of all the convolutions' weights."""
    return float(np.concatenate([value.ravel() for value in weights.values() if value.ndim == 4]).std())


def small(stages: int, random: np.random.Generator) -> Weights:
    """A narrow ResNet of one block a stage, to be trained from nothing."""
    inputs = _SMALL_WIDTHS[0]
    weights = {"conv1.weight": random_filters((inputs, 1, 7, 7), random)}
    for stage, width in enumerate(_SMALL_WIDTHS[:stages], 1):
        shapes = {"conv1": (width, inputs, 3, 3), "conv2": (width, width, 3, 3)}
        shapes |= {"downsample.0": (width, inputs, 1, 1)} if stage > 1 else {}
        weights |= {f"layer{stage}.0.{name}.weight": random_filters(s, random) for name, s in shapes.items()}
        inputs = width
    return weights


def random_filters(shape: tuple[int, ...], random: np.random.Generator) -> NDArray[np.float32]:
    """As torch starts a convolution."""
    return (random.uniform(-1, 1, shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)
