"""The plot of a network's losses during training."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from candy_bio.metrics.plots.drawing import COLOURS, finish, new_axes

History = Sequence[Mapping[str, float]]
"""The "step", the "loss" and perhaps the "validation_loss" at each check of one fit."""

_LINES: dict[str, tuple[str, Any]] = {"loss": ("training", "-"), "validation_loss": ("validation", ":")}


def plot_losses(fits: Mapping[str, Sequence[History]], *, simulated: bool = False) -> Axes:
    """Draw the training and validation loss of every fit. The fits of one network share a colour."""
    drawn = {field for histories in fits.values() for history in histories for field in history[0]}
    entries = [
        (Line2D([], [], color="0.3", linestyle=dashes), name)
        for field, (name, dashes) in _LINES.items()
        if field in drawn
    ]
    colours = {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(fits)}
    entries += [(Line2D([], [], color=colour, linewidth=4), name) for name, colour in colours.items()]

    ax = new_axes([label for _, label in entries])
    for name, histories in fits.items():
        for history in histories:
            for field, (_, dashes) in _LINES.items():
                checks = [check for check in history if field in check]
                steps, losses = [check["step"] for check in checks], [check[field] for check in checks]
                ax.plot(steps, losses, color=colours[name], linestyle=dashes, linewidth=1.1, marker=".")
    lowest, highest = ax.get_ylim()
    ax.set_ylim(top=highest + 0.25 * (highest - lowest))  # room for the legend
    return finish(ax, entries, ("training step", "loss"), "upper right", simulated=simulated)
