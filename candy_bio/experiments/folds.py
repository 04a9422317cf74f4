"""Scores for setting a threshold that come from models which never saw the people scored.

A model separates its own training samples better than any others, so a threshold set on those would not carry
over to new people.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.fusion import Fusion, fit_fusion
from candy_bio.metrics.table import MATED, NON_MATED, ScoreTable

PAD_FOLDS = 10
FUSION_FOLDS = 4
"""A trial has two people, so this takes a model for each pair of folds: ten in all."""
NEVER_HELD_OUT = -1
_RECOMBINED = 100_000
_TAIL_SHARES = [1e-5, 1e-4, 1e-3, 1e-2, 1e-1]


def presentation_folds(catalogue: pd.DataFrame) -> NDArray[np.intp]:
    """The fold of each presentation of a PAD training group. A person's are all in one, where possible.

    Every model needs both classes. So a class that comes from one person is dealt by species, or else by
    capture, and a class of one capture is `NEVER_HELD_OUT`.
    """
    attack = (catalogue["species"] != "").to_numpy()
    person, capture = catalogue["person"], catalogue["key"].astype(str).str.partition("#")[0]
    # Those who have both classes come first, so that each class is spread over the folds.
    targets, others = person[attack].unique(), person[~attack].unique()
    people = list(dict.fromkeys([*np.intersect1d(targets, others), *targets, *others]))
    count = max(2, min(PAD_FOLDS, len(people)))
    by_person = pd.Index(people).get_indexer(person) % count
    dealings = [by_person, *(pd.factorize(column)[0] % count for column in (catalogue["species"], capture))]
    folds = np.full(len(catalogue), NEVER_HELD_OUT)
    for rows in (attack, ~attack):
        folds[rows] = next((one[rows] for one in dealings if len(set(one[rows])) > 1), NEVER_HELD_OUT)
    return folds


def fitted_fusion(scores: NDArray[np.floating], table: ScoreTable, method: str) -> Fusion:
    """A fusion of (trials, systems) scores, fitted on those trials of `table` that set a threshold."""
    return _fit(scores, table, np.ones(len(table), bool), method)


def fused_out_of_fold(
    scores: NDArray[np.floating], table: ScoreTable, method: str
) -> tuple[Fusion, NDArray[np.float64]]:
    """A fusion fitted on all trials, and each trial's score from one fitted on neither of its people.

    Where too few people are left to fit on, the fusion is "sum", which learns no boundary to overfit.
    """
    if method != "sum" and (persons := table.persons()) is not None:
        people = np.unique(np.concatenate(persons[:2]), return_inverse=True)[1].reshape(2, -1)
        low, high = np.sort(people % FUSION_FOLDS, axis=0)
        fused = np.full(len(table), np.nan)
        try:
            for pair in np.unique(low * FUSION_FOLDS + high):
                held_out: Sequence[int] = divmod(pair, FUSION_FOLDS)
                others = ~np.isin(low, held_out) & ~np.isin(high, held_out)
                rows = (low == held_out[0]) & (high == held_out[1])
                fused[rows] = _fit(scores, table, others, method)(scores[rows])
        except InputError:
            fitted_fusion(scores, table, method)  # raises if the fault is not the folds'
        else:
            return fitted_fusion(scores, table, method), fused
    fusion = fitted_fusion(scores, table, "sum")
    return fusion, fusion(scores)


def stranger_tail(fusion: Fusion, scores: NDArray[np.floating], hands: ScoreTable) -> dict[str, Any]:
    """The fused scores that given shares of strangers would reach, further out than dev's trials can show.

    Hands have a third of the fingers' trials, so a threshold above dev's best stranger lets in three times as
    many new ones. Each finger's (trials, parts) scores are therefore drawn apart, into many more strangers.
    """
    rows, rng = (hands.kinds == NON_MATED) & np.isfinite(hands.scores), np.random.default_rng(0)
    if not rows.any():
        return {}
    recombined = fusion(np.column_stack([rng.choice(finger, _RECOMBINED) for finger in scores[rows].T]))
    reached = np.quantile(recombined, 1 - np.array(_TAIL_SHARES))
    return {"best": float(hands.scores[rows].max()), "shares": _TAIL_SHARES, "scores": reached.tolist()}


def _fit(scores: NDArray[np.floating], table: ScoreTable, rows: NDArray[np.bool_], method: str) -> Fusion:
    rows = rows & np.isin(table.kinds, (MATED, table.negative))
    return fit_fusion(scores[rows], table.kinds[rows] == MATED, method)
