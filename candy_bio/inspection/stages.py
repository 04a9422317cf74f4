"""One sample, or one pair, taken through a pipeline with every step's output kept."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.pipelines.last_step import compare
from candy_bio.runtime.calls import naming_faults, transform
from candy_bio.runtime.chain import Link, pixel_digest


@dataclass(frozen=True)
class Trace:
    """What the steps made of one sample."""

    key: str
    stages: Mapping[str, Sequence[Any]]
    """By step, starting with "input": the output for each part."""
    failure: str = ""

    @property
    def templates(self) -> list[Any]:
        """The output of the last step that ran, for each part."""
        return list(list(self.stages.values())[-1])


@dataclass(frozen=True)
class Match:
    """How one part of a probe compares with the reference's."""

    score: float
    probe_to_reference: NDArray[np.floating] | None
    """A 2x3 affine matrix."""


def trace(key: str, value: Any, links: Sequence[Link]) -> Trace:
    """Take a loaded sample through the steps, and keep each output. Stop at a step that rejects it."""
    values, pixels = [value], pixel_digest(value)
    stages = {"input": values}
    for link in links:
        try:
            with link.calling(pixels):  # the copy is for steps that write to their input
                values = transform(link.name, link.step, copy.deepcopy(values), f"sample {key}")
        except AcquisitionError as error:
            return Trace(key, stages, f'rejected by "{link.name}": {error}')
        stages[link.name] = values
    return Trace(key, stages)


def match(matcher: Link, reference: Trace, probe: Trace) -> list[Match]:
    """Compare two samples part by part, with the matcher's alignment if it has one.

    The list is empty if either sample failed.
    """
    if reference.failure or probe.failure:
        return []
    name, step = matcher.name, matcher.step
    with matcher.calling():
        scores = compare(name, step, [(reference.key, reference.templates)], [(probe.key, probe.templates)])
    matches = []
    for score, *pair in zip(scores[0, 0], reference.templates, probe.templates, strict=True):
        with naming_faults(name, f"{reference.key} and {probe.key}"):
            matches.append(Match(float(score), step.align(*pair) if hasattr(step, "align") else None))
    return matches


def is_image(value: Any) -> bool:
    """Whether a step's output is a grey picture, and not a vector or a small table."""
    return isinstance(value, np.ndarray) and value.ndim == 2 and min(value.shape) >= 8
