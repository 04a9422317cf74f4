"""Plots of errors against something other than a threshold: attacks' weight, discards and degradation."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.judging.discarding import DISCARD_LIMIT, VEIN_QUALITY, discard_curve
from candy_bio.metrics.plots.drawing import finish, in_percent, marker, new_axes, style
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


def plot_conditions(
    rates: Mapping[str, Mapping[str, Rate]], kinds: Sequence[Sequence[str]], name: str, *, simulated: bool
) -> Axes:
    """Each system's rate under each condition, with its 95% interval.

    Parameters
    ----------
    rates : mapping
        By system, and then by condition.
    kinds : list of list of str
        The conditions along the axis. Those in one list are joined by a line.
    name : str
        Of the rate.
    simulated : bool
    """
    conditions = [condition for kind in kinds for condition in kind]
    ax, entries = new_axes(list(rates), height=2.2, below=0.3), []
    for index, (label, own) in enumerate(rates.items()):
        shift = 0.3 * ((index + 0.5) / len(rates) - 0.5)
        for kind in kinds:
            known = [one for one in kind if one in own and own[one].trials]
            x = np.array([conditions.index(one) for one in known]) + shift
            look = style(index) | marker(index)
            [line] = ax.plot(x, np.array([own[one].rate for one in known]), **look)
            ends = np.array([own[one].interval for one in known]).reshape(-1, 2)
            ax.vlines(x, *ends.T, color=look["color"], linewidth=0.7)
        entries.append((line, label))
    ax.set_xticks(range(len(conditions)), conditions, rotation=45, ha="right", rotation_mode="anchor")
    _from_zero(ax, ax.dataLim.y1 * (1 + 0.09 * min(len(entries), 4)))  # room for the legend
    return finish(ax, entries, ("", f"{name} (%)"), "best", simulated=simulated)


def _from_zero(ax: Axes, highest: float) -> None:
    top = max(1.08 * highest, 0.005)
    ax.set_ylim(-0.02 * top, top)
    in_percent(ax.yaxis)
