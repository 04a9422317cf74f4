"""Scoring presentations with a fitted presentation attack detection (PAD) pipeline.

A sample's verdict is its score, which is higher for bona fide, or the reason why a step rejected it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.networks import TorchStep
from candy_bio.core.errors import InputError
from candy_bio.pipelines.last_step import classify, score_method, verdicts_of
from candy_bio.runtime import extraction
from candy_bio.runtime.calls import Batch, apply
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.digest import is_built_in
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.repeatability import SAMPLES_TRIED, require_fixed

_SCORED_AT_ONCE = 256
_ROUNDING = 1e-2
"""How far two scores of one sample may differ. Single precision rounds otherwise in another batch."""


@dataclass(frozen=True)
class FittedDetector:
    """A fitted pipeline, in two parts."""

    chain: Chain
    """The first steps, which learn nothing. Their results are cached."""
    steps: Sequence[tuple[str, Any]]
    """The others, from the first step that learns to the classifier."""

    @property
    def decision_point(self) -> float | None:
        """The score at which the classifier's own `predict` turns to bona fide, if it has one."""
        _, classifier = self.steps[-1]
        _, point = score_method(classifier)
        return point

    def score(
        self, engine: Engine, samples: Sequence[Sample], label: str
    ) -> tuple[list[Sample], NDArray[np.float64]]:
        """Score the samples. Returns them with any further failures, and their scores, NaN for a failure."""
        samples = list(samples)
        scores = np.full(len(samples), np.nan)
        chain = self.chain.then_frozen_part(*self.steps[0])
        usable = [index for index, sample in enumerate(samples) if not sample.failure]
        for start in range(0, len(usable), _SCORED_AT_ONCE):
            chosen = usable[start : start + _SCORED_AT_ONCE]
            values = extraction.gather(engine, chain, [samples[index] for index in chosen], label)
            batch = [(samples[index].key, parts) for index, parts in zip(chosen, values, strict=True)]
            if start == 0:
                self._require_fixed_steps(batch[:SAMPLES_TRIED])
            for index, verdict in zip(chosen, self._checked_verdicts(batch), strict=True):
                if isinstance(verdict, str):
                    samples[index] = samples[index]._replace(failure=verdict)
                else:
                    scores[index] = verdict
        return samples, scores

    def _require_fixed_steps(self, batch: Batch) -> None:
        """Refuse a fitted step of the user's whose results change from call to call, or with its batch."""
        if all(is_built_in(step) and not isinstance(step, TorchStep) for _, step in self.steps):
            return
        *transformers, (last_name, classifier) = self.steps
        for name, step in transformers:
            outcomes = require_fixed(name, step, partial(apply, name, step), batch)
            pairs = zip(batch, outcomes, strict=True)
            batch = [(key, outcome) for (key, _), outcome in pairs if not isinstance(outcome, str)]
            if not batch:
                return
        require_fixed(last_name, classifier, partial(classify, last_name, classifier), batch)

    def _checked_verdicts(self, batch: Batch) -> list[float | str]:
        """Each sample's verdict, once the first and the last are found to score the same alone.

        A step that used a batch's own statistics would be learning from the group that it evaluates.
        """
        verdicts = verdicts_of(self.steps, batch, self.chain.seed)
        scores = [verdict for verdict in verdicts if not isinstance(verdict, str)]
        for index in (0, -1):
            together = verdicts[index]
            [alone] = verdicts_of(self.steps, [batch[index]], self.chain.seed)
            if isinstance(together, str) or isinstance(alone, str):
                continue
            if not math.isclose(alone, together, rel_tol=_ROUNDING, abs_tol=_ROUNDING * np.ptp(scores)):
                names = ", ".join(name for name, _ in self.steps)
                raise InputError(
                    f"{batch[index][0]} scores {alone:.4g} alone and {together:.4g} among others, so a step "
                    f"({names}) is random or uses the rest of its batch; learn such statistics in fit"
                )
        return verdicts
