"""The tables of presentation attack detection (PAD), in the layouts of the two papers."""

from collections.abc import Sequence

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.judging.figures import Figures
from candy_bio.metrics.rates import Rate, half_total
from candy_bio.reports.lines import Entry, Line, distinct, evaluated_groups, varying, varying_labels
from candy_bio.reports.tables.cells import has_several_species, in_brief, in_full, only_level
from candy_bio.reports.tables.grids import columns_named, full_breakdown_tables, full_tables, group_rows

_RATES = ("apcer", "bpcer", "acer")
_GENERALISED_RATES = ("gapcer", "gbpcer", "gacer")


def species_tables(lines: Sequence[Line]) -> list[Table]:
    """The APCER of each species, for the detectors that met several species.

    One detector gets the layout of the Candy paper's Table 4. Several get a column each.
    """
    lines = [line for line in lines if line.task == "pad" and has_several_species([line.figures])]
    if not lines:
        return []
    labels = varying_labels(lines)
    criteria = {line.labels["criterion"] for line in lines}
    if labels in ([], ["criterion"]) and len(criteria) == len(lines):
        return [_species_of_one_detector([line.whole for line in lines], named=False)]
    return [_species_of_several_detectors(lines, labels or ["pipeline"])]


def pad_tables(entries: Sequence[Entry], *, compared: bool = False) -> list[Table]:
    """The detailed tables. If detectors are `compared`, the summary counts failures as the verdict does."""
    entries_by_run: dict[int, list[Entry]] = {}
    for entry in entries:
        entries_by_run.setdefault(id(entry.run), []).append(entry)

    tables = []
    if len(entries_by_run) > 1:  # a single run's species are already in `species_tables`
        has_failures = any(entry.failures.errors for entry in entries)
        tables.append(_summary(entries, counts_failures=compared and has_failures))
        for own in entries_by_run.values():
            if has_several_species([own[0].figures]):
                tables.append(_species_of_one_detector(own, named=True))

    several_species = has_several_species(row.figures for row in group_rows(entries))
    keys_by_title = {
        "Counts and intervals": _RATES,
        "All attacks pooled": ("apcer_pooled", "acer_pooled") if several_species else (),
        "Equal error rate, and presentations with no response": ("eer", "apnrr", "bpnrr"),
    }
    return tables + full_tables(entries, keys_by_title) + full_breakdown_tables(entries, _RATES)


def _attack_rates(figures: Figures) -> dict[str, Rate]:
    """By the name of its row, the APCER of all attacks, of each level, and of each species."""
    if level := only_level([figures]):
        rates = {f"All of {level} (pooled)": figures["apcer_pooled"]}
    else:
        rates = {"Worst species": figures["apcer"], "Overall (pooled)": figures["apcer_pooled"]}
    for name, rate in figures.get("levels", {}).items():
        rates[f"Level {name} (worst species)"] = rate
    return rates | figures["species"]


def _species_of_one_detector(entries: Sequence[Entry], *, named: bool) -> Table:
    """The Candy paper's Table 4: a row for each species, and three columns for each criterion."""
    rows = [[name] for name in _attack_rates(entries[0].figures)]
    columns = columns_named("attacks")
    for entry in entries:
        bpcer = entry.figures["bpcer"]
        columns += [(entry.result.criterion, key.upper()) for key in _RATES]
        for row, apcer in zip(rows, _attack_rates(entry.figures).values(), strict=True):
            row += [in_full(apcer), in_brief(bpcer), in_brief(half_total(apcer, bpcer))]

    start = f"{entries[0].run.name}: error" if named else "Error"
    title = f"{start} rates (%) by species on {entries[0].group}"
    if threshold_groups := distinct(entry.result.threshold_group for entry in entries):
        title += f", threshold from {' or '.join(threshold_groups)}"
    return Table(title, columns, rows)


def _species_of_several_detectors(lines: Sequence[Line], labels: Sequence[str]) -> Table:
    """A row for each species, and a column of APCER for each line. `labels` head the columns."""
    columns = columns_named("attacks")
    for line in lines:
        *shared, own = line.cells(labels)
        columns.append((", ".join(shared), own))

    rates_of_lines = [_attack_rates(line.figures) for line in lines]
    species = {name for line in lines for name in line.figures["species"]}
    names = distinct(name for rates in rates_of_lines for name in rates)
    names.sort(key=lambda name: name in species)  # the rows for several species come first
    rows = []
    for name in names:
        rows.append([name, *(in_brief(rates[name]) if name in rates else "-" for rates in rates_of_lines)])
    return Table(f"APCER (%) by species on {evaluated_groups(lines)}", columns, rows)


def _summary(entries: Sequence[Entry], *, counts_failures: bool) -> Table:
    """The dorsal-hand paper's Tables 1 and 2: a row for each run, with its training and test attacks."""
    keys = _GENERALISED_RATES if counts_failures else _RATES
    names_of_runs: dict[int, dict[str, str]] = {}
    cells: dict[tuple[int, str], list[str]] = {}  # by run and criterion
    for entry in entries:
        names = {
            "protocol": entry.run.protocol,
            "trained on": _species_names(entry, "train"),
            "tested on": _species_names(entry, entry.group),
            "pipeline": entry.run.pipeline,
            "unit": entry.result.unit,
        }
        names_of_runs.setdefault(id(entry.run), names)
        cells[id(entry.run), entry.result.criterion] = [in_brief(entry.figures[key]) for key in keys]

    all_names = list(names_of_runs.values())
    labels = varying(all_names, ("pipeline",))
    if "trained on" in labels or "tested on" in labels:  # one is not understood without the other
        labels = varying(all_names, ("trained on", "tested on", "pipeline"))
    criteria = distinct(entry.result.criterion for entry in entries)
    rows = []
    for run, names in names_of_runs.items():
        row = [names[label] for label in labels]
        for criterion in criteria:
            row += cells.get((run, criterion), ["-"] * len(keys))
        rows.append(row)

    columns = columns_named(*labels) + [(criterion, key.upper()) for criterion in criteria for key in keys]
    groups = " or ".join(distinct(entry.group for entry in entries))
    title = f"Error rates (%) on {groups}, for the worst species"
    if counts_failures:
        title += ", with no response counted as a rejection"
    return Table(title, columns, rows, len(labels))


def _species_names(entry: Entry, group: str) -> str:
    """The species of attack in a group, or their number if there are more than two."""
    names = list(entry.result.groups.get(group, {}).get("species", {}))
    if len(names) > 2:
        return f"{len(names)} species"
    return " ".join(names) or "-"
