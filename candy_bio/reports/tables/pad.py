"""The tables of attack detection runs."""

from collections.abc import Sequence

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.rates import Rate, half_total
from candy_bio.reports.lines import Entry, Line, group_names
from candy_bio.reports.tables.grids import (
    breakdowns,
    details,
    entry_labels,
    group_rows,
    has_several_species,
    in_brief,
    in_full,
    only_level,
    varying,
)


def _attack_rates(figures: Figures) -> dict[str, Rate]:
    """The rows of the Candy paper's Table 4: all attacks, each level, and each species."""
    level = only_level([figures])
    if level:
        rates = {f"All of {level} (pooled)": figures["apcer_pooled"]}
    else:
        rates = {"Worst species": figures["apcer"], "Overall (pooled)": figures["apcer_pooled"]}
    for name, rate in figures.get("levels", {}).items():
        rates[f"Level {name} (worst species)"] = rate
    return rates | figures["species"]


def _by_species(entries: Sequence[Entry], named: bool) -> Table:
    """The Candy paper's Table 4, for one system at each of its criteria."""
    rows = [[name] for name in _attack_rates(entries[0].figures)]
    columns = [("", "attacks")]
    for entry in entries:
        bpcer = entry.figures["bpcer"]
        columns += [(entry.result.criterion, name) for name in ("APCER", "BPCER", "ACER")]
        for row, apcer in zip(rows, _attack_rates(entry.figures).values(), strict=True):
            row += [in_full(apcer), in_brief(bpcer), in_brief(half_total(apcer, bpcer))]
    run, result = entries[0]
    sources = {entry.result.threshold_group for entry in entries} - {None}
    origin = f", threshold from {sources.pop()}" if sources else ""
    title = f"{run.name}: error" if named else "Error"
    return Table(f"{title} rates (%) by species on {result.judged_group}{origin}", columns, rows)


def species_tables(lines: Sequence[Line]) -> list[Table]:
    """The APCER of each species, for the detectors that met several.

    One system gets the Candy paper's Table 4. Several get a column each.
    """
    lines = [
        line for line in lines if line.whole.run.task == "pad" and has_several_species([line.whole.figures])
    ]
    if not lines:
        return []
    labels = varying([line.labels for line in lines])
    if labels in ([], ["criterion"]) and len({line.labels["criterion"] for line in lines}) == len(lines):
        return [_by_species([line.whole for line in lines], named=False)]
    headings = [[line.labels[name] for name in labels] or [line.labels["pipeline"]] for line in lines]
    columns = [("", "attacks"), *((", ".join(shared), own) for *shared, own in headings)]
    rates = [_attack_rates(line.whole.figures) for line in lines]
    species = {name for line in lines for name in line.whole.figures["species"]}
    names = sorted(dict.fromkeys(name for own in rates for name in own), key=species.__contains__)
    rows = [[name, *(in_brief(own[name]) if name in own else "-" for own in rates)] for name in names]
    groups, _ = group_names(lines)
    return [Table(f"APCER (%) by species on {groups}", columns, rows)]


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
    pooled = has_several_species(row.figures for row in group_rows(entries))
    sets = {
        "Counts and intervals": ("apcer", "bpcer", "acer"),
        "All attacks pooled": ("apcer_pooled", "acer_pooled") if pooled else (),
        "Equal error rate, and presentations with no response": ("eer", "apnrr", "bpnrr"),
    }
    of_each_run = []
    if len(runs) > 1:  # a single run's species are in `species_tables`
        of_each_run.append(_summary(entries, compared and failed))
        of_each_run += [
            _by_species(own, named=True) for own in runs.values() if has_several_species([own[0].figures])
        ]
    return [
        *of_each_run,
        *details(entries, sets),
        *breakdowns(entries, ("apcer", "bpcer", "acer")),
    ]
