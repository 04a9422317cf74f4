"""Whether a run shows enough for its threshold to decide about people."""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from candy_bio.metrics import Criterion, ScoreTable
from candy_bio.metrics.table import ATTACK, NON_MATED

MAX_STRANGERS_ACCEPTED = 0.05
MAX_ATTACKS_ACCEPTED = 0.2
"""Pooled over species. Both limits only tell a system that works from one that does not."""
ASSUMED_TARGET = 0.001
"""The FMR that a run must have enough trials for, if its criterion names none."""


def doubt_about_matcher(groups: Mapping[str, ScoreTable], criterion: str, threshold: float) -> str:
    """Why strangers may be accepted at this threshold, or "" if the run's scores show that they are not.

    A run too small to measure its target needs a clear gap: no stranger accepted, and the threshold as far
    above their scores as the target would put it on a normal distribution.
    """
    rule = Criterion.parse(criterion)
    target = float(rule.target) if rule.name == "fmr" and rule.target else ASSUMED_TARGET
    strangers = {
        name: table.scores[(table.kinds == NON_MATED) & table.scored] for name, table in groups.items()
    }
    for name, scores in strangers.items():
        if (accepted := np.count_nonzero(scores >= threshold)) > max(
            MAX_STRANGERS_ACCEPTED, 2 * target
        ) * scores.size:
            return f"accepts {accepted} of the {scores.size} comparisons of strangers in {name}"
    if strangers["dev"].size * target >= 1:
        return ""
    scores = np.concatenate(list(strangers.values()))
    if scores.size > 1 and threshold > max(scores.max(), scores.mean() - ndtri(target) * scores.std()):
        return ""
    return (
        f"has {strangers['dev'].size} comparisons of strangers on dev, too few to measure an FMR of "
        f"{100 * target:g}%, and its threshold is not clear of their scores"
    )


def doubt_about_detector(groups: Mapping[str, ScoreTable], criterion: str, threshold: float) -> str:
    """Why attacks may be accepted at this threshold, or "" if those that it was not trained on are not."""
    attacks = {name: table.scores[(table.kinds == ATTACK) & table.scored] for name, table in groups.items()}
    if not any(scores.size for name, scores in attacks.items() if name != "train"):
        return "has scored no attack outside its training group"
    for name, scores in attacks.items():
        if (accepted := np.count_nonzero(scores >= threshold)) > MAX_ATTACKS_ACCEPTED * scores.size:
            return f"accepts {accepted} of the {scores.size} attacks in {name}"
    return ""
