"""Taking a run's seed to every source of random numbers that a step can use."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from candy_bio.runtime.cache import key_of

_SEED_NAMES = ("random_state", "seed")
_GLOBAL_GENERATORS = threading.RLock()
_will_be_put_back: ContextVar[bool] = ContextVar("will_be_put_back", default=False)


def seed_for(seed: int, *what: str) -> int:
    """A seed of 32 bits for one call, from the run's seed and what the call is given."""
    return int(key_of(str(seed), *what)[:8], 16)


@contextmanager
def generators_put_back() -> Iterator[None]:
    """Restore the global generators afterwards. Around many `seeded` calls, it spares each one that work."""
    with _GLOBAL_GENERATORS, ExitStack() as undo:
        if not _will_be_put_back.get():
            undo.callback(random.setstate, random.getstate())
            undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
            undo.callback(_will_be_put_back.reset, _will_be_put_back.set(True))
        yield


@contextmanager
def seeded(seed: int, step: Any = None) -> Iterator[None]:
    """Seed the global generators and the step's unset seeds for one call, and then put them back.

    An unset seed means new numbers at each call. If it were set only once, every sample would get the same
    noise, and impostors would match by it.
    """
    import cv2

    with generators_put_back(), ExitStack() as undo:
        undo.callback(_will_be_put_back.reset, _will_be_put_back.set(False))  # the step may call another
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        cv2.setRNGSeed(seed % 2**31)
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            undo.enter_context(torch.random.fork_rng(devices=gpus))
            (torch.manual_seed if gpus else torch.default_generator.manual_seed)(seed)
        for place, (owner, name) in enumerate(unset_seeds(step)):
            undo.callback(setattr, owner, name, None)
            setattr(owner, name, (seed + place) % 2**32)
        yield


def seeds_of(step: Any) -> list[tuple[Any, str]]:
    """The step's seed parameters. Each is its owner, the step or an estimator within it, and its name."""
    try:
        owners = [step, *step.get_params(deep=True).values()]
    except AttributeError:  # it is no estimator, or it keeps its arguments under other names
        owners = [step]
    return [
        (owner, name) for owner in owners for name in _SEED_NAMES if name in getattr(owner, "__dict__", {})
    ]


def unset_seeds(step: Any) -> list[tuple[Any, str]]:
    """Those of the step's seed parameters that are None."""
    return [(owner, name) for owner, name in seeds_of(step) if vars(owner)[name] is None]
