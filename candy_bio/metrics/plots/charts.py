"""DET, open-set, ROC, histogram, EPC and CMC. Each draws on `ax`, or on a new figure, and returns the axes.

The lines' data are fractions; only the tick labels are percent.
"""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator
from scipy.special import ndtr, ndtri

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.curves import rates_at
from candy_bio.metrics.judging.identification import cmc_curve, search, search_classes
from candy_bio.metrics.plots.drawing import (
    FONT,
    finish,
    fitted,
    in_percent,
    marker,
    new_axes,
    normal_deviate_axis,
    style,
)
from candy_bio.metrics.plots.series import LOWEST_CUT, Series, Systems, any_simulated, as_series, band, unfold
from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, NON_MATED, ScoreTable
from candy_bio.metrics.table.arrays import SAFE_SIZE, safely_finite
from candy_bio.metrics.table.classes import count_below
from candy_bio.metrics.thresholds import epc_curve

_MOST_CROSSES = 4
Limits = tuple[float, float] | None


def _rate_names(curves: list[Series]) -> tuple[str, str]:
    terms = TASKS[curves[0].table.task]
    attacked = len({one.table.task for one in curves}) > 1
    return terms.false_accepts.upper() + ", or IAPAR under attack" * attacked, terms.false_rejects.upper()


def _reachable(one: Series) -> tuple[Any, Any]:
    (fmr, fnmr), (most, least) = one.table.classes.curve(), one.table.classes.rates(LOWEST_CUT)
    return np.minimum(fmr, most), np.maximum(fnmr, least)


def _trade_off(ax: Axes, curves: list[Series], place: Any, bands: bool | None) -> list[tuple[Any, str]]:
    """Draw each curve, its band and its operating point, where `place` puts an FMR and an FNMR.

    Bands that overlap hide the curves, so by default a few curves get a cross at the operating point.
    """
    entries, major = [], sum(not one.minor for one in curves)
    for index, one in enumerate(curves):
        look = style(index, 0.8) if one.minor else style(index)
        ax.plot(*place(*_reachable(one)), **look, zorder=3 - one.minor)
        if bands or (bands is None and major == 1 and not one.minor):
            ends = band(one.table)
            low, high = ends[:, :, 0], ends[::-1, :, 1]
            outline = np.vstack([low, (0, high[0, 1]), high, (high[-1, 0], low[0, 1])])
            ax.fill(*place(*outline.T), color=look["color"], alpha=0.09, linewidth=0)
        point = {} if one.cut is None else marker(index)
        if one.cut is not None:
            x, y = place(*one.table.classes.rates([one.cut]))
            ax.plot(x, y, color=look["color"], zorder=4, **point)
            if bands is None and 1 < major <= _MOST_CROSSES and not one.minor:
                across, up = place(*(np.array(rate.interval) for rate in rates_at(one.table, [one.cut])[0]))
                ax.hlines(y, *across, color=look["color"], linewidth=0.6)
                ax.vlines(x, *up, color=look["color"], linewidth=0.6)
        entries.append((Line2D([], [], **look, **point), one.label))
    return entries


def _det_limits(curves: list[Series], zero: Any) -> list[tuple[float, float]]:
    """For each axis, from 0 to a little past where the last curve meets the other axis or leaves the plot."""
    corners = np.hstack([_reachable(one) for one in curves])
    marked = [one.table.classes.rates(one.cut) for one in curves if one.cut is not None]
    needed = np.max([[np.maximum(*_reachable(one)).min()] * 2 for one in curves] + marked, axis=0)
    floors = np.max([np.min(_reachable(one), axis=1) for one in curves], axis=0)
    limits = []
    for axis in (0, 1):
        off_floor = corners[1 - axis] > floors[1 - axis]
        reach = max(
            min(corners[axis][off_floor].max(initial=0), 0.3), needed[axis], floors[axis], 10 * zero[axis]
        )
        limits.append((0.0, min(float(ndtr(ndtri(reach) + 0.35)), 0.995)))
    return limits


def _draw_det(
    ax: Axes, curves: list[Series], bands: bool | None, xlim: Limits, ylim: Limits
) -> list[tuple[Any, str]]:
    sizes = np.array([(one.table.classes.non_mated.size, one.table.classes.mated.size) for one in curves])
    zero, ceilings = np.minimum(0.3 / sizes.max(axis=0), 0.005), []
    for axis, (given, found) in enumerate(zip((xlim, ylim), _det_limits(curves, zero), strict=True)):
        low, top = given or found
        if not 0 <= low < top <= 1:
            raise InputError(
                f"an axis cannot run from {low:.6g} to {top:.6g}; give two rising rates from 0 to 1"
            )
        top = min(top, max(0.995, (1 + low) / 2))
        zero[axis] = min(zero[axis], (low or top) / 10) if given else zero[axis]
        normal_deviate_axis(ax, "xy"[axis], zero[axis], low, top)
        ceilings.append(0.992 if top == 0.995 else 0.9999)  # on the widest axes, a rate of 1 stays in view
    return _trade_off(
        ax, curves, lambda x, y: (np.clip(x, zero[0], ceilings[0]), np.clip(y, zero[1], ceilings[1])), bands
    )


