"""Plots of one error rate against the other: the DET plot, its form for identification, and the ROC.

The names here are those of verification. For attack detection, read APCER for FMR and BPCER for FNMR.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.curves import rates_at
from candy_bio.metrics.intervals import Interval
from candy_bio.metrics.judging.identification import search_classes
from candy_bio.metrics.plots.drawing import (
    FONT,
    LegendEntries,
    finish,
    in_percent,
    marker,
    new_axes,
    normal_deviate_axis,
    style,
)
from candy_bio.metrics.plots.series import (
    ALL_SPECIES,
    LOWEST_CUT,
    Series,
    Systems,
    any_simulated,
    as_series,
    curves_of_one_system,
    label_with_gallery,
)
from candy_bio.metrics.rates import percent
from candy_bio.metrics.table import MATED, ScoreTable

Limits = tuple[float, float] | None
_Placement = Callable[[Any, Any], tuple[Any, Any]]
"""Takes values of FMR and FNMR to the x and y at which a plot draws them."""
_Crosses = dict[int, tuple[Interval, Interval]]
"""By a curve's index, the 95% intervals of the FMR and the FNMR at its operating point."""

_MOST_CROSSES = 4
_BAND_POINTS = 12
_WIDEST_AXIS = 0.995
"""A rate of 1 is off a normal-deviate scale, so the axes of a DET plot end here at most."""


def plot_det(
    systems: Systems,
    *,
    ax: Axes | None = None,
    bands: bool | None = None,
    xlim: Limits = None,
    ylim: Limits = None,
) -> Axes:
    """Draw detection error trade-off (DET) curves, with their operating points and 95% intervals.

    A single system gets a curve for each species of attack. A single matcher with attacks is drawn with and
    without them, and again behind any detector. A curve with no errors lies on the axes, so the plot says so
    in words.

    Parameters
    ----------
    systems : Series, list of Series, or mapping
        A mapping gives each label a score table, or a pair of arrays (mated, non-mated).
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.
    bands : bool, optional
        Whether to shade the 95% intervals along each curve. By default one curve has such a band, and up to
        four have a cross at their operating points.
    xlim, ylim : (float, float), optional
        The ends of the axes, as fractions. By default the axes cover the part where the curves are.

    Returns
    -------
    matplotlib Axes
    """
    curves = _curves(systems)
    false_accepts, false_rejects = _rate_names(curves)
    axis_names = (f"{false_accepts} (%)", f"{false_rejects} (%)")
    return _draw_det(ax, curves, axis_names, bands, (xlim, ylim), simulated=any_simulated(curves))


def plot_open_set(
    systems: Systems, *, ax: Axes | None = None, rank: int = 1, xlim: Limits = None, ylim: Limits = None
) -> Axes:
    """Draw the errors of open-set identification, FNIR against FPIR, on the axes of a DET plot.

    Parameters
    ----------
    systems : Series, list of Series, or mapping
        A mapping gives each label a score table. Every probe must be compared with every enrolled subject.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.
    rank : int
        A search whose mate is beyond this rank is a miss at any threshold.
    xlim, ylim : (float, float), optional
        The ends of the axes, as fractions. By default the axes cover the part where the curves are.

    Returns
    -------
    matplotlib Axes
    """
    series = as_series(systems)
    curves = []
    for one in series:
        searches = search_classes(one.table, rank)
        table = ScoreTable.from_arrays(searches.mated, searches.non_mated)
        curves.append(Series(label_with_gallery(one), table, one.cut))
    axis_names = ("FPIR (%)", f"FNIR within rank {rank} (%)")
    return _draw_det(ax, curves, axis_names, False, (xlim, ylim), simulated=any_simulated(series))


