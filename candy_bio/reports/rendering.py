"""Runs as text, in any format."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from candy_bio.core.errors import InputError
from candy_bio.core.tables import spreadsheet_safe
from candy_bio.core.tables.formats import FORMATS, latex, markdown, terminal
from candy_bio.metrics.rates import Estimate, Rate
from candy_bio.reports.document import build_document
from candy_bio.reports.lines import Entry
from candy_bio.reports.study import Study, spreads
from candy_bio.reports.tables.controls import controls_of
from candy_bio.runs.run import Run

_CSV_COLUMNS = (
    "protocol pipeline simulated unit criterion threshold group figure value low high errors trials"
)
_CONTROL_FIGURES = ("eer", "beats_chance", "is_accident", "p_value", "people")


def render(
    runs: Run | Sequence[Run] | Study,
    format: str = "terminal",
    by: Sequence[str] = (),
    rank: int | None = None,
    *,
    quality: str | None = None,
    figures: Sequence[str] = (),
    details: bool = False,
) -> str:
    """The table of some runs. Pipelines on one protocol are compared, and folds and repeats are pooled.

    Parameters
    ----------
    runs : Run, list of Run, or Study
    format : {"terminal", "json", "markdown", "latex", "csv"}
        LaTeX gives the table of methods by protocols.
    by : list of str
        Columns of the score tables by which to break the rates down.
    rank : int, optional
        Adds identification within this rank.
    quality : str, optional
        Adds errors against discard by this column, such as "vein_quality".
    figures : list of str
        Gives the table of methods by protocols with these, such as "eer", "fnmr@fmr=0.1%" or "rank-1".
    details : bool
        Adds every other table and note.
    """
    if format not in FORMATS:
        raise InputError(f'"{format}" is not a format; choose from {", ".join(FORMATS)}')
    study = Study.of(runs, by=by, rank=rank, quality=quality, figures=figures, details=details)
    if format == "json":
        return dump_json(study.to_json())
    if format == "csv":
        return _csv(study)
    document = build_document(study, for_paper=format == "latex")
    return {"terminal": terminal, "markdown": markdown, "latex": latex}[format](document)


def dump_json(value: Any) -> str:
    return json.dumps(value, indent=1, default=str)


def _flatten(figures: Mapping[str, Any], prefix: str = "") -> Iterator[list[Any]]:
    for name, figure in figures.items():
        if isinstance(figure, Mapping):
            yield from _flatten(figure, f"{prefix}{name}/")
        elif isinstance(figure, Rate):
            low, high = figure.interval or (None, None)
            yield [prefix + name, figure.rate, low, high, figure.errors, figure.trials]
        elif isinstance(figure, Estimate):
            yield [prefix + name, float(figure), *figure.interval, None, None]
        elif not isinstance(figure, str):
            yield [prefix + name, figure, None, None, None, None]


def _account_parts(study: Study) -> list[tuple[Entry, str, Mapping[str, Any]]]:
    """Each run's account of files, as the figures of a group "account", once beside its first result."""
    firsts = {entry.run: entry for entry in reversed(study.entries)}
    return [
        (
            firsts[run],
            "account",
            {account.items: account.total, "used": account.used, "not used": account.left_out},
        )
        for run in study.runs
        if (account := run.account)
    ]


def _csv(study: Study) -> str:
    """One rectangle with a row for each figure, in fractions, for a spreadsheet or a data frame."""
    parts: list[tuple[Entry, str, Mapping[str, Any]]] = [
        (entry, group, figures) for entry in study.entries for group, figures in entry.result.groups.items()
    ]
    pooled = [line for line in study.lines if line.pooled]
    parts += [
        (line.whole, line.whole.result.judged_group, line.whole.figures | spreads(line)) for line in pooled
    ]
    comparisons = {id(one): one for one in (*study.comparisons, *study.line_comparisons)}
    for comparison in comparisons.values():
        baseline, other = comparison.baseline, comparison.other
        figures = vars(comparison.difference) | {"significant": comparison.significant}
        parts.append((other, other.result.judged_group, {f"minus {baseline.run.pipeline}": figures}))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    has_closed_set = any(run.closed_set for run in study.runs)
    writer.writerow(_CSV_COLUMNS.split() + (["judged_people_seen_in_training"] if has_closed_set else []))
    parts += _account_parts(study)
    for (run, result), group, named in parts:
        start = [run.protocol, run.pipeline, run.simulated]
        start += [result.unit, result.criterion, result.threshold, group]
        end = [run.closed_set] if has_closed_set else []
        writer.writerows(
            [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in start + row + end]
            for row in _flatten(named)
        )
    for one in controls_of(study.runs):  # they belong to no pipeline, and have no threshold
        start = [spreadsheet_safe(one.protocol), "", one.run.simulated, "", "", "", "controls"]
        figures = {name: getattr(one.control, name) for name in _CONTROL_FIGURES}
        writer.writerows(start + row for row in _flatten({"control": {one.control.name: figures}}))
    return text.getvalue().removesuffix("\n")
