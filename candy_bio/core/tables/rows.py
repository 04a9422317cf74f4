"""The rows of a file whose layout is known, a few megabytes at a time."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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
from candy_bio.core.tables.opening import open_text

MAX_BYTES = 8 * 2**30
"""The most text that a file may hold, once decompressed."""
MAX_LINES = 50_000_000
MAX_COLUMNS = 20_000
MAX_REMARKS = 100_000
"""Lines that are no rows each cost a call into Python."""
MAX_LINE_BYTES = 2**21
HEAD_LINES = 50


def read_head(path: Path) -> list[str]:
    """The first lines of a file, from which its layout is judged."""
    with open_text(path) as stream:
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
    columns: dict[str, pa.StringArray]
    lines: NDArray[np.int64]
    """Where each row is in the file, counting from 1 as a spreadsheet does."""


@dataclass(frozen=True)
class Layout:
    """How to read one file."""

    path: Path
    delimiter: str
    names: tuple[str, ...]
    """A name for each cell of a row; "" for a cell to leave out."""
    skipped: int
    """Lines before the first row, the header among them."""
    header: tuple[str, ...] = ()
    """The header's cells as written, where there is one."""

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise InputError(f"{self.path} has more than the limit of {MAX_COLUMNS:,} columns")

    def blocks(self, columns: Sequence[str] | None = None, *, limit: int = MAX_BYTES) -> Iterator[RowBatch]:
        """The rows, a few megabytes at a time. Rows that are empty in all of `columns` are left out."""
        names = [name for name in self.names if name] if columns is None else list(columns)
        place_of = {name: place for place, name in enumerate(self.names)}
        places = [place_of[name] for name in names]
        for cells, lines in self._raw_blocks(places, limit):
            cells = [_as_typed(column) for column in cells]
            lengths = [as_numpy(pc.binary_length(column)) for column in cells]
            kept = np.logical_or.reduce(lengths)
            if self.header:
                kept[_repeats(cells, lengths, [self.header[place] for place in places])] = False
            if not kept.all():
                cells, lines = [take(column, np.flatnonzero(kept)) for column in cells], lines[kept]
            if lines.size:
                yield RowBatch(dict(zip(names, cells, strict=True)), lines)

    def _raw_blocks(self, places: list[int], limit: int) -> Iterator[tuple[list[Any], NDArray[np.int64]]]:
        dropped: list[int] = []
        malformed: list[Any] = []

        def judge_odd_row(row: Any) -> str:
            if len(dropped) > MAX_REMARKS:
                return "error"
            if row.text.strip(f' \t"{self.delimiter}') and not row.text.lstrip().startswith("#"):
                malformed.append(row)
                return "error"
            dropped.append(row.number - len(dropped))
            return "skip"

        first = self.skipped + 1
        with open_text(self.path) as stream:
            try:
                batches = pyarrow.csv.open_csv(stream, *self._options(places, judge_odd_row))
                for done, batch in enumerate(batches):
                    lines = np.arange(first, first + batch.num_rows)
                    first += batch.num_rows
                    self._check_size(done * MAX_LINE_BYTES + batch.nbytes, first, limit)
                    if dropped:
                        lines += np.searchsorted(dropped, lines, side="right")
                    if self.delimiter == " ":
                        yield self._split(batch.column(0), lines, places)
                    elif lines.size:
                        self._check_last_cell(batch.columns[-1][-1].as_py(), lines[-1])
                        yield [batch.column(str(place)) for place in places], lines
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

    def _check_size(self, size: int, lines: int, limit: int) -> None:
        if max(size, self.path.stat().st_size if self.path.exists() else 0) > limit:
            raise InputError(f"{self.path} holds more than the limit of {limit / 2**30:g} GiB")
        if lines > MAX_LINES:
            raise InputError(f"{self.path} has more than the limit of {MAX_LINES:,} lines")

    def _options(self, places: list[int], judge_odd_row: Callable[[Any], str]) -> tuple[Any, Any, Any]:
        """Arrow cannot split on runs of spaces, so such a file is read as one column of whole lines."""
        spaced = self.delimiter == " "
        fields = [str(place) for place in range(1 if spaced else len(self.names))]
        wanted = fields if spaced else [fields[place] for place in sorted({*places, len(fields) - 1})]
        return (
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=MAX_LINE_BYTES, skip_rows=self.skipped, column_names=fields
            ),
            pyarrow.csv.ParseOptions(
                delimiter="\x1f" if spaced else self.delimiter,
                quote_char=False if spaced else '"',
                newlines_in_values=not spaced,
                ignore_empty_lines=False,
                invalid_row_handler=judge_odd_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
            ),
        )

    def _check_last_cell(self, cell: str, line: int) -> None:
        """A stray quote in the last column would swallow every later row without a word."""
        if any(row.count(self.delimiter) >= max(1, len(self.names) - 1) for row in cell.splitlines()[1:]):
            raise InputError(f"{self.path}, line {line}: the quote before {excerpt(cell)} is never closed")

    def _split(self, text: Any, lines: NDArray[np.int64], places: list[int]) -> tuple[list[Any], Any]:
        text = pc.utf8_trim_whitespace(text)
        rows = np.flatnonzero(flags(pc.match_substring_regex(text, "^([^#]|#[0-9])")))  # #3 is a name
        words = pc.ascii_split_whitespace(text)
        offsets = as_numpy(words.offsets)
        widths = np.diff(offsets)
        if (wrong := rows[widths[rows] != len(self.names)]).size:
            raise self._wrong_width(lines[wrong[0]], widths[wrong[0]], text[int(wrong[0])].as_py())
        return [take(words.values, offsets[rows] + place) for place in places], lines[rows]

    def _wrong_width(self, line: int, cells: int, text: str) -> InputError:
        found = f"{cells} cell{'' if cells == 1 else 's'}"
        return InputError(
            f"{self.path}, line {line}: expected {len(self.names)} cells, found {found} in {excerpt(text)}"
        )


def _as_typed(column: pa.StringArray) -> pa.StringArray:
    """Cells without the spaces around them, the quotes that follow a space, or `spreadsheet_safe`'s mark."""
    column = pc.utf8_trim_whitespace(column)
    data = column.buffers()[2]
    text = data.to_pybytes() if data else b""
    if b'"' in text:
        column = pc.replace_substring_regex(column, '^"([^"]*)"$', r"\1")
    return pc.replace_substring_regex(column, f"^'({FORMULA})", r"\1") if b"'" in text else column


def _repeats(cells: list[Any], lengths: list[NDArray[Any]], header: list[str]) -> NDArray[np.intp]:
    """The rows that repeat the header, as joining two files leaves."""
    rows = np.flatnonzero(
        np.logical_and.reduce([n == len(h.encode()) for n, h in zip(lengths, header, strict=True)])
    )
    for column, name in zip(cells, header, strict=True):
        if rows.size:
            rows = rows[flags(pc.starts_with(take(column, rows), name))]
    return rows
