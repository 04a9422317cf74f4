"""Everything that is said about a study, ready for any format."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import files

from candy_bio.core.names import CLOSED_SET, first_few
from candy_bio.core.tables.formats import Document, Table
from candy_bio.metrics.judging.evaluation import Aside
from candy_bio.metrics.judging.failures import UNEXPLAINED, Failure, failures_by_reason
from candy_bio.reports.lines import searching_own_folds
from candy_bio.reports.seeds import FEWEST_SEEDS, untested_methods, why_untested
from candy_bio.reports.study import Comparison, Study
from candy_bio.reports.tables.asked import discard_tables, group_tables, sweep_tables
from candy_bio.reports.tables.controls import control_notes, control_tables
from candy_bio.reports.tables.glance import failures, glance_table
from candy_bio.reports.tables.grids import GridRow, across, entry_labels, varying
from candy_bio.reports.tables.methods import methods_table
from candy_bio.reports.tables.pad import pad_tables, species_tables
from candy_bio.reports.tables.people import people_tables
from candy_bio.reports.tables.verification import verification_tables
from candy_bio.runs.parts import part_of
from candy_bio.runs.run import Run

SIMULATED = "SIMULATED DATA: these figures say nothing about accuracy on real hands."
_REASONS_SHOWN = 10


def readings(runs: Sequence[Run]) -> list[str]:
    """The lines that say how each of a user's own score files was read."""
    tables = [table for run in runs if not run.protocol for table in run.score_tables[run.main_unit].values()]
    descriptions = dict.fromkeys(table.describe() for table in tables if table.reading)
    return [line for description in descriptions for line in description.splitlines()]


def _accounts(runs: Sequence[Run]) -> list[str]:
    """A line for each different account of files. The first fold or repeat stands for the others."""
    firsts: dict[tuple[str, str], Run] = {}
    for run in runs:
        if run.account:
            firsts.setdefault((part_of(run).protocol, run.pipeline), run)
    owners: dict[str, list[Run]] = {}
    for run in firsts.values():
        owners.setdefault(str(run.account), []).append(run)
    if len(owners) == 1 and all(str(run.account) in owners for run in runs if run.account):
        return list(owners)
    return [f"{text} [{first_few((run.name for run in own), 4)}]" for text, own in owners.items()]


def _closed_set_mark(runs: Sequence[Run]) -> str:
    """What the title of each table says if a protocol is closed-set. It names them if others are not."""
    closed = dict.fromkeys(part_of(run).protocol or run.pipeline for run in runs if run.closed_set)
    if not closed:
        return ""
    which = "" if all(run.closed_set for run in runs) else f" in {', '.join(closed)}"
    return f" [closed set{which}: the judged people were seen in training]"


def _heading(study: Study) -> list[str]:
    lines = []
    for field in ("protocol", "pipeline", "data") if study.runs[0].protocol else ("data",):
        owners = map(part_of, study.runs) if field == "protocol" and len(study.runs) > 1 else study.runs
        if values := [value for value in dict.fromkeys(getattr(one, field) for one in owners) if value]:
            lines.append(
                f"{field}: {('; ' if field == 'data' or ',' in ''.join(values) else ', ').join(values)}"
            )
    models = (run.model_history for run in study.runs if run.model_history)
    lines += [f"model: {history}" for history in dict.fromkeys(models)]
    lines += readings(study.runs)
    lines += _accounts(study.runs)
    if any(run.closed_set for run in study.runs):
        lines.append(CLOSED_SET)
    return [*lines, SIMULATED] if study.simulated else lines


def _verdict(comparison: Comparison) -> str:
    difference = comparison.difference
    if not comparison.is_tested:
        return "not tested"
    if difference.half_total is None or not difference.significant:
        return "not significant"
    return "significantly better" if difference.half_total < 0 else "significantly worse"


