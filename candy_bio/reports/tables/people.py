"""Where the errors come from: the people who cause most of them, and the reasons why samples failed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.judging.failures import Failure, failures_by_reason
from candy_bio.metrics.rates import percent
from candy_bio.metrics.table import ATTACK, MATED, NON_MATED, ScoreTable
from candy_bio.reports.lines import Line, varying, varying_labels
from candy_bio.reports.tables.grids import columns_named
from candy_bio.runs.run import Run

_People = NDArray[np.integer]
"""A person's number for each trial."""
_PEOPLE_SHOWN = 6
_REASONS_SHOWN = 10
_ERROR_NAMES = {
    "verification": {MATED: "false non-matches", NON_MATED: "false matches", ATTACK: "accepted attacks"},
    "pad": {MATED: "rejected bona fide presentations", ATTACK: "accepted attacks"},
}


class PersonsErrors(NamedTuple):
    """One person's part in the errors of one class of trials."""

    person: str
    errors: int
    trials: int
    so_far: int
    """The errors that involve this person or one who is listed earlier. Each error counts once."""


def errors_by_person(table: ScoreTable, threshold: float, kind: int) -> list[PersonsErrors]:
    """Everyone who takes part in an error among the scored trials of one class, with the most errors first.

    A false match counts for both of its people, and an attack counts for its target.
    """
    persons = table.persons(slice(0))
    if persons is None or (kind == ATTACK and table.has_unnamed_attacks):
        return []
    _, _, names = persons
    trials = np.zeros(len(names), np.int64)
    errors = np.zeros(len(names), np.int64)
    people_in_errors = []
    for first, second, scores in _scored_trials(table, kind):
        accepted = scores >= np.float64(threshold)
        wrong = np.flatnonzero(accepted != (kind == MATED))
        people_in_errors.append((first[wrong], second[wrong]))
        trials += _count_by_person(first, second, len(names))
        errors += _count_by_person(first[wrong], second[wrong], len(names))
    order = np.lexsort((trials, -errors))

    # For the running total, an error belongs to whichever of its two people comes first in that order.
    places = np.argsort(order)
    new_errors = np.zeros(len(names), np.int64)
    for first, second in people_in_errors:
        new_errors += np.bincount(np.minimum(places[first], places[second]), minlength=len(names))
    so_far = new_errors.cumsum()
    return [
        PersonsErrors(names[person], int(errors[person]), int(trials[person]), int(so_far[place]))
        for place, person in enumerate(order[: np.count_nonzero(errors)])
    ]


def _scored_trials(table: ScoreTable, kind: int) -> Iterator[tuple[_People, _People, NDArray[np.floating]]]:
    """The two people and the score of each scored trial of a class, one batch at a time."""
    for rows in table.batches():
        chosen = (table.kinds[rows] == kind) & table.scored[rows]
        if chosen.any() and (persons := table.persons(rows)):
            first, second, _ = persons
            yield first[chosen], second[chosen], table.scores[rows][chosen]


def _count_by_person(first: _People, second: _People, people: int) -> NDArray[np.intp]:
    """In how many of these trials each person takes part."""
    return np.bincount(first, minlength=people) + np.bincount(second[first != second], minlength=people)


def people_tables(lines: Sequence[Line]) -> list[Table]:
    """For each kind of error, the people who cause most of it, over all of a line's folds and repeats."""
    labels = varying_labels(lines)
    columns = columns_named(*labels, "person", "errors", "trials", "rate (%)", "cumulative share (%)")
    tables = []
    for kind, error_name in _ERROR_NAMES[lines[0].task].items():
        rows: list[list[str]] = []
        block_starts = []
        for line in lines:
            if people := errors_by_person(line.whole.table, line.whole.result.cut, kind):
                block_starts.append(len(rows))
                rows += [[*line.cells(labels), *row] for row in _people_rows(people)]
        title = f"Who causes the {error_name} on {lines[0].whole.group}"
        if kind == NON_MATED:
            title += (
                "; a false match between two people counts for both, but once in the cumulative share; "
                "a row such as '3 more' has only the errors that involve nobody above"
            )
        if rows:
            tables.append(Table(title, columns, rows, len(labels) + 1, block_starts[1:]))
    return tables


def _people_rows(people: Sequence[PersonsErrors]) -> list[list[str]]:
    """A row for each of the first few people, and one for the errors in which none of them takes part."""
    total = people[-1].so_far
    shown = people[:_PEOPLE_SHOWN]
    rows = []
    for one in shown:
        rate, share = one.errors / one.trials, one.so_far / total
        rows.append([one.person, str(one.errors), str(one.trials), percent(rate), percent(share)])
    if other_errors := total - shown[-1].so_far:
        rows.append([f"{len(people) - len(shown)} more", str(other_errors), "", "", percent(1)])
    return rows


def failure_tables(runs: Sequence[Run]) -> list[Table]:
    """How many samples of each group failed for each reason, if any did."""
    failures = []
    for run in runs:
        for group, table in run.score_tables[run.main_unit].items():
            names = {"protocol": run.protocol, "pipeline": run.pipeline, "group": group}
            failures += [(names, failure) for failure in _commonest(failures_by_reason(table))]
    if not failures:
        return []
    labels = varying(
        [names for names, _ in failures], ("group",) if len(runs) == 1 else ("protocol", "pipeline", "group")
    )
    rows = [
        [
            *(names[label] for label in labels),
            failure.side,
            failure.reason,
            failure.example,
            str(failure.count),
        ]
        for names, failure in failures
    ]
    columns = columns_named(*labels, "side", "reason", "for example", "samples")
    return [Table("Failures by reason", columns, rows, len(columns) - 1)]


def _commonest(failures: Sequence[Failure]) -> list[Failure]:
    """The commonest reasons for failure, and one entry that counts all the others."""
    failures = sorted(failures, key=lambda failure: -failure.count)
    shown = failures[:_REASONS_SHOWN]
    if others := sum(failure.count for failure in failures[_REASONS_SHOWN:]):
        shown.append(Failure("", "other reasons", others, ""))
    return shown
