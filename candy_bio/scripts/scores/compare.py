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
    from candy_bio.experiments.runs.arranging import for_comparison
    from candy_bio.experiments.runs.sources import Reading, gather, list_sources
    from candy_bio.reports.pictures import det_plot
    from candy_bio.reports.rendering import render
    from candy_bio.reports.study import Study

    reading = Reading(
        criterion or (),
        pad,
        distance,
        output.kept_columns(by, quality, out),
        None,
        columns,
        key_columns,
        metric,
    )
    companions = {
        "key": key,
        "labels": labels,
        "probe_labels": probe_labels,
        "probe_embeddings": probe_embeddings,
    }
    sources = list_sources(systems, embeddings, matrix, mated, non_mated, evals, **companions)
    runs = for_comparison(
        gather(sources, reading, labels=label or ()), across_datasets=bool(figures) or chosen == "latex"
    )
    study = Study.of(runs, by=by, rank=rank, quality=quality, figures=figures, details=details)
    text = render(study, chosen)
    if plot:
        from candy_bio.metrics.plots.drawing import save_figure

        save_figure(det_plot(study, by[0] if by else None).figure, plot, overwrite=True)
        say(f"Wrote {plot}")
    output.save(study, out)
    output.show(text, runs, chosen)