def _comparison_table(comparisons: Sequence[Comparison]) -> Table:
    rows = [
        GridRow(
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


def _notes(study: Study, brief: bool) -> list[str]:
    """Each note once, with the lines that it is about unless that is all of them.

    Notes on a result that differ only in their counts, as between folds, are given once if `brief`.
    """
    labels = varying([line.labels | {"criterion": ""} for line in study.lines])
    about: dict[str, dict[str, None]] = {}
    alike: dict[str, str] = {}
    for line in study.lines:
        for run, result in line.parts:
            for note in (*run.notes, *result.notes):
                if brief and (line.pooled or note in result.notes):
                    note = alike.setdefault(re.sub(r"(?<![=\d.])\d[\d.,]*", "", note), note)
                if not (brief and isinstance(note, Aside)):
                    about.setdefault(note, {})[" ".join(line.labels[name] for name in labels)] = None
    everyone = len({tuple(line.labels[name] for name in labels) for line in study.lines})
    return [
        f"note: {note}" if len(names) == everyone else f"note ({first_few(names, 4)}): {note}"
        for note, names in about.items()
    ]


def _failure_note(study: Study) -> list[str]:
    tables = [line.whole.table for line in study.lines if failures(line.whole).errors]
    found = [failure for table in tables for failure in failures_by_reason(table)]
    if not found or (worst := max(found, key=lambda failure: failure.count)).reason == UNEXPLAINED:
        return []
    return [f'note: The commonest failure is "{worst.reason}", as for {worst.example}.']


def _seed_note(study: Study) -> list[str]:
    """Why some verdicts are missing, and how to get them."""
    untested = {id(entry) for one in study.line_comparisons if not one.is_tested for entry in one[:2]}
    if methods := untested_methods(line for line in study.lines if id(line.whole) in untested):
        advice = f"Give --repeats {FEWEST_SEEDS} or more, and leave a step's own seed unset"
        return [f"note: {why_untested(methods)}. Another seed alone can make a large difference. {advice}."]
    return []


def _gallery_note(study: Study) -> list[str]:
    """A warning if identification is within folds, whose galleries are small."""
    if not study.identifies or not (methods := searching_own_folds(study.lines)):
        return []
    return [
        f"note ({first_few(methods, 4)}): Each fold searches only its own subjects, so identification gets "
        "easier with more folds. A matcher that learns nothing searches everyone if it is run with --rank."
    ]


def _first_tables(study: Study, for_paper: bool, details: bool) -> list[Table]:
    """One table for each task, and those that an option asked for."""
    verdicts = {id(one.other): _verdict(one) for one in study.line_comparisons}
    tables = []
    for task in dict.fromkeys(run.task for run in study.runs):
        lines = [line for line in study.lines if line.whole.run.task == task]
        if for_paper or study.figures:
            tables.append(methods_table(lines, study.figures, study.rank))
        else:
            tables.append(glance_table(lines, verdicts, study.rank))
        if details or not study.figures:
            tables += species_tables(lines)
        tables += control_tables([run for run in study.runs if run.task == task], details=details)
        tables += group_tables(lines, study.by)
        tables += discard_tables(lines, study.quality)
    return tables + sweep_tables([run for run in study.runs if not part_of(run).condition])


def _detailed_tables(study: Study) -> list[Table]:
    tables = _published_tables(study.runs)
    tables += [_comparison_table(study.line_comparisons)] if study.line_comparisons else []
    for task, build in (("verification", verification_tables), ("pad", pad_tables)):
        if entries := [entry for entry in study.entries if entry.run.task == task]:
            tables += build(entries, compared=bool(study.comparisons))
    for task in dict.fromkeys(run.task for run in study.runs):
        tables += people_tables([line for line in study.main_lines if line.whole.run.task == task])
    return tables + _failure_tables(study.runs)


def build_document(study: Study, *, details: bool = False, for_paper: bool = False) -> Document:
    """`for_paper` puts the table of methods by protocols first, as choosing figures does."""
    details = details or study.details
    tables = _first_tables(study, for_paper, details) + (_detailed_tables(study) if details else [])
    tables = [replace(table, title=table.title + _closed_set_mark(study.runs)) for table in tables]
    if study.simulated:
        tables = [replace(table, title=f"{table.title} [simulated]") for table in tables]
    notes = control_notes(study.runs) + _notes(study, not details) + _failure_note(study) * (not details)
    notes += _seed_note(study) + _gallery_note(study)
    return Document(_heading(study), tables, notes)
