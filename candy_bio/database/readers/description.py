"""Reading a dataset.toml, and making the catalogue of the files that it describes.

A frame's fields come from four places, and a later one overrules an earlier one: the key `fields`, the file's
path, the frame's entry in `frames`, and what `values` says that a word means. The people file adds more.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr

from candy_bio.core.anatomies import Anatomy, checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.labels import spelling_key
from candy_bio.core.names import first_few
from candy_bio.core.tables import read_table
from candy_bio.core.toml_files import read_toml, validated
from candy_bio.database.locations import FORMAT_VERSION, PUBLIC, FileFinder
from candy_bio.database.readers import images, patterns
from candy_bio.database.readers.images import HDF5_SUFFIXES
from candy_bio.database.readers.patterns import ROLES, USUAL_WORDS
from candy_bio.database.readers.tree import (
    LIGHT_COLUMNS,
    FrameRow,
    spelt_alike,
    to_catalogue,
    with_suffix,
)

MAX_FRAMES = 5_000_000
_NAMING_FIELDS = ["person", "hand", "finger", "species", "camera"]


def _checked_fields(fields: dict[str, Any]) -> FrameRow:
    """Return a TOML table of fields as catalogue columns. Raises ValueError for a value of the wrong kind."""
    checked: FrameRow = {}
    for name, value in fields.items():
        if name == "light":
            checked |= dict(zip(LIGHT_COLUMNS, _unit_direction(value), strict=True))
        elif isinstance(value, list | dict):
            raise ValueError(f"{name} must be one word or number")
        else:
            checked[patterns.field_name(name)] = str(value)
    return checked


def _unit_direction(value: Any) -> list[float]:
    """Return a light's direction with a length of 1."""
    is_numbers = isinstance(value, list) and all(isinstance(part, int | float) for part in value)
    if not (is_numbers and len(value) == 3 and 0 < math.hypot(*value) < math.inf):
        raise ValueError("light must be a direction such as [0.5, 0, 0.87]")
    length = math.hypot(*value)
    if math.isclose(length, 1):
        length = 1  # dividing would change the last digits, and with them the frames' fingerprints
    return [part / length for part in value]


def _checked_frame(fields: dict[str, Any]) -> FrameRow:
    """Return the fields of one entry of `frames`, which must say where the frame is in its HDF5 file."""
    if "dataset" not in fields or not str(fields.get("index", 0)).isdecimal():
        raise ValueError('a frame needs dataset = "its name in the file", and perhaps an index from 0')
    return _checked_fields(fields)


def _as_list(value: Any) -> Any:
    """Let one piece of text stand for a list of one."""
    return [value] if isinstance(value, str) else value


def _checked_anatomy(value: str | None) -> Anatomy | None:
    """Refuse an anatomy that is not known."""
    return None if value is None else checked_anatomy(value, "it")


