"""What a run needs to know about the steps that train a network, be they built in or a user's."""

import types
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.learning.estimators import Network
from candy_bio.core.progress import FitCounter
from candy_bio.pipelines.fitting import learns
from candy_bio.runtime.contents import code_in, contents_of, variables_of

Steps = Sequence[tuple[str, Any]]
LossCurves = dict[str, list[dict[str, float]]]
"""By a step's name, the "step", the "loss" and perhaps the "validation_loss" at each of its checks."""

_LIBRARIES = ("torch", "keras", "tensorflow", "jax", "flax", "sklearn.neural_network")
_CURVE_FIELDS = ("step", "loss", "validation_loss")


def trains_network(step: Any) -> bool:
    """Whether the step learns, and does so with a neural network.

    It does if it holds an object of a library for networks, or if its code, or any code of the user's that it
    calls, uses such a library. Nothing is timed, so the answer is the same on every machine.
    """
    if not learns(step):
        return False
    contents = contents_of(step)
    if any(isinstance(one, Network) or _is_from_library(one) for one in contents.objects):
        return True
    return any(map(_uses_library, contents.functions))


def _uses_library(function: types.FunctionType) -> bool:
    """Whether a function imports a library for networks, or names one that its module imported."""
    names = [name for code in code_in(function) for name in code.co_names]
    variables = variables_of(function).values()
    modules = [value.__name__ for value in variables if isinstance(value, types.ModuleType)]
    return any(map(_is_library, names + modules))


def _is_from_library(value: Any) -> bool:
    """Whether a class, a function or an object comes from a library for networks, or inherits from one."""
    definitions = getattr(value, "__mro__", None) if isinstance(value, type) else [value]
    modules = [getattr(definition, "__module__", None) for definition in definitions or ()]
    return any(isinstance(module, str) and _is_library(module) for module in modules)


def _is_library(module: str) -> bool:
    return any(module == library or module.startswith(f"{library}.") for library in _LIBRARIES)


def has_costly_fit(steps: Steps) -> bool:
    """Whether any step is too slow to be fitted for ten folds.

    A step that trains a network is, unless its attribute `costly_fit` says otherwise.
    """
    declared = [(step, getattr(step, "costly_fit", None)) for _, step in steps if learns(step)]
    return any(trains_network(step) if is_costly is None else is_costly for step, is_costly in declared)


def has_counted_fit(steps: Steps) -> bool:
    """Whether the fits of these steps are announced and counted: those of a network, and any costly one."""
    return any(trains_network(step) for _, step in steps) or has_costly_fit(steps)


def counting(fits: FitCounter, steps: Steps, label: str) -> AbstractContextManager[None]:
    """The context of one fit of these steps."""
    return fits.fit(label) if has_counted_fit(steps) else nullcontext()


def pin_backbones(pipeline: Pipeline) -> None:
    """Download the backbone of each built-in network, and make its exact revision a parameter of the step.

    A run records its parameters, so `rerun` can ask for the same weights.
    """
    for _, step in pipeline.steps:
        if isinstance(step, Network):
            step.pin_revision()


def backbone_notes(pipeline: str, steps: Steps) -> list[str]:
    """For each frozen backbone among the fitted steps, a note that names it and its revision."""
    return [
        f"{pipeline} keeps the backbone {step.backbone} frozen, at revision {str(step.revision)[:12]}. "
        "Only a linear head is fitted, so there is no loss curve."
        for _, step in steps
        if isinstance(step, Network) and step.frozen_part
    ]


def loss_curves(steps: Steps) -> LossCurves:
    """The `history_` of each fitted step that keeps one as the built-in networks do."""
    curves = {}
    for name, step in steps:
        history = getattr(step, "history_", None)
        if isinstance(history, list) and history and all(map(_is_check, history)):
            curves[name] = [
                {field: float(check[field]) for field in _CURVE_FIELDS if isinstance(check.get(field), Real)}
                for check in history
            ]
    return curves


def _is_check(entry: Any) -> bool:
    """Whether an entry of a step's `history_` has the numbers that a loss curve needs."""
    return isinstance(entry, dict) and all(isinstance(entry.get(field), Real) for field in ("step", "loss"))
