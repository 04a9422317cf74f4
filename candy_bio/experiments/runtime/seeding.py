"""Taking a run's seed to every source of random numbers that a step can use."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import load_pipeline
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.tasks import Task
from candy_bio.experiments.runtime.cache import key_of
from candy_bio.experiments.runtime.digest import is_ours

_SEED_NAMES = ("random_state", "seed")
_GLOBAL_GENERATORS = threading.RLock()


def seed_for(seed: int, *what: str) -> int:
    """A seed of 32 bits for one call, from the run's seed and what the call is given."""
    return int(key_of(str(seed), *what)[:8], 16)


def seeded_pipeline(spec: Any, anatomy: Anatomy, task: Task, seed: int) -> Pipeline:
    """`load_pipeline` with its random numbers fixed, and with the seed in our own steps that have none.

    Other steps are seeded call by call, by `seeded`.
    """
    torch_was_loaded = "torch" in sys.modules
    with seeded(seed):
        pipeline = load_pipeline(spec, anatomy, task)
    if not torch_was_loaded and "torch" in sys.modules:  # a new network's weights came from an unseeded torch
        return seeded_pipeline(spec, anatomy, task, seed)
    for _, step in pipeline.steps:
        if is_ours(step):
            for owner, name in _unset_seeds(step):
                setattr(owner, name, seed)
    return pipeline


@contextmanager
def seeded(seed: int, step: Any = None) -> Iterator[None]:
    """Seed the global generators and the step's unset seeds for one call, and then put them back.

    An unset seed means new numbers at each call. Set once and for all, it would give every sample the same
    noise, and strangers would match by it.
    """
    import cv2

    with _GLOBAL_GENERATORS, ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        cv2.setRNGSeed(seed % 2**31)
        if torch := sys.modules.get("torch"):
            gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            undo.enter_context(torch.random.fork_rng(devices=gpus))
            (torch.manual_seed if gpus else torch.default_generator.manual_seed)(seed)
        for place, (owner, name) in enumerate(_unset_seeds(step)):
            undo.callback(setattr, owner, name, None)
            setattr(owner, name, (seed + place) % 2**32)
        yield


def _unset_seeds(step: Any) -> list[tuple[Any, str]]:
    """Each one's owner, which is the step or an estimator within it, and its name."""
    try:
        owners = [step, *step.get_params(deep=True).values()]
    except AttributeError:  # it is no estimator, or it keeps its arguments under other names
        owners = [step]
    return [
        (owner, name)
        for owner in owners
        for name in _SEED_NAMES
        if getattr(owner, "__dict__", {}).get(name, 0) is None
    ]
