"""The layouts that the detailed tables of verification and of attack detection share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.judging.figures import Figures
from candy_bio.reports.lines import Entry, varying
from candy_bio.reports.tables.cells import figure_heading, figure_text
from candy_bio.reports.thresholds import ShortThresholds


class GridRow(NamedTuple):
    """A set of figures, and the labels that say whose they are."""

    labels: Mapping[str, str]
    figures: Figures


def columns_named(*names: str) -> list[tuple[str, str]]:
    """The columns of a `Table` that has no shared headings."""
    return [("", name) for name in names]


def group_rows(entries: Iterable[Entry]) -> list[GridRow]:
    """A row for each group of each entry."""
    return [
        GridRow(entry.labels | {"group": group}, figures)
        for entry in entries
        for group, figures in entry.result.groups.items()
    ]


def figures_across(
    title: str, rows: Sequence[GridRow], keys: Sequence[str], always: Sequence[str] = ("group",)
) -> Table:
    """A table with a column for each key. The labels in `always` are shown even if they never vary."""
    labels = varying([row.labels for row in rows], always)
    headings = [figure_heading(key, [row.figures for row in rows]) for key in keys]
    cells = []
    for row in rows:
        names = [row.labels[name] for name in labels]
        cells.append(names + [figure_text(key, row.figures.get(key)) for key in keys])
    return Table(title, columns_named(*labels, *headings), cells, len(labels))


def figures_down(title: str, rows: Sequence[GridRow], keys: Sequence[str]) -> Table:
    """A table with a line for each key, and a column for each of the rows."""
    labels = varying([row.labels for row in rows], ("group",))
    headings = [", ".join(row.labels[name] for name in labels) for row in rows]
    cells = []
    for key in keys:
        name = figure_heading(key, [row.figures for row in rows])
        cells.append([name, *(figure_text(key, row.figures.get(key)) for row in rows)])
    return Table(title, columns_named("", *headings), cells)


def full_tables(entries: Sequence[Entry], keys_by_title: Mapping[str, Sequence[str]]) -> list[Table]:
    """Every group's figures with their counts and intervals, and the thresholds.

    One run gets a table for each of its results. Several runs get a table for each title.
    """
    thresholds = ShortThresholds(entries)
    if len({id(entry.run) for entry in entries}) == 1:
        all_keys = [key for keys in keys_by_title.values() for key in keys]
        has_several_units = len({entry.result.unit for entry in entries}) > 1
        tables = []
        for entry in entries:
            start = f"All {entry.result.unit} rates" if has_several_units else "All rates"
            tables.append(
                figures_down(f"{start}; {thresholds.decision_rule(entry)}", group_rows([entry]), all_keys)
            )
        return tables

    rows = group_rows(entries)
    tables = [figures_across(title, rows, keys) for title, keys in keys_by_title.items() if keys]
    return [*tables, _thresholds_table(entries, thresholds)]


def _thresholds_table(entries: Sequence[Entry], thresholds: ShortThresholds) -> Table:
    """The decision rule of each entry."""
    labels = varying([entry.labels for entry in entries])
    rows = [[*(entry.labels[name] for name in labels), thresholds.decision_rule(entry)] for entry in entries]
    return Table("Thresholds", columns_named(*labels, "threshold"), rows, len(labels) + 1)


def full_breakdown_tables(entries: Sequence[Entry], keys: Sequence[str]) -> list[Table]:
    """For each column of --by, a table of every group's figures for each of the column's values."""
    rows_by_heading: dict[str, list[GridRow]] = {}
    for labels, figures in group_rows(entries):
        for column, by_value in figures.get("by", {}).items():
            # A user's column may share its name with a label, such as "group". A space keeps the two apart.
            heading = f"{column} " if column in labels else column
            rows = rows_by_heading.setdefault(heading, [])
            rows += [GridRow({**labels, heading: value or "(empty)"}, own) for value, own in by_value.items()]
    return [
        figures_across(
            f"Every group by {heading.strip()}, at the shared threshold", rows, keys, ("group", heading)
        )
        for heading, rows in rows_by_heading.items()
    ]
