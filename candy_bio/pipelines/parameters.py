"""Reading and changing a pipeline's parameters, by the names that `--set` takes, such as "veins__sigma"."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import fresh_copy
from candy_bio.baselines.regions import WholePicture
from candy_bio.baselines.steps import RegionStep
from candy_bio.core.errors import InputError
from candy_bio.core.json_values import json_ready


def parameter_names(pipeline: Pipeline) -> list[str]:
    """The full name of every parameter of every step."""
    return [_prefix(name) + parameter for name, step in pipeline.steps for parameter in _parameters_of(step)]


def parameters(pipeline: Pipeline) -> dict[str, Any]:
    """Each step's class under its name, and each parameter's value under its full name, ready for JSON."""
    described: dict[str, Any] = {}
    for name, step in pipeline.steps:
        described[name] = type(step).__name__
        for parameter, value in _parameters_of(step).items():
            described[_prefix(name) + parameter] = json_ready(value)
    return described


def require_known(names: Iterable[str], pipelines: Sequence[Pipeline]) -> None:
    """Refuse a name that is not a parameter of any of the pipelines."""
    known = dict.fromkeys(name for pipeline in pipelines for name in parameter_names(pipeline))
    for name in names:
        if name not in known:
            raise InputError(f'no parameter "{name}"; there are: {", ".join(known) or "none"}')


def with_settings(pipeline: Pipeline, settings: Mapping[str, Any]) -> Pipeline:
    """A copy of the pipeline, with those of the settings that name one of its parameters."""
    steps = []
    for name, step in pipeline.steps:
        known = {_prefix(name) + parameter: parameter for parameter in _parameters_of(step)}
        own = {known[full_name]: value for full_name, value in settings.items() if full_name in known}
        steps.append((name, with_parameters(step, own)))
    return Pipeline(steps)


def with_parameters(step: Any, values: Mapping[str, Any]) -> Any:
    """A copy of the step, with these values for its parameters."""
    step = fresh_copy(step)
    if not values:
        return step
    step.set_params(**values)
    # A step that holds something like an OpenCV object is copied by its constructor, which must see them.
    return fresh_copy(step)


def without_steps(pipeline: Pipeline, names: Collection[str]) -> Pipeline:
    """The pipeline less these steps. Without its region step, the next step gets the whole picture."""
    steps = []
    for name, step in pipeline.steps:
        if name not in names:
            steps.append((name, step))
        elif isinstance(step, RegionStep):
            steps.append((name, WholePicture()))
    return Pipeline(steps)


def _prefix(step_name: str) -> str:
    """How a step's parameters begin. As in scikit-learn, those of the nested step "a.b" begin "a__b__"."""
    return step_name.replace(".", "__") + "__"


def _parameters_of(step: Any) -> dict[str, Any]:
    """The step's parameters by name, or none if it cannot list them."""
    try:
        return dict(step.get_params())
    except AttributeError:  # it is no estimator, or it keeps its arguments under other names
        return {}
