"""A presentation attack detection job, from a protocol and a pipeline to its score tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from candy_bio import arrays
from candy_bio.baselines.pad.classifiers import DistanceAndMargin
from candy_bio.baselines.pad.cues import doubt_about_threshold
from candy_bio.core.errors import InputError
from candy_bio.core.samples import LitFrames
from candy_bio.experiments import keeping
from candy_bio.experiments.copies import without_copies
from candy_bio.experiments.score_tables import pad_table, with_picture_qualities, with_scores
from candy_bio.experiments.scoring import Scored, Setup, new_run
from candy_bio.metrics import Criterion
from candy_bio.metrics.table import ScoreTable
from candy_bio.models.model import Model
from candy_bio.models.people import LeakError, refuse_declared_leaks
from candy_bio.models.proof import detector_trials
from candy_bio.pipelines.detector import FittedDetector
from candy_bio.pipelines.detector_training import Training, extract_group
from candy_bio.pipelines.fitting import learns
from candy_bio.protocols import pad_protocols
from candy_bio.protocols.accounting import narrowed
from candy_bio.protocols.model import PadProtocol
from candy_bio.protocols.unseen import with_only_species
from candy_bio.runs.job import ProtocolChoice
from candy_bio.runs.run import Run
from candy_bio.runs.thresholds import Thresholds
from candy_bio.runtime import extraction
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.digest import installation_digest
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.measures import qualities

_IN_SAMPLE = "Train's scores are of the samples that the detector was fitted on, so its rates are optimistic."
_DEV_VALIDATES = (
    "Dev validated the training and also sets the threshold, so its rates are optimistic. Eval did neither."
)
_TRAIN_VALIDATES = "About a fifth of the training people only validated the training, as X_val."


class DetectorRun(NamedTuple):
    """A fitted detector, its run, and the samples of each group that it scored."""

    detector: FittedDetector
    run: Run
    samples: Mapping[str, Sequence[Sample]]


def open_protocols(choice: ProtocolChoice, seed: int) -> list[PadProtocol]:
    """Every protocol that the choice's source stands for."""
    protocols = pad_protocols(
        [choice.source], data=choice.data, anatomy=choice.anatomy, subjects=choice.subjects, seed=seed
    )
    return [_with_one_level(one, choice.level) for one in protocols] if choice.level else protocols


def score(setup: Setup, engine: Engine) -> Scored:
    """Fit the detector on the training group, unless a model is given, and score every group."""
    evaluated = {group: rows for group, rows in setup.protocol.groups.items() if group != "train"}
    refuse_declared_leaks(setup.pipeline.steps, setup.protocol.name, evaluated)
    outcome = _score_model(setup, setup.model, engine) if setup.model else fit_and_score(setup, engine)
    samples = [sample for own in outcome.samples.values() for sample in own]
    return Scored(outcome.run, partial(_score_more, setup, outcome.detector), samples)


def fit_and_score(setup: Setup, engine: Engine) -> DetectorRun:
    """Fit the detector on the training group, score every group, and keep the detector as the run's model."""
    protocol: PadProtocol = setup.protocol
    training = Training.of(protocol, setup.pipeline, setup.start, engine, setup.label)
    detector = training.fit()
    samples = {"train": training.samples}
    for group in protocol.groups:
        if group != "train":
            samples[group] = extract_group(protocol, group, detector.chain, engine, setup.label)
    tables = _score_tables(setup, detector, samples, engine)
    proof = detector_trials(tables, samples)

    is_trained = any(learns(step) for _, step in training.steps)
    notes: list[str] = []
    if is_trained and "dev" not in protocol.groups:
        tables["train"], notes = _threshold_scores(setup, training, tables["train"], engine)
    if training.validating_steps:
        notes.append(_DEV_VALIDATES if training.dev else _TRAIN_VALIDATES)
    run = replace(_new_run(setup, detector, tables, samples, notes), proof=proof)
    run = replace(run, notes=(*run.notes, *_notes_on_thresholds(run, detector)))

    groups = {group: (protocol.groups[group], own) for group, own in samples.items()}
    cached_steps = [(link.name, link.step) for link in detector.chain.links]
    steps = [*cached_steps, *detector.steps]
    trained = groups["train"] if is_trained else None
    run = keeping.with_new_model(run, setup, steps, groups, trained, cached_steps=len(cached_steps))
    return DetectorRun(detector, run, samples)


