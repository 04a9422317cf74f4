"""Failures to enrol and to acquire, counted per template and per acquisition, never per row of scores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.labels import says_something
from candy_bio.metrics.rates import ErrorCounter, Rate
from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, ScoreTable
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.people import People
from candy_bio.metrics.table.samples import directions, numbered_samples
from candy_bio.metrics.table.selecting import unscored_rows

UNEXPLAINED = "no score"


class Failure(NamedTuple):
    side: str
    reason: str
    count: int  # type: ignore[assignment]
    example: str


class _Marks(NamedTuple):
    """The values of a column that mark a row as failed."""

    column: Labels
    marked: NDArray[np.bool_]

    def at(self, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        return self.marked[self.column[rows].codes]


def _reasons(table: ScoreTable, side: str) -> Labels:
    return table.role(f"{side}_failure") or Labels.repeat("", len(table))


def _stated(table: ScoreTable, side: str) -> _Marks:
    reasons = _reasons(table, side)
    return _Marks(reasons, np.array(list(map(says_something, reasons.names)), bool))


def unenrolled_rows(table: ScoreTable) -> NDArray[np.bool_]:
    """Rows whose reference failed to enrol. In a symmetric table nobody enrols."""
    found = np.zeros(len(table), dtype=bool)
    if not table.says("symmetric"):
        for _, rows in _failed_rows([table], "reference"):
            found[rows] = True
    return found


def _unenrolled(table: ScoreTable) -> list[_Marks]:
    """For each of a table's directions, what marks a reference that failed to enrol.

    Where the table does not say, that is a reference with no score at all, though several of its probes
    scored against others.
    """
    ways, stated = directions(table), table.role("reference_failure")
    references, probes = (None if stated else numbered_samples(ways, side) for side in ("reference", "probe"))
    if references is None or probes is None:
        return [_stated(way, "reference") for way in ways]
    enrolled, usable = (
        np.any([one.example_rows(table.scored) >= 0 for one in side], axis=0) for side in (references, probes)
    )
    chances = np.zeros(enrolled.size, np.int64)
    for rows in unscored_rows(table):
        for reference, probe in zip(references, probes, strict=True):
            np.add.at(chances, reference[rows].codes[usable[probe[rows].codes]], 1)
    return [_Marks(reference, ~enrolled & (chances > 1)) for reference in references]


def _failed_rows(ways: Sequence[ScoreTable], side: str) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Batches of the rows in which this side's sample failed, each with the number of its direction."""
    if ways[0].scored.all():
        return
    marks = ways[0].cached(_unenrolled)
    for place, unenrolled in enumerate(marks[: len(ways)]):
        stated = _stated(ways[place], "probe")
        for rows in unscored_rows(ways[0]):
            lost = unenrolled.at(rows)
            yield place, rows[lost if side == "reference" else stated.at(rows) | ~lost]


def _rate(ways: Sequence[ScoreTable], side: str) -> Rate | None:
    """The share of one side's bona fide samples that failed; None if they have no names."""
    if (samples := numbered_samples(ways, side)) is None:
        return None
    table, count = ways[0], len(samples[0].distinct)
    among, people = table.kinds != ATTACK, table.people
    present, wrong, cells = np.zeros(count, bool), np.zeros(count, bool), np.zeros(count, np.uint16)
    for own, its_side in zip(samples, (side, "probe" if side == "reference" else "reference"), strict=False):
        rows = own.example_rows(among)
        present |= rows >= 0
        if people:
            cells[rows >= 0] = people[rows[rows >= 0]].on_side(its_side).cells
    for place, rows in _failed_rows(ways, side):
        wrong[samples[place][rows[among[rows]]].codes] = True
    return ErrorCounter(present, people and People(cells, people.count, people.repeats)).rate(wrong)


def failure_rates(table: ScoreTable) -> dict[str, Rate]:
    """FTE and FTA. Where probes have no names, each mated row stands for one acquisition."""
    ways = directions(table)
    fte, fta = _rate(ways, "reference"), _rate(ways, "probe")
    if fta is None:
        failed = np.zeros(len(table), bool)
        for _, rows in _failed_rows(ways[:1], "probe"):
            failed[rows] = True
        fta = ErrorCounter(table.kinds == MATED, table.people).rate(failed)
    return {"fte": fte or Rate(0, 0), "fta": fta}


def unscored_counts(table: ScoreTable) -> dict[str, int]:
    """The number of rows with no score in each class of a matcher's table."""
    counts = np.zeros(3, np.int64)
    for rows in unscored_rows(table):
        counts += np.bincount(table.kinds[rows], minlength=3)
    return {name.replace("-", "_"): int(counts[kind]) for kind, name in KIND_NAMES["verification"].items()}


def failures_by_reason(table: ScoreTable) -> list[Failure]:
    """The samples that failed, the commonest reason first. In a symmetric table each counts as a probe."""
    if table.scored.all():
        return []
    ways, found = directions(table), []
    for side in ("reference", "probe") if len(ways) == 1 else ("probe",):
        samples, failures = numbered_samples(ways, side), dict[int, tuple[str, ScoreTable, int]]()
        for place, rows in _failed_rows(ways, side):
            numbers, firsts = np.unique(samples[place][rows].codes if samples else rows, return_index=True)
            reasons = _reasons(ways[place], side)[rows[firsts]]
            for sample, code, row in zip(
                numbers.tolist(), reasons.codes.tolist(), rows[firsts].tolist(), strict=True
            ):
                if sample not in failures:
                    reason = reasons.names[code]
                    failures[sample] = reason if says_something(reason) else UNEXPLAINED, ways[place], row
        examples = {reason: (way, row) for reason, way, row in reversed(failures.values())}
        for reason, count in Counter(reason for reason, _, _ in failures.values()).most_common():
            way, row = examples[reason]
            found.append(
                Failure(side, reason, count, keys.at(row) if (keys := way.role(f"{side}_key")) else "")
            )
    return found
