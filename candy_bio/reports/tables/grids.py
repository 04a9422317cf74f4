"""Laying figures out in tables: which labels a row needs, and what each figure is called."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.rates import Rate, percent
from candy_bio.reports.lines import Entry, Spread

_NAMES = {
    "apcer": "APCER (worst species)",
    "apcer_pooled": "APCER (pooled)",
    "acer": "ACER (worst species)",
    "acer_pooled": "ACER (pooled)",
    "iapar": "IAPAR (worst species)",
    "iapar_pooled": "IAPAR (pooled)",
    "riapar": "RIAPAR (IAPAR + FRR)",
    "d_prime": "d'",
    "cllr": "Cllr",
    "min_cllr": "min Cllr",
    "iapar_with_pad": "IAPAR with PAD",
    "gallery": "gallery",
    "identification_rate": "identified",
    "misses": "missed",
    "false_accepts": "false accepts",
    "false_rejects": "false rejects",
    "half_total": "half total",
    "verdict": "verdict",
}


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


def figure_name(key: str, rows: Sequence[GridRow]) -> str:
    name = _NAMES.get(key, key.upper())
    several = any(len(row.figures.get("species", ())) > 1 for row in rows)
    return name if several else name.removesuffix(" (worst species)")


def across(
    title: str, rows: Sequence[GridRow], keys: Sequence[str], always: Sequence[str] = ("group",)
) -> Table:
    """A line for each row, and a column for each figure."""
    labels = varying([row.labels for row in rows], always)
    cells = [
        [*(row.labels[name] for name in labels), *(in_full(row.figures.get(key)) for key in keys)]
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
        [[figure_name(key, rows), *(in_full(row.figures.get(key)) for row in rows)] for key in keys],
    )


def threshold_text(entry: Entry) -> str:
    """Every digit, so that `--criterion threshold=...` gives the same counts."""
    result = entry.result
    origin = f"{result.criterion} on {result.threshold_group}" if result.threshold_group else "as given"
    return f"accept {'distance <=' if result.distance else 'score >='} {result.threshold!r} ({origin})"


def details(entries: Sequence[Entry], sets: Mapping[str, Sequence[str]]) -> list[Table]:
    """Everything in full: a table for each result of one run, or for each set of figures of several."""
    if len({id(entry.run) for entry in entries}) == 1:
        keys = [key for keys in sets.values() for key in keys]
        named = len({entry.result.unit for entry in entries}) > 1
        titles = [f"{entry.result.unit} threshold" if named else "threshold" for entry in entries]
        return [
            down(f"{title.capitalize()}: {threshold_text(entry)}", group_rows([entry]), keys)
            for title, entry in zip(titles, entries, strict=True)
        ]
    labels = varying([entry_labels(entry) for entry in entries])
    lines = [[*(entry_labels(entry)[name] for name in labels), threshold_text(entry)] for entry in entries]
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
