"""Everything that is said about a study, ready for any format."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

from candy_bio.core.table_formats import Document, Table
from candy_bio.experiments.runs.run import Run
from candy_bio.metrics.judging.failures import Failure, failures_by_reason
from candy_bio.reports.study import Comparison, Study
from candy_bio.reports.tables.grids import Row, across, entry_labels, varying
from candy_bio.reports.tables.pad import pad_tables
from candy_bio.reports.tables.verification import verification_tables

SIMULATED = "SIMULATED DATA: these figures say nothing about accuracy on real hands."
_REASONS_SHOWN = 10


def readings(runs: Sequence[Run]) -> list[str]:
    """A line for each of a user's own score files, on how it was read."""
    tables = [table for run in runs if not run.protocol for table in run.score_tables[run.main_unit].values()]
    return list(dict.fromkeys(table.describe() for table in tables if table.reading))


def _heading(study: Study) -> list[str]:
    lines = []
    for field in ("protocol", "pipeline", "data") if study.runs[0].protocol else ("data",):
        if values := [value for value in dict.fromkeys(getattr(run, field) for run in study.runs) if value]:
            lines.append(f"{field}: {('; ' if field == 'data' else ', ').join(values)}")
    lines += readings(study.runs)
    return [*lines, SIMULATED] if study.simulated else lines


def _verdict(comparison: Comparison) -> str:
    difference = comparison.difference
    if difference.half_total is None or not difference.significant:
        return "not significant"
    return "significantly better" if difference.half_total < 0 else "significantly worse"


def _comparison_table(comparisons: Sequence[Comparison]) -> Table:
    rows = [
        Row(
            entry_labels(one.other)
            | {"baseline": one.baseline.run.pipeline, "group": one.other.result.judged_group},
            vars(one.difference) | {"verdict": _verdict(one)},
        )
        for one in comparisons
    ]
    title = "Paired difference from the baseline: below zero is better, and a failure counts as a rejection"
    keys = ("false_accepts", "false_rejects", "half_total", "verdict")
    return across(title, rows, keys, ("pipeline", "baseline", "group"))


def _failure_tables(runs: Sequence[Run]) -> list[Table]:
    lines = [
        ({"protocol": run.protocol, "pipeline": run.pipeline, "group": group}, failure)
        for run in runs
        for group, table in run.score_tables[run.main_unit].items()
        for failure in _commonest(failures_by_reason(table))
    ]
    if not lines:
        return []
    labels = varying(
        [names for names, _ in lines], ("group",) if len(runs) == 1 else ("protocol", "pipeline", "group")
    )
    rows = [
        [*(names[name] for name in labels), one.side, one.reason, one.example, str(one.count)]
        for names, one in lines
    ]
    columns = [("", name) for name in (*labels, "side", "reason", "for example", "samples")]
    return [Table("Failures by reason", columns, rows, len(columns) - 1)]


def _commonest(failures: list[Failure]) -> list[Failure]:
    failures = sorted(failures, key=lambda failure: -failure.count)
    rest = sum(failure.count for failure in failures[_REASONS_SHOWN:])
    return failures[:_REASONS_SHOWN] + ([Failure("", "other reasons", rest, "")] if rest else [])


def _published_tables(runs: Sequence[Run]) -> list[Table]:
    real = [run for run in runs if run.published and not run.simulated]
    if not real:
        return []
    tables = []
    for table in tomllib.loads(files(__package__).joinpath("published.toml").read_text("utf-8"))["table"]:
        protocols = {
            run.protocol for run in real if (run.published, run.task) == (table["dataset"], table["task"])
        }
        if rows := [row for row in table["rows"] if table.get("protocol", row[0]) in protocols]:
            columns = [column.rpartition("|")[::2] for column in table["columns"]]
            tables.append(Table(f"Published, not measured here (%). {table['title']}", columns, rows))
    return tables


def _notes(study: Study) -> list[str]:
    """Each note once, with the results that it is about unless that is all of them."""
    labels = varying([entry_labels(entry) | {"criterion": ""} for entry in study.entries])
    about: dict[str, dict[str, None]] = {}
    for entry in study.entries:
        for note in (*entry.run.notes, *entry.result.notes):
            about.setdefault(note, {})[" ".join(entry_labels(entry)[name] for name in labels)] = None
    everyone = len({tuple(entry_labels(entry)[name] for name in labels) for entry in study.entries})
    notes = [
        f"note: {note}" if len(names) == everyone else f"note ({', '.join(names)}): {note}"
        for note, names in about.items()
    ]
    return ["Rates read: percent (errors/trials) [95% interval].", *notes]


def build_document(study: Study) -> Document:
    tables = []
    for task, build in (("verification", verification_tables), ("pad", pad_tables)):
        if entries := [entry for entry in study.entries if entry.run.task == task]:
            tables += build(entries, compared=bool(study.comparisons))
    beside = [_comparison_table(study.comparisons)] if study.comparisons else []
    beside += _published_tables(study.runs)
    tables[1:1] = beside
    tables += _failure_tables(study.runs)
    if study.simulated:
        tables = [replace(table, title=f"{table.title} [simulated]") for table in tables]
    return Document(_heading(study), tables, _notes(study), headlines=1 + len(beside))
