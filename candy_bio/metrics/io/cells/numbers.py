"""Scores from text, with a point or a comma for the decimals."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import as_numpy, excerpt, flags

_MISSING = r"(?i)^(|na|n/a|#n/a|none|null)$"
_NUMBER = r"(?i)^[+\-\x{2212}]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"


def is_number(cell: str) -> bool:
    return bool(re.match(_NUMBER.replace(r"\x{2212}", "\N{MINUS SIGN}"), cell))


def is_fraction(cell: str) -> bool:
    """A number that is not whole."""
    return is_number(cell) and float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")) % 1 > 0


def is_score(cell: str) -> bool:
    """A number, or a way of saying that there is none."""
    return is_number(cell) or bool(re.match(_MISSING, cell))


class NumberReader:
    """Reads one file's numbers block by block, and refuses a file in which a comma could mean two things."""

    def __init__(self, path: Path, delimiter: str) -> None:
        self.path, self.delimiter = path, delimiter
        self._first: dict[str, tuple[int, str]] = {}

    def read(
        self, cells: pa.StringArray, lines: NDArray[np.int64], column: str = "score"
    ) -> NDArray[np.float64]:
        self._note("point", pc.match_substring(cells, "."), cells, lines)
        try:
            return as_numpy(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            missing = flags(pc.match_substring_regex(cells, _MISSING))
        if (wrong := ~missing & ~flags(pc.match_substring_regex(cells, _NUMBER))).any():
            row = int(wrong.argmax())
            raise InputError(
                f"{self.path}, line {lines[row]}: {column} {excerpt(cells[row].as_py())} is not a number"
            )
        commas, thousands = pc.match_substring(cells, ","), pc.match_substring_regex(cells, _THOUSANDS)
        self._note("comma", commas, cells, lines)
        self._note("decimal comma", pc.and_not(commas, thousands), cells, lines)
        self._note("whole", pc.match_substring_regex(cells, r"^[+-]?\d+$"), cells, lines)
        cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "\N{MINUS SIGN}", "-")
        if missing.any():
            cells = pc.replace_substring_regex(
                pc.utf8_lpad(cells, 1, "?"), r"(?i)^(\?|na|#?n/a|none|null)$", "nan"
            )
        return as_numpy(cells.cast(pa.float64()))

    def _note(
        self, form: str, found: pa.BooleanArray, cells: pa.StringArray, lines: NDArray[np.int64]
    ) -> None:
        if form not in self._first and found.true_count:
            row = int(flags(found).argmax())
            self._first[form] = int(lines[row]), cells[row].as_py()

    def finish(self) -> None:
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
