"""The trials that came nearest to an error, or went furthest past one."""

from collections.abc import Iterator
from typing import NamedTuple

from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, NON_MATED
from candy_bio.metrics.table.selecting import hardest_rows
from candy_bio.runs.run import Run

SHOWN = 6


class HardTrial(NamedTuple):
    keys: list[str]
    """Of the probe, and of the reference if there is one."""
    subjects: str
    score: float
    accepted: bool
    wrong: bool


def hardest_trials(run: Run) -> Iterator[tuple[str, list[HardTrial]]]:
    """For each class of the judged group: a title, and its worst trials."""
    result = run.result()
    table = run.score_tables[run.main_unit][result.judged_group]
    samples = [labels for role in ("probe_key", "reference_key") if (labels := table.role(role))]
    for kind in (MATED, NON_MATED, ATTACK):
        if not samples or not (rows := hardest_rows(table, kind, SHOWN)):
            continue
        roles = ("probe_subject", "species" if kind == ATTACK else "", "reference_subject")
        subjects = [labels for role in roles if role and (labels := table.role(role))]
        trials = []
        for row in rows:
            score = float(table.scores[row])
            accepted = score >= result.cut
            who = " / ".join(labels.at(row) for labels in subjects)
            shown = -score if table.distance else score
            keys = [labels.at(row) for labels in samples]
            trials.append(HardTrial(keys, who, shown, accepted, wrong=accepted != (kind == MATED)))
        yield f"Hardest {KIND_NAMES[table.task][kind]} trials on {result.judged_group}", trials
