"""Failures to enrol and to acquire, counted per template and per acquisition, never per row of scores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.labels import says_something
from candy_bio.metrics.blocks import blocks
from candy_bio.metrics.intervals import People
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.rates import ErrorCounter, Rate
from candy_bio.metrics.table import ATTACK, MATED, ScoreTable
from candy_bio.metrics.table.samples import directions, numbered_samples

UNEXPLAINED = "no score"


class Failure(NamedTuple):
    side: str
    reason: str
    count: int  # type: ignore[assignment]
    example: str


def _stated(table: ScoreTable, side: str) -> NDArray[np.bool_]:
    reasons = table.role(f"{side}_failure")
    return (
        np.zeros(len(table), dtype=bool) if reasons is None else reasons.where(says_something) & ~table.scored
    )


def unenrolled_rows(table: ScoreTable) -> NDArray[np.bool_]:
    """Rows whose reference failed to enrol. In a symmetric table nobody enrols."""
    if table.scored.all() or table.says("symmetric"):
        return np.zeros(len(table), dtype=bool)
    return next(_unenrolled([table]))


def _unenrolled(ways: Sequence[ScoreTable]) -> Iterator[NDArray[np.bool_]]:
    """For each of a table's directions, the rows whose reference failed to enrol.

    Where the table does not say, that is a reference with no score at all, though several of its probes
    scored against others.
    """
    scored, stated = ways[0].scored, ways[0].role("reference_failure")
    references, probes = (None if stated else numbered_samples(ways, side) for side in ("reference", "probe"))
    if references is None or probes is None:
        return (_stated(way, "reference") for way in ways)
    enrolled, usable = (
        np.any([one.example_rows(scored) >= 0 for one in side], axis=0) for side in (references, probes)
    )
    chances = np.zeros(enrolled.size, np.int64)
    for reference, probe in zip(references, probes, strict=True):
        for rows in blocks(scored.size):
            lost = ~scored[rows]
            np.add.at(chances, reference[rows].codes[lost][usable[probe[rows].codes[lost]]], 1)
    return (reference.per_row(~enrolled & (chances > 1)) for reference in references)


def _failed_rows(ways: Sequence[ScoreTable], side: str) -> Iterator[NDArray[np.bool_]]:
    """For each direction, the rows in which this side's sample failed."""
    for way, unenrolled in zip(ways, _unenrolled(ways), strict=True):
        yield unenrolled if side == "reference" else _stated(way, "probe") | ~(ways[0].scored | unenrolled)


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
    if not table.scored.all():
        for own, failed in zip(samples, _failed_rows(ways, side), strict=True):
            wrong |= own.example_rows(failed & among) >= 0
    return ErrorCounter(present, people and People(cells, people.count, people.repeats)).rate(wrong)


def failure_rates(table: ScoreTable) -> dict[str, Rate]:
    """FTE and FTA. Where probes have no names, each mated row stands for one acquisition."""
    ways = directions(table)
    fte, fta = _rate(ways, "reference"), _rate(ways, "probe")
    if fta is None:
        fta = ErrorCounter(table.kinds == MATED, table.people).rate(next(_failed_rows(ways, "probe")))
    return {"fte": fte or Rate(0, 0), "fta": fta}


def failures_by_reason(table: ScoreTable) -> list[Failure]:
    """The samples that failed, the commonest reason first."""
    if table.scored.all():
        return []
    ways, found = directions(table), []
    for side in ("reference", "probe"):
        samples, failures = numbered_samples(ways, side), dict[int, tuple[str, ScoreTable, int]]()
        for place, (way, failed) in enumerate(zip(ways, _failed_rows(ways, side), strict=True)):
            rows = samples[place].example_rows(failed) if samples else np.flatnonzero(failed)
            which = np.flatnonzero(rows >= 0)
            reasons = (way.role(f"{side}_failure") or Labels.repeat("", len(way)))[rows[which]]
            reasons = reasons.renamed(lambda reason: reason if says_something(reason) else UNEXPLAINED)
            for sample, code in zip(which.tolist(), reasons.codes.tolist(), strict=True):
                failures.setdefault(sample, (reasons.names[code], way, rows[sample]))
        examples = {reason: (way, row) for reason, way, row in reversed(failures.values())}
        for reason, count in Counter(reason for reason, _, _ in failures.values()).most_common():
            way, row = examples[reason]
            found.append(
                Failure(side, reason, count, keys.at(row) if (keys := way.role(f"{side}_key")) else "")
            )
    return found
