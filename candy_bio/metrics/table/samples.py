"""The samples behind a table's rows. In a symmetric table each is both a probe and a reference."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from candy_bio.metrics.table.labels import Labels, aligned
from candy_bio.metrics.table.score_table import ScoreTable

_OTHER = {"probe_": "bio_ref_", "bio_ref_": "probe_"}


def directions(table: ScoreTable) -> list[ScoreTable]:
    """The table; and if it holds each pair once, again with its probes and references swapped."""
    if not table.says("symmetric"):
        return [table]
    swapped = {
        name: table.columns.get(other + name.removeprefix(side), labels)
        for name, labels in table.columns.items()
        for side, other in _OTHER.items()
        if name.startswith(side)
    }
    return [table, replace(table, columns=swapped)]


def both_ways(table: ScoreTable) -> ScoreTable:
    """The rows of its `directions`, one after the other."""
    first, *others = directions(table)
    if not others:
        return table
    columns = {
        name: Labels.concatenate([first.columns[name], one]) for name, one in others[0].columns.items()
    }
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
        names, subjects = ([one[:] for one in column] for column in (names, subjects))
    name, subject = (np.concatenate([one.stored for one in column]) for column in (names, subjects))
    owners = np.zeros(len(names[0].distinct), subject.dtype)
    owners[name] = subject
    if np.array_equal(owners[name], subject):
        return names
    found, codes = np.unique(name.astype(np.int64) * len(subjects[0].distinct) + subject, return_inverse=True)
    own_codes = np.split(codes, np.cumsum([one.stored.size for one in names]))
    return [Labels(own, range(found.size), one.spread) for one, own in zip(names, own_codes, strict=False)]


def shared_column(tables: Sequence[ScoreTable], role: str) -> list[Labels]:
    """Of each table that has it, the column that plays this part, with the same codes in all."""
    columns = [labels for table in tables if (labels := table.role(role))]
    return columns if len(columns) == 1 else aligned(columns)
