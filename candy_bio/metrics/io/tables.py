"""A user's table, which reads alike whether it is text, a sheet, or stored arrays.

A reader looks at a table's header and first rows to decide what each column is. It then reads the columns
that it needs, and asks the table for the accounts of its rows and columns.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.core.tables import REMARK, RowReader, TextFile, as_numpy, excerpt
from candy_bio.metrics.io.layouts import Layout, find_layout
from candy_bio.metrics.io.numbers import NumberReader, is_fraction, is_number, is_score
from candy_bio.metrics.io.stored_arrays import Arrays, StoredArrays, holds_arrays, load_arrays
from candy_bio.metrics.table.labels import Labels, as_text, code_type
from candy_bio.metrics.table.roles import role_of

MAX_SCORES = 50_000_000
_FIRST_ROWS = 50


@dataclass(frozen=True)
class Cells:
    """All rows of the columns that were read."""

    text: dict[int, Labels]
    """The columns that were read as text, by their places."""
    numbers: NDArray[np.float64]
    """The columns that were read as numbers, with the shape (columns, rows)."""
    total: int
    """The number of rows and other lines that the table has, apart from its header."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many of those were no rows, for each reason."""
    lines: NDArray[np.integer] | None = None
    """In text, the line of each row."""

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.numbers.shape[1]


class Table(ABC):
    """Columns of one length, with or without a header."""

    name: str
    header: list[str] | None
    width: int
    delimiter = ", "
    file_accounts: tuple[Account, ...]
    """The accounts of the sheets or arrays among which the table was chosen."""

    @abstractmethod
    def first_cells(self, place: int) -> list[str]:
        """The start of a column, as text."""

    @abstractmethod
    def read(self, text: Sequence[int], numbers: Sequence[int], called: str = "score") -> Cells:
        """Read the columns at some places as text, and others as numbers. Errors say what one is `called`."""

    def _heading(self, place: int) -> str:
        """A column's cell in the header. pandas writes `Unnamed: 3` for one that it found empty."""
        name = self.header[place] if self.header else ""
        return "" if name.startswith("Unnamed: ") else name

    def is_named(self, place: int) -> bool:
        """Whether the header gives a column a name, and not just a number."""
        name = self._heading(place)
        return bool(name) and not name.isdigit()

    def title(self, place: int) -> str:
        """What a message calls a column."""
        return self._heading(place) if self.is_named(place) else f"column {place + 1}"

    def places(self) -> list[int]:
        """The columns that hold anything, apart from the row numbers that pandas and R write first."""
        filled = [
            place for place in range(self.width) if self._heading(place) or any(self.first_cells(place))
        ]
        if self.header is None:
            return filled
        return list(dropwhile(lambda place: not self._heading(place) and self.holds_numbers(place), filled))

    def only_column(self) -> int | None:
        """The place of the one column of a plain list or a pandas series; None for any other table."""
        places = self.places()
        headed = [place for place in places if self._heading(place)] or places
        is_series = len(headed) == 1 and places[-1] == headed[0] and len(places) <= 2
        return headed[0] if is_series else None

    def score_places(self) -> list[int]:
        """The columns that the header calls a score or a distance."""
        return [
            place for place, name in enumerate(self.header or ()) if role_of(name) in ("score", "distance")
        ]

    def holds_numbers(self, place: int) -> bool:
        """Whether most of a column's first cells are numbers, missing ones aside."""
        cells = self.first_cells(place)
        numbers = sum(map(is_number, cells))
        return numbers > len(cells) - sum(map(is_score, cells))

    def holds_fractions(self, place: int) -> bool:
        """Whether a column holds numbers, and some of its first ones are not whole."""
        return any(map(is_fraction, self.first_cells(place))) and self.holds_numbers(place)

    def shown(self) -> str:
        """The first rows, with the header, for a message."""
        rows = zip(*(self.first_cells(place)[:3] for place in range(self.width)), strict=False)
        lines = [self.header, *rows] if self.header else list(rows)
        return " / ".join(excerpt(self.delimiter.join(cells)) for cells in lines[:3])

    def rows_account(self, cells: Cells, used: int, left_out: Mapping[str, int] | None = None) -> Account:
        """The account of the rows, of which the reader `used` some and may have `left_out` others."""
        reasons = Counter(cells.left_out) + Counter(left_out)
        return Account("rows", cells.total, {"used": used}, dict(reasons), source=self.name)

    def columns_account(self, uses: Mapping[str, Sequence[int]]) -> Account:
        """The account of the columns, from the places of those that serve each purpose."""
        used = {purpose: [self.title(place) for place in places] for purpose, places in uses.items()}
        taken = {place for places in uses.values() for place in places}
        others = [self.title(place) for place in range(self.width) if place not in taken]
        account = Account.of_names("columns", self.width, used, {"no role": others}, self.name)
        # A long run of "column 1, column 2, ..." would tell nobody anything.
        telling = {
            part: names
            for part, names in account.names.items()
            if len(names) <= 4 or not names[0].startswith("column ")
        }
        return replace(account, names=telling)


