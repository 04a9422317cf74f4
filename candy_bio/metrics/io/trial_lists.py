"""A file with a row for each trial, and perhaps a key that has the labels.

The columns' roles come from the user, from the header, or from the only reading that fits. Where none of them
settles it, the refusal offers each set of options that has been tried on the file and works.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product

import numpy as np

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.labels import MATED, is_class_word, names_attack, truth_of
from candy_bio.core.tables import column_name
from candy_bio.metrics.io.keys import NAMES, joined_by_name, joined_in_order, names_probes
from candy_bio.metrics.io.tables import Cells, Table
from candy_bio.metrics.io.unnamed_columns import Contents, Possibility, Roles, only_reading, possible_readings
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.frames import Columns
from candy_bio.metrics.table.roles import (
    KNOWN,
    MEANINGS,
    UnclearColumnsError,
    given_names,
    number_columns,
    role_of,
    table_names,
)
from candy_bio.metrics.table.self_comparisons import SELF_COMPARISON

GivenRoles = str | Sequence[str] | None
FROM_PYTHON = (
    "For any other layout, load each class's scores in Python, and write a file that is read:\n"
    "  from candy_bio import metrics\n"
    '  metrics.write_scores(metrics.ScoreTable.from_arrays(mated, non_mated, attacks=[]), "new.csv")'
)
_MOST_TRIED = 40


@dataclass(frozen=True)
class TrialFile:
    """A table of trials, with the roles that the user gave its columns.

    A key is not `scored`, and a score file that has a key is not `labelled`.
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
        cells, fractions = self._all_cells
        return Contents(cells.text, fractions, scored=self.scored, labelled=self.labelled)

    def names(self) -> list[str]:
        """The score table's name for each column; "" for one to skip."""
        table = self.table
        if self.given:
            words = self.given.split(",") if isinstance(self.given, str) else list(self.given)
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
        if self.scored and not {"score", "distance"} & set(names):
            raise UnclearColumnsError(f"{table.name}: its header names no score")
        if not self.scored and len(places := table.places()) == 1:
            names[places[0]] = role_of(names[places[0]]) or "label"  # whatever heads a plain list of labels
        return names

    def words(self, roles: Roles) -> list[str]:
        """The roles as `--columns` takes them."""
        return [roles.get(place, "-") for place in range(self.table.width)]

    def read(
        self, keep: Collection[str] | None, skip: Collection[str] = ()
    ) -> tuple[Columns, Cells, Account]:
        """The columns that have roles and the metadata to `keep`, with the account of all columns."""
        names = ["" if name in skip else name for name in self.names()]
        numbers = [names.index(name) for name in number_columns(names)]
        text = [place for place in _wanted(names, keep) if place not in numbers]
        if "_all_cells" in vars(self) and numbers == self._all_cells[1]:
            cells = self._all_cells[0]
        else:
            cells = self.table.read(text, numbers)
        places = sorted(text + numbers)
        columns = Columns(
            {names[place]: cells.text[place] for place in text},
            {names[place]: values for place, values in zip(numbers, cells.numbers, strict=True)},
            {names[place]: _origin(self.table.title(place)) for place in places},
        )
        metadata = [place for place in text if names[place] not in KNOWN or names[place] == "distance"]
        uses = {"used": [place for place in places if place not in metadata], "kept as metadata": metadata}
        return columns, cells, self.table.columns_account(uses)

    def has_unread_columns(self) -> bool:
        """Whether a column that the user did not skip might name the trials."""
        return not self.given and len(self.table.places()) > 1


def _origin(title: str) -> str:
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
    """The score table of a file and its key, or a refusal that says which options would read them."""
    try:
        return _score_table(scores, key, pad, distance, keep)
    except UnclearColumnsError as fault:
        files = [scores, key] if key else [scores]
        lines = [f"{fault}.", *(f"{file.table.name} starts {file.table.shown()}." for file in files)]
        offers = list(_offers(files, pad, distance))
        if offers:
            lines += ["Add the options that fit:", *offers]
        elif key is None:
            lines.append("No --columns was found to work. If the labels are in another file, add --key FILE.")
        else:
            lines.append("No --columns and --key-columns were found to work.")
        raise UnclearColumnsError("\n".join([*lines, FROM_PYTHON])) from None


def _score_table(
    scores: TrialFile, key: TrialFile | None, pad: bool, distance: bool, keep: Collection[str] | None
) -> ScoreTable:
    overruled: set[str] = set()
    if key:
        labels, key_cells, key_columns_account = key.read(None)
        overruled = labels.text.keys() - {*NAMES, "score", "distance"}
    columns, cells, columns_account = scores.read(keep, overruled)
    name, lines = scores.table.name, cells.lines
    unscored = 0
    if key:
        if names_probes(columns) and names_probes(labels):
            columns = joined_by_name(columns, name, labels, key.table.name)
        elif scores.has_unread_columns() and key.has_unread_columns():
            raise UnclearColumnsError(f"{name} and {key.table.name} do not both name each trial's probe")
        else:
            columns = joined_in_order(columns, name, labels, key.table.name)
        unscored = key_cells.size - cells.size
        name, lines = f"{name} with {key.table.name}", None

    table = ScoreTable.from_columns(
        columns.text, columns.numbers, name, pad=pad, distance=distance, origins=columns.origins, lines=lines
    )
    copies = {SELF_COMPARISON: table.self_comparisons}
    rows_account = scores.table.rows_account(cells, len(table) - unscored, copies)
    accounts = [*scores.table.file_accounts, rows_account, columns_account]
    notes = list(table.notes)
    if key:
        rows_account = key.table.rows_account(key_cells, len(table), copies)
        accounts += [*key.table.file_accounts, rows_account, key_columns_account]
        if unscored:
            absent = f"{unscored:,} trials of {key.table.name} have no score in {scores.table.name}"
            notes.append(f"{absent}, and count as failures.")
    return replace(table, accounts=tuple(accounts), notes=tuple(notes))