def _curves(systems: Systems, ax: Axes | None) -> tuple[list[Series], Axes]:
    series = as_series(systems)
    curves = unfold(series[0]) if len(series) == 1 else series
    return curves, ax or new_axes([one.label for one in curves])


def plot_det(
    systems: Systems,
    *,
    ax: Axes | None = None,
    bands: bool | None = None,
    xlim: Limits = None,
    ylim: Limits = None,
) -> Axes:
    """DET curves on normal-deviate axes, with their operating points and 95% intervals.

    One system alone is drawn per species (PAD), or with and without attack and PAD (verification).

    Parameters
    ----------
    systems : Series, list of Series, or mapping
        By label, a score table or a pair of arrays (mated, non-mated).
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.
    bands : bool, optional
        Whether to draw 95% bands. By default one curve has a band, and up to four a cross each.
    xlim, ylim : (float, float), optional
        Fractions. By default the axes cover the part where the curves are.
    """
    curves, ax = _curves(systems, ax)
    entries, (across, up) = _draw_det(ax, curves, bands, xlim, ylim), _rate_names(curves)
    return finish(ax, entries, (f"{across} (%)", f"{up} (%)"), "best", simulated=any_simulated(curves))


def _with_gallery(series: Series) -> str:
    """The series' label with the size of its gallery, on which identification depends."""
    return f"{series.label} (gallery of {search(series.table).gallery_text})"


def plot_open_set(
    systems: Systems, *, ax: Axes | None = None, rank: int = 1, xlim: Limits = None, ylim: Limits = None
) -> Axes:
    """FNIR against FPIR, on the axes of a DET.

    Parameters
    ----------
    systems : Series, list of Series, or mapping from a label to a score table
    ax, xlim, ylim : optional
        As for `plot_det`.
    rank : int
        A mate beyond it is missed at any threshold.
    """
    series, curves = as_series(systems), []
    for one in series:
        classes = search_classes(one.table, rank)
        curves.append(
            Series(_with_gallery(one), ScoreTable.from_arrays(classes.mated, classes.non_mated), one.cut)
        )
    ax = ax or new_axes([one.label for one in curves])
    names = ("FPIR (%)", f"FNIR within rank {rank} (%)")
    return finish(
        ax, _draw_det(ax, curves, False, xlim, ylim), names, "best", simulated=any_simulated(series)
    )


def plot_roc(systems: Systems, *, ax: Axes | None = None, bands: bool | None = None) -> Axes:
    """1 - FNMR against FMR on a logarithmic axis, whose left edge stands for 0.

    Parameters
    ----------
    systems : Series, list of Series, or mapping
        By label, a score table or a pair of arrays (mated, non-mated).
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.
    bands : bool, optional
        Whether to draw 95% bands; by default as for `plot_det`.
    """
    curves, ax = _curves(systems, ax)
    zero = 0.5 / max(one.table.classes.non_mated.size for one in curves)
    entries = _trade_off(ax, curves, lambda x, y: (np.maximum(x, zero), 1 - y), bands)
    missed = max(fnmr[fmr == 0].min() for fmr, fnmr in (one.table.classes.curve() for one in curves))
    span = min(1, max(0.05, 1.3 * missed))
    ax.set(xscale="log", xlim=(zero, 1), ylim=(1 - 1.02 * span, 1 + 0.02 * span))
    ax.xaxis.set_minor_locator(NullLocator())
    in_percent(ax.xaxis)
    in_percent(ax.yaxis)
    across, up = _rate_names(curves)
    return finish(
        ax, entries, (f"{across} (%)", f"100 - {up} (%)"), "lower right", simulated=any_simulated(curves)
    )


def _distributions(table: ScoreTable) -> dict[tuple[int, str], Any]:
    """Sorted finite scores, by style and label."""
    known = (
        {} if table.missing_class() else {MATED: table.classes.mated, table.negative: table.classes.non_mated}
    )
    found = {
        (look, KIND_NAMES[table.task][kind]): known[kind]
        if kind in known
        else table.sorted_scores(table.kinds == kind)
        for look, kind in enumerate((MATED, NON_MATED, ATTACK))
    }
    if 1 < len(species := table.species()) <= 3:
        found.popitem()
        for look, (name, rows) in enumerate(species.items(), 2):
            found[look, f"attack: {name}"] = table.sorted_scores(rows)
    found = {
        key: one[count_below(one, -SAFE_SIZE, "right") : count_below(one, SAFE_SIZE)]
        for key, one in found.items()
    }
    return {key: scores for key, scores in found.items() if scores.size}


