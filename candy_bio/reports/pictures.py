"""The plots of a study."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from candy_bio.core.errors import InputError
from candy_bio.metrics.judging.breakdowns import split_by, values_of
from candy_bio.metrics.plots.series import Series
from candy_bio.metrics.rates import Rate
from candy_bio.metrics.table import ATTACK, arrays
from candy_bio.reports.lines import Line, group_names
from candy_bio.reports.study import Study
from candy_bio.reports.tables.glance import error_keys
from candy_bio.reports.tables.grids import varying
from candy_bio.runs.folder import slug
from candy_bio.runs.parts import part_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DPI = 170
_MOST_LARGE_CURVES = 10
"""Of a large table by a column, since the scores of all its curves are held at once."""


class _NoCurvesError(InputError):
    """A column gives no plot, so a run folder does without one."""


def _drawn_lines(study: Study, by: str | None = None) -> list[Line]:
    """Each system at its first criterion. One alone is drawn for each unit, unless it has more to show."""
    first: dict[tuple[int, str], Line] = {}
    for line in study.lines:
        first.setdefault((id(line.parts[0].run), line.labels["unit"]), line)
    lines = list(first.values())
    main = [line for line in lines if line.labels["unit"] == line.parts[0].run.main_unit]
    if len(main) > 1 or by or (main[0].whole.table.kinds == ATTACK).any():
        return main
    return [line for line in lines if line in main or not line.whole.table.missing_class()]


def _names(lines: Sequence[Line], leave_out: str = "") -> list[str]:
    names = [
        line.labels
        | {"criterion": "", leave_out: ""}
        | {
            "group": line.whole.result.judged_group * (not leave_out),
            "data": "(simulated)" * line.whole.run.simulated,
            "people": "(closed set)" * line.whole.run.closed_set,
        }
        for line in lines
    ]
    labels = [name for name in varying(names) if name != "group" or "condition" not in varying(names)]
    return [" ".join(filter(None, (name[label] for label in labels or ["pipeline"]))) for name in names]


def study_series(
    study: Study, *, by: str | None = None, pooled: bool = True, searches: bool = False
) -> list[Series]:
    """A curve for each system, or for each value of the column `by`. Unless `pooled`, one for each fold.

    With `searches`, they have the scores on which identification is judged.
    """
    lines, series = _drawn_lines(study, by), []
    for line, name in zip(lines, _names(lines), strict=True):
        if line.pooled and not pooled:
            places = [part_of(part.run).suffix for part in line.parts]
            series += [part.series(f"{name} {at}") for part, at in zip(line.parts, places, strict=True)]
        else:
            series.append(line.series(name, searches=searches))
    if by is None:
        return [one for one in series if not one.table.missing_class()] or series
    for table in (
        one.table for one in series if arrays.is_large(len(one.table)) and one.table.has_column(by)
    ):
        if (count := len(values_of(table, by))) > _MOST_LARGE_CURVES:
            raise _NoCurvesError(
                f"{by} has {count} values, and a plot of {len(table):,} trials takes {_MOST_LARGE_CURVES}"
            )
    groups = [
        replace(one, label=f"{one.label}: " * (len(series) > 1) + f"{by} {value or '(empty)'}", table=table)
        for one in series
        if one.table.has_column(by) or one is series[0]
        for value, table in split_by(one.table, by)
        if not table.missing_class()
    ]
    if not groups:
        raise _NoCurvesError(f"no value of {by} has scores of both classes, which a curve needs")
    return groups


def det_plot(study: Study, by: str | None = None, **options: Any) -> "Axes":
    """The DET plot, under a line that says which scores it shows and what its markers are."""
    from candy_bio.metrics.plots.charts import plot_det

    ax, lines = plot_det(study_series(study, by=by), **options), _drawn_lines(study)
    groups, sources = group_names(lines)
    criteria = ", ".join(dict.fromkeys(line.whole.result.criterion for line in lines))
    ax.set_title(
        f"{groups}; marked: {criteria}{f' on {sources}' if sources else ''}", loc="left", y=1, fontsize=7
    )
    return ax


def robustness_plot(study: Study) -> "Figure":
    """Both error rates against the level of each kind of degradation, at the clean threshold."""
    from candy_bio.imaging.degradations import axis_of
    from candy_bio.metrics.plots.trends import DegradationPanel, plot_degradations

    lines = _drawn_lines(study)
    accepts, rejects = error_keys(lines, compared=True)
    clean: dict[str, tuple[Rate, Rate]] = {}
    panels: dict[str, DegradationPanel] = {}
    for line, system in zip(lines, _names(lines, leave_out="condition"), strict=True):
        rates = line.whole.figures[rejects], line.whole.figures[accepts]
        kind, is_degraded, level = line.labels["condition"].partition("=")
        if not is_degraded:
            clean[system] = rates
            continue
        panel = panels.setdefault(kind, DegradationPanel(*axis_of(kind), rates={}))
        panel.rates.setdefault(system, {})[float(level)] = rates
    if not panels:
        raise InputError("these runs have no degraded probes; make them with --degrade")
    names = rejects.upper(), accepts.upper()
    return plot_degradations(list(panels.values()), clean, names, simulated=study.simulated)


def draw_pictures(study: Study, folder: Path) -> dict[str, str]:
    """Write det.png, for one run scores.png, and a plot for each view. Gives each file's caption.

    A fold or a repeat has none of its own: its pooled curves are in the folder above.
    """
    if len(study.runs) == 1 and part_of(study.runs[0]).is_one_of_many:
        return {}
    from candy_bio.metrics.plots import charts, trends
    from candy_bio.metrics.plots.drawing import save_figure

    captions: dict[str, str] = {}

    def save(name: str, caption: str, plot: "Axes | Figure") -> None:
        name = f"{name}-{len(captions)}.png" if f"{name}.png" in captions else f"{name}.png"
        save_figure(plot.figure, folder / name, dpi=_DPI)
        captions[name] = caption

    tasks = dict.fromkeys(run.task for run in study.runs)
    for task in tasks:
        own = study if len(tasks) == 1 else replace(study, runs=[r for r in study.runs if r.task == task])
        series = study_series(own)
        if series[0].table.missing_class():
            continue
        save("det", "DET curves, with their operating points and 95% intervals.", det_plot(own))
        if len(study.runs) == 1 and arrays.count(arrays.safely_finite, series[0].table.scores):
            save("scores", "The judged scores, and the threshold.", charts.plot_histogram(series[0]))
        for column in filter(series[0].table.has_column, study.by):
            with suppress(_NoCurvesError):
                save(f"det-by-{slug(column)}", f"A DET curve for each {column}.", det_plot(own, column))
        if len({line.labels["condition"] for line in own.lines}) > 1:
            save(
                "robustness",
                "Errors with degraded probes, and 95% intervals. Thin lines are clean probes.",
                robustness_plot(own),
            )
        if study.quality and (rated := [one for one in series if one.table.has_column(study.quality)]):
            caption = "Errors against discard. Thin lines are discarding at random."
            save("discard", caption, trends.plot_discard(rated, quality=study.quality))
        if study.rank:
            series = study_series(own, searches=True)
            sizes = " or ".join(dict.fromkeys(line.gallery for line in _drawn_lines(own)))
            gallery = f"in a gallery of {sizes} subjects."
            save("cmc", f"The identification rate at each rank, {gallery}", charts.plot_cmc(series))
            if all(line.whole.figures["identification"]["fpir"].trials for line in own.lines):
                save("fnir", f"FNIR against FPIR, {gallery}", charts.plot_open_set(series, rank=study.rank))
    return captions
