"""The table that is read first: the equal error rate, the rates at the threshold, and the failures.

Where several pipelines ran on the same trials, it also gives each one's verdict against the first. The
differences behind those verdicts are a table of the details.
"""

from collections.abc import Sequence

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.judging.figures import figure_title
from candy_bio.reports.comparisons import Comparison
from candy_bio.reports.lines import (
    Line,
    distinct,
    evaluated_groups,
    figure_at,
    has_degraded_probes,
    has_failures,
    threshold_groups,
    varying_labels,
)
from candy_bio.reports.tables.cells import (
    PLUS_MINUS,
    detector_names,
    figure_text,
    has_several_species,
    only_level,
    spread_text,
)
from candy_bio.reports.tables.grids import GridRow, columns_named, figures_across
from candy_bio.reports.thresholds import ShortThresholds

Columns = dict[str, tuple[str, ...]]
"""By a column's heading, the keys that lead to its figure."""
GENERALISED_KEYS = ("gfar", "gfrr", "gapcer", "gbpcer")
"""The rates that count a failed sample as rejected."""
_VERDICT = "against the first"


def error_keys(lines: Sequence[Line], compared: bool) -> tuple[str, str]:
    """The keys of the false accept rate and the false reject rate to show.

    If pipelines or conditions are compared and some samples failed, these are the generalised rates. A
    pipeline would otherwise look better for failing on the hard samples.
    """
    has_several_conditions = len({line.labels["condition"] for line in lines}) > 1
    counts_failures = (compared or has_several_conditions) and has_failures(lines)
    if lines[0].task == "pad":
        return ("gapcer", "gbpcer") if counts_failures else ("apcer", "bpcer")
    return ("gfar", "gfrr") if counts_failures else ("fmr", "fnmr")


def overview_table(lines: Sequence[Line], comparisons: Sequence[Comparison], rank: int | None) -> Table:
    """A row for each line of one task. Folds and repeats get two: their mean, and their pooled trials."""
    verdicts = {id(one.other): one.verdict for one in comparisons}
    keys = error_keys(lines, bool(verdicts))
    labels = varying_labels(lines)
    columns = _figure_columns(lines, keys, rank)
    short = ShortThresholds(part for line in lines for part in line.parts)
    thresholds = ["" if line.pooled else repr(short.of(line.whole)) for line in lines]

    rows = []  # each row is a dict by heading, so that it can leave columns empty
    for line, threshold in zip(lines, thresholds, strict=True):
        names = {name: line.labels[name] for name in labels}
        if line.pooled:
            means = {heading: spread_text(line.spread(*path), "%") for heading, path in columns.items()}
            rows.append(names | {line.extent: f"mean {PLUS_MINUS} SD"} | means)
            names = {line.extent: "pooled"}
        ending = {"threshold": threshold, _VERDICT: verdicts.get(id(line.whole), "")}
        rows.append(names | _figure_cells(line, columns) | ending)

    labels += distinct(line.extent for line in lines)
    headings = [*labels, *columns]
    if any("gallery" in row for row in rows):
        headings.append("gallery")
    headings.append("failed")
    if len(set(thresholds)) > 1:  # a single threshold is in the title
        headings.append("threshold")
    if verdicts:
        headings.append(_VERDICT)
    cells = [[row.get(heading, "") for heading in headings] for row in rows]
    return Table(_title(lines, keys, thresholds), columns_named(*headings), cells, len(labels))


def _figure_columns(lines: Sequence[Line], keys: Sequence[str], rank: int | None) -> Columns:
    """The EER and the two error rates, and the figures of attacks and identification that the lines have."""
    task = lines[0].task
    several_species = has_several_species(line.figures for line in lines)
    columns: Columns = {figure_title(key, task, several_species): (key,) for key in ("eer", *keys)}
    if task == "pad":
        return columns

    optional: Columns = {
        "IAPAR": ("iapar",),
        "IAPAR with PAD": ("with_pad", "iapar"),
        "FRR with PAD": ("with_pad", "frr"),
        "tandem EER": ("tandem_eer",),
        f"rank-{rank}": ("identification", "identification_rate"),
    }
    all_figures = [part.figures for line in lines for part in line.parts]
    searches = [figures["identification"] for figures in all_figures if "identification" in figures]
    has_unenrolled_probes = any(search["fpir"].trials for search in searches)
    if has_unenrolled_probes:
        optional |= {"FNIR": ("identification", "fnir"), "FPIR": ("identification", "fpir")}
    for heading, path in optional.items():
        if any(figure_at(figures, path) is not None for figures in all_figures):
            columns[heading] = path
    return columns


def _figure_cells(line: Line, columns: Columns) -> dict[str, str]:
    """By heading, the line's figures over all its trials, its failures, and any gallery's size."""
    cells = {
        heading: figure_text(path[-1], figure_at(line.figures, path)) for heading, path in columns.items()
    }
    failures = line.whole.failures
    cells["failed"] = f"{failures.errors}/{failures.trials}"
    if "identification" in line.figures:
        cells["gallery"] = line.gallery
    return cells


def _title(lines: Sequence[Line], keys: Sequence[str], thresholds: Sequence[str]) -> str:
    """Which group the table shows, how to read a cell, and where the threshold comes from."""
    all_figures = [line.figures for line in lines]
    group = evaluated_groups(lines)
    if level := only_level(all_figures):
        group += f", {level} attacks"
    clauses = [
        f"Rates on {group}: percent (errors/trials) [95% interval]",
        _threshold_clause(lines, thresholds),
    ]
    if has_several_species(all_figures) and "iapar" in all_figures[0]:
        clauses.append("IAPAR is for the worst species")
    if detectors := detector_names(lines):
        clauses.append(f"PAD is by {detectors}")
    if keys[0] in GENERALISED_KEYS:
        clauses.append("the EER leaves failures out, and the other rates count them as rejections")
    return "; ".join(clauses)


def _threshold_clause(lines: Sequence[Line], thresholds: Sequence[str]) -> str:
    """Where the thresholds come from. If all the lines share one, it is given too."""
    criteria = distinct(line.labels["criterion"] for line in lines)
    groups = threshold_groups(lines)
    probes = ", with clean probes" if has_degraded_probes(lines) else ""
    is_shared = len(set(thresholds)) == 1 and thresholds[0] != ""

    if is_shared:
        test = "distance <=" if lines[0].whole.result.distance else "score >="
        criterion = criteria[0] if len(criteria) == 1 else "set"
        origin = f"{criterion} on {groups}" if groups else "as given"
        return f"accept {test} {thresholds[0]} ({origin}{probes})"
    if not groups:
        return f"thresholds as given{probes}"
    rule = f" at {criteria[0]}" if len(criteria) == 1 else ""
    return f"thresholds set on {groups}{rule}{probes}"


def comparison_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """The differences behind the verdicts, if any pipelines are compared."""
    if not comparisons:
        return []
    rows = []
    for one in comparisons:
        labels = one.other.labels | {"baseline": one.baseline.run.pipeline, "group": one.other.group}
        rows.append(GridRow(labels, vars(one.difference) | {"verdict": one.verdict}))
    title = "Paired difference from the baseline: below zero is better, and a failure counts as a rejection"
    keys = ("false_accepts", "false_rejects", "half_total", "verdict")
    return [figures_across(title, rows, keys, ("pipeline", "baseline", "group"))]