def plot_histogram(system: Systems, *, ax: Axes | None = None, bins: int = 60) -> Axes:
    """One system's mated, non-mated and attack scores, each as shares of its own class, and the threshold.

    Parameters
    ----------
    system : Series or mapping
        By label, a score table or a pair of arrays (mated, non-mated).
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.
    bins : int
    """
    series, *others = as_series(system)
    distributions = _distributions(series.table)
    if others or not distributions:
        raise InputError("a histogram takes one system with finite scores; give each system its own axes")
    labels = [f"{label} ({scores.size:,})" for (_, label), scores in distributions.items()]
    ax = ax or new_axes(labels, height=2.1)
    ends = [float(end) for scores in distributions.values() for end in scores[[0, -1]]]
    cuts = np.histogram_bin_edges(ends, bins)
    edges, entries, peak = -cuts if series.table.distance else cuts, [], 0.0
    for ((index, _), scores), label in zip(distributions.items(), labels, strict=True):
        counts = np.diff(count_below(scores, cuts[:-1]), append=scores.size)
        look = style(index, 1.1)
        shares = np.repeat(np.r_[0, counts / scores.size, 0], 2)[1:-1]
        ax.fill(np.repeat(edges, 2), shares, color=look["color"], alpha=0.18, linewidth=0)
        entries.append((ax.plot(np.repeat(edges, 2), shares, **look)[0], label))
        peak = max(peak, shares.max())
    if series.threshold is not None and safely_finite(np.array(series.threshold)):
        entries.append((ax.axvline(series.threshold, color="black", linewidth=1), "threshold"))
    ax.set_ylim(0, peak * (1.1 + 0.09 * len(entries)))
    ax.set_title(fitted(series.label), loc="left", y=1, fontsize=FONT, parse_math=False)
    in_percent(ax.yaxis)
    names = (
        series.score_name or ("distance" if series.table.distance else "score"),
        "share of the class (%)",
    )
    return finish(ax, entries, names, "upper right", simulated=series.table.simulated)


def histogram_panels(systems: Systems) -> Any:
    """A figure with a histogram for each system."""
    series = as_series(systems)
    if len(series) == 1:
        return plot_histogram(series).figure
    columns = min(3, math.ceil(math.sqrt(len(series))))
    rows = math.ceil(len(series) / columns)
    figure = Figure(figsize=(3.5 * columns, 2.6 * rows), layout="constrained")
    for place, one in enumerate(series, 1):
        plot_histogram(one, ax=figure.add_subplot(rows, columns, place))
    return figure


def plot_epc(systems: Systems, *, ax: Axes | None = None) -> Axes:
    """HTER at the threshold that is best on each series' `dev` scores, for each weight of FMR.

    Parameters
    ----------
    systems : Series or list of Series
        Each with `dev` scores.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.
    """
    series, weights = as_series(systems), np.linspace(0, 1, 101)
    ax = ax or new_axes([one.label for one in series])
    entries = []
    for index, one in enumerate(series):
        if one.dev is None:
            raise InputError(
                f"{one.label}: an EPC needs dev and eval scores; give a run that has both, or DEV --eval EVAL"
            )
        hter = epc_curve(one.dev.classes, one.table.classes, weights)
        entries.append((ax.plot(weights, hter, **style(index))[0], one.label))
    inner = max(line.get_ydata()[2:-2].max() for line, _ in entries)  # type: ignore[index, union-attr]
    ax.set(xlim=(0, 1), ylim=(-0.01 * inner, max(0.01, 1.5 * inner)))
    in_percent(ax.yaxis)
    names = (f"weight of {_rate_names(series)[0]} on dev", "HTER on eval (%)")
    return finish(ax, entries, names, "upper center", simulated=any_simulated(series))


def plot_cmc(systems: Systems, *, ax: Axes | None = None) -> Axes:
    """The share of searches whose mate is within each rank.

    Parameters
    ----------
    systems : Series, list of Series, or mapping from a label to a score table
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.
    """
    series = as_series(systems)
    ax = ax or new_axes([_with_gallery(one) for one in series])
    entries = []
    for index, one in enumerate(series):
        found = cmc_curve(one.table)
        look: dict[str, Any] = {**style(index), **marker(index), "markevery": [0], "drawstyle": "steps-post"}
        entries.append((ax.plot(np.arange(1, found.size + 1), found, **look)[0], _with_gallery(one)))
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    last = max(len(line.get_xdata()) for line, _ in entries)  # type: ignore[arg-type]
    ax.set_xticks([rank for power in range(9) for step in (1, 2, 5) if (rank := step * 10**power) <= last])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_ylim(top=1 + (1 - ax.get_ylim()[0]) / 40)
    in_percent(ax.yaxis)
    return finish(
        ax, entries, ("rank", "identification rate (%)"), "lower right", simulated=any_simulated(series)
    )
