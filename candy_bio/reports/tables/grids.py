"""Laying figures out in tables: which labels a row needs, and what each figure is called."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.judging.figures import FIGURES, Figure, Figures, figure_title
from candy_bio.metrics.rates import Rate, percent
from candy_bio.reports.lines import Entry, Line, Spread

_HEADINGS = {
    "riapar": "RIAPAR (IAPAR + FRR)",
    "iapar_with_pad": "IAPAR with PAD",
    "identification_rate": "identified",
    "misses": "missed",
}
"""Where a column is not headed by its figure's title, or by its key."""


class GridRow(NamedTuple):
    labels: Mapping[str, str]
    figures: Figures


def entry_labels(entry: Entry) -> dict[str, str]:
    run, result = entry
    return {
        "protocol": run.protocol,
        "pipeline": run.pipeline,
        "unit": result.unit,
        "criterion": result.criterion,
    }


def group_rows(entries: Iterable[Entry]) -> list[GridRow]:
    return [
        GridRow(entry_labels(entry) | {"group": group}, figures)
        for entry in entries
        for group, figures in entry.result.groups.items()
    ]


def varying(labels: Sequence[Mapping[str, str]], always: Sequence[str] = ()) -> list[str]:
    """The labels that tell rows apart."""
    return [name for name in labels[0] if name in always or len({row[name] for row in labels}) > 1]


def in_full(figure: Any) -> str:
    """A rate with its count and interval."""
    if type(figure) is float:
        return f"{figure:.4f}"
    return "n/a" if figure is None else str(figure)


def in_brief(figure: Any) -> str:
    return percent(figure.rate if isinstance(figure, Rate) else figure)


def spread_text(spread: Spread | None, unit: str = "", *, is_fraction: bool = True) -> str:
    if spread is None:
        return "n/a"
    number = percent if is_fraction else in_full
    deviation = "" if spread.deviation is None else f" \N{PLUS-MINUS SIGN} {number(spread.deviation)}"
    return f"{number(spread.mean)}{unit}{deviation}"


def figure_text(key: str, figure: Any) -> str:
    """As `in_full`, but a fraction that has no interval is a percentage too."""
    known = _known(key)
    if type(figure) is float and known and known.is_fraction:
        return f"{percent(figure)}%"
    return in_full(figure)


def _known(key: str) -> Figure | None:
    return FIGURES["verification"].get(key) or FIGURES["pad"].get(key)


def figure_name(key: str, rows: Sequence[GridRow]) -> str:
    if key in _HEADINGS or not _known(key):
        return _HEADINGS.get(key, key.replace("_", " "))
    is_pad = key not in FIGURES["verification"] or any("apcer" in row.figures for row in rows)
    several = has_several_species(row.figures for row in rows)
    return figure_title(key, "pad" if is_pad else "verification", several)


def has_several_species(figures: Iterable[Figures]) -> bool:
    return any(len(own.get("species", ())) > 1 for own in figures)


def only_level(figures: Iterable[Figures]) -> str:
    """Such as "level B", if all the attacks behind these figures are of one level; otherwise empty."""
    levels = {tuple(own.get("levels", ())) for own in figures}
    names = levels.pop() if len(levels) == 1 else ()
    return f"level {names[0]}" if len(names) == 1 else ""


def detector_names(lines: Sequence[Line]) -> str:
    """The detectors that stand before the matchers of a vulnerability study; empty if none is named."""
    runs = (line.parts[0].run for line in lines)
    return " or ".join(dict.fromkeys(filter(None, (run.provenance.get("pad_pipeline") for run in runs))))


def across(
    title: str, rows: Sequence[GridRow], keys: Sequence[str], always: Sequence[str] = ("group",)
) -> Table:
    """A line for each row, and a column for each figure."""
    labels = varying([row.labels for row in rows], always)
    cells = [
        [*(row.labels[name] for name in labels), *(figure_text(key, row.figures.get(key)) for key in keys)]
        for row in rows
    ]
    columns = [*labels, *(figure_name(key, rows) for key in keys)]
    return Table(title, [("", name) for name in columns], cells, len(labels))


def down(title: str, rows: Sequence[GridRow], keys: Sequence[str]) -> Table:
    """A column for each row, and a line for each figure."""
    labels = varying([row.labels for row in rows], ("group",))
    columns = [("", ""), *(("", ", ".join(row.labels[name] for name in labels)) for row in rows)]
    return Table(
        title,
        columns,
        [[figure_name(key, rows), *(figure_text(key, row.figures.get(key)) for row in rows)] for key in keys],
    )


def details(entries: Sequence[Entry], sets: Mapping[str, Sequence[str]]) -> list[Table]:
    """Everything in full: a table for each result of one run, or for each set of figures of several."""
    if len({id(entry.run) for entry in entries}) == 1:
        keys = [key for keys in sets.values() for key in keys]
        named = len({entry.result.unit for entry in entries}) > 1
        titles = [f"{entry.result.unit} threshold" if named else "threshold" for entry in entries]
        return [
            down(f"{title.capitalize()}: {entry.result.decision_rule}", group_rows([entry]), keys)
            for title, entry in zip(titles, entries, strict=True)
        ]
    labels = varying([entry_labels(entry) for entry in entries])
    lines = [
        [*(entry_labels(entry)[name] for name in labels), entry.result.decision_rule] for entry in entries
    ]
    thresholds = Table("Thresholds", [("", name) for name in (*labels, "threshold")], lines, len(labels) + 1)
    return [*(across(title, group_rows(entries), keys) for title, keys in sets.items() if keys), thresholds]


def breakdowns(entries: Sequence[Entry], keys: Sequence[str]) -> list[Table]:
    rows: dict[str, list[GridRow]] = {}
    for labels, figures in group_rows(entries):
        for column, parts in figures.get("by", {}).items():
            name = f"{column} " if column in labels else column
            rows.setdefault(name, []).extend(
                GridRow({**labels, name: value or "(empty)"}, part) for value, part in parts.items()
            )
    return [
        across(f"By {name.strip()}, at the shared threshold", found, keys, ("group", name))
        for name, found in rows.items()
    ]
