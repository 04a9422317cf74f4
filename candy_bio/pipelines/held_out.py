"""Scores for setting a threshold that come from models which never saw the people scored.

A model separates its own training samples better than any others, so a threshold set on those would not carry
over to new people.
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
    held_out = np.zeros(len(catalogue), bool)
    classes = [set(folds[rows]) - {NEVER_HELD_OUT} for rows in (is_attack, ~is_attack)]
    # Two or more of three folds have each class, so the two classes always share one.
    if can_be_held_out := [own_folds for own_folds in classes if own_folds]:
        held_out = folds == max(set.intersection(*can_be_held_out))
    return held_out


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
    values, mated = take(scores, rows), take(table.kinds, rows) == MATED
    if method != "sum" and table.persons(slice(0)) is not None:
        fusion, (low, high) = fit_fusion(values, mated, method), _folds_of(table, rows)

        @cache
        def fitted_without(first: int, second: int) -> Fusion:
            others = (low != first) & (low != second) & (high != first) & (high != second)
            return fit_fusion(values[others], mated[others], method)

        def fused(parts: NDArray[np.floating], trials: range) -> NDArray[np.float64]:
            first, second = _folds_of(table, slice(trials.start, trials.stop))
            both, found = first * FUSION_FOLDS + second, np.empty(first.size)
            for pair in np.flatnonzero(np.bincount(both)).tolist():
                own = np.flatnonzero(both == pair)
                found[own] = fitted_without(*divmod(pair, FUSION_FOLDS))(parts.take(own, axis=0))
            return found

        with suppress(InputError):
            return fusion, apply(fused, scores, range(len(table)))
    fusion = fit_fusion(values, mated, "sum")
    return fusion, fusion(scores)


def non_mated_tail(
    fusion: Fusion, scores: NDArray[np.floating], hands: ScoreTable
) -> tuple[list[float], list[float]] | None:
    """Small shares of non-mated hands, and the fused score that each share reaches.

    Hands have a third of the fingers' trials, so a threshold just above their best non-mated score lets in
    three times as many new impostors. Each finger's (trials, parts) scores are therefore drawn apart, and
    combined into many more non-mated hands.
    """
    rows, rng = random_rows(hands, [NON_MATED], _FITTED_ON), np.random.default_rng(0)
    if not (rows := rows[np.isfinite(take(hands.scores, rows))]).size or hands.missing_class():
        return None
    fingers = take(scores, rows).T
    recombined = fusion(np.column_stack([rng.choice(finger, _RECOMBINED) for finger in fingers]))
    reached = np.quantile(recombined, 1 - np.array(_TAIL_SHARES))
    return _TAIL_SHARES, reached.tolist()


def _folds_of(table: ScoreTable, rows: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """The lower and the higher of the folds of each trial's two people."""
    first, second = (people % FUSION_FOLDS for people in (table.persons(rows) or ())[:2])
    return np.minimum(first, second), np.maximum(first, second)
