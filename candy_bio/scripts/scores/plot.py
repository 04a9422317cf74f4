"""`candy-bio plot`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from candy_bio.core.errors import InputError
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
    FNIR = "fnir"
    EPSC = "epsc"
    DISCARD = "discard"
    ROBUSTNESS = "robustness"


_APPLIES_TO = {
    "--xlim": (Kind.DET, Kind.FNIR),
    "--ylim": (Kind.DET, Kind.FNIR),
    "--by": (Kind.DET, Kind.ROC, Kind.HIST, Kind.DISCARD),
    "--bands or --no-bands": (Kind.DET, Kind.ROC),
    "--rank": (Kind.FNIR,),
    "--quality": (Kind.DISCARD,),
    "--criterion": (Kind.DET, Kind.ROC, Kind.HIST, Kind.FNIR, Kind.DISCARD, Kind.ROBUSTNESS),
    "--attacks": (Kind.DET, Kind.ROC, Kind.HIST, Kind.EPSC),
    "--pad-threshold": (Kind.DET, Kind.ROC, Kind.EPSC),
}
"""The plots on which each option has an effect."""


def _require_applicable(kind: Kind, given: dict[str, object]) -> None:
    for option, kinds in _APPLIES_TO.items():
        if given[option] not in (None, []) and kind not in kinds:
            raise InputError(f"{option} is for {', '.join(kinds)}; leave it out for {kind}")


def _limits(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        low, high = (float(end.strip().removesuffix("%")) / 100 for end in text.split(","))
    except ValueError:
        low = high = 0
    if not 0 <= low < high <= 1:
        raise InputError(f'the limits "{text}" are not two rising percentages, such as 0.01,20')
    return low, high


@app.command()
@options.with_options(files=score_options.ScoreFiles)
def plot(
    kind: Annotated[Kind, typer.Argument(metavar="KIND", help="Which plot.")],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="Ends in .png, .svg or .pdf.")],
    systems: score_options.Systems = None,
    evals: score_options.Evals = None,
    label: score_options.Labels = None,
    *,
    files: score_options.ScoreFiles,
    attacks: score_options.Attacks = None,
    pad_threshold: score_options.PadThreshold = None,
    bands: Annotated[
        bool | None,
        typer.Option("--bands/--no-bands", help="95% bands on det and roc. Default: for one curve."),
    ] = None,
    xlim: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="Of det or fnir, in percent.")] = None,
    ylim: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="Of det or fnir, in percent.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="A curve for each value.")] = None,
    rank: Annotated[int | None, typer.Option(min=1, metavar="N", help="For fnir. Default: 1.")] = None,
    quality: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="For discard. Default: vein_quality.")
    ] = None,
) -> None:
    """Draw a plot, as wide as a journal's column.

    A system with eval scores is drawn on those. For epc without --eval, score files go in pairs:
    DEV EVAL DEV EVAL ...
    """
    from candy_bio.metrics.plots import charts, trends
    from candy_bio.metrics.plots.drawing import check_picture_name, save_figure
    from candy_bio.reports.pictures import det_plot, robustness_plot, study_series
    from candy_bio.reports.study import Study
    from candy_bio.runs.sources import runs_of_systems

    check_picture_name(out)
    limits: dict[str, Any] = {"xlim": _limits(xlim), "ylim": _limits(ylim)}
    given: dict[str, object] = {
        "--xlim": xlim,
        "--ylim": ylim,
        "--by": by,
        "--bands or --no-bands": bands,
        "--rank": rank,
        "--quality": quality,
        "--criterion": files.criterion,
        "--attacks": attacks,
        "--pad-threshold": pad_threshold,
    }
    _require_applicable(kind, given)
    if len(files.criterion or ()) > 1:
        raise InputError("a plot marks one threshold; give one --criterion")
    quality = quality or "vein_quality"
    keep = output.kept_columns([by] if by else (), quality if kind is Kind.DISCARD else None)
    sources, reading = files.inputs(systems, evals, keep=keep, pad_threshold=pad_threshold)
    if (
        kind is Kind.EPC
        and not evals
        and len(sources) % 2 == 0
        and not any(path.is_dir() for path in systems or ())
    ):
        sources = [dev + judged for dev, judged in zip(sources[::2], sources[1::2], strict=True)]
    runs = runs_of_systems(sources, reading, attacks or (), label or ())
    if kind in (Kind.DET, Kind.ROC) and (attacks or pad_threshold is not None) and (len(sources) > 1 or by):
        raise InputError(f"{kind} shows --attacks and --pad-threshold for one system, and without --by")
    study = Study.of(runs)
    pooled, searches = kind not in (Kind.EPC, Kind.EPSC), kind in (Kind.CMC, Kind.FNIR)
    series = [] if kind is Kind.DET else study_series(study, by=by, pooled=pooled, searches=searches)
    figure = {
        Kind.DET: lambda: det_plot(study, by, bands=bands, **limits).figure,
        Kind.ROC: lambda: charts.plot_roc(series, bands=bands).figure,
        Kind.HIST: lambda: charts.histogram_panels(series),
        Kind.EPC: lambda: charts.plot_epc(series).figure,
        Kind.CMC: lambda: charts.plot_cmc(series).figure,
        Kind.FNIR: lambda: charts.plot_open_set(series, rank=rank or 1, **limits).figure,
        Kind.EPSC: lambda: trends.plot_epsc(series).figure,
        Kind.DISCARD: lambda: trends.plot_discard(series, quality=quality).figure,
        Kind.ROBUSTNESS: lambda: robustness_plot(study),
    }[kind]()
    save_figure(figure, out, overwrite=True)
    output.say_readings(runs)
    say(f"Wrote {out}")
