"""One sample, or one pair, taken through a pipeline with every step's output kept."""

from collections.abc import Sequence
from typing import Any

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Source
from candy_bio.inspection.picture import Match, Trace
from candy_bio.pipelines.last_step import compare
from candy_bio.runtime.calls import naming_faults, transform
from candy_bio.runtime.chain import load


def trace(key: str, source: Source, steps: Sequence[tuple[str, Any]]) -> Trace:
    """What each step makes of the sample, up to the one that rejects it, if any does."""
    try:
        values = [load(source, steps[0][1] if steps else None)]
    except AcquisitionError as error:
        raise InputError(f"{key}: {error}") from None
    stages = {"input": values}
    for name, step in steps:
        try:
            stages[name] = values = transform(name, step, values, f"sample {key}")
        except AcquisitionError as error:
            return Trace(key, stages, f'rejected by "{name}": {error}')
    return Trace(key, stages)


def match(name: str, matcher: Any, reference: Trace, probe: Trace) -> list[Match]:
    """For each part, the score and the matcher's alignment if it gives one. Empty if a sample failed."""
    if reference.failure or probe.failure:
        return []
    scores = compare(name, matcher, [(reference.key, reference.templates)], [(probe.key, probe.templates)])
    matches = []
    for score, *pair in zip(scores[0, 0], reference.templates, probe.templates, strict=True):
        with naming_faults(name, f"{reference.key} and {probe.key}"):
            matches.append(Match(float(score), matcher.align(*pair) if hasattr(matcher, "align") else None))
    return matches
