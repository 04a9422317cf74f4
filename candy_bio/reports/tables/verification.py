"""The detailed tables of verification, with those of attacks on a matcher and of identification."""

from collections.abc import Sequence

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.rates import combine
from candy_bio.reports.lines import Entry, distinct, varying
from candy_bio.reports.tables.cells import in_brief
from candy_bio.reports.tables.grids import (
    GridRow,
    columns_named,
    figures_across,
    full_breakdown_tables,
    full_tables,
    group_rows,
)
from candy_bio.reports.thresholds import short_pad_rules

_RATES = ("fmr", "fnmr", "hter")
_GENERALISED_RATES = ("gfar", "gfrr", "ghter")


def verification_tables(entries: Sequence[Entry], *, compared: bool = False) -> list[Table]:
    """The detailed tables. If matchers are `compared`, the summary counts failures as the verdict does."""
    rows = group_rows(entries)
    has_failures = any(any(row.figures["unscored"].values()) for row in rows)
    has_attacks = any("iapar" in row.figures for row in rows)
    is_one_score_file = len(entries) == 1 and not entries[0].run.protocol

    keys_by_title: dict[str, Sequence[str]] = {
        "Counts and intervals": _RATES,
        "Equal error rate, and failures": ("eer", "fte", "fta"),
    }
    if has_failures:
        keys_by_title["With failures counted as rejections"] = ("far", "frr", "gfar", "gfrr")
    if has_attacks:
        keys_by_title["Under attack"] = ("iapar", "riapar")
    if any("tandem_eer" in row.figures for row in rows):
        keys_by_title["Matcher and PAD in tandem"] = ("tandem_eer",)
    if is_one_score_file:
        keys_by_title["Separation"] = ("auc", "d_prime", "cllr", "min_cllr")
    breakdown_keys = ["fmr", "fnmr", "fta", "iapar"] if has_attacks else ["fmr", "fnmr", "fta"]

    tables = [] if is_one_score_file else [_summary(entries, counts_failures=compared and has_failures)]
    tables += full_tables(entries, keys_by_title)
    tables += _attack_tables(rows)
    tables += _tables_with_pad(entries)
    tables += full_breakdown_tables(entries, breakdown_keys)
    tables += _identification_tables(rows)
    return tables


def _summary(entries: Sequence[Entry], *, counts_failures: bool) -> Table:
    """The Candy paper's Table 3: a row for each run and criterion, and columns for each unit and group."""
    keys = _GENERALISED_RATES if counts_failures else _RATES
    has_several_units = len({entry.result.unit for entry in entries}) > 1
    names_of_rows: dict[tuple[int, str], dict[str, str]] = {}
    cells: dict[tuple[tuple[int, str], str], list[str]] = {}  # by row and shared heading
    for entry in entries:
        row_key = (id(entry.run), entry.result.criterion)
        names_of_rows.setdefault(row_key, entry.labels | {"unit": ""})  # units go across, and not down
        for group, figures in entry.result.groups.items():
            heading = f"{entry.result.unit}, {group}" if has_several_units else group
            cells[row_key, heading] = [in_brief(figures[key]) for key in keys]

    first = entries[0]
    labels = varying(list(names_of_rows.values()), ("protocol",) if first.run.protocol else ())
    headings = distinct(heading for _, heading in cells)
    rows = []
    for row_key, names in names_of_rows.items():
        row = [names[label] for label in labels]
        for heading in headings:
            row += cells.get((row_key, heading), ["-"] * len(keys))
        rows.append(row)
    columns = columns_named(*labels) + [(heading, key.upper()) for heading in headings for key in keys]

    title = "Error rates (%), threshold"
    title += f" from {first.result.threshold_group}" if first.result.threshold_group else " as given"
    if "criterion" not in labels and first.result.threshold_group:
        title += f" at {first.result.criterion}"
    if counts_failures:
        title += ", with failures counted as rejections"
    return Table(title, columns, rows, len(labels))


def _attack_tables(rows: Sequence[GridRow]) -> list[Table]:
    """How often the matcher accepts each species of attack, if there are several."""
    species_rows = []
    for labels, figures in rows:
        for species, iapar in figures.get("species", {}).items():
            rates = {"iapar": iapar, "riapar": combine([iapar, figures["frr"]], [1, 1])}
            if with_pad := figures.get("with_pad"):
                rates["iapar_with_pad"] = with_pad["species"][species]
            species_rows.append(GridRow({**labels, "species": species}, rates))
    if len({row.labels["species"] for row in species_rows}) < 2:
        return []
    keys = distinct(key for row in species_rows for key in row.figures)
    return [figures_across("Attacks accepted, by species", species_rows, keys, ("group", "species"))]


def _tables_with_pad(entries: Sequence[Entry]) -> list[Table]:
    """The matcher's rates alone and behind its detector, if it has one."""
    entries = [entry for entry in entries if entry.result.pad_threshold is not None]
    if not entries:
        return []
    rows = []
    for labels, figures in group_rows(entries):
        rows.append(GridRow({**labels, "system": "matcher alone"}, figures))
        rows.append(GridRow({**labels, "system": "with PAD"}, figures["with_pad"]))
    title = f"Matcher and PAD together: both must accept ({', '.join(short_pad_rules(entries))})"
    return [figures_across(title, rows, ("far", "frr", "iapar", "riapar"))]


def _identification_tables(rows: Sequence[GridRow]) -> list[Table]:
    """The rates of identification, if they were asked for."""
    rows = [
        GridRow(row.labels, row.figures["identification"]) for row in rows if "identification" in row.figures
    ]
    if not rows:
        return []
    title = f"Identification within rank {rows[0].figures['rank']}"
    return [figures_across(title, rows, ("gallery", "identification_rate", "misses", "fnir", "fpir"))]
