"""What a report says about a study, in any format: a heading, tables and notes.

This module chooses the tables and their order. Each kind of table is built in `tables`.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from candy_bio.core.names import CLOSED_SET, first_few
from candy_bio.core.tables.formats import Document, Table
from candy_bio.reports.lines import Line, distinct
from candy_bio.reports.notes import notes_of
from candy_bio.reports.study import Study
from candy_bio.reports.tables.cells import has_several_species
from candy_bio.reports.tables.controls import control_tables
from candy_bio.reports.tables.methods import methods_table
from candy_bio.reports.tables.origins import target_warning, threshold_warning
from candy_bio.reports.tables.overview import comparison_tables, overview_table
from candy_bio.reports.tables.pad import pad_tables, species_tables
from candy_bio.reports.tables.people import failure_tables, people_tables
from candy_bio.reports.tables.published import published_tables
from candy_bio.reports.tables.requested import breakdown_tables, discard_tables, sweep_tables
from candy_bio.reports.tables.verification import verification_tables
from candy_bio.runs.parts import part_of
from candy_bio.runs.run import Run

SIMULATED = "SIMULATED DATA: these figures say nothing about accuracy on real hands."


def build_document(study: Study, *, details: bool = False, for_paper: bool = False) -> Document:
    """The report of a study.

    `details` adds every other table and note. `for_paper` opens with the table of methods by protocols, as
    choosing figures does.
    """
    details = details or study.details
    shows_methods = for_paper or bool(study.figures) or study.intervals
    tables = _main_tables(study, details=details, shows_methods=shows_methods, for_paper=for_paper)
    if details:
        tables += _for_paper(_detailed_tables(study), study.lines) if for_paper else _detailed_tables(study)
    warnings = _title_warnings(study)
    tables = [replace(table, title=table.title + warnings) for table in tables]
    notes = [] if shows_methods else _pooling_notes(study)
    return Document(_heading(study), tables, notes + notes_of(study, details=details))


def _pooling_notes(study: Study) -> list[str]:
    """Notes on the first table's pooled rows, whose EER and counts are easily misread."""
    pooled = [line for line in study.lines if line.pooled]
    if not pooled:
        return []
    note = (
        "note: The pooled EER measures each score from the threshold of its own fold or repeat, so it "
        "includes the errors of those thresholds. The mean EER does not."
    )
    if has_several_species(line.figures for line in pooled if line.task == "pad"):
        note += ' In a heading, "(pooled)" means something else: over all species of attack.'
    notes = [note]
    if any(len({part_of(part.run).seed for part in line.parts}) > 1 for line in pooled):
        notes.append(
            "note: The pooled counts add up all the repeats, which use the same samples again. For the size "
            "of the study, divide them by the number of repeats. The intervals already allow for this."
        )
    return notes


def _for_paper(tables: Sequence[Table], lines: Sequence[Line]) -> list[Table]:
    """The tables with any warning about the threshold in their titles, since a paper shows no notes."""
    warning = threshold_warning(lines)
    ending = f" [rates at the threshold may be optimistic: {warning}]" if warning else ""
    if warning := target_warning(lines):
        ending += f" [{warning}]"
    return [replace(table, title=table.title + ending) for table in tables]


def _main_tables(study: Study, *, details: bool, shows_methods: bool, for_paper: bool) -> list[Table]:
    """For each task, the table that is read first, and those that an option asked for."""
    tables = []
    for task in study.tasks:
        lines = [line for line in study.lines if line.task == task]
        if shows_methods:
            tables.append(methods_table(lines, study.figures, study.rank, intervals=study.intervals))
        else:
            tables.append(overview_table(lines, study.line_comparisons, study.rank))
        others = species_tables(lines) if details or not study.figures else []
        others += control_tables([run for run in study.runs if run.task == task], details=details)
        others += breakdown_tables(lines, study.by)
        others += discard_tables(lines, study.quality)
        tables += _for_paper(others, lines) if for_paper else others
    return tables + sweep_tables([run for run in study.runs if not part_of(run).condition])


def _detailed_tables(study: Study) -> list[Table]:
    """The tables that only --details and report.html show."""
    tables = published_tables(study.runs) + comparison_tables(study.line_comparisons)
    for task, tables_of in (("verification", verification_tables), ("pad", pad_tables)):
        if entries := [entry for entry in study.entries if entry.run.task == task]:
            tables += tables_of(entries, compared=bool(study.comparisons))
    for task in study.tasks:
        tables += people_tables([line for line in study.main_lines if line.task == task])
    return tables + failure_tables(study.runs)


def _title_warnings(study: Study) -> str:
    """What ends the title of every table, so that a table that is copied alone keeps its warnings."""
    warnings = ""
    closed_set_runs = [run for run in study.runs if run.closed_set]
    if closed_set_runs:
        names = distinct(part_of(run).protocol or run.pipeline for run in closed_set_runs)
        where = "" if len(closed_set_runs) == len(study.runs) else f" in {', '.join(names)}"
        warnings += f" [closed set{where}: the evaluated people were seen in training]"
    if study.simulated:
        warnings += " [simulated]"
    return warnings


def _heading(study: Study) -> list[str]:
    """The lines above the tables: what was run on which data, and how much of the data was used."""
    runs = study.runs
    named: dict[str, list[str]] = {}
    if runs[0].protocol:  # score files have neither a protocol nor a pipeline
        named["protocol"] = study.protocol_names
        named["pipeline"] = distinct(run.pipeline for run in runs)
    named["data"] = distinct(run.data for run in runs)

    lines = []
    for field, values in named.items():
        separator = "; " if field == "data" or "," in "".join(values) else ", "
        if values:
            lines.append(f"{field}: {separator.join(values)}")
    lines += [f"model: {history}" for history in distinct(run.model_history for run in runs)]
    lines += readings(runs)
    lines += _accounts(runs)
    if any(run.closed_set for run in runs):
        lines.append(CLOSED_SET)
    if study.simulated:
        lines.append(SIMULATED)
    return lines


def readings(runs: Sequence[Run]) -> list[str]:
    """The lines that say how each of a user's own score files was read.

    A run folder's files get none, because candy-bio wrote them, under its own names for the columns.
    """
    of_score_files = [run for run in runs if not run.protocol and not isinstance(run.kept, Path)]
    tables = [table for run in of_score_files for table in run.score_tables[run.main_unit].values()]
    descriptions = distinct(table.describe() for table in tables if table.reading)
    return [line for description in descriptions for line in description.splitlines()]


def _accounts(runs: Sequence[Run]) -> list[str]:
    """A line for each different account of the files that were used and left out.

    The first fold or repeat stands for the others. A line names its runs unless it holds for all of them.
    """
    first_runs: dict[tuple[str, str], Run] = {}
    for run in runs:
        if run.account:
            first_runs.setdefault((part_of(run).protocol, run.pipeline), run)
    names_by_account: dict[str, list[str]] = {}
    for run in first_runs.values():
        names_by_account.setdefault(str(run.account), []).append(run.name)

    if len({str(run.account) for run in runs if run.account}) == 1:
        return list(names_by_account)
    return [f"{account} [{first_few(names, 4)}]" for account, names in names_by_account.items()]
