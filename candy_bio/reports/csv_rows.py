"""A study as CSV: one rectangle with a row for each figure, in fractions, for a spreadsheet or pandas."""

import csv
import io
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from candy_bio.core.tables import spreadsheet_safe
from candy_bio.metrics.rates import Estimate, Rate
from candy_bio.reports.lines import Entry
from candy_bio.reports.study import Study, spreads
from candy_bio.reports.tables.controls import controls_of

_ENTRY_COLUMNS = ("protocol", "pipeline", "simulated", "unit", "criterion", "threshold", "group")
_FIGURE_COLUMNS = ("figure", "value", "low", "high", "errors", "trials")
_CLOSED_SET_COLUMN = "evaluated_people_seen_in_training"
_CONTROL_FIGURES = ("eer", "beats_chance", "is_conclusive", "is_accident", "p_value", "people")


class _Block(NamedTuple):
    """Figures whose rows all start with the same cells."""

    entry: Entry
    group: str
    figures: Mapping[str, Any]


def study_as_csv(study: Study) -> str:
    """Every figure of the study, without a final line break."""
    has_closed_set = any(run.closed_set for run in study.runs)
    header = [*_ENTRY_COLUMNS, *_FIGURE_COLUMNS]
    if has_closed_set:
        header.append(_CLOSED_SET_COLUMN)

    rows: list[list[Any]] = []
    pooled = {id(line.whole) for line in study.lines if line.pooled}
    for entry, group, figures in (*_results(study), *_differences(study), *_accounts(study)):
        run, result = entry
        threshold = None if id(entry) in pooled else result.threshold  # each fold has a threshold of its own
        start = [run.protocol, run.pipeline, run.simulated, result.unit, result.criterion, threshold]
        end = [run.closed_set] if has_closed_set else []
        rows += [[*start, group, *cells, *end] for cells in _figure_cells(figures)]
    for one in controls_of(study.runs):  # a control belongs to no pipeline, and has no threshold
        start = [one.protocol, "", one.run.simulated, "", "", ""]
        end = [one.run.closed_set] if has_closed_set else []
        figures = {name: getattr(one.control, name) for name in _CONTROL_FIGURES}
        prefix = f"control/{one.control.name}/"
        rows += [[*start, "controls", *cells, *end] for cells in _figure_cells(figures, prefix)]

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow([spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in row])
    return text.getvalue().removesuffix("\n")


def _results(study: Study) -> Iterator[_Block]:
    """The figures of every group of every entry, and then those of the pooled folds and repeats."""
    for entry in study.entries:
        for group, figures in entry.result.groups.items():
            yield _Block(entry, group, figures)
    for line in study.lines:
        if line.pooled:
            yield _Block(line.whole, line.whole.group, line.figures | spreads(line))


def _differences(study: Study) -> Iterator[_Block]:
    """Each paired difference from a baseline, once."""
    comparisons = {id(one): one for one in (*study.comparisons, *study.line_comparisons)}
    for one in comparisons.values():
        figures = vars(one.difference) | {"significant": one.significant}
        yield _Block(one.other, one.other.group, {f"minus {one.baseline.run.pipeline}": figures})


def _accounts(study: Study) -> Iterator[_Block]:
    """Each run's counts of files, as the figures of a group "account" beside the run's first result."""
    first_entries = {entry.run: entry for entry in reversed(study.entries)}
    for run in study.runs:
        if account := run.account:
            counts = {account.items: account.total, "used": account.used, "not used": account.left_out}
            yield _Block(first_entries[run], "account", counts)


def _figure_cells(figures: Mapping[str, Any], prefix: str = "") -> Iterator[list[Any]]:
    """For each figure, its cells under `_FIGURE_COLUMNS`. The keys of nested figures are joined by "/"."""
    for name, figure in figures.items():
        if isinstance(figure, Mapping):
            yield from _figure_cells(figure, f"{prefix}{name}/")
        elif isinstance(figure, Rate):
            low, high = figure.interval or (None, None)
            yield [prefix + name, figure.rate, low, high, figure.errors, figure.trials]
        elif isinstance(figure, Estimate):
            yield [prefix + name, float(figure), *figure.interval, None, None]
        elif not isinstance(figure, str):
            yield [prefix + name, figure, None, None, None, None]
