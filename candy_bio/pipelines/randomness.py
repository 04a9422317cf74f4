"""Telling whether a step's training is random, so that another seed would give another model."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from candy_bio.runtime.digest import is_built_in
from candy_bio.runtime.seeding import seeds_of

_DREW_NUMBERS = "_fit_drew_random_numbers"
_ONE_SOLUTION = (
    *("SVC", "NuSVC", "LinearSVC"),
    *("LogisticRegression", "LogisticRegressionCV", "Ridge", "RidgeClassifier"),
    *("PCA", "KernelPCA", "TruncatedSVD"),
)
"""scikit-learn's estimators whose `random_state` only changes the way by which they reach their solution."""


@contextmanager
def noting_draws(step: Any) -> Iterator[None]:
    """Mark a user's step if the code in this context draws from the global random generators."""
    before = _generator_states()
    yield
    if _generator_states() != before and not is_built_in(step):
        with suppress(AttributeError):  # it takes no new attributes
            setattr(step, _DREW_NUMBERS, True)


def training_seed(step: Any, run_seed: int, *, has_learnt: bool) -> int | None:
    """The seed on which a fitted step depends, or None if nothing in its training is random.

    Training is random if the step has a parameter `seed` or `random_state`, if it trains a torch network, or
    if its `fit` drew from the global generators. A parameter that has been set overrules the run's seed.
    """
    if is_built_in(step) and getattr(step, "frozen_part", None):  # its head is solved for exactly
        return None
    seeds = _seeds_that_matter(step, has_learnt)
    own_seeds = [seed for seed in seeds if seed is not None]
    if own_seeds:
        is_number = isinstance(own_seeds[0], int | np.integer)  # and not a generator
        return int(own_seeds[0]) if is_number else 0
    attributes = getattr(step, "__dict__", {})
    has_trained_network = has_learnt and _any_is_network([step, *attributes.values()])
    if seeds or _DREW_NUMBERS in attributes or has_trained_network:
        return run_seed
    return None


def _seeds_that_matter(step: Any, has_learnt: bool) -> list[Any]:
    """The values of the step's seed parameters, without those that cannot change what it learns."""
    if not has_learnt and (is_built_in(step) or _is_from_sklearn(step)):
        return []
    return [
        getattr(owner, name)
        for owner, name in seeds_of(step)
        if not (_is_from_sklearn(owner) and type(owner).__name__ in _ONE_SOLUTION)
    ]


def _is_from_sklearn(step: Any) -> bool:
    return type(step).__module__.startswith("sklearn.")


def _any_is_network(values: Sequence[Any]) -> bool:
    """Whether one of the values is a torch module."""
    torch = sys.modules.get("torch")
    return torch is not None and any(isinstance(value, torch.nn.Module) for value in values)


def _generator_states() -> tuple[Any, ...]:
    """The states of the global generators of Python, numpy and torch, in a form that can be compared."""
    _, numpy_key, numpy_position, *_ = np.random.get_state()  # noqa: NPY002
    torch = sys.modules.get("torch")
    torch_state = torch.get_rng_state().numpy().tobytes() if torch else None
    return random.getstate(), np.asarray(numpy_key).tobytes(), numpy_position, torch_state
