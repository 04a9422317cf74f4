"""The tables of attack detection runs."""

from collections.abc import Sequence

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.rates import Rate, half_total
from candy_bio.reports.lines import Entry
from candy_bio.reports.tables.grids import (
    breakdowns,
    details,
    entry_labels,
    group_rows,
    in_brief,
    in_full,
    varying,
)


def _attack_rates(figures: Figures) -> list[tuple[str, Rate]]:
    levels = [(f"Level {level} (worst)", rate) for level, rate in figures.get("levels", {}).items()]
    overall = [("Worst species", figures["apcer"]), ("Overall (pooled)", figures["apcer_pooled"])]
    return [*overall, *levels, *figures["species"].items()]


def _by_species(entries: Sequence[Entry], named: bool) -> Table:
    """The Candy paper's Table 4, for one run at each of its criteria."""
    rows = [[name] for name, _ in _attack_rates(entries[0].figures)]
    columns = [("", "attacks")]
    for entry in entries:
        figures = entry.figures
        columns += [(entry.result.criterion, name) for name in ("APCER", "BPCER", "ACER")]
        for row, (_, apcer) in zip(rows, _attack_rates(figures), strict=True):
            row += [in_full(apcer), in_brief(figures["bpcer"]), in_brief(half_total(apcer, figures["bpcer"]))]
    run, result = entries[0]
    sources = {entry.result.threshold_group for entry in entries} - {None}
    origin = f", threshold from {sources.pop()}" if sources else ""
    title = f"{run.name}: error" if named else "Error"
    return Table(f"{title} rates (%) on {result.judged_group}{origin}", columns, rows)


def _species_of(entry: Entry, group: str) -> str:
    names = list(entry.result.groups.get(group, {}).get("species", {}))
    return " ".join(names) or "-" if len(names) <= 2 else f"{len(names)} species"


def _summary(entries: Sequence[Entry], with_failures: bool) -> Table:
    """The dorsal-hand paper's Tables 1 and 2: a line for each run, with its training and test attacks."""
    keys = ("gapcer", "gbpcer", "gacer") if with_failures else ("apcer", "bpcer", "acer")
    lines: dict[int, tuple[dict[str, str], dict[str, list[str]]]] = {}
    for entry in entries:
        names = entry_labels(entry) | {"criterion": ""}
        attacks = {
            "trained on": _species_of(entry, "train"),
            "tested on": _species_of(entry, entry.result.judged_group),
        }
        _, cells = lines.setdefault(id(entry.run), ({"protocol": names["protocol"]} | attacks | names, {}))
        cells[entry.result.criterion] = [in_brief(entry.figures[key]) for key in keys]
    labels = varying([names for names, _ in lines.values()], ("pipeline",))
    if {"trained on", "tested on"} & set(labels):
        labels = varying([names for names, _ in lines.values()], ("trained on", "tested on", "pipeline"))
    criteria = list(dict.fromkeys(entry.result.criterion for entry in entries))
    rows = [
        [
            *(names[name] for name in labels),
            *(cell for criterion in criteria for cell in cells.get(criterion, ["-"] * 3)),
        ]
        for names, cells in lines.values()
    ]
    columns = [("", name) for name in labels] + [(span, key.upper()) for span in criteria for key in keys]
    groups = " or ".join(dict.fromkeys(entry.result.judged_group for entry in entries))
    which = "for the worst species" + ", with no response counted as a rejection" * with_failures
    return Table(f"Error rates (%) on {groups}, {which}", columns, rows, len(labels))


def pad_tables(entries: Sequence[Entry], *, compared: bool = False) -> list[Table]:
    """Where detectors are `compared`, the first table counts their failures, as the verdict does."""
    failed = any(entry.figures[key].errors for entry in entries for key in ("apnrr", "bpnrr"))
    runs: dict[int, list[Entry]] = {}
    for entry in entries:
        runs.setdefault(id(entry.run), []).append(entry)
    pooled = any(len(row.figures["species"]) > 1 for row in group_rows(entries))
    sets = {
        "Counts and intervals": ("apcer", "bpcer", "acer"),
        "All attacks pooled": ("apcer_pooled", "acer_pooled") if pooled else (),
        "Equal error rate, and presentations with no response": ("eer", "apnrr", "bpnrr"),
    }
    return [
        *([_summary(entries, compared and failed)] if len(runs) > 1 else []),
        *(_by_species(own, len(runs) > 1) for own in runs.values() if len(own[0].figures["species"]) > 1),
        *details(entries, sets),
        *breakdowns(entries, ("apcer", "bpcer", "acer")),
    ]
