"""Failures to enrol (FTE) and failures to acquire (FTA).

Conventions
-----------
A failure belongs to a sample, and is counted once however many rows the sample has. `side` says which sample
of a row is meant: "reference" or "probe".

A row with no score is blamed on its reference if that failed to enrol, and otherwise on its probe. It is
blamed on both if the table also gives a reason for the probe.

A symmetric table holds each pair of samples once, so each sample is both a probe and a reference. It is read
in both of its *directions*: as it is, and with its sides swapped. Any other table has one direction.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.labels import says_something
from candy_bio.metrics.rates import ErrorCounter, Rate
from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, NON_MATED, ScoreTable
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.people import People
from candy_bio.metrics.table.samples import directions, numbered_samples
from candy_bio.metrics.table.selecting import unscored_rows

UNEXPLAINED = "no score"


class Failure(NamedTuple):
    """The samples on one side that failed for one reason, with the key of one of them as an example."""

    side: str
    reason: str
    count: int  # type: ignore[assignment]
    example: str


class _FailedValues(NamedTuple):
    """A column, and for each of its values whether a row with that value has failed."""

    column: Labels
    has_failed: NDArray[np.bool_]

    def at(self, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Return whether each of these rows has failed."""
        return self.has_failed[self.column[rows].codes]


def failure_rates(table: ScoreTable) -> dict[str, Rate]:
    """Return the rates "fte" and "fta". If the probes have no names, each mated row counts as one probe."""
    views = directions(table)
    fte = _share_of_failed_samples(views, "reference")
    fta = _share_of_failed_samples(views, "probe")
    if fta is None:
        failed = np.zeros(len(table), bool)
        for _, rows in _failed_rows([table], "probe"):
            failed[rows] = True
        fta = ErrorCounter(table.kinds == MATED, table.people).rate(failed)
    return {"fte": fte or Rate(0, 0), "fta": fta}


def unenrolled_rows(table: ScoreTable) -> NDArray[np.bool_]:
    """Return the rows whose reference failed to enrol. In a symmetric table nobody enrols, so none does."""
    unenrolled = np.zeros(len(table), dtype=bool)
    if not table.says("symmetric"):
        for _, rows in _failed_rows([table], "reference"):
            unenrolled[rows] = True
    return unenrolled


def unscored_counts(table: ScoreTable) -> dict[str, int]:
    """Return the number of rows with no score in each class of a matcher's table."""
    counts = np.zeros(3, np.int64)
    for rows in unscored_rows(table):
        counts += np.bincount(table.kinds[rows], minlength=3)
    return {name.replace("-", "_"): int(counts[kind]) for kind, name in KIND_NAMES["verification"].items()}


def unscored_trials(table: ScoreTable, *, attacks: bool = False) -> Rate:
    """Return the share of a table's trials that have no score.

    A matcher's attacks are few beside its other trials, so they are counted apart, with `attacks`. A
    detector's attacks are among its trials.
    """
    rows = table.rows_of(ATTACK) if table.task == "verification" else np.zeros(len(table), bool)
    if not attacks:
        np.logical_not(rows, out=rows)
    trials = int(np.count_nonzero(rows))
    rows &= table.scored
    return Rate(trials - int(np.count_nonzero(rows)), trials)


def count_failed_comparisons(table: ScoreTable) -> int:
    """Return how many comparisons have no score although neither sample failed whole. Attacks do not count.

    FTA describes these badly. It counts the whole probe for one of them, and with no probe names it does not
    see a non-mated one at all.
    """
    if table.task != "verification" or table.scored.all():
        return 0
    views = directions(table)
    probes = numbered_samples(views, "probe")
    is_failed_comparison = np.zeros(len(table), bool)
    if probes is None:
        for _, rows in _failed_rows(views, "probe"):
            is_failed_comparison[rows] = table.kinds[rows] == NON_MATED
    else:
        probe_has_score = _has_a_score(probes, table)
        for direction, rows in _failed_rows(views, "probe"):
            is_failed_comparison[rows[probe_has_score[probes[direction][rows].codes]]] = True
    return int(np.count_nonzero(is_failed_comparison & ~table.rows_of(ATTACK)))


def failures_by_reason(table: ScoreTable) -> list[Failure]:
    """Return the failed references, probes and attacks on a matcher, each with the commonest reason first.

    In a symmetric table, every sample counts as a probe.
    """
    if table.scored.all():
        return []
    views = directions(table)
    sides = ("reference", "probe", "attack") if len(views) == 1 else ("probe",)
    failures = []
    for side in sides:
        counts: Counter[str] = Counter()
        examples = {}
        for reason, view, row in _failed_samples(views, side):
            counts[reason] += 1
            if reason not in examples:
                keys = view.role("reference_key" if side == "reference" else "probe_key")
                examples[reason] = keys.at(row) if keys else ""
        failures += [Failure(side, reason, count, examples[reason]) for reason, count in counts.most_common()]
    return failures


