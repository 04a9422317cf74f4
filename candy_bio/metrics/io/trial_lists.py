"""Reading a file that has a row for each trial, perhaps with a second file, the key, that has the labels.

The columns' roles come from the user, from the header, or from the only reading that fits. If none of these
settles the roles, the file is refused with an `UnclearColumnsError`.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.tables import column_name
from candy_bio.metrics.io.keys import NAMES, joined_by_name, joined_in_order, names_probes
from candy_bio.metrics.io.tables import Cells, Table
from candy_bio.metrics.io.unnamed_columns import Contents, Roles, only_reading
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.frames import Columns
from candy_bio.metrics.table.roles import (
    KNOWN,
    UnclearColumnsError,
    given_names,
    number_columns,
    role_of,
    role_words,
    table_names,
)
from candy_bio.metrics.table.self_comparisons import SELF_COMPARISON

GivenRoles = str | Sequence[str] | None


@dataclass(frozen=True)
class TrialFile:
    """A table of trials, with the roles that the user gave its columns.

    `scored` and `labelled` say whether it should have the scores and give the classes. A key has no scores,
    and a score file that comes with a key need not give the classes.
    """

    table: Table
    given: GivenRoles = None
    scored: bool = True
    labelled: bool = True

    @cached_property
    def _all_cells(self) -> tuple[Cells, list[int]]:
        """Every column that holds anything, and the places of those that were read as numbers."""
        places = self.table.places()
        fractions = [place for place in places if self.table.holds_fractions(place)]
        return self.table.read([place for place in places if place not in fractions], fractions), fractions

    @cached_property
    def contents(self) -> Contents:
        """What each column could be. This reads the whole file."""
        cells, fractions = self._all_cells
        return Contents(cells.text, fractions, scored=self.scored, labelled=self.labelled)

    def names(self) -> list[str]:
        """The score table's name for each column; "" for one to skip."""
        table = self.table
        if self.given:
            words = role_words(self.given)
            if len(words) == table.width - 1 and not any(table.first_cells(-1)):
                words.append("-")  # every row ends in a delimiter
            return given_names(words, table.width, table.name)
        if table.header is None:
            if (roles := only_reading(self.contents)) is None:
                raise UnclearColumnsError(f"{table.name}: it has no header, and no single reading fits")
            return given_names(self.words(roles), table.width, table.name)
        names = table_names(table.header, table.name)
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f'{table.name}: two columns are called "{twice[0]}"; rename one')
        if (only := table.only_column()) is not None:  # a plain list, whatever heads it
            names[only] = role_of(names[only]) or ("score" if self.scored else "label")
        if self.scored and not {"score", "distance"} & set(names):
            raise UnclearColumnsError(f"{table.name}: its header names no score")
        return names

    def words(self, roles: Roles) -> list[str]:
        """The roles as `--columns` takes them."""
        return [roles.get(place, "-") for place in range(self.table.width)]

    def read(
        self, keep: Collection[str] | None, skip: Collection[str] = ()
    ) -> tuple[Columns, Cells, Account]:
        """Read the columns that have roles, apart from those to `skip`, and the metadata to `keep`.

        Returns them under their names and as bare cells, with the account of all the table's columns.
        """
        names = ["" if name in skip else name for name in self.names()]
        numbers = [names.index(name) for name in number_columns(names)]
        text = [place for place in _wanted(names, keep) if place not in numbers]
        already_read = "_all_cells" in vars(self) and numbers == self._all_cells[1]
        cells = self._all_cells[0] if already_read else self.table.read(text, numbers)
        places = sorted(text + numbers)
        columns = Columns(
            {names[place]: cells.text[place] for place in text},
            {names[place]: values for place, values in zip(numbers, cells.numbers, strict=True)},
            {names[place]: _origin(self.table.title(place)) for place in places},
        )
        metadata = [place for place in text if names[place] not in KNOWN or names[place] == "distance"]
        uses = {"used": [place for place in places if place not in metadata], "kept as metadata": metadata}
        return columns, cells, self.table.columns_account(uses)

    def may_name_trials(self) -> bool:
        """Whether it has a column beside the score or label, which the user has not said to skip."""
        return not self.given and len(self.table.places()) > 1


def _origin(title: str) -> str:
    """What the output calls a column: its title, tidied if that is one of the score table's own names."""
    return column_name(title) if column_name(title) in KNOWN else title


def _wanted(names: list[str], keep: Collection[str] | None) -> list[int]:
    """The places of the columns that have a role, or are metadata to `keep`."""
    asked = [{name, f"probe_{name}"} for name in map(column_name, keep or ())]
    if keep is None or not all(either.intersection(names) for either in asked):
        needed = set(names)  # so that the error about a wrong name can list them all
    else:
        needed = set(KNOWN).union(*asked)
    return [place for place, name in enumerate(names) if name and name in needed]


def read_trials(
    scores: TrialFile, key: TrialFile | None, *, pad: bool, distance: bool, keep: Collection[str] | None
) -> ScoreTable:
    """The score table of a file and its key, with their accounts."""
    if key is not None:
        return _with_key(scores, key, pad, distance, keep)
    columns, cells, columns_account = scores.read(keep)
    table = _score_table(columns, scores.table.name, pad, distance, cells.lines)
    rows_account = scores.table.rows_account(cells, len(table), {SELF_COMPARISON: table.self_comparisons})
    return replace(table, accounts=(*scores.table.file_accounts, rows_account, columns_account))


def _with_key(
    scores: TrialFile, key: TrialFile, pad: bool, distance: bool, keep: Collection[str] | None
) -> ScoreTable:
    """The score table of a file and its key. They are joined by name if both name the probes."""
    name, key_name = scores.table.name, key.table.name
    labels, key_cells, key_columns_account = key.read(None)
    # Where both files have a column such as the label, the key's is used.
    overruled = labels.text.keys() - {*NAMES, "score", "distance"}
    columns, cells, columns_account = scores.read(keep, skip=overruled)
    if names_probes(columns) and names_probes(labels):
        columns = joined_by_name(columns, name, labels, key_name)
    elif scores.may_name_trials() and key.may_name_trials():
        raise UnclearColumnsError(f"{name} and {key_name} do not both name each trial's probe")
    elif not scores.given and not scores.table.header and len(scores.contents.scores) > 1:
        raise UnclearColumnsError(f"{name}: it has no header, and several columns could be the score")
    else:
        columns = joined_in_order(columns, name, labels, key_name)
    table = _score_table(columns, f"{name} with {key_name}", pad, distance)

    unscored = key_cells.size - cells.size
    copies = {SELF_COMPARISON: table.self_comparisons}
    accounts = (
        *scores.table.file_accounts,
        scores.table.rows_account(cells, len(table) - unscored, copies),
        columns_account,
        *key.table.file_accounts,
        key.table.rows_account(key_cells, len(table), copies),
        key_columns_account,
    )
    notes = table.notes
    if unscored:
        notes += (f"{unscored:,} trials of {key_name} have no score in {name}, and count as failures.",)
    return replace(table, accounts=accounts, notes=notes)


def _score_table(
    columns: Columns, name: str, pad: bool, distance: bool, lines: NDArray[np.integer] | None = None
) -> ScoreTable:
    text, numbers, origins = columns
    return ScoreTable.from_columns(
        text, numbers, name, pad=pad, distance=distance, origins=origins, lines=lines
    )
