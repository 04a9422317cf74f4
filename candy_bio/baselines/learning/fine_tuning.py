"""Training that stops on the validation people, keeps its best weights, and resumes after a kill."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import xxhash
from torch import Tensor, nn

from candy_bio.baselines.learning.backbones import Backbone, Weights
from candy_bio.baselines.learning.losses import BatchLoss
from candy_bio.baselines.learning.modules import network_with_head, weights_of
from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.baselines.training.loop import Checkpoint, train
from candy_bio.core.errors import InputError

STEPS_BETWEEN_CHECKS = 50
_PATIENCE = 3
"""Checks in a row that may find no better weights."""
_VALIDATION_BATCHES = 8


@dataclass(frozen=True)
class Schedule:
    """How long, how fast and where a network is trained."""

    steps: int
    learning_rate: float
    seed: int
    device: torch.device


class _State(nn.Module):
    """All that a checkpoint must hold: the network, its best weights so far, and the losses at each check."""

    losses: Tensor

    def __init__(self, network: nn.Module, steps: int) -> None:
        super().__init__()
        self.network = network
        self.best = copy.deepcopy(network).requires_grad_(False)
        most_checks = math.ceil(steps / STEPS_BETWEEN_CHECKS)
        self.register_buffer("losses", torch.full((most_checks, 2), torch.nan))

    @property
    def checks(self) -> list[list[float]]:
        """The training and the validation loss at each check so far."""
        return self.losses[~self.losses[:, 0].isnan()].tolist()

    @property
    def checks_since_best(self) -> int:
        """How many checks ago the validation loss was lowest. It is always 0 if nothing validates."""
        latest_first = [validation for _, validation in reversed(self.checks)]
        return int(np.argmin(latest_first)) if latest_first else 0


def fine_tune(
    backbone: Backbone,
    head: Weights,
    loss_on: Callable[[TrainingSet], BatchLoss],
    samples: TrainingSet,
    validation: TrainingSet | None,
    schedule: Schedule,
) -> tuple[Weights, Weights, list[dict[str, float]]]:
    """Train a backbone and its head. Returns the best weights of each, and the losses at each check."""
    state = _State(network_with_head(backbone, head), schedule.steps).to(schedule.device)
    training_loss = loss_on(samples)
    validation_loss = loss_on(validation) if validation else None
    recent: list[float] = []

    def after_step(done: int, loss: float) -> None:
        if not np.isfinite(loss):
            raise InputError(f"the loss is {loss} at step {done}; lower learning_rate")
        recent.append(loss)
        mean = float(np.mean(recent))
        if done % STEPS_BETWEEN_CHECKS == 0 or done == schedule.steps:
            held_out = _mean_loss(state.network, validation_loss, schedule.seed)
            state.losses[len(state.checks)] = torch.tensor([mean, held_out])
            recent.clear()
            if state.checks_since_best == 0:
                state.best.load_state_dict(state.network.state_dict())
        checked = f", validation {state.checks[-1][1]:.3f}" if validation and state.checks else ""
        samples.progress(f"loss {mean:.3f}{checked}", done, schedule.steps)

    samples.progress("training", 0, schedule.steps)
    train(
        state,
        lambda random: training_loss(state.network, random),
        schedule.steps,
        schedule.seed,
        _checkpoint(samples.checkpoint, backbone.weights, schedule.device),
        learning_rate=schedule.learning_rate,
        after_step=after_step,
        finished=lambda: state.checks_since_best >= _PATIENCE,
    )
    history = [
        {"step": min(STEPS_BETWEEN_CHECKS * number, schedule.steps), "loss": loss}
        | ({"validation_loss": held_out} if validation else {})
        for number, (loss, held_out) in enumerate(state.checks, 1)
    ]
    return *weights_of(state.best), history


def _mean_loss(network: nn.Module, loss: BatchLoss | None, seed: int) -> float:
    """The mean loss over a few batches, which are the same at every check. Without a loss it is 0."""
    if loss is None:
        return 0.0
    random = np.random.default_rng(seed)
    network.eval()
    with torch.no_grad():
        losses = [loss(network, random).item() for _ in range(_VALIDATION_BATCHES)]
    network.train()
    return float(np.mean(losses))


def _checkpoint(place: Path | None, weights: Weights, device: torch.device) -> Checkpoint | None:
    """The checkpoint for training that starts from these weights, if the run gives a `place` for one.

    The place depends on the step's parameters and samples. The first weights and the device matter too.
    """
    if place is None:
        return None
    start = xxhash.xxh3_64(f"{torch.__version__} {device.type}".encode())
    for value in weights.values():
        start.update(value.tobytes())
    return Checkpoint(place.with_name(start.hexdigest() + place.name), {}, STEPS_BETWEEN_CHECKS)
