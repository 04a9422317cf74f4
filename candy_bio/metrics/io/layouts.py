"""Finding the table in a text file: its delimiter, its header and its first row.

Everything is decided from the file's first lines:

1. The delimiter is the one that splits the most lines into equally many cells.
2. The first row is the first line that has numbers and labels in the columns where the later lines have them.
3. The header is the last line above that row which names a column's role, or which pandas could have written.
   If there is none, it is the last line above that is as wide as the rows.
4. Other lines above the first row are titles. A line that looks like a damaged row is kept as a row, so that
   reading it gives an error.
"""

from collections import Counter
from itertools import takewhile
from typing import NamedTuple

from candy_bio.core.errors import InputError
from candy_bio.core.labels import kind_of
from candy_bio.core.tables import TextFile, read_head, split_cells
from candy_bio.metrics.io.numbers import is_fraction, is_number, is_score, number_in
from candy_bio.metrics.table.roles import role_of

_DELIMITERS = (";", "\t", "|", " ", ",")
"""In order of preference. The comma comes last, since it may be a decimal mark."""
_NO_DELIMITER = "\x1f"
_SPREADSHEET_ERRORS = ("#N/A", "#DIV", "#VALUE", "#NUM", "#REF")
_TYPED_COLUMNS = 64
"""This many columns are enough to tell a row from a header."""


class TextRow(NamedTuple):
    """One line of a file, with its number counted from 1."""

    line: int
    cells: list[str]


class Layout(NamedTuple):
    """The shape of a file's table, with its first rows."""

    delimiter: str
    width: int
    header: TextRow | None
    rows: list[TextRow]
    above: list[TextRow]
    """The lines above the first row that hold anything, including the header."""

    def column(self, place: int) -> list[str]:
        """The cells of one column, from the rows that have the table's width."""
        return [row.cells[place] for row in self.rows if len(row.cells) == self.width]


def find_layout(file: TextFile, *, one_column: bool = False) -> Layout:
    """Find the table in a file. With `one_column`, a line such as `0,9` is a number with a decimal comma."""
    lines = {number: line for number, line in enumerate(read_head(file), 1) if line.strip(' \t,;|"')}
    if not lines:
        raise InputError(f"{file.path} is empty")
    remarks = {number for number, line in lines.items() if _is_remark(line)}
    texts = [line for number, line in lines.items() if number not in remarks] or list(lines.values())
    if _is_one_column(texts, expected=one_column):
        delimiter, width = _NO_DELIMITER, 1
    else:
        delimiter, width = _best_delimiter(texts)

    # Remarks are split too, because numpy writes a header as a remark.
    all_lines = []
    for number, line in lines.items():
        text = line.lstrip("# ") if number in remarks else line
        all_lines.append(TextRow(number, split_cells(text, delimiter)))
    rows = [row for row in all_lines if row.line not in remarks]
    header, first_line = _find_start(Layout(delimiter, width, None, rows, []), all_lines)

    rows = [row for row in rows if row.line >= first_line]
    if header:
        rows = [row for row in rows if row.cells != header.cells]
    if not rows:
        raise InputError(f"{file.path}, line {max(lines)}: there is a header but no score below it")
    above = [row for row in all_lines if row.line < first_line]
    return Layout(delimiter, width, header, rows, above)


def _is_remark(line: str) -> bool:
    """Whether a line starts with #, other than as part of a name such as #3 or of a spreadsheet's error."""
    text = line.lstrip()
    starts_with_a_cell = text[1:2].isdigit() or text.startswith(_SPREADSHEET_ERRORS)
    return text.startswith("#") and not starts_with_a_cell


def _is_one_column(lines: list[str], *, expected: bool) -> bool:
    """Whether each line is a single cell, even if it holds a decimal comma or a name with a space."""
    cells = [line.strip(' "') for line in lines]
    if role_of(cells[0]) == "claimed_id" and "," not in cells[0]:
        return True  # a list of subjects

    # ",0" is the header that pandas gives a series.
    titles = list(takewhile(lambda cell: cell.startswith(",0") or not is_number(cell), cells))
    below = cells[len(titles) :]
    if not below or 2 * sum(map(is_number, below)) < len(below):
        return False

    has_comma = ["," in cell for cell in below]
    header_has_two_cells = bool(titles) and len(split_cells(lines[len(titles) - 1], ",")) == 2
    if header_has_two_cells and all(has_comma):
        return False
    return expected or any(map(role_of, titles)) or not any(has_comma)


def _best_delimiter(lines: list[str]) -> tuple[str, int]:
    """The delimiter that gives most lines one width, and that width.

    A line counts twice if splitting it gives a number or a label.
    """
    best_fit, best = 0, (_NO_DELIMITER, 1)
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in lines):
            continue
        rows = [split_cells(line, delimiter) for line in lines]
        rows = [cells for cells in rows if not _is_cut_wrongly(cells, delimiter)]
        widths = Counter(len(cells) for cells in reversed(rows))
        width = max(widths, key=widths.__getitem__, default=1)
        whole_rows = [cells for cells in rows if len(cells) == width]
        rows_with_values = sum(any(map(_cell_type, cells[:3] + cells[-3:])) for cells in whole_rows)
        fit = len(whole_rows) + rows_with_values
        splits_most_lines = 2 * len(whole_rows) >= len(lines) - 3  # a few lines may be titles
        if width > 1 and splits_most_lines and fit > best_fit:
            best_fit, best = fit, (delimiter, width)
    return best