def _failed_samples(views: Sequence[ScoreTable], side: str) -> Iterator[tuple[str, ScoreTable, int]]:
    """Yield each failed sample once: its reason, and the direction and the row in which it first appears."""
    wants_attacks = side == "attack"
    side = "probe" if wants_attacks else side
    samples = None if wants_attacks else numbered_samples(views, side)
    seen = set()
    for direction, rows in _failed_rows(views, side):
        if side == "probe":
            is_attack_on_matcher = (views[0].kinds[rows] == ATTACK) & (views[0].task == "verification")
            rows = rows[is_attack_on_matcher == wants_attacks]
        # An attack, or a sample that has no name, is known only by its row.
        sample_of_row = samples[direction][rows].codes if samples else rows
        numbers, first_places = np.unique(sample_of_row, return_index=True)
        first_rows = rows[first_places]
        reasons = _reasons(views[direction], side)[first_rows]
        for number, code, row in zip(numbers.tolist(), reasons.codes, first_rows.tolist(), strict=True):
            if number not in seen:
                seen.add(number)
                reason = reasons.names[code]
                yield reason if says_something(reason) else UNEXPLAINED, views[direction], row


def _share_of_failed_samples(views: Sequence[ScoreTable], side: str) -> Rate | None:
    """Return the share of one side's bona fide samples that failed, or None if the samples have no names."""
    samples = numbered_samples(views, side)
    if samples is None:
        return None
    table = views[0]
    bona_fide_rows = table.kinds != ATTACK
    sample_count = len(samples[0].distinct)

    is_bona_fide = np.zeros(sample_count, bool)
    person_cells = np.zeros(sample_count, np.uint16)
    opposite_side = "probe" if side == "reference" else "reference"
    # In the second direction, these samples stand on the opposite side of the table's own rows.
    for column, side_in_table in zip(samples, (side, opposite_side), strict=False):
        example_rows = column.example_rows(bona_fide_rows)
        has_row = example_rows >= 0
        is_bona_fide |= has_row
        if table.people:
            person_cells[has_row] = table.people[example_rows[has_row]].on_side(side_in_table).cells

    has_failed = np.zeros(sample_count, bool)
    for direction, rows in _failed_rows(views, side):
        has_failed[samples[direction][rows[bona_fide_rows[rows]]].codes] = True

    people = People(person_cells, table.people.count, table.people.repeats) if table.people else None
    return ErrorCounter(is_bona_fide, people).rate(has_failed)


def _failed_rows(views: Sequence[ScoreTable], side: str) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Yield batches of the rows in which this side's sample failed, each with its direction's number."""
    table = views[0]
    if table.scored.all():
        return
    failed_references = table.cached(_failed_references)
    for direction, view in enumerate(views):
        failed_probes = _stated_failures(view, "probe")
        for rows in unscored_rows(table):
            reference_failed = failed_references[direction].at(rows)
            if side == "reference":
                yield direction, rows[reference_failed]
            else:
                yield direction, rows[failed_probes.at(rows) | ~reference_failed]


def _failed_references(table: ScoreTable) -> list[_FailedValues]:
    """Return the references that failed to enrol, for each direction of the table.

    If the table gives no reasons, they are the references that have no score at all, although at least two
    of their probes have scores against others.
    """
    views = directions(table)
    references = probes = None
    if not table.role("reference_failure"):
        references, probes = numbered_samples(views, "reference"), numbered_samples(views, "probe")
    if references is None or probes is None:
        return [_stated_failures(view, "reference") for view in views]

    reference_has_score, probe_has_score = _has_a_score(references, table), _has_a_score(probes, table)
    good_probes_missed = np.zeros(reference_has_score.size, np.int64)
    for rows in unscored_rows(table):
        for reference_column, probe_column in zip(references, probes, strict=True):
            probe_is_good = probe_has_score[probe_column[rows].codes]
            np.add.at(good_probes_missed, reference_column[rows].codes[probe_is_good], 1)
    has_failed = ~reference_has_score & (good_probes_missed > 1)
    return [_FailedValues(column, has_failed) for column in references]


def _has_a_score(samples: Sequence[Labels], table: ScoreTable) -> NDArray[np.bool_]:
    """Return whether each numbered sample has any score. `samples` has a column for each direction."""
    return np.any([column.example_rows(table.scored) >= 0 for column in samples], axis=0)


def _stated_failures(table: ScoreTable, side: str) -> _FailedValues:
    """Return the failures for which the table gives a reason."""
    reasons = _reasons(table, side)
    return _FailedValues(reasons, np.array([says_something(reason) for reason in reasons.names], bool))


def _reasons(table: ScoreTable, side: str) -> Labels:
    """Return each row's reason for a failure on this side. It is empty text if the table gives none."""
    return table.role(f"{side}_failure") or Labels.repeat("", len(table))
