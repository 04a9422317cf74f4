"""The columns of cost in a table of results."""

import statistics
from collections.abc import Sequence

import numpy as np

from candy_bio.reports.lines import Line
from candy_bio.runs.cost import CostFigure


def cost_text(line: Line, figure: CostFigure) -> str:
    """The median over the line's folds and repeats, or "-" if it was not measured."""
    measured = (getattr(part.run.cost, figure.field, None) for part in line.parts)
    values = [value for value in measured if value is not None]
    if not values:
        return "-"
    value = statistics.median(values) * figure.scale
    if value >= 100 or figure.field == "parameters":
        return f"{value:,.0f}"
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def cost_sentences(lines: Sequence[Line], figures: Sequence[CostFigure]) -> list[str]:
    """What a caption must say of these figures."""
    runs = [part.run for line in lines for part in line.parts]
    machines = dict.fromkeys(run.cost.machine for run in runs if run.cost)
    sentences = []
    if machines and any(figure.field.endswith("seconds") for figure in figures):
        sentences.append(f"Times are medians, with no cache, on one thread of {' or '.join(machines)}")
    # A run with no job, such as a fusion, has no cost of its own.
    if figures and (not machines or any(run.job and not run.cost for run in runs)):
        sentences.append("Cost is measured only in a run that is made with --figure cost")
    return sentences