def plot_roc(systems: Systems, *, ax: Axes | None = None, bands: bool | None = None) -> Axes:
    """Draw receiver operating characteristic (ROC) curves: 1 - FNMR against FMR.

    FMR is on a logarithmic axis, whose left edge stands for 0.

    Parameters
    ----------
    systems : Series, list of Series, or mapping
        A mapping gives each label a score table, or a pair of arrays (mated, non-mated).
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.
    bands : bool, optional
        Whether to shade the 95% intervals along each curve. The default is as for `plot_det`.

    Returns
    -------
    matplotlib Axes
    """
    curves = _curves(systems)
    labels = [_legend_label(one) for one in curves]
    crosses = _crosses(curves, bands)
    ax = ax or new_axes(labels, is_crowded=bool(crosses))
    left_edge = 0.5 / max(one.table.classes.non_mated.size for one in curves)
    handles = _draw_curves(
        ax, curves, lambda fmr, fnmr: (np.maximum(fmr, left_edge), 1 - fnmr), bands, crosses
    )

    all_rates = [one.table.classes.curve() for one in curves]
    highest_fnmr = max(fnmr[fmr == 0].min() for fmr, fnmr in all_rates)
    cross_ends = [high for _, (_, high) in crosses.values()]
    height = min(1, max(0.05, 1.3 * highest_fnmr, *cross_ends))
    ax.set(xscale="log", xlim=(left_edge, 1), ylim=(1 - 1.02 * height, 1 + 0.02 * height))
    ax.xaxis.set_minor_locator(NullLocator())
    in_percent(ax.xaxis)
    in_percent(ax.yaxis)
    false_accepts, false_rejects = _rate_names(curves)
    axis_names = (f"{false_accepts} (%)", f"100 - {false_rejects} (%)")
    entries = list(zip(handles, labels, strict=True))
    return finish(ax, entries, axis_names, "lower right", simulated=any_simulated(curves))


def _curves(systems: Systems) -> list[Series]:
    """A curve for each system, or all the curves of a single system."""
    series = as_series(systems)
    return curves_of_one_system(series[0]) if len(series) == 1 else series


def _rate_names(curves: Sequence[Series]) -> tuple[str, str]:
    """The names of the rates on the x axis and on the y axis."""
    terms = TASKS[curves[0].table.task]
    false_accepts = terms.false_accepts.upper()
    has_curves_under_attack = len({one.table.task for one in curves}) > 1
    if has_curves_under_attack:
        false_accepts += ", or IAPAR under attack"
    elif curves[0].label != ALL_SPECIES and any(_pools_species(one.table) for one in curves):
        false_accepts += ", all species pooled"
    return false_accepts, terms.false_rejects.upper()


def _pools_species(table: ScoreTable) -> bool:
    """Whether a table's curve takes several species of attack together."""
    return table.task == "pad" and len(table.species()) > 1


def _reachable_rates(curve: Series) -> tuple[Any, Any]:
    """The FMR and the FNMR at every threshold. No threshold accepts a score of -inf."""
    fmr, fnmr = curve.table.classes.curve()
    highest_fmr, lowest_fnmr = curve.table.classes.rates(LOWEST_CUT)
    return np.minimum(fmr, highest_fmr), np.maximum(fnmr, lowest_fnmr)


def _has_a_band(curves: Sequence[Series]) -> bool:
    """Whether a band is drawn by default.

    Bands that overlap would hide the curves, and that of a curve with no errors would fill the whole plot.
    """
    major = [curve for curve in curves if not curve.minor]
    return len(major) == 1 and not _is_separable(major[0])


def _crosses(curves: Sequence[Series], bands: bool | None) -> _Crosses:
    """The intervals to draw as crosses. By default a few curves get one each, unless there is a band."""
    major = {index: curve for index, curve in enumerate(curves) if not curve.minor}
    if bands is not None or _has_a_band(curves) or len(major) > _MOST_CROSSES:
        return {}
    crosses = {}
    for index, curve in major.items():
        if curve.cut is not None:
            [(fmr, fnmr)] = rates_at(curve.table, [curve.cut])
            if fmr.interval and fnmr.interval:
                crosses[index] = (fmr.interval, fnmr.interval)
    return crosses


