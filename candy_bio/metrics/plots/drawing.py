"""What the plots share: styles, legends, the normal-deviate scale, and saving."""

import math
import textwrap
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, NullLocator
from scipy.special import ndtr, ndtri

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file
from candy_bio.core.tables import printable

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette for colour-blind readers, without its pale yellow."""
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_MARKERS = "osD^vPX<>ph*"
FONT = 8
"""In points, which stay points when a figure is printed at its own width."""
COLUMN_WIDTH = 3.5
"""In inches."""
_LEGEND_BELOW = "candy-bio"
"""The label of a figure in which `new_axes` has left room for a legend under the axes."""
_MOST_LABELS_INSIDE = 4
_LONGEST_LABEL = 120
_LEGEND_LINE = 46
"""How many characters of a label fit on one line of a legend that is as wide as a column."""
_TICKS_IN_PERCENT = (1, 10, 0.1, 0.01, 1e-3, 1e-4, 1e-6, 50, 90, 99, 5, 20, 2, 0.5, 0.2, 30, 70, 40, 80, 0.05)
"""The ticks of a normal-deviate axis. Where there is no room for all, the first ones are kept."""
_METADATA: dict[str, Any] = {".png": None, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
"""By file ending, the metadata that leaves the date out of a picture."""

LegendEntries = Sequence[tuple[Any, str]]
"""For each entry of a legend, its line and its label."""


def style(index: int, width: float = 1.3) -> dict[str, Any]:
    """The style of a plot's nth line. Colour and dashes both change, so that a grey print still reads."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "linewidth": width,
    }


def marker(index: int) -> dict[str, Any]:
    """The marker of a plot's nth line."""
    return {
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 5.5,
        "markeredgecolor": "white",
        "markeredgewidth": 0.6,
    }


def shortened(label: str, longest: int = _LONGEST_LABEL) -> str:
    """The label as one line that leaves room for the plot. Paths differ at their ends, so those stay."""
    half = longest // 2
    return printable(label if len(label) <= longest else f"{label[:half]}...{label[-half:]}")


def _wrapped(label: str) -> list[str]:
    """The lines of a label in a legend."""
    return textwrap.wrap(shortened(label), _LEGEND_LINE) or [""]


def _legend_is_outside(labels: Sequence[str]) -> bool:
    """Whether a legend of these labels is too large to stand inside the axes."""
    return len(labels) > _MOST_LABELS_INSIDE or max(map(len, labels), default=0) > 20


def _legend_columns(labels: Sequence[str]) -> int:
    """How many columns a legend under the axes has."""
    return 2 if max(map(len, labels)) <= 18 else 1


def new_axes(labels: Sequence[str], height: float = 2.7, *, is_crowded: bool = False) -> Axes:
    """Axes on a new figure as wide as a journal's column, with room for a legend of these labels.

    The legend goes under the axes if it is large, or if the plot `is_crowded` with things that it could hide.
    Sizes are in inches. The margins are fixed, because matplotlib's automatic layout draws everything twice.
    """
    width, bottom = COLUMN_WIDTH, 0.42
    has_legend_below = is_crowded or _legend_is_outside(labels)
    if has_legend_below:
        rows = math.ceil(len(labels) / _legend_columns(labels))
        further_lines = sum(len(_wrapped(label)) - 1 for label in labels)
        bottom += 0.08 + 0.148 * rows + 0.135 * further_lines
    left, right, top = 0.56, 0.14, 0.24
    whole_height = bottom + height + top
    figure = Figure(figsize=(width, whole_height))
    figure.set_label(_LEGEND_BELOW if has_legend_below else "")
    return figure.add_axes(
        (left / width, bottom / whole_height, 1 - (left + right) / width, height / whole_height)
    )


def finish(
    ax: Axes, entries: LegendEntries, axis_names: tuple[str, str], corner: str, *, simulated: bool
) -> Axes:
    """Add the legend, the names of the axes, and any warning of simulated data.

    A small legend stands in the `corner`. A large one goes under the axes, or beside a user's own axes.
    """
    labels = [label for _, label in entries]
    place: dict[str, Any] = {"loc": corner, "framealpha": 0.85}
    if ax.figure.get_label() == _LEGEND_BELOW:
        place = {"loc": "lower center", "ncols": _legend_columns(labels), "frameon": False}
        place |= {"bbox_to_anchor": (0.5, 0), "bbox_transform": ax.figure.transFigure, "borderaxespad": 0}
    elif _legend_is_outside(labels):
        place = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0, "frameon": False}
    handles = [handle for handle, _ in entries]
    legend = ax.legend(handles, ["."] * len(entries), fontsize=FONT - 1, handlelength=3, **place)
    name_entries(legend, labels)
    label_axes(ax, axis_names)
    if simulated:
        ax.set_title(
            "Simulated data", loc="right", y=1, fontsize=FONT - 1, color=COLOURS[1], fontweight="bold"
        )
    return ax


