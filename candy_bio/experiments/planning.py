"""From a request to its jobs. Every refusal that can come before the work comes from `plan`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from candy_bio.baselines.named import pipeline_name
from candy_bio.core.errors import InputError
from candy_bio.experiments import checks
from candy_bio.experiments.conditions import conditions_of
from candy_bio.experiments.fold_trials import trains_on_any
from candy_bio.experiments.opening import Opener
from candy_bio.experiments.published import published_jobs
from candy_bio.experiments.request import DEFAULTS, Request, listed
from candy_bio.experiments.room import require_room
from candy_bio.models.model import Model
from candy_bio.pipelines.parameters import parameter_names, require_known
from candy_bio.protocols.model import VerificationProtocol
from candy_bio.protocols.named import folder_of
from candy_bio.runs.arranging import named_apart
from candy_bio.runs.cost import split_figures
from candy_bio.runs.job import DetectorChoice, Fold, Job, PipelineChoice, PipelineLike, ProtocolChoice
from candy_bio.runs.run import Run

_UNDECIDED = PipelineChoice(name="", source=None)
_NOT_FOR_TRAINING = ("subjects", "impostors", "level", "detector", "figures", "quality")
"""With --train-on, these options describe only the evaluation. All others also apply to the training."""


def plan(request: Request, opener: Opener) -> list[Job]:
    """Check the request, and expand it into jobs by seed, protocol, pipeline, variant, fold and condition."""
    checks.check_options(request)

    jobs = protocol_jobs(request, opener)
    if request.as_published:
        jobs = published_jobs(jobs, _by_name(request.pipelines))
    elif request.model is not None:
        jobs = _with_model(jobs, request, opener)
    elif request.train_on is not None:
        jobs = _with_training(jobs, request, opener)
    else:
        jobs = _with_pipelines(jobs, request, opener)
    jobs = _with_repeats(jobs, request.repeats)
    jobs = _with_folds(jobs, request.folds)
    jobs = _with_searches(jobs, request, opener)
    jobs = _with_conditions(jobs, request.degrade or {})

    checks.check_jobs(jobs, request, opener)
    require_room(jobs, request, opener)
    return jobs


def protocol_jobs(request: Request, opener: Opener) -> list[Job]:
    """A job for each protocol that the request names. Its pipeline is still to be chosen."""
    _, costs = split_figures(listed(request.figures))
    detector = None
    if request.detector is not None:
        detector = DetectorChoice(request.detector, request.detector_criterion)
    return [
        Job(
            task=request.task,
            protocol=protocol,
            pipeline=_UNDECIDED,
            seed=request.seed,
            in_sample=request.in_sample,
            measures_quality=request.quality == "vein_quality",
            measures_cost=bool(costs),
            detector=detector,
            has_controls=request.task == "pad" if request.controls is None else bool(request.controls),
        )
        for protocol in _protocol_choices(request, opener)
    ]


def _protocol_choices(request: Request, opener: Opener) -> list[ProtocolChoice]:
    """One choice for each protocol, even if it is named twice, as P5 is by "all P5"."""
    choices, descriptions = {}, {}
    for source in request.protocols:
        of_source = ProtocolChoice(
            name="",
            source=source,
            member="",
            data=request.data,
            anatomy=request.anatomy,
            subjects=request.subjects,
            impostors=request.impostors,
            level=request.level,
            criteria=listed(request.criterion),
        )
        origin = folder_of(source) if isinstance(source, str | PathLike) else source
        for protocol in opener.protocols_of(of_source, request.task, request.seed):
            choices[origin, protocol.name] = replace(of_source, member=protocol.name)
            descriptions[origin, protocol.name] = protocol.origin.description
    names = named_apart([choice.member for choice in choices.values()], list(descriptions.values()))
    return [replace(choice, name=name) for choice, name in zip(choices.values(), names, strict=True)]


def _with_pipelines(jobs: Iterable[Job], request: Request, opener: Opener) -> list[Job]:
    """Each job with each pipeline: first as it is, which is the baseline, and then as each variant of it."""
    settings, sweep, variants = request.settings or {}, request.sweep or {}, request.variants or {}
    baselines = []
    for job in jobs:
        sources = _by_name(request.pipelines or [opener.whole_protocol(job).pipeline])
        for name, source in sources.items():
            baselines.append(replace(job, pipeline=PipelineChoice(name=name, source=source)))
    pipelines = [opener.pipeline(job) for job in baselines]
    require_known([*settings, *sweep], pipelines)
    checks.check_variants(variants, pipelines)

    expanded = []
    for job, pipeline in zip(baselines, pipelines, strict=True):
        choices = [job.pipeline]
        for name, changes in variants.items():
            if checks.variant_applies(changes, pipeline):
                choices.append(replace(job.pipeline, name=f"{job.pipeline.name}, {name}", variant=changes))
        for choice in choices:
            # A variant overrules a setting or a sweep of the same parameter, and may have taken its step out.
            variant_pipeline = opener.pipeline(replace(job, pipeline=choice))
            free = set(parameter_names(variant_pipeline)) - set(choice.variant)
            changed = replace(choice, settings=_only(settings, free), sweep=_only(sweep, free))
            expanded.append(replace(job, pipeline=changed))
    return expanded


def _with_model(jobs: Sequence[Job], request: Request, opener: Opener) -> list[Job]:
    """Each job with the fitted model of the request."""
    given = request.model.model if isinstance(request.model, Run) else request.model
    if not isinstance(given, str | PathLike | Model):
        raise InputError(f"model is a {type(given).__name__}; give a run folder, a Run or a Model")
    # Beside a model, a pipeline only supplies the code of the user's own steps.
    code = next(iter(_by_name(request.pipelines).values()), None)
    unnamed = PipelineChoice(name="", source=code)
    jobs = [replace(job, model=given, allow_changed_code=request.allow_changed_code) for job in jobs]
    model = opener.model(replace(jobs[0], pipeline=unnamed))
    model.require_task(request.task)
    return [replace(job, pipeline=replace(unnamed, name=model.name)) for job in jobs]


def _with_training(jobs: Sequence[Job], request: Request, opener: Opener) -> list[Job]:
    """Each job with each model that is to be made on the protocol `train_on`."""
    assert request.train_on is not None
    training = replace(request, protocols=[request.train_on], data=request.train_data, controls=False)
    training = replace(training, **{name: DEFAULTS[name] for name in _NOT_FOR_TRAINING})
    found = protocol_jobs(training, opener)
    is_simulated = opener.whole_protocol(found[0]).origin.simulation is not None
    if is_simulated and request.train_data is None and not Path(str(request.train_on)).is_dir():
        # Whoever gives real data does not mean to train on the simulator's.
        found = protocol_jobs(replace(training, data=request.data, subjects=request.subjects), opener)
    if len(found) != 1:
        raise InputError(f"--train-on {request.train_on} stands for {len(found)} protocols; name one")

    expanded = []
    model_jobs = _with_pipelines(found, request, opener)
    for job in jobs:
        for model_job in model_jobs:
            choice = model_job.pipeline
            expanded.append(
                replace(
                    job,
                    pipeline=PipelineChoice(name=choice.name, source=choice.source),
                    training=replace(model_job, scores_eval=bool(choice.sweep)),
                    in_sample=False,  # it concerns fitting, which only the training job does
                )
            )
    return expanded


def _with_repeats(jobs: list[Job], repeats: int) -> list[Job]:
    """Each job once for each of `repeats` seeds, from its own seed up."""
    if repeats == 1:
        return jobs
    return [
        replace(job, seed=(job.seed + step) % 2**32, is_repeat=True)
        for step in range(repeats)
        for job in jobs
    ]


def _with_folds(jobs: list[Job], count: int | None) -> list[Job]:
    """Each job once for each of `count` folds."""
    if count is None:
        return jobs
    return [replace(job, fold=Fold(number, count)) for job in jobs for number in range(1, count + 1)]


def _with_searches(jobs: list[Job], request: Request, opener: Opener) -> list[Job]:
    """For identification under folds, let each job search everyone, unless some of them train it."""
    if request.task != "verification" or request.folds is None or not checks.identifies(request):
        return jobs
    expanded = []
    for job in jobs:
        fold = opener.protocol(job)
        assert isinstance(fold, VerificationProtocol)
        may_search = not trains_on_any(fold, opener.everyones_trials(job))
        expanded.append(replace(job, searches_everyone=may_search))
    return expanded


def _with_conditions(jobs: list[Job], levels: Mapping[str, Any]) -> list[Job]:
    """Each job on clean probes, and then on probes that are degraded to each level."""
    conditions = [None, *conditions_of(levels)]
    return [replace(job, condition=condition) for job in jobs for condition in conditions]


def _by_name(sources: Sequence[PipelineLike] | Mapping[str, PipelineLike]) -> Mapping[str, PipelineLike]:
    """Pipelines under their short names, except where two would share one."""
    if isinstance(sources, Mapping):
        return sources
    short_names = Counter(map(pipeline_name, sources))
    uses: Counter[str] = Counter()
    named = {}
    for source in sources:
        name = pipeline_name(source)
        if short_names[name] > 1 and isinstance(source, str | PathLike):
            name = str(source)
        uses[name] += 1
        named[name if uses[name] == 1 else f"{name} ({uses[name]})"] = source
    return named


def _only(values: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    """The entries of `values` that have these names."""
    return {name: value for name, value in values.items() if name in names}
