"""Score normalisation by a cohort: Z-norm and T-norm.

Some references and probes score high against everyone. A cohort is a set of other people, whose scores
against a sample show how high that sample scores by chance. A normalised score is the number of standard
deviations by which a score exceeds the mean of those cohort scores.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.metrics.table import MATED, ScoreTable
from candy_bio.metrics.table.arrays import safely_finite
from candy_bio.metrics.table.labels import shared_codes

if TYPE_CHECKING:
    import pandas as pd


def z_norm(table: "ScoreTable | pd.DataFrame", cohort: "ScoreTable | pd.DataFrame") -> ScoreTable:
    """Return the table with each reference's scores standardised by its scores against a cohort (Z-norm).

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        The scores to normalise.
    cohort : ScoreTable or pandas.DataFrame
        The scores of the same references against other people's probes.
    """
    return _standardise(ScoreTable.of(table), ScoreTable.of(cohort, "the cohort"), "reference", "probe")


def t_norm(table: "ScoreTable | pd.DataFrame", cohort: "ScoreTable | pd.DataFrame") -> ScoreTable:
    """Return the table with each probe's scores standardised by its scores against a cohort (T-norm).

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        The scores to normalise.
    cohort : ScoreTable or pandas.DataFrame
        The scores of the same probes against other people's references.
    """
    return _standardise(ScoreTable.of(table), ScoreTable.of(cohort, "the cohort"), "probe", "reference")


def _standardise(table: ScoreTable, cohort: ScoreTable, side: str, other_side: str) -> ScoreTable:
    """Return the table with the scores of each sample on `side` standardised by its cohort scores."""
    samples, cohort_samples = table.role(side), cohort.role(side)
    if samples is None or cohort_samples is None:
        unnamed = table if samples is None else cohort
        raise InputError(f"{unnamed.name} does not name each row's {side}, which this normalisation needs")
    _require_other_people(table, cohort, other_side)
    (codes, cohort_codes), names = shared_codes([samples, cohort_samples])

    usable = safely_finite(cohort.scores) & (cohort.kinds != MATED)
    if side == "reference":
        # Attacks say nothing about a reference's impostors. An attack probe does need its own T-norm scores.
        usable &= cohort.kinds == cohort.negative
    means, deviations = _means_and_deviations(cohort.scores[usable], cohort_codes[usable], len(names))

    lacks_a_cohort = np.isnan(deviations[codes]) & table.scored
    if lacks_a_cohort.any():
        name = names[codes[lacks_a_cohort.argmax()]]
        raise InputError(
            f"{cohort.name} needs at least two different non-mated scores for {side} {excerpt(name)}"
        )
    return replace(table, scores=(table.scores - means[codes]) / deviations[codes], distance=False)


def _require_other_people(table: ScoreTable, cohort: ScoreTable, side: str) -> None:
    """Refuse a cohort that has one of the table's own people on this side of its trials."""
    evaluated, in_cohort = table.role(f"{side}_person"), cohort.role(f"{side}_person")
    if not (evaluated and in_cohort):
        return
    if shared := evaluated.present().keys() & in_cohort.present().keys():
        raise InputError(
            f"{excerpt(min(shared))} is a {side} in both {table.name} and {cohort.name}; "
            "a cohort must be other people"
        )


def _means_and_deviations(
    scores: NDArray[np.floating], samples: NDArray[np.integer], count: int
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return the mean and the standard deviation of the scores of each of `count` samples.

    `samples` has the number of each score's sample. The deviation is NaN where the scores do not vary.
    """
    sizes = np.bincount(samples, minlength=count)
    means = np.bincount(samples, scores, count) / np.maximum(sizes, 1)
    squares = np.bincount(samples, (scores - means[samples]) ** 2, count)
    deviations = np.sqrt(squares / np.maximum(sizes - 1, 1))
    deviations[deviations <= 1e-12 * np.abs(means)] = np.nan
    return means, deviations
