"""Turning what a user names as a pipeline into a complete, checked scikit-learn `Pipeline`.

A *spec* is a built-in name, "file.py:object", "module:object", the name of an entry point, or the steps
themselves.
"""

import copy
import difflib
import functools
import importlib
import inspect
import sys
import types
from collections.abc import Mapping, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from candy_bio.baselines.networks import TorchStep
from candy_bio.baselines.regions import WholePicture, default_region
from candy_bio.baselines.steps import RegionStep, wants_own_brightness
from candy_bio.baselines.user_code import as_user, import_module, run_file
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.tasks import SCORE_METHODS, Task

BUILT_IN: Mapping[Task, Mapping[str, str]] = {
    "verification": {
        "ridge": "ridge",
        "candy": "verification.learned",
        "mc": "verification.classical",
        "wld": "verification.classical",
        "rlt": "verification.classical",
        "pc": "verification.classical",
        "gabor": "verification.classical",
        "sift": "verification.sift",
        "cnn": "verification.learned",
        "resnet": "verification.learned",
        "dinov2": "verification.learned",
    },
    "pad": dict.fromkeys(
        (
            *("texture", "texture-one-class", "multicue", "multicue-one-class", "normals-gmm"),
            *("hog-svm", "lbp-svm", "fourier", "bsif", "lpq", "tv-lbp", "iqm", "resnet", "dinov2"),
        ),
        "pad.detectors",
    ),
}
"""The module of `candy_bio.baselines` that defines each name, so that only the chosen one is imported."""


def load_pipeline(spec: Any, anatomy: Anatomy, task: Task = "verification") -> Pipeline:
    """A fresh, complete pipeline.

    Parameters
    ----------
    spec : str, path, Pipeline, list of steps or function
        A built-in name, "file.py:object", "module:object", an entry point's name, the steps themselves, or a
        function from the anatomy to them. A step in a list may be a (name, step) pair.
    anatomy : str
        What the pictures show. A verification pipeline gets this anatomy's region step unless it has its own.
        With ``("region", "passthrough")``, its first step gets the whole picture.
    task : {"verification", "pad"}
        Whether the pipeline is to match samples, or to detect attacks.

    Returns
    -------
    Pipeline

    Examples
    --------
    >>> list(load_pipeline("ridge", "finger").named_steps)
    ['region', 'veins', 'matcher']
    """
    found = _find(str(spec), task) if isinstance(spec, str | Path) else spec
    label = pipeline_name(spec)
    built = as_user(label, _built, found, anatomy)
    steps = _flat_steps(built)
    _check_steps(label, steps, task)
    steps = [(name, as_user(label, fresh_copy, step)) for name, step in steps]
    if task == "verification" and not any(isinstance(step, RegionStep) for _, step in steps):
        region = WholePicture() if ("region", "passthrough") in built.steps else default_region(anatomy)
        name = "default_region" if "region" in dict(steps) else "region"
        steps.insert(0, (name, region))
    return Pipeline(steps)


def pipeline_name(spec: Any) -> str:
    """What tables and plots call a pipeline."""
    if not isinstance(spec, str | Path):
        return getattr(spec, "__name__", "custom")
    place, attribute = _place_and_object(str(spec))
    if not place:
        return attribute
    stem = Path(place).stem if place.endswith(".py") else place
    return stem if attribute == "pipeline" else f"{stem}.{attribute}"


def pipeline_of(steps: Sequence[Any]) -> Pipeline:
    """A pipeline of steps or (name, step) pairs. A step with no name gets the one of `make_pipeline`."""
    pairs = [step if _is_pair(step) else (None, step) for step in steps]
    unnamed = make_pipeline(*(step for name, step in pairs if name is None))
    usual_names = (name for name, _ in unnamed.steps)
    return Pipeline([(next(usual_names) if name is None else name, step) for name, step in pairs])


def _is_pair(step: Any) -> bool:
    """Whether an item of a list of steps is a (name, step) pair."""
    return isinstance(step, tuple | list) and len(step) == 2 and isinstance(step[0], str)


def pipeline_file(spec: object) -> Path | None:
    """The file of a pipeline that is named as "file.py" or "file.py:object". None for any other spec."""
    if not isinstance(spec, str | Path):
        return None
    place, _ = _place_and_object(str(spec))
    return Path(place).expanduser() if place.endswith(".py") else None


def fresh_copy(step: Any) -> Any:
    """A copy of a step that keeps what the step has loaded or learnt, which `clone` would drop."""
    try:
        return copy.deepcopy(step)
    except TypeError:  # it holds something like an OpenCV object, which its constructor makes again
        return clone(step) if hasattr(step, "get_params") else copy.copy(step)


def _place_and_object(spec: str) -> tuple[str, str]:
    """Split a spec into its file or module, which is empty for a plain name, and the name of its object."""
    if spec.endswith(".py"):
        return spec, "pipeline"
    place, _, attribute = spec.rpartition(":")
    return place, attribute


