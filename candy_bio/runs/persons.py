"""Trials between people, in which each finger or hand is one more system to fuse.

A *position* says which finger or hand of a person a subject is, such as "left index". An *attempt* is one
sample of every position: a person's first probe of each finger makes their first attempt, the second probes
make another, and so on. References are grouped in the same way. A trial between people compares two attempts,
and has a score for each position.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.labels import says_something
from candy_bio.core.names import natural_order
from candy_bio.metrics.table import ATTACK, ScoreTable
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.samples import both_ways, numbered_samples
from candy_bio.runs.run import Run, with_flag

MAX_FUSED = 5_000_000

_PREFIXES = {"probe": "probe", "reference": "bio_ref"}
"""How the names of each side's columns begin."""
_OF_ONE_SUBJECT = ("hand", "finger", "vein_quality")
"""These columns describe one finger or hand, and mean nothing for a whole person."""


class _PositionRows(NamedTuple):
    """The rows of a score table that compare one position."""

    table: ScoreTable
    rows: pd.Series
    """Row numbers, indexed by the probe's attempt and the reference's."""


def require_fusable(name: str, trials: int) -> None:
    """Refuse a group with too many trials to be rearranged by person."""
    if trials > MAX_FUSED:
        raise InputError(
            f"{name} has {trials:,} trials in a group, and a person's fingers or hands are fused for at most "
            f"{MAX_FUSED:,}; make the protocol without --all-pairs, or with fewer people in a group"
        )


def subjects_as_systems(runs: Sequence[Run]) -> list[Run]:
    """A run for each finger or hand, all on the same trials between people.

    A trial that lacks a score for some finger or hand is left out, and a note counts those.
    """
    systems = _systems_of(runs)
    if len(systems) < 2:
        raise InputError(
            "fusion needs at least two runs or score files, or several fingers or hands of each person"
        )

    first = runs[0]
    tables: dict[str, dict[str, ScoreTable]] = {label: {} for label in systems}
    notes = list(first.notes)
    for group, original in first.score_tables[first.main_unit].items():
        by_system, left_out = _on_shared_trials(systems, group)
        for label, table in by_system.items():
            tables[label][group] = with_flag(table, "symmetric") if original.says("symmetric") else table
        if left_out:
            total = left_out + len(next(iter(by_system.values())))
            notes.append(
                f"{left_out:,} of {total:,} trials on {group} lack a finger or hand, and are left out."
            )

    first = replace(first, data_fingerprint="", notes=tuple(notes))
    if len(runs) > 1:  # each has files of its own
        first = replace(first, account=None, closed_set=any(run.closed_set for run in runs))
    return [
        replace(first.with_scores({"person": groups}), pipeline=label) for label, groups in tables.items()
    ]


def _systems_of(runs: Sequence[Run]) -> dict[str, dict[str, _PositionRows]]:
    """The rows of each run and position, under a label such as "ridge left index", and then by group."""
    systems: dict[str, dict[str, _PositionRows]] = {}
    for number, run in enumerate(runs, 1):
        *_, groups = run.score_tables.values()  # for hands, the last unit has their fingers fused already
        for group, original in groups.items():
            require_fusable(original.name, len(original))
            table = both_ways(original)
            trials = _rows_by_attempts(table, each_pair_once=original.says("symmetric"))
            for position, own in trials.groupby("position"):
                label = f"{run.pipeline} {position}"
                if len(runs) > 2 or group in systems.get(label, ()):
                    label += f" ({number})"
                systems.setdefault(label, {})[group] = _PositionRows(table, own["row"])
    return systems


def _on_shared_trials(
    systems: Mapping[str, Mapping[str, _PositionRows]], group: str
) -> tuple[dict[str, ScoreTable], int]:
    """Each system's table of the group's trials that all systems have, and how many others there are."""
    found = {label: groups[group] for label, groups in systems.items() if group in groups}
    rows = pd.concat({label: own.rows for label, own in found.items()}, axis=1)
    shared = rows.reindex(columns=list(systems)).dropna().astype(int).sort_index()
    tables = {label: own.table[shared[label].to_numpy()] for label, own in found.items()}

    kinds = next(iter(tables.values())).kinds
    has_mated_and_non_mated = len(np.unique(kinds[kinds != ATTACK])) >= 2
    if not has_mated_and_non_mated:
        raise InputError(
            f"too few trials on {group} compare all of {', '.join(systems)} between the same two people; "
            "fusion needs the same people in each group of each run, and --impostors all"
        )
    everyone = list(tables.values())
    of_people = {label: _between_people(table, shared.index, everyone) for label, table in tables.items()}
    return of_people, len(rows) - len(shared)


