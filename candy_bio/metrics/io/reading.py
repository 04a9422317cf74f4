"""Score files in, `ScoreTable` out. docs/metrics.md lists the formats."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import Layout, column_name
from candy_bio.metrics.io.columns import read_columns, read_matrix
from candy_bio.metrics.io.layouts import ROW_LABELS, list_layout, score_layout
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.table import (
    ATTACK,
    MATED,
    NON_MATED,
    NUMBER_COLUMNS,
    ROLES,
    ScoreTable,
)

_CLASS_COLUMNS = (
    *ROLES["species"],
    "is_bonafide",
    "probe_is_bonafide",
    "label",
    "real_id",
    "claimed_id",
    "probe_label",
    "model_label",
)
File = str | PathLike[str]


def read_scores(
    path: File, *, pad: bool = False, distance: bool = False, columns: Collection[str] | None = None
) -> ScoreTable:
    """Read any kind of score file.

    `pad` says that a format which could be either holds a detector's scores. `distance` says that lower is
    better. `columns` names the metadata to keep beside what the rates need; None keeps all.
    """
    layout = score_layout(Path(path))
    if layout.names[0] == ROW_LABELS:
        table = read_matrix(layout)
    else:
        text, numbers = read_columns(layout, _wanted(layout, columns))
        table = ScoreTable.from_columns(
            _in_bobs_names(text) if "real_id" in text else text, numbers, str(path)
        )
    _check_spellings(table)
    return _oriented(_as_pad(table, layout) if pad and table.task != "pad" else table, distance)


def read_score_lists(
    mated: File, non_mated: File, *, pad: bool = False, distance: bool = False
) -> ScoreTable:
    """Read two plain lists: mated and non-mated scores, or with `pad`, bona fide and attack scores."""
    first, second = read_plain_list(mated), read_plain_list(non_mated)
    table = ScoreTable.from_arrays(first, (), second) if pad else ScoreTable.from_arrays(first, second)
    return _oriented(
        replace(table, name=f"{mated} with {non_mated}", task="pad" if pad else "verification"), distance
    )


def _oriented(table: ScoreTable, distance: bool) -> ScoreTable:
    return replace(table, scores=-table.scores, distance=True) if distance else table


def read_plain_list(path: File) -> NDArray[np.float64]:
    return read_columns(list_layout(Path(path)), ["score"])[1]["score"]


def _wanted(layout: Layout, columns: Collection[str] | None) -> list[str]:
    names = [name for name in layout.names if name]
    asked = [{name, f"probe_{name}"} for name in map(column_name, columns or ())]
    if columns is None or not all(either.intersection(names) for either in asked):
        return names  # so that the error about a wrong name can list them all
    needed = {next((name for name in candidates if name in names), "") for candidates in ROLES.values()}
    needed.update(NUMBER_COLUMNS, _CLASS_COLUMNS, *asked)
    return [name for name in names if name in needed]


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def _check_spellings(table: ScoreTable) -> None:
    """A second spelling would turn mated rows into impostors, or split a species in two.

    Subjects that differ only like this are two subjects if each has mated rows of its own.
    """
    subjects = [labels for side in ("probe", "reference") if (labels := table.role(f"{side}_subject"))]
    groups = {"species": set(table.species())}
    if len(subjects) == 2:
        groups["subject"] = set(subjects[0].names) | set(subjects[1].names)
    for kind, names in groups.items():
        spellings = defaultdict(list)
        for name in sorted(names):
            spellings[_loosely(name)].append(name)
        clashes = [alike for alike in spellings.values() if len(alike) > 1]
        proven = subjects[0].present(table.kinds == MATED).keys() if clashes and kind == "subject" else set()
        for alike in clashes:
            if not set(alike) <= proven:
                raise InputError(
                    f"{table.name}: {kind} {alike[0]!a} is also spelled {alike[1]!a}; "
                    "spell them alike if they are one, or rename one if they are two"
                )


def _in_bobs_names(columns: dict[str, Labels]) -> dict[str, Labels]:
    """In 4 or 5 columns, an attack's real id is `attack`, `attack/<target>` or `attack/<species>`."""
    claimed, real = columns.pop("claimed_id"), columns.pop("real_id")
    targets = set(claimed.names)

    def species(name: str) -> str:
        mark, _, rest = name.partition("/")
        return "" if mark.lower() != "attack" else "attack" if rest in targets or not rest else rest

    renamed = {"probe_subject_id": real, "bio_ref_subject_id": claimed}
    if any(map(species, real.names)):
        renamed["probe_attack_type"] = real.renamed(species)
    for old, new in (("probe_label", "probe_template_id"), ("model_label", "bio_ref_template_id")):
        if old in columns:
            renamed[new] = columns.pop(old)
    return renamed | columns


def _as_pad(table: ScoreTable, layout: Layout) -> ScoreTable:
    if (table.kinds == NON_MATED).any() and "label" not in layout.names:
        raise InputError(
            f"{table.name} has non-mated comparisons, so it is not a detector's output; leave out --pad, or "
            'start the real id of every attack with "attack"'
        )
    names = {
        "bio_ref_subject_id": "claimed_id",
        "probe_template_id": "test_label",
        "probe_attack_type": "attack_type",
    }
    columns = {
        names.get(name, name): labels
        for name, labels in table.columns.items()
        if name not in ("probe_subject_id", "label")
    }
    return replace(
        table,
        task="pad",
        columns=columns,
        kinds=np.where(table.kinds == MATED, MATED, ATTACK).astype(np.int8),
    )
