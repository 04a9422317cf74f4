"""Checking that a run's scores support using its threshold for live decisions.

Each function returns its objection as the end of a sentence about the run, or "" if it has none. The limits
only tell a system that works from one that does not.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import ndtri

from candy_bio.metrics import Criterion, ScoreTable
from candy_bio.metrics.table import ATTACK, NON_MATED

MAX_IMPOSTORS_ACCEPTED = 0.05
MAX_ATTACKS_ACCEPTED = 0.2
"""As a share of the attacks of all species together."""
ASSUMED_TARGET = 0.001
"""The FMR that a run must have enough trials for, if its criterion names none."""


def doubt_about_matcher(groups: Mapping[str, ScoreTable], criterion: str, threshold: float) -> str:
    """Say why this threshold may accept impostors, or return "" if the scores show that it does not.

    A run that is too small to measure its target FMR needs a clear gap instead. The threshold must then lie
    above every impostor score, and as far above their mean as the target implies for a normal distribution.
    """
    rule = Criterion.parse(criterion)
    target = float(rule.target) if rule.name == "fmr" and rule.target else ASSUMED_TARGET
    impostors = {
        name: table.scores[(table.kinds == NON_MATED) & table.scored] for name, table in groups.items()
    }
    highest_rate = max(MAX_IMPOSTORS_ACCEPTED, 2 * target)
    for name, scores in impostors.items():
        accepted = np.count_nonzero(scores >= threshold)
        if accepted > highest_rate * scores.size:
            return f"accepts {accepted} of the {scores.size} impostor comparisons in {name}"

    can_measure_target = impostors["dev"].size * target >= 1
    if can_measure_target:
        return ""
    scores = np.concatenate(list(impostors.values()))
    doubt = (
        f"has {impostors['dev'].size} impostor comparisons in dev, too few to measure an FMR of "
        f"{100 * target:g}%, and its threshold is not clearly above every group's impostors"
    )
    if scores.size < 2:
        return doubt
    normal_threshold = scores.mean() - ndtri(target) * scores.std()
    needed = max(scores.max(), normal_threshold)
    return "" if threshold > needed else f"{doubt} (it would have to exceed {needed:.6g})"


def doubt_about_detector(groups: Mapping[str, ScoreTable], criterion: str, threshold: float) -> str:
    """Say why this threshold may accept attacks, or return "" if the scores show that it does not."""
    attacks = {name: table.scores[(table.kinds == ATTACK) & table.scored] for name, table in groups.items()}
    if not any(scores.size for name, scores in attacks.items() if name != "train"):
        return "has scored no attack outside its training group"
    for name, scores in attacks.items():
        accepted = np.count_nonzero(scores >= threshold)
        if accepted > MAX_ATTACKS_ACCEPTED * scores.size:
            return f"accepts {accepted} of the {scores.size} attacks in {name}"
    return ""
