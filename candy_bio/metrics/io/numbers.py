"""Reading numbers from text. The decimal mark may be a point or a comma, but not both in one file."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import PRINTED_NUMBER, as_numpy, excerpt, flags

_MINUS = "\N{MINUS SIGN}"
_MISSING = r"(?i)^(|na|n/a|#n/a|none|null)$"
_NUMBER = rf"(?i)^[+\-{_MINUS}]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"


def number_in(cell: str) -> float | None:
    """The number that a cell holds, if it holds one."""
    if printed := re.match(PRINTED_NUMBER, cell):
        cell = printed[1]
    return float(cell.replace(",", ".").replace(_MINUS, "-")) if re.match(_NUMBER, cell) else None


def is_number(cell: str) -> bool:
    """Whether a cell holds a number. `nan` and `inf` are numbers."""
    return number_in(cell) is not None


def is_fraction(cell: str) -> bool:
    """Whether a cell holds a number that is not whole."""
    return (number_in(cell) or 0) % 1 > 0


def is_score(cell: str) -> bool:
    """Whether a cell holds a number, or says that there is none."""
    return is_number(cell) or bool(re.match(_MISSING, cell))


class NumberReader:
    """Reads one file's numbers block by block, and refuses a file in which a comma could mean two things."""

    def __init__(self, path: Path, delimiter: str) -> None:
        self.path, self.delimiter = path, delimiter
        self._first: dict[str, tuple[int, str]] = {}
        """For each way of writing a number that was met, its first line and cell."""

    def read(
        self, cells: pa.StringArray, lines: NDArray[np.int64], column: str = "score"
    ) -> NDArray[np.float64]:
        """The cells as numbers, with NaN for a missing one. Messages call them by the name `column`."""
        self._note("point", pc.match_substring(cells, "."), cells, lines)
        try:
            return as_numpy(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            missing = flags(pc.match_substring_regex(cells, _MISSING))
        wrong = ~missing & ~flags(pc.match_substring_regex(cells, _NUMBER))
        if wrong.any():
            cells = pc.replace_substring_regex(cells, PRINTED_NUMBER, r"\1")
            wrong &= ~flags(pc.match_substring_regex(cells, _NUMBER))
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"{self.path}, line {lines[row]}: {column} {excerpt(cells[row].as_py())} is not a number"
            )
        commas, thousands = pc.match_substring(cells, ","), pc.match_substring_regex(cells, _THOUSANDS)
        self._note("comma", commas, cells, lines)
        self._note("decimal comma", pc.and_not(commas, thousands), cells, lines)
        self._note("whole", pc.match_substring_regex(cells, r"^[+-]?\d+$"), cells, lines)
        cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), _MINUS, "-")
        if missing.any():
            cells = pc.utf8_lpad(cells, 1, "?")  # a pattern cannot replace an empty cell
            cells = pc.replace_substring_regex(cells, r"(?i)^(\?|na|#?n/a|none|null)$", "nan")
        return as_numpy(cells.cast(pa.float64()))

    def _note(
        self, form: str, found: pa.BooleanArray, cells: pa.StringArray, lines: NDArray[np.int64]
    ) -> None:
        """Record the first cell that writes a number in this `form`, for the messages of `finish`."""
        if form not in self._first and found.true_count:
            row = int(flags(found).argmax())
            self._first[form] = int(lines[row]), cells[row].as_py()

    def finish(self) -> None:
        """Refuse the file if, over all its blocks, a comma may not be a decimal mark."""
        if "comma" not in self._first:
            return
        line, cell = self._first["comma"]
        where = f"{self.path}, line {line}: {excerpt(cell)}"
        if "point" in self._first:
            other, text = self._first["point"]
            raise InputError(
                f"{where} has a comma but {excerpt(text)} on line {other} has a point; "
                "use one decimal mark, and no mark for thousands"
            )
        if "decimal comma" not in self._first and "whole" in self._first and self.delimiter != ";":
            raise InputError(
                f"{where} could have a decimal comma or a thousands mark; save the scores without one"
            )
