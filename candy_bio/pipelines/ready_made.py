"""Running a pipeline on regions or templates that `transform` made earlier.

Such samples carry a `History` of the steps that made them, and a run applies only the steps that remain.
"""

from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.steps import PreparedParts, RegionStep, Step
from candy_bio.core.errors import InputError
from candy_bio.core.samples import History
from candy_bio.database.own_sources import as_source

Steps = list[tuple[str, Any]]
_PLAIN = (bool, int, float, str, tuple, type(None))
_WITHOUT_EFFECT = ("device", "batch_size")


def described(step: Any) -> tuple[str, str]:
    """The step's name and its plain parameters as text. Unlike a cache key, these outlast a release."""
    attributes = getattr(step, "__dict__", {})
    # A FunctionTransformer goes by the name of its function.
    name = getattr(attributes.get("func"), "__name__", type(step).__name__)
    parameters = []
    for key, value in sorted(attributes.items()):
        is_parameter = not key.startswith("_") and not key.endswith("_")
        if is_parameter and isinstance(value, _PLAIN) and key not in _WITHOUT_EFFECT:
            parameters.append(f"{key}={value!r}")
    return name, ", ".join(parameters)


def remaining_steps(steps: Steps, history: History) -> Steps:
    """Those of a complete pipeline's steps that samples with this history still need.

    The region step is left out, and so are built-in steps that repeat the history exactly. Any other overlap
    is refused, since it would apply a step twice or report settings that were not used.
    """
    if history.kind != "pictures":
        ends = [place + 1 for place, (_, step) in enumerate(steps) if isinstance(step, RegionStep)]
        steps = steps[max(ends, default=0) :]
    start = [step for _, step in steps[: len(history.steps)]]
    repeats_history = tuple(map(described, start)) == history.steps
    if repeats_history and all(map(_is_built_in, start)):
        return steps[len(start) :]
    done = dict(history.steps)
    for name, step in steps:
        kind, _ = described(step)
        if kind in done:
            raise InputError(
                f'the samples have been through {kind}({done[kind]}) already, and step "{name}" is another; '
                "give only the steps that follow, or start from the pictures"
            )
    if history.kind == "templates" and steps and _is_built_in(steps[0][1]):
        raise InputError(
            f'step "{steps[0][0]}" takes regions, and the samples are templates; give only their matcher'
        )
    return steps


def _is_built_in(step: Any) -> bool:
    """Whether the step is one of candy-bio's own that take a region and learn nothing."""
    return isinstance(step, Step) and type(step).__module__.startswith("candy_bio.")


def history_of(protocol: Any) -> History | None:
    """What has been done to the protocol's samples, if they are ready-made."""
    return as_source(protocol.catalogues[0]["source"].iloc[0]).history


def starting_from_data(pipeline: Pipeline, protocol: Any) -> Pipeline:
    """The pipeline as it is, or if the protocol's samples are ready-made, what is left of it."""
    history = history_of(protocol)
    if history is None:
        return pipeline
    first_step = PreparedParts(history.parts, history.trained_on)
    return Pipeline([("ready_made", first_step), *remaining_steps(pipeline.steps, history)])