def _draw_curves(
    ax: Axes, curves: Sequence[Series], place: _Placement, bands: bool | None, crosses: _Crosses
) -> list[Line2D]:
    """Draw each curve with its operating point and its intervals. Returns the handles for the legend."""
    has_a_band = bands is None and _has_a_band(curves)
    handles = []
    for index, curve in enumerate(curves):
        line_style = style(index, 0.8) if curve.minor else style(index)
        colour = line_style["color"]
        ax.plot(*place(*_reachable_rates(curve)), **line_style, zorder=2 if curve.minor else 3)
        if bands or (has_a_band and not curve.minor):
            ax.fill(*place(*_band_outline(curve.table).T), color=colour, alpha=0.09, linewidth=0)
        if curve.cut is None:
            handles.append(Line2D([], [], **line_style))
            continue

        x, y = place(*curve.table.classes.rates([curve.cut]))
        ax.plot(x, y, color=colour, zorder=4, **marker(index))
        if index in crosses:
            x_ends, y_ends = place(*np.array(crosses[index]))
            ax.hlines(y, *x_ends, color=colour, linewidth=0.6)
            ax.vlines(x, *y_ends, color=colour, linewidth=0.6)
        handles.append(Line2D([], [], **line_style, **marker(index)))
    return handles


def _band_outline(table: ScoreTable) -> NDArray[np.float64]:
    """The (FMR, FNMR) corners of a polygon that holds both rates' 95% intervals all along the curve."""
    intervals = [(fmr.interval, fnmr.interval) for fmr, fnmr in rates_at(table, _band_thresholds(table))]
    ends = np.array(intervals)  # by threshold, then FMR or FNMR, then lower or upper end
    # The true rates are monotone in the threshold, so an end that is not monotone is only noise.
    for falling in (ends[:, 0], ends[::-1, 1]):
        falling[:, 0] = np.minimum.accumulate(falling[:, 0])
        falling[::-1, 1] = np.maximum.accumulate(falling[::-1, 1])
    lower, upper = ends[:, :, 0], ends[::-1, :, 1]
    return np.vstack([lower, (0, upper[0, 1]), upper, (upper[-1, 0], lower[0, 1])])


