"""Setting a pipeline's parameters, and choosing among several values without looking at eval."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import fresh_copy
from candy_bio.core.errors import InputError
from candy_bio.experiments.provenance import settable
from candy_bio.experiments.tasks import Procedure
from candy_bio.runs.run import Run

MAX_CANDIDATES = 1000


def parameter_names(pipeline: Pipeline) -> list[str]:
    return [full for name, step in pipeline.steps for full in settable(name, step)]


def with_settings(pipeline: Pipeline, settings: Mapping[str, Any]) -> Pipeline:
    """A copy with those of the settings that name one of its parameters."""
    changed = Pipeline([(name, fresh_copy(step)) for name, step in pipeline.steps])
    for name, step in changed.steps:
        known = settable(name, step)
        if own := {known[full][0]: value for full, value in settings.items() if full in known}:
            step.set_params(**own)
    return changed


def require_known(names: Sequence[str], pipelines: Sequence[Pipeline]) -> None:
    known = list(dict.fromkeys(name for pipeline in pipelines for name in parameter_names(pipeline)))
    for name in names:
        if name not in known:
            raise InputError(f'no parameter "{name}"; there are: {", ".join(known) or "none"}')


def choose(
    procedure: Procedure,
    protocol: Any,
    pipeline: Pipeline,
    grid: Mapping[str, Sequence[Any]],
    run: Callable[[Any, Pipeline], Run],
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The settings with the least error on dev, the earliest if several tie, and every candidate's errors."""
    for name, values in grid.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"the sweep of {name} is {values!r}; give a list of values")
    candidates = list(itertools.islice(itertools.product(*grid.values()), MAX_CANDIDATES + 1))
    if not 0 < len(candidates) <= MAX_CANDIDATES:
        raise InputError(f"a sweep takes from 1 to {MAX_CANDIDATES} combinations of values")
    if "eval" not in protocol.groups:
        raise InputError(
            f"a sweep chooses on dev and is judged on eval, and {protocol.name} has no eval group"
        )
    dev_only = procedure.for_tuning(protocol, pipeline)
    tried: list[dict[str, Any]] = []
    for values in candidates:
        settings = dict(zip(grid, values, strict=True))
        dev = run(dev_only, with_settings(pipeline, settings)).results[0].groups["dev"]
        tried.append(
            {"settings": settings, "dev_error": procedure.tuning_error(dev), "dev_eer": float(dev["eer"])}
        )
    return min(tried, key=lambda row: (row["dev_error"], row["dev_eer"]))["settings"], tried
