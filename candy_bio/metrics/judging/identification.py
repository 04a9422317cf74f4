"""One-to-many search. A candidate is a subject, at its best template, and a tie goes against the mate."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.curves import Classes, Curve
from candy_bio.metrics.judging.failures import one_row_each
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.judging.pooling import PART
from candy_bio.metrics.labels import same_names
from candy_bio.metrics.rates import ErrorCounter, Estimate, Rate
from candy_bio.metrics.table import ATTACK, MATED, ScoreTable

if TYPE_CHECKING:
    import pandas as pd


class Searches(NamedTuple):
    """An entry for each bona fide probe."""

    mated: NDArray[np.bool_]
    """Whether its subject is enrolled."""
    ranks: NDArray[np.float64]
    """Of its mate, from 1; infinite if the mate has no score."""
    mate_scores: NDArray[np.float64]
    top_scores: NDArray[np.float64]
    gallery: int
    probes: ScoreTable
    """A row for each, which names only its person."""


def search(table: ScoreTable) -> Searches:
    all_against_all, repeats = table.self_comparisons or table.says("symmetric"), table.repeats
    table = table[table.kinds != ATTACK].both_ways()
    probes, subjects = table.identities("probe"), table.role("reference_subject")
    if probes is None or subjects is None:
        raise InputError(
            f"{table.name}: identification needs each row's probe_template_id and bio_ref_subject_id"
        )
    rows, columns = (np.cumsum(np.bincount(codes) > 0)[codes] - 1 for codes in (probes, subjects.codes))
    shape = (int(rows.max()) + 1, int(columns.max()) + 1)
    cells = rows * shape[1] + columns
    each_probe = one_row_each(rows, np.ones(len(table), dtype=bool))
    galleries = _gallery_sizes(table, columns)[each_probe]
    lacking = int(galleries.sum()) - len(table)
    if lacking <= shape[0]:
        lacking = int(galleries.sum()) - int(np.count_nonzero(np.bincount(cells)))
    # Among all pairs, a subject's only sample has no mate left to be compared with.
    if lacking > (shape[0] - np.unique(rows[table.kinds == MATED]).size if all_against_all else 0):
        raise InputError(
            f"{table.name}: identification needs each of the {shape[0]} probes compared with all "
            f"{galleries.max()} enrolled subjects; run with --impostors all"
        )
    best = np.full(shape, np.nan)
    np.fmax.at(best.ravel(), cells, table.scores)
    mates = np.full(shape[0], -1)
    mates[rows[table.kinds == MATED]] = columns[table.kinds == MATED]
    mate_scores = np.where(mates >= 0, best[np.arange(shape[0]), mates], np.nan)
    ranks = np.where(np.isnan(mate_scores), np.inf, (best >= mate_scores[:, None]).sum(axis=1))
    person = {"probe_person": names[each_probe]} if (names := table.role("probe_person")) else {}
    searchers = ScoreTable(
        table.task, mate_scores, np.full(shape[0], MATED, np.int8), person, repeats=repeats
    )
    return Searches(
        mates >= 0, ranks, mate_scores, np.fmax.reduce(best, axis=1), int(galleries.max()), searchers
    )


def _gallery_sizes(table: ScoreTable, subjects: NDArray[np.integer]) -> NDArray[np.integer]:
    """How many subjects each row's probe searches: those of its fold, and a finger perhaps only namesakes."""
    fingers, theirs = (table.columns.get(f"{side}_finger") for side in ("probe", "bio_ref"))
    apart = [
        table.columns.get(PART),
        fingers if fingers and theirs and same_names(fingers, theirs).all() else None,
    ]
    if not any(apart):
        return np.broadcast_to(subjects.max() + 1, len(table))
    galleries = np.zeros(len(table), np.int64)
    for labels in filter(None, apart):
        galleries = galleries * len(labels.distinct) + labels.codes
    enrolled = np.zeros((galleries.max() + 1, subjects.max() + 1), bool)
    enrolled[galleries, subjects] = True
    return enrolled.sum(axis=1)[galleries]


def _complement(misses: Rate) -> Estimate | None:
    if misses.rate is None or misses.interval is None:
        return None
    return Estimate(1 - misses.rate, (1 - misses.interval[1], 1 - misses.interval[0]))


def identification_figures(table: "ScoreTable | pd.DataFrame", *, threshold: float, rank: int = 1) -> Figures:
    """Misses within `rank` at any score; FNIR, which adds the threshold; and FPIR of unenrolled probes.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        Every probe against every enrolled subject.
    threshold : float
        A candidate at or above it is accepted.
    rank : int
        From 1.
    """
    if rank < 1:
        raise InputError(f"rank {rank} does not exist; the best candidate has rank 1")
    found = search(ScoreTable.of(table))
    mated = ErrorCounter(found.mated, found.probes.people)
    misses = mated.rate(found.ranks > rank)
    return {
        "rank": rank,
        "gallery": found.gallery,
        "identification_rate": _complement(misses),
        "misses": misses,
        "fnir": mated.rate((found.ranks > rank) | ~(found.mate_scores >= threshold)),
        "fpir": ErrorCounter(~found.mated, found.probes.people).rate(found.top_scores >= threshold),
    }


def open_set_curve(table: "ScoreTable | pd.DataFrame", *, rank: int = 1) -> Curve:
    """Every corner of the trade-off between FPIR and FNIR.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        Every probe against every enrolled subject. Some probes' subjects are not enrolled.
    rank : int
        A mate beyond it is missed at any threshold.

    Returns
    -------
    Curve
        Its `fmr` is FPIR, and its `fnmr` FNIR.
    """
    classes = search_classes(ScoreTable.of(table), rank)
    (fpir, fnir), (most, least) = classes.curve(), classes.rates(-np.finfo(float).max)
    return Curve(np.minimum(fpir, most), np.maximum(fnir, least))


def search_classes(table: ScoreTable, rank: int) -> Classes:
    """The scores that decide mated and non-mated searches; -inf where no threshold gives a candidate."""
    found = search(table)
    if found.mated.all() or not found.mated.any():
        raise InputError(
            f"{table.name}: FNIR against FPIR needs probes whose subject is enrolled and probes whose "
            "subject is not; make the protocol with --unenrolled"
        )
    mates = np.where(found.ranks <= rank, found.mate_scores, -np.inf)
    return Classes(mates[found.mated], np.fmax(found.top_scores[~found.mated], -np.inf))


def cmc_curve(table: "ScoreTable | pd.DataFrame") -> NDArray[np.float64]:
    """The share of mated searches whose mate is within rank 1, 2, ... up to the gallery's size.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        Every probe against every enrolled subject.

    Returns
    -------
    (subjects,) array of float
    """
    table = ScoreTable.of(table)
    found = search(table)
    if not found.mated.any():
        raise InputError(f"{table.name}: no probe has its subject among the references")
    ranks = np.sort(found.ranks[found.mated])
    return np.searchsorted(ranks, np.arange(1, found.gallery + 1), side="right") / ranks.size
