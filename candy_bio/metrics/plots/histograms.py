"""Histograms of scores. Each class is drawn as shares of its own size, so that a small class is seen."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.plots.drawing import COLUMN_WIDTH, FONT, finish, in_percent, new_axes, shortened, style
from candy_bio.metrics.plots.series import Systems, as_series
from candy_bio.metrics.table import ATTACK, KIND_NAMES, MATED, NON_MATED, ScoreTable
from candy_bio.metrics.table.arrays import SAFE_SIZE, safely_finite
from candy_bio.metrics.table.classes import count_below

_MOST_SPECIES = 3
"""With more species than this, all attacks are drawn as one class."""


class _Class(NamedTuple):
    """The sorted scores of one class."""

    name: str
    scores: NDArray[np.floating]
    style_index: int
    """A class has the same colour in every histogram."""


def plot_histogram(system: Systems, *, ax: Axes | None = None, bins: int = 60) -> Axes:
    """Draw one system's mated, non-mated and attack scores, and its threshold.

    Parameters
    ----------
    system : Series or mapping
        A mapping gives one label a score table, or a pair of arrays (mated, non-mated).
    ax : matplotlib Axes, optional
        Where to draw. By default a new figure is made.
    bins : int
        The number of bins, which all the classes share.

    Returns
    -------
    matplotlib Axes
    """
    series, *others = as_series(system)
    table = series.table
    classes = _classes(table)
    if others or not classes:
        raise InputError("a histogram takes one system with finite scores; give each system its own axes")
    labels = [f"{one.name} ({one.scores.size:,})" for one in classes]
    threshold = series.threshold
    if threshold is not None and not safely_finite(np.array(threshold)):
        threshold = None
    ax = ax or new_axes(labels if threshold is None else [*labels, "threshold"], height=2.1)

    extremes = [float(score) for one in classes for score in one.scores[[0, -1]]]
    edges = np.histogram_bin_edges(extremes, bins)
    x = np.repeat(-edges if table.distance else edges, 2)  # a table holds distances negated
    entries: list[tuple[Any, str]] = []
    peak = 0.0
    for one, label in zip(classes, labels, strict=True):
        counts = np.diff(count_below(one.scores, edges[:-1]), append=one.scores.size)
        shares = counts / one.scores.size
        y = np.r_[0, np.repeat(shares, 2), 0]
        line_style = style(one.style_index, 1.1)
        ax.fill(x, y, color=line_style["color"], alpha=0.18, linewidth=0)
        [outline] = ax.plot(x, y, **line_style)
        entries.append((outline, label))
        peak = max(peak, shares.max())
    if threshold is not None:
        entries.append((ax.axvline(threshold, color="black", linewidth=1), "threshold"))

    ax.set_ylim(0, peak * (1.1 + 0.09 * len(entries)))  # with room for the legend
    title = shortened(series.label, 30 if table.simulated else 46)  # "Simulated data" shares its line
    ax.set_title(title, loc="left", y=1, fontsize=FONT, parse_math=False)
    in_percent(ax.yaxis)
    score_name = series.score_name or ("distance" if table.distance else "score")
    return finish(
        ax, entries, (score_name, "share of the class (%)"), "upper right", simulated=table.simulated
    )


def histogram_panels(systems: Systems) -> Any:
    """A figure with a histogram for each system."""
    series = as_series(systems)
    if len(series) == 1:
        return plot_histogram(series).figure
    columns = min(3, math.ceil(math.sqrt(len(series))))
    rows = math.ceil(len(series) / columns)
    figure = Figure(figsize=(COLUMN_WIDTH * columns, 2.6 * rows), layout="constrained")
    for number, one in enumerate(series, 1):
        plot_histogram(one, ax=figure.add_subplot(rows, columns, number))
    return figure


def _classes(table: ScoreTable) -> list[_Class]:
    """The classes to draw, with their finite scores. Two or three species of attack are a class each."""
    already_sorted = {}
    if not table.missing_class():
        already_sorted = {MATED: table.classes.mated, table.negative: table.classes.non_mated}
    species = table.species()
    shows_species = 1 < len(species) <= _MOST_SPECIES

    classes: list[_Class] = []
    for kind in (MATED, NON_MATED) if shows_species else (MATED, NON_MATED, ATTACK):
        scores = already_sorted[kind] if kind in already_sorted else table.sorted_scores(table.kinds == kind)
        classes.append(_Class(KIND_NAMES[table.task][kind], _finite(scores), len(classes)))
    if shows_species:
        for name, rows in species.items():
            classes.append(_Class(f"attack: {name}", _finite(table.sorted_scores(rows)), len(classes)))
    return [one for one in classes if one.scores.size]


def _finite(scores: NDArray[np.floating]) -> NDArray[np.floating]:
    """Sorted scores without those that are infinite, or so large that a bin's width would overflow."""
    return scores[count_below(scores, -SAFE_SIZE, "right") : count_below(scores, SAFE_SIZE)]
