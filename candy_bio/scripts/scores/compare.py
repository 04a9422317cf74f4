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
    mated: score_options.Mated = None,
    non_mated: score_options.NonMated = None,
    columns: score_options.Columns = None,
    key: score_options.Key = None,
    key_columns: score_options.KeyColumns = None,
    embeddings: score_options.Embeddings = None,
    matrix: score_options.Matrix = None,
    labels: score_options.SampleLabels = None,
    probe_embeddings: score_options.ProbeEmbeddings = None,
    probe_labels: score_options.ProbeLabels = None,
    metric: score_options.Metric = None,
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
    from candy_bio.experiments.runs.sources import Reading, for_comparison, gather, list_sources
    from candy_bio.reports.pictures import det_of_runs
    from candy_bio.reports.rendering import render

    reading = Reading(
        criterion or (), pad, distance, None if out else by or (), None, columns, key_columns, metric
    )
    companions = {
        "key": key,
        "labels": labels,
        "probe_labels": probe_labels,
        "probe_embeddings": probe_embeddings,
    }
    sources = list_sources(systems, embeddings, matrix, mated, non_mated, evals, **companions)
    runs = for_comparison(gather(sources, reading, labels=label or ()))
    text = render(runs, chosen, by or ())
    if plot:
        from candy_bio.metrics.plots.drawing import save_figure

        save_figure(det_of_runs(runs).figure, plot, overwrite=True)
        say(f"Wrote {plot}")
    output.save(runs, out)
    output.show(text, runs, chosen)
