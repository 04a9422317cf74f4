"""`candy-bio plot`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from candy_bio.scripts import options, output
from candy_bio.scripts.console import say
from candy_bio.scripts.scores import options as score_options

app = typer.Typer()


class Kind(StrEnum):
    DET = "det"
    ROC = "roc"
    HIST = "hist"
    EPC = "epc"
    CMC = "cmc"


@app.command()
def plot(
    kind: Annotated[Kind, typer.Argument(metavar="KIND", help="Which plot.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="Ends in .png, .svg or .pdf.")],
    systems: score_options.Systems = None,
    evals: score_options.Evals = None,
    label: score_options.Labels = None,
    criterion: options.Criteria = None,
    pad: score_options.Pad = False,
    attacks: score_options.Attacks = None,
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
    pad_threshold: score_options.PadThreshold = None,
    bands: Annotated[
        bool | None,
        typer.Option("--bands/--no-bands", help="95% bands on det and roc. Default: up to four curves."),
    ] = None,
) -> None:
    """Draw DET, ROC, histogram, EPC or CMC plots.

    A system with eval scores is drawn on those. For epc without --eval, score files go in pairs:
    DEV EVAL DEV EVAL ...
    """
    from candy_bio.experiments.runs.sources import Reading, gather, list_sources
    from candy_bio.metrics.plots import charts as plots
    from candy_bio.metrics.plots.drawing import check_picture_name, save_figure
    from candy_bio.reports.pictures import det_of_runs, run_series

    check_picture_name(out)
    reading = Reading(criterion or (), pad, distance, (), pad_threshold, columns, key_columns, metric)
    companions = {
        "key": key,
        "labels": labels,
        "probe_labels": probe_labels,
        "probe_embeddings": probe_embeddings,
    }
    sources = list_sources(systems, embeddings, matrix, mated, non_mated, evals, **companions)
    if (
        kind is Kind.EPC
        and not evals
        and len(sources) % 2 == 0
        and not any(path.is_dir() for path in systems or ())
    ):
        sources = [dev + judged for dev, judged in zip(sources[::2], sources[1::2], strict=True)]
    runs = gather(sources, reading, attacks or (), label or ())
    series = run_series(runs)
    figure = {
        Kind.DET: lambda: det_of_runs(runs, bands).figure,
        Kind.ROC: lambda: plots.plot_roc(series, bands=bands).figure,
        Kind.HIST: lambda: plots.histogram_panels(series),
        Kind.EPC: lambda: plots.plot_epc(series).figure,
        Kind.CMC: lambda: plots.plot_cmc(series).figure,
    }[kind]()
    save_figure(figure, out, overwrite=True)
    output.say_readings(runs)
    say(f"Wrote {out}")
