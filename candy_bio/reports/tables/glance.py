"""The table that a person reads first: the EER, the rates at the operating point, and the failures."""

from collections.abc import Mapping, Sequence

import numpy as np

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.judging.figures import figure_title
from candy_bio.metrics.rates import Rate
from candy_bio.metrics.table.selecting import scores_around
from candy_bio.reports.lines import Entry, Line, figure_at, group_names
from candy_bio.reports.tables.grids import (
    detector_names,
    figure_text,
    has_several_species,
    only_level,
    spread_text,
    varying,
)

Columns = dict[str, tuple[str, ...]]
"""By its heading, the keys under which a figure is found."""
_FAILURES = {"verification": ("fte", "fta"), "pad": ("apnrr", "bpnrr")}


def failures(entry: Entry) -> Rate:
    """The judged group's samples that could not be enrolled, acquired or answered, out of all."""
    once = entry.table.says("symmetric")  # each sample is then in both rates
    rates = [entry.figures[key] for key in (("fta",) if once else _FAILURES[entry.run.task])]
    return Rate(sum(rate.errors for rate in rates), sum(rate.trials for rate in rates))


def error_keys(lines: Sequence[Line], compared: bool) -> tuple[str, str]:
    """Where systems or conditions are compared, none may gain by failing on the hard samples."""
    compared = compared or len({line.labels["condition"] for line in lines}) > 1
    general = compared and any(failures(line.whole).errors for line in lines)
    if lines[0].whole.run.task == "pad":
        return ("gapcer", "gbpcer") if general else ("apcer", "bpcer")
    return ("gfar", "gfrr") if general else ("fmr", "fnmr")


def _columns(lines: Sequence[Line], keys: Sequence[str], rank: int | None) -> Columns:
    task = lines[0].whole.run.task
    several = has_several_species(line.whole.figures for line in lines)
    columns: Columns = {figure_title(key, task, several): (key,) for key in ("eer", *keys)}
    if task == "pad":
        return columns
    optional: Columns = {
        "IAPAR": ("iapar",),
        "IAPAR with PAD": ("with_pad", "iapar"),
        "FRR with PAD": ("with_pad", "frr"),
        "tandem EER": ("tandem_eer",),
        f"rank-{rank}": ("identification", "identification_rate"),
    }
    judged = [part.figures for line in lines for part in line.parts]
    if any(figures["identification"]["fpir"].trials for figures in judged if "identification" in figures):
        optional |= {name.upper(): ("identification", name) for name in ("fnir", "fpir")}
    return columns | {
        name: path
        for name, path in optional.items()
        if any(figure_at(one, path) is not None for one in judged)
    }


def short_threshold(entry: Entry) -> str:
    """The fewest digits, from four, that decide every trial as the threshold itself does."""
    result, cut = entry.result, np.float64(entry.result.cut)
    gaps = [scores_around(table, result.cut) for table in entry.run.score_tables[result.unit].values()]
    below = max(rejected for rejected, _ in gaps)
    above = min(accepted for _, accepted in gaps)
    for digits in range(4, 17):
        # The threshold may be a score itself, so the next number down is tried too.
        for near in (cut, cut - abs(cut) * 0.5 * 10.0 ** (1 - digits)) if np.isfinite(cut) else ():
            if below < (short := float(f"{near:.{digits}g}")) <= above:
                return repr(-short + 0.0 if result.distance else short)
    return repr(result.threshold)


def _title(lines: Sequence[Line], keys: Sequence[str], thresholds: Sequence[str]) -> str:
    results = [line.whole.result for line in lines]
    (groups, sources), criteria = group_names(lines), {result.criterion for result in results}
    origin = f"{criteria.pop() if len(criteria) == 1 else 'set'} on {sources}" if sources else "as given"
    origin += ", with clean probes" * any(line.labels["condition"] != "clean" for line in lines)
    if len(set(thresholds)) == 1 and thresholds[0]:
        rule = f"accept {'distance <=' if results[0].distance else 'score >='} {thresholds[0]} ({origin})"
    else:
        rule = f"threshold {origin}"
    judged = [line.whole.figures for line in lines]
    if level := only_level(judged):
        groups += f", {level} attacks"
    remarks = ["IAPAR is of the worst species"] * (has_several_species(judged) and "iapar" in judged[0])
    if detectors := detector_names(lines):
        remarks.append(f"PAD is {detectors}")
    remarks += ["a failure counts as a rejection"] if keys[0] in ("gfar", "gapcer") else []
    return "; ".join([f"Rates on {groups}: percent (errors/trials) [95% interval]", rule, *remarks])


def glance_table(lines: Sequence[Line], verdicts: Mapping[int, str], rank: int | None) -> Table:
    """`verdicts` has, by the id of a line's whole, how it differs from its baseline."""
    keys = error_keys(lines, bool(verdicts))
    labels, columns = varying([line.labels for line in lines]), _columns(lines, keys, rank)
    thresholds = ["" if line.pooled else short_threshold(line.whole) for line in lines]
    rows = []
    for line, threshold in zip(lines, thresholds, strict=True):
        names, failed = {name: line.labels[name] for name in labels}, failures(line.whole)
        if line.pooled:
            spreads = {name: spread_text(line.spread(*path), "%") for name, path in columns.items()}
            rows.append(names | {line.extent: "mean \N{PLUS-MINUS SIGN} SD"} | spreads)
            names = dict.fromkeys(names, "") | {line.extent: "pooled"}
        cells = {
            name: figure_text(path[-1], figure_at(line.whole.figures, path)) for name, path in columns.items()
        }
        cells |= {"failed": f"{failed.errors}/{failed.trials}", "threshold": threshold}
        if "identification" in line.whole.figures:
            cells["gallery"] = line.gallery
        rows.append(names | cells | {"against the first": verdicts.get(id(line.whole), "")})
    labels += dict.fromkeys(line.extent for line in lines if line.pooled)
    names_shown = [*labels, *columns, *["gallery"] * any("gallery" in row for row in rows), "failed"]
    names_shown += ["threshold"] * (len(set(thresholds)) > 1) + ["against the first"] * bool(verdicts)
    return Table(
        _title(lines, keys, thresholds),
        [("", name) for name in names_shown],
        [[row.get(name, "") for name in names_shown] for row in rows],
        len(labels),
    )
