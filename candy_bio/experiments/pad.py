"""A presentation attack detection experiment, from a protocol and a pipeline to its score tables."""

from dataclasses import replace

from sklearn.pipeline import Pipeline

from candy_bio.core.errors import InputError
from candy_bio.experiments import keeping
from candy_bio.experiments.copies import without_copies
from candy_bio.experiments.provenance import recorded_run
from candy_bio.experiments.score_tables import pad_table, with_scores
from candy_bio.metrics import Criterion
from candy_bio.metrics.table import ScoreTable
from candy_bio.models.model import Model
from candy_bio.models.people import LeakError, refuse_declared_leaks
from candy_bio.pipelines import fitting
from candy_bio.pipelines.detector import FittedDetector
from candy_bio.pipelines.detector_training import Training
from candy_bio.protocols.model import PadProtocol, is_condition
from candy_bio.runs.run import Run
from candy_bio.runtime import extraction
from candy_bio.runtime.chain import Sample
from candy_bio.runtime.engine import Engine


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
    learns = any(fitting.learns(step) for _, step in training.steps)
    sets_threshold = learns and "dev" not in protocol.groups
    held_out = training if sets_threshold and not in_sample else None
    tables, notes = _score_tables(protocol, detector, samples, engine, label, held_out), []
    if sets_threshold and in_sample:
        notes.append(
            "Train's scores are of the samples that the detector was fitted on, so its rates are optimistic."
        )
    run = _recorded(protocol, pipeline, name, detector, tables, samples, notes)
    groups = {group: (protocol.groups[group], own) for group, own in samples.items()}
    steps = [*((link.name, link.step) for link in detector.chain.links), *detector.fitted]
    trained = groups["train"] if learns else None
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
    tables = _score_tables(protocol, detector, groups, engine, label)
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


def _score_tables(
    protocol: PadProtocol,
    detector: FittedDetector,
    samples: dict[str, list[Sample]],
    engine: Engine,
    label: str,
    training: Training | None = None,
) -> dict[str, ScoreTable]:
    """With the detector's `training`, Train is scored out of fold."""
    tables = {}
    for group, extracted in without_copies(samples).items():
        judged, scores = detector.score(engine, extracted, f"{label}: {group} scores")
        if group == "train" and training:
            scores = training.out_of_fold(engine, scores, label)
        table = pad_table(protocol, protocol.groups[group], judged)
        tables[group] = with_scores(table, scores, f"{label} ({group})")
    return tables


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
