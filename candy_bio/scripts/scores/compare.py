"""`candy-bio compare`."""

from pathlib import Path
from typing import Annotated

import typer

from candy_bio.scripts import options, output
from candy_bio.scripts.console import say
from candy_bio.scripts.scores import options as score_options

app = typer.Typer()


@app.command()
def compare(
    systems: score_options.Systems = None,
    evals: score_options.Evals = None,
    label: score_options.Labels = None,
    criterion: options.Criteria = None,
    pad: score_options.Pad = False,
    distance: score_options.Distance = False,
    by: options.By = None,
    format: options.Format = None,
    json: options.Json = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw one DET plot.")] = None,
    out: score_options.Out = None,
) -> None:
    """Compare several systems on the same trials.

    Each is compared with the first, by their paired difference.
    """
    chosen = output.checked_format(format, json, out)
    from candy_bio.experiments.runs.sources import Reading, for_comparison, gather
    from candy_bio.reports.pictures import det_of_runs
    from candy_bio.reports.rendering import render

    reading = Reading(criterion or (), pad, distance, None if out else by or ())
    runs = for_comparison(gather(systems or (), reading, evals or (), labels=label or ()))
    text = render(runs, chosen, by or ())
    if plot:
        from candy_bio.metrics.plots.drawing import save_figure

        save_figure(det_of_runs(runs).figure, plot, overwrite=True)
        say(f"Wrote {plot}")
    output.save(runs, out)
    print(text)