def _notes_on_thresholds(run: Run, detector: FittedDetector) -> list[str]:
    """A warning for each criterion whose threshold is too low for `texture` to stop unseen attacks."""
    _, classifier = detector.steps[-1]
    if not isinstance(classifier, DistanceAndMargin):
        return []
    doubts = {text: doubt_about_threshold(classifier, run.at(text).threshold) for text in run.criteria}
    return [f"At {criterion}, {run.pipeline} {doubt}." for criterion, doubt in doubts.items() if doubt]


def _threshold_scores(
    setup: Setup, training: Training, in_sample: ScoreTable, engine: Engine
) -> tuple[ScoreTable, list[str]]:
    """The training group's table as it sets the threshold, and the notes that say how it was made."""
    if setup.in_sample:
        return in_sample, [_IN_SAMPLE]
    scores, rows = training.held_out_scores(engine, in_sample.scores, setup.label)
    table = with_scores(in_sample, scores, in_sample.name)
    notes = _classes_of_one_person(training.catalogue)
    if rows.all():
        return table, notes
    people = training.catalogue["person"]
    note = (
        f"{setup.name} is slow to train, so its threshold comes from one further fit. Train's scores are of "
        f"the {rows.sum()} of its {len(rows)} samples that this fit left out, from {people[rows].nunique()} "
        f"of {people.nunique()} people."
    )
    return table[np.flatnonzero(rows)], [*notes, note]


def _classes_of_one_person(catalogue: pd.DataFrame) -> list[str]:
    """A note for each class of the training group whose only person cannot be held out."""
    is_attack = catalogue["species"] != ""
    classes = {"attacks": catalogue[is_attack], "bona fide samples": catalogue[~is_attack]}
    return [
        f"The {name} of train are all of one person, who cannot be held out to set the threshold. "
        "It may not carry over to other people."
        for name, rows in classes.items()
        if rows["person"].nunique() == 1
    ]


def _score_model(setup: Setup, model: Model, engine: Engine) -> DetectorRun:
    """Score a fitted model. The training group is scored only if it stands in for a development group."""
    protocol: PadProtocol = setup.protocol
    detector = FittedDetector(setup.start, model.pipeline.steps[len(setup.start.links) :])
    samples, notes = {}, []
    for group, rows in protocol.groups.items():
        if group == "train" and "dev" in protocol.groups:
            continue
        try:
            keeping.checked_for_leaks(model, protocol, {group: (rows, ())})  # by name, before the work
            extracted = extract_group(protocol, group, detector.chain, engine, setup.label)
            keeping.checked_for_leaks(model, protocol, {group: (rows, extracted)})  # and by picture
            samples[group] = extracted
        except LeakError:
            if group != "train":
                raise
            notes.append(f"The model was trained on people of Train, so {protocol.name} sets no threshold.")
    tables = _score_tables(setup, detector, samples, engine)
    run = replace(_new_run(setup, detector, tables, samples, notes), proof=detector_trials(tables, samples))
    groups = {group: (protocol.groups[group], own) for group, own in samples.items()}
    return DetectorRun(detector, keeping.with_given_model(run, protocol, model, groups), samples)


def _score_more(
    setup: Setup, detector: FittedDetector, protocol: PadProtocol, engine: Engine
) -> dict[str, ScoreTable]:
    """Score another evaluation group with a fitted detector. Any number of its samples may fail."""
    listed = extraction.samples_of(protocol.groups["eval"])
    samples = extraction.extract(engine, detector.chain, listed, f"{setup.label}: degraded")
    tables = _score_tables(replace(setup, protocol=protocol), detector, {"eval": samples}, engine)
    return {protocol.anatomy: tables["eval"]}


def _score_tables(
    setup: Setup, detector: FittedDetector, samples: Mapping[str, Sequence[Sample]], engine: Engine
) -> dict[str, ScoreTable]:
    """For each group, a table with the detector's score of each presentation."""
    tables = {}
    for group, extracted in without_copies(samples).items():
        rows = setup.protocol.groups[group]
        scored, scores = detector.score(engine, extracted, f"{setup.label}: {group} scores")
        table = with_scores(pad_table(setup.protocol, rows, scored), scores, f"{setup.label} ({group})")
        if setup.measures_quality:  # only on request, since it reads every picture again
            table = with_picture_qualities(table, _picture_qualities(rows, engine, setup.label))
        tables[group] = table
    return tables


