"""The columns of time and size in the table of methods, which `--figure cost` asks for."""

import statistics
from collections.abc import Sequence

import numpy as np

from candy_bio.reports.lines import Line, distinct
from candy_bio.runs.cost import CostFigure


def cost_text(line: Line, figure: CostFigure) -> str:
    """The median cost over the line's folds and repeats, or "-" if it was not measured."""
    measured = [getattr(part.run.cost, figure.field, None) for part in line.parts]
    values = [value for value in measured if value is not None]
    if not values:
        return "-"
    value = statistics.median(values) * figure.scale
    if value >= 100 or figure.field == "parameters":
        return f"{value:,.0f}"
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def cost_sentences(lines: Sequence[Line], figures: Sequence[CostFigure]) -> list[str]:
    """The sentences of a caption that say how the costs were measured, or why some are missing."""
    if not figures:
        return []
    runs = [part.run for line in lines for part in line.parts]
    machines = distinct(run.cost.machine for run in runs if run.cost)
    sentences = []
    if machines and any(figure.field.endswith("seconds") for figure in figures):
        sentences.append(f"Times are medians, with no cache, on one thread of {' or '.join(machines)}")
    # A run with no job, such as a fusion, has no cost of its own.
    if not machines or any(run.job and not run.cost for run in runs):
        sentences.append("Cost is measured only in a run that is made with --figure cost")
    return sentences