def _band_thresholds(table: ScoreTable) -> list[float]:
    """A few rising thresholds that span the curve. They crowd where either rate is small."""
    mated, non_mated = table.classes.mated, table.classes.non_mated
    thresholds = []
    for hardest_first in (mated, non_mated[::-1]):
        ranks = np.geomspace(1, hardest_first.size, _BAND_POINTS).astype(int) - 1
        thresholds.append(hardest_first[ranks])
    thresholds.append(non_mated[[0, non_mated.size // 4]])
    thresholds.append(np.nextafter([float(non_mated[-1]), mated[-1]], np.inf))
    return list(np.unique(np.maximum(np.concatenate(thresholds), LOWEST_CUT)).tolist())


def _draw_det(
    ax: Axes | None,
    curves: Sequence[Series],
    axis_names: tuple[str, str],
    bands: bool | None,
    limits: tuple[Limits, Limits],
    *,
    simulated: bool,
) -> Axes:
    """Draw the curves on normal-deviate axes, and say which of them have no errors."""
    is_empty = all(_is_separable(one) and not _marker_has_errors(one) for one in curves)
    labels = [_legend_label(one, says_no_errors=True) for one in curves]
    crosses = _crosses(curves, bands)
    ax = ax or new_axes(labels, is_crowded=bool(crosses))
    place = _set_det_axes(ax, curves, limits, crosses)
    handles = _draw_curves(ax, curves, place, bands, crosses)
    if is_empty:
        text = _no_errors_text(curves, axis_names)
        ax.text(0.54, 0.42, text, transform=ax.transAxes, ha="center", va="center", fontsize=FONT)
    entries: LegendEntries = list(zip(handles, labels, strict=True))
    return finish(ax, entries, axis_names, "upper right" if is_empty else "best", simulated=simulated)


def _is_separable(curve: Series) -> bool:
    """Whether every mated score is above every non-mated one, so that some threshold makes no errors."""
    classes = curve.table.classes
    return bool(classes.mated[0] > classes.non_mated[-1])


def _marker_has_errors(curve: Series) -> bool:
    """Whether the curve has an operating point, and errors at that point."""
    return curve.cut is not None and bool(np.any(curve.table.classes.rates([curve.cut])))


def _legend_label(curve: Series, *, says_no_errors: bool = False) -> str:
    """The curve's label, with the share of trials that it leaves out because they failed.

    With `says_no_errors`, it also says if the curve is hard to see because it lies on the axes.
    """
    remarks = []
    if says_no_errors and _is_separable(curve):
        remarks.append("no overlap" if _marker_has_errors(curve) else "no errors")
    if shares := _failed_shares(curve.table):
        remarks.append(f"{' and '.join(shares)} failed")
    return f"{curve.label} ({', '.join(remarks)})" if remarks else curve.label


def _failed_shares(table: ScoreTable) -> list[str]:
    """The shares of a curve's trials that have no score, such as "2.00% of attacks"."""
    planned = [int(np.count_nonzero(table.kinds == kind)) for kind in (MATED, table.negative)]
    scored = [table.classes.mated.size, table.classes.non_mated.size]
    if table.task == "pad":
        counts = {"bona fide": (scored[0], planned[0]), "attacks": (scored[1], planned[1])}
    else:
        counts = {"trials": (sum(scored), sum(planned))}
    return [
        f"{percent((total - with_score) / total)}% of {name}"
        for name, (with_score, total) in counts.items()
        if with_score < total
    ]


def _no_errors_text(curves: Sequence[Series], axis_names: tuple[str, str]) -> str:
    """What to write in a plot whose curves and markers all show no errors."""
    if len(curves) > 1:
        return "No errors:\nevery curve lies on the axes."
    table = curves[0].table
    trials = table.classes.mated.size + table.classes.non_mated.size
    [rates] = rates_at(table, [float(table.classes.mated[0])])
    lines = [f"No errors in {trials:,} scored trials.", "", "The 95% intervals reach"]
    for name, rate in zip(axis_names, rates, strict=True):
        if rate.interval:
            lines.append(f"{percent(rate.interval[1])}% for {name.removesuffix(' (%)')}")
    return "\n".join(lines)


def _set_det_axes(
    ax: Axes, curves: Sequence[Series], limits: tuple[Limits, Limits], crosses: _Crosses
) -> _Placement:
    """Give both axes the normal-deviate scale. Returns where rates are drawn, which keeps 0 and 1 in view."""
    sizes = np.array([(one.table.classes.non_mated.size, one.table.classes.mated.size) for one in curves])
    zeros = np.minimum(0.3 / sizes.max(axis=0), 0.005)  # a rate of 0 is drawn here, below one error
    fitting_tops = _fitting_tops(curves, zeros, crosses)
    ones = []
    for axis, given in enumerate(limits):
        low, top = given or (0.0, fitting_tops[axis])
        if not 0 <= low < top <= 1:
            raise InputError(
                f"an axis cannot run from {low:.6g} to {top:.6g}; give two rising rates from 0 to 1"
            )
        top = min(top, max(_WIDEST_AXIS, (1 + low) / 2))
        if given:
            zeros[axis] = min(zeros[axis], (low or top) / 10)
        normal_deviate_axis(ax, "xy"[axis], zeros[axis], low, top)
        ones.append(0.992 if top == _WIDEST_AXIS else 0.9999)
    return lambda fmr, fnmr: (np.clip(fmr, zeros[0], ones[0]), np.clip(fnmr, zeros[1], ones[1]))


def _fitting_tops(curves: Sequence[Series], zeros: NDArray[np.float64], crosses: _Crosses) -> list[float]:
    """For each axis, an upper end that shows the operating points, crosses, equal error rates and bends."""
    rates = [np.array(_reachable_rates(one)) for one in curves]
    all_points = np.hstack(rates)
    highest_eer = max(own.max(axis=0).min() for own in rates)
    markers = [one.table.classes.rates(one.cut) for one in curves if one.cut is not None]
    cross_ends = [(fmr[1], fnmr[1]) for fmr, fnmr in crosses.values()]
    must_show = np.max([(highest_eer, highest_eer), *markers, *cross_ends], axis=0)
    floors = np.max([own.min(axis=1) for own in rates], axis=0)  # above 0 where a detector rejects some

    tops = []
    for axis, other in ((0, 1), (1, 0)):
        is_off_floor = all_points[other] > floors[other]
        last_bend = all_points[axis][is_off_floor].max(initial=0)
        reach = max(min(last_bend, 0.3), must_show[axis], floors[axis], 10 * zeros[axis])
        with_margin = float(ndtr(ndtri(reach) + 0.35))
        tops.append(min(with_margin, _WIDEST_AXIS))
    return tops
