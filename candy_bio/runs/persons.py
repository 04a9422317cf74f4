"""Trials between people, in which each finger or hand is one more system to fuse."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.labels import says_something
from candy_bio.core.names import natural_order
from candy_bio.metrics.table import ATTACK, ScoreTable
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.samples import both_ways, numbered_samples
from candy_bio.runs.run import Run

_SIDES = {"probe": "probe", "reference": "bio_ref"}
_OF_ONE_SUBJECT = ("hand", "finger", "vein_quality")


MAX_FUSED = 5_000_000


def require_fusable(name: str, trials: int) -> None:
    if trials > MAX_FUSED:
        raise InputError(
            f"{name} has {trials:,} trials in a group, and a person's fingers or hands are fused for at most "
            f"{MAX_FUSED:,}; make the protocol without --all-pairs, or with fewer people in a group"
        )


def subjects_as_systems(runs: Sequence[Run]) -> list[Run]:
    """A run for each finger or hand, all on the same trials between people.

    A person's first probes of each finger make one attempt, their second ones another, and so on; references
    likewise. Trials that some finger lacks are left out, and a note counts them.
    """
    systems: dict[str, dict[str, tuple[ScoreTable, pd.Series]]] = {}
    for place, run in enumerate(runs):
        for group, table in list(run.score_tables.values())[-1].items():  # a hand's fingers are fused already
            require_fusable(table.name, len(table))
            table, trials = both_ways(table), _trials(table)
            for name, rows in trials.groupby("which"):
                label = f"{run.pipeline} {name}" + f" ({place + 1})" * (len(runs) > 2)
                label += f" ({place + 1})" * (group in systems.get(label, ()))
                systems.setdefault(label, {})[group] = table, rows["row"]
    if len(systems) < 2:
        raise InputError(
            "fusion needs at least two runs or score files, or several fingers or hands of each person"
        )
    tables: dict[str, dict[str, ScoreTable]] = {label: {} for label in systems}
    notes: tuple[str, ...] = ()
    for group in runs[0].tables[runs[0].main_unit]:
        found = {label: groups[group] for label, groups in systems.items() if group in groups}
        rows = pd.concat({label: own for label, (_, own) in found.items()}, axis=1).reindex(
            columns=list(systems)
        )
        whole = rows.dropna().astype(int).sort_index()
        parts = [found[label][0][whole[label].to_numpy()] for label in found]
        if whole.empty or len(np.unique(parts[0].kinds[parts[0].kinds != ATTACK])) < 2:
            raise InputError(
                f"too few trials on {group} compare all of {', '.join(systems)} between the same two people; "
                "fusion needs the same people in each group of each run, and --impostors all"
            )
        if len(whole) < len(rows):
            notes += (
                f"{len(rows) - len(whole):,} of {len(rows):,} trials on {group} lack a finger or hand, "
                "and are left out.",
            )
        for label, table in zip(found, parts, strict=True):
            people = _between_people(table, whole.index, parts)
            if runs[0].score_tables[runs[0].main_unit][group].says("symmetric"):
                people = replace(
                    people, columns={**people.columns, "symmetric": Labels.repeat("True", len(people))}
                )
            tables[label][group] = people
    first = replace(runs[0], data_fingerprint="", notes=(*runs[0].notes, *notes))
    if len(runs) > 1:  # each has files of its own
        first = replace(first, account=None, closed_set=any(run.closed_set for run in runs))
    return [
        replace(first.with_scores({"person": groups}), pipeline=label) for label, groups in tables.items()
    ]


def _trials(source: ScoreTable) -> pd.DataFrame:
    """The rows that compare a finger or hand with its namesake, indexed by their trial between people."""
    table = both_ways(source)
    if table.task == "pad" or not all(table.role(f"{side}_subject") and table.role(side) for side in _SIDES):
        raise InputError(
            f"{table.name} names no subjects; give at least two systems' scores of the same trials"
        )
    probes, references = (_attempts(table, side) for side in _SIDES)
    keep = probes["which"] == references["which"]
    if source.says("symmetric"):  # each pair of attempts once
        keep &= probes["attempt"] > references["attempt"]
    index = pd.MultiIndex.from_arrays([probes["attempt"], references["attempt"]])
    trials = pd.DataFrame({"which": probes["which"].array, "row": np.arange(len(table))}, index)[
        keep.to_numpy()
    ]
    if trials.set_index("which", append=True).index.has_duplicates:
        raise InputError(
            f"{table.name} has two rows for one trial; fusion needs a name for each probe and reference"
        )
    return trials


def _attempts(table: ScoreTable, side: str) -> pd.DataFrame:
    """For each row, `which` finger or hand one side is, and the name of its person's `attempt`."""
    numbered = (numbered_samples([table], side) or [])[0]
    _, rows, places = np.unique(numbered.codes, return_index=True, return_inverse=True)
    species = table.role("species") if side == "probe" else None
    columns = {"person": table.role(f"{side}_person"), "subject": table.role(f"{side}_subject")}
    columns |= {"name": table.role(side), "species": species}
    columns |= {name: table.columns.get(f"{_SIDES[side]}_{name}") for name in ("hand", "finger")}
    samples = pd.DataFrame(
        {name: np.array(one.names)[one[rows].codes] if one else "" for name, one in columns.items()}
    ).sort_values("name", key=lambda names: names.map(natural_order))
    which = (samples["hand"] + " " + samples["finger"]).str.strip()
    if not which.all():
        pairs = list(zip(samples["person"], samples["subject"], strict=True))
        which[:] = [subject.replace(person, "", 1).strip("_-/ ") for person, subject in pairs]
        if not all(person in subject for person, subject in pairs):
            which = samples.groupby("person")["subject"].transform(
                lambda own: own.factorize(sort=True)[0] + 1
            )
    turn = samples.groupby(["subject", "species"]).cumcount() + 1
    attempt = samples["person"] + "/" + samples["species"] + turn.astype(str)
    return pd.DataFrame({"which": which.astype(str), "attempt": attempt}).loc[places].reset_index(drop=True)


def _between_people(table: ScoreTable, trials: pd.Index, all_parts: Sequence[ScoreTable]) -> ScoreTable:
    dropped = [f"{prefix}_{name}" for prefix in _SIDES.values() for name in _OF_ONE_SUBJECT]
    columns = {name: labels for name, labels in table.columns.items() if name not in dropped}
    for level, (side, prefix) in enumerate(_SIDES.items()):
        columns[f"{prefix}_subject_id"] = table.role(f"{side}_person")  # type: ignore[assignment]
        columns[f"{prefix}_template_id"] = Labels.from_series(trials.get_level_values(level).to_series())
        if stated := [labels for part in all_parts if (labels := part.role(f"{side}_failure"))]:
            first = np.argmax([labels.where(says_something) for labels in stated], axis=0)
            columns[f"{prefix}_failure"] = Labels.concatenate(stated)[
                first * len(table) + np.arange(len(table))
            ]
    return replace(table, columns=columns, reading="")
