"""Where the table is in a text file: its delimiter, its header and its first row.

All of it is judged from the file's first lines:

1. The delimiter is the one that gives the most lines one width.
2. The first row is the first line that has numbers and labels where the later lines have them.
3. The header is the last line above it that names a role or numbers the columns. Failing that, it is the last
   line that is as wide as the rows.
4. Other lines above are titles. One that looks like a damaged row is kept, so that reading reports it.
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
"""The comma comes last, since it may be a decimal one."""
_NO_DELIMITER = "\x1f"
_TYPED_COLUMNS = 64
"""This many columns are enough to tell a row from a header."""


class TextRow(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    """The shape of a file's table, with its first rows."""

    delimiter: str
    width: int
    header: TextRow | None
    rows: list[TextRow]
    above: list[TextRow]
    """The lines above the first row that hold anything, the header among them."""

    def column(self, place: int) -> list[str]:
        return [row.cells[place] for row in self.rows if len(row.cells) == self.width]


def find_layout(file: TextFile, *, one_column: bool = False) -> Layout:
    """`one_column` says to expect a number on each line, so that `0,9` has a decimal comma."""
    lines = {number: line for number, line in enumerate(read_head(file), 1) if line.strip(' \t,;|"')}
    if not lines:
        raise InputError(f"{file.path} is empty")
    remarks = {number for number, line in lines.items() if _is_remark(line)}
    texts = [line for number, line in lines.items() if number not in remarks] or list(lines.values())
    delimiter, width = (_NO_DELIMITER, 1) if _is_one_column(texts, one_column) else _best_delimiter(texts)

    every = [
        TextRow(number, split_cells(line.lstrip("# ") if number in remarks else line, delimiter))
        for number, line in lines.items()
    ]
    rows = [row for row in every if row.line not in remarks]
    body = Layout(delimiter, width, None, [row for row in rows if len(row.cells) == width], [])
    header, first_line = _find_start(body, every, rows)

    rows = [row for row in rows if row.line >= first_line and not (header and row.cells == header.cells)]
    if not rows:
        raise InputError(f"{file.path}, line {max(lines)}: there is a header but no score below it")
    return Layout(delimiter, width, header, rows, [row for row in every if row.line < first_line])


def _is_remark(line: str) -> bool:
    """A line that starts with #, unless that begins a name such as #3 or a spreadsheet's error."""
    text = line.lstrip()
    is_cell = text[1:2].isdigit() or text.startswith(("#N/A", "#DIV", "#VALUE", "#NUM", "#REF"))
    return text.startswith("#") and not is_cell


def _is_one_column(lines: list[str], expected: bool) -> bool:
    """Whether each line is one cell, even if it holds a decimal comma or a name with a space."""
    cells = [line.strip(' "') for line in lines]
    if role_of(cells[0]) == "claimed_id" and "," not in cells[0]:
        return True
    titles = list(takewhile(lambda cell: cell.startswith(",0") or not is_number(cell), cells))
    below = cells[len(titles) :]
    with_commas = ["," in cell for cell in below]
    if titles and len(split_cells(lines[len(titles) - 1], ",")) == 2 and all(with_commas):
        return False  # the header names two columns, as pandas' ",0" does
    commas_are_decimal = expected or any(map(role_of, titles))
    return 0 < len(below) <= 2 * sum(map(is_number, below)) and (commas_are_decimal or not any(with_commas))


def _best_delimiter(lines: list[str]) -> tuple[str, int]:
    """The delimiter that gives most rows one width and a score or label, and that width."""
    best_fit, best = 0, (_NO_DELIMITER, 1)
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in lines):
            continue
        rows = [split_cells(line, delimiter) for line in lines]
        if delimiter == " ":  # in "a, b" the space only follows the delimiter
            rows = [cells for cells in rows if not cells[0].endswith((",", ";"))]
        rows = [cells for cells in rows if not _cuts_a_list(cells)]
        widths = Counter(len(cells) for cells in reversed(rows))
        width = max(widths, key=widths.__getitem__, default=1)
        fit = sum(1 + any(map(_cell_type, cells[-3:] + cells[:3])) for cells in rows if len(cells) == width)
        if width > 1 and fit > best_fit and 2 * widths[width] >= len(lines) - 3:
            best_fit, best = fit, (delimiter, width)
    return best


def _cuts_a_list(cells: list[str]) -> bool:
    """Whether a delimiter has split what Python printed as one list, such as [0.1, 0.2]."""
    return any("[" in cell and "]" not in cell for cell in cells)


def _cell_type(cell: str) -> str:
    """One of "number" and "label", or "" for any other text."""
    if is_number(cell):
        return "number"
    return "" if kind_of(cell) is None else "label"


