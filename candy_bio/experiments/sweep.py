"""Setting a pipeline's parameters, and choosing among several values without looking at eval."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import fresh_copy
from candy_bio.core.errors import InputError
from candy_bio.experiments.runs.provenance import settable
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.runtime.preparation import with_training_group
from candy_bio.protocols.model import PadProtocol, VerificationProtocol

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
    protocol: VerificationProtocol | PadProtocol,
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
    dev_only = _without_eval(protocol, pipeline)
    tried: list[dict[str, Any]] = []
    for values in candidates:
        settings = dict(zip(grid, values, strict=True))
        tried.append({"settings": settings, **_dev_errors(run(dev_only, with_settings(pipeline, settings)))})
    return min(tried, key=lambda row: (row["dev_error"], row["dev_eer"]))["settings"], tried


def _without_eval(protocol: VerificationProtocol | PadProtocol, pipeline: Pipeline) -> Any:
    if "eval" not in protocol.groups:
        raise InputError(
            f"a sweep chooses on dev and is judged on eval, and {protocol.name} has no eval group"
        )
    if isinstance(protocol, VerificationProtocol):
        protocol, _ = with_training_group(protocol, pipeline)
        return replace(protocol, groups={"dev": protocol.groups["dev"]})
    if "dev" in protocol.groups:
        return replace(protocol, groups={name: protocol.groups[name] for name in ("train", "dev")})
    # Every other person of the training group stands in for dev; targets first, so that each half has some.
    train: Any = protocol.groups["train"]
    ordered = train.assign(bona_fide=train["species"] == "").sort_values(["bona_fide", "person"])
    people = ordered["person"].unique()
    held_out = train["person"].isin(people[1::2])
    return replace(protocol, groups={"train": train[~held_out], "dev": train[held_out]})


def _dev_errors(run: Run) -> dict[str, float]:
    """Half the total error, in which failed samples count: rejecting the hard ones must not win."""
    dev = run.results[0].groups["dev"]
    if run.task == "pad":
        error = (dev["apcer"].rate + dev["bpcer"].rate * (1 - dev["bpnrr"].rate) + dev["bpnrr"].rate) / 2
    else:
        error = (dev["far"].rate + dev["gfrr"].rate) / 2
    return {"dev_error": error, "dev_eer": float(dev["eer"])}
