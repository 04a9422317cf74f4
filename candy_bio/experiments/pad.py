"""A presentation attack detection experiment, from a protocol and a pipeline to its score tables."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector
from sklearn.pipeline import Pipeline

from candy_bio.baselines.steps import parts_of
from candy_bio.core.errors import InputError
from candy_bio.experiments.copies import without_copies
from candy_bio.experiments.detector import Detector
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runs.provenance import recorded_run
from candy_bio.experiments.runs.run import Run
from candy_bio.experiments.runs.score_tables import pad_table
from candy_bio.experiments.runtime import extraction, fitting
from candy_bio.experiments.runtime.calls import apply
from candy_bio.experiments.runtime.chain import Chain
from candy_bio.protocols.model import PadProtocol


def run_pad(protocol: PadProtocol, pipeline: Pipeline, name: str, engine: Engine) -> Run:
    """Fit on the training group, and score every group."""
    return scored_run(protocol, pipeline, name, fit_detector(protocol, pipeline, engine, name), engine)


def scored_run(
    protocol: PadProtocol, pipeline: Pipeline, name: str, detector: Detector, engine: Engine
) -> Run:
    label, samples = f"{protocol.name} {name}", {}
    for group, catalogue in protocol.groups.items():
        if group == "train":
            samples[group] = detector.training
            continue
        samples[group] = extraction.survey(
            engine, detector.chain, extraction.samples_of(catalogue), f"{label}: {group}"
        )
        extraction.refuse_mass_failure(samples[group], f"the {group} group of {protocol.name}")
    tables = {}
    for group, surveyed in without_copies(samples).items():
        judged, scores = detector.score(engine, surveyed, f"{label}: {group} scores")
        tables[group] = pad_table(protocol, protocol.groups[group], judged, scores)
    return recorded_run(protocol, pipeline, name, {protocol.anatomy: tables}, samples)


def fit_detector(protocol: PadProtocol, pipeline: Pipeline, engine: Engine, name: str = "") -> Detector:
    """Fit the pipeline on the training group. No other group's samples are read."""
    train = protocol.groups["train"]
    bona_fide = (train["species"] == "").to_numpy()
    if not bona_fide.any():
        raise InputError(f"the training group of {protocol.name} has no bona fide samples")
    if bona_fide.all() and "dev" not in protocol.groups:
        raise InputError(
            f"the training group of {protocol.name} has no attacks, so no threshold can be set on it"
        )
    samples, chain, steps = extraction.samples_of(train), Chain(engine.cache), list(pipeline.steps)
    while len(steps) > 1 and (ready := fitting.without_training(steps[0][1])) is not None:
        chain = extraction.extend(chain, steps.pop(0)[0], ready, samples)
    if len(parts_of(pipeline)) > 1:
        raise InputError("a PAD pipeline scores a whole presentation; its region step must give one region")

    label = f"{protocol.name} {name}: train"
    samples = extraction.survey(engine, chain, samples, label)
    extraction.refuse_mass_failure(samples, f"the training group of {protocol.name}")
    usable = np.array([not sample.failure for sample in samples])
    if _is_one_class(pipeline[-1]):
        usable &= bona_fide
    chosen = list(compress(samples, usable))
    values = [value for (value,) in fitting.training_values(engine, chain, chosen, steps[0][0], label)]
    return Detector(chain, _fitted(steps, values, bona_fide[usable].astype(int)), samples)


def _fitted(steps: Sequence[tuple[str, Any]], values: list[Any], labels: Any) -> list[tuple[str, Any]]:
    *transformers, (last_name, classifier) = steps
    fitted = []
    for name, step in transformers:
        fitted.append((name, fitting.fitted(name, step, values, labels)))
        outcomes = apply(*fitted[-1], [("from the training group", [value]) for value in values])
        kept = [not isinstance(outcome, str) for outcome in outcomes]
        values, labels = [outcome[0] for outcome in compress(outcomes, kept)], labels[kept]
    classifier = fitting.fitted(last_name, classifier, values, labels)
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


def judging_level(protocol: PadProtocol, level: str) -> PadProtocol:
    """The protocol with only one level's species judged. Training and the threshold still use them all."""
    levels = sorted(set(protocol.levels.values()))
    if level.upper() not in levels:
        known = f"its levels are {', '.join(levels)}" if levels else "its species have no levels"
        raise InputError(f'{protocol.name} has no level "{level}"; {known}')
    judged = protocol.groups["eval"]
    kept = judged["species"].map(lambda species: protocol.levels.get(species) == level.upper()).astype(bool)
    if not kept.any():
        raise InputError(f"{protocol.name} judges no species of level {level.upper()}")
    return replace(protocol, groups={**protocol.groups, "eval": judged[kept | (judged["species"] == "")]})
