"""The tables of verification runs."""

from collections.abc import Sequence

from candy_bio.core.tables.formats import Table
from candy_bio.metrics.rates import combine
from candy_bio.reports.lines import Entry
from candy_bio.reports.tables.grids import (
    GridRow,
    across,
    breakdowns,
    details,
    entry_labels,
    group_rows,
    in_brief,
    varying,
)

_ERRORS = ("fmr", "fnmr", "hter")
_GENERALISED = ("gfar", "gfrr", "ghter")


def _summary(entries: Sequence[Entry], keys: Sequence[str]) -> Table:
    """The Candy paper's Table 3: a line for each run, and FMR, FNMR and HTER for each unit and group."""
    lines: dict[tuple[int, str], tuple[dict[str, str], dict[str, list[str]]]] = {}
    named = len({entry.result.unit for entry in entries}) > 1
    for entry in entries:
        run, result = entry
        _, cells = lines.setdefault((id(run), result.criterion), (entry_labels(entry) | {"unit": ""}, {}))
        for group, figures in result.groups.items():
            cells[f"{result.unit}, {group}" if named else group] = [in_brief(figures[key]) for key in keys]
    always = ("protocol",) if entries[0].run.protocol else ()
    labels = varying([names for names, _ in lines.values()], always)
    spans = list(dict.fromkeys(span for _, cells in lines.values() for span in cells))
    rows = [
        [*(names[name] for name in labels), *(cell for span in spans for cell in cells.get(span, ["-"] * 3))]
        for names, cells in lines.values()
    ]
    columns = [("", name) for name in labels] + [(span, key.upper()) for span in spans for key in keys]
    result = entries[0].result
    origin = f" from {result.threshold_group}" if result.threshold_group else ""
    title = f"Error rates (%), threshold{origin}" + (
        "" if "criterion" in labels else f" at {result.criterion}"
    )
    title += "" if keys == _ERRORS else ", with failures counted as rejections"
    return Table(title, columns, rows, len(labels))


def _attacks(rows: Sequence[GridRow]) -> list[Table]:
    lines = []
    for labels, figures in rows:
        guarded = figures.get("with_pad")
        for name, iapar in figures.get("species", {}).items():
            cells = {"iapar": iapar, "riapar": combine([iapar, figures["frr"]], [1, 1])}
            lines.append(
                GridRow(
                    {**labels, "species": name},
                    cells | ({"iapar_with_pad": guarded["species"][name]} if guarded else {}),
                )
            )
    if len({line.labels["species"] for line in lines}) < 2:
        return []
    keys = list(dict.fromkeys(key for line in lines for key in line.figures))
    return [across("Attacks accepted, by species", lines, keys, ("group", "species"))]


def _with_pad(entries: Sequence[Entry]) -> list[Table]:
    guarded = [entry for entry in entries if entry.result.pad_threshold is not None]
    if not guarded:
        return []
    rows = [
        GridRow({**labels, "system": system}, part)
        for labels, figures in group_rows(guarded)
        for system, part in (("matcher alone", figures), ("with PAD", figures["with_pad"]))
    ]
    thresholds = ", ".join(dict.fromkeys(repr(entry.result.pad_threshold) for entry in guarded))
    title = f"Matcher and PAD together: both must accept (PAD score >= {thresholds})"
    return [across(title, rows, ("far", "frr", "iapar", "riapar"))]


def _identification(rows: Sequence[GridRow]) -> list[Table]:
    searches = [
        GridRow(labels, figures["identification"]) for labels, figures in rows if "identification" in figures
    ]
    if not searches:
        return []
    title = f"Identification within rank {searches[0].figures['rank']}"
    return [across(title, searches, ("gallery", "identification_rate", "misses", "fnir", "fpir"))]


def verification_tables(entries: Sequence[Entry], *, compared: bool = False) -> list[Table]:
    """Where systems are `compared`, the first table counts their failures, as the verdict does."""
    rows = group_rows(entries)
    failed = any(any(row.figures["unscored"].values()) for row in rows)
    attacked = any("iapar" in row.figures for row in rows)
    sets: dict[str, Sequence[str]] = {
        "Counts and intervals": _ERRORS,
        "Equal error rate, and failures": ("eer", "fte", "fta"),
        "With failures counted as rejections": ("far", "frr", "gfar", "gfrr") if failed else (),
        "Under attack": ("iapar", "riapar") if attacked else (),
        "Matcher and PAD in tandem": ("tandem_eer",)
        if any("tandem_eer" in row.figures for row in rows)
        else (),
    }
    if len(entries) == 1 and not entries[0].run.protocol:  # a score file, of which little else is said
        sets["Separation"] = ("auc", "d_prime", "cllr", "min_cllr")
    return [
        *(
            [_summary(entries, _GENERALISED if compared and failed else _ERRORS)]
            if len(entries) > 1 or entries[0].run.protocol
            else []
        ),
        *details(entries, sets),
        *_attacks(rows),
        *_with_pad(entries),
        *breakdowns(entries, ("fmr", "fnmr", "fta", *(["iapar"] if attacked else []))),
        *_identification(rows),
    ]
