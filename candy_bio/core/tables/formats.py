"""A table of text, and how it looks in a terminal, in Markdown and in LaTeX."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from candy_bio.core.tables import printable

FORMATS = ("terminal", "json", "markdown", "latex", "csv")
WORSE = "\N{DAGGER}"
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
    heading: Sequence[str]
    tables: Sequence[Table]
    notes: Sequence[str]


def _terminal_table(table: Table) -> str:
    rows = [
        ["*" * isinstance(cell, Best) + printable(cell) for cell in row]
        for row in ([name for _, name in table.columns], *table.rows)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    shared, start = [], 0
    for name, count in table.spans:
        widths[start] += max(0, len(name) - sum(widths[start : start + count]) - 2 * (count - 1))
        room = sum(widths[start : start + count]) + 2 * (count - 1)
        title = printable(name)
        shared.append(f" {title} ".center(room, "-") if 0 < len(title) <= room - 4 else title.center(room))
        start += count
    # Figures with counts and intervals vary in length, so they start together. Bare ones end together.
    aligners = [
        str.ljust if place < table.labels or re.search("%|[a-z]{4}", "".join(cells)) else str.rjust
        for place, (_, *cells) in enumerate(zip(*rows, strict=True))
    ]
    lines = [
        "  ".join(align(cell, width) for align, cell, width in zip(aligners, row, widths, strict=True))
        for row in rows
    ]
    lines.insert(1, "  ".join("-" * width for width in widths))
    return "\n".join(
        line.rstrip() for line in (printable(table.title), *(["  ".join(shared)] if shared else []), *lines)
    )


def terminal(document: Document) -> str:
    """Plain text that is never wrapped or cut to the window, so that no digit is lost."""
    heading, notes = ("\n".join(map(printable, lines)) for lines in (document.heading, document.notes))
    return "\n\n".join(filter(None, [heading, *map(_terminal_table, document.tables), notes]))


def _markdown_text(text: str) -> str:
    if isinstance(text, Best):
        return f"**{_markdown_text(text[:])}**"
    return re.sub(
        r"[\\`*_|~$!]|(?<=\])[(\[:]|^[#+\->]\s",
        r"\\\g<0>",
        printable(text).replace("&", "&amp;").replace("<", "&lt;"),
    )


def markdown(document: Document) -> str:
    parts = [_markdown_text(line) for line in document.heading]
    for table in document.tables:
        header = [" ".join(filter(None, column)) for column in table.columns]
        rule = ["---" if place < table.labels else "---:" for place in range(len(header))]
        rows = [[_markdown_text(cell) for cell in row] for row in (header, *table.rows)]
        lines = [f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:])]
        parts += [f"**{_markdown_text(table.title)}**", "\n".join(lines)]
    return "\n\n".join([*parts, *map(_markdown_text, document.notes)])


def _latex_text(text: str) -> str:
    if isinstance(text, Best):
        return rf"\textbf{{\boldmath {_latex_text(text[:])}}}"
    return re.sub(r"([-!?])(?=[-`])", r"\1{}", printable(text).translate(_LATEX))  # no ligatures


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_table(table: Table) -> str:
    alignment = "l" * table.labels + "r" * (len(table.columns) - table.labels)
    spans = [rf"\multicolumn{{{count}}}{{c}}{{{_latex_text(name)}}}" for name, count in table.spans]
    ends = accumulate(count for _, count in table.spans)
    underlines = "".join(
        rf"\cmidrule(lr){{{end - count + 1}-{end}}}"
        for (name, count), end in zip(table.spans, ends, strict=True)
        if name
    )
    lines = [
        r"\begin{table}\centering\small",
        rf"\caption{{{_latex_text(table.title)}}}\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *([_latex_row(spans), underlines] if spans else []),
        _latex_row(_latex_text(name) for _, name in table.columns),
        r"\midrule",
        *(
            "\\midrule\n" * (place in table.rules) + _latex_row(map(_latex_text, row))
            for place, row in enumerate(table.rows)
        ),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def latex(document: Document) -> str:
    """Tables that shrink if they would run off the page. The heading and notes are comments."""
    heading, notes = (
        "\n".join(f"% {_latex_text(line)}" for line in lines) for lines in (document.heading, document.notes)
    )
    parts = [r"% Needs \usepackage{booktabs,graphicx}", heading, *map(_latex_table, document.tables), notes]
    return "\n\n".join(filter(None, parts))
