"""Fitting a PAD pipeline on a training group, whole or with some of its people held out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import is_outlier_detector
from sklearn.pipeline import Pipeline

from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.baselines.steps import parts_of
from candy_bio.core.errors import CandyError, InputError
from candy_bio.pipelines import fitting
from candy_bio.pipelines.detector import FittedDetector
from candy_bio.pipelines.held_out import NEVER_HELD_OUT, presentation_folds
from candy_bio.pipelines.last_step import seeded_apply
from candy_bio.protocols.model import PadProtocol
from candy_bio.runtime import extraction
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.engine import Engine


@dataclass(frozen=True)
class Training:
    """A training group's features, and the steps that are still to be fitted on them."""

    chain: Chain
    steps: Sequence[tuple[str, Any]]
    catalogue: pd.DataFrame
    samples: list[Sample]
    rows: NDArray[np.intp]
    """Those that train."""
    features: Any
    """Of those rows: a list, or a lazy `TrainingSet`."""

    @classmethod
    def of(
        cls, protocol: PadProtocol, pipeline: Pipeline, chain: Chain, engine: Engine, label: str
    ) -> "Training":
        """Take the training group, and no other, through `chain`, which is the pipeline's `fixed_start`."""
        train = protocol.groups["train"]
        bona_fide = (train["species"] == "").to_numpy()
        if not bona_fide.any():
            raise InputError(f"the training group of {protocol.name} has no bona fide samples")
        if bona_fide.all() and "dev" not in protocol.groups:
            raise InputError(
                f"the training group of {protocol.name} has no attacks, so no threshold can be set on it"
            )
        if len(parts_of(pipeline)) > 1:
            raise InputError(
                "a PAD pipeline scores a whole presentation; its region step must give one region"
            )
        steps, label = pipeline.steps[len(chain.links) :], f"{label}: train"
        samples = extraction.extract(engine, chain, extraction.samples_of(train), label)
        extraction.refuse_mass_failure(
            list(compress(samples, bona_fide)), f"the training group of {protocol.name}"
        )
        usable = np.array([not sample.failure for sample in samples])
        if _is_one_class(pipeline[-1]):
            usable &= bona_fide
        rows = np.flatnonzero(usable)
        chosen, labels = list(compress(samples, usable)), bona_fide[rows].astype(int)
        features: Any
        if fitting.fits_lazily(steps[0][1]) and chosen:
            features = fitting.training_set(engine, chain, chosen, labels, train["person"][usable], *steps[0])
        else:
            features = [one for (one,) in fitting.training_values(engine, chain, chosen, steps[0][0], label)]
        return cls(chain, steps, train, samples, rows, features)

    def fit(self, held_out: NDArray[np.bool_] | None = None) -> FittedDetector:
        kept = np.ones(len(self.rows), bool) if held_out is None else ~held_out[self.rows]
        labels = (self.catalogue["species"] == "").to_numpy()[self.rows[kept]].astype(int)
        lazy = isinstance(self.features, TrainingSet)
        values: Any = self.features[kept] if lazy else list(compress(self.features, kept))
        return FittedDetector(self.chain, _fitted(self.steps, values, labels, self.chain.seed))

    def out_of_fold(self, engine: Engine, scores: NDArray[np.floating], label: str) -> NDArray[np.float64]:
        """`scores` with each one replaced by that of a detector fitted without its fold."""
        scores, folds = scores.astype(np.float64), np.full(len(scores), NEVER_HELD_OUT)
        scored = ~np.isnan(scores)
        folds[scored] = presentation_folds(self.catalogue[scored])
        for fold in sorted(set(folds) - {NEVER_HELD_OUT}):
            try:
                detector = self.fit(held_out=folds == fold)
            except CandyError as error:
                raise InputError(
                    f"{label}: the detector cannot be fitted with some people held out, which its threshold "
                    f"needs; add people or a dev group, or accept optimistic rates with --in-sample. {error}"
                ) from None
            held_out = list(compress(self.samples, folds == fold))
            _, scores[folds == fold] = detector.score(engine, held_out, f"{label}: train scores, out of fold")
        return scores


def _fitted(
    steps: Sequence[tuple[str, Any]], values: list[Any], labels: Any, seed: int
) -> list[tuple[str, Any]]:
    *transformers, (last_name, classifier) = steps
    fitted = []
    for name, step in transformers:
        fitted.append((name, fitting.fitted(name, step, values, labels, seed)))
        outcomes = seeded_apply(*fitted[-1], [("from the training group", [value]) for value in values], seed)
        kept = [not isinstance(outcome, str) for outcome in outcomes]
        values, labels = [outcome[0] for outcome in compress(outcomes, kept)], labels[kept]
    classifier = fitting.fitted(last_name, classifier, values, labels, seed)
    classes = np.asarray(getattr(classifier, "classes_", [0, 1])).tolist()
    if classes not in ([0, 1], [-1, 1]):
        raise InputError(
            f'step "{last_name}" knows the classes {classes}; it must learn from both bona fide samples, '
            "as 1, and attacks, as 0, or be a one-class estimator"
        )
    return [*fitted, (last_name, classifier)]


def _is_one_class(classifier: Any) -> bool:
    """These ignore labels, and would take the attacks for normal if they saw any."""
    if hasattr(classifier, "__sklearn_tags__") and is_outlier_detector(classifier):
        return True
    return hasattr(classifier, "score_samples") and not hasattr(classifier, "decision_function")
