"""What a run knows about its thresholds, beyond what a criterion finds in its scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from candy_bio.core.json_values import json_ready
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.thresholds import Criterion

KEPT = "kept"
"""The criterion of a run that evaluates an earlier run's model. It stands for that model's own threshold."""


@dataclass(frozen=True)
class NonMatedTail:
    """The fused scores that small shares of non-mated hands reach.

    Measuring a false match rate of 0.1% takes at least 1,000 non-mated comparisons. The development group
    may have fewer for whole hands, so more are made by combining finger scores from different pairs of hands.
    """

    shares: Sequence[float]
    """False match rates, in rising order."""
    scores: Sequence[float]
    """The threshold that gives each of them."""

    def least_threshold(self, criterion: Criterion, dev: ScoreTable) -> float:
        """The threshold for a false match rate that `dev` is too small to measure; otherwise -inf."""
        if criterion.name != "fmr" or criterion.target is None:
            return -math.inf
        if criterion.target * dev.classes.non_mated.size >= 1:
            return -math.inf
        share = max(float(criterion.target), self.shares[0])
        return float(np.interp(np.log(share), np.log(self.shares), self.scores))


@dataclass(frozen=True)
class Thresholds:
    """The thresholds of a run that do not follow from a criterion and the scores alone."""

    printed: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Those that a stored run printed, by unit and then by criterion. A later rule does not move them."""
    kept: Mapping[str, float] = field(default_factory=dict)
    """If the run evaluates an earlier run's model, the threshold that it came with, by unit."""
    hand_tail: NonMatedTail | None = None
    """For hands that are fused from their fingers."""
    decision_point: str | None = None
    """The criterion that "threshold=0" stands for. A classifier of probabilities decides at 0.5, say."""
    detector: float | None = None
    """The threshold of the attack detector that guards the matcher."""

    def for_other_scores(self) -> "Thresholds":
        """Only those that still hold for a selection of the trials, since they were not set on them."""
        return Thresholds(decision_point=self.decision_point, detector=self.detector)

    def to_json(self) -> dict[str, Any]:
        """What a run folder holds. It has the printed thresholds among its results."""
        return {name: json_ready(value) for name, value in asdict(self).items() if name != "printed"}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Thresholds":
        """The opposite of `to_json`, which stores an infinite threshold as text."""
        tail, detector = stored["hand_tail"], stored["detector"]
        return cls(
            kept={unit: float(value) for unit, value in stored["kept"].items()},
            hand_tail=NonMatedTail(**tail) if tail else None,
            decision_point=stored["decision_point"],
            detector=None if detector is None else float(detector),
        )
