"""The tables that an option asks for: groups of people, quality, and a sweep's candidates."""

import math
from collections.abc import Sequence

from candy_bio.core.tables.formats import Best, Table
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.rates import percent
from candy_bio.reports.lines import Line
from candy_bio.reports.tables.grids import in_full, varying
from candy_bio.runs.run import Run


def _ratio_text(found: Figures | None) -> str:
    if found is None or (ratio := found["ratio"]) is None:
        return "n/a"
    value, low, high = (f"{one:.2f}" if math.isfinite(one) else "inf" for one in (ratio, *ratio.interval))
    return f"{value} [{low}, {high}]"


def group_tables(lines: Sequence[Line], by: Sequence[str]) -> list[Table]:
    """For each column, the judged group's rates by its values, and the ratio of the worst to the best."""
    terms, tables = TASKS[lines[0].whole.run.task], []
    keys = (terms.false_accepts, terms.false_rejects)
    for column in by:
        own = [line for line in lines if column in line.whole.figures.get("by", ())]
        if not own:
            continue
        labels, rows, rules = varying([line.labels for line in own]), [], []
        for line in own:
            names, figures = [line.labels[name] for name in labels], line.whole.figures
            rows += [
                [*names, value or "(empty)", *(in_full(part[key]) for key in keys)]
                for value, part in figures["by"][column].items()
            ]
            rows.append(
                [*names, "worst/best", *(_ratio_text(figures["worst_to_best"][column][k]) for k in keys)]
            )
            rules.append(len(rows))
        title = f"By {column} on {own[0].whole.result.judged_group}, at the shared threshold"
        headings = [("", name) for name in (*labels, column, *map(str.upper, keys))]
        tables.append(Table(title, headings, rows, len(labels) + 1, rules[:-1]))
    return tables


def discard_tables(lines: Sequence[Line], quality: str | None) -> list[Table]:
    if not (lines := [line for line in lines if line.whole.figures.get("discard")]):
        return []
    labels, rows = varying([line.labels for line in lines]), []
    for line in lines:
        areas = line.whole.figures["discard"]
        cells = [percent(areas[f"{name}_area"] / areas["limit"]) for name in ("random", "partial", "ideal")]
        ratio = f"{areas['partial_area'] / areas['random_area']:.2f}" if areas["random_area"] else "n/a"
        rows.append([*(line.labels[name] for name in labels), *cells, ratio])
    rate = TASKS[lines[0].whole.run.task].false_rejects.upper()
    title = (
        f"Errors against discard: the partial area up to {areas['limit']:.0%} discarded, as a mean {rate} (%)"
    )
    names = (*labels, "at random", f"by {quality}", "errors first", "ratio to random")
    return [Table(title, [("", name) for name in names], rows, len(labels))]


def sweep_tables(runs: Sequence[Run]) -> list[Table]:
    tried = [(run, row) for run in runs for row in run.sweep]
    if not tried:
        return []
    names = [{"protocol": run.protocol, "pipeline": run.pipeline} for run, _ in tried]
    labels = varying(names)
    parameters = list(dict.fromkeys(name for _, row in tried for name in row.settings))
    rows = []
    for own, (run, row) in zip(names, tried, strict=True):
        chosen = min(run.sweep, key=lambda candidate: candidate.errors)
        error = percent(row.dev_error)
        rows.append(
            [
                *(own[name] for name in labels),
                *(str(row.settings.get(name, "-")) for name in parameters),
                Best(error) if row is chosen else error,
                percent(row.dev_eer),
            ]
        )
    columns = [("", name) for name in (*labels, *parameters, "half total error", "EER")]
    return [Table("Sweep (%), on people outside eval. The choice is marked", columns, rows, len(columns) - 2)]
