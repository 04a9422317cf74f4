"""A run's place among the folds, repeats and conditions of its experiment."""

import re
from dataclasses import replace

from candy_bio.runs.job import Part
from candy_bio.runs.run import Run


def part_of(run: Run) -> Part:
    """The run's place. A run that stands alone has only its protocol."""
    return run.part or Part(run.protocol)


def as_part(run: Run, part: Part) -> Run:
    """The run in this place, under a name such as P5/blur=2/fold-1."""
    stands_alone = part == Part(part.protocol)
    return replace(run, protocol=part.name, part=None if stands_alone else part)


def whole_protocol(run: Run) -> str:
    """The name that the run shares with the other folds and repeats."""
    return part_of(run)._replace(seed=None, fold=None).name


def whole_data(run: Run) -> str:
    """What the run's data is called, without the seed with which each repeat simulates its own people."""
    return run.data if part_of(run).seed is None else re.sub(r", seed \d+", "", run.data)


def pool_of(run: Run) -> tuple[str, ...]:
    """What the run has in common with the folds and repeats that it is pooled with, and with no other run."""
    return run.task, whole_protocol(run), whole_data(run), run.pipeline
