"""The refusals that come before any work: of options that cannot go together, and of jobs that cannot run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from candy_bio.baselines.steps import parts_of, wants_own_brightness
from candy_bio.core.errors import InputError
from candy_bio.core.files import require_unused, require_writable
from candy_bio.core.tasks import TASKS
from candy_bio.experiments.opening import Opener
from candy_bio.experiments.request import OPTIONS, Request, flags_of, listed
from candy_bio.experiments.sweep import candidates_of
from candy_bio.experiments.tasks import PROCEDURES
from candy_bio.experiments.vulnerability import detector_protocol, detector_source
from candy_bio.metrics import Criterion
from candy_bio.metrics.judging.breakdowns import MAX_BREAKDOWN
from candy_bio.metrics.judging.chosen_figures import ChosenFigure
from candy_bio.metrics.judging.discarding import VEIN_QUALITY, discard_figures
from candy_bio.pipelines.fitting import learns
from candy_bio.pipelines.parameters import parameter_names, require_known
from candy_bio.protocols.model import AnyProtocol, VerificationProtocol, without_attacks
from candy_bio.protocols.trials import trial_counts
from candy_bio.runs.cost import split_figures
from candy_bio.runs.job import Job
from candy_bio.runs.persons import require_fusable

_NEEDS = {"detector_criterion": "detector", "train_data": "train_on", "allow_changed_code": "model"}
"""Options that mean nothing without another."""
_REFUSED_WITH_A_FITTED_MODEL = {
    "model": ("folds", "fuse", "settings", "sweep", "variants", "in_sample", "train_on"),
    "train_on": ("folds", "fuse", "repeats"),
}
"""The options that evaluate one fitted model, and those that they would have to ignore."""
_FIXED_BY_PAPERS = (
    *("settings", "sweep", "variants", "model", "train_on"),
    *("criterion", "detector_criterion", "impostors", "folds"),
)
"""The options that --as-published would have to overrule."""
_OFF = ("off", "passthrough", "drop", None, False)


def check_options(request: Request) -> None:
    """Refuse what is wrong with the request itself, before any protocol or pipeline is opened."""
    if request.task not in TASKS:
        raise InputError(f'the task is "{request.task}"; use "verification" or "pad"')
    if not request.protocols:
        raise InputError("name a protocol; `candy-bio protocols list` shows the built-in ones")
    for name in filter(request.is_given, OPTIONS):
        _check_value(request, name)
    _check_combinations(request)
    for criterion in listed(request.criterion):
        Criterion.parse(criterion, task=request.task)
    if request.out is not None:
        require_unused(Path(request.out).expanduser())
    elif request.runs_folder is not None:
        require_writable(request.runs_folder)
    elif request.images:
        raise InputError("images go into the report of a run folder; give out too")


def _flag(name: str) -> str:
    return flags_of(name)[0]


def _check_value(request: Request, name: str) -> None:
    """Refuse an option that is for the other task, or a number that is out of its range."""
    option, value = OPTIONS[name], getattr(request, name)
    if not option.applies_to(request.task):
        raise InputError(f"{name} does not apply to {TASKS[request.task].title}; leave it out")
    if option.limits is None:
        return
    least, most = option.limits
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not is_whole or int(value) < least or (most is not None and int(value) > most):
        allowed = f"from {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{_flag(name)} is {value}, but must be a whole number {allowed}")


def _check_combinations(request: Request) -> None:
    """Refuse an option that another would overrule, or that lacks the option which it belongs to."""
    for name, needed in _NEEDS.items():
        if request.is_given(name) and not request.is_given(needed):
            raise InputError(f"{_flag(name)} belongs to {_flag(needed)}; give that too")
    for name, excluded in _REFUSED_WITH_A_FITTED_MODEL.items():
        given = [_flag(other) for other in excluded if request.is_given(other)]
        if name == "model" and len(request.pipelines) > 1:
            given.append("a second --pipeline")
        if request.is_given(name) and given:
            raise InputError(
                f"{_flag(name)} evaluates one fitted model, so it cannot take {' or '.join(given)}"
            )
    if request.as_published and (
        given := [_flag(name) for name in _FIXED_BY_PAPERS if request.is_given(name)]
    ):
        raise InputError(
            f"--as-published fixes the method, the trials and the thresholds, so it cannot take "
            f"{' or '.join(given)}; for only the paper's thresholds, give --in-sample"
        )
    for name in request.sweep or {}:
        if name in (request.settings or {}):
            raise InputError(f"--set gives {name} a value, and --sweep would choose another; leave one out")


def check_variants(variants: Mapping[str, Mapping[str, Any]], pipelines: Sequence[Pipeline]) -> None:
    """Refuse a variant that changes nothing, or that applies to none of the pipelines."""
    steps = list(dict.fromkeys(name for pipeline in pipelines for name, _ in pipeline.steps[:-1]))
    for variant, changes in variants.items():
        if not isinstance(changes, Mapping) or not changes:
            raise InputError(f'variant "{variant}" changes nothing; give step__parameter=value, or step=off')
        for name, value in changes.items():
            if "__" in name:
                require_known([name], pipelines)
            elif name not in steps or not isinstance(value, str | bool | None) or value not in _OFF:
                raise InputError(
                    f"{name}={value} takes no step out; write step=off for one of: {', '.join(steps)}"
                )
        if not any(variant_applies(changes, pipeline) for pipeline in pipelines):
            raise InputError(f'no one pipeline has all that variant "{variant}" changes')


def variant_applies(changes: Iterable[str], pipeline: Pipeline) -> bool:
    """Whether the pipeline has every parameter and step that the variant changes."""
    transformers = [name for name, _ in pipeline.steps[:-1]]
    return set(changes) <= {*parameter_names(pipeline), *transformers}


def identifies(request: Request) -> bool:
    """Whether the request asks for a figure of identification. A figure that does not exist is refused."""
    names, _ = split_figures(listed(request.figures))
    figures = [ChosenFigure.parse(name, request.task) for name in names]
    return request.rank is not None or any(figure.searches for figure in figures)


def check_jobs(jobs: Sequence[Job], request: Request, opener: Opener) -> None:
    """Open all that the jobs name, and refuse what could not run or could not be reported as asked."""
    needs_galleries = identifies(request)
    for job in jobs:
        check_job(job, opener)
        if needs_galleries and not job.condition:
            searched = opener.search_protocol(job) if job.searches_everyone else opener.protocol(job)
            _require_galleries(searched, only_eval=job.fold is not None)
        is_first_of_its_pipeline = not job.condition and (job.fold is None or job.fold.number == 1)
        if is_first_of_its_pipeline:
            _require_columns(job, request, opener)
    if request.in_sample and not request.as_published:
        _require_use_of_in_sample(jobs, opener)
    if request.fuse:
        _require_several_subjects([opener.protocol(job) for job in jobs if not job.condition], request)


def check_job(job: Job, opener: Opener) -> None:
    """Open the job's protocol, pipeline and model, and refuse them if they do not fit each other."""
    protocol = opener.protocol(job)
    if job.condition:
        opener.degraded_protocol(job)
        _require_scaled_pictures(job, opener)
        return
    if job.pipeline.sweep:
        candidates_of(job.pipeline.sweep)
        if "eval" not in protocol.groups:
            raise InputError(
                f"a sweep chooses on dev and is tested on eval, and {protocol.name} has no eval group"
            )
    if job.detector:
        training = detector_protocol(protocol, job.detector)
        opener.loaded_pipeline(detector_source(training, job.detector), protocol.anatomy, "pad", job.seed)

    anatomy = protocol.anatomy
    if job.training:
        check_job(job.training, opener)
        anatomy = opener.protocol(job.training).anatomy
    elif job.model is not None:
        anatomy = opener.model(job).anatomy
    if anatomy != protocol.anatomy:
        raise InputError(
            f"the model is for the anatomy {anatomy}, but {protocol.name} shows {protocol.anatomy}"
        )


