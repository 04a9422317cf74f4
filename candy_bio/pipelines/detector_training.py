"""Fitting a PAD pipeline on a training group, whole or with some of its people held out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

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
from candy_bio.runtime.failures import refuse_mass_failure

_ONE_IN = 5
"""If the development group cannot validate, one training person in so many does."""


class _Examples(NamedTuple):
    """Some of a group's presentations, as a step's `fit` takes them."""

    rows: NDArray[np.intp]
    """Their places in the group."""
    values: Any
    """A list, or a lazy `TrainingSet`."""
    labels: NDArray[Any]
    """1 for bona fide, and 0 for an attack."""

    def where(self, kept: NDArray[np.bool_]) -> "_Examples":
        is_lazy = isinstance(self.values, TrainingSet)
        values = self.values[kept] if is_lazy else list(compress(self.values, kept))
        return _Examples(self.rows[kept], values, self.labels[kept])

    def through(self, name: str, step: Any, seed: int) -> "_Examples":
        """What a fitted step makes of them, less those that it rejects."""
        batch = [("from the training group", [value]) for value in self.values]
        outcomes = seeded_apply(name, step, batch, seed)
        kept = np.array([not isinstance(outcome, str) for outcome in outcomes], bool)
        values = [outcome[0] for outcome in compress(outcomes, kept)]
        return _Examples(self.rows[kept], values, self.labels[kept])


@dataclass(frozen=True)
class Training:
    """A training group's features, and the steps that are still to be fitted on them."""

    chain: Chain
    steps: Sequence[tuple[str, Any]]
    catalogue: pd.DataFrame
    samples: list[Sample]
    examples: _Examples
    """The samples that train."""
    dev: _Examples | None = None
    """The development group, if there is one and a step takes validation samples."""

    @classmethod
    def of(
        cls, protocol: PadProtocol, pipeline: Pipeline, chain: Chain, engine: Engine, label: str
    ) -> "Training":
        """Take the training group through `chain`, which is the pipeline's `fixed_start`.

        The development group follows only if a step asks for it. The evaluation group is never touched.
        """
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
        steps = pipeline.steps[len(chain.links) :]

        def examples_of(group: str) -> tuple[list[Sample], _Examples]:
            rows = protocol.groups[group]
            samples = extract_group(protocol, group, chain, engine, label)
            labels = (rows["species"] == "").to_numpy(int)
            usable = np.array([not sample.failure for sample in samples])
            if _is_one_class(pipeline[-1]):
                usable &= labels == 1
            chosen, (name, step) = list(compress(samples, usable)), steps[0]
            values: Any
            if fitting.fits_lazily(step) and chosen:
                people = rows["person"][usable]
                values = fitting.training_set(engine, chain, chosen, labels[usable], people, name, step)
            else:
                parts = fitting.training_values(engine, chain, chosen, name, f"{label}: {group}")
                values = [only for (only,) in parts]
            return samples, _Examples(np.flatnonzero(usable), values, labels[usable])

        training = cls(chain, steps, train, *examples_of("train"))
        # Without an evaluation group, dev is the one that is judged, so it must not guide the training.
        if training.validating_steps and {"dev", "eval"} <= protocol.groups.keys():
            return replace(training, dev=examples_of("dev")[1])
        return training

    @property
    def validating_steps(self) -> list[str]:
        """The names of the steps whose `fit` takes validation samples."""
        return [name for name, step in self.steps if fitting.takes_validation(step)]

    def fit(self, held_out: NDArray[np.bool_] | None = None) -> FittedDetector:
        """Fit the steps, without those rows of the training group that are `held_out`."""
        examples, validation = self.examples, self.dev
        if held_out is not None:
            examples = examples.where(~held_out[examples.rows])
        if self.validating_steps and validation is None:
            validates = self._validating_rows(examples)
            examples, validation = examples.where(~validates), examples.where(validates)
        return FittedDetector(self.chain, _fitted(self.steps, examples, validation, self.chain.seed))

    def _validating_rows(self, examples: _Examples) -> NDArray[np.bool_]:
        """Which examples stand in for a development group: all those of some people, with each class."""
        people = self.catalogue["person"].iloc[examples.rows]
        copied = people[examples.labels == 0].unique()
        others = people[~people.isin(copied)].unique()
        validates = people.isin([*copied[1::_ONE_IN], *others[1::_ONE_IN]]).to_numpy()
        if set(examples.labels[validates]) != set(examples.labels):
            raise InputError(
                f'step "{self.validating_steps[0]}" takes X_val, and there are too few training people to '
                "set some aside with each class; add people or a dev group"
            )
        return np.asarray(validates)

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


def extract_group(
    protocol: PadProtocol, group: str, chain: Chain, engine: Engine, label: str
) -> list[Sample]:
    """Take a group through the chain, and refuse it if most of its bona fide samples fail.

    That an attack cannot be acquired is a result, and no sign of a wrong folder.
    """
    rows = protocol.groups[group]
    samples = extraction.extract(engine, chain, extraction.samples_of(rows), f"{label}: {group}")
    bona_fide = list(compress(samples, rows["species"] == ""))
    refuse_mass_failure(bona_fide, f"the {group} group of {protocol.name}", chain.cache)
    return samples


def _fitted(
    steps: Sequence[tuple[str, Any]], examples: _Examples, validation: _Examples | None, seed: int
) -> list[tuple[str, Any]]:
    """Fit each step on what the steps before it make of the examples."""

    def fit(name: str, step: Any) -> Any:
        given = (
            (validation.values, validation.labels) if validation and fitting.takes_validation(step) else None
        )
        return fitting.fitted(name, step, examples.values, examples.labels, seed, given)

    *transformers, (last_name, classifier) = steps
    fitted = []
    for name, step in transformers:
        fitted.append((name, fit(name, step)))
        examples = examples.through(*fitted[-1], seed)
        validation = validation and validation.through(*fitted[-1], seed)
    classifier = fit(last_name, classifier)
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
