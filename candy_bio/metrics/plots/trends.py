"""Plots of errors against something other than a threshold: attacks' weight, discards and degradation."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.judging.discarding import DISCARD_LIMIT, VEIN_QUALITY, discard_curve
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
from candy_bio.metrics.plots.series import Systems, any_simulated, as_series, behind_pad
from candy_bio.metrics.rates import Rate
from candy_bio.metrics.table import ATTACK, ScoreTable
from candy_bio.metrics.thresholds import epsc_curve

_MOST_DISCARDED = 0.5


def plot_epsc(systems: Systems, *, ax: Axes | None = None, beta: float = 0.5) -> Axes:
    """The expected performance and spoofability curve: WER and IAPAR for each weight of attacks.

    A series with a `pad_threshold` is drawn again behind its detector.

    Parameters
    ----------
    systems : Series or list of Series
        Each with `dev` scores, and with attacks in both groups.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.
    beta : float
        The weight of false acceptances against false rejections.
    """
    series, weights = as_series(systems), np.linspace(0, 1, 101)
    curves = {}
    for one in series:
        label = f"{one.label}: " * (len(series) > 1) + "{}"
        variants = {label: one} | ({f"{label}, with PAD": behind_pad(one)} if one.is_guarded else {})
        for text, variant in variants.items():
            dev, judged = (_with_attacks(table, one.label) for table in (variant.dev, variant.table))
            for name, values in zip(("WER", "IAPAR"), epsc_curve(dev, judged, weights, beta), strict=True):
                curves[name.join(text.rsplit("{}", 1))] = values
    ax = ax or new_axes(list(curves))
    entries = []
    for index, (label, values) in enumerate(curves.items()):
        look = style(index // 2) | {"linestyle": style(index)["linestyle"]}
        entries.append((ax.plot(weights, values, **look)[0], label))
    ax.set_xlim(0, 1)
    _from_zero(ax, max(map(np.max, curves.values())))
    names = ("weight of attacks on dev", "rate on eval (%)")
    return finish(ax, entries, names, "best", simulated=any_simulated(series))


def _with_attacks(table: ScoreTable | None, label: str) -> tuple[Any, Any]:
    if table is None or table.task == "pad" or not (table.kinds == ATTACK).any():
        raise InputError(
            f"{label}: an EPSC needs a matcher's dev and eval scores, each with attacks; "
            "give a run of `vulnerability`, or DEV --eval EVAL"
        )
    return table.classes, table.scores[table.kinds == ATTACK]


def plot_discard(systems: Systems, *, ax: Axes | None = None, quality: str = VEIN_QUALITY) -> Axes:
    """Errors against the share of the worst trials that is discarded. A thin line is discarding at random.

    The legend gives the area over the shaded part, as a share of that of discarding at random.

    Parameters
    ----------
    systems : Series or list of Series
        Each with a `threshold`.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.
    quality : str
        The column, as for `discard_curve`.
    """
    series, curves, labels = as_series(systems), [], []
    for one in series:
        if one.threshold is None:
            raise InputError(f"{one.label}: errors against discard need a threshold")
        curves.append(curve := discard_curve(one.table, threshold=one.threshold, quality=quality))
        random = curve.rate[0] * DISCARD_LIMIT
        labels.append(
            f"{one.label} ({f'area {curve.partial_area() / random:.2f}' if random else 'no errors'})"
        )
    ax = ax or new_axes(labels)
    ax.axvspan(0, DISCARD_LIMIT, color="0.95", zorder=0)
    entries = []
    for index, (curve, label) in enumerate(zip(curves, labels, strict=True)):
        x, y = np.r_[curve.discarded, 1], np.r_[curve.rate, curve.rate[-1]]
        entries.append((ax.plot(x, y, drawstyle="steps-post", **style(index))[0], label))
        ax.axhline(curve.rate[0], color=style(index)["color"], linewidth=0.5)
    ax.set_xlim(0, _MOST_DISCARDED)
    in_percent(ax.xaxis)
    _from_zero(ax, 1.2 * max(curve.rate[curve.discarded <= _MOST_DISCARDED].max() for curve in curves))
    names = (
        f"discarded by {quality.replace('_', ' ')} (%)",
        f"{TASKS[series[0].table.task].false_rejects.upper()} (%)",
    )
    return finish(ax, entries, names, "best", simulated=any_simulated(series))


class DegradationPanel(NamedTuple):
    """The error rates under one kind of degradation."""

    axis: str
    clean_level: float | None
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
    title = "At the threshold for clean probes" + ". Simulated data" * simulated
    figure.suptitle(title, fontsize=FONT - 1)
    return figure


def _draw_rates(ax: Axes, rates: Mapping[float, Rate], index: int) -> Line2D:
    """A line through the rates in the order of their levels, with a bar for each one's interval."""
    levels = sorted(level for level, rate in rates.items() if rate.trials)
    look = style(index) | marker(index)
    [line] = ax.plot(levels, np.array([rates[level].rate for level in levels]), **look)
    lows, highs = np.array([rates[level].interval for level in levels]).reshape(-1, 2).T
    ax.vlines(levels, lows, highs, color=look["color"], linewidth=0.7)
    ax.scatter(levels * 2, [*lows, *highs], s=14, marker="_", color=look["color"], linewidths=0.7)
    return line


def _from_zero(ax: Axes, highest: float) -> None:
    top = max(1.08 * highest, 0.005)
    ax.set_ylim(-0.02 * top, top)
    in_percent(ax.yaxis)