def _require_use_of_in_sample(jobs: Sequence[Job], opener: Opener) -> None:
    """Refuse --in-sample unless some job would otherwise set a threshold on held-out scores."""
    for job in jobs:
        trained = (job.training or job).undegraded
        if job.task == "pad":
            is_used = _train_sets_threshold(opener.protocol(trained), opener.steps(trained))
        else:
            is_used = len(parts_of(opener.steps(trained))) > 1  # the fingers of a hand are fused
        if job.detector and not is_used:
            training = detector_protocol(opener.protocol(job), job.detector)
            source = detector_source(training, job.detector)
            detector = opener.loaded_pipeline(source, training.anatomy, "pad", job.seed)
            is_used = _train_sets_threshold(training, detector)
        if is_used:
            return
    raise InputError(
        "--in-sample has no effect here; leave it out. It is for hands whose fingers are fused, and for a "
        "trained detector whose protocol has no dev group"
    )


def _train_sets_threshold(protocol: AnyProtocol, detector: Pipeline) -> bool:
    """Whether a detector's threshold is set on the group that it is trained on."""
    return "dev" not in protocol.groups and any(learns(step) for _, step in detector.steps)


def _require_scaled_pictures(job: Job, opener: Opener) -> None:
    """Refuse to degrade pictures for a step that wants their own brightness, which would be lost."""
    pipelines = [opener.steps(job)]
    if job.detector:
        training = detector_protocol(opener.protocol(job), job.detector)
        source = detector_source(training, job.detector)
        pipelines.append(opener.loaded_pipeline(source, training.anatomy, "pad", job.seed))
    for name, step in (pipeline.steps[0] for pipeline in pipelines):
        if wants_own_brightness(step):
            raise InputError(
                f'step "{name}" has own_brightness, and --degrade scales each picture by its brightest '
                "pixel; leave one of them out"
            )


