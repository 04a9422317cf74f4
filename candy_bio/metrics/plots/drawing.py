"""What the plots share: styles, legends, the normal-deviate scale, and saving."""

import math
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
_OURS = "candy-bio"
_LEGEND_INSIDE = 4
_LONGEST_LABEL = 80
_TICKS = (
    0.01,
    0.1,
    1e-3,
    1e-4,
    1e-5,
    1e-6,
    1e-8,
    0.5,
    0.9,
    0.99,
    0.05,
    0.2,
    0.02,
    0.005,
    0.002,
    0.3,
    0.7,
    5e-4,
)
"""Those that come first are kept where there is no room for all."""
_METADATA: dict[str, Any] = {".png": None, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def style(index: int, width: float = 1.3) -> dict[str, Any]:
    """Colour and dashes both change from line to line, so that neither is needed alone."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "linewidth": width,
    }


def marker(index: int) -> dict[str, Any]:
    return {
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 5.5,
        "markeredgecolor": "white",
        "markeredgewidth": 0.6,
    }


def fitted(label: str) -> str:
    """One line that leaves room for the plot. Both ends stay, since paths differ at either."""
    half = _LONGEST_LABEL // 2
    return printable(label if len(label) <= _LONGEST_LABEL else f"{label[:half]}...{label[-half:]}")


def _outside(labels: Sequence[str]) -> bool:
    return len(labels) > _LEGEND_INSIDE or max(map(len, labels), default=0) > 20


def _legend_columns(labels: Sequence[str]) -> int:
    return 2 if max(map(len, labels)) <= 18 else 1


def new_axes(labels: Sequence[str], height: float = 2.7) -> Axes:
    """Axes as wide as a journal's column, with room for this legend.

    The margins are fixed, since a layout pass draws everything twice.
    """
    width, bottom = COLUMN_WIDTH, 0.42
    if _outside(labels):
        width = max(width, 0.7 + 0.062 * max(len(fitted(label)) for label in labels))
        bottom += 0.08 + 0.148 * math.ceil(len(labels) / _legend_columns(labels))
    whole = bottom + height + 0.24
    figure = Figure(figsize=(width, whole))
    figure.set_label(_OURS)
    return figure.add_axes((0.56 / width, bottom / whole, 1 - 0.7 / width, height / whole))


def finish(
    ax: Axes, entries: Sequence[tuple[Any, str]], axes: tuple[str, str], corner: str, *, simulated: bool
) -> Axes:
    labels = [label for _, label in entries]
    place: dict[str, Any] = {"loc": corner, "framealpha": 0.85}
    if _outside(labels) and ax.figure.get_label() == _OURS:
        place = {"loc": "lower center", "ncols": _legend_columns(labels), "frameon": False}
        place |= {"bbox_to_anchor": (0.5, 0), "bbox_transform": ax.figure.transFigure, "borderaxespad": 0}
    elif _outside(labels):
        place = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0, "frameon": False}
    handles = [handle for handle, _ in entries]
    legend = ax.legend(handles, ["."] * len(entries), fontsize=FONT - 1, handlelength=3, **place)
    name_entries(legend, labels)
    label_axes(ax, axes)
    if simulated:
        ax.set_title(
            "Simulated data", loc="right", y=1, fontsize=FONT - 1, color=COLOURS[1], fontweight="bold"
        )
    return ax


def name_entries(legend: Legend, labels: Sequence[str]) -> None:
    """Give a legend its labels once it is made, since "$" or a leading "_" would be read as markup."""
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=fitted(label), parse_math=False, usetex=False)


def label_axes(ax: Axes, names: tuple[str, str]) -> None:
    """Name the two axes, and give them their ticks and their grid."""
    ax.set_xlabel(names[0], fontsize=FONT, parse_math=False)
    ax.set_ylabel(names[1], fontsize=FONT)
    ax.tick_params(labelsize=FONT, pad=2, length=2.5)
    ax.grid(color="0.88", linewidth=0.6)
    ax.set_axisbelow(True)


def _percent(fraction: float) -> str:
    return np.format_float_positional(round(100 * fraction, 9), trim="-")


def in_percent(axis: Axis) -> None:
    """Room above 100%, as for a legend, gets no label."""
    axis.set_major_formatter(lambda value, _: _percent(value) if value < 1 + 1e-9 else "")


def normal_deviate_axis(ax: Axes, name: str, zero: float, low: float, top: float) -> None:
    """Data stay fractions. A rate of 0 is off this scale, so it is drawn at `zero` and labelled 0."""
    axis = getattr(ax, f"{name}axis")
    getattr(ax, f"set_{name}scale")(
        "function", functions=(lambda p: ndtri(np.clip(p, 1e-15, 1 - 1e-15)), ndtr)
    )
    gap = (ndtri(top) - ndtri(low or zero)) / 11
    ticks = [] if low else [zero]
    for tick in _TICKS:
        room = gap * (1.5 if name == "x" and tick < 2e-3 else 1)
        if (low or zero) <= tick <= top and all(abs(ndtri(tick) - ndtri(other)) > room for other in ticks):
            ticks.append(tick)
    axis.set_major_locator(FixedLocator(sorted(ticks)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: "0" if value == zero and not low else _percent(value))
    ax.set(**{f"{name}lim": (low or ndtr(ndtri(zero) - gap / 4), top)})


def shows_text(figure: Figure, text: str) -> bool:
    """Whether a title, a label or the legend of the figure holds this text."""
    return any(fitted(text) in item.get_text() for item in figure.findobj(Text))


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() not in _METADATA:
        raise InputError(f"{path}: a plot's name must end in .png, .svg or .pdf, which chooses its format")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")


def save_figure(figure: Any, path: str | PathLike[str], *, dpi: int = 300, overwrite: bool = False) -> None:
    """PNG, SVG or PDF by the name's ending. The same figure gives the same bytes.

    Parameters
    ----------
    figure : matplotlib Figure
    path : path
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
