"""The trials that came nearest to an error, or went furthest past one."""

from collections.abc import Iterator
from typing import NamedTuple

from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, NON_MATED
from candy_bio.metrics.table.selecting import hardest_rows
from candy_bio.reports.lines import Entry, Line
from candy_bio.runs.parts import part_of

SHOWN = 6


class HardTrial(NamedTuple):
    keys: tuple[str, ...]
    """Of the probe, and of the reference if there is one."""
    subjects: str
    score: float
    threshold: float
    accepted: bool
    wrong: bool
    ease: float
    """How far the score is on the right side of the threshold."""
    place: str
    """Its fold and its repeat, if the line has several."""
    is_pictured: bool
    """Whether the pictures at hand are this trial's. They are clean, and if simulated of the first seed."""


def hardest_trials(line: Line) -> Iterator[tuple[str, list[HardTrial]]]:
    """For each class of the judged group: a title, and its worst trials among all the folds and repeats.

    Each fold has a threshold of its own, so trials are ranked by how far they are from theirs.
    """
    run, result = line.parts[0]
    for kind in (MATED, NON_MATED, ATTACK):
        found = [trial for part in line.parts for trial in _hardest_of(part, kind, line.pooled)]
        distinct: dict[tuple[object, ...], HardTrial] = {}
        for trial in sorted(found, key=lambda trial: trial.ease):
            distinct.setdefault((trial.keys, trial.subjects), trial)  # repeats judge the same trials
        if distinct:
            title = f"Hardest {KIND_NAMES[run.task][kind]} trials on {result.judged_group}"
            yield title, list(distinct.values())[:SHOWN]


def _hardest_of(entry: Entry, kind: int, is_one_of_many: bool) -> Iterator[HardTrial]:
    table, cut, part = entry.table, entry.result.cut, part_of(entry.run)
    samples = [labels for role in ("probe_key", "reference_key") if (labels := table.role(role))]
    roles = ["probe_subject", *["species"] * (kind == ATTACK), "reference_subject"]
    subjects = [labels for role in roles if (labels := table.role(role))]
    for row in hardest_rows(table, kind, SHOWN) if samples else ():
        score = float(table.scores[row])
        accepted = score >= cut
        yield HardTrial(
            keys=tuple(labels.at(row) for labels in samples),
            subjects=" / ".join(labels.at(row) for labels in subjects),
            score=-score if table.distance else score,
            threshold=entry.result.threshold,
            accepted=accepted,
            wrong=accepted != (kind == MATED),
            ease=score - cut if kind == MATED else cut - score,
            place=part.suffix if is_one_of_many else "",
            is_pictured=not part.condition and not (entry.run.simulated and part.seed is not None),
        )
