"""Running an experiment: `carry_out` does it, for the command line and for the three Python functions."""

import inspect
import re
import textwrap
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import Task
from candy_bio.experiments.library import Library
from candy_bio.experiments.opening import Opener
from candy_bio.experiments.planning import plan
from candy_bio.experiments.recording import with_request
from candy_bio.experiments.request import DEFAULTS, OPTIONS, Request, listed
from candy_bio.experiments.running import Runner, note_identical_repeats
from candy_bio.reports import Study
from candy_bio.reports.folder import save_study
from candy_bio.runs.folder import slug
from candy_bio.runs.fusing import fuse_by_person
from candy_bio.runs.job import PipelineLike, ProtocolLike
from candy_bio.runs.parts import part_of
from candy_bio.runs.run import Run
from candy_bio.runtime.engine import Engine

_Function = TypeVar("_Function", bound=Callable[..., Any])
_WORKERS_ON_A_CLUSTER = "--workers is not used as a limit, because the work ran on all the cluster's workers."


class Outcome(NamedTuple):
    """The runs of an experiment, and the folder that they were saved in, if any."""

    study: Study
    folder: Path | None


def carry_out(request: Request, *, only_one_run: bool = False) -> Outcome:
    """Plan the request, run its jobs, and save the runs if it names a place for them."""
    opener = Opener()
    jobs = plan(request, opener)
    if only_one_run and request.as_published and not request.pipelines:
        jobs = [job for job in jobs if job.pipeline == jobs[0].pipeline]  # without the paper's baselines
    if only_one_run and len(jobs) > 1:
        raise InputError(f"that makes {len(jobs)} runs; use run_experiment for more than one")

    with Engine(request.workers, request.scheduler, request.cache, request.progress) as engine:
        runs = Runner(opener, engine).run_all(jobs)
    if request.workers is not None and engine.on_cluster:
        runs = [replace(run, notes=(*run.notes, _WORKERS_ON_A_CLUSTER)) for run in runs]
    if request.fuse:
        runs += fuse_by_person(runs, request.seed)
    runs = [with_request(run, request) for run in note_identical_repeats(runs)]
    study = _study(runs, request)

    folder = _run_folder(request, runs)
    if folder is not None:
        protocols = {job.protocol.name: opener.whole_protocol(job) for job in reversed(jobs)}
        pictures = Library.of(list(protocols.values())).picture if request.images else None
        study = save_study(study, folder, pictures)
    return Outcome(study, folder)


def _study(runs: Sequence[Run], request: Request) -> Study:
    """The runs with the views that the request asks for, so that each also prints them by itself."""
    details = request.details or request.as_published  # the papers' tables are among the details
    study = Study(runs, listed(request.by), request.rank, request.quality, listed(request.figures), details)
    return replace(study, runs=[replace(run, views=study.views_of(run)) for run in runs])


def _run_folder(request: Request, runs: Sequence[Run]) -> Path | None:
    """The folder that the request names, or else a new one such as runs/P5-ridge-20270104-093000."""
    if request.out is not None:
        return Path(request.out).expanduser()
    if request.runs_folder is None:
        return None
    protocols = list(dict.fromkeys(part_of(run).protocol for run in runs))
    pipelines = list(dict.fromkeys(run.pipeline for run in runs))
    words = protocols if len(protocols) <= 2 else [f"{len(protocols)}-protocols"]
    words += pipelines if len(pipelines) <= 2 else [f"{len(pipelines)}-pipelines"]
    name = slug("-".join(words)) + time.strftime("-%Y%m%d-%H%M%S")

    folder, number = request.runs_folder / name, 1
    while folder.exists():  # another run began in the same second
        number += 1
        folder = request.runs_folder / f"{name}-{number}"
    return folder


def _showing_options(task: Task | None) -> Callable[[_Function], _Function]:
    """Spell out a function's `**options` in its signature and its docstring, for `help` and the manual.

    With a task, these are the options of one run of that task. With None, they are all the options.
    """
    names = [
        name
        for name, option in OPTIONS.items()
        if name != "pipelines"
        and (task is None or (option.applies_to(task) and not option.makes_several_runs))
    ]
    types = Request.__annotations__

    def decorate(function: _Function) -> _Function:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        keywords = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=DEFAULTS[name], annotation=types[name]
            )
            for name in names
        ]
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *keywords])

        entries = []
        for name in names:
            help = textwrap.fill(f"{OPTIONS[name].help} {OPTIONS[name].in_python}", 100)
            entries.append(f"{name} : {types[name]}\n{textwrap.indent(help, '    ')}")
        docstring = inspect.getdoc(function) or ""
        function.__doc__ = re.sub(r"\*\*options\n.*", lambda _: "\n".join(entries), docstring)
        return function

    return decorate