def set_title(ax: Axes, title: str) -> None:
    """Write a title at the left, which leaves the right for any warning of simulated data."""
    ax.set_title(printable(title), loc="left", y=1, fontsize=FONT - 1, parse_math=False)


def name_entries(legend: Legend, labels: Sequence[str]) -> None:
    """Give a legend its labels once it is made, since "$" or a leading "_" would be read as markup."""
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text="\n".join(_wrapped(label)), parse_math=False, usetex=False)


def label_axes(ax: Axes, names: tuple[str, str]) -> None:
    """Name the two axes, and give them their ticks and their grid."""
    ax.set_xlabel(names[0], fontsize=FONT, parse_math=False)
    ax.set_ylabel(names[1], fontsize=FONT)
    ax.tick_params(labelsize=FONT, pad=2, length=2.5)
    ax.grid(color="0.88", linewidth=0.6)
    ax.set_axisbelow(True)


def _percent(fraction: float) -> str:
    """A tick's label: the fraction in percent, with no trailing zeros."""
    return np.format_float_positional(round(100 * fraction, 9), trim="-")


def in_percent(axis: Axis) -> None:
    """Label an axis of fractions in percent. Any room above 100%, as for a legend, gets no label."""
    axis.set_major_formatter(lambda value, _: _percent(value) if value < 1 + 1e-9 else "")


def normal_deviate_axis(ax: Axes, name: str, zero: float, low: float, top: float) -> None:
    """Give the axis "x" or "y" the normal-deviate scale of a DET plot, from `low` to `top`.

    Its data stay fractions. A rate of 0 is off this scale, so it is drawn at `zero`, which is labelled 0.
    """
    axis = getattr(ax, f"{name}axis")
    set_scale = getattr(ax, f"set_{name}scale")
    set_scale("function", functions=(lambda rate: ndtri(np.clip(rate, 1e-15, 1 - 1e-15)), ndtr))
    start = low or zero
    gap = (ndtri(top) - ndtri(start)) / 11  # the least distance between two ticks
    ticks = [] if low else [zero]
    for tick in (round(value / 100, 12) for value in _TICKS_IN_PERCENT):
        has_wide_label = name == "x" and tick < 2e-3
        room = 1.5 * gap if has_wide_label else gap
        if start <= tick <= top and all(abs(ndtri(tick) - ndtri(other)) > room for other in ticks):
            ticks.append(tick)
    axis.set_major_locator(FixedLocator(sorted(ticks)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: "0" if value == zero and not low else _percent(value))
    ax.set(**{f"{name}lim": (low or ndtr(ndtri(zero) - gap / 4), top)})


def shows_text(figure: Figure, text: str) -> bool:
    """Whether a title, a label or the legend of the figure holds this text, which may be shortened."""
    start = printable(text)[:15]
    return any(start in item.get_text().replace("\n", " ") for item in figure.findobj(Text))


def check_picture_name(path: Path) -> None:
    """Refuse a name under which a plot could not be saved."""
    if path.suffix.lower() not in _METADATA:
        raise InputError(f"{path}: a plot's name must end in .png, .svg or .pdf, which chooses its format")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")


def save_figure(figure: Any, path: str | PathLike[str], *, dpi: int = 300, overwrite: bool = False) -> None:
    """Save a plot as PNG, SVG or PDF. The same figure always gives the same bytes.

    Parameters
    ----------
    figure : matplotlib Figure
        Such as `ax.figure`, for the axes that a plot returns.
    path : path
        The file to write. Its ending chooses the format.
    dpi : int
        Dots per inch of a PNG.
    overwrite : bool
        Whether to replace a file of that name.
    """
    path = Path(path)
    check_picture_name(path)
    # Publishers refuse matplotlib's default Type 3 fonts.
    with (
        atomic_file(path, overwrite=overwrite, durable=False) as scratch,
        rc_context({"pdf.fonttype": 42, "svg.hashsalt": "candy-bio"}),
    ):
        figure.savefig(scratch, dpi=dpi, metadata=_METADATA[path.suffix.lower()])
