"""A run's place among the folds, repeats and conditions of its experiment."""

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
