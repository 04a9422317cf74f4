"""Plain lists of scores, each of one class: a file for each class, or a column or array for each."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.labels import ATTACK, MATED, NON_MATED, is_class_word, kind_of
from candy_bio.core.tables import column_name, excerpt
from candy_bio.metrics.io.advice import roles_option
from candy_bio.metrics.io.columnar import PARQUET
from candy_bio.metrics.io.numbers import is_fraction
from candy_bio.metrics.io.stored_arrays import StoredArrays
from candy_bio.metrics.io.tables import ArrayTable, Table, TextTable, open_table
from candy_bio.metrics.io.trial_lists import GivenRoles, TrialFile
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.roles import UnclearColumnsError, role_of, role_words


class ScoreList(NamedTuple):
    scores: NDArray[np.float64]
    accounts: tuple[Account, ...]
    distance: bool = False
    """Whether its column is called a distance."""


def is_plain_list(path: Path) -> bool:
    """Whether a file has one column, as against a table of trials."""
    table = open_table(path, one_column=True)
    cells = table.first_cells(0)
    if table.width == 1 and not table.header and all(cell.startswith(("0,", "1,")) for cell in cells):
        raise InputError(
            f"{path}: {excerpt(cells[0])} could be a score with a decimal comma, or a label and a "
            'score; put the header "score" or "label,score" above it'
        )
    return len(table.places()) == 1


def read_list(path: Path, roles: GivenRoles = None) -> ScoreList:
    """A column or a row of scores. Beside other columns, it is the one called score, or the only numbers."""
    table = open_list(path, roles)
    if roles:
        names = TrialFile(table, roles).names()
        if set(names) - {""} not in ({"score"}, {"distance"}):
            raise InputError(f"{path} is a plain list, so --columns takes only score, and - for the others")
        places = [place for place, name in enumerate(names) if name]
        role: str | None = names[places[0]]
    else:
        places = _score_places(table)
        role = role_of(table.title(places[0]))
    cells = table.read([], places)
    accounts = table.rows_account(cells, cells.size), table.columns_account({"used": places})
    return ScoreList(cells.numbers.ravel(), table.file_accounts + accounts, role == "distance")


def _score_places(table: Table) -> list[int]:
    places = table.places()
    is_one_row = not table.header and len(table.first_cells(0)) == 1 and table.width > 2
    if len(places) == 1 or (is_one_row and table.holds_numbers(0)):
        return places
    if table.header:
        named = [place for place in places if role_of(table.header[place]) in ("score", "distance")]
        if len(named) == 1:
            return named
    contents = TrialFile(table, labelled=False).contents
    if len(contents.scores) == len(contents.fractions) == 1:
        return contents.scores
    lines = [f'{table.name} starts {table.shown()}; a list has one column, or one called "score".']
    for place in contents.scores[:5]:
        words = ["score" if other == place else "-" for other in range(table.width)]
        lines.append(f"  if {table.title(place)} is the score: {roles_option('--columns', words)}")
    raise UnclearColumnsError("\n".join(lines))


def open_list(path: Path, roles: GivenRoles) -> Table:
    """Open a file that should have a score on each line, so that `0,9` has a decimal comma.

    With no header, it is refused if an id could stand before each comma, or pandas could have headed it 0.
    """
    table = open_table(path, one_column=len(role_words(roles)) < 2)
    if not isinstance(table, TextTable) or table.width > 1 or table.header:
        return table
    cells = table.first_cells(0)
    if _start_with_ids(cells):
        fault = "its rows could have an id and a score, or a decimal comma"
        advice = 'put the header "id,score" or "score" above them'
    elif cells[0] == "0" and not ("0" in cells[1:] and any(map(is_fraction, cells))):
        fault = "its first line, 0, could be a score or the header that pandas writes"
        advice = 'replace a header with "score", or put that word above a score'
    else:
        return table
    raise InputError(f"{table.name} starts {table.shown()}: {fault}; {advice}")


def _start_with_ids(cells: list[str]) -> bool:
    """Whether the whole numbers before the commas all differ or are in rising order, as ids would be."""
    if not all(re.fullmatch(r"\d+,\d+", cell) for cell in cells):
        return False
    starts = [int(cell.partition(",")[0]) for cell in cells]
    different = len(set(starts))
    return different > 2 and (different == len(starts) or starts == sorted(starts))


def _class_of(name: str) -> int | None:
    """The class that a name such as `genuine` or `impostor_scores` gives."""
    word = column_name(name).removesuffix("s").removesuffix("score")
    return kind_of(word) if is_class_word(word) else None


def _classes_named(names: list[str]) -> list[int] | None:
    """The class of each name; None unless there are several, and each has a class of its own."""
    kinds = [kind for kind in map(_class_of, names) if kind is not None]
    return kinds if len(set(kinds)) == len(names) > 1 else None


def class_arrays(stored: StoredArrays) -> dict[int, ScoreList] | None:
    """The lists of a file that has an array for each class. Single values of other names are left out."""
    names = [
        name for name, array in stored.arrays.items() if _class_of(name) is not None or np.size(array) > 1
    ]
    kinds = _classes_named(names)
    if kinds is None or stored.file.suffix.lower() in PARQUET:
        return None
    lists: dict[int, ScoreList] = {}
    for kind, name in zip(kinds, names, strict=True):
        table = ArrayTable(f"{stored.file}:{name}", [np.ravel(stored.arrays[name])], None)
        cells = table.read([], [0])
        accounts = () if lists else stored.accounts(names)
        lists[kind] = ScoreList(cells.numbers[0], (*accounts, table.rows_account(cells, cells.size)))
    return lists


def class_columns(table: Table) -> dict[int, ScoreList] | None:
    """The lists of a table that has a column for each class. A shorter column ends in empty cells."""
    header = table.header
    if header is None or sum(_class_of(name) is not None for name in header) < 2:
        return None
    places = [place for place in table.places() if not _holds_remarks(table, place)]
    kinds = _classes_named([header[place] for place in places])
    if kinds is None:
        return None
    cells = table.read([], places)
    accounts = table.rows_account(cells, cells.size), table.columns_account({"used": places})
    lists: dict[int, ScoreList] = {}
    for kind, place, scores in zip(kinds, places, cells.numbers, strict=True):
        length = int(np.flatnonzero(~np.isnan(scores)).max(initial=-1)) + 1
        padding = {"empty, below the last score": cells.size - length}
        own = Account(
            "cells", cells.size, {"used": length}, padding, source=f"{table.name}:{table.title(place)}"
        )
        shared = () if lists else table.file_accounts + accounts
        lists[kind] = ScoreList(scores[:length], (*shared, own))
    return lists


def _holds_remarks(table: Table, place: int) -> bool:
    """Whether a column has neither numbers, labels nor names, any of which would make each row one trial."""
    has_labels = any(kind_of(cell) is not None for cell in table.first_cells(place))
    return not (has_labels or table.holds_numbers(place) or role_of(table.title(place)))


def table_of_lists(lists: Mapping[int, ScoreList], name: str, *, pad: bool, distance: bool) -> ScoreTable:
    """The score table of a list for each class. To a detector, whatever is not bona fide is an attack."""
    mated, non_mated, attacks = (
        lists[kind].scores if kind in lists else np.zeros(0) for kind in (MATED, NON_MATED, ATTACK)
    )
    distance = distance or any(one.distance for one in lists.values())
    if pad:
        table = replace(ScoreTable.from_arrays(mated, (), np.r_[non_mated, attacks]), task="pad")
    else:
        table = ScoreTable.from_arrays(mated, non_mated, attacks)
    return replace(
        table,
        name=name,
        scores=-table.scores if distance else table.scores,
        distance=distance,
        reading="a list of scores for each class",
        accounts=tuple(account for one in lists.values() for account in one.accounts),
    )
