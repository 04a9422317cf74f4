"""Reading the rows of a text file whose layout is known, a few megabytes at a time."""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables.arrow import as_numpy, flags, take
from candy_bio.core.tables.cells import FORMULA, excerpt
from candy_bio.core.tables.opening import TextFile

MAX_BYTES = 8 * 2**30
"""The most text that a file may hold, once decompressed."""
MAX_LINES = 50_000_000
MAX_COLUMNS = 20_000
MAX_REMARKS = 100_000
"""A limit, because each line that is not a row costs a call from Arrow into Python."""
MAX_LINE_BYTES = 2**21
HEAD_LINES = 50
REMARK = "title or remark"


def read_head(file: TextFile) -> list[str]:
    """The first lines of a file, from which its layout is found."""
    path = file.path
    with file.open() as stream:
        data = stream.read(MAX_LINE_BYTES)
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(data)
    lines = re.split(r"\r\n|\n|\r", text, maxsplit=HEAD_LINES)
    if len(lines) > HEAD_LINES or len(data) == MAX_LINE_BYTES:
        lines.pop()
    if not text.strip():
        raise InputError(f"{path} is empty")
    if "\0" in text:
        raise InputError(f"{path} is not text; save it as CSV in UTF-8")
    if not lines:
        raise InputError(f"{path}, line 1: a line may hold at most {MAX_LINE_BYTES // 2**20} MiB")
    return lines


@dataclass(frozen=True)
class RowBatch:
    """Some consecutive rows of a file, as text."""

    columns: dict[str, pa.StringArray]
    lines: NDArray[np.int64]
    """Where each row is in the file, counting from 1 as a spreadsheet does."""


class UnevenRowsError(InputError):
    """A file's rows differ in their numbers of cells, so it is not one table."""


ColumnAt = Callable[[int], pa.StringArray]
"""Gives the cells of a block's column by its place in a row."""


