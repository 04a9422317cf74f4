"""Fitting a presentation attack detection (PAD) pipeline on a training group.

The detector that is evaluated is fitted on the whole group. If the protocol has no development group, further
fits leave some people out, and the scores of those people set the threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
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
from candy_bio.core.progress import FitCounter
from candy_bio.pipelines import fitting
from candy_bio.pipelines.detector import FittedDetector
from candy_bio.pipelines.held_out import NEVER_HELD_OUT, presentation_folds, single_fold
from candy_bio.pipelines.last_step import seeded_apply
from candy_bio.pipelines.networks import Steps, counting, has_costly_fit
from candy_bio.protocols.model import PadProtocol
from candy_bio.runtime import extraction
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.failures import refuse_mass_failure

Rows = NDArray[np.bool_]
"""A choice among the rows of a group, or among some examples."""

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

    def where(self, kept: Rows) -> "_Examples":
        """The examples that `kept` marks."""
        is_lazy = isinstance(self.values, TrainingSet)
        values = self.values[kept] if is_lazy else list(compress(self.values, kept))
        return _Examples(self.rows[kept], values, self.labels[kept])

    def through(self, name: str, step: Any, seed: int) -> "_Examples":
        """What a fitted step makes of the examples, without those that it rejects."""
        batch = [("from the training group", [value]) for value in self.values]
        outcomes = seeded_apply(name, step, batch, seed)
        kept = np.array([not isinstance(outcome, str) for outcome in outcomes], bool)
        values = [outcome[0] for outcome in compress(outcomes, kept)]
        return _Examples(self.rows[kept], values, self.labels[kept])


class HeldOutScores(NamedTuple):
    """The training group's scores for setting a threshold."""

    scores: NDArray[np.float64]
    """One for each row of the group."""
    rows: Rows
    """The rows that may set the threshold. The others have trained every fit."""


@dataclass(frozen=True)
class Training:
    """A training group's features, and the steps that are still to be fitted on them."""

    chain: Chain
    steps: Steps
    catalogue: pd.DataFrame
    samples: list[Sample]
    examples: _Examples
    """The samples that train."""
    dev: _Examples | None = None
    """The development group, if there is one and a step takes validation samples."""
    fits: FitCounter = field(default_factory=FitCounter)

    @classmethod
    def of(
        cls, protocol: PadProtocol, pipeline: Pipeline, chain: Chain, engine: Engine, label: str
    ) -> "Training":
        """Take the training group through `chain`, which is the pipeline's `fixed_start`.

        The development group follows only if a step asks for it. The evaluation group is never touched.
        """
        _require_trainable(protocol, pipeline)
        steps = pipeline.steps[len(chain.links) :]

        def prepared(group: str) -> tuple[list[Sample], _Examples]:
            samples = extract_group(protocol, group, chain, engine, label)
            examples = _examples(protocol.groups[group], samples, steps, chain, engine, f"{label}: {group}")
            return samples, examples

        training = cls(chain, steps, protocol.groups["train"], *prepared("train"), fits=engine.fits)
        # Without an evaluation group, dev is the one that is evaluated, so it must not guide the training.
        if training.validating_steps and {"dev", "eval"} <= protocol.groups.keys():
            _, dev = prepared("dev")
            return replace(training, dev=dev)
        return training

    @property
    def validating_steps(self) -> list[str]:
        """The names of the steps whose `fit` takes validation samples."""
        return [name for name, step in self.steps if fitting.takes_validation(step)]

    def fit(self, held_out: Rows | None = None) -> FittedDetector:
        """Fit the steps, without those rows of the training group that are `held_out`."""
        examples, validation = self.examples, self.dev
        if held_out is not None:
            examples = examples.where(~held_out[examples.rows])
        if self.validating_steps and validation is None:
            validates = self._validating_rows(examples)
            examples, validation = examples.where(~validates), examples.where(validates)
        with counting(self.fits, self.steps, "fitting the detector"):
            return FittedDetector(self.chain, _fit_steps(self.steps, examples, validation, self.chain.seed))

    def _validating_rows(self, examples: _Examples) -> Rows:
        """Which examples stand in for a development group: all those of some people, with each class."""
        people = self.catalogue["person"].iloc[examples.rows]
        attacked = people[examples.labels == 0].unique()
        others = people[~people.isin(attacked)].unique()
        validates = people.isin([*attacked[1::_ONE_IN], *others[1::_ONE_IN]]).to_numpy()
        if set(examples.labels[validates]) != set(examples.labels):
            raise InputError(
                f'step "{self.validating_steps[0]}" takes X_val, and there are too few training people to '
                "set some aside with each class; add people or a dev group"
            )
        return np.asarray(validates)

    def held_out_scores(self, engine: Engine, in_sample: NDArray[np.floating], label: str) -> HeldOutScores:
        """Score each of the `held_out_sets` with a detector that is fitted without it.

        `in_sample` has the scores of the detector that was fitted on the whole group, with NaN for a failure.
        A class that has only one capture cannot be held out, and keeps those scores.
        """
        scores = in_sample.astype(np.float64)
        scored = np.flatnonzero(~np.isnan(scores))
        catalogue = self.catalogue.iloc[scored]
        sets_threshold = np.ones(len(scores), bool)
        sets_threshold[scored] = presentation_folds(catalogue) == NEVER_HELD_OUT
        for chosen in held_out_sets(catalogue, self.steps):
            held_out = np.isin(np.arange(len(scores)), scored[chosen])
            try:
                detector = self.fit(held_out)
            except CandyError as error:
                raise InputError(
                    f"{label}: the detector cannot be fitted with some people held out, which its threshold "
                    f"needs; add people or a dev group, or accept optimistic rates with --in-sample. {error}"
                ) from None
            samples = list(compress(self.samples, held_out))
            _, scores[held_out] = detector.score(engine, samples, f"{label}: train scores, held out")
            sets_threshold |= held_out

        # A failed sample counts only with its person, or the rate of failures would be too high.
        people, failed = self.catalogue["person"], np.isnan(in_sample)
        left_out_people = set(people[~sets_threshold]) - set(people[sets_threshold & ~failed])
        return HeldOutScores(scores, sets_threshold & ~people.isin(left_out_people).to_numpy())


