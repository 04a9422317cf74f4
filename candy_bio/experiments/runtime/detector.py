"""A PAD pipeline once it is fitted, and the scores that it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from candy_bio.baselines.named import SCORE_METHODS
from candy_bio.core.errors import InputError
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runtime import extraction
from candy_bio.experiments.runtime.calls import (
    Batch,
    Outcome,
    apply,
    as_input,
    checked_scores,
    described,
    naming_faults,
)
from candy_bio.experiments.runtime.chain import Chain, Sample
from candy_bio.experiments.runtime.seeding import seed_for, seeded

_DECISION_POINTS = {"decision_function": 0.0, "predict_proba": 0.5}
_SCORED_AT_ONCE = 256
_ROUNDING = 1e-2  # single precision, summed in another order


@dataclass(frozen=True)
class FittedDetector:
    """A fitted pipeline: the cached steps that learn nothing, and then those from the first that learns."""

    chain: Chain
    fitted: Sequence[tuple[str, Any]]

    @property
    def decision_point(self) -> float | None:
        """The score at which the classifier's own `predict` turns to bona fide, if it has one."""
        return _scoring(self.fitted[-1][1])[1]

    def score(
        self, engine: Engine, samples: Sequence[Sample], label: str
    ) -> tuple[list[Sample], NDArray[np.float64]]:
        """The samples with any further failures, and scores: higher for bona fide, NaN for a failure."""
        samples, scores = list(samples), np.full(len(samples), np.nan)
        usable = [index for index, sample in enumerate(samples) if not sample.failure]
        for start in range(0, len(usable), _SCORED_AT_ONCE):
            chosen = usable[start : start + _SCORED_AT_ONCE]
            values = extraction.gather(engine, self.chain, [samples[index] for index in chosen], label)
            batch = [(samples[index].key, parts) for index, parts in zip(chosen, values, strict=True)]
            for index, verdict in zip(chosen, self.independent_verdicts(batch), strict=True):
                if isinstance(verdict, str):
                    samples[index] = samples[index]._replace(failure=verdict)
                else:
                    scores[index] = verdict
        return samples, scores

    def independent_verdicts(self, batch: Batch) -> list[float | str]:
        """Each sample's score, or the reason why a step rejected it.

        A step that uses a batch's own statistics would be learning from the group that it judges.
        """
        verdicts = verdicts_of(self.fitted, batch, self.chain.seed)
        scores = [verdict for verdict in verdicts if not isinstance(verdict, str)]
        for index in (0, -1):
            together, [alone] = verdicts[index], verdicts_of(self.fitted, [batch[index]], self.chain.seed)
            if isinstance(together, str) or isinstance(alone, str):
                continue
            if not math.isclose(alone, together, rel_tol=_ROUNDING, abs_tol=_ROUNDING * np.ptp(scores)):
                names = ", ".join(name for name, _ in self.fitted)
                raise InputError(
                    f"{batch[index][0]} scores {alone:.4g} alone and {together:.4g} among others, so a step "
                    f"({names}) is random or uses the rest of its batch; learn such statistics in fit"
                )
        return verdicts


def verdicts_of(fitted: Sequence[tuple[str, Any]], batch: Batch, seed: int) -> list[float | str]:
    """From the features that the first of these steps takes, to scores or reasons for rejection."""
    *transformers, (name, classifier) = fitted
    verdicts: dict[int, float | str] = {}
    left = dict(enumerate(batch))
    for step in transformers:
        for index, outcome in zip(list(left), seeded_apply(*step, list(left.values()), seed), strict=True):
            key, _ = left.pop(index)
            if isinstance(outcome, str):
                verdicts[index] = outcome
            else:
                left[index] = key, outcome
    if left:
        verdicts.update(zip(left, _classify(name, classifier, list(left.values()), seed), strict=True))
    return [verdicts[index] for index in range(len(batch))]


def seeded_apply(name: str, step: Any, batch: Batch, seed: int) -> list[Outcome]:
    with seeded(seed_for(seed, name, *(key for key, _ in batch)), step):
        return apply(name, step, batch)


def _scoring(classifier: Any) -> tuple[str, float | None]:
    """The method that gives the classifier's scores, and its decision point on them."""
    methods: Sequence[str] = SCORE_METHODS
    cut = "auto"
    if isinstance(classifier, TunedThresholdClassifierCV | FixedThresholdClassifier):
        cut = classifier.threshold if hasattr(classifier, "threshold") else classifier.best_threshold_
        methods = (classifier.response_method, "predict_proba", *SCORE_METHODS)
    method = next(method for method in methods if hasattr(classifier, method))
    return method, _DECISION_POINTS.get(method) if cut == "auto" else float(cut)


def _classify(name: str, classifier: Any, batch: Batch, seed: int) -> list[float]:
    (method, _), subject = _scoring(classifier), described(batch)
    with naming_faults(name, subject), seeded(seed_for(seed, name, *(key for key, _ in batch)), classifier):
        result = getattr(classifier, method)(as_input(classifier, [value for _, (value,) in batch]))
        result = np.asarray(result)[:, 1] if method == "predict_proba" else result
    return checked_scores(name, result, (len(batch),), subject).tolist()
