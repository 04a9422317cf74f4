"""Identifying the samples in a table's rows.

A *symmetric* table holds each pair of samples once, so every sample in it is both a probe and a reference.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.labels import MATED
from candy_bio.core.tables import excerpt
from candy_bio.metrics.table.labels import Labels, aligned, same_names
from candy_bio.metrics.table.score_table import ScoreTable

_OTHER_SIDE = {"probe_": "bio_ref_", "bio_ref_": "probe_"}


def directions(table: ScoreTable) -> list[ScoreTable]:
    """A list of the table and, if it is symmetric, of the same with its probes and references swapped."""
    if not table.says("symmetric"):
        return [table]
    swapped = {}
    for name, labels in table.columns.items():
        for side, other_side in _OTHER_SIDE.items():
            if name.startswith(side):
                swapped[name] = table.columns.get(other_side + name.removeprefix(side), labels)
    return [table, replace(table, columns=swapped)]


def both_ways(table: ScoreTable) -> ScoreTable:
    """The table, followed if it is symmetric by its rows with the probes and references swapped."""
    if not table.says("symmetric"):
        return table
    _, swapped = directions(table)
    columns = {name: Labels.concatenate([table.columns[name], one]) for name, one in swapped.columns.items()}
    return ScoreTable(table.task, np.tile(table.scores, 2), np.tile(table.kinds, 2), columns, table.name)


def numbered_samples(tables: Sequence[ScoreTable], side: str) -> list[Labels] | None:
    """Each row's "probe" or "reference", with the same codes in all the tables; None if they have no names.

    One name under two subjects is two samples.
    """
    if tables[0].role(side) is None:
        return None
    names = shared_column(tables, side)
    if tables[0].role(f"{side}_subject") is None:
        return names
    subjects = shared_column(tables, f"{side}_subject")
    if any(name.spread != subject.spread for name, subject in zip(names, subjects, strict=True)):
        # Slicing gives a column a code for each row, so that the two can be compared.
        names = [column[:] for column in names]
        subjects = [column[:] for column in subjects]
    name_codes = np.concatenate([column.stored for column in names])
    subject_codes = np.concatenate([column.stored for column in subjects])

    owners = np.zeros(len(names[0].distinct), subject_codes.dtype)
    owners[name_codes] = subject_codes
    if np.array_equal(owners[name_codes], subject_codes):  # each name has a single subject
        return names

    combined = name_codes.astype(np.int64) * len(subjects[0].distinct) + subject_codes
    samples, codes = np.unique(combined, return_inverse=True)
    table_ends = np.cumsum([column.stored.size for column in names])
    return [
        Labels(table_codes, range(samples.size), column.spread)
        for column, table_codes in zip(names, np.split(codes, table_ends[:-1]), strict=True)
    ]


def require_mates_of_one_person(table: ScoreTable) -> None:
    """Refuse a table in which two people share a subject's name, such as "left", and so count as mated."""
    probes, references = table.columns.get("probe_person"), table.columns.get("bio_ref_person")
    subjects = table.columns.get("probe_subject_id")
    if probes is None or references is None or subjects is None:
        return
    rows = np.flatnonzero(table.rows_of(MATED))
    probes, references = probes[rows], references[rows]
    differ = ~same_names(probes, references) & probes.where(bool) & references.where(bool)
    if differ.any():
        place = int(differ.argmax())
        first, second = excerpt(references.at(place)), excerpt(probes.at(place))
        raise InputError(
            f"{table.name}: the subject {excerpt(subjects.at(rows[place]))} belongs to both {first} and "
            f"{second}; give every finger or hand a name of its own, such as 17_left"
        )


def shared_column(tables: Sequence[ScoreTable], role: str) -> list[Labels]:
    """The column with this role from each table that has one, with the same codes in all."""
    columns = [labels for table in tables if (labels := table.role(role))]
    return columns if len(columns) == 1 else aligned(columns)
