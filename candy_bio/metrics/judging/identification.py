"""One-to-many search. A candidate is a subject, at its best template, and a tie goes against the mate."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.judging.searches import search
from candy_bio.metrics.rates import ErrorCounter, Estimate, Rate
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.classes import Classes, Curve

if TYPE_CHECKING:
    import pandas as pd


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