class TextTable(Table):
    """Delimited text, or a sheet of a workbook."""

    def __init__(self, file: TextFile, layout: Layout) -> None:
        self.file, self.layout, self.delimiter = file, layout, layout.delimiter
        self.name, self.width, self.file_accounts = str(file.path), layout.width, file.accounts
        self.header = layout.header.cells if layout.header else None

    def first_cells(self, place: int) -> list[str]:
        return self.layout.column(place)

    def read(self, text: Sequence[int], numbers: Sequence[int], called: str = "score") -> Cells:
        wanted = [*text, *numbers]
        rows = self._row_reader()
        number_reader = NumberReader(self.file.path, self.delimiter)
        words: dict[int, list[pa.DictionaryArray]] = {place: [] for place in text}
        values, lines, count = [], [], 0
        for block in rows.blocks([str(place) for place in wanted]):
            count += block.lines.size
            numbers_in_a_row = len(numbers) if len(numbers) > 2 else 1  # a pad_score counts with its score
            if count * numbers_in_a_row > MAX_SCORES:
                raise InputError(f"{self.name} has more than the limit of {MAX_SCORES:,} numbers")
            if numbers:
                cells = pa.concat_arrays([block.columns[str(place)] for place in numbers])
                found = number_reader.read(cells, np.tile(block.lines, len(numbers)), called)
                values.append(found.reshape(len(numbers), -1))
            for place, parts in words.items():
                parts.append(block.columns[str(place)].dictionary_encode())
            lines.append(block.lines.astype(np.int32))
        if not count:
            raise InputError(f"{self.name}, line {rows.skipped}: there is a header but no score below it")
        number_reader.finish()

        above = rows.skipped - bool(self.header)
        titles = sum(row.line <= rows.skipped for row in self.layout.above) - bool(self.header)
        return Cells(
            text={place: _joined_labels(words.pop(place)) for place in text},
            numbers=np.concatenate(values, axis=1) if values else np.zeros((0, count)),
            total=above + rows.lines_read,
            left_out=rows.left_out + Counter({REMARK: titles, "empty": above - titles}),
            lines=np.concatenate(lines),
        )

    def _row_reader(self) -> RowReader:
        """A reader of the rows, in which each column is named by its place."""
        layout = self.layout
        names = [str(place) for place in range(self.width)]
        skipped = layout.header.line if layout.header else layout.rows[0].line - 1
        return RowReader(self.file, layout.delimiter, names, skipped, self.header or ())


def _joined_labels(parts: list[pa.DictionaryArray]) -> Labels:
    """One text column from its blocks."""
    whole = pa.chunked_array(parts).combine_chunks()
    codes = as_numpy(whole.indices).astype(code_type(len(whole.dictionary)))
    labels = Labels(codes, whole.dictionary)
    if pc.string_is_ascii(whole.dictionary).false_count:
        return labels.renamed(as_text)  # an accent can be encoded in two ways
    return labels