def held_out_sets(catalogue: pd.DataFrame, steps: Steps) -> list[Rows]:
    """The rows that each of a threshold's fits leaves out: ten folds, or one fold for a costly step."""
    if has_costly_fit(steps):
        sets = [single_fold(catalogue)]
    else:
        folds = presentation_folds(catalogue)
        sets = [folds == fold for fold in sorted(set(folds) - {NEVER_HELD_OUT})]
    return [rows for rows in sets if rows.any()]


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


def _require_trainable(protocol: PadProtocol, pipeline: Pipeline) -> None:
    """Refuse a training group that lacks a class it needs, and a pipeline that cuts a picture into parts."""
    is_bona_fide = protocol.groups["train"]["species"] == ""
    if not is_bona_fide.any():
        raise InputError(f"the training group of {protocol.name} has no bona fide samples; add some")
    if is_bona_fide.all() and "dev" not in protocol.groups:
        raise InputError(
            f"the training group of {protocol.name} has no attacks, so no threshold can be set on it; add "
            "attacks, or a dev group that has some"
        )
    if len(parts_of(pipeline)) > 1:
        raise InputError("a PAD pipeline scores a whole presentation; its region step must give one region")


def _examples(
    rows: pd.DataFrame, samples: Sequence[Sample], steps: Steps, chain: Chain, engine: Engine, label: str
) -> _Examples:
    """The group's samples from which the steps may learn, in the form that the first of them takes."""
    (name, first_step), (_, classifier) = steps[0], steps[-1]
    labels = (rows["species"] == "").to_numpy(int)
    usable = np.array([not sample.failure for sample in samples])
    if _is_one_class(classifier):
        usable &= labels == 1
    chosen = list(compress(samples, usable))
    values: Any
    if fitting.fits_lazily(first_step) and chosen:
        people = rows["person"][usable]
        values = fitting.training_set(engine, chain, chosen, labels[usable], people, name, first_step)
    else:
        values = [only_part for (only_part,) in fitting.training_values(engine, chain, chosen, name, label)]
    return _Examples(np.flatnonzero(usable), values, labels[usable])


def _fit_steps(steps: Steps, examples: _Examples, validation: _Examples | None, seed: int) -> Steps:
    """Fit each step on what the steps before it make of the examples."""

    def fit(name: str, step: Any) -> Any:
        held_out = None
        if validation and fitting.takes_validation(step):
            held_out = validation.values, validation.labels
        return fitting.fit_copy(name, step, examples.values, examples.labels, seed, held_out)

    *transformers, (last_name, classifier) = steps
    fitted_steps = []
    for name, step in transformers:
        transformer = fit(name, step)
        fitted_steps.append((name, transformer))
        examples = examples.through(name, transformer, seed)
        if validation:
            validation = validation.through(name, transformer, seed)
    classifier = fit(last_name, classifier)
    classes = np.asarray(getattr(classifier, "classes_", [0, 1])).tolist()
    if classes not in ([0, 1], [-1, 1]):
        raise InputError(
            f'step "{last_name}" knows the classes {classes}; it must learn from both bona fide samples, '
            "as 1, and attacks, as 0, or be a one-class estimator"
        )
    return [*fitted_steps, (last_name, classifier)]


def _is_one_class(classifier: Any) -> bool:
    """Whether the classifier ignores labels, and so would take any attacks that it saw for bona fide."""
    if hasattr(classifier, "__sklearn_tags__") and is_outlier_detector(classifier):
        return True
    return hasattr(classifier, "score_samples") and not hasattr(classifier, "decision_function")
