"""The plots of a study: which curves each one shows, and which plots a run folder gets.

The drawing itself is in `candy_bio.metrics.plots`. It is imported late, because matplotlib is slow to load.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from candy_bio.core.errors import InputError
from candy_bio.metrics.judging.breakdowns import split_by, values_of
from candy_bio.metrics.plots.series import Series
from candy_bio.metrics.rates import Rate
from candy_bio.metrics.table import ATTACK, arrays
from candy_bio.reports.lines import Line, distinct, evaluated_groups, threshold_groups, varying
from candy_bio.reports.study import Study
from candy_bio.reports.tables.overview import error_keys
from candy_bio.runs.folder import slug
from candy_bio.runs.parts import part_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DPI = 170
_MOST_LARGE_CURVES = 10
"""How many curves a very large table may be split into. The scores of all its curves are held at once."""


class _NoCurvesError(InputError):
    """A column of --by gives no plot. A run folder does without that plot."""


class _Picture(NamedTuple):
    """A plot for a run folder."""

    name: str
    """The file's name without its ending."""
    caption: str
    plot: "Axes | Figure"


def study_series(
    study: Study, *, by: str | None = None, pooled: bool = True, searches: bool = False
) -> list[Series]:
    """The curves to draw: one for each pipeline, or with `by` one for each value of that column.

    Unless `pooled`, each fold and repeat has a curve of its own. With `searches`, the curves have the scores
    for identification.
    """
    lines = _drawn_lines(study, by)
    series = []
    for line, name in zip(lines, _legend_names(lines), strict=True):
        if line.pooled and not pooled:
            series += [part.series(f"{name} {part_of(part.run).suffix}") for part in line.parts]
        else:
            series.append(line.series(name, searches=searches))
    if by is not None:
        return _split_by_column(series, by)
    with_both_classes = [one for one in series if not one.table.missing_class()]
    return with_both_classes or series  # if there are none, the plot says which class is missing


def _drawn_lines(study: Study, by: str | None = None) -> list[Line]:
    """The lines that get a curve: each pipeline's main unit at its first criterion.

    A single pipeline also gets a curve for each other unit, unless attacks or `by` already give it several.
    """
    at_first_criterion: dict[tuple[int, str], Line] = {}
    for line in study.lines:
        at_first_criterion.setdefault((id(line.parts[0].run), line.labels["unit"]), line)
    lines = list(at_first_criterion.values())
    main = [line for line in lines if line.labels["unit"] == line.parts[0].run.main_unit]
    if len(main) > 1 or by or (main[0].whole.table.kinds == ATTACK).any():
        return main
    return [line for line in lines if line in main or not line.whole.table.missing_class()]


def _legend_names(lines: Sequence[Line], *, with_condition: bool = True) -> list[str]:
    """A name for each line, made of the labels that tell the lines apart."""
    all_labels = []
    for line in lines:
        run = line.whole.run
        labels = line.labels | {
            "group": line.whole.group,
            "data": "(simulated)" if run.simulated else "",
            "people": "(closed set)" if run.closed_set else "",
        }
        all_labels.append(labels)
    names = varying(all_labels)
    hidden = ["criterion"]
    if "condition" in names or not with_condition:
        hidden.append("group")  # degraded probes are always in eval, even if the clean run has only dev
    if not with_condition:
        hidden.append("condition")
    shown = [name for name in names if name not in hidden] or ["pipeline"]
    return [" ".join(filter(None, (labels[name] for name in shown))) for labels in all_labels]


def _split_by_column(series: Sequence[Series], column: str) -> list[Series]:
    """A curve for each value of the column that has scores of both classes."""
    # The first is split even without the column, so that an unknown column is refused by name.
    splittable = [one for one in series if one.table.has_column(column) or one is series[0]]
    curves = []
    for one in splittable:
        if arrays.is_large(len(one.table)) and one.table.has_column(column):
            count = len(values_of(one.table, column))
            if count > _MOST_LARGE_CURVES:
                raise _NoCurvesError(
                    f"{column} has {count} values, and a plot of {len(one.table):,} trials takes "
                    f"{_MOST_LARGE_CURVES} at most; choose a column with fewer values"
                )
        prefix = f"{one.label}: " if len(series) > 1 else ""
        for value, table in split_by(one.table, column):
            if not table.missing_class():
                curves.append(replace(one, label=f"{prefix}{column} {value or '(empty)'}", table=table))
    if not curves:
        raise _NoCurvesError(f"no value of {column} has scores of both classes, which a curve needs")
    return curves


def det_plot(study: Study, by: str | None = None, **options: Any) -> "Axes":
    """The DET plot, with a title that says which group it shows and which threshold it marks."""
    from candy_bio.metrics.plots.drawing import set_title
    from candy_bio.metrics.plots.trade_offs import plot_det

    ax = plot_det(study_series(study, by=by), **options)
    lines = _drawn_lines(study)
    threshold = ", ".join(distinct(line.labels["criterion"] for line in lines))
    if groups := threshold_groups(lines):
        threshold += f" on {groups}"
    set_title(ax, f"{evaluated_groups(lines)}; marker: {threshold}")
    return ax


