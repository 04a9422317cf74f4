"""From jobs to runs.

Jobs share work in two ways. Regions, templates and tiles of scores are in the engine's cache. What one job
needs of another, such as the fitted steps of the clean job for a degraded one, is kept in the runner's memo.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import pipeline_file, pipeline_name
from candy_bio.baselines.user_code import return_to
from candy_bio.controls.control import Control
from candy_bio.core.json_values import json_ready
from candy_bio.experiments.conditions import degraded, with_copies_failed, with_degraded_scores
from candy_bio.experiments.controls import measuring_chain, run_controls
from candy_bio.experiments.costs import measure_cost
from candy_bio.experiments.fits import planned_fits
from candy_bio.experiments.keeping import with_fitted_steps
from candy_bio.experiments.opening import Memo, Opener, as_hashable
from candy_bio.experiments.recording import with_record
from candy_bio.experiments.scoring import Scored, Setup, data_fingerprint
from candy_bio.experiments.sweep import candidates_of
from candy_bio.experiments.tasks import PROCEDURES
from candy_bio.experiments.vulnerability import Guard, detector_protocol, detector_source
from candy_bio.metrics.table import ScoreTable, arrays
from candy_bio.models.model import Model
from candy_bio.models.people import unknown_people_notes
from candy_bio.pipelines.fitting import training_seeds
from candy_bio.pipelines.networks import backbone_notes, loss_curves, pin_backbones
from candy_bio.pipelines.parameters import with_settings
from candy_bio.pipelines.preparation import fixed_start
from candy_bio.protocols.model import AnyProtocol, VerificationProtocol
from candy_bio.runs.job import Job, PipelineLike
from candy_bio.runs.parts import as_part, part_of
from candy_bio.runs.run import Candidate, Run
from candy_bio.runtime.chain import Chain, Sample, fingerprinted
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.extraction import samples_of

_IDENTICAL = "Every repeat gave the same scores, since nothing here is random. --folds varies the people."


class Runner:
    """Runs jobs on one engine."""

    def __init__(self, opener: Opener, engine: Engine) -> None:
        self._opener = opener
        self._engine = engine
        self._memo = Memo()
        self._current_pipeline: object = None

    def run_all(self, jobs: Sequence[Job]) -> list[Run]:
        """Say how many fits of a network the jobs will make, and run them."""
        self._engine.fits.plan(planned_fits(jobs, self._opener))
        return [self.run(job) for job in jobs]

    def run(self, job: Job) -> Run:
        """Fit, score and record one job."""
        scored = self._scored(job.undegraded)
        run = self._behind_detector(scored.run, job.undegraded)
        if job.condition:
            self._turn_to(job.pipeline.source)
            tables = scored.score_more(self._opener.degraded_protocol(job), self._engine)
            run = self._behind_detector(with_degraded_scores(run, tables), job)
        elif job.has_controls:
            run = replace(run, controls=self._controls(job, scored))
        run = replace(run, account=self._opener.account(job))
        if job.searches_everyone:
            run = replace(run, searches=self._searches(job))
        run = self._with_seeds_and_cost(run, job.undegraded)
        return with_record(as_part(run, job.part), job, self._opener)

    def _searches(self, job: Job) -> dict[str, ScoreTable]:
        """For each unit, the scores of the fold's probes against the references of all the folds."""
        self._turn_to(job.pipeline.source)
        score, protocol = self._scored(job.undegraded).score_more, self._opener.search_protocol(job)
        clean = self._memo.get(("searches", job.undegraded), lambda: score(protocol, self._engine))
        if job.condition is None:
            return clean
        tables = score(degraded(protocol, job.condition, job.seed), self._engine)
        return {unit: with_copies_failed(table, clean[unit]) for unit, table in tables.items()}

    def _with_seeds_and_cost(self, run: Run, job: Job) -> Run:
        """The run with its training seeds and loss curves, and its cost if the job asks for that."""
        model = run.kept
        assert isinstance(model, Model)
        run = replace(run, training_seeds=training_seeds(model.steps, model.seed))
        run = replace(run, loss_curves=loss_curves(model.steps))
        run = replace(run, notes=(*run.notes, *backbone_notes(run.pipeline, model.steps)))
        if not job.measures_cost:
            return run
        self._turn_to(job.pipeline.source)
        samples = self._opener.protocol(job).catalogues[-1]
        return replace(run, cost=self._memo.get(("cost", job), lambda: measure_cost(model, samples)))

    def _scored(self, job: Job) -> Scored:
        """The scores of a job on clean probes, before any detector is put in front of its matcher."""
        if job.training:
            return self._memo.get(("scored", job), lambda: self._score_trained_model(job))
        if job.model is not None:
            return self._memo.get(("scored", job), lambda: self._score_given_model(job))
        return self._memo.get(("scored", job), lambda: self._fit_and_score(job))

    def _fit_and_score(self, job: Job) -> Scored:
        """Choose the values of the job's sweep, if it has one. Then fit its pipeline, and score."""
        self._begin(job)
        protocol, pipeline, choice = self._opener.protocol(job), self._opener.pipeline(job), job.pipeline
        candidates = self._sweep(job) if choice.sweep else []
        best = min(candidates, key=lambda candidate: candidate.errors).settings if candidates else {}
        scored = PROCEDURES[job.task].score(self._setup(job, protocol, pipeline, dict(best)), self._engine)

        notes = [*protocol.notes, *scored.run.notes, *unknown_people_notes(pipeline.steps, protocol)]
        if choice.settings:
            assignments = ", ".join(f"{name}={value}" for name, value in choice.settings.items())
            notes.append(f"The pipeline {choice.name} runs with {assignments}.")
        tried = tuple(one._replace(settings=json_ready(one.settings)) for one in candidates)
        run = replace(scored.run, notes=tuple(notes), sweep=tried)
        if job.fold and job.task == "verification":
            run = replace(run, data_fingerprint=self._fingerprint_of_all_folds(job, scored.samples))
        return scored._replace(run=run)

    def _fingerprint_of_all_folds(self, job: Job, already_read: Sequence[Sample]) -> str:
        """The fingerprint of the samples of every fold.

        A pipeline that learns trains on some folds, and so scores fewer samples than one that does not. The
        two have still run on the same data.
        """
        protocol = self._opener.fold(job)
        assert isinstance(protocol, VerificationProtocol)
        known = {id(sample.source): sample for sample in already_read}
        sides = [rows for group in protocol.groups.values() for rows in (group.references, group.probes)]
        samples = [known.get(id(sample.source), sample) for rows in sides for sample in samples_of(rows)]
        return self._memo.get(
            ("fingerprint", job.protocol, job.seed), lambda: data_fingerprint(map(fingerprinted, samples))
        )

    def _sweep(self, job: Job) -> list[Candidate]:
        """The errors of each combination of the job's sweep, on people outside the evaluation group."""
        procedure = PROCEDURES[job.task]
        protocol, pipeline = procedure.for_tuning(self._opener.protocol(job)), self._opener.pipeline(job)
        candidates = []
        for settings in candidates_of(job.pipeline.sweep):
            setup = replace(self._setup(job, protocol, pipeline, settings), measures_quality=False)
            dev = procedure.score(setup, self._engine).run.results[0].groups["dev"]
            candidates.append(Candidate(settings, procedure.tuning_error(dev), float(dev["eer"])))
        return candidates

    def _setup(
        self, job: Job, protocol: AnyProtocol, pipeline: Pipeline, settings: dict[str, object]
    ) -> Setup:
        """What the job's task needs to score the pipeline with these further settings."""
        pipeline = with_settings(pipeline, settings)
        pin_backbones(pipeline)
        # The folds share the first steps, so that the cache serves them all even if those are a user's.
        key = ("start", job.protocol, job.pipeline, job.seed, settings)
        start = self._memo.get(key, lambda: fixed_start(pipeline, job.task, self._empty_chain(job)))
        return Setup(job.pipeline.name, protocol, pipeline, start, job.in_sample, job.measures_quality)

    def _score_given_model(self, job: Job) -> Scored:
        """Score the job's protocol with its model, and fit nothing."""
        self._begin(job)
        protocol, model = self._opener.protocol(job), self._opener.model(job)
        chain = replace(self._empty_chain(job), seed=model.seed).for_first_step(model.pipeline[0])
        start = with_fitted_steps(chain, model.pipeline.steps[: model.cached_steps])
        setup = Setup(
            job.pipeline.name,
            protocol,
            model.pipeline,
            start,
            measures_quality=job.measures_quality,
            model=model,
        )
        scored = PROCEDURES[job.task].score(setup, self._engine)
        return scored._replace(run=replace(scored.run, notes=(*protocol.notes, *scored.run.notes)))

    def _score_trained_model(self, job: Job) -> Scored:
        """Run the job that makes the model, and score this job's protocol with that model."""
        assert job.training
        made = self._scored(job.training).run
        scored = self._score_given_model(replace(job, training=None, model=made.model))
        notes = [f"On {made.protocol}: {note}" for note in made.notes]
        return scored._replace(run=replace(scored.run, notes=(*notes, *scored.run.notes), sweep=made.sweep))

    def _behind_detector(self, run: Run, job: Job) -> Run:
        """The run with the scores of the job's attack detector, if it has one.

        One fitted detector serves every matcher and condition of a protocol.
        """
        if job.detector is None:
            return run
        training = detector_protocol(self._opener.protocol(job), job.detector)
        source = detector_source(training, job.detector)
        settings = job.detector.settings or {}
        self._turn_to(source)

        def fit() -> Guard:
            pipeline = self._opener.loaded_pipeline(source, training.anatomy, "pad", job.seed)
            pipeline = with_settings(pipeline, settings)
            start = fixed_start(pipeline, "pad", replace(self._engine.empty_chain, seed=job.seed))
            setup = Setup(pipeline_name(source), training, pipeline, start, job.in_sample)
            return Guard.fit(setup, self._engine)

        key = (job.protocol, job.fold, job.seed, job.detector, job.in_sample)
        guard = self._memo.get(("guard", *key), fit)
        protocol = self._opener.degraded_protocol(job) if job.condition else self._opener.protocol(job)
        scores = self._memo.get((job.condition, *key), lambda: guard.probe_scores(protocol, self._engine))
        return guard.added_to(run, scores)

    def _controls(self, job: Job, scored: Scored) -> tuple[Control, ...]:
        """The controls of the job's protocol and fold, which all pipelines share."""
        key = ("controls", job.protocol, job.fold, job.seed)
        return self._memo.get(key, lambda: run_controls(self._opener.fold(job), self._engine, scored.samples))

    def _empty_chain(self, job: Job) -> Chain:
        """The chain that the job's steps are added to."""
        chain = self._engine.empty_chain
        return measuring_chain(chain, job.task) if job.has_controls else chain

    def _begin(self, job: Job) -> None:
        """Make the engine ready for the job. What a user's steps made serves only that pipeline's folds."""
        pipeline = as_hashable((job.protocol, job.pipeline, job.seed))
        if pipeline != self._current_pipeline:
            self._current_pipeline = pipeline
            self._engine.begin_run(job.seed)
        self._turn_to(job.pipeline.source)

    def _turn_to(self, source: PipelineLike | None) -> None:
        """Let the steps of a pipeline file import the modules beside it, and not those beside another."""
        file: Path | None = pipeline_file(source)
        if file and return_to(file):
            self._engine.stop_processes()  # they hold the other file's modules


def note_identical_repeats(runs: Sequence[Run]) -> list[Run]:
    """The runs, with a note on those whose repeats all gave the same scores.

    A deviation of 0 would read as a stable method, where it only means that nothing was random.
    """
    repeats: dict[object, list[Run]] = {}
    for run in runs:
        all_but_seed = part_of(run)._replace(seed=None), run.pipeline
        repeats.setdefault(all_but_seed, []).append(run)
    identical = set()
    for first, *others in repeats.values():
        if others and part_of(first).seed is not None and all(_same_scores(first, one) for one in others):
            identical |= {first, *others}
    return [replace(run, notes=(*run.notes, _IDENTICAL)) if run in identical else run for run in runs]


def _same_scores(first: Run, other: Run) -> bool:
    """Whether two runs have the same scores in every group."""
    first_tables, other_tables = first.score_tables[first.main_unit], other.score_tables[other.main_unit]
    return all(
        arrays.equal(table.scores, other_tables[group].scores) for group, table in first_tables.items()
    )
