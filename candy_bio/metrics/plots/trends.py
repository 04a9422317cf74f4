"""Plots of a rate against something else: a weight, a rank, the share discarded, or a degradation."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.judging.discarding import DISCARD_LIMIT, VEIN_QUALITY, discard_curve
from candy_bio.metrics.judging.identification import cmc_curve
from candy_bio.metrics.plots.drawing import (
    COLUMN_WIDTH,
    FONT,
    finish,
    in_percent,
    label_axes,
    marker,
    name_entries,
    new_axes,
    style,
)
from candy_bio.metrics.plots.series import (
    Systems,
    any_simulated,
    as_series,
    behind_pad,
    label_with_gallery,
    with_failed_attacks_rejected,
)
from candy_bio.metrics.rates import Rate
from candy_bio.metrics.table import ATTACK, ScoreTable
from candy_bio.metrics.thresholds import epc_curve, epsc_curve

_MOST_DISCARDED = 0.5
_WEIGHTS = np.linspace(0, 1, 101)


def plot_epc(systems: Systems, *, ax: Axes | None = None) -> Axes:
    """Draw expected performance curves (EPC): the half total error rate on eval, for each weight of FMR.

    At each weight, the threshold is the one with the lowest weighted error on the series' `dev` scores.

    Parameters
    ----------
    systems : Series or list of Series
        Each must have `dev` scores.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
    """
    series = as_series(systems)
    ax = ax or new_axes([one.label for one in series])
    entries = []
    highest = 0.0
    for index, one in enumerate(series):
        if one.dev is None:
            raise InputError(
                f"{one.label}: an EPC needs dev and eval scores; give a run that has both, or DEV --eval EVAL"
            )
        hter = epc_curve(one.dev.classes, one.table.classes, _WEIGHTS)
        [line] = ax.plot(_WEIGHTS, hter, **style(index))
        entries.append((line, one.label))
        highest = max(highest, hter[2:-2].max())  # at the ends one error is free, and the curve shoots up
    ax.set(xlim=(0, 1), ylim=(-0.01 * highest, max(0.01, 1.5 * highest)))
    in_percent(ax.yaxis)
    false_accepts = TASKS[series[0].table.task].false_accepts.upper()
    axis_names = (f"weight of {false_accepts} on dev", "HTER on eval (%)")
    return finish(ax, entries, axis_names, "upper center", simulated=any_simulated(series))


def plot_epsc(systems: Systems, *, ax: Axes | None = None, beta: float = 0.5) -> Axes:
    """Draw expected performance and spoofability curves (EPSC), for each weight of attacks.

    Each system has a curve of its weighted error rate (WER), and one of its accepted attacks (IAPAR). A
    series with a `pad_threshold` is drawn again behind its detector.

    Parameters
    ----------
    systems : Series or list of Series
        Each must have `dev` scores, and attacks in both groups.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.
    beta : float
        The weight of false acceptances against false rejections.

    Returns
    -------
    matplotlib Axes
    """
    series = as_series(systems)
    curves = {}
    for one in series:
        prefix = f"{one.label}: " if len(series) > 1 else ""
        pooled = " (species pooled)" if len(one.table.species()) > 1 else ""
        by_suffix = {"": one, ", with PAD": behind_pad(one)} if one.is_guarded else {"": one}
        for suffix, system in by_suffix.items():
            dev, evaluation = _with_attacks(system.dev, one.label), _with_attacks(system.table, one.label)
            wer, iapar = epsc_curve(dev, evaluation, _WEIGHTS, beta)
            curves[f"{prefix}WER{suffix}"] = wer
            curves[f"{prefix}IAPAR{pooled}{suffix}"] = iapar

    ax = ax or new_axes(list(curves))
    entries = []
    for index, (label, rates) in enumerate(curves.items()):
        line_style = style(index) | {"color": style(index // 2)["color"]}  # a system's two curves share one
        [line] = ax.plot(_WEIGHTS, rates, **line_style)
        entries.append((line, label))
    ax.set_xlim(0, 1)
    _from_zero(ax, max(map(np.max, curves.values())))
    axis_names = ("weight of attacks on dev", "rate on eval (%)")
    return finish(ax, entries, axis_names, "best", simulated=any_simulated(series))


def _with_attacks(table: ScoreTable | None, label: str) -> tuple[Any, Any]:
    """A group's mated and non-mated scores, and its scores of attacks."""
    if table is None or table.task == "pad" or not (table.kinds == ATTACK).any():
        raise InputError(
            f"{label}: an EPSC needs a matcher's dev and eval scores, each with attacks; "
            "give a run of `vulnerability`, or DEV --eval EVAL --attacks DEV_ATTACKS --attacks EVAL_ATTACKS"
        )
    table = with_failed_attacks_rejected(table)
    return table.classes, table.scores[table.kinds == ATTACK]


def plot_cmc(systems: Systems, *, ax: Axes | None = None) -> Axes:
    """Draw cumulative match characteristic (CMC) curves: the share of searches that succeed at each rank.

    Parameters
    ----------
    systems : Series, list of Series, or mapping
        A mapping gives each label a score table. Every probe must be compared with every enrolled subject.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.

    Returns
    -------
    matplotlib Axes
    """
    series = as_series(systems)
    labels = [label_with_gallery(one) for one in series]
    ax = ax or new_axes(labels)
    entries = []
    last_rank = 1
    for index, (one, label) in enumerate(zip(series, labels, strict=True)):
        rates = cmc_curve(one.table)
        ranks = np.arange(1, rates.size + 1)
        [line] = ax.plot(ranks, rates, drawstyle="steps-post", markevery=[0], **style(index), **marker(index))
        entries.append((line, label))
        last_rank = max(last_rank, rates.size)

    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    round_ranks = [step * 10**power for power in range(9) for step in (1, 2, 5)]
    ax.set_xticks([rank for rank in round_ranks if rank <= last_rank])
    ax.xaxis.set_minor_locator(NullLocator())
    bottom, _ = ax.get_ylim()
    ax.set_ylim(top=1 + (1 - bottom) / 40)
    in_percent(ax.yaxis)
    return finish(
        ax, entries, ("rank", "identification rate (%)"), "lower right", simulated=any_simulated(series)
    )


