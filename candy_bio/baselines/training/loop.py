"""The training loop that all of candy-bio's networks use, and its checkpoints.

A step's random numbers follow from the seed and the step's number alone, so a run that is stopped and
resumed ends with the same weights as one that was not.
"""

import json
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file
from candy_bio.core.toml_files import require_version

FORMAT_VERSION = 1
STEPS_BETWEEN_CHECKPOINTS = 100

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Checkpoint:
    """A file of plain arrays, and the settings and data of the run that it belongs to."""

    path: Path
    recipe: dict[str, Any]
    steps_between: int | None = None
    """By default, STEPS_BETWEEN_CHECKPOINTS."""

    @classmethod
    def beside(cls, weights: Path, recipe: dict[str, Any]) -> Self:
        """The checkpoint of the run that will write the file `weights`."""
        return cls(weights.with_name(f"{weights.name}.checkpoint"), recipe)

    def save(self, step: int, network: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        """Write the state of the network and of the optimiser after this many steps."""
        tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{index}/{name}": value for name, value in state.items()}
        about = json.dumps({"format_version": FORMAT_VERSION, "step": step, "recipe": self.recipe})
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_file(self.path, overwrite=True) as scratch, scratch.open("wb") as file:
            np.savez(file, about=about, **{name: value.cpu().numpy() for name, value in tensors.items()})

    def restore(self, network: nn.Module, optimiser: torch.optim.Optimizer) -> int:
        """Load the file if there is one, and give the number of steps already done."""
        if not self.path.exists():
            return 0
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                arrays = dict(stored)
            about = json.loads(arrays.pop("about").item())
            self._require_same_run(about)
            groups: dict[str, dict[str, Tensor]] = {}
            for key, value in arrays.items():
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = torch.from_numpy(value)
            network.load_state_dict(groups.pop("network"))
            state = {int(index): values for index, values in groups.items()}
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
            return int(about["step"])
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile):
            raise InputError(
                f"{self.path} is damaged or is no checkpoint; remove it to start again"
            ) from None

    def _require_same_run(self, about: dict[str, Any]) -> None:
        """Raise `InputError` if the stored checkpoint has another recipe."""
        require_version(about["format_version"], FORMAT_VERSION, self.path)
        for name, value in self.recipe.items():
            if about["recipe"][name] != value:
                raise InputError(
                    f"{self.path} is from a run with {name} {about['recipe'][name]}, not {value}; "
                    "repeat that run's command to resume it, or choose another output"
                )


def seeded(build: Callable[[], Network], seed: int) -> Network:
    """A network whose first weights follow from `seed`. The caller's random numbers are left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build()


def train(
    network: nn.Module,
    loss_of_batch: Callable[[np.random.Generator], Tensor],
    steps: int,
    seed: int,
    checkpoint: Checkpoint | None = None,
    progress: Callable[[int], None] = lambda done: None,
    *,
    learning_rate: float = 3e-3,
    after_step: Callable[[int, float], None] | None = None,
    finished: Callable[[], bool] = lambda: False,
) -> None:
    """Train with AdamW, a short warm-up and a cosine decay. The network ends on the CPU, in eval mode.

    `after_step` is given the steps done and the last loss, before any checkpoint of them is saved.
    Training stops early once `finished` returns true.
    """
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.01)
    first = checkpoint.restore(network, optimiser) if checkpoint else 0
    network.train()
    for step in range(first, steps):
        if finished():
            break
        warm_up = min(1, 20 * (step + 1) / steps)
        share = warm_up * (1 + math.cos(math.pi * step / steps)) / 2
        optimiser.param_groups[0]["lr"] = learning_rate * share
        optimiser.zero_grad()
        loss = loss_of_batch(np.random.default_rng([seed, step]))
        loss.backward()
        optimiser.step()
        if after_step:
            after_step(step + 1, loss.item())
        if checkpoint and (step + 1) % (checkpoint.steps_between or STEPS_BETWEEN_CHECKPOINTS) == 0:
            checkpoint.save(step + 1, network, optimiser)
        progress(step + 1)
    network.eval().cpu()


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """A convolution, followed by batch normalisation and a ReLU."""
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class Residual(nn.Sequential):
    """Layers whose output is added to their input."""

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)
