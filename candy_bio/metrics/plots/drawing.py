"""What the plots share: styles, legends, the normal-deviate scale, and saving."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator
from scipy.special import ndtr, ndtri

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file
from candy_bio.core.tables import printable

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""Okabe and Ito's palette for colour-blind readers, without its pale yellow."""
_DASHES = ("-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_MARKERS = "osD^vPX<>ph*"
_LEGEND_INSIDE = 5
_LONGEST_LABEL = 80
_TICKS = (1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99)
_METADATA: dict[str, Any] = {".png": None, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def style(index: int, width: float = 1.6) -> dict[str, Any]:
    """Colour and dashes both change from line to line, so that neither is needed alone."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "linewidth": width,
    }


def marker(index: int) -> dict[str, Any]:
    return {
        "marker": _MARKERS[index % len(_MARKERS)],
        "markersize": 6.5,
        "markeredgecolor": "white",
        "markeredgewidth": 0.6,
    }


def fitted(label: str) -> str:
    """One line that leaves room for the plot. Both ends stay, since paths differ at either."""
    half = _LONGEST_LABEL // 2
    return printable(label if len(label) <= _LONGEST_LABEL else f"{label[:half]}...{label[-half:]}")


def _outside(labels: Sequence[str]) -> bool:
    return len(labels) > _LEGEND_INSIDE or max(map(len, labels), default=0) > 32


def new_axes(labels: Sequence[str], height: float = 4.2) -> Axes:
    """Axes with room for this legend. The margins are fixed, since a layout pass draws everything twice."""
    width = 5.2 + (0.8 + 0.07 * max(len(fitted(label)) for label in labels) if _outside(labels) else 0)
    height = max(height, 0.19 * len(labels))
    figure = Figure(figsize=(width, height + 0.9))
    return figure.add_axes((0.8 / width, 0.55 / (height + 0.9), 4.2 / width, height / (height + 0.9)))


def finish(
    ax: Axes, entries: Sequence[tuple[Any, str]], axes: tuple[str, str], corner: str, *, simulated: bool
) -> Axes:
    place: dict[str, Any] = {"loc": corner, "framealpha": 0.85}
    if _outside([label for _, label in entries]):
        place = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0, "frameon": False}
    legend = ax.legend(
        [handle for handle, _ in entries], ["."] * len(entries), fontsize=8, handlelength=3.4, **place
    )
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        # Set afterwards, since "$" or a leading "_" would be read as markup.
        text.set(text=fitted(label), parse_math=False, usetex=False)
    ax.set(xlabel=axes[0], ylabel=axes[1])
    ax.tick_params(labelsize=9)
    ax.grid(color="0.88", linewidth=0.6)
    ax.set_axisbelow(True)
    if simulated:
        ax.set_title("Simulated data", loc="right", y=1, fontsize=9, color=COLOURS[1], fontweight="bold")
    return ax


def _percent(fraction: float) -> str:
    return np.format_float_positional(round(100 * fraction, 9), trim="-")


def in_percent(axis: Axis) -> None:
    """Room above 100%, as for a legend, gets no label."""
    axis.set_major_formatter(lambda value, _: _percent(value) if value < 1 + 1e-9 else "")


def normal_deviate_axis(ax: Axes, name: str, zero: float, top: float) -> None:
    """Data stay fractions. A rate of 0 is off this scale, so it is drawn at `zero` and labelled 0."""
    axis = getattr(ax, f"{name}axis")
    getattr(ax, f"set_{name}scale")(
        "function", functions=(lambda p: ndtri(np.clip(p, 1e-15, 1 - 1e-15)), ndtr)
    )
    gap = (ndtri(top) - ndtri(zero)) / 11
    ticks = [zero]
    for tick in _TICKS:
        room = gap * (1.4 if name == "x" and tick < 2e-4 else 0.9)
        if tick <= top and ndtri(tick) - ndtri(ticks[-1]) > room * (0.7 if len(ticks) == 1 else 1):
            ticks.append(tick)
    axis.set_major_locator(FixedLocator(ticks))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: "0" if value == zero else _percent(value))
    ax.set(**{f"{name}lim": (ndtr(ndtri(zero) - gap / 5), top)})


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() not in _METADATA:
        raise InputError(f"{path}: a plot's name must end in .png, .svg or .pdf, which chooses its format")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist")


def save_figure(figure: Any, path: str | PathLike[str], *, dpi: int = 200, overwrite: bool = False) -> None:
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