def plot_discard(systems: Systems, *, ax: Axes | None = None, quality: str = VEIN_QUALITY) -> Axes:
    """Draw how the false rejections fall as the trials of lowest quality are discarded.

    A thin line shows discarding at random. The legend gives the area under each curve in the shaded part, as
    a share of the area under its thin line.

    Parameters
    ----------
    systems : Series or list of Series
        Each must have a `threshold`.
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.
    quality : str
        The column of quality, as for `discard_curve`.

    Returns
    -------
    matplotlib Axes
    """
    series = as_series(systems)
    curves, labels = [], []
    for one in series:
        if one.threshold is None:
            raise InputError(f"{one.label}: errors against discard need a threshold")
        curve = discard_curve(one.table, threshold=one.threshold, quality=quality)
        random_area = curve.rate[0] * DISCARD_LIMIT
        remark = f"area {curve.partial_area() / random_area:.2f}" if random_area else "no errors"
        curves.append(curve)
        labels.append(f"{one.label} ({remark})")

    ax = ax or new_axes(labels)
    ax.axvspan(0, DISCARD_LIMIT, color="0.95", zorder=0)
    entries = []
    for index, (curve, label) in enumerate(zip(curves, labels, strict=True)):
        x, y = np.r_[curve.discarded, 1], np.r_[curve.rate, curve.rate[-1]]
        [line] = ax.plot(x, y, drawstyle="steps-post", **style(index))
        ax.axhline(curve.rate[0], color=line.get_color(), linewidth=0.5)
        entries.append((line, label))
    ax.set_xlim(0, _MOST_DISCARDED)
    in_percent(ax.xaxis)
    highest = max(curve.rate[curve.discarded <= _MOST_DISCARDED].max() for curve in curves)
    _from_zero(ax, 1.2 * highest)
    false_rejects = TASKS[series[0].table.task].false_rejects.upper()
    axis_names = (f"discarded by {quality.replace('_', ' ')} (%)", f"{false_rejects} (%)")
    return finish(ax, entries, axis_names, "best", simulated=any_simulated(series))


class DegradationPanel(NamedTuple):
    """The error rates under one kind of degradation."""

    axis: str
    """The name of the x axis, with its unit."""
    clean_level: float | None
    """The level at which the probes are unchanged, if there is one."""
    rates: dict[str, dict[float, tuple[Rate, Rate]]]
    """By system and level, the false rejections and the false acceptances."""


def plot_degradations(
    panels: Sequence[DegradationPanel],
    clean: Mapping[str, tuple[Rate, Rate]],
    names: tuple[str, str],
    *,
    simulated: bool,
) -> Figure:
    """A row for each kind of degradation, with two rates against its level, and their 95% intervals.

    `clean` has each system's rates with clean probes, which are drawn as thin lines. `names` names the rates.
    """
    systems = list(dict.fromkeys(system for panel in panels for system in panel.rates))
    height = 0.3 + 1.4 * len(panels) + 0.15 * len(systems)
    figure = Figure(figsize=(COLUMN_WIDTH, height), layout="constrained")
    lines = {}
    for panel, row in zip(panels, figure.subplots(len(panels), 2, squeeze=False), strict=True):
        for side, ax in enumerate(row):
            for system, by_level in panel.rates.items():
                index = systems.index(system)
                rates = {level: both[side] for level, both in by_level.items()}
                if system in clean and clean[system][side].trials:
                    ax.axhline(clean[system][side].rate, color=style(index)["color"], linewidth=0.4)
                    if panel.clean_level is not None:
                        rates.setdefault(panel.clean_level, clean[system][side])
                lines[system] = _draw_rates(ax, rates, index)
            _from_zero(ax, max(ax.dataLim.y1, 0))
            label_axes(ax, (panel.axis, f"{names[side]} (%)"))
    legend = figure.legend(
        lines.values(),
        ["."] * len(lines),
        loc="outside lower center",
        frameon=False,
        handlelength=3,
        fontsize=FONT - 1,
    )
    name_entries(legend, list(lines))
    figure.align_ylabels()
    title = "At the threshold for clean probes" + (". Simulated data" if simulated else "")
    figure.suptitle(title, fontsize=FONT - 1)
    return figure


def _draw_rates(ax: Axes, rates: Mapping[float, Rate], index: int) -> Line2D:
    """A line through the rates in the order of their levels, with a bar for each one's interval."""
    levels = sorted(level for level, rate in rates.items() if rate.trials)
    line_style = style(index) | marker(index)
    [line] = ax.plot(levels, np.array([rates[level].rate for level in levels]), **line_style)
    lows, highs = np.array([rates[level].interval for level in levels]).reshape(-1, 2).T
    ax.vlines(levels, lows, highs, color=line_style["color"], linewidth=0.7)
    ax.scatter(levels * 2, [*lows, *highs], s=14, marker="_", color=line_style["color"], linewidths=0.7)
    return line


def _from_zero(ax: Axes, highest: float) -> None:
    """Let the y axis run from 0 to a little above the highest rate, in percent."""
    top = max(1.08 * highest, 0.005)
    ax.set_ylim(-0.02 * top, top)
    in_percent(ax.yaxis)
