"""Variants of a pipeline: other settings, or a step taken out."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.regions import WholePicture
from candy_bio.baselines.steps import RegionStep
from candy_bio.core.errors import InputError
from candy_bio.experiments.sweep import parameter_names, require_known

Changes = Mapping[str, Any]
"""Values by parameter, as in ``{"veins__sigma": 3}``; and "off" by the name of a step that is taken out."""
_OFF = ("off", "passthrough", "drop", None, False)


def removed_steps(changes: Changes) -> list[str]:
    return [name for name in changes if "__" not in name]


def check_variants(variants: Mapping[str, Changes], pipelines: Sequence[Pipeline]) -> None:
    steps = list(dict.fromkeys(name for pipeline in pipelines for name, _ in pipeline.steps[:-1]))
    for variant, changes in variants.items():
        if not isinstance(changes, Mapping) or not changes:
            raise InputError(f'variant "{variant}" changes nothing; give step__parameter=value, or step=off')
        require_known([name for name in changes if "__" in name], pipelines)
        for name in removed_steps(changes):
            if (
                name not in steps
                or not isinstance(changes[name], str | bool | None)
                or changes[name] not in _OFF
            ):
                raise InputError(
                    f"{name}={changes[name]} takes no step out; write step=off for one of: {', '.join(steps)}"
                )
        if not any(fits(changes, pipeline) for pipeline in pipelines):
            raise InputError(f'no one pipeline has all that variant "{variant}" changes')


def fits(changes: Changes, pipeline: Pipeline) -> bool:
    return set(changes) <= {*parameter_names(pipeline), *(name for name, _ in pipeline.steps[:-1])}


def without_steps(pipeline: Pipeline, names: Sequence[str]) -> Pipeline:
    """Without its region step, a matcher gets the whole picture."""
    kept = [
        (name, step) for name, step in pipeline.steps if name not in names or isinstance(step, RegionStep)
    ]
    return Pipeline([(name, WholePicture() if name in names else step) for name, step in kept])
