"""What `verify`, `pad` and `vulnerability` have in common: most of their options, and all that they do."""

import faulthandler
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from candy_bio.core.files import require_writable
from candy_bio.scripts import options, output
from candy_bio.scripts.assignments import alternatives, assignments, levels, variants
from candy_bio.scripts.console import prints_to_stderr, progress_bar, say


def experiment_command(describe: Callable[..., dict[str, Any]]) -> Callable[..., None]:
    """A command with the common options and those of `describe`, which gives an `Experiment`'s fields."""
    command = options.with_options(fields=describe)(_run_and_report)
    command.__name__, command.__doc__ = describe.__name__, describe.__doc__
    return command


def _run_and_report(
    fields: dict[str, Any],
    data: options.Data = None,
    anatomy: options.Anatomy = None,
    pipelines: Annotated[
        list[str] | None,
        Option(
            "--pipeline",
            "-p",
            metavar="P",
            help="A name, file.py:object or module:object. Repeat to compare. Default: the protocol's.",
        ),
    ] = None,
    settings: options.Settings = None,
    sweeps: Annotated[
        list[str] | None,
        Option(
            "--sweep", metavar="STEP__NAME=A,B", help="Choose a parameter's value without looking at eval."
        ),
    ] = None,
    variant: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME:]CHANGES",
            help="Also run the pipeline with STEP__NAME=VALUE or STEP=off, or several with commas. "
            "May be repeated.",
        ),
    ] = None,
    model: Annotated[
        Path | None,
        Option(metavar="RUN", help="Judge this run's model, at its own threshold and at the new dev's."),
    ] = None,
    train_on: Annotated[
        str | None, Option(metavar="PROTOCOL", help="Make the model on this protocol, and judge it likewise.")
    ] = None,
    train_data: Annotated[Path | None, Option(metavar="DIR", help="The data of --train-on.")] = None,
    folds: Annotated[
        int | None,
        Option(metavar="K", help="Judge each person once, with training and threshold on the other folds."),
    ] = None,
    repeats: Annotated[int, Option(metavar="N", help="Run this many seeds, from --seed up.")] = 1,
    degrade: Annotated[
        list[str] | None,
        Option(
            metavar="KIND=A,B",
            help="Also judge worse probes at the clean threshold: blur (pixels), noise (%), turn (degrees), "
            "dim or shrink (a factor), or jpeg (quality). May be repeated.",
        ),
    ] = None,
    criteria: options.Criteria = None,
    in_sample: Annotated[
        bool,
        Option(
            "--in-sample",
            help="Set thresholds on the scores that a fusion or detector was fitted on, as the Candy paper "
            "does. Default: on out-of-fold scores.",
        ),
    ] = False,
    by: options.By = None,
    quality: options.Quality = None,
    figures: options.Figures = None,
    details: options.Details = False,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="DIR", help="The run folder. Default: a new one in runs/.")
    ] = None,
    json: options.Json = False,
    table_format: options.Format = None,
    images: Annotated[
        bool, Option("--images", help="Put the regions and the hardest trials in the report.")
    ] = False,
    subjects: options.Subjects = None,
    seed: options.Seed = 0,
    workers: Annotated[
        int | None,
        Option(min=1, max=1024, metavar="N", help="How many work at once. Default: one for each core."),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="A dask scheduler's address, or threads or processes.")
    ] = None,
    cache: options.Cache = None,
) -> None:
    table_format = output.checked_format(table_format, json, out)
    if out is None:
        require_writable(output.RUNS)
    from candy_bio.experiments.experiment import Experiment
    from candy_bio.reports import Study, render, save_runs
    from candy_bio.runtime.engine import Engine

    faulthandler.enable(sys.__stderr__ or 2)  # a crash in a step's native code then says where it was
    experiment = Experiment(
        **fields,
        pipelines=pipelines or (),
        data=data,
        anatomy=anatomy,
        subjects=subjects,
        seed=seed,
        criteria=criteria or (),
        in_sample=in_sample,
        by=by or (),
        quality=quality,
        figures=figures or (),
        model=model,
        train_on=train_on,
        train_data=train_data,
        folds=folds,
        repeats=repeats,
        degrade=levels(degrade),
        variants=variants(variant),
        settings=assignments(settings),
        sweep=alternatives(sweeps),
        command=output.command_line(),
        out=out or output.RUNS,
    )
    with (
        prints_to_stderr(),
        progress_bar() as progress,
        Engine(workers, scheduler, cache, progress) as engine,
    ):
        runs = experiment.run(engine)
    picture = None
    if images:
        from candy_bio.inspection.stages import Library

        picture = Library.of(experiment.open_protocols()).picture
    study = Study.of(runs, by=by, rank=experiment.rank, quality=quality, figures=figures, details=details)
    with prints_to_stderr():  # the model's steps are called once more
        folder = save_runs(study, out or output.new_run_folder(runs), images=picture)
    try:
        print(render(study, table_format))
    finally:
        say(f"Scores, plots and report.html are in {folder}")
