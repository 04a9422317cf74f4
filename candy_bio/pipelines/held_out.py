"""Holding people out of a fit, so that their scores can set a threshold.

A model separates its own training samples better than any others, so a threshold set on those would not carry
over to new people. This module divides a detector's training group into folds, and fuses scores out of fold.
"""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.fusion import Fusion, fit_fusion
from candy_bio.metrics.table import MATED, NON_MATED, ScoreTable
from candy_bio.metrics.table.arrays import apply, take
from candy_bio.metrics.table.selecting import random_rows

PAD_FOLDS = 10
_COSTLY_FOLDS = 3
FUSION_FOLDS = 4
"""A trial has two people, so this takes a model for each pair of folds: ten in all."""
NEVER_HELD_OUT = -1
_FITTED_ON = 2**17
"""A fusion is fitted on about this many trials of each class, drawn at random if there are more."""
_RECOMBINED = 100_000
"""The number of non-mated hands that `non_mated_tail` makes up."""
_TAIL_SHARES = [1e-5, 1e-4, 1e-3, 1e-2, 1e-1]


def presentation_folds(catalogue: pd.DataFrame, most_folds: int = PAD_FOLDS) -> NDArray[np.intp]:
    """The fold of each presentation of a PAD training group. A person's are all in one, where possible.

    Every model needs both classes. So a class that comes from one person is divided by species, or else by
    capture, and a class of one capture is `NEVER_HELD_OUT`.
    """
    is_attack = (catalogue["species"] != "").to_numpy()
    person = catalogue["person"]
    capture = catalogue["key"].astype(str).str.partition("#")[0]
    # Those who have both classes come first, so that each class is spread over the folds.
    attacked, bona_fide = person[is_attack].unique(), person[~is_attack].unique()
    people = list(dict.fromkeys([*np.intersect1d(attacked, bona_fide), *attacked, *bona_fide]))
    count = max(2, min(most_folds, len(people)))
    by_person = pd.Index(people).get_indexer(person) % count
    by_species = pd.factorize(catalogue["species"])[0] % count
    by_capture = pd.factorize(capture)[0] % count

    folds = np.full(len(catalogue), NEVER_HELD_OUT)
    for one_class in (is_attack, ~is_attack):
        for division in (by_person, by_species, by_capture):
            if len(set(division[one_class])) > 1:
                folds[one_class] = division[one_class]
                break
    return folds


def single_fold(catalogue: pd.DataFrame) -> NDArray[np.bool_]:
    """The presentations that one fit of a costly detector leaves out: those of about a third of the people.

    The last fold is the smallest, and is taken if it has each class that can be held out at all.
    """
    folds = presentation_folds(catalogue, _COSTLY_FOLDS)
    is_attack = (catalogue["species"] != "").to_numpy()
    folds_of_class = [set(folds[rows]) - {NEVER_HELD_OUT} for rows in (is_attack, ~is_attack)]
    divided_classes = [own_folds for own_folds in folds_of_class if own_folds]
    if not divided_classes:
        return np.zeros(len(catalogue), bool)
    # A class that is divided is in at least two of the three folds, so two such classes always share one.
    return folds == max(set.intersection(*divided_classes))


def fitted_fusion(scores: NDArray[np.floating], table: ScoreTable, method: str) -> Fusion:
    """A fusion of (trials, systems) scores, fitted on those trials of `table` that set a threshold."""
    rows = random_rows(table, [MATED, table.negative], _FITTED_ON)
    return fit_fusion(take(scores, rows), take(table.kinds, rows) == MATED, method)


def fused_out_of_fold(
    scores: NDArray[np.floating], table: ScoreTable, method: str
) -> tuple[Fusion, NDArray[np.float64]]:
    """A fusion fitted on all trials, and each trial's score from one fitted on neither of its people.

    Where too few people are left to fit on, the fusion is "sum", which learns no boundary to overfit.
    """
    rows = random_rows(table, [MATED, table.negative], _FITTED_ON)
    values = take(scores, rows)
    is_mated = take(table.kinds, rows) == MATED
    knows_people = table.persons(slice(0)) is not None
    if method != "sum" and knows_people:
        fusion = fit_fusion(values, is_mated, method)
        lower_folds, higher_folds = _folds_of(table, rows)

        @cache
        def fusion_without(*folds: int) -> Fusion:
            kept = ~np.isin(lower_folds, folds) & ~np.isin(higher_folds, folds)
            return fit_fusion(values[kept], is_mated[kept], method)

        def fuse_block(block: NDArray[np.floating], trials: range) -> NDArray[np.float64]:
            lower, higher = _folds_of(table, slice(trials.start, trials.stop))
            fold_pairs = lower * FUSION_FOLDS + higher  # one number for each pair of folds
            fused = np.empty(len(fold_pairs))
            for pair in np.flatnonzero(np.bincount(fold_pairs)).tolist():
                own = np.flatnonzero(fold_pairs == pair)
                held_out_fusion = fusion_without(*divmod(pair, FUSION_FOLDS))
                fused[own] = held_out_fusion(block.take(own, axis=0))
            return fused

        with suppress(InputError):  # some pair of folds leaves too few trials to fit on
            return fusion, apply(fuse_block, scores, range(len(table)))
    fusion = fit_fusion(values, is_mated, "sum")
    return fusion, fusion(scores)


def non_mated_tail(
    fusion: Fusion, scores: NDArray[np.floating], hands: ScoreTable
) -> tuple[list[float], list[float]] | None:
    """Estimate the highest scores of non-mated hands: some small shares, and the score that each reaches.

    `scores` is (trials, fingers). Hands have a third as many trials as fingers, so a threshold just above
    their best non-mated score would let in three times as many new impostors. Each finger's score is
    therefore drawn from a different trial, which makes many more non-mated hands. Returns None if `hands`
    lacks a class.
    """
    rows = random_rows(hands, [NON_MATED], _FITTED_ON)
    rows = rows[np.isfinite(take(hands.scores, rows))]
    if not rows.size or hands.missing_class():
        return None
    random = np.random.default_rng(0)
    drawn = [random.choice(finger, _RECOMBINED) for finger in take(scores, rows).T]
    recombined = fusion(np.column_stack(drawn))
    reached = np.quantile(recombined, 1 - np.array(_TAIL_SHARES))
    return _TAIL_SHARES, reached.tolist()


def _folds_of(table: ScoreTable, rows: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The lower and the higher of the folds of each trial's two people."""
    persons = table.persons(rows)
    assert persons is not None
    first, second = persons[0] % FUSION_FOLDS, persons[1] % FUSION_FOLDS
    return np.minimum(first, second), np.maximum(first, second)