def _column_types(body: Layout) -> dict[int, str]:
    """The columns that mostly hold numbers or labels, with that type. A header may be among the cells."""
    types = {}
    for place in range(min(body.width, _TYPED_COLUMNS)):
        cells = body.column(place)[-20:]
        counts = Counter(map(_cell_type, cells))
        commonest = max(("number", "label"), key=counts.__getitem__)
        if counts[commonest] and 2 * counts[commonest] >= len(cells) - 1:
            types[place] = commonest
    return types


def _find_start(body: Layout, every: list[TextRow], rows: list[TextRow]) -> tuple[TextRow | None, int]:
    """The header, and the line from which there are only rows.

    `every` has all first lines, `rows` those that are no remarks, and `body` those of the full width.
    """
    types = _column_types(body)
    first = next((row for row in body.rows if _fits(row, types) and not _is_header(row, body, types)), None)
    if first is None:  # nothing sets the rows apart, so the header can only be at the very top
        above, candidates = every, _as_wide_as(body, every)[:2]
    else:
        above = [row for row in every if row.line < first.line]
        candidates = _as_wide_as(body, above[::-1])
    for header in candidates:
        if _is_header(header, body, types):
            return header, header.line + 1

    if types:
        first = next((row for row in above if row in rows and _is_damaged(row, rows, body, types)), first)
    else:
        first = (body.rows or rows or every)[0]
    first_line = first.line if first else 0
    unknown = _as_wide_as(body, [row for row in rows if row.line < first_line and any(row.cells[1:])])
    return (unknown[-1], unknown[-1].line + 1) if unknown else (None, first_line)


def _fits(row: TextRow, types: dict[int, str]) -> bool:
    """Whether a line has a number or a label in each column of those. A number may be missing."""
    first, *others = row.cells
    if not any(others) and not _cell_type(first) and not is_score(first):
        return False  # a title, which a spreadsheet has padded with empty cells
    return bool(types) and all(
        is_score(row.cells[place]) if wanted == "number" else _cell_type(row.cells[place]) == wanted
        for place, wanted in types.items()
    )


def _is_damaged(row: TextRow, rows: list[TextRow], body: Layout, types: dict[int, str]) -> bool:
    """Whether a line that does not fit still starts or ends as a row does, or has a value in its place."""
    first, last = row.cells[0], row.cells[-1]
    if sum(other.cells[0] == first for other in rows) > 1 or (len(row.cells) > 2 and is_fraction(last)):
        return True
    if len(row.cells) != body.width:
        return False
    if body.width == 1:  # as "~0.5", or a spreadsheet's error
        return first.lstrip("+-~<>=").startswith(tuple("#.0123456789"))
    return any(_cell_type(row.cells[place]) == wanted for place, wanted in types.items())


def _as_wide_as(body: Layout, lines: list[TextRow]) -> list[TextRow]:
    """The lines that could head the rows, each with a cell for every column.

    A header may lack the delimiter that ends each row, or a name for the row names that R writes.
    """
    headers = []
    for line, cells in lines:
        if not any(cells[body.width :]):
            cells = cells[: body.width]
        if len(cells) == body.width - 1:
            starts = body.column(0)
            if not any(body.column(-1)):
                cells = [*cells, ""]
            elif len(set(starts)) == len(starts) and (body.width > 2 or starts[0] == "1"):
                cells = ["", *cells]
        if len(cells) == body.width:
            headers.append(TextRow(line, cells))
    return headers


def _is_header(row: TextRow, body: Layout, types: dict[int, str]) -> bool:
    """Whether a line numbers the columns, or names a role that no cell below repeats."""
    if any(map(is_fraction, row.cells)):
        return False
    if _numbers_the_columns(row, body):
        return True
    if _fits(row, types) and (row.cells[0] or any(map(_cell_type, row.cells))):
        return False  # but in ",subject" the empty cell is no missing score
    if body.width == 1 and row.cells[0][-1:].isdigit():
        return False  # "subject1" starts a list of subjects
    below = [other.cells for other in body.rows if other.line > row.line and other.cells != row.cells]
    names = [cell for place, cell in enumerate(row.cells) if all(cell != cells[place] for cells in below)]
    return any(map(role_of, names))


def _numbers_the_columns(row: TextRow, body: Layout) -> bool:
    """Whether a line counts from 0, as pandas heads columns that have no names, or from 1, as people do."""
    numbers = [cell for cell in row.cells if is_number(cell)]
    count = len(numbers)
    counting = [str(number) for number in range(count + 1)]
    if count > 3:
        return numbers in (counting[:-1], counting[1:])
    # So few numbers must be all of a line that pandas could have written. Its empty cell heads the index.
    if not row.cells[0]:
        names = [cell for cell in row.cells if cell and not cell.startswith("Unnamed: ")]
        return list(map(number_in, names)) == list(range(count))
    fractions_below = any(is_fraction(cell) for other in body.rows for cell in other.cells)
    too_narrow = count <= (2 if body.delimiter == " " else 1)  # "0 1" is a label and a score
    return row.cells == counting[:-1] and fractions_below and not too_narrow
