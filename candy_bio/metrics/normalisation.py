"""Z- and T-norm: scores in standard deviations above what impostors from a cohort get."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.metrics.table import MATED, ScoreTable
from candy_bio.metrics.table.arrays import safely_finite
from candy_bio.metrics.table.labels import shared_codes

if TYPE_CHECKING:
    import pandas as pd


def z_norm(table: "ScoreTable | pd.DataFrame", cohort: "ScoreTable | pd.DataFrame") -> ScoreTable:
    """Standardise per reference. `cohort` compares the same references with other people's probes.

    Parameters
    ----------
    table, cohort : ScoreTable or pandas.DataFrame
    """
    return _standardise(ScoreTable.of(table), ScoreTable.of(cohort, "the cohort"), "reference", "probe")


def t_norm(table: "ScoreTable | pd.DataFrame", cohort: "ScoreTable | pd.DataFrame") -> ScoreTable:
    """Standardise per probe. `cohort` compares the same probes with other people's references.

    Parameters
    ----------
    table, cohort : ScoreTable or pandas.DataFrame
    """
    return _standardise(ScoreTable.of(table), ScoreTable.of(cohort, "the cohort"), "probe", "reference")


def _standardise(table: ScoreTable, cohort: ScoreTable, side: str, other: str) -> ScoreTable:
    labels, cohort_labels = table.role(side), cohort.role(side)
    if labels is None or cohort_labels is None:
        raise InputError(f"{(cohort if labels else table).name} does not name each row's {side}")
    judged, strangers = table.role(f"{other}_person"), cohort.role(f"{other}_person")
    if judged and strangers and (shared := sorted(judged.present().keys() & strangers.present().keys())):
        raise InputError(
            f"{excerpt(shared[0])} is a {other} in both {table.name} and {cohort.name}; "
            "a cohort must be other people"
        )
    (codes, cohort_codes), names = shared_codes([labels, cohort_labels])
    usable = safely_finite(cohort.scores) & (cohort.kinds != MATED)
    if side == "reference":  # an attack is no impostor, but an attack probe has T-norm scores
        usable &= cohort.kinds == cohort.negative
    owners, scores = cohort_codes[usable], cohort.scores[usable]
    counts = np.bincount(owners, minlength=len(names))
    mean = np.bincount(owners, scores, len(names)) / np.maximum(counts, 1)
    squares = np.bincount(owners, (scores - mean[owners]) ** 2, len(names))
    spread = np.sqrt(squares / np.maximum(counts - 1, 1))
    spread[spread <= 1e-12 * np.abs(mean)] = np.nan
    if (lacking := np.isnan(spread[codes]) & table.scored).any():
        name = names[codes[lacking.argmax()]]
        raise InputError(
            f"{cohort.name} needs at least two different non-mated scores for {side} {excerpt(name)}"
        )
    return replace(table, scores=(table.scores - mean[codes]) / spread[codes], distance=False)