def _require_columns(job: Job, request: Request, opener: Opener) -> None:
    """Refuse a breakdown or a quality by a column that the job's score tables will not have."""
    own_quality = request.quality if request.quality != VEIN_QUALITY else None
    if not request.by and not own_quality:
        return
    protocol = opener.whole_protocol(job)
    for blank in PROCEDURES[job.task].blank_tables(protocol, opener.steps(job)):
        table = replace(blank, name=protocol.name)
        if own_quality:
            discard_figures(table, 0, own_quality)  # it must hold numbers
        for column in listed(request.by):
            count = len(table.column(column).names)
            if count > MAX_BREAKDOWN:
                raise InputError(
                    f"{protocol.name}: --by {column} has {count} values, and a breakdown takes at most "
                    f"{MAX_BREAKDOWN}; choose a column that names groups"
                )


def _require_galleries(protocol: AnyProtocol, only_eval: bool) -> None:
    """Refuse identification unless every bona fide probe is compared with every enrolled subject."""
    if not isinstance(protocol, VerificationProtocol):
        raise InputError("a detector identifies nobody; leave the rank out")
    for name, group in protocol.groups.items():
        if group.pairs is None or (only_eval and name != "eval"):
            continue
        probes = without_attacks(group.probes)["template_id"].nunique()
        subjects = group.references["subject_id"].nunique()
        mated, non_mated, *_ = trial_counts(group)
        if mated + non_mated + group.self_comparisons < probes * subjects:
            raise InputError(
                f"identification needs each probe of {protocol.name} compared with every enrolled subject; "
                "run it, or make its folder, with --impostors all"
            )


def _require_several_subjects(protocols: Sequence[Any], request: Request) -> None:
    """Refuse --fuse unless people have more than one finger or hand, in one protocol or across them."""
    enrolled = pd.concat([group.references for protocol in protocols for group in protocol.groups.values()])
    if enrolled.groupby("person")["subject_id"].nunique().max() < 2:
        raise InputError(
            "--fuse needs several fingers or hands of one person; give protocols for both hands, such as "
            "P1 and P5, or lists with a person column"
        )
    for protocol in protocols:
        require_fusable(protocol.name, max(len(group.plan) for group in protocol.groups.values()))
    if request.degrade and not all("eval" in protocol.groups for protocol in protocols):
        raise InputError("--fuse with --degrade needs other people to fit on; add an eval group or --folds")
