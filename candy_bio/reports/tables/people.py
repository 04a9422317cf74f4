"""The people who cause most of the errors."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.rates import percent
from candy_bio.metrics.table import ATTACK, MATED, NON_MATED, ScoreTable
from candy_bio.reports.lines import Line
from candy_bio.reports.tables.grids import varying

_Codes = NDArray[np.integer]
_SHOWN = 6
_ERRORS = {
    "verification": {MATED: "false non-matches", NON_MATED: "false matches", ATTACK: "accepted attacks"},
    "pad": {MATED: "rejected bona fide presentations", ATTACK: "accepted attacks"},
}


class PersonsErrors(NamedTuple):
    """One person's part in the errors of one class."""

    person: str
    errors: int
    trials: int
    so_far: int
    """The errors in which this person or one before takes part. One between two of them counts once."""


def errors_by_person(table: ScoreTable, threshold: float, kind: int) -> list[PersonsErrors]:
    """Everyone who takes part in an error among the scored trials of one class, with the most errors first.

    A false match counts for both its people, and an attack for its target.
    """
    if (named := table.persons(slice(0))) is None:
        return []
    names = named[2]
    trials, errors, firsts = np.zeros((3, len(names)), np.int64)
    in_errors = []
    for first, second, scores in _scored_trials(table, kind):
        wrong = np.flatnonzero((scores >= np.float64(threshold)) != (kind == MATED))
        in_errors.append((first[wrong], second[wrong]))
        trials += _by_person(first, second, len(names))
        errors += _by_person(first[wrong], second[wrong], len(names))
    order = np.lexsort((trials, -errors))

    # For the running total, an error belongs to whichever of its two people comes first in that order.
    places = np.argsort(order)
    for first, second in in_errors:
        firsts += np.bincount(np.minimum(places[first], places[second]), minlength=len(names))
    so_far = firsts.cumsum()
    return [
        PersonsErrors(names[person], int(errors[person]), int(trials[person]), int(so_far[place]))
        for place, person in enumerate(order[: np.count_nonzero(errors)])
    ]


def _scored_trials(table: ScoreTable, kind: int) -> Iterator[tuple[_Codes, _Codes, NDArray[np.floating]]]:
    """In batches, the two people and the score of each scored trial of a class."""
    for rows in table.batches():
        chosen = (table.kinds[rows] == kind) & table.scored[rows]
        if chosen.any() and (persons := table.persons(rows)):
            yield persons[0][chosen], persons[1][chosen], table.scores[rows][chosen]


def _by_person(first: _Codes, second: _Codes, people: int) -> NDArray[np.intp]:
    """In how many of these trials each person takes part."""
    return np.bincount(first, minlength=people) + np.bincount(second[first != second], minlength=people)


def people_tables(lines: Sequence[Line]) -> list[Table]:
    """For each kind of error, the people who cause most of it, over all of a line's folds and repeats."""
    labels = varying([line.labels for line in lines])
    tables = []
    for kind, errors in _ERRORS[lines[0].whole.run.task].items():
        rows: list[list[str]] = []
        rules = []
        for line in lines:
            if people := errors_by_person(line.whole.table, line.whole.result.cut, kind):
                rules.append(len(rows))
                rows += [[*(line.labels[name] for name in labels), *row] for row in _rows(people)]
        if rows:
            title = f"Who causes the {errors} on {lines[0].whole.result.judged_group}"
            title += "; each counts for both its people" * (kind == NON_MATED)
            headings = [*labels, "person", "errors", "trials", "rate (%)", "share so far (%)"]
            tables.append(Table(title, [("", name) for name in headings], rows, len(labels) + 1, rules[1:]))
    return tables


def _rows(people: Sequence[PersonsErrors]) -> list[list[str]]:
    """A row for each of the first few people, and one for the errors in which none of them takes part."""
    total, shown = people[-1].so_far, people[:_SHOWN]
    rows = [
        [
            one.person,
            str(one.errors),
            str(one.trials),
            percent(one.errors / one.trials),
            percent(one.so_far / total),
        ]
        for one in shown
    ]
    if rest := total - shown[-1].so_far:
        rows.append([f"{len(people) - len(shown)} more", str(rest), "", "", percent(1)])
    return rows
