"""`candy-bio plot`. `candy_bio.reports.pictures` chooses the curves, and `metrics.plots` draws them."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from candy_bio.core.errors import InputError
from candy_bio.scripts import options, output
from candy_bio.scripts.console import say
from candy_bio.scripts.options import option
from candy_bio.scripts.scores import options as score_options

if TYPE_CHECKING:
    from candy_bio.reports.study import Study


class Kind(StrEnum):
    """The kinds of plot."""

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
    "--title": (Kind.DET, Kind.ROC, Kind.EPC, Kind.CMC, Kind.FNIR, Kind.DISCARD),
    "--rank": (Kind.FNIR,),
    "--quality": (Kind.DISCARD,),
    "--criterion": (Kind.DET, Kind.ROC, Kind.HIST, Kind.FNIR, Kind.DISCARD, Kind.ROBUSTNESS),
    "--attacks": (Kind.DET, Kind.ROC, Kind.HIST, Kind.EPSC),
    "--pad-threshold": (Kind.DET, Kind.ROC, Kind.EPSC),
}
"""The plots on which each option has an effect."""
_PLOT = "The plot"

PlotKind = Annotated[
    Kind,
    Argument(
        metavar="KIND",
        help="det or roc: one error rate against the other. hist: the scores of each class. epc or epsc: the "
        "errors on eval for each way of weighting them on dev, without or with attacks. cmc or fnir: "
        "identification. discard: errors against quality. robustness: errors against degradation.",
    ),
]
Picture = Annotated[
    Path,
    option(
        "--out", "-o", metavar="FILE", help="The picture to write: a .png, .svg or .pdf file.", section=_PLOT
    ),
]
Bands = Annotated[
    bool | None,
    option(
        "--bands/--no-bands",
        help="For det and roc: shade the 95% intervals. Default: only if there is one curve.",
        section=_PLOT,
    ),
]
Title = Annotated[
    str | None,
    option(
        metavar="TEXT",
        help='The title, or "" for none. It is not for hist, epsc and robustness.',
        section=_PLOT,
    ),
]
XLimits = Annotated[
    str | None, option(metavar="LOW,HIGH", help="For det and fnir: the x axis, in percent.", section=_PLOT)
]
YLimits = Annotated[
    str | None, option(metavar="LOW,HIGH", help="For det and fnir: the y axis, in percent.", section=_PLOT)
]
By = Annotated[
    str | None,
    option(
        metavar="COLUMN",
        help="For det, roc, hist and discard: draw each value of this column apart.",
        section=_PLOT,
    ),
]
Rank = Annotated[
    int | None,
    option(
        min=1,
        metavar="N",
        help="For fnir: the rank within which a search succeeds. Default: 1.",
        section=_PLOT,
    ),
]
Quality = Annotated[
    str | None,
    option(
        metavar="COLUMN", help="For discard: the column of quality. Default: vein_quality.", section=_PLOT
    ),
]


@dataclass(frozen=True)
class Drawing:
    """The bundle of options that say how a plot is drawn."""

    title: Title = None
    bands: Bands = None
    xlim: XLimits = None
    ylim: YLimits = None
    by: By = None
    rank: Rank = None
    quality: Quality = None

    @property
    def limits(self) -> dict[str, Any]:
        """The keywords `xlim` and `ylim` of a plot, in fractions."""
        return {"xlim": _parse_limits(self.xlim), "ylim": _parse_limits(self.ylim)}

    @property
    def quality_column(self) -> str:
        return self.quality or "vein_quality"


@options.with_options(drawing=Drawing, files=score_options.ScoreFiles)
def plot(
    kind: PlotKind,
    out: Picture,
    drawing: Drawing,
    systems: score_options.Systems = None,
    evals: score_options.Evals = None,
    label: score_options.SystemNames = None,
    *,
    files: score_options.ScoreFiles,
    pad_threshold: score_options.PadThreshold = None,
    attacks: score_options.Attacks = None,
) -> None:
    """Draw a plot of scores, as wide as a journal's column.

    A system that has eval scores is drawn on those. For epc without --eval, give the score files in pairs:
    DEV EVAL DEV EVAL ...
    """
    from candy_bio.metrics.plots.drawing import check_picture_name, save_figure, set_title, shows_text
    from candy_bio.reports.study import Study
    from candy_bio.runs.arranging import with_protocols_named_apart
    from candy_bio.runs.sources import runs_of_systems

    check_picture_name(out)
    _check_options(kind, drawing, files.criterion, attacks, pad_threshold)
    by = [drawing.by] if drawing.by else []
    keep = score_options.needed_columns(by, drawing.quality_column if kind is Kind.DISCARD else None)
    sources, reading = files.inputs(systems, evals, keep=keep, pad_threshold=pad_threshold)

    are_all_files = not any(path.is_dir() for path in systems or ())
    if kind is Kind.EPC and not evals and are_all_files and len(sources) % 2 == 0:
        sources = [dev + evaluation for dev, evaluation in zip(sources[::2], sources[1::2], strict=True)]
    runs = runs_of_systems(sources, reading, attacks or (), label or ())
    if not label:
        runs = with_protocols_named_apart(runs)
    shows_attacks = attacks or pad_threshold is not None
    if kind in (Kind.DET, Kind.ROC) and shows_attacks and (len(sources) > 1 or by):
        raise InputError(f"{kind} shows --attacks and --pad-threshold for one system, and without --by")

    figure = _draw(kind, Study.of(runs), drawing)
    if drawing.title is not None:
        set_title(figure.axes[0], drawing.title)
    save_figure(figure, out, overwrite=True)
    output.say_readings(runs)
    if label and len(label) == 1 and not shows_text(figure, label[0]):
        say("note: --label is not used, because the legend names the curves of this one system.")
    say(f"Wrote {out}")


def _check_options(
    kind: Kind,
    drawing: Drawing,
    criteria: list[str] | None,
    attacks: score_options.Paths,
    pad_threshold: float | None,
) -> None:
    """Refuse an option that would have no effect on this kind of plot, before any scores are read."""
    given = {
        "--xlim": drawing.limits["xlim"],
        "--ylim": drawing.limits["ylim"],
        "--by": drawing.by,
        "--bands or --no-bands": drawing.bands,
        "--title": drawing.title,
        "--rank": drawing.rank,
        "--quality": drawing.quality,
        "--criterion": criteria,
        "--attacks": attacks,
        "--pad-threshold": pad_threshold,
    }
    for flag, kinds in _APPLIES_TO.items():
        if given[flag] not in (None, []) and kind not in kinds:
            raise InputError(f"{flag} is for {', '.join(kinds)}; leave it out for {kind}")
    if len(criteria or ()) > 1:
        raise InputError("a plot marks one threshold; give one --criterion")


def _parse_limits(text: str | None) -> tuple[float, float] | None:
    """The two fractions that a text such as "0.01,20" gives in percent."""
    if text is None:
        return None
    refusal = InputError(f'the limits "{text}" are not two rising percentages, such as 0.01,20')
    try:
        low, high = (float(end.strip().removesuffix("%")) / 100 for end in text.split(","))
    except ValueError:
        raise refusal from None
    if not 0 <= low < high <= 1:
        raise refusal
    return low, high


def _draw(kind: Kind, study: "Study", drawing: Drawing) -> Any:
    """The matplotlib figure of this kind."""
    from candy_bio.metrics.plots import histograms, trade_offs, trends
    from candy_bio.reports.pictures import det_plot, robustness_plot, study_series

    by = drawing.by
    match kind:
        case Kind.DET:
            return det_plot(study, by, bands=drawing.bands, **drawing.limits).figure
        case Kind.ROC:
            return trade_offs.plot_roc(study_series(study, by=by), bands=drawing.bands).figure
        case Kind.HIST:
            return histograms.histogram_panels(study_series(study, by=by))
        case Kind.EPC:  # pooled folds have no dev scores, so each fold gets a curve
            return trends.plot_epc(study_series(study, pooled=False)).figure
        case Kind.EPSC:
            return trends.plot_epsc(study_series(study, pooled=False)).figure
        case Kind.CMC:
            return trends.plot_cmc(study_series(study, searches=True)).figure
        case Kind.FNIR:
            searches = study_series(study, searches=True)
            return trade_offs.plot_open_set(searches, rank=drawing.rank or 1, **drawing.limits).figure
        case Kind.DISCARD:
            return trends.plot_discard(study_series(study, by=by), quality=drawing.quality_column).figure
        case Kind.ROBUSTNESS:
            return robustness_plot(study)