def _picture_qualities(rows: pd.DataFrame, engine: Engine, label: str) -> list[float]:
    """The vein quality of each presentation's whole picture."""
    label, chain = f"{label}: quality", engine.empty_chain
    samples = extraction.extract(engine, chain, extraction.samples_of(rows), label)
    return extraction.in_tasks(engine, label, partial(_measure_pictures, chain), samples)


def _measure_pictures(chain: Chain, samples: Sequence[Sample]) -> list[float]:
    """The vein quality of each sample's picture, from the cache if it is there."""
    key = key_of(installation_digest(), "qualities", *(sample.fingerprint for sample in samples))
    if (entry := chain.cache.read(key)) is not None:
        return list(arrays.loads(entry))
    found = []
    for sample in samples:
        picture = None if sample.failure else chain.values([sample])[0][0]
        if isinstance(picture, LitFrames):
            picture = np.mean(picture.images, axis=0)
        found += qualities([picture])
    chain.cache.write(key, arrays.dumps(found))
    return found


def _new_run(
    setup: Setup,
    detector: FittedDetector,
    tables: Mapping[str, ScoreTable],
    samples: Mapping[str, Sequence[Sample]],
    notes: list[str],
) -> Run:
    """A run in which "threshold=0" stands for the classifier's own decision point."""
    point = detector.decision_point
    if point != 0 and any(Criterion.parse(text).threshold == 0 for text in setup.protocol.criteria):
        if point is None:
            meaning = f"but {setup.name} has none and takes the EER"
        else:
            meaning = f"which is {point!r} for {setup.name}"
        notes = [*notes, f"threshold=0 stands for a classifier's own decision point, {meaning}."]
    thresholds = Thresholds(decision_point="eer" if point is None else f"threshold={point!r}")
    run = new_run("pad", setup, {setup.protocol.anatomy: tables}, samples)
    return replace(run, thresholds=thresholds, notes=tuple(notes))


def blank_tables(protocol: PadProtocol, pipeline: Pipeline) -> list[ScoreTable]:
    """Tables with the columns that a run's will have, and no scores."""
    return [pad_table(protocol, rows, extraction.samples_of(rows)) for rows in protocol.catalogues]


def for_tuning(protocol: PadProtocol) -> PadProtocol:
    """The protocol that a sweep runs on. It has no evaluation group.

    A sweep needs people who did not train the detector. If the protocol has no development group, half of the
    training people are set aside for this.
    """
    if "dev" in protocol.groups:
        return replace(protocol, groups={name: protocol.groups[name] for name in ("train", "dev")})
    train = protocol.groups["train"]
    # Those whom attacks copy come first, so that each half has some.
    ordered = train.assign(bona_fide=train["species"] == "").sort_values(["bona_fide", "person"])
    held_out = train["person"].isin(ordered["person"].unique()[1::2])
    return replace(protocol, groups={"train": train[~held_out], "dev": train[held_out]})


def tuning_error(figures: Mapping[str, Any]) -> float:
    """Half the total error. Failed samples count, so that a sweep cannot win by rejecting hard ones."""
    failed = figures["bpnrr"].rate
    bona_fide_rejected = failed + (1 - failed) * figures["bpcer"].rate
    return float(figures["apcer"].rate + bona_fide_rejected) / 2


def _with_one_level(protocol: PadProtocol, level: str) -> PadProtocol:
    """The protocol with only one level's species in eval. Training and the threshold still use them all."""
    levels = sorted(set(protocol.levels.values()))
    if level.upper() not in levels:
        known = f"its levels are {', '.join(levels)}" if levels else "its species have no levels"
        raise InputError(f'{protocol.name} has no level "{level}"; {known}')
    if "eval" not in protocol.groups:
        raise InputError(
            f"--level chooses among the attacks of eval, and {protocol.name} has no eval list; add eval.csv, "
            "or leave --level out and read each level's APCER on dev"
        )
    species = [name for name, its_level in protocol.levels.items() if its_level == level.upper()]
    if not protocol.groups["eval"]["species"].isin(species).any():
        raise InputError(f"{protocol.name} has no attacks of level {level.upper()} in eval; choose another")
    return narrowed(protocol, with_only_species(protocol, {"eval": species}), "left out by --level")
