"""Where a text file's cells are, and whether its first row is a header. Judged from its first lines."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from candy_bio.core.errors import InputError
from candy_bio.core.labels import kind_of
from candy_bio.core.tables import Layout, excerpt, read_head, split_cells
from candy_bio.metrics.io.cells.numbers import is_fraction, is_number, is_score
from candy_bio.metrics.table.roles import role_of

_DELIMITERS = (";", "\t", "|", " ", ",")
"""The comma comes last, since it may be a decimal one."""
_NO_DELIMITER = "\x1f"


class TextRow(NamedTuple):
    line: int
    cells: list[str]


class Head(NamedTuple):
    """The first rows of a file, below any title."""

    path: Path
    delimiter: str
    width: int
    header: TextRow | None
    rows: list[TextRow]

    def layout(self, names: list[str]) -> Layout:
        header = tuple(self.header.cells) if self.header else ()
        return Layout(
            self.path,
            self.delimiter,
            tuple(names),
            (self.header or TextRow(self.rows[0].line - 1, [])).line,
            header,
        )

    def column(self, place: int) -> list[str]:
        return [row.cells[place] for row in self.rows if len(row.cells) == self.width]

    def holds_numbers(self, place: int) -> bool:
        cells = [cell for cell in self.column(place) if is_number(cell) or not is_score(cell)]
        return 2 * sum(map(is_number, cells)) > len(cells)

    def holds_fractions(self, place: int) -> bool:
        return self.holds_numbers(place) and any(map(is_fraction, self.column(place)))

    def shown(self) -> str:
        rows = [*filter(None, [self.header]), *self.rows][:3]
        return " / ".join(excerpt(self.delimiter.join(row.cells)) for row in rows)


def read_start(path: Path, *, one_column: bool = False) -> Head:
    """`one_column` says that a file of lone numbers, where `0,9` has a decimal comma, is to be expected."""
    lines = [(number, line) for number, line in enumerate(read_head(path), 1) if line.strip(' \t,;|"')]
    if not lines:
        raise InputError(f"{path} is empty")
    delimiter, width = _shape([line for _, line in lines], one_column)
    rows = [TextRow(number, split_cells(line, delimiter)) for number, line in lines]
    remarks = [TextRow(n, split_cells(line.lstrip("# "), delimiter)) for n, line in lines if _is_remark(line)]
    rows = [row for row, (_, line) in zip(rows, lines, strict=True) if not _is_remark(line)]
    head = Head(path, delimiter, width, None, [row for row in rows if len(row.cells) == width])
    kinds = {place: _commonest(list(map(_kind, head.column(place)[-20:]))) for place in range(min(width, 64))}
    typed = [place for place, kind in kinds.items() if kind]

    def fits(row: TextRow, missing: Callable[[str], bool] = is_score) -> list[bool]:
        return [
            _kind(row.cells[p]) == kinds[p] or (kinds[p] == "number" and missing(row.cells[p])) for p in typed
        ]

    data = next(
        (
            row.line
            for row in head.rows
            if typed and all(fits(row)) and not _is_title(row) and not _is_header(row, head, like_data=True)
        ),
        None,
    )
    above = [row for row in sorted(rows + remarks) if data is None or row.line < data]
    headers = [header for row in above if (header := _padded(row, head))]
    header = next(
        (
            row
            for row in (headers[::-1] if data else headers[:2])
            if _is_header(row, head, bool(typed) and all(fits(row)))
        ),
        None,
    )
    if header is None:
        # A faulty first row must be reported, not skipped as a title.
        starts = Counter(row.cells[0] for row in rows)
        faulty = (
            row.line
            for row in above
            if row not in remarks
            and (
                starts[row.cells[0]] > 1
                or _is_damaged(row, width)
                or (len(row.cells) == width and any(fits(row, is_number)))
            )
        )
        data = next(faulty, data or 0) if typed else (head.rows or rows or remarks)[0].line
        unnamed = (_padded(row, head) for row in rows[::-1] if row.line < data and any(row.cells[1:]))
        header = next(filter(None, unnamed), None)
    rows = (
        [row for row in rows if row.line > header.line and row.cells != header.cells]
        if header
        else [row for row in rows if row.line >= (data or 0)]
    )
    if not rows:
        raise InputError(f"{path}, line {lines[-1][0]}: there is a header but no score below it")
    return head._replace(header=header, rows=rows)


def _is_title(row: TextRow) -> bool:
    """A spreadsheet pads a title with empty cells, which are not missing scores."""
    return not any(row.cells[1:]) and not _kind(row.cells[0]) and not is_score(row.cells[0])


def _is_remark(line: str) -> bool:
    text = line.lstrip()
    return (
        text.startswith("#")
        and not text[1:2].isdigit()
        and not text.startswith(("#N/A", "#DIV", "#VALUE", "#NUM", "#REF"))
    )


def _kind(cell: str) -> str:
    return "number" if is_number(cell) else "label" if kind_of(cell) is not None else ""


def _commonest(values: list[str]) -> str:
    """The kind of most cells, or of as many as are text: a header may be among them."""
    counts = Counter(values)
    kind = max(("number", "label"), key=counts.__getitem__)
    return kind if counts[kind] and 2 * counts[kind] >= len(values) - 1 else ""


def _shape(lines: list[str], one_column: bool) -> tuple[str, int]:
    """The delimiter that gives most rows one width and a score or label, and that width."""
    lines = [line for line in lines if not _is_remark(line)] or lines
    lone = [is_number(line.strip().strip('"')) and line.strip() != ",0" for line in lines]
    titles = lines[: lone.index(True)] if any(lone) else lines
    below = lines[len(titles) :]
    headed = titles and len(split_cells(titles[-1], ",")) == 2 and all("," in line for line in below)
    expected = one_column or any(role_of(line.strip('" ')) for line in titles) or "," not in "".join(below)
    if below and 2 * sum(lone) >= len(below) and expected and not headed:
        return _NO_DELIMITER, 1
    if role_of(lines[0].strip('" ')) == "claimed_id" and "," not in lines[0]:  # names may hold spaces
        return _NO_DELIMITER, 1
    best, found = 0, (_NO_DELIMITER, 1)
    for delimiter in _DELIMITERS:
        if not any(delimiter in line for line in lines):
            continue
        rows = [split_cells(line, delimiter) for line in lines]
        if delimiter == " ":
            rows = [cells for cells in rows if not cells[0].endswith((",", ";"))]
        widths = Counter(len(cells) for cells in rows[::-1])
        width = max(widths, key=widths.__getitem__, default=1)
        fit = sum(1 + any(map(_kind, cells[-3:] + cells[:3])) for cells in rows if len(cells) == width)
        if width > 1 and fit > best and 2 * widths[width] >= len(lines) - 3:
            best, found = fit, (delimiter, width)
    return found


def _padded(row: TextRow, head: Head) -> TextRow | None:
    """A possible header, as wide as the rows. They may end in a delimiter, or start with R's row name."""
    cells = row.cells[: head.width] if not any(row.cells[head.width :]) else row.cells
    if len(cells) == head.width - 1:
        starts = head.column(0)
        if not any(head.column(-1)):
            cells = [*cells, ""]
        elif len(set(starts)) == len(starts) and (head.width > 2 or starts[0] == "1"):
            cells = ["", *cells]
    return TextRow(row.line, cells) if len(cells) == head.width else None


