"""Failures to enrol and to acquire, counted per template and per acquisition, never per row of scores."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.labels import says_something
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.rates import ErrorCounter, Rate
from candy_bio.metrics.table import ATTACK, MATED, ScoreTable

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
    """Rows whose reference failed to enrol.

    Where the table does not say, that is a reference with no score at all, though several of its probes
    scored against others.
    """
    if table.scored.all() or table.says("symmetric"):  # where nobody enrols
        return np.zeros(len(table), dtype=bool)
    references, probes = table.identities("reference"), table.identities("probe")
    if table.role("reference_failure") or references is None or probes is None:
        return _stated(table, "reference")
    usable = (np.bincount(probes, table.scored) > 0)[probes]
    return ((np.bincount(references, table.scored) == 0) & (np.bincount(references, usable) > 1))[references]


def unacquired_rows(table: ScoreTable, unenrolled: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return _stated(table, "probe") | (~table.scored & ~unenrolled)


def one_row_each(identities: NDArray[np.integer], among: NDArray[np.bool_]) -> NDArray[np.intp]:
    """A row of `among` for each identity that is there."""
    rows = np.full(int(identities.max(initial=0)) + 1, -1)
    rows[identities[among]] = np.flatnonzero(among)
    return rows[rows >= 0]


def _rate(table: ScoreTable, side: str, failed: NDArray[np.bool_]) -> Rate | None:
    """The share of one side's bona fide samples that failed; None if they have no names."""
    if (identities := table.identities(side)) is None:
        return None
    among = table.kinds != ATTACK
    rows = one_row_each(identities, among)
    wrong = np.isin(identities[rows], identities[failed & among])
    people = table.people and table.people[rows].on_side(side)
    return ErrorCounter(np.ones(rows.size, dtype=bool), people).rate(wrong)


def failure_rates(table: ScoreTable) -> dict[str, Rate]:
    """FTE and FTA. Where probes have no names, each mated row stands for one acquisition."""
    if table.pairs and table.scored.all() and not (table.kinds == ATTACK).any():
        table = table[table.pairs.covering()]
    table = table.both_ways()
    unenrolled = unenrolled_rows(table)
    failed = unacquired_rows(table, unenrolled)
    return {
        "fte": _rate(table, "reference", unenrolled) or Rate(0, 0),
        "fta": _rate(table, "probe", failed) or ErrorCounter(table.kinds == MATED, table.people).rate(failed),
    }


def failures_by_reason(table: ScoreTable) -> list[Failure]:
    """The samples that failed, the commonest reason first."""
    if table.scored.all():
        return []
    table = table.both_ways()
    unenrolled = unenrolled_rows(table)
    found = []
    for side, failed in (("reference", unenrolled), ("probe", unacquired_rows(table, unenrolled))):
        identities, keys = table.identities(side), table.role(f"{side}_key")
        reasons = table.role(f"{side}_failure") or Labels.repeat("", len(table))
        reasons = reasons.renamed(lambda reason: reason if says_something(reason) else UNEXPLAINED)
        rows = np.flatnonzero(failed) if identities is None else one_row_each(identities, failed)
        codes = reasons.codes[rows]
        for code, count in Counter(codes.tolist()).most_common():
            example = keys.at(rows[np.argmax(codes == code)]) if keys else ""
            found.append(Failure(side, reasons.names[code], count, example))
    return found
