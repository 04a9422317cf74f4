"""What a pipeline costs to run, and the names by which `--figure` asks for it."""

from collections.abc import Sequence
from typing import NamedTuple


class Cost(NamedTuple):
    """A fitted pipeline's cost. A figure that does not apply, or could not be measured, is None."""

    picture_seconds: float | None
    """From a picture in memory to its template, or to a detector's score."""
    pair_seconds: float | None
    """For comparing one reference with one probe."""
    template_bytes: int | None
    parameters: int | None
    """How many numbers the steps after the region step have learnt."""
    machine: str
    """What the times were measured on."""


class CostFigure(NamedTuple):
    """A column of cost in a table of results."""

    title: str
    field: str
    """Of `Cost`."""
    scale: float
    """From the field's unit to the title's."""


COST_FIGURES = {
    "picture-time": CostFigure("ms/picture", "picture_seconds", 1000),
    "pair-time": CostFigure("ms/pair", "pair_seconds", 1000),
    "template-size": CostFigure("template (kB)", "template_bytes", 0.001),
    "parameters": CostFigure("parameters", "parameters", 1),
}


def split_figures(names: Sequence[str]) -> tuple[list[str], list[CostFigure]]:
    """The names that are of error rates and the like, and the figures of cost. "cost" is all of those."""
    others: list[str] = []
    costs: list[CostFigure] = []
    for text in names:
        name = text.strip().lower().replace("_", "-")
        if name == "cost":
            costs += COST_FIGURES.values()
        elif name in COST_FIGURES:
            costs.append(COST_FIGURES[name])
        else:
            others.append(text)
    return others, list(dict.fromkeys(costs))