@dataclass
class RowReader:
    """Reads the rows of one file, and counts the lines that it leaves out."""

    file: TextFile
    delimiter: str
    names: Sequence[str]
    """A name for each cell of a row; "" for a cell that is no part of the table."""
    skipped: int
    """Lines before the first row, the header among them."""
    header: Sequence[str] = ()
    """The header's cells as written, where there is one."""
    lines_read: int = field(default=0, init=False)
    left_out: Counter[str] = field(default_factory=Counter, init=False)
    """How many of those lines were no rows, for each reason."""

    @property
    def path(self) -> Path:
        return self.file.path

    def blocks(self, columns: Sequence[str] | None = None, *, limit: int = MAX_BYTES) -> Iterator[RowBatch]:
        """The cells of the named `columns`, or of all, a few megabytes at a time."""
        if len(self.names) > MAX_COLUMNS:
            raise InputError(f"{self.path} has more than the limit of {MAX_COLUMNS:,} columns")
        place_of = {name: place for place, name in enumerate(self.names) if name}
        wanted = list(place_of) if columns is None else columns
        for column_at, lines in self._raw_blocks(limit):
            empty = _rows_that_say(dict.fromkeys(place_of.values(), ""), column_at, lines.size)
            repeats = _rows_that_say(dict(enumerate(self.header)), column_at, lines.size)
            self.left_out.update({"empty": empty.size, "repeated header": repeats.size})
            cells = {name: column_at(place_of[name]) for name in wanted}
            if empty.size or repeats.size:
                kept = np.delete(np.arange(lines.size), np.r_[empty, repeats])
                cells = {name: take(column, kept) for name, column in cells.items()}
                lines = lines[kept]
            if lines.size:
                yield RowBatch(cells, lines)

    def _raw_blocks(self, limit: int) -> Iterator[tuple[ColumnAt, NDArray[np.int64]]]:
        """Each block's columns, and the line of each of its rows."""
        dropped: list[int] = []  # for each line that Arrow skipped, the number that its next row gets
        malformed: list[Any] = []

        def handle_odd_row(row: Any) -> str:
            """What Arrow is to do with a row that has the wrong number of cells."""
            if len(dropped) > MAX_REMARKS:
                return "error"
            is_remark = row.text.lstrip().startswith("#")
            if row.text.strip(f' \t"{self.delimiter}') and not is_remark:
                malformed.append(row)
                return "error"
            dropped.append(row.number - len(dropped))
            self.left_out[REMARK if is_remark else "empty"] += 1
            return "skip"

        first = self.skipped + 1
        with self.file.open() as stream:
            try:
                batches = pyarrow.csv.open_csv(stream, *self._options(handle_odd_row))
                for done, batch in enumerate(batches):
                    lines = np.arange(first, first + batch.num_rows)
                    first += batch.num_rows
                    self._check_size(done * MAX_LINE_BYTES + batch.nbytes, first, limit)
                    if dropped:
                        lines += np.searchsorted(dropped, lines, side="right")
                    if self.delimiter == " ":
                        yield self._split(batch.column(0), lines)
                    elif lines.size:
                        self._check_last_cell(batch.columns[-1][-1].as_py(), lines[-1])
                        yield _on_demand(batch.column), lines
            except pa.ArrowInvalid as error:
                if len(dropped) > MAX_REMARKS:
                    raise InputError(
                        f"{self.path} has more than the limit of {MAX_REMARKS:,} remarks and lines of spaces"
                    ) from None
                if malformed:
                    row = malformed[0]
                    raise self._wrong_width(row.number, row.actual_columns, row.text) from None
                if "straddl" in str(error):
                    reason = f"a row is over {MAX_LINE_BYTES // 2**20} MiB, or a quote is never closed"
                    raise InputError(f"{self.path}, from line {first}: {reason}") from None
                if not re.search("Empty CSV file|Could not skip initial", str(error)):
                    raise
        self.lines_read = first - self.skipped - 1 + len(dropped)

    def _check_size(self, size: int, lines: int, limit: int) -> None:
        """Refuse the file once the bytes or the lines that were read pass their limits."""
        if max(size, self.path.stat().st_size if self.path.exists() else 0) > limit:
            raise InputError(f"{self.path} holds more than the limit of {limit / 2**30:g} GiB")
        if lines > MAX_LINES:
            raise InputError(f"{self.path} has more than the limit of {MAX_LINES:,} lines")

    def _options(self, handle_odd_row: Callable[[Any], str]) -> tuple[Any, Any, Any]:
        """Arrow's options for reading, parsing and converting the file.

        Arrow cannot split on runs of spaces, so such a file is read as one column of whole lines.
        """
        spaced = self.delimiter == " "
        fields = [str(place) for place in range(1 if spaced else len(self.names))]
        return (
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=MAX_LINE_BYTES, skip_rows=self.skipped, column_names=fields
            ),
            pyarrow.csv.ParseOptions(
                delimiter="\x1f" if spaced else self.delimiter,
                quote_char=False if spaced else '"',
                newlines_in_values=not spaced,
                ignore_empty_lines=False,
                invalid_row_handler=handle_odd_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(fields, pa.string())),
        )

    def _check_last_cell(self, cell: str, line: int) -> None:
        """Refuse a last cell that holds whole rows. A stray quote has then swallowed the rest of the file."""
        if any(row.count(self.delimiter) >= max(1, len(self.names) - 1) for row in cell.splitlines()[1:]):
            raise InputError(f"{self.path}, line {line}: the quote before {excerpt(cell)} is never closed")

    def _split(self, text: Any, lines: NDArray[np.int64]) -> tuple[ColumnAt, NDArray[np.int64]]:
        """The columns of lines whose cells have runs of spaces between them."""
        text = pc.utf8_trim_whitespace(text)
        rows = np.flatnonzero(flags(pc.match_substring_regex(text, "^([^#]|#[0-9])")))  # #3 is a name
        empty = int(np.count_nonzero(as_numpy(pc.binary_length(text)) == 0))
        self.left_out.update({"empty": empty, REMARK: lines.size - rows.size - empty})
        words = pc.ascii_split_whitespace(text)
        offsets = as_numpy(words.offsets)
        widths = np.diff(offsets)
        if (wrong := rows[widths[rows] != len(self.names)]).size:
            raise self._wrong_width(lines[wrong[0]], widths[wrong[0]], text[int(wrong[0])].as_py())
        return _on_demand(lambda place: take(words.values, offsets[rows] + place)), lines[rows]

    def _wrong_width(self, line: int, cells: int, text: str) -> UnevenRowsError:
        found = f"{cells} cell{'' if cells == 1 else 's'}"
        return UnevenRowsError(
            f"{self.path}, line {line}: expected {len(self.names)} cells, found {found} in {excerpt(text)}"
        )


def _as_typed(column: pa.StringArray) -> pa.StringArray:
    """Cells without the spaces around them, the quotes that follow a space, or `spreadsheet_safe`'s mark."""
    column = pc.utf8_trim_whitespace(column)
    data = column.buffers()[2]
    text = data.to_pybytes() if data else b""
    if b'"' in text:
        column = pc.replace_substring_regex(column, '^"([^"]*)"$', r"\1")
    if b"'" in text:
        column = pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1")
    return column


def _on_demand(raw_column_at: ColumnAt) -> ColumnAt:
    """Wrap a block's columns so that each is tidied when it is first asked for. Most never are."""
    return cache(lambda place: _as_typed(raw_column_at(place)))


def _rows_that_say(cells: Mapping[int, str], column_at: ColumnAt, count: int) -> NDArray[np.intp]:
    """The rows that have every one of these cells, each at its place. No row matches no cells."""
    rows = np.arange(count if cells else 0)
    for place, text in cells.items():
        if not rows.size:
            break
        column = column_at(place)
        rows = rows[as_numpy(pc.binary_length(column))[rows] == len(text.encode())]
        if rows.size:  # of the same length, so a cell that starts with the text is equal to it
            rows = rows[flags(pc.starts_with(take(column, rows), text))]
    return rows