class ArrayTable(Table):
    """Vectors of one length: stored arrays, or the columns of a matrix or of a pandas table."""

    def __init__(
        self, name: str, columns: Sequence[Any], header: list[str] | None, accounts: tuple[Account, ...] = ()
    ) -> None:
        self.name, self.header, self.width, self.file_accounts = name, header, len(columns), accounts
        self.columns = columns

    @classmethod
    def of(cls, name: str, arrays: Arrays, accounts: tuple[Account, ...] = ()) -> "ArrayTable":
        """Make a table of named vectors, or of a single vector or matrix, whose columns have no names."""
        arrays = {key: _without_unit_axes(array) for key, array in arrays.items()}
        shapes = [array.shape for array in arrays.values()]
        if len(shapes) == 1 and len(shapes[0]) <= 2 and all(shapes[0]):
            ((key, array),) = arrays.items()
            if array.ndim == 2:
                return cls(name, array.T, None, accounts)
            return cls(name, [array], [key] if role_of(key) else None, accounts)
        if len(set(shapes)) == 1 and len(shapes[0]) == 1 and all(shapes[0]):
            return cls(name, list(arrays.values()), list(arrays), accounts)
        listed = ", ".join(f"{key} {array.shape}".strip() for key, array in arrays.items())
        raise InputError(
            f"{name} holds {listed or 'no arrays'}, which are not the columns of one table; give a matrix as "
            f"--matrix or --embeddings, or choose one array as in {name}:NAME"
        )

    def first_cells(self, place: int) -> list[str]:
        cells = np.asarray(self.columns[place][:_FIRST_ROWS]).tolist()
        return [as_text(cell) or "nan" for cell in cells]

    def holds_numbers(self, place: int) -> bool:
        return self.columns[place].dtype.kind in "fiub"

    def holds_fractions(self, place: int) -> bool:
        column = self.columns[place]
        if not isinstance(column, np.ndarray) or column.dtype.kind != "f":
            return super().holds_fractions(place)
        start = column[:_FIRST_ROWS]
        return bool((np.floor(start) < start).any())

    def read(self, text: Sequence[int], numbers: Sequence[int], called: str = "score") -> Cells:
        count = len(self.columns[0])
        values = np.empty((len(numbers), count))
        for row, place in zip(values, numbers, strict=True):
            column = self.columns[place]
            try:
                row[:] = column.to_numpy(float, na_value=np.nan) if hasattr(column, "iloc") else column
            except (TypeError, ValueError) as error:
                raise InputError(f"{self.name}: {self.title(place)} must hold numbers: {error}") from None
        return Cells({place: as_labels(self.columns[place]) for place in text}, values, count)


def _without_unit_axes(array: Any) -> Any:
    """An array of shape (N, 1) or (1, N) as a vector."""
    return array if np.ndim(array) == 1 and hasattr(array, "shape") else np.atleast_1d(np.squeeze(array))


def as_labels(column: Any) -> Labels:
    """A vector or a pandas series as text."""
    return Labels.from_series(column) if hasattr(column, "iloc") else Labels.of(np.ravel(column))


def open_table(path: Path, *, one_column: bool = False) -> Table:
    """The table in any file. `one_column` says to expect one number a line, perhaps with a decimal comma."""
    if holds_arrays(path):
        return stored_table(path, load_arrays(path))
    file = TextFile.at(path)
    return TextTable(file, find_layout(file, one_column=one_column))


def stored_table(path: Path, stored: StoredArrays) -> ArrayTable:
    """The table of a file's arrays. Single values and empty arrays beside them are left out."""
    arrays = {name: array for name, array in stored.arrays.items() if np.size(array) > 1} or stored.arrays
    structs = sorted({name.rpartition("/")[0] for name in arrays} - {""})
    if structs and not any(hasattr(array, "iloc") for array in arrays.values()):  # a column may be "a/b"
        raise InputError(
            f"{path} has the same fields in {first_few(structs)}; choose as in {path}:{structs[0]}"
        )
    return ArrayTable.of(str(path), arrays, stored.accounts(arrays))


def leaving_out(accounts: tuple[Account, ...], rows: int, kept: int, reason: str) -> tuple[Account, ...]:
    """A source's accounts, changed to say that only `kept` of its used `rows` were used after all."""
    if kept == rows:
        return accounts
    for old in accounts:
        if old.items in ("rows", "cells") and old.used == {"used": rows}:
            new = replace(old, used={"used": kept}, left_out={**old.left_out, reason: rows - kept})
            return tuple(new if account is old else account for account in accounts)
    # No single account covers the rows, because they came from several lists or from no file.
    source = accounts[0].source if accounts else "the score table"
    return (*accounts, Account("scores", rows, {"used": kept}, {reason: rows - kept}, source=source))