class Description(BaseModel):
    """The keys of a dataset.toml. docs/reference/formats.md gives their meanings."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    format_version: int = FORMAT_VERSION
    name: str = ""
    citation: str = ""
    anatomy: Annotated[Anatomy | None, AfterValidator(_checked_anatomy)] = None
    root: str = "."
    simulated: bool = False
    published: Literal["candy", "dorsal"] | None = None
    pattern: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1, max_length=64)]
    ignore: Annotated[list[str], BeforeValidator(_as_list)] = []
    prefer: Annotated[list[str], BeforeValidator(_as_list)] = []
    annotation: str = ""
    people: str = ""
    fields: Annotated[dict[str, Any], AfterValidator(_checked_fields)] = {}
    frames: list[Annotated[dict[str, Any], AfterValidator(_checked_frame)]] = []
    values: dict[str, dict[str, Any]] = {}
    expected: dict[Literal["files", "people"], int] = {}
    _file: Path | None = PrivateAttr(None)


def read_description(path: Path) -> Description:
    """Read and check a dataset.toml."""
    description = validated(Description, read_toml(path, FORMAT_VERSION), path)
    description._file = path
    return description


def described_catalogue(
    description: Description, root: Path, files: list[str]
) -> tuple[pd.DataFrame, list[str]] | None:
    """Return a row for each frame of the files that match, and notes for the user. None if none does."""
    candidates = with_suffix(files, HDF5_SUFFIXES if description.frames else images.SUFFIXES)
    folder, matches = patterns.match_files(description.pattern, candidates, description.ignore)
    if not matches:
        return None
    matches = _in_preferred_format(matches, description.prefer)
    if len(matches) * len(description.frames) > MAX_FRAMES:
        raise InputError(f"{root} would hold more than the limit of {MAX_FRAMES:,} frames")
    meanings, finder = _meanings(description), FileFinder(root)
    rows = []
    for file, fields in matches.items():
        for row in _frames(description, finder, folder, file, fields):
            rows.append(_interpreted(description.fields | fields | row, meanings))
    catalogue = to_catalogue(rows)
    for name in catalogue.columns.intersection(_NAMING_FIELDS):
        catalogue[name] = spelt_alike(catalogue[name])
    people = _people_file(description, finder, folder) if description.people else None
    if people is None:
        return catalogue, []
    catalogue, notes = _with_people(catalogue, people)
    is_public = description._file in PUBLIC.values()  # its people file is known, and not the user's own
    return catalogue, [] if is_public else notes


def _in_preferred_format(matches: dict[str, dict[str, str]], endings: list[str]) -> dict[str, dict[str, str]]:
    """Among files with the same fields, keep only those whose ending comes first in `endings`."""
    if not endings:
        return matches
    order = [ending.lower().lstrip(".") for ending in endings]

    def rank(file: str) -> int:
        ending = file.rpartition(".")[2].lower()
        return order.index(ending) if ending in order else len(order)

    files_of_picture = defaultdict(list)
    for file, fields in matches.items():
        picture = frozenset((name, spelling_key(value)) for name, value in fields.items())
        files_of_picture[picture].append(file)
    kept: dict[str, dict[str, str]] = {}
    for files in files_of_picture.values():
        best = min(map(rank, files))
        kept |= {file: matches[file] for file in files if rank(file) == best}
    return kept


def _people_file(description: Description, finder: FileFinder, folder: str) -> Path | None:
    """Return the path of the people file, which is beside dataset.toml or else with the images.

    A public dataset's may be missing, and the result is then None. Any other missing file is refused.
    """
    public = description._file in PUBLIC.values()
    places = [(finder, folder), (finder, "")]
    if description._file and not public:
        places.insert(0, (FileFinder(description._file.parent.resolve()), ""))
    tried = [place.find(prefix + description.people) for place, prefix in places]
    if found := [table for table in tried if table.exists]:
        return Path(found[0].path)
    if public:
        return None
    paths = " or ".join(dict.fromkeys(table.path for table in tried))
    raise InputError(
        f'people = "{description.people}", but there is no {paths}; put the file there, or remove that key'
    )


def _frames(
    description: Description, finder: FileFinder, folder: str, file: str, fields: dict[str, str]
) -> Iterator[FrameRow]:
    """Yield the key and the source of each frame of one file. `folder` is where the patterns fit."""
    path = f"{finder.root}/{file}"
    if description.frames:
        from candy_bio.database.readers.hdf5 import Hdf5Frame

        for frame in description.frames:
            name = patterns.fill(frame["dataset"], fields).strip("/")
            index = int(frame["index"]) if "index" in frame else None
            labels = {field: value for field, value in frame.items() if field not in ("dataset", "index")}
            key = f"{file}#{name}" if index is None else f"{file}#{name}/{index}"
            yield labels | {"key": key, "source": Hdf5Frame(path, name, index)}
    elif description.annotation:
        stem = file.removeprefix(folder).rpartition(".")[0]
        outline = finder.find(folder + patterns.fill(description.annotation, fields | {"path_name": stem}))
        yield {"key": file, "source": images.ImageFile(path, outline.path), "annotation": outline.name}
    else:
        yield {"key": file, "source": images.ImageFile(path)}


def _meanings(description: Description) -> dict[str, dict[str, FrameRow]]:
    """Return, for each field, the fields and values that each of the user's words stands for."""
    meanings: dict[str, dict[str, FrameRow]] = {}
    for written, words in description.values.items():
        name = patterns.field_name(written)
        for word, meaning in words.items():
            try:
                fields = _checked_fields(meaning if isinstance(meaning, dict) else {name: meaning})
            except ValueError as error:
                raise InputError(f"dataset.toml, values.{written}.{word}: {error}") from None
            meanings.setdefault(name, {})[spelling_key(word)] = fields
    # A field of the user's own comes first, since its words may stand for their words for a hand or species.
    return dict(sorted(meanings.items(), key=lambda item: item[0] in USUAL_WORDS))


def _interpreted(row: FrameRow, meanings: dict[str, dict[str, FrameRow]]) -> FrameRow:
    """Return a row with each word replaced by its meaning. Refuse a row with no person or an unknown role."""
    for name, words in meanings.items():
        if name in row:
            row |= words.get(spelling_key(row[name]), {})
    for name, usual_words in USUAL_WORDS.items():  # last, since a user's word may stand for one, such as "L"
        if name in row:
            row[name] = usual_words.get(spelling_key(row[name]), row[name])
    if not row.get("person"):
        raise InputError(f"the pattern does not say whose {row['key']} is; give it a {{person}} field")
    if row.get("role", "vein") not in ROLES:
        raise InputError(f'{row["key"]} has role "{row["role"]}"; a role is one of {", ".join(ROLES)}')
    if "finger" in row:
        row["finger"] = row["finger"].lower()
    return row


def _with_people(catalogue: pd.DataFrame, path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Return the catalogue with the columns of the people file, and notes on what does not fit."""
    table = read_table(path, ["person|id"]).to_pandas()
    listed = table.pop("person" if "person" in table else "id")
    table.index = pd.Index(listed.map(spelling_key))  # a spreadsheet drops the zeros of 004
    if table.index.has_duplicates:
        raise InputError(
            f"{path} has more than one row for person {listed[table.index.duplicated()].iloc[0]}"
        )
    people = catalogue["person"].map(spelling_key)
    is_listed = people.isin(table.index)
    if not is_listed.any():
        raise InputError(
            f"{path} names none of the data's people: it has {first_few(listed, 3)}, "
            f"and the paths have {first_few(catalogue['person'].unique(), 3)}"
        )
    columns = {patterns.field_name(name): people.map(column).fillna("") for name, column in table.items()}
    added = {name: column for name, column in columns.items() if name not in catalogue}

    notes = []
    if not is_listed.all():
        unlisted = catalogue["person"][~is_listed].unique()
        notes.append(f"{path.name} has no row for {first_few(unlisted, 3)}, so their fields are empty.")
    if without_files := listed[~table.index.isin(people)].tolist():
        notes.append(f"{path.name} has a row for {first_few(without_files, 3)}, of whom there is no file.")
    if overruled := [name for name in columns if name not in added]:
        notes.append(
            f"These columns of {path.name} are not used, since the paths or dataset.toml give the same "
            f"fields: {', '.join(overruled)}. Rename a column to keep it."
        )
    return catalogue.assign(**added), notes