def _rows_by_attempts(table: ScoreTable, each_pair_once: bool) -> pd.DataFrame:
    """The `row` and the `position` of each trial whose two sides have one position, indexed by attempts."""
    names_subjects = all(table.role(f"{side}_subject") and table.role(side) for side in _PREFIXES)
    if table.task == "pad" or not names_subjects:
        raise InputError(
            f"{table.name} names no subjects; give at least two systems' scores of the same trials"
        )
    probes, references = _attempts(table, "probe"), _attempts(table, "reference")
    is_kept = probes["position"] == references["position"]
    if each_pair_once:
        is_kept &= probes["attempt"] > references["attempt"]

    attempts = pd.MultiIndex.from_arrays([probes["attempt"], references["attempt"]])
    trials = pd.DataFrame({"position": probes["position"].array, "row": np.arange(len(table))}, attempts)
    trials = trials[is_kept.to_numpy()]
    if trials.set_index("position", append=True).index.has_duplicates:
        raise InputError(
            f"{table.name} has two rows for one trial; fusion needs a name for each probe and reference"
        )
    return trials


def _attempts(table: ScoreTable, side: str) -> pd.DataFrame:
    """For each row, the `position` and the `attempt` of its probe, or of its reference."""
    numbered = numbered_samples([table], side)
    assert numbered
    _, first_rows, sample_of_row = np.unique(numbered[0].codes, return_index=True, return_inverse=True)
    columns = {
        "person": table.role(f"{side}_person"),
        "subject": table.role(f"{side}_subject"),
        "name": table.role(side),
        "species": table.role("species") if side == "probe" else None,
        "hand": table.columns.get(f"{_PREFIXES[side]}_hand"),
        "finger": table.columns.get(f"{_PREFIXES[side]}_finger"),
    }
    texts = {
        name: np.array(labels.names)[labels[first_rows].codes] if labels else ""
        for name, labels in columns.items()
    }
    samples = pd.DataFrame(texts).sort_values("name", key=lambda names: names.map(natural_order))

    number = samples.groupby(["subject", "species"]).cumcount() + 1
    attempt = samples["person"] + "/" + samples["species"] + number.astype(str)
    by_sample = pd.DataFrame({"position": _positions(samples), "attempt": attempt})
    return by_sample.loc[sample_of_row].reset_index(drop=True)


def _positions(samples: pd.DataFrame) -> pd.Series:
    """Which finger or hand each sample shows.

    The columns `hand` and `finger` say so best. Without them, it is the subject's name less the person's, as
    "left" is for 007_left. Failing that, a person's subjects are numbered in the order of their names.
    """
    stated = (samples["hand"] + " " + samples["finger"]).str.strip()
    if stated.all():
        return stated
    names = list(zip(samples["person"], samples["subject"], strict=True))
    if all(person in subject for person, subject in names):
        remainders = [subject.replace(person, "", 1).strip("_-/ ") for person, subject in names]
        return pd.Series(remainders, samples.index)
    numbers = samples.groupby("person")["subject"].transform(lambda own: own.factorize(sort=True)[0] + 1)
    return numbers.astype(str)


def _between_people(table: ScoreTable, attempts: pd.Index, all_positions: Sequence[ScoreTable]) -> ScoreTable:
    """One position's table, with people as its subjects and their attempts as its templates."""
    dropped = [f"{prefix}_{name}" for prefix in _PREFIXES.values() for name in _OF_ONE_SUBJECT]
    columns = {name: labels for name, labels in table.columns.items() if name not in dropped}
    for level, (side, prefix) in enumerate(_PREFIXES.items()):
        people = table.role(f"{side}_person")
        assert people is not None
        columns[f"{prefix}_subject_id"] = people
        columns[f"{prefix}_template_id"] = Labels.from_series(attempts.get_level_values(level).to_series())
        failures = [labels for other in all_positions if (labels := other.role(f"{side}_failure"))]
        if failures:
            columns[f"{prefix}_failure"] = _first_failure(failures, len(table))
    return replace(table, columns=columns, reading="")


def _first_failure(failures: Sequence[Labels], rows: int) -> Labels:
    """For each row, the first reason that any of these columns gives."""
    first = np.argmax([column.where(says_something) for column in failures], axis=0)
    return Labels.concatenate(failures)[first * rows + np.arange(rows)]