def _find(spec: str, task: Task) -> Any:
    """The object that a spec names: a pipeline, a step, a list of steps, or a function that makes them."""
    if module := BUILT_IN[task].get(spec.lower()):
        function = spec.lower().replace("-", "_")
        return getattr(importlib.import_module(f"candy_bio.baselines.{module}"), function)
    place, attribute = _place_and_object(spec)
    if place:
        holder = run_file(Path(place).expanduser()) if place.endswith(".py") else import_module(place)
        if not hasattr(holder, attribute):
            raise InputError(f'{place} defines no "{attribute}"; name its pipeline, as in {place}:pipeline')
        return getattr(holder, attribute)
    installed = entry_points(group=f"candy_bio.{task}")
    if spec in installed.names:
        return as_user(spec, installed[spec].load)
    known = [*BUILT_IN[task], *sorted(installed.names)]
    similar = difflib.get_close_matches(spec, known, n=1)
    hint = f" (did you mean {similar[0]}?)" if similar else ""
    raise InputError(f'no {task} pipeline "{spec}"{hint}; use {", ".join(known)}, or file.py:object')


def _built(found: Any, anatomy: Anatomy) -> Pipeline:
    """The pipeline that a user's object stands for. A function or a class is called to make it."""
    if isinstance(found, type | types.FunctionType | functools.partial):
        found = _call_with_anatomy(found, anatomy)
    if isinstance(found, Pipeline):
        return found
    return pipeline_of(found if isinstance(found, list | tuple) else [found])


def _call_with_anatomy(factory: Any, anatomy: Anatomy) -> Any:
    """Call a function or a class, with the anatomy if it names that parameter or requires an argument."""
    parameters = inspect.signature(factory).parameters
    if "anatomy" in parameters:
        return factory(anatomy=anatomy)
    first = next(iter(parameters.values()), None)
    if first and first.default is first.empty and first.kind is first.POSITIONAL_OR_KEYWORD:
        return factory(anatomy)
    return factory()


def _flat_steps(pipeline: Pipeline, prefix: str = "") -> list[tuple[str, Any]]:
    """A pipeline's named steps, with nested pipelines unpacked and "passthrough" steps left out.

    A plain torch module is wrapped in a `TorchStep`.
    """
    steps = []
    for name, step in pipeline.steps:
        if isinstance(step, Pipeline):
            steps += _flat_steps(step, f"{prefix}{name}.")
        elif "torch" in sys.modules and isinstance(step, sys.modules["torch"].nn.Module):
            steps.append((prefix + name, step if _is_estimator(step) else TorchStep(step)))
        elif step not in (None, "passthrough"):
            steps.append((prefix + name, step))
    return steps


def _is_estimator(module: Any) -> bool:
    """Whether a torch module acts as a step by itself, and so needs no `TorchStep` around it."""
    return any(hasattr(module, method) for method in ("fit", "compare", "decision_function"))


def _check_steps(pipeline: str, steps: list[tuple[str, Any]], task: Task) -> None:
    """Raise `InputError` unless the steps make a pipeline for this task. `pipeline` is its name."""
    if not steps:
        raise InputError(f"pipeline {pipeline} has no steps")
    names = [name for name, _ in steps]
    for name, step in steps:
        if isinstance(step, type):
            raise InputError(f'step "{name}" of pipeline {pipeline} is a class; write {step.__name__}()')
        if names.count(name) > 1:
            raise InputError(f'pipeline {pipeline} has two steps called "{name}"; rename one')
    if sum(isinstance(step, RegionStep) and len(step.parts) > 1 for _, step in steps) > 1:
        raise InputError(f"pipeline {pipeline} divides a picture into parts twice; keep one region step")
    for place, (name, step) in enumerate(steps):
        if wants_own_brightness(step) and (place > 0 or task != "pad" or isinstance(step, RegionStep)):
            raise InputError(
                f'step "{name}" of pipeline {pipeline} has own_brightness, which only the first step of a '
                "detector can have; for a region, begin with PresentationRegion(own_brightness=True)"
            )
    _check_methods(pipeline, steps, task)


def _check_methods(pipeline: str, steps: list[tuple[str, Any]], task: Task) -> None:
    """Raise `InputError` unless the last step gives scores, and every other step transforms."""
    *transformers, (last_name, last) = steps
    for name, step in transformers:
        if not hasattr(step, "transform"):
            hint = "; wrap it in scikit-learn's FunctionTransformer" if callable(step) else ""
            raise InputError(f'step "{name}" of pipeline {pipeline} has no transform method{hint}')
    if task == "verification" and not hasattr(last, "compare"):
        ending = "a matcher, with compare(references, probes), such as MiuraMatcher or CosineMatcher"
    elif task == "pad" and not any(hasattr(last, method) for method in SCORE_METHODS):
        ending = "a classifier, with decision_function, score_samples or predict_proba"
    else:
        return
    raise InputError(
        f'pipeline {pipeline} ends in "{last_name}" ({type(last).__name__}); it must end in {ending}'
    )