def _offers(files: list[TrialFile], pad: bool, distance: bool) -> Iterator[str]:
    """A line for each reading that works, unless an earlier one gave the same scores the same classes."""
    known = [_known_roles(file) for file in files]
    choices = [_possibilities(file, roles, pad) for file, roles in zip(files, known, strict=True)]
    outcomes = set()
    settled_scores = set()
    for choice in islice(product(*choices), _MOST_TRIED):
        roles = choice[0].roles
        score = next(place for place, role in roles.items() if role in ("score", "distance"))
        table = None if score in settled_scores else _tried(files, choice, pad, distance)
        if table is None or (score, table.kinds.tobytes()) in outcomes:
            continue
        outcomes.add((score, table.kinds.tobytes()))
        if len(files) == 1 and roles == known[0] | {score: roles[score]}:
            settled_scores.add(score)  # the header gives the classes, so there is no need to look further

        conditions = [condition for one in choice for condition in one.conditions]
        if not table.distance and _lower_is_better(table):
            roles = roles | {score: "distance"}
            conditions.append(f"a lower score means {'bona fide' if pad else 'mated'}")
        options = roles_option("--columns", files[0].words(roles))
        if len(files) > 1:
            options += " " + roles_option("--key-columns", files[1].words(choice[1].roles))
        yield f"  if {' and '.join(conditions) or 'these are the roles'}: {options}"


def _known_roles(file: TrialFile) -> Roles:
    """The roles that are not in doubt: those that the user gave, or that just one column's name gives."""
    header = file.table.header
    try:
        names: Sequence[str | None] = table_names(header, "") if header and not file.given else file.names()
    except UnclearColumnsError:
        roles = [role_of(cell) for cell in header or ()]
        alike = ["score" if role == "distance" else role for role in roles]
        names = [role if alike.count(one) == 1 else None for role, one in zip(roles, alike, strict=True)]
    return {place: MEANINGS.get(name, name) for place, name in enumerate(names) if name and name in KNOWN}


def _possibilities(file: TrialFile, known: Roles, pad: bool) -> list[Possibility]:
    """The file's possible readings. For a detector, labels that are not words are read both ways."""
    titles = [file.table.title(place) for place in range(file.table.width)]
    text = file.contents.text
    found = []
    for roles, conditions in islice(possible_readings(file.contents, known, titles), _MOST_TRIED):
        label = next((place for place, role in roles.items() if role == "label" and place in text), None)
        if not pad or label is None or any(map(is_class_word, text[label].names)):
            found.append(Possibility(roles, conditions))
            continue
        meanings = {"is_attack": "an attack", "is_bonafide": "bona fide"}
        for place, role in roles.items():
            if role == "species":  # it shows which label is the attack
                ones_are_attacks = np.array_equal(
                    text[place].where(names_attack), text[label].where(truth_of)
                )
                del meanings["is_bonafide" if ones_are_attacks else "is_attack"]
        for role, meaning in meanings.items():
            found.append(Possibility(roles | {label: role}, [*conditions, f"a label of 1 means {meaning}"]))
    return found


def _tried(
    files: list[TrialFile], choice: Sequence[Possibility], pad: bool, distance: bool
) -> ScoreTable | None:
    """The table that these roles give; None if they are refused, or give only one class."""
    scores, *keys = (
        replace(file, given=file.words(one.roles)) for file, one in zip(files, choice, strict=True)
    )
    named = [any("probe" in role or role == "sample" for role in one.roles.values()) for one in choice]
    if keys and not all(named) and all(file.has_unread_columns() for file in files):
        return None  # pairing rows by their order would ignore what may be names
    try:
        table = _score_table(scores, keys[0] if keys else None, pad, distance, ())
    except InputError:
        return None
    mated = table.kinds[table.scored] == MATED
    return table if mated.any() and not mated.all() else None


def _lower_is_better(table: ScoreTable) -> bool:
    mated = table.kinds == MATED
    scores = table.scores.clip(-1e100, 1e100)
    return bool(np.nanmean(scores[mated]) < np.nanmean(scores[~mated]))


def roles_option(name: str, words: list[str]) -> str:
    """The option as it is typed. A value that starts with a dash needs an equals sign."""
    return f"{name}{'=' if words[0] == '-' else ' '}{','.join(words)}"