def robustness_plot(study: Study) -> "Figure":
    """Both error rates against the level of each kind of degradation, at the threshold for clean probes."""
    from candy_bio.imaging.degradations import axis_of
    from candy_bio.metrics.plots.trends import DegradationPanel, plot_degradations

    lines = _drawn_lines(study)
    accepts, rejects = error_keys(lines, compared=True)
    clean_rates: dict[str, tuple[Rate, Rate]] = {}
    panels: dict[str, DegradationPanel] = {}
    for line, name in zip(lines, _legend_names(lines, with_condition=False), strict=True):
        rates = line.figures[rejects], line.figures[accepts]
        kind, is_degraded, level = line.labels["condition"].partition("=")
        if is_degraded:
            panel = panels.setdefault(kind, DegradationPanel(*axis_of(kind), rates={}))
            panel.rates.setdefault(name, {})[float(level)] = rates
        else:
            clean_rates[name] = rates
    if not panels:
        raise InputError("these runs have no degraded probes; make them with --degrade")
    rate_names = rejects.upper(), accepts.upper()
    return plot_degradations(list(panels.values()), clean_rates, rate_names, simulated=study.simulated)


def draw_pictures(study: Study, folder: Path) -> dict[str, str]:
    """Write the plots of a run folder. Returns the caption of each by the name of its file.

    A single fold or repeat gets none, because its pooled curves are in the folder above.
    """
    if len(study.runs) == 1 and part_of(study.runs[0]).is_one_of_many:
        return {}
    from candy_bio.metrics.plots.drawing import save_figure

    captions: dict[str, str] = {}
    for task in study.tasks:
        runs = [run for run in study.runs if run.task == task]
        of_task = study if len(runs) == len(study.runs) else replace(study, runs=runs)
        for name, caption, plot in _pictures(of_task, with_histogram=len(study.runs) == 1):
            file_name = f"{name}.png"
            if file_name in captions:  # the other task has a plot of this kind too
                file_name = f"{name}-{len(captions)}.png"
            save_figure(plot.figure, folder / file_name, dpi=_DPI)
            captions[file_name] = caption
    return captions


def _loss_curves(study: Study) -> dict[str, list[Any]]:
    """For each step that trained a network, the history of each of its fits."""
    fits: dict[str, list[Any]] = {}
    for run in study.runs:
        if part_of(run).condition is None:  # a run on degraded probes has the clean run's network
            for step, history in run.loss_curves.items():
                fits.setdefault(f"{run.pipeline}: {step}", []).append(history)
    return fits


def _pictures(study: Study, *, with_histogram: bool) -> Iterator[_Picture]:
    """The plots of a study of one task: the DET plot, and one for each view that was asked for."""
    from candy_bio.metrics.plots import histograms, losses, trade_offs, trends

    series = study_series(study)
    first_table = series[0].table
    if first_table.missing_class():
        return

    caption = (
        "DET plot: both error rates at every threshold. A marker shows the run's own threshold, and a shaded "
        "band or thin cross shows the 95% intervals."
    )
    yield _Picture("det", caption, det_plot(study))
    if with_histogram and arrays.count(arrays.safely_finite, first_table.scores):
        caption = "The scores of each class, and the threshold. The less they overlap, the better."
        yield _Picture("scores", caption, histograms.plot_histogram(series[0]))
    for column in filter(first_table.has_column, study.by):
        try:
            yield _Picture(
                f"det-by-{slug(column)}", f"A DET curve for each {column}.", det_plot(study, column)
            )
        except _NoCurvesError:
            continue
    if len({line.labels["condition"] for line in study.lines}) > 1:
        caption = (
            "Error rates with degraded probes, and their 95% intervals. A thin line is for clean probes."
        )
        yield _Picture("robustness", caption, robustness_plot(study))
    if study.quality and (rated := [one for one in series if one.table.has_column(study.quality)]):
        caption = "Errors as the samples of lowest quality are discarded. A thin line discards at random."
        yield _Picture("discard", caption, trends.plot_discard(rated, quality=study.quality))
    if fits := _loss_curves(study):
        caption = "The loss during training, with a curve for each fold or repeat."
        yield _Picture("losses", caption, losses.plot_losses(fits, simulated=study.simulated))
    if study.rank:
        searches = study_series(study, searches=True)
        sizes = " or ".join(distinct(line.gallery for line in _drawn_lines(study)))
        gallery = f"in a gallery of {sizes} subjects."
        yield _Picture("cmc", f"The identification rate at each rank, {gallery}", trends.plot_cmc(searches))
        if all(line.figures["identification"]["fpir"].trials for line in study.lines):
            plot = trade_offs.plot_open_set(searches, rank=study.rank)
            yield _Picture("fnir", f"FNIR against FPIR, {gallery}", plot)
