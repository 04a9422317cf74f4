"""The tables that an option asks for: --by, --quality and --sweep."""

import math
from collections.abc import Sequence

from candy_bio.core.tables.formats import Best, Table
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.rates import percent
from candy_bio.reports.lines import Line, varying, varying_labels
from candy_bio.reports.tables.cells import in_full
from candy_bio.reports.tables.grids import columns_named
from candy_bio.runs.run import Run


def breakdown_tables(lines: Sequence[Line], by: Sequence[str]) -> list[Table]:
    """A table for each column of --by that any of the lines has."""
    tables = []
    for column in by:
        if with_column := [line for line in lines if column in line.figures.get("by", ())]:
            tables.append(_breakdown_table(with_column, column))
    return tables


def _breakdown_table(lines: Sequence[Line], column: str) -> Table:
    """Both error rates for each value of the column, and the ratio of the worst value's to the best's."""
    terms = TASKS[lines[0].task]
    keys = (terms.false_accepts, terms.false_rejects)
    labels = varying_labels(lines)
    rows: list[list[str]] = []
    block_starts = []
    for line in lines:
        block_starts.append(len(rows))
        names = line.cells(labels)
        for value, figures in line.figures["by"][column].items():
            rows.append([*names, value or "(empty)", *(in_full(figures[key]) for key in keys)])
        ratios = line.figures["worst_to_best"][column]
        rows.append([*names, "worst/best", *(_ratio_text(ratios[key]) for key in keys)])
    title = f"By {column} on {lines[0].whole.group}, at the shared threshold"
    columns = columns_named(*labels, column, *map(str.upper, keys))
    return Table(title, columns, rows, len(labels) + 1, block_starts[1:])


def _ratio_text(worst_to_best: Figures | None) -> str:
    """A ratio of two rates with its interval, such as "1.80 [1.00, inf]"."""
    ratio = None if worst_to_best is None else worst_to_best["ratio"]
    if ratio is None:
        return "n/a"
    value, low, high = (f"{one:.2f}" if math.isfinite(one) else "inf" for one in (ratio, *ratio.interval))
    return f"{value} [{low}, {high}]"


def discard_tables(lines: Sequence[Line], quality: str | None) -> list[Table]:
    """How much discarding the samples of low quality lowers the false rejections, if that was asked for."""
    lines = [line for line in lines if line.figures.get("discard")]
    if not lines:
        return []
    labels = varying_labels(lines)
    rows = []
    for line in lines:
        areas = line.figures["discard"]
        # An area under the curve of errors against discard, divided by its width, is a mean error rate.
        means = [percent(areas[f"{name}_area"] / areas["limit"]) for name in ("random", "partial", "ideal")]
        ratio = f"{areas['partial_area'] / areas['random_area']:.2f}" if areas["random_area"] else "n/a"
        rows.append([*line.cells(labels), *means, ratio])
    rate = TASKS[lines[0].task].false_rejects.upper()
    limit = lines[0].figures["discard"]["limit"]
    title = f"Errors against discard: the mean {rate} (%) while up to {limit:.0%} of trials are discarded"
    columns = columns_named(*labels, "at random", f"by {quality}", "errors first", "ratio to random")
    return [Table(title, columns, rows, len(labels))]


def sweep_tables(runs: Sequence[Run]) -> list[Table]:
    """The errors of every setting that a sweep tried, if any run had a sweep."""
    runs = [run for run in runs if run.sweep]
    if not runs:
        return []
    labels = varying([{"protocol": run.protocol, "pipeline": run.pipeline} for run in runs])
    parameters = list(dict.fromkeys(name for run in runs for one in run.sweep for name in one.settings))
    rows = []
    for run in runs:
        names = [getattr(run, label) for label in labels]
        chosen = min(run.sweep, key=lambda candidate: candidate.errors)
        for candidate in run.sweep:
            values = [str(candidate.settings.get(name, "-")) for name in parameters]
            error = percent(candidate.dev_error)
            rows.append(
                [*names, *values, Best(error) if candidate is chosen else error, percent(candidate.dev_eer)]
            )
    title = "Sweep: the errors (%) of each setting, on people outside eval. The chosen setting is marked"
    columns = columns_named(*labels, *parameters, "half total error", "EER")
    return [Table(title, columns, rows, len(labels) + len(parameters))]