def _is_cut_wrongly(cells: list[str], delimiter: str) -> bool:
    """Whether a line was split at the space in `a, b`, or inside a printed list such as `[0.1, 0.2]`."""
    if delimiter == " " and cells[0].endswith((",", ";")):
        return True
    return any("[" in cell and "]" not in cell for cell in cells)


def _cell_type(cell: str) -> str:
    """One of "number" and "label", or "" for any other text."""
    if is_number(cell):
        return "number"
    return "" if kind_of(cell) is None else "label"


def _column_types(body: Layout) -> dict[int, str]:
    """The type of each column that mostly holds numbers or labels. One of its cells may be the header's."""
    types = {}
    for place in range(min(body.width, _TYPED_COLUMNS)):
        cells = body.column(place)[-20:]
        counts = Counter(map(_cell_type, cells))
        commonest = max(("number", "label"), key=counts.__getitem__)
        if counts[commonest] and 2 * counts[commonest] >= len(cells) - 1:
            types[place] = commonest
    return types


def _find_start(body: Layout, all_lines: list[TextRow]) -> tuple[TextRow | None, int]:
    """The header, if there is one, and the number of the line from which there are only rows.

    The rows of `body` are the lines that are not remarks.
    """
    types = _column_types(body)
    all_lines = [row for row in all_lines if not _is_padded_title(row, body)]
    fitting = (row for row in body.rows if row in all_lines and _fits(row, body, types))
    first = next(fitting, None)
    above = [row for row in all_lines if first is None or row.line < first.line]

    if "number" in types.values():
        candidates = _possible_headers(above[::-1], body)
    else:  # a header and a row are both text, so the header can only be at the very top
        candidates = _possible_headers(all_lines, body)[:2]
    for header in candidates:
        if _names_a_role(header) or _is_pandas_header(header, body):
            return header, header.line + 1

    above = [row for row in above if row in body.rows]
    first = next((row for row in above if _is_damaged(row, body, types)), first)
    first_line = first.line if first else 0
    headers = _possible_headers([row for row in above if row.line < first_line and any(row.cells[1:])], body)
    if headers:
        return headers[-1], headers[-1].line + 1
    return None, first_line


def _is_padded_title(row: TextRow, body: Layout) -> bool:
    """Whether a line is a title that a spreadsheet has padded with empty cells."""
    first, *others = row.cells
    if any(others) or _cell_type(first) or is_score(first):
        return False
    return any(any(other.cells[1:]) for other in body.rows) and not _starts_as_another_row(row, body)


def _starts_as_another_row(row: TextRow, body: Layout) -> bool:
    """Whether another line has the same first cell, as the rows of one subject have."""
    return any(other.cells[0] == row.cells[0] for other in body.rows if other.line != row.line)


def _fits(row: TextRow, body: Layout, types: dict[int, str]) -> bool:
    """Whether a line has a number or a label in each column of that type. A number may be missing."""
    if len(row.cells) != body.width or _is_pandas_header(row, body):
        return False
    return all(
        is_score(row.cells[place]) if wanted == "number" else _cell_type(row.cells[place]) == wanted
        for place, wanted in types.items()
    )


def _is_damaged(row: TextRow, body: Layout, types: dict[int, str]) -> bool:
    """Whether a line that does not fit still starts as a row does, or has a value where the rows do."""
    if _starts_as_another_row(row, body):
        return True
    if len(row.cells) != body.width:
        return False
    if body.width == 1:  # such as "~0.5", or a spreadsheet's error
        return row.cells[0].lstrip("+-~<>=").startswith(tuple("#.0123456789"))
    return any(_cell_type(row.cells[place]) == wanted for place, wanted in types.items())


def _possible_headers(lines: list[TextRow], body: Layout) -> list[TextRow]:
    """Those of the lines that could head the rows, each with a cell for every column.

    A header may lack the delimiter that ends each row. R's header has no cell for the column of row names.
    """
    headers = []
    for line, cells in lines:
        if not any(cells[body.width :]):
            cells = cells[: body.width]
        if len(cells) == body.width - 1:
            starts = body.column(0)
            has_row_names = len(set(starts)) == len(starts) and (body.width > 2 or starts[:1] == ["1"])
            if not any(body.column(-1)):
                cells = [*cells, ""]
            elif has_row_names:
                cells = ["", *cells]
        if len(cells) == body.width:
            headers.append(TextRow(line, cells))
    return headers


def _names_a_role(row: TextRow) -> bool:
    """Whether a line has a column's name that could not be a value, as `subject1` and `genuine` could."""
    return any(role_of(cell) and not cell[-1].isdigit() and not _cell_type(cell) for cell in row.cells)


def _is_pandas_header(row: TextRow, body: Layout) -> bool:
    """Whether a line numbers the columns, or leaves the cell above an index empty, as pandas does."""
    numbers = [cell for cell in row.cells if is_number(cell)]
    counting = [str(number) for number in range(len(numbers) + 1)]
    if len(numbers) > 3:
        return numbers in (counting[:-1], counting[1:])
    if list(map(number_in, numbers)) != list(range(len(numbers))):
        return False

    # So few numbers could also be a row. The cells below must show that they are not.
    later_rows = [other for other in body.rows if other.line > row.line and other.cells != row.cells]
    below = body._replace(rows=later_rows)
    index_place = next((place for place in range(body.width) if any(below.column(place))), 0)
    if not row.cells[index_place]:
        index = below.column(index_place)
        return row in body.rows and all(index) and not any(map(is_fraction, index))

    too_narrow = len(numbers) <= (2 if body.delimiter == " " else 1)  # "0" and "0 1" are often rows
    if row.cells != counting[:-1] or too_narrow:
        return False
    return any(is_fraction(cell) for other in later_rows for cell in other.cells)