def _is_header(row: TextRow, head: Head, like_data: bool) -> bool:
    """By its names, or as pandas numbers the columns that have none."""
    numbers = [cell for cell in row.cells if is_number(cell)]
    if any(map(is_fraction, numbers)):
        return False
    if len(numbers) > 4 and numbers == [str(count + 1) for count in range(len(numbers))]:
        return True
    if numbers and numbers == [str(count) for count in range(len(numbers))]:
        fractions = any(is_fraction(cell) for other in head.rows[:5] for cell in other.cells)
        bare = len(numbers) == head.width > 1 and fractions and (head.delimiter != " " or head.width > 2)
        if len(numbers) > 3 or bare or (not row.cells[0] and len(numbers) == head.width - 1):
            return True
    below = [other.cells for other in head.rows if other.line > row.line and other.cells != row.cells]
    roles = {
        role_of(cell)
        for place, cell in enumerate(row.cells)
        if all(cell != cells[place] for cells in below) and (head.width > 1 or not cell[-1:].isdigit())
    }
    return bool(roles & {"score", "distance"} if like_data else roles - {None})


def _is_damaged(row: TextRow, width: int) -> bool:
    """A lone cell that starts as a number does, or is a spreadsheet's error."""
    return len(row.cells) == width == 1 and (
        is_score(row.cells[0]) or row.cells[0].lstrip("+-~<>=")[:1] in tuple("#.0123456789")
    )
