"""`candy-bio metrics`."""

from pathlib import Path
from typing import Annotated

import typer

from candy_bio.scripts import options, output
from candy_bio.scripts.scores import options as score_options

app = typer.Typer()


@app.command()
@options.with_options(files=score_options.ScoreFiles)
def metrics(
    scores: Annotated[
        score_options.Paths,
        typer.Argument(metavar="DEV [EVAL]", help="Score files, or one run folder.", show_default=False),
    ] = None,
    *,
    files: score_options.ScoreFiles,
    attacks: score_options.Attacks = None,
    by: options.By = None,
    rank: options.Rank = None,
    quality: options.Quality = None,
    figures: options.Figures = None,
    details: options.Details = False,
    pad_scores: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="A detector's scores, for the tandem EER. With --pad-threshold it needs a score for each "
            "probe, and a file for each group.",
        ),
    ] = None,
    pad_threshold: score_options.PadThreshold = None,
    format: options.Format = None,
    json: options.Json = False,
    out: score_options.Out = None,
) -> None:
    """Print the error rates of score files or a run.

    The threshold is chosen on DEV, and every rate has a 95% interval.
    """
    chosen = output.checked_format(format, json, out)
    from candy_bio.reports.rendering import dump_json, render
    from candy_bio.reports.study import Study
    from candy_bio.runs.sources import runs_of_one_system

    keep = output.kept_columns(by, quality, out)
    systems, reading = files.inputs(scores, keep=keep, pad_threshold=pad_threshold)
    groups = [source for [source] in systems]
    runs = runs_of_one_system(groups, reading, attacks or (), pad_scores or ())
    study = Study.of(runs, by=by, rank=rank, quality=quality, figures=figures, details=details)
    if chosen == "json" and len(study.entries) == 1:
        text = dump_json(study.to_json()["results"][0])
    else:
        text = render(study, chosen)
    output.save(study, out)
    output.show(text, runs, chosen)
