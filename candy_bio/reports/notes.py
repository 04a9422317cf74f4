"""The notes under a report's tables: what a reader must know before trusting the figures."""

import re

from candy_bio.core.names import first_few
from candy_bio.metrics.judging.failures import (
    UNEXPLAINED,
    count_failed_comparisons,
    failures_by_reason,
    unscored_trials,
)
from candy_bio.metrics.judging.notes import Aside
from candy_bio.metrics.rates import Rate, percent
from candy_bio.reports.lines import Line, searching_own_folds, varying
from candy_bio.reports.seeds import FEWEST_SEEDS, untested_methods, why_untested
from candy_bio.reports.study import Study
from candy_bio.reports.tables.controls import control_notes
from candy_bio.runs.parts import part_of

_NAMES_SHOWN = 4
_REASONS_SHOWN = 3
_COUNT = re.compile(r"(?<![=\d.])\d[\d.,]*")
"""A number in a note, unless it is the value of a setting such as fmr=0.1%."""


def notes_of(study: Study, *, details: bool) -> list[str]:
    """Every note of a study. Without `details`, they are fewer and shorter."""
    notes = control_notes(study.runs) + _notes_of_runs(study, brief=not details)
    if not details:  # the details have a table of failures
        notes += _reasons_for_failure(study) + _failures_in_other_groups(study)
    return notes + _failed_comparisons(study) + _too_few_seeds(study) + _small_galleries(study)


def _notes_of_runs(study: Study, *, brief: bool) -> list[str]:
    """Each note of the runs and their results once, with the lines that it is about unless that is all.

    If `brief`, asides are left out. Notes that differ only in their counts, as between folds, are then given
    once, with the counts of the first.
    """
    labels = varying([line.labels | {"criterion": ""} for line in study.lines])
    lines_of: dict[str, dict[str, None]] = {}  # by note, the names of its lines in order
    first_alike: dict[str, tuple[str, str]] = {}  # by a note without its counts, the first one and its owner
    counts_are_for: dict[str, str] = {}
    in_some_parts: set[str] = set()
    for line in study.lines:
        name = " ".join(line.cells(labels))
        in_some_parts |= _in_only_some_parts(line)
        for run, result in line.parts:
            for note in (*run.notes, *result.notes):
                if brief and isinstance(note, Aside):
                    continue
                shown = note
                if brief and (line.pooled or note in result.notes):
                    owner = f"{name} {part_of(run).suffix}".strip() if line.pooled else name
                    shown, first_owner = first_alike.setdefault(_COUNT.sub("", note), (note, owner))
                    if shown != note and first_owner:
                        counts_are_for[shown] = first_owner
                lines_of.setdefault(shown, {})[name] = None

    line_count = len({" ".join(line.cells(labels)) for line in study.lines})
    notes = []
    for note, names in lines_of.items():
        start = "note" if len(names) == line_count else f"note ({first_few(names, _NAMES_SHOWN)})"
        end = f" These numbers are for {counts_are_for[note]}." if note in counts_are_for else ""
        if _COUNT.sub("", note) in in_some_parts:
            end += " This holds in only some of the folds or repeats."
        notes.append(f"{start}: {note}{end}")
    return notes


def _in_only_some_parts(line: Line) -> set[str]:
    """The notes, without their counts, that some of a line's folds or repeats have and others lack."""
    by_part = [{_COUNT.sub("", note) for note in (*run.notes, *result.notes)} for run, result in line.parts]
    return set.union(*by_part) - set.intersection(*by_part)


def _reasons_for_failure(study: Study) -> list[str]:
    """A note with the known reasons why samples failed, commonest first, and an example of each."""
    tables = [part.table for line in study.lines for part in line.parts if part.failures.errors]
    failures = [failure for table in tables for failure in failures_by_reason(table)]
    examples: dict[str, str] = {}
    for failure in sorted(failures, key=lambda failure: -failure.count):
        if failure.reason != UNEXPLAINED:
            examples.setdefault(failure.reason, failure.example)
    if not examples:
        return []
    listed = first_few((f'"{reason}" (such as {key})' for reason, key in examples.items()), _REASONS_SHOWN)
    return [f"note: Samples failed with {listed}. --details counts each reason."]


def _failures_in_other_groups(study: Study) -> list[str]:
    """A note if samples failed in a group such as dev, since the first table counts only the evaluated group.

    Folds get none, because each of their people is evaluated in some fold.
    """
    unscored: dict[str, list[tuple[Rate, str]]] = {}  # by group, the share and the name of each run
    for line in study.main_lines:
        for run, result in (part for part in line.parts if not part_of(part.run).fold):
            for group, table in run.score_tables[result.unit].items():
                if group != result.evaluated_group and (share := unscored_trials(table)).errors:
                    unscored.setdefault(group, []).append((share, run.name))

    notes = []
    for group, of_runs in unscored.items():
        share, name = max(of_runs, key=lambda of_run: of_run[0].errors / of_run[0].trials)
        whose = "" if len(study.runs) == 1 else f" That is for {name}, which has the highest share."
        notes.append(
            f"note: The table counts only the evaluated group's failures. In {group}, {share.errors:,} of "
            f"the {share.trials:,} trials have no score.{whose} --details counts the samples that failed."
        )
    return notes


def _failed_comparisons(study: Study) -> list[str]:
    """A note for each pipeline in which single comparisons failed, since the failure rates count samples."""
    notes = {}
    for line in study.main_lines:
        table = line.whole.table
        if count := count_failed_comparisons(table):
            if table.role("probe") is None:
                effect = f"leaves out the {count:,} non-mated ones, because the probes have no names"
            else:
                effect = "can mislead, because it counts a whole probe that lacks only some of its scores"
            name = line.labels["pipeline"]
            start = "note" if len(study.runs) == 1 else f"note ({name})"
            unscored = unscored_trials(table)
            notes[name] = (
                f"{start}: {unscored.errors:,} of the {unscored.trials:,} comparisons of {line.whole.group} "
                f"have no score ({percent(unscored.rate)}%). Report that share. The count of failed samples "
                f"{effect}."
            )
    return list(notes.values())


def _too_few_seeds(study: Study) -> list[str]:
    """A note on why some comparisons have no verdict, and how to get one."""
    untested = [one for one in study.line_comparisons if not one.is_tested]
    entries = {id(entry) for one in untested for entry in (one.baseline, one.other)}
    methods = untested_methods(line for line in study.lines if id(line.whole) in entries)
    if not methods:
        return []
    return [
        f"note: {why_untested(methods)}. Another seed alone can make a large difference. "
        f"Give --repeats {FEWEST_SEEDS} or more, and leave a step's own seed unset."
    ]


def _small_galleries(study: Study) -> list[str]:
    """A note if identification searched only within each fold, whose gallery is small."""
    methods = searching_own_folds(study.lines) if study.identifies else []
    if not methods:
        return []
    return [
        f"note ({first_few(methods, _NAMES_SHOWN)}): Each fold searches only its own subjects, so "
        "identification gets easier with more folds. A matcher that learns nothing searches everyone if it "
        "is run with --rank."
    ]
