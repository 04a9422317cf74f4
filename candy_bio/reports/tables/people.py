"""The people who cause most of the errors."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.rates import percent
from candy_bio.metrics.table import ATTACK, MATED, NON_MATED, ScoreTable
from candy_bio.reports.lines import Line
from candy_bio.reports.tables.grids import varying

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
    trials = np.zeros(len(names), np.int64)
    pairs: Counter[int] = Counter()
    for rows in table.batches():
        counted = (table.kinds[rows] == kind) & table.scored[rows]
        first, second = (side[counted].astype(np.int64) for side in (table.persons(rows) or named)[:2])
        trials += _by_person(first, second, len(names))
        wrong = (table.scores[rows][counted] >= np.float64(threshold)) != (kind == MATED)
        cells, counts = np.unique(first[wrong] * len(names) + second[wrong], return_counts=True)
        pairs.update(dict(zip(cells.tolist(), counts.tolist(), strict=True)))

    first, second = np.divmod(np.array(list(pairs), np.int64), len(names))
    counts = np.array(list(pairs.values()), np.int64)
    errors = _by_person(first, second, len(names), counts)
    order = np.lexsort((trials, -errors))
    places = np.argsort(order)
    so_far = np.bincount(np.minimum(places[first], places[second]), counts, len(names)).cumsum()
    return [
        PersonsErrors(names[person], int(errors[person]), int(trials[person]), int(so_far[place]))
        for place, person in enumerate(order[: np.count_nonzero(errors)])
    ]


def _by_person(
    first: np.ndarray, second: np.ndarray, people: int, counts: np.ndarray | None = None
) -> np.ndarray:
    """In how many of these trials each person takes part. `counts` says how often each trial occurs."""
    other = first != second
    as_first = np.bincount(first, counts, people)
    as_second = np.bincount(second[other], None if counts is None else counts[other], people)
    return (as_first + as_second).astype(np.int64)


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
