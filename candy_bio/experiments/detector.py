"""A PAD pipeline once it is fitted, and the scores that it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.named import SCORE_METHODS
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runtime import extraction
from candy_bio.experiments.runtime.calls import Batch, apply, as_input, blame, checked_scores, described
from candy_bio.experiments.runtime.chain import Chain, Sample

_SCORED_AT_ONCE = 256
_ROUNDING = 1e-2  # single precision, summed in another order


@dataclass(frozen=True)
class Detector:
    """A fitted pipeline: the cached steps that learn nothing, and then those from the first that learns."""

    chain: Chain
    fitted: Sequence[tuple[str, Any]]
    training: list[Sample]
    """The training group, as it was surveyed for fitting."""

    def score(
        self, engine: Engine, samples: Sequence[Sample], label: str
    ) -> tuple[list[Sample], NDArray[np.float64]]:
        """Surveyed samples with any further failures, and scores: higher for bona fide, NaN for a failure."""
        samples, scores = list(samples), np.full(len(samples), np.nan)
        usable = [index for index, sample in enumerate(samples) if not sample.failure]
        for start in range(0, len(usable), _SCORED_AT_ONCE):
            chosen = usable[start : start + _SCORED_AT_ONCE]
            values = extraction.gather(engine, self.chain, [samples[index] for index in chosen], label)
            batch = [(samples[index].key, parts) for index, parts in zip(chosen, values, strict=True)]
            for index, verdict in zip(chosen, self._independent_verdicts(batch), strict=True):
                if isinstance(verdict, str):
                    samples[index] = samples[index]._replace(failure=verdict)
                else:
                    scores[index] = verdict
        return samples, scores

    def score_one(self, value: Any) -> float:
        """The score of one normalised sample, without the cache. May raise `AcquisitionError`."""
        [verdict] = self._verdicts([("the sample", self.chain.uncached(value, "the sample"))])
        if isinstance(verdict, str):
            raise AcquisitionError(verdict)
        return verdict

    def _independent_verdicts(self, batch: Batch) -> list[float | str]:
        """A step that uses a batch's own statistics would be learning from the group that it judges."""
        verdicts = self._verdicts(batch)
        scores = [verdict for verdict in verdicts if not isinstance(verdict, str)]
        for index in (0, -1):
            together, [alone] = verdicts[index], self._verdicts([batch[index]])
            if isinstance(together, str) or isinstance(alone, str):
                continue
            if not math.isclose(alone, together, rel_tol=_ROUNDING, abs_tol=_ROUNDING * np.ptp(scores)):
                names = ", ".join(name for name, _ in self.fitted)
                raise InputError(
                    f"{batch[index][0]} scores {alone:.4g} alone and {together:.4g} among others, so a step "
                    f"({names}) is random or uses the rest of its batch; learn such statistics in fit"
                )
        return verdicts

    def _verdicts(self, batch: Batch) -> list[float | str]:
        """Each sample's score, or the reason why a step rejected it."""
        *transformers, (name, classifier) = self.fitted
        verdicts: dict[int, float | str] = {}
        left = dict(enumerate(batch))
        for step in transformers:
            for index, outcome in zip(list(left), apply(*step, list(left.values())), strict=True):
                key, _ = left.pop(index)
                if isinstance(outcome, str):
                    verdicts[index] = outcome
                else:
                    left[index] = key, outcome
        if left:
            verdicts.update(zip(left, _classify(name, classifier, list(left.values())), strict=True))
        return [verdicts[index] for index in range(len(batch))]


def _classify(name: str, classifier: Any, batch: Batch) -> list[float]:
    method = next(method for method in SCORE_METHODS if hasattr(classifier, method))
    subject = described(batch)
    with blame(name, subject):
        result = getattr(classifier, method)(as_input(classifier, [value for _, (value,) in batch]))
        result = np.asarray(result)[:, 1] if method == "predict_proba" else result
    return checked_scores(name, result, (len(batch),), subject).tolist()
