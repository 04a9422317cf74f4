"""Failures to enrol and to acquire, counted per template and per acquisition, never per row of scores."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.labels import Labels
from candy_bio.metrics.rates import Rate, Trials
from candy_bio.metrics.table import ATTACK, MATED, ScoreTable
from candy_bio.metrics.words import says_something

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
    references, probes = table.identities("reference"), table.identities("probe")
    if table.role("reference_failure") or references is None or probes is None or table.scored.all():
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


def _rate(table: ScoreTable, side: str, identities: NDArray[np.integer], failed: NDArray[np.bool_]) -> Rate:
    among = table.kinds != ATTACK
    rows = one_row_each(identities, among)
    if not (failed & among).any():
        return Rate(0, rows.size)
    wrong = np.isin(identities[rows], identities[failed & among])
    people = table.people(side)
    return Trials(np.ones(rows.size, dtype=bool), people and people[rows]).rate(wrong)


def failure_to_enrol(table: ScoreTable, unenrolled: NDArray[np.bool_]) -> Rate:
    references = table.identities("reference")
    return Rate(0, 0) if references is None else _rate(table, "reference", references, unenrolled)


def failure_to_acquire(table: ScoreTable, unenrolled: NDArray[np.bool_]) -> Rate:
    """Among bona fide probes. Where probes have no names, each mated row stands for one acquisition."""
    probes, failed = table.identities("probe"), unacquired_rows(table, unenrolled)
    if probes is None:
        return Trials(table.kinds == MATED, table.people("probe")).rate(failed)
    return _rate(table, "probe", probes, failed)


def failures_by_reason(table: ScoreTable) -> list[Failure]:
    """The samples that failed, the commonest reason first."""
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
