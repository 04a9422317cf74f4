"""`candy-bio fuse`, `normalise` and `convert`: the commands that make new scores."""

from pathlib import Path
from typing import Annotated

import typer

from candy_bio.core.errors import InputError
from candy_bio.scripts import options, output
from candy_bio.scripts.console import say
from candy_bio.scripts.scores import options as score_options

app = typer.Typer()


@app.command()
@options.with_options(files=score_options.ScoreFiles)
def fuse(
    systems: score_options.Systems = None,
    evals: score_options.Evals = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="sum|logistic|svm", help="Default: logistic for systems, sum for fingers or hands."
        ),
    ] = None,
    label: score_options.Labels = None,
    *,
    files: score_options.ScoreFiles,
    seed: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=2**32 - 1, help="Fixes how one group's people are split. Default: 0."
        ),
    ] = None,
    figures: options.Figures = None,
    details: options.Details = False,
    format: options.Format = None,
    json: options.Json = False,
    out: score_options.Out = None,
) -> None:
    """Fuse several systems' scores of the same trials, or each person's fingers or hands.

    The fusion is fitted on dev, and compared with the best system on eval. Without eval scores, the people
    are split at random.
    """
    chosen = output.checked_format(format, json, out)
    from candy_bio.reports.rendering import render
    from candy_bio.reports.study import Study
    from candy_bio.runs.fusing import fuse_runs
    from candy_bio.runs.sources import runs_of_systems

    sources, reading = files.inputs(systems, evals, keep=None)
    runs = runs_of_systems(sources, reading, labels=label or ())
    if seed is not None and all(len(run.score_tables[run.main_unit]) > 1 for run in runs):
        raise InputError(
            "--seed splits the people of a single group, and these scores have two; leave it out"
        )
    runs = fuse_runs(runs, method, seed or 0)
    study = Study.of(runs, figures=figures, details=details)
    text = render(study, chosen)
    output.save(study, out)
    output.show(text, runs, chosen)


@app.command()
def normalise(
    scores: Annotated[Path, typer.Argument(metavar="SCORES", help="A score file.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The new CSV score file.")],
    z_cohort: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Z-norm: the same references against other people's probes."),
    ] = None,
    t_cohort: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="T-norm: the same probes against other people's references."),
    ] = None,
    distance: score_options.Distance = False,
    columns: score_options.Columns = None,
) -> None:
    """Z- or T-normalise a score file against a cohort."""
    cohort = z_cohort or t_cohort
    if cohort is None or (z_cohort and t_cohort):
        raise InputError("give exactly one of --z-cohort and --t-cohort")
    from candy_bio.metrics import read_scores, t_norm, write_scores, z_norm

    tables = [read_scores(path, distance=distance, columns=columns) for path in (scores, cohort)]
    for table in tables:
        say(table.describe())
    write_scores((z_norm if z_cohort else t_norm)(*tables), out)
    say(f"Wrote {out}")


@app.command()
def convert(
    scores: Annotated[Path, typer.Argument(metavar="SCORES", help="A score file, such as a run's Parquet.")],
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="Ends in .csv, .csv.gz, .csv.bz2 or .parquet.")
    ],
    pad: score_options.Pad = False,
    distance: score_options.Distance = False,
    columns: score_options.Columns = None,
) -> None:
    """Write a score file again, as Bob's CSV or as Parquet."""
    from candy_bio.metrics import read_scores, write_scores

    table = read_scores(scores, pad=pad, distance=distance, columns=columns)
    say(table.describe())
    write_scores(table, out)
    say(f"Wrote {out}")
