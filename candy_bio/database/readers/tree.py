"""Listing a data folder, making a catalogue of its frames, and choosing rows of a catalogue."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.labels import spelling_key
from candy_bio.core.names import first_few, natural_order

NUMBER_COLUMNS = ("visit", "capture", "shot", "wavelength")
LIGHT_COLUMNS = ["light_x", "light_y", "light_z"]
MAX_FILES = 2_000_000
_SYSTEM_FILES = {
    "__macosx",
    "thumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
    "lost+found",
}
_NOT_UTF8 = re.compile("[\udc80-\udcff]")

FrameRow = dict[str, Any]
"""One row of a catalogue."""


def spelt_alike(names: pd.Series) -> pd.Series:
    """Return the names with one spelling for each, such as 007 for both 7 and 007, or ann for Ann and ann.

    Taken as two people, they could be put in two groups. The longest spelling is the one that is kept.
    """
    shortest_first = sorted(names.unique(), key=lambda name: (len(name.strip()), name))
    longest = {spelling_key(name): name.strip() for name in shortest_first}
    return names.map({name: longest[spelling_key(name)] for name in shortest_first})


def people_of(catalogue: pd.DataFrame) -> list[str]:
    """Return the people of a catalogue, in the natural order of their names."""
    return sorted(catalogue["person"].unique(), key=natural_order)


def data_folder(folder: str | os.PathLike[str]) -> Path:
    """Return the absolute path of a folder, or refuse one that does not exist."""
    path = Path(folder).expanduser().resolve()
    if not path.is_dir():
        raise InputError(f"data folder {folder} {'is not a folder' if path.exists() else 'does not exist'}")
    return path


def list_files(root: Path) -> list[str]:
    """Return every file under a folder, as a relative path with slashes.

    Hidden files and the operating system's own are left out. Links are followed, unless they lead into a
    loop.
    """
    files: list[str] = []

    def visit(folder: str, prefix: str, above: tuple[str, ...]) -> None:
        with os.scandir(folder) as entries:
            listed = sorted(entries, key=lambda entry: natural_order(entry.name))
        for entry in listed:
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_FILES:
                continue
            if not entry.is_dir():
                files.append(prefix + entry.name)
                continue
            real = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            is_loop = any(f"{parent}{os.sep}".startswith(f"{real}{os.sep}") for parent in above)
            if not is_loop:
                visit(real, f"{prefix}{entry.name}/", (*above, real))
        if len(files) > MAX_FILES:
            raise InputError(
                f"{root} holds more than the limit of {MAX_FILES:,} files; is it the data folder?"
            )

    visit(str(root), "", (str(root),))
    return files


def with_suffix(files: Iterable[str], suffixes: tuple[str, ...]) -> list[str]:
    """Return the files that have one of these endings. Refuse a name that could not be written in a list."""
    found = [name for name in files if name.lower().endswith(suffixes)]
    if garbled := next(filter(_NOT_UTF8.search, found), None):
        raise InputError(f"the name of {garbled!a} is not UTF-8; rename that file or folder")
    return found


def to_catalogue(rows: list[FrameRow]) -> pd.DataFrame:
    """Return the rows as a table. A missing field becomes "", or 0 if a number, or NaN if a light."""
    table = pd.DataFrame(rows)
    for name in table.columns.difference(["source", *LIGHT_COLUMNS]):
        if name in NUMBER_COLUMNS:
            texts = table[name].fillna(0).astype(str).str.removesuffix(".0")
            if not (whole := texts.str.fullmatch("[0-9]{1,18}")).all():
                row = whole.idxmin()
                raise InputError(
                    f'{table["key"][row]} has {name} "{texts[row]}", which must be a whole number'
                )
            table[name] = texts.astype("int64")
        else:
            table[name] = table[name].fillna("").astype(str)
    return table[["key", "source", *table.columns.drop(["key", "source"])]]


def with_defaults(rows: pd.DataFrame, **defaults: object) -> pd.DataFrame:
    """Return the table with these values for the columns that it lacks."""
    return rows.assign(**{name: value for name, value in defaults.items() if name not in rows})


def select(rows: pd.DataFrame, wanted: Mapping[str, object], where: str) -> pd.DataFrame:
    """Return the rows whose fields have the wanted values, in any spelling. A list means any one of them.

    A field or a value that no row has is refused, with `where` at the start of the message.
    """
    kept = rows
    for name, values in wanted.items():
        if name not in rows:
            fields = first_few(rows.columns.drop(["key", "source"]), 20)
            raise InputError(f"{where}: there is no field {name}, only {fields}")
        present = kept[name].unique().tolist()
        chosen = []
        for value in listed(values):
            spellings = [one for one in present if spelling_key(str(one)) == spelling_key(str(value))]
            if not spellings:
                raise InputError(
                    f'{where}: no sample has {name} "{value}"; there is {first_few(map(repr, present))}'
                )
            chosen += spellings
        kept = kept[kept[name].isin(chosen)]
    return kept


def listed(values: Any) -> list[Any]:
    """Return one value or several as a list."""
    return list(values) if pd.api.types.is_list_like(values) else [values]
