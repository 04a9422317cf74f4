"""A presentation attack detection experiment, from a protocol and a pipeline to its score tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.folds import NEVER_HELD_OUT, presentation_folds
from candy_bio.experiments.models import keeping
from candy_bio.experiments.models.model import Model
from candy_bio.experiments.models.people import LeakError, refuse_declared_leaks
from candy_bio.experiments.pipelines import fitting
from candy_bio.experiments.runs.copies import without_copies
from candy_bio.experiments.runs.provenance import recorded_run
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.runs.score_tables import pad_table, with_scores
from candy_bio.experiments.runtime import extraction
from candy_bio.experiments.runtime.chain import Chain, Sample
from candy_bio.experiments.scoring.detector import FittedDetector
from candy_bio.experiments.scoring.last_step import seeded_apply
from candy_bio.metrics import Criterion
from candy_bio.metrics.table import ScoreTable
from candy_bio.protocols.model import PadProtocol, is_condition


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
    def of(cls, protocol: PadProtocol, pipeline: Pipeline, engine: Engine, name: str = "") -> "Training":
        """No other group's samples are read."""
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
        chain, steps = engine.empty_chain, list(pipeline.steps)
        while len(steps) > 1 and not fitting.learns(steps[0][1]):
            step_name, step = steps.pop(0)
            chain = chain.then(step_name, fitting.untrained(step_name, step, chain.seed))

        label = f"{protocol.name} {name}: train"
        samples = extraction.extract(engine, chain, extraction.samples_of(train), label)
        extraction.refuse_mass_failure(samples, f"the training group of {protocol.name}")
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

    def out_of_fold(self, engine: Engine, scores: NDArray[np.float64], label: str) -> NDArray[np.float64]:
        """`scores` with each one replaced by that of a detector fitted without its fold."""
        scores, folds = scores.copy(), np.full(len(scores), NEVER_HELD_OUT)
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


def run_pad(
    protocol: PadProtocol,
    pipeline: Pipeline,
    name: str,
    engine: Engine,
    in_sample: bool = False,
    model: Model | None = None,
) -> Run:
    """Fit on the training group, and score every group. With a `model`, nothing is fitted."""
    judged = {group: rows for group, rows in protocol.groups.items() if group != "train"}
    refuse_declared_leaks(pipeline.steps, protocol.name, judged)
    if model:
        return _run_model(protocol, model, name, engine)
    return fit_and_score(protocol, pipeline, name, engine, in_sample)[1]


def fit_and_score(
    protocol: PadProtocol, pipeline: Pipeline, name: str, engine: Engine, in_sample: bool
) -> tuple[FittedDetector, Run]:
    training, label = Training.of(protocol, pipeline, engine, name), f"{protocol.name} {name}"
    detector = training.fit()
    samples = {"train": training.samples}
    samples |= {g: _extracted(protocol, g, detector, engine, label) for g in protocol.groups if g != "train"}
    sets_threshold = "dev" not in protocol.groups and any(fitting.learns(step) for _, step in training.steps)
    tables = {}
    for group, extracted in without_copies(samples).items():
        judged, scores = detector.score(engine, extracted, f"{label}: {group} scores")
        if group == "train" and sets_threshold and not in_sample:
            scores = training.out_of_fold(engine, scores, label)
        table = pad_table(protocol, protocol.groups[group], judged)
        tables[group] = with_scores(table, scores, f"{label} ({group})")
    notes = [
        "Train's scores are of the samples that the detector was fitted on, so its rates are optimistic."
    ]
    notes *= sets_threshold and in_sample
    run = _recorded(protocol, pipeline, name, detector, tables, samples, notes)
    groups = {group: (protocol.groups[group], own) for group, own in samples.items()}
    steps = [*((link.name, link.step) for link in detector.chain.links), *detector.fitted]
    trained = groups["train"] if any(fitting.learns(step) for _, step in training.steps) else None
    fields = {"seed": detector.chain.seed, "cached_steps": len(detector.chain.links), "unfitted": pipeline}
    return detector, keeping.with_new_model(run, protocol, steps, groups, trained, **fields)


