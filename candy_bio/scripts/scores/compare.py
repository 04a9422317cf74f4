"""`candy-bio compare`."""

from pathlib import Path
from typing import Annotated

import typer

from candy_bio.scripts import options, output
from candy_bio.scripts.console import say
from candy_bio.scripts.scores import options as score_options

app = typer.Typer()


@app.command()
@options.with_options(files=score_options.ScoreFiles)
def compare(
    systems: score_options.Systems = None,
    evals: score_options.Evals = None,
    label: score_options.Labels = None,
    *,
    files: score_options.ScoreFiles,
    by: options.By = None,
    rank: options.Rank = None,
    quality: options.Quality = None,
    figures: options.Figures = None,
    details: options.Details = False,
    format: options.Format = None,
    json: options.Json = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw one DET plot.")] = None,
    out: score_options.Out = None,
) -> None:
    """Compare several systems on the same trials.

    Each is compared with the first, by their paired difference. With --figure or --format latex, runs on
    several protocols make one table of methods by protocols.
    """
    chosen = output.checked_format(format, json, out)
    from candy_bio.reports.pictures import det_plot
    from candy_bio.reports.rendering import render
    from candy_bio.reports.study import Study
    from candy_bio.runs.arranging import for_comparison
    from candy_bio.runs.sources import runs_of_systems

    sources, reading = files.inputs(systems, evals, keep=output.kept_columns(by, quality, out))
    runs = for_comparison(
        runs_of_systems(sources, reading, labels=label or ()),
        across_datasets=bool(figures) or chosen == "latex",
    )
    study = Study.of(runs, by=by, rank=rank, quality=quality, figures=figures, details=details)
    text = render(study, chosen)
    if plot:
        from candy_bio.metrics.plots.drawing import save_figure

        save_figure(det_plot(study, by[0] if by else None).figure, plot, overwrite=True)
        say(f"Wrote {plot}")
    output.save(study, out)
    output.show(text, runs, chosen)
