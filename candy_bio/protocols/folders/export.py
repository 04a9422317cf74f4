"""Writing a protocol as a folder of lists in Bob's layout."""

from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_folder
from candy_bio.core.names import natural_order
from candy_bio.core.tables import spreadsheet_safe
from candy_bio.database import locations
from candy_bio.protocols.accounting import unused_files
from candy_bio.protocols.folders import layout
from candy_bio.protocols.folders.settings import FORMAT_VERSION, SETTINGS
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol, listed_pairs
from candy_bio.protocols.trials import MAX_LISTED


def export_protocol(
    protocol: VerificationProtocol | PadProtocol,
    folder: str | PathLike[str],
    description: dict[str, Any] | None = None,
) -> None:
    """Write a protocol as lists in Bob's layout, which give the same scores when they are run.

    Parameters
    ----------
    protocol : VerificationProtocol or PadProtocol
        What to write.
    folder : path
        A new or empty folder. It appears whole or not at all.
    description : dict, optional
        The keys by which the data was opened, to be saved beside the lists as a dataset.toml.
    """
    with atomic_folder(Path(folder)) as scratch:
        settings = _settings(protocol)
        if protocol.origin.simulation:
            settings["simulation"] = dict(protocol.origin.simulation)
        elif protocol.origin.folder:
            settings["data"] = "." if description else str(protocol.origin.folder)
        if description and protocol.origin.folder:
            place = {"anatomy": protocol.anatomy, "root": str(locations.files_root(protocol.origin.folder))}
            keys = {"format_version": locations.FORMAT_VERSION} | place | description
            _write_toml(keys, scratch / locations.DESCRIPTION)
        _write_toml(settings, scratch / SETTINGS)
        if isinstance(protocol, PadProtocol):
            _write_pad(protocol, scratch)
        else:
            _write_verification(protocol, scratch)
        if unused := unused_files(protocol):
            names = sorted(unused, key=natural_order)
            table = pd.DataFrame({"path": names, "reason": [unused[name] for name in names]})
            _write_csv(table, scratch / layout.UNUSED)


def _settings(protocol: VerificationProtocol | PadProtocol) -> dict[str, Any]:
    """Return the keys of protocol.toml, but for those that say where the data is."""
    settings: dict[str, Any] = {"format_version": FORMAT_VERSION, "anatomy": protocol.anatomy}
    settings |= {"pipeline": protocol.pipeline, "criteria": list(protocol.criteria)}
    if isinstance(protocol, PadProtocol) and protocol.levels:
        settings["levels"] = dict(protocol.levels)
    if once := [name for name, group in protocol.groups.items() if _is_each_pair_once(group)]:
        settings["each_pair_once"] = once
    if protocol.closed_set:
        settings["closed_set"] = True
    return settings


def _is_each_pair_once(group: Any) -> bool:
    """Say whether `each_pair_once` alone describes a group's trials."""
    return isinstance(group, Trials) and group.each_pair_once and not _needs_list(group)


def _needs_list(trials: Trials) -> bool:
    """Say whether the trials must be written out in for_matching.csv.

    Comparisons of an image with itself need no list, since they are found and left out again on reading.
    """
    left_out = 0 if trials.left_out is None else len(trials.left_out)
    return trials.pairs is not None or trials.partition is not None or left_out > trials.self_comparisons


def _write_verification(protocol: VerificationProtocol, folder: Path) -> None:
    """Write the lists of a verification protocol, and those of its detector if it has one."""
    for group, trials in protocol.groups.items():
        _write_samples(trials.references, folder / group / layout.REFERENCES, ["subject_id", "template_id"])
        _write_samples(trials.probes, folder / group / layout.PROBES, ["subject_id", "template_id"])
        if _needs_list(trials):
            if len(trials.plan) > MAX_LISTED:
                raise InputError(
                    f"{group} of {protocol.name} would list {len(trials.plan):,} trials, and a list holds at "
                    f"most {MAX_LISTED:,}; give fewer --impostors"
                )
            headers = {column: header for header, column in layout.PAIR_COLUMNS.items()}
            _write_csv(listed_pairs(trials).rename(columns=headers), folder / group / layout.PAIRS)
    if protocol.train is not None:
        _write_samples(protocol.train, folder / layout.TRAIN, ["subject_id"])
    if protocol.spare is not None:
        _write_samples(protocol.spare, folder / layout.SPARE, ["subject_id"])
    if protocol.pad is not None:
        _write_pad(protocol.pad, folder / layout.PAD_FOLDER)
        _write_toml(_settings(protocol.pad), folder / layout.PAD_FOLDER / SETTINGS)


def _write_pad(protocol: PadProtocol, folder: Path) -> None:
    """Write a list for each group of an attack detection protocol, and one of its spare attacks."""
    lists = {f"{group}.csv": rows for group, rows in protocol.groups.items()}
    if protocol.spare is not None:
        lists[layout.SPARE] = protocol.spare
    for name, rows in lists.items():
        rows = rows.assign(filename=rows["key"], subject=rows.get("subject_id", rows["person"]))
        rows = rows.drop(columns="subject_id", errors="ignore")
        _write_samples(rows, folder / name, ["filename", "subject", "attack_type"])


def _write_samples(rows: pd.DataFrame, path: Path, first: list[str]) -> None:
    """Write a catalogue under Bob's column names. `path` and the `first` columns come before the others."""
    rows = rows.drop(columns=["source", "pad_source"], errors="ignore")
    rows = rows.rename(columns={"species": "attack_type"})
    if "path" not in rows:
        rows = rows.rename(columns={"key": "path"})
    columns = list(dict.fromkeys(["path", *first, *rows.columns]))
    _write_csv(rows[columns], path)


def _write_csv(rows: pd.DataFrame, path: Path) -> None:
    """Write a table in which no cell can be run as a formula by a spreadsheet."""
    path.parent.mkdir(exist_ok=True)
    texts = {name: column.astype(str).astype("category") for name, column in rows.items()}
    safe = {name: column.cat.rename_categories(spreadsheet_safe) for name, column in texts.items()}
    pd.DataFrame(safe).to_csv(path, index=False, lineterminator="\n", errors="backslashreplace")


def _write_toml(keys: dict[str, Any], path: Path) -> None:
    path.write_text(tomli_w.dumps(keys), encoding="utf-8")