def _run_model(protocol: PadProtocol, model: Model, name: str, engine: Engine) -> Run:
    """Train only stands in for a missing dev, and not if the model was fitted on it."""
    chain, label = keeping.linked(model, engine, model.cached_steps), f"{protocol.name} {name}"
    detector = FittedDetector(chain, model.pipeline.steps[model.cached_steps :])
    groups, notes = {}, []
    for group, rows in protocol.groups.items():
        if group == "train" and "dev" in protocol.groups:
            continue
        try:
            keeping.checked_for_leaks(model, protocol, {group: (rows, ())})
            samples = _extracted(protocol, group, detector, engine, label)
            keeping.checked_for_leaks(model, protocol, {group: (rows, samples)})
            groups[group] = samples
        except LeakError:
            if group != "train":
                raise
            notes.append(f"The model was trained on people of Train, so {protocol.name} sets no threshold.")
    tables = {}
    for group, extracted in without_copies(groups).items():
        judged, scores = detector.score(engine, extracted, f"{label}: {group} scores")
        table = pad_table(protocol, protocol.groups[group], judged)
        tables[group] = with_scores(table, scores, f"{label} ({group})")
    run = _recorded(protocol, model.pipeline, name, detector, tables, groups, notes)
    return keeping.with_given_model(
        run, protocol, model, {g: (protocol.groups[g], s) for g, s in groups.items()}
    )


def _extracted(
    protocol: PadProtocol, group: str, detector: FittedDetector, engine: Engine, label: str
) -> list[Sample]:
    listed = extraction.samples_of(protocol.groups[group])
    samples = extraction.extract(engine, detector.chain, listed, f"{label}: {group}")
    if not is_condition(group):
        extraction.refuse_mass_failure(samples, f"the {group} group of {protocol.name}")
    return samples


def _recorded(
    protocol: PadProtocol,
    pipeline: Pipeline,
    name: str,
    detector: FittedDetector,
    tables: dict[str, ScoreTable],
    samples: dict[str, list[Sample]],
    notes: list[str],
) -> Run:
    point = detector.decision_point
    own = "eer" if point is None else f"threshold={point!r}"
    if point != 0 and any(Criterion.parse(text).threshold == 0 for text in protocol.criteria):
        meaning = (
            f"which is {point!r} for {name}"
            if point is not None
            else f"but {name} has none and takes the EER"
        )
        notes.append(f"threshold=0 stands for a classifier's own decision point, {meaning}.")
    units = {protocol.anatomy: tables}
    return recorded_run("pad", protocol, pipeline, name, units, samples, notes, decision_point=own)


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


def blank_tables(protocol: PadProtocol, pipeline: Pipeline) -> list[ScoreTable]:
    """Tables with the columns that a run's will have, and no scores."""
    return [pad_table(protocol, rows, extraction.samples_of(rows)) for rows in protocol.catalogues]


def for_tuning(protocol: PadProtocol, pipeline: Pipeline) -> PadProtocol:
    """The protocol without eval. If it has no dev, every other person of Train stands in for that."""
    if "dev" in protocol.groups:
        return replace(protocol, groups={name: protocol.groups[name] for name in ("train", "dev")})
    train = protocol.groups["train"]
    # Targets first, so that each half has some.
    ordered = train.assign(bona_fide=train["species"] == "").sort_values(["bona_fide", "person"])
    held_out = train["person"].isin(ordered["person"].unique()[1::2])
    return replace(protocol, groups={"train": train[~held_out], "dev": train[held_out]})


def judging_level(protocol: PadProtocol, level: str) -> PadProtocol:
    """The protocol with only one level's species judged. Training and the threshold still use them all."""
    levels = sorted(set(protocol.levels.values()))
    if level.upper() not in levels:
        known = f"its levels are {', '.join(levels)}" if levels else "its species have no levels"
        raise InputError(f'{protocol.name} has no level "{level}"; {known}')
    if "eval" not in protocol.groups:
        raise InputError(
            f"--level chooses among the attacks of eval, and {protocol.name} has no eval list; add eval.csv, "
            "or leave --level out and read each level's APCER on dev"
        )
    judged = protocol.groups["eval"]
    kept = judged["species"].map(lambda species: protocol.levels.get(species) == level.upper()).astype(bool)
    if not kept.any():
        raise InputError(f"{protocol.name} judges no species of level {level.upper()}")
    return replace(protocol, groups={**protocol.groups, "eval": judged[kept | (judged["species"] == "")]})
