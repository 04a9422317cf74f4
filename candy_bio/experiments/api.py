"""Experiments by name: what the command line does, for Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.progress import Progress
from candy_bio.core.tasks import TASKS, Task
from candy_bio.experiments.experiment import Experiment
from candy_bio.runs.run import Run
from candy_bio.runtime.engine import Engine


def verify(
    protocol: Any,
    pipeline: Any = None,
    *,
    data: Any = None,
    anatomy: Anatomy | None = None,
    subjects: int | None = None,
    seed: int = 0,
    impostors: int | str = 3,
    criterion: str | Sequence[str] = (),
    in_sample: bool = False,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    detector: Any = None,
    detector_criterion: str | None = None,
    model: Any = None,
    train_on: Any = None,
    train_data: Any = None,
    workers: int | None = None,
    scheduler: Any = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
) -> Run:
    """Run one verification experiment. Nothing is written until `candy_bio.reports.save_runs`.

    Folds, repeats, degraded probes and variants make several runs, so `run_experiment` takes those.

    Parameters
    ----------
    protocol : str, path or VerificationProtocol
        A name from `candy-bio protocols list`, or a protocol folder.
    pipeline : str, path, Pipeline, list of steps or function, optional
        A built-in name, "file.py:object", or steps that end in a matcher. By default, the protocol's.
    data : path or xarray.Dataset, optional
        The dataset's folder, or a sampleset. With none, a paper's protocol runs on simulated data.
    anatomy : str, optional
        What the images show, for a protocol folder that does not record it.
    subjects : int, optional
        How many people to simulate.
    seed : int
        Fixes simulated data, the protocol's random choices and the pipeline's.
    impostors : int or "all"
        Non-mated trials for each probe, where no list fixes them.
    criterion : str or sequence of str, optional
        How dev sets the threshold, such as "eer" or "fmr=0.1%". By default, the protocol's way.
    in_sample : bool
        Set thresholds on the scores that a fusion or a detector was fitted on, as the Candy paper does.
        By default they are set on out-of-fold scores.
    settings : dict, optional
        Parameters to change, as in ``{"veins__sigma": 3}``.
    sweep : dict, optional
        Lists of values to choose among without looking at eval, as in ``{"veins__sigma": [2, 3]}``.
    detector : str or Pipeline, optional
        For a vulnerability protocol, the PAD pipeline that guards the matcher, or "default".
    detector_criterion : str, optional
        How the detector's threshold is set, such as "bpcer=1%". By default, its protocol's way.
    model : path, Run or Model, optional
        Judge this fitted model, at its own threshold and at the new dev's. `pipeline` only gives its code.
    train_on : str, path or protocol, optional
        Make the model on this protocol, and judge it as `model` would.
    train_data : path or xarray.Dataset, optional
        The data of `train_on`.
    workers, scheduler, cache, progress : optional
        Where the work is done and kept, as for `candy_bio.runtime.engine.Engine`.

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
    return _single_run("verification", **locals())


