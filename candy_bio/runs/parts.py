"""A run's place among the folds, repeats and conditions of its experiment."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from candy_bio.metrics.blocks import blocks
from candy_bio.runs.run import Run


class Part(NamedTuple):
    protocol: str
    """The name of the protocol that it was made from."""
    seed: int | None = None
    """Of a repeat."""
    fold: int | None = None
    """From 1."""
    condition: str | None = None
    """Such as "blur=2"."""

    @property
    def is_one_of_many(self) -> bool:
        """Whether it is to be pooled with other folds or repeats."""
        return (self.seed, self.fold) != (None, None)

    @property
    def suffix(self) -> str:
        places = {"seed": self.seed, "fold": self.fold}
        return "/".join(f"{name}-{value}" for name, value in places.items() if value is not None)


def part_of(run: Run) -> Part:
    return Part(**run.provenance.get("part", {"protocol": run.protocol}))


def as_part(run: Run, part: Part) -> Run:
    """The run under a name such as P5/blur=2/fold-1."""
    provenance = {key: value for key, value in run.provenance.items() if key != "part"}
    provenance |= {} if part == Part(part.protocol) else {"part": part._asdict()}
    name = "/".join(filter(None, (part.protocol, part.condition, part.suffix)))
    return replace(run, protocol=name, provenance=provenance)


def whole_protocol(run: Run) -> str:
    """The name that the run shares with the other folds and repeats."""
    part = part_of(run)
    return "/".join(filter(None, (part.protocol, part.condition)))


def noting_identical_repeats(runs: Sequence[Run]) -> list[Run]:
    """A deviation of 0 would read as a stable method, where it only means that nothing was random."""
    repeats: dict[tuple[Part, str], list[Run]] = {}
    for run in runs:
        repeats.setdefault((part_of(run)._replace(seed=None), run.pipeline), []).append(run)

    def scores_alike(first: Run, other: Run) -> bool:
        tables = (run.score_tables[run.main_unit].values() for run in (first, other))
        return all(
            len(one) == len(two) and np.array_equal(one.scores[rows], two.scores[rows], equal_nan=True)
            for one, two in zip(*tables, strict=True)
            for rows in blocks(len(one))
        )

    same = {
        run
        for first, *others in repeats.values()
        if others and part_of(first).seed is not None
        if all(scores_alike(first, other) for other in others)
        for run in (first, *others)
    }
    note = "Every repeat gave the same scores, since nothing here is random; --folds deals the people anew."
    return [replace(run, notes=(*run.notes, note)) if run in same else run for run in runs]
