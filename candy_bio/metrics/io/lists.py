"""Reading plain lists of scores: a file, a column or an array for each class."""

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
    """The scores of one class, with the accounts of their source."""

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
    return table.only_column() is not None


def read_list(path: Path, roles: GivenRoles = None) -> ScoreList:
    """Read a file that holds the scores of one class, in a column or in a single row."""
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
    """The places of a list's scores. Of several columns, it is the one called score or the only numbers."""
    if (only := table.only_column()) is not None:
        return [only]
    places = table.places()
    is_one_row = not table.header and len(table.first_cells(0)) == 1 and table.width > 2
    if is_one_row and table.holds_numbers(0):
        return places
    if len(table.score_places()) == 1:
        return table.score_places()
    contents = TrialFile(table, labelled=False).contents
    if len(contents.scores) == len(contents.fractions) == 1:
        return contents.scores
    lines = [f'{table.name} starts {table.shown()}; a list has one column, or one called "score".']
    for place in contents.scores[:5]:
        words = ["score" if other == place else "-" for other in range(table.width)]
        lines.append(f"  if {table.title(place)} is the score: {roles_option('--columns', words)}")
    raise UnclearColumnsError("\n".join(lines))


def open_list(path: Path, roles: GivenRoles) -> Table:
    """Open a file that should have a score on each line, so that `0,9` has a decimal comma."""
    table = open_table(path, one_column=len(role_words(roles)) < 2)
    refuse_unclear_start(table)
    return table


def refuse_unclear_start(table: Table) -> None:
    """Refuse a text file of scores that needs a header to tell two readings apart."""
    if not isinstance(table, TextTable) or table.header:
        return
    cells = table.first_cells(0)
    is_numbered = table.layout.rows[0].cells == [str(place) for place in range(table.width)]
    # pandas would write a score of zero as 0.0 beside fractions, so a second 0 shows that both are scores.
    zeros_are_scores = table.width == 1 and "0" in cells[1:] and any(map(is_fraction, cells))

    if table.width == 1 and _start_with_ids(cells):
        fault = "its rows could have an id and a score, or a decimal comma"
        advice = 'put the header "id,score" or "score" above them'
    elif is_numbered and not zeros_are_scores:
        header = '"score"' if table.width == 1 else 'names such as "label,score"'
        fault = "its first line could be a row of scores, or the header that pandas writes"
        advice = f"if it is a header, replace it with {header}, and otherwise put that above it"
    else:
        return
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
    places = [place for place in table.places() if _class_of(table.title(place)) is not None]
    kinds = _classes_named([table.title(place) for place in places])
    if kinds is None or table.score_places():
        return None
    cells = table.read([], places)
    lengths = [int(np.flatnonzero(~np.isnan(scores)).max(initial=-1)) + 1 for scores in cells.numbers]
    if len(set(lengths)) == 1 and places != table.places():
        return None  # each row may be one sample, with a classifier's output for each class

    accounts = table.rows_account(cells, cells.size), table.columns_account({"used": places})
    lists: dict[int, ScoreList] = {}
    for kind, place, scores, length in zip(kinds, places, cells.numbers, lengths, strict=True):
        padding = {"empty, below the last score": cells.size - length}
        own = Account(
            "cells", cells.size, {"used": length}, padding, source=f"{table.name}:{table.title(place)}"
        )
        # The file's own accounts go with the first list only.
        shared = () if lists else table.file_accounts + accounts
        lists[kind] = ScoreList(scores[:length], (*shared, own))
    return lists


def table_of_lists(lists: Mapping[int, ScoreList], name: str, *, pad: bool, distance: bool) -> ScoreTable:
    """The score table of a list for each class. To a detector, whatever is not bona fide is an attack."""
    scores = {kind: one.scores for kind, one in lists.items()}
    mated, non_mated, attacks = (scores.get(kind, np.zeros(0)) for kind in (MATED, NON_MATED, ATTACK))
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
