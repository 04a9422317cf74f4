"""Printing tables of text for a terminal, as Markdown and as LaTeX."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from candy_bio.core.tables import printable

FORMATS = ("terminal", "json", "markdown", "latex", "csv")
WORSE = "\N{DAGGER}"
BEST_IS_BOLD = "The best values are bold"
"""A title says this if its table has `Best` cells. A terminal has no bold, so there it speaks of stars."""
_GAP = "  "
_LONGEST_LATEX_CELL = 45
"""In characters. A longer cell is wrapped, since the whole table would shrink to fit it on one line."""
_LATEX_COLUMN = 58
"""About how many digits fit across one column of a journal's page. A wider table spans both columns."""
_MARKDOWN_SYNTAX = r"[\\`*_|~$!]|(?<=\])[(\[:]|^[#+\->]\s"
"""What Markdown would take for emphasis, a link, a heading, a list or a quotation."""
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {'"': r"\texttt{\char34}", WORSE: r"$^\dagger$", "\N{PLUS-MINUS SIGN}": r"$\pm$"}
)


class Best(str):
    """A cell that is set in bold, or in a terminal starred."""


@dataclass(frozen=True)
class Table:
    """A table whose cells are ready to print."""

    title: str
    columns: Sequence[tuple[str, str]]
    """The heading that a column shares with its neighbours, if any, and its own."""
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many columns at the left name the row, and are not figures."""
    rules: Sequence[int] = ()
    """The rows that begin a new block."""

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The shared headings and how many columns each covers; empty if there are none."""
        spans = [(name, len(list(run))) for name, run in groupby(self.columns, key=lambda column: column[0])]
        return spans if any(name for name, _ in spans) else []


@dataclass(frozen=True)
class Document:
    """Tables, with the lines that go above and below them."""

    heading: Sequence[str]
    tables: Sequence[Table]
    notes: Sequence[str]


def _terminal_table(table: Table) -> str:
    """A table as aligned plain text, below its title."""
    header = [name for _, name in table.columns]
    rows = [[_terminal_cell(cell) for cell in row] for row in (header, *table.rows)]
    columns = list(zip(*rows, strict=True))
    widths = [max(map(len, column)) for column in columns]

    shared_headings, start = [], 0
    for name, count in table.spans:
        room = sum(widths[start : start + count]) + len(_GAP) * (count - 1)
        if len(name) > room:
            widths[start] += len(name) - room
            room = len(name)
        title = printable(name)
        has_room_for_dashes = 0 < len(title) <= room - 4
        shared_headings.append(f" {title} ".center(room, "-") if has_room_for_dashes else title.center(room))
        start += count

    # Figures with counts and intervals vary in length, so they are aligned left. Bare ones are aligned right.
    aligners = []
    for place, (_, *cells) in enumerate(columns):
        is_left = place < table.labels or re.search("%|[a-z]{4}", "".join(cells))
        aligners.append(str.ljust if is_left else str.rjust)
    header_line, *row_lines = (
        _GAP.join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True))
        for row in rows
    )

    lines = [printable(table.title.replace(BEST_IS_BOLD, "The best values have a star"))]
    if shared_headings:
        lines.append(_GAP.join(shared_headings))
    lines += [header_line, _GAP.join("-" * width for width in widths), *row_lines]
    return "\n".join(line.rstrip() for line in lines)


def _terminal_cell(cell: str) -> str:
    return f"*{printable(cell)}" if isinstance(cell, Best) else printable(cell)


def terminal(document: Document) -> str:
    """The document as plain text. It is never wrapped or cut to the window, so that no digit is lost."""
    heading = "\n".join(map(printable, document.heading))
    notes = "\n".join(map(printable, document.notes))
    return "\n\n".join(filter(None, [heading, *map(_terminal_table, document.tables), notes]))


def _markdown_text(text: str) -> str:
    """Text escaped so that Markdown shows it as it is. A `Best` cell is bold."""
    if isinstance(text, Best):
        return f"**{_markdown_text(text[:])}**"
    without_html = printable(text).replace("&", "&amp;").replace("<", "&lt;")
    return re.sub(_MARKDOWN_SYNTAX, r"\\\g<0>", without_html)


def markdown(document: Document) -> str:
    """The document as Markdown, with each table's title in bold above it."""
    parts = [_markdown_text(line) for line in document.heading]
    for table in document.tables:
        header = [" ".join(filter(None, column)) for column in table.columns]
        rule = ["---" if place < table.labels else "---:" for place in range(len(header))]
        rows = [[_markdown_text(cell) for cell in row] for row in (header, *table.rows)]
        lines = [f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:])]
        parts += [f"**{_markdown_text(table.title)}**", "\n".join(lines)]
    return "\n\n".join([*parts, *map(_markdown_text, document.notes)])


def _latex_text(text: str) -> str:
    """Text escaped so that LaTeX shows it as it is. A `Best` cell is bold."""
    if isinstance(text, Best):
        return rf"\textbf{{\boldmath {_latex_text(text[:])}}}"
    return re.sub(r"([-!?])(?=[-`])", r"\1{}", printable(text).translate(_LATEX))  # no ligatures


def _latex_cell(cell: str) -> str:
    if len(cell) <= _LONGEST_LATEX_CELL:
        return _latex_text(cell)
    return rf"\parbox[t]{{20em}}{{\raggedright {_latex_text(cell)}\strut}}"


def _width_in_digits(text: str) -> float:
    """Roughly how wide a text is in print. Capitals are wider than digits, and punctuation is narrower."""
    return len(text) + 0.6 * len(re.findall("[A-Z%@=]", text)) - 0.4 * len(re.findall(r"[ .,\[\]]", text))


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_layout(table: Table) -> tuple[str, str]:
    """The environment that suits a table's width, and the letters that align its columns."""
    header = [name for _, name in table.columns]
    columns = list(zip(header, *table.rows, strict=True))
    lengths = [max(map(len, column)) for column in columns]
    alignment = "".join(
        "l" if place < table.labels or length > _LONGEST_LATEX_CELL else "r"
        for place, length in enumerate(lengths)
    )
    width = sum(max(map(_width_in_digits, column)) + len(_GAP) for column in columns)
    environment = "table*" if width > _LATEX_COLUMN else "table"
    return environment, alignment


def _latex_table(table: Table) -> str:
    """A table environment in the style of the package booktabs, with the title as its caption."""
    environment, alignment = _latex_layout(table)
    spans = [rf"\multicolumn{{{count}}}{{c}}{{{_latex_text(name)}}}" for name, count in table.spans]
    ends = accumulate(count for _, count in table.spans)
    underlines = "".join(
        rf"\cmidrule(lr){{{end - count + 1}-{end}}}"
        for (name, count), end in zip(table.spans, ends, strict=True)
        if name
    )
    body = []
    for number, row in enumerate(table.rows):
        if number in table.rules:
            body.append(r"\midrule")
        body.append(_latex_row(map(_latex_cell, row)))
    lines = [
        rf"\begin{{{environment}}}\centering\small",
        rf"\caption{{{_latex_text(table.title)}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *([_latex_row(spans), underlines] if spans else []),
        _latex_row(_latex_text(name) for _, name in table.columns),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines)


def latex(document: Document) -> str:
    """The document as LaTeX. A table shrinks to fit the page, and the heading and notes are comments."""
    heading, notes = (
        "\n".join(f"% {_latex_text(line)}" for line in lines) for lines in (document.heading, document.notes)
    )
    parts = [r"% Needs \usepackage{booktabs,graphicx}", heading, *map(_latex_table, document.tables), notes]
    return "\n\n".join(filter(None, parts))
