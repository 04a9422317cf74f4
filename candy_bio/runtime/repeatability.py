"""Refusing a step whose result for a sample changes from call to call, or with the rest of its batch.

No later decision could repeat the scores of such a step. Noise is allowed if it follows from a seed, so every
source of random numbers is put in the same state for each call. The exception is torch's generator in a step
that runs a network, since a trained network is meant to be fixed.
"""

import copy
import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.runtime.contents import contents_of
from candy_bio.runtime.seeding import generators_put_back, seeded
from candy_bio.runtime.workers import is_users_module

SAMPLES_TRIED = 3
_BETWEEN_CALLS = 1e-4
_BETWEEN_BATCHES = 1e-2
"""These two are the shares by which rounding may move results. A GPU adds up each shape in its own order."""


def require_fixed(name: str, step: Any, call: Callable[[list[Any]], Any], batch: Sequence[Any]) -> Any:
    """Call a step a few times, and raise `InputError` unless its results stay the same. Return the results.

    `call` takes a list of the batch's items, and gives the step's result for each. The check leaves all
    random generators as they were, so that it changes no score.
    """
    items = list(batch[:SAMPLES_TRIED])

    def results(given: list[Any], seed: int = 0, torch_seed: int | None = None) -> Any:
        with seeded(seed, step):
            if torch_seed is not None:
                _seed_torch(torch_seed)
            return call([copy.deepcopy(item) for item in given])  # a step may write to its input

    def results_afresh(given: list[Any], torch_seed: int | None = None) -> Any:
        with _own_generators_put_back(step):
            return results(given, torch_seed=torch_seed)

    results_afresh(items)  # a step may import its libraries or load its network at its first call
    with _networks_run() as networks:
        first = results_afresh(items)
    second = results_afresh(items, torch_seed=1 if networks else None)
    if _differ(first, second, _BETWEEN_CALLS):
        advice = (
            "dropout that stays on in eval mode is the usual cause: call eval(), or give a dropout "
            "function training=self.training. Noise that you want belongs in a step of its own"
            if networks
            else "keep no state between calls, and draw any noise from numpy's global generator, or from one "
            "that is seeded by a parameter `seed`"
        )
        raise InputError(f'step "{name}" gives another result each time for the same sample; {advice}')

    if len(items) == 1:
        return first
    # Each goes with a copy of itself, since some networks cannot take a batch of one.
    apart = [results_afresh([item, item])[0] for item in items]
    if _differ(first, apart, _BETWEEN_BATCHES):
        with _own_generators_put_back(step):
            is_noisy = _differ(results(items, seed=0), results(items, seed=1), _BETWEEN_CALLS)
        if not is_noisy:
            raise InputError(
                f'step "{name}" uses the rest of its batch, so each result depends on the other samples; '
                "learn such statistics in fit, and let a network's BatchNorm keep running statistics"
            )
    return first


def _differ(first: Any, second: Any, tolerance: float) -> bool:
    """Whether two results differ by more than a share of the first one's size."""
    before, after = _numbers(first), _numbers(second)
    return before.shape != after.shape or bool(abs(after - before).sum() > tolerance * abs(before).sum())


def _numbers(value: Any) -> NDArray[np.float64]:
    """All the finite numbers in a result. The reason why a sample was rejected has none."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return np.concatenate([np.empty(0), *map(_numbers, value)])
    array = np.ravel(value)
    if array.dtype.kind not in "biuf":
        return np.empty(0)
    return array[np.isfinite(array)].astype(np.float64)


def _seed_torch(seed: int) -> None:
    """Seed the generators that `seeded` will put back."""
    torch = sys.modules["torch"]
    (torch.manual_seed if torch.cuda.is_initialized() else torch.default_generator.manual_seed)(seed)


@contextmanager
def _networks_run() -> Iterator[list[Any]]:
    """Yield a list, to which every torch module that this thread calls is added."""
    networks: list[Any] = []
    thread = threading.get_ident()

    def notice(module: Any, inputs: Any) -> None:
        if threading.get_ident() == thread:
            networks.append(module)

    with ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(notice))
        yield networks


@contextmanager
def _own_generators_put_back(step: Any) -> Iterator[None]:
    """Restore afterwards the random generators that the step, or any of the user's modules, holds."""
    modules = [sys.modules[name] for name in list(sys.modules) if is_users_module(name)]
    variables = [value for module in modules for value in vars(module).values()]
    torch_generator = getattr(sys.modules.get("torch"), "Generator", np.random.RandomState)
    with generators_put_back(), ExitStack() as undo:  # the first keeps other threads from the step
        for one in (*contents_of(step).objects, *variables):
            if isinstance(one, np.random.Generator):
                undo.callback(setattr, one.bit_generator, "state", one.bit_generator.state)
            elif isinstance(one, np.random.RandomState | torch_generator):
                undo.callback(one.set_state, one.get_state())
            elif type(one) is random.Random:
                undo.callback(one.setstate, one.getstate())
        yield