@_showing_options("verification")
def verify(protocol: ProtocolLike, pipeline: PipelineLike | None = None, **options: object) -> Run:
    """Run one verification experiment.

    It takes the options of `candy-bio verify` and `candy-bio vulnerability`. Several pipelines, folds,
    repeats, degraded probes, variants and `fuse` make several runs, so `run_experiment` takes those.

    Parameters
    ----------
    protocol : str, path or VerificationProtocol
        A name from `candy-bio protocols list`, or a protocol folder.
    pipeline : str, path, Pipeline, list of steps or function, optional
        A built-in name, "file.py:object", or steps that end in a matcher. By default, the protocol's.
    **options
        The options of the command line.

    Returns
    -------
    Run
        The score tables and their results. Rates are fractions. Printing it gives the report.

    Examples
    --------
    >>> run = verify("P5", "mc", subjects=4, criterion="eer")
    >>> run.result("hand").groups["eval"]["fnmr"].trials
    24
    """
    return _one_run("verification", protocol, pipeline, options)


@_showing_options("pad")
def pad(protocol: ProtocolLike = "candy", pipeline: PipelineLike | None = None, **options: object) -> Run:
    """Train and test one presentation attack detector.

    It takes the options of `candy-bio pad`. Several pipelines, folds, repeats, degraded probes and variants
    make several runs, so `run_experiment` takes those.

    Parameters
    ----------
    protocol : str, path or PadProtocol
        A name from `candy-bio protocols list`, or a protocol folder.
    pipeline : str, path, Pipeline, list of steps or function, optional
        A built-in name, "file.py:object", or steps that end in a classifier. By default, the protocol's.
    **options
        The options of the command line.

    Returns
    -------
    Run
        The score tables, in which higher is bona fide, and their results. Rates are fractions.

    Examples
    --------
    >>> run = pad("dorsal/artefact1", "lbp-svm", subjects=4)
    >>> run.result().groups["eval"]["bpcer"].trials
    12
    """
    return _one_run("pad", protocol, pipeline, options)


@_showing_options(None)
def run_experiment(
    task: Task,
    protocols: ProtocolLike | Sequence[ProtocolLike],
    pipelines: PipelineLike | Sequence[PipelineLike] | Mapping[str, PipelineLike] = (),
    **options: object,
) -> list[Run]:
    """Run every pipeline on every protocol, with any option of the command line.

    Parameters
    ----------
    task : {"verification", "pad"}
        Whether the pipelines are matchers or attack detectors.
    protocols : sequence
        Names, folders or protocol objects.
    pipelines : sequence or dict, optional
        What `verify` or `pad` takes as a pipeline, or a dict of those by name. By default, each protocol's.
    **options
        The options of the command line.

    Returns
    -------
    list of Run
        By seed, protocol, pipeline, fold and condition. `candy_bio.reports.render` pools folds and repeats.

    Examples
    --------
    >>> [run.name for run in run_experiment("verification", ["P5"], ["mc", "wld"], subjects=4)]
    ['P5 mc', 'P5 wld']
    """
    request = _request(task, _several(protocols), _several(pipelines), options)
    return list(carry_out(request).study.runs)


def _one_run(task: Task, protocol: ProtocolLike, pipeline: Any, options: Mapping[str, Any]) -> Run:
    """Run an experiment that makes one run, and refuse any other before its work starts."""
    # A list is usually the steps of one pipeline, but a list of names can only be several pipelines.
    is_list = isinstance(pipeline, list | tuple) and len(pipeline) > 0
    are_several = isinstance(pipeline, Mapping) or (is_list and all(map(_is_name, pipeline)))
    if pipeline is None:
        pipelines: Any = []
    else:
        pipelines = pipeline if are_several else [pipeline]
    protocols = protocol if isinstance(protocol, list | tuple) else [protocol]
    request = _request(task, protocols, pipelines, options)
    for name, option in OPTIONS.items():
        if option.makes_several_runs and request.is_given(name):
            raise InputError(f'{name} makes several runs; give it to run_experiment("{task}", ...)')
    [run] = carry_out(request, only_one_run=True).study.runs
    return run


def _request(task: Task, protocols: Any, pipelines: Any, options: Mapping[str, Any]) -> Request:
    """The request for a Python call. A keyword that is no option is refused, as Python would refuse it."""
    for name in options:
        if name not in OPTIONS or name == "pipelines":
            known = ", ".join(other for other in OPTIONS if other != "pipelines")
            raise TypeError(f'there is no option "{name}"; the options are {known}')
    return Request(task=task, protocols=protocols, pipelines=pipelines, **options)


def _is_name(value: object) -> bool:
    return isinstance(value, str | PathLike)


def _several(value: Any) -> Any:
    """A list or a dict of protocols or pipelines, from that or from a single one."""
    if value is None:
        return []
    if isinstance(value, Mapping):
        return value
    is_single = _is_name(value) or hasattr(value, "steps") or not hasattr(value, "__iter__")
    return [value] if is_single else list(value)
