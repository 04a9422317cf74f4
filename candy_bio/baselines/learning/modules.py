"""Making torch modules of backbones and heads. The transformers library builds every backbone."""

import inspect
import re
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
import transformers
import xxhash
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers.utils import logging

from candy_bio.baselines.learning.backbones import STAGES, Architecture, Backbone, Weights, patch_size
from candy_bio.baselines.learning.hub import CONFIG
from candy_bio.core.errors import InputError

_PHOTOGRAPH_MEAN, _PHOTOGRAPH_SPREAD = 0.449, 0.226
"""The brightness of ImageNet's photographs, on a scale from 0 to 1."""
_UNUSED = re.compile(r"^pooler\.|^(post_)?layernorm\.|num_batches_tracked$|mask_token$")
"""The names of the weights that play no part in a model's maps of features."""
_BUILDING = threading.RLock()
"""transformers changes settings of the whole process while it builds a model."""
_last_built: dict[tuple[str, str], nn.Module] = {}


class FeatureMaps(nn.Module):
    """A backbone, from standardised grey pictures (B, 1, H, W) to maps of features (B, C, rows, columns)."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.architecture = backbone.architecture
        self.model = _built(backbone)
        self.options = {"output_hidden_states": True}
        if "interpolate_pos_encoding" in inspect.signature(self.model.forward).parameters:
            self.options["interpolate_pos_encoding"] = True  # it then takes pictures of any size

    def forward(self, pictures: Tensor) -> Tensor:
        output = self.model(pixel_values=self._preprocessed(pictures), **self.options)
        layers = output.get("reshaped_hidden_states") or output.hidden_states
        if _can_be_cut(self.model.config):
            features = layers[-1]
        else:
            features = layers[round((len(layers) - 1) * self.architecture["stages"] / STAGES)]
        if features.ndim == 4:
            return features
        # A transformer gives a row for each patch, after some rows that stand for the whole picture.
        rows, columns = (side // patch_size(self.architecture) for side in pictures.shape[2:])
        return features[:, -rows * columns :].transpose(1, 2).unflatten(2, (rows, columns))

    def _preprocessed(self, pictures: Tensor) -> Tensor:
        """The pictures with as many channels as the backbone takes, and normalised as it was trained."""
        if "mean" in self.architecture:
            mean, spread = (pictures.new_tensor(self.architecture[name]) for name in ("mean", "std"))
            photographs = _PHOTOGRAPH_MEAN + _PHOTOGRAPH_SPREAD * pictures
            pictures = (photographs - mean.view(-1, 1, 1)) / spread.view(-1, 1, 1)
        return pictures.expand(-1, getattr(self.model.config, "num_channels", 3), -1, -1)


def network_with_head(backbone: Backbone, head: Weights) -> nn.Sequential:
    """The backbone, followed by a 1 x 1 convolution called "head" and its normalisation, "head_bn".

    `head` has their weights. It need not have the normalisation's, which then starts as torch's does.
    """
    outputs, inputs, _, _ = head["head.weight"].shape
    with torch.random.fork_rng(devices=[]):
        layers = OrderedDict(
            backbone=FeatureMaps(backbone),
            head=nn.Conv2d(inputs, outputs, 1, bias=False),
            head_bn=nn.BatchNorm2d(outputs),
        )
    network = nn.Sequential(layers)
    network.load_state_dict(_as_tensors(head), strict=False)
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def weights_of(network: nn.Module) -> tuple[Weights, Weights]:
    """Copies of the weights of a `network_with_head`: those of its backbone, and those of its head."""
    head = {name: value for name, value in network.state_dict().items() if name.startswith("head")}
    return as_arrays(network.get_submodule("backbone.model").state_dict()), as_arrays(head)


def run_network(
    backbone: Backbone, head: Weights | None, images: Sequence[NDArray[np.float32]], device: torch.device
) -> NDArray[np.float32]:
    """The maps (B, C, rows, columns) that a backbone, with or without a head, makes of a batch of images."""
    with torch.inference_mode():
        maps = _ready_network(backbone, head, device)(as_batch(images, device))
    return np.ascontiguousarray(maps.cpu().numpy())


def _ready_network(backbone: Backbone, head: Weights | None, device: torch.device) -> nn.Module:
    """The network in eval mode. The last one is kept, since building it takes longer than a batch does."""
    digest = xxhash.xxh3_128(repr(backbone.architecture).encode())
    for value in (*backbone.weights.values(), *(head or {}).values()):
        digest.update(np.ascontiguousarray(value).data)
    key = digest.hexdigest(), str(device)
    with _BUILDING, torch.inference_mode(False):
        if key not in _last_built:
            network = network_with_head(backbone, head) if head else FeatureMaps(backbone)
            _last_built.clear()
            _last_built[key] = network.to(device, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        return _last_built[key]


def as_batch(images: Sequence[NDArray[np.float32]], device: torch.device) -> Tensor:
    """The images as one tensor (B, 1, H, W) on the device."""
    return torch.from_numpy(np.array(images, np.float32)[:, None]).to(device)


def _can_be_cut(config: Any) -> bool:
    """Whether a model's configuration says how deep it is. Any other model runs whole."""
    return hasattr(config, "depths") or hasattr(config, "num_hidden_layers")


def _built(backbone: Backbone) -> Any:
    """The transformers model with the backbone's architecture and a copy of its weights."""
    tensors = _as_tensors(backbone.weights)
    with quietly():
        model, report = load_model(backbone.architecture["config"], tensors)
    require_complete(report["missing_keys"], "of this network")
    if unused := [name for name in report["unexpected_keys"] if not _UNUSED.search(name)]:
        raise InputError(f"the backbone is no plain ResNet, since it has weights such as {min(unused)}")
    for name, *_ in report["mismatched_keys"]:  # a wide ResNet has wider layers than any configuration gives
        layer, _, attribute = name.rpartition(".")
        getattr(model.get_submodule(layer), attribute).data = tensors[name]
    return model


def load_model(settings: Architecture, tensors: dict[str, Tensor]) -> tuple[Any, dict[str, Any]]:
    """A model with these settings and weights, and the report of those that it lacked or could not use."""
    config = transformers.AutoConfig.for_model(**settings)
    model_class: Any = transformers.MODEL_MAPPING[type(config)]
    return model_class.from_pretrained(
        None,
        config=config,
        state_dict=tensors,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )


def require_complete(missing: set[str], name: str) -> None:
    """Refuse a backbone that lacks weights, which transformers would fill with random numbers."""
    if needed := [key for key in missing if not _UNUSED.search(key)]:
        raise InputError(
            f"backbone {name} lacks {len(needed)} of the weights that its configuration calls for, such as "
            f"{min(needed)}; its weights and its {CONFIG} do not belong together"
        )


@contextmanager
def quietly() -> Iterator[None]:
    """Let transformers build a model without printing, and without drawing on the caller's random numbers."""
    with _BUILDING, torch.random.fork_rng(devices=[]), ExitStack() as undo:
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            undo.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        yield


def _as_tensors(weights: Weights) -> dict[str, Tensor]:
    """Copies of the arrays, as tensors."""
    return {name: torch.tensor(value) for name, value in weights.items()}


def as_arrays(tensors: dict[str, Tensor]) -> Weights:
    """Copies of the tensors, as arrays."""
    return {name: np.array(value.cpu().numpy(), order="C") for name, value in tensors.items()}
