"""The weights that a model's steps use: shipped networks, files that a step names, and torch tensors.

A model's folder has a copy of each weight file, so that neither a later release nor a later training can move
its scores.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from candy_bio.baselines.steps import RunsNetworks
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS
from candy_bio.models.people import file_digest
from candy_bio.runtime.contents import contents_of
from candy_bio.runtime.digest import is_built_in, tensor_bytes

Steps = Sequence[tuple[str, Any]]
"""Each with its name."""

FILES = "files"
"""The subfolder of a model that has the copies."""
WEIGHT_ENDINGS = (
    *(".onnx", ".pt", ".pth", ".ckpt", ".safetensors", ".bin"),
    *(".npy", ".npz", ".mat", ".h5", ".keras", ".pb", ".tflite", ".joblib", ".pkl"),
)
"""A user's step may also name a file that it writes, such as a log. Weights have these endings."""
NETWORKS_OF_RELEASE_0_2 = {
    "skin-finder": "05ff8466cabe9def4af3877daccb7e0d1bdeb0419bd42cfae02c5705f3581f18",
    "hand-finder": "85c046bca01cb8423f22fa49aa8440f5b399d94c64edd9cb90a1cb913caa50d8",
    "enhancer": "cfd273278e097ef2f6bdd0fa591f6c4feefe17aee1623847c00d7cdad17a0269",
}
"""The SHA-256 of the shipped networks that made the models and templates of 0.2, which record none."""


def networks_used(steps: Steps) -> dict[str, Path]:
    """The file of each shipped network that the steps run, by the network's name."""
    return {name: step.networks[name] for step in _running_networks(steps) for name in step.networks_used()}


def copy_networks(steps: Steps, folder: Path) -> dict[str, str]:
    """Copy the shipped networks that the steps run into a model's folder. Gives each copy's place in it."""
    places = {}
    for name, file in networks_used(steps).items():
        places[name] = f"{FILES}/{name}.onnx"
        (folder / FILES).mkdir(exist_ok=True)
        shutil.copyfile(file, folder / places[name])
    return places


def use_networks(steps: Steps, copies: Mapping[str, Path]) -> None:
    """Have the steps run a model's own copies, of those networks that this release ships in another form.

    An installed file that is the same is used as it is. Its results may be in the cache already.
    """
    others = {name: copy for name, copy in copies.items() if file_digest(copy) != _shipped_digest(name)}
    for step in _running_networks(steps):
        vars(step).pop("networks", None)  # those of a model that was loaded, and then saved again
        if others:
            step.networks = {**SHIPPED_NETWORKS, **others}


def networks_changed_since_0_2(steps: Steps) -> list[str]:
    """The names of the networks that the steps run, and that are not those of release 0.2."""
    files = networks_used(steps)
    return [name for name, file in files.items() if file_digest(file) != NETWORKS_OF_RELEASE_0_2[name]]


def weight_files(step: Any) -> dict[str, Path]:
    """The files of weights that a step's attributes name."""
    files = named_files(step)
    if files and not is_built_in(step):
        return {name: file for name, file in files.items() if file.suffix.lower() in WEIGHT_ENDINGS}
    return files


def named_files(step: Any) -> dict[str, Path]:
    """The files that a step's attributes name, such as its weights."""
    return {
        name: Path(value)
        for name, value in getattr(step, "__dict__", {}).items()
        if isinstance(value, str | Path) and Path(value).suffix and os.path.isfile(value)  # noqa: PTH113 - pathlib raises for long text
    }


def tensor_digest(step: Any) -> str:
    """SHA-256 of the weights of the torch modules that a step holds, or "" if it holds none."""
    torch, digest = sys.modules.get("torch"), hashlib.sha256()
    held = [step, *getattr(step, "__dict__", {}).values()]
    modules = [one for one in held if torch and isinstance(one, torch.nn.Module)]
    for module in modules:
        for tensor in module.state_dict().values():
            if torch and torch.is_tensor(tensor) and not torch.nn.parameter.is_lazy(tensor):
                digest.update(tensor_bytes(tensor))
    return digest.hexdigest() if modules else ""


def weight_digests(steps: Steps) -> dict[str, str]:
    """SHA-256 of each file that a step names, as "step__attribute", and of its tensors, as "step"."""
    digests = {}
    for name, step in steps:
        for attribute, file in named_files(step).items():
            digests[f"{name}__{attribute}"] = file_digest(file)
        if digest := tensor_digest(step):
            digests[name] = digest
    return digests


def _running_networks(steps: Steps) -> list[RunsNetworks]:
    """The built-in steps that run shipped networks, with those that lie within a user's step."""
    return [one for one in contents_of(list(steps)).objects if isinstance(one, RunsNetworks)]


def _shipped_digest(name: str) -> str:
    return file_digest(SHIPPED_NETWORKS[name]) if name in SHIPPED_NETWORKS else ""