def pad(
    protocol: Any = "candy",
    pipeline: Any = None,
    *,
    data: Any = None,
    anatomy: Anatomy | None = None,
    subjects: int | None = None,
    seed: int = 0,
    level: str | None = None,
    criterion: str | Sequence[str] = (),
    in_sample: bool = False,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    model: Any = None,
    train_on: Any = None,
    train_data: Any = None,
    workers: int | None = None,
    scheduler: Any = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
) -> Run:
    """Train and test one presentation attack detector.

    Parameters
    ----------
    protocol : str, path or PadProtocol
        A name from `candy-bio protocols list`, or a protocol folder.
    pipeline : str, path, Pipeline, list of steps or function, optional
        A built-in name, "file.py:object", or steps that end in a classifier. By default, the protocol's.
    level : {"A", "B"}, optional
        Judge only this level's species. Training uses all.
    criterion : str or sequence of str, optional
        How dev, or else Train, sets the threshold, such as "eer" or "apcer=1%".
    data, anatomy, subjects, seed, in_sample, settings, sweep, model, train_on, train_data
        As for `verify`.
    workers, scheduler, cache, progress
        As for `verify`.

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
    return _single_run("pad", **locals())


def run_experiment(
    task: Task,
    protocols: Any,
    pipelines: Any = (),
    *,
    data: Any = None,
    anatomy: Anatomy | None = None,
    subjects: int | None = None,
    seed: int = 0,
    impostors: int | str = 3,
    level: str | None = None,
    criterion: str | Sequence[str] = (),
    in_sample: bool = False,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    detector: Any = None,
    detector_criterion: str | None = None,
    folds: int | None = None,
    repeats: int = 1,
    degrade: Mapping[str, Any] | None = None,
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    fuse: bool = False,
    quality: str | None = None,
    model: Any = None,
    train_on: Any = None,
    train_data: Any = None,
    workers: int | None = None,
    scheduler: Any = None,
    cache: str | Path | None = None,
    progress: Progress | None = None,
) -> list[Run]:
    """Run every pipeline on every protocol.

    Parameters
    ----------
    task : {"verification", "pad"}
    protocols : sequence
        Names, folders or protocol objects.
    pipelines : sequence or dict, optional
        What `verify` or `pad` takes as a pipeline, or a dict of those by name. By default, each protocol's.
    level : {"A", "B"}, optional
        As for `pad`.
    folds : int, optional
        Judge each person once, in one of this many folds, with training and threshold on the others.
    repeats : int
        Run this many seeds, from `seed` up.
    degrade : dict, optional
        Also judge worse probes at the clean threshold, as in ``{"blur": [1, 2], "jpeg": 20}``.
    variants : dict, optional
        Also run changed pipelines, as in ``{"wide": {"veins__sigma": 5}, "plain": {"contrast": "off"}}``.
    fuse : bool
        Also judge people, by all of their fingers or hands in these protocols.
    quality : str, optional
        "vein_quality" adds that column to a detector's scores too. A matcher's always have it.
    data, anatomy, subjects, seed, impostors, criterion, in_sample, settings, sweep, detector
        As for `verify`.
    detector_criterion, model, train_on, train_data, workers, scheduler, cache, progress
        As for `verify`.

    Returns
    -------
    list of Run
        By seed, protocol, pipeline, fold and condition. `candy_bio.reports.render` pools folds and repeats.

    Examples
    --------
    >>> [run.name for run in run_experiment("verification", ["P5"], ["mc", "wld"], subjects=4)]
    ['P5 mc', 'P5 wld']
    """
    if task not in TASKS:
        raise InputError(f'the task is "{task}"; use "verification" or "pad"')
    experiment = Experiment(
        task=task,
        protocols=_listed(protocols),
        pipelines=_listed(pipelines),
        data=data,
        anatomy=anatomy,
        subjects=subjects,
        seed=seed,
        impostors=impostors,
        level=level,
        criteria=_listed(criterion or ()),
        in_sample=in_sample,
        settings=settings or {},
        sweep=sweep or {},
        detector=detector,
        detector_criterion=detector_criterion,
        model=model,
        train_on=train_on,
        train_data=train_data,
        folds=folds,
        repeats=repeats,
        degrade=degrade or {},
        variants=variants or {},
        fuse=fuse,
        quality=quality,
    )
    with Engine(workers, scheduler, cache, progress) as engine:
        return experiment.run(engine)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Path | Pipeline) else value


def _single_run(task: Task, protocol: Any, pipeline: Any, **options: Any) -> Run:
    pipelines = pipeline if isinstance(pipeline, Mapping) else [] if pipeline is None else [pipeline]
    runs = run_experiment(task, [protocol], pipelines, **options)
    if len(runs) != 1:
        raise InputError(f"that makes {len(runs)} runs; use run_experiment for more than one")
    return runs[0]
