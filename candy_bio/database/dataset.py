"""`Dataset`, which is a catalogue with its origin, and the ways to get one from whatever a user gives.

A folder is read by its dataset.toml, or by keys that the caller gives in place of one. With neither, it must
hold captures, which describe themselves, or be laid out as one of the public datasets is.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

import pandas as pd

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.toml_files import validated
from candy_bio.database import locations
from candy_bio.database.own_sources import with_sources
from candy_bio.database.readers.converting import UNREAD_SUFFIXES, how_to_convert
from candy_bio.database.readers.images import HDF5_SUFFIXES, SUFFIXES
from candy_bio.database.readers.patterns import compile_pattern, field_name
from candy_bio.database.readers.tree import (
    NUMBER_COLUMNS,
    data_folder,
    list_files,
    people_of,
    to_catalogue,
    with_suffix,
)

if TYPE_CHECKING:
    import xarray as xr

    from candy_bio.database.readers.description import Description

Data: TypeAlias = Union[str, PathLike[str], "Dataset", pd.DataFrame, "xr.Dataset"]
"""A folder, a dataset, a catalogue, a sampleset or its .nc file."""
_KEYS_THAT_CHANGE_SAMPLES = ("ignore", "prefer", "fields", "values", "frames", "annotation", "people")


@dataclass(frozen=True)
class Origin:
    """Where samples come from.

    Parameters
    ----------
    description : str
        For the run's header: the dataset's name and folder, or the simulator's size and seed.
    simulated : bool
        Whether any sample is simulated. Every result then says so.
    published : {"candy", "dorsal"}, optional
        Set when this is that paper's real dataset, so that its figures may be printed beside a run's.
    folder : Path, optional
        The data folder.
    simulation : mapping, optional
        `dataset`, `part`, `subjects` and `seed`, when the samples are rendered as they are needed.
    """

    description: str
    simulated: bool = False
    published: str | None = None
    folder: Path | None = None
    simulation: Mapping[str, Any] | None = None


@dataclass(eq=False)
class Dataset:
    """Frames with their metadata, as `open_dataset`, `Candy` and `Dorsal` give them. It holds no pixels.

    Parameters
    ----------
    catalogue : pandas.DataFrame
        A row per frame: `key`, `person`, a `source` whose `load()` gives the pixels, and other fields.
    origin : Origin
        Where the frames come from.
    anatomy : str, optional
        What they show, such as "finger".
    description : Description, optional
        The keys of the dataset.toml by which the folder was read.
    unmatched : sequence of str
        Images, HDF5 files, videos, arrays and archives in the folder that are not part of the dataset.
    set_aside : mapping of str to pandas.DataFrame
        The frames that were found and are not in `catalogue`, under the reason for each.
    notes : sequence of str
        What the user should be told of the data, such as people whom the people file lacks.
    """

    catalogue: pd.DataFrame
    origin: Origin
    anatomy: Anatomy | None = None
    description: "Description | None" = None
    unmatched: Sequence[str] = ()
    set_aside: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def samples(self) -> "xr.Dataset":
        """Return the lazy sampleset: metadata along `sample`, and pixels in the dask array `image`."""
        from candy_bio.database.samplesets.building import Contents, to_sampleset

        return to_sampleset(
            Contents(self.catalogue, self.origin.description, self.origin.simulated, self.anatomy)
        )

    def first_people(self, count: int) -> "Dataset":
        """Return the dataset of the first `count` people, in the order of their names."""
        people = people_of(self.catalogue)
        if not 0 < count <= len(people):
            raise InputError(f"--subjects is {count}, but {self.origin.description} has {len(people)} people")
        if count == len(people):
            return self
        origin = replace(
            self.origin, description=f"{self.origin.description}, first {count} people", published=None
        )
        is_kept = self.catalogue["person"].isin(people[:count])
        kept = self.catalogue[is_kept].reset_index(drop=True)
        set_aside = {**self.set_aside, f"of people after the first {count}": self.catalogue[~is_kept]}
        return Dataset(kept, origin, self.anatomy, self.description, self.unmatched, set_aside, self.notes)

    def __repr__(self) -> str:
        return f"<{self.origin.description}: {len(self.catalogue):,} frames>"


def open_dataset(
    folder: str | PathLike[str] | None = None, *, name: str | None = None, **keys: Any
) -> Dataset:
    """Open a folder that has a dataset.toml, or holds captures, or is laid out as a public dataset is.

    Parameters
    ----------
    folder : path, optional
        The data folder. For a public dataset it may be configured instead.
    name : str, optional
        The public dataset that the folder holds, such as "utfvp".
    **keys
        The keys of a dataset.toml, which describe any other folder, as in
        ``pattern="{person}/{finger}_{shot}.bmp", anatomy="finger"``.

    Returns
    -------
    Dataset
        No pixels have been read.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     Path(folder, "ann_L_1.png").touch()
    ...     dataset = open_dataset(folder, pattern="{person}_{hand}_{capture}.png")
    >>> dataset.catalogue[["person", "hand", "capture"]].to_dict("records")
    [{'person': 'ann', 'hand': 'left', 'capture': 1}]
    """
    folder = data_folder(_configured_folder(name) if folder is None else folder)
    root = locations.files_root(folder)
    files = list_files(root)
    dataset = find_dataset(folder, root, files, chosen_description(folder, name, keys))
    if dataset is None:
        raise InputError(
            f"{folder} has no {locations.DESCRIPTION}, no captures and no public dataset's layout; "
            f"`candy-bio database check {folder}` shows what it holds"
        )
    own_keys = locations.description_keys(folder) if keys else {}
    if overruled := [key for key in _KEYS_THAT_CHANGE_SAMPLES if key in own_keys and key not in keys]:
        note = f"A pattern was given, so these keys of dataset.toml are not used: {', '.join(overruled)}."
        dataset.notes = [*dataset.notes, note]
    return dataset


def _public_name(name: str) -> str:
    """Return a public dataset's name in lower case, or refuse an unknown one."""
    if name.lower() not in locations.PUBLIC:
        raise InputError(f'dataset "{name}" is not one of {", ".join(locations.PUBLIC)}')
    return name.lower()


def _configured_folder(name: str | None) -> Path:
    """Return the folder that the user has set for a public dataset, or say how to set one."""
    if name is None:
        raise InputError("give a dataset's folder, or the name of a public dataset")
    if folder := locations.configured_folder(_public_name(name)):
        return folder
    raise InputError(
        f"where is {name}? Give --data DIR, set {locations.variable(name)}, "
        f'or put {name} = "DIR" under [datasets] in {locations.config_file()}'
    )


def chosen_description(folder: Path, name: str | None, keys: dict[str, Any]) -> "Description | None":
    """Return a folder's description: the `keys`, else the public dataset's, else its own dataset.toml."""
    path = locations.PUBLIC[_public_name(name)] if name else folder / locations.DESCRIPTION
    if not keys and not path.exists():
        return None
    from candy_bio.database.readers.description import Description, read_description

    # A key that is misspelt is a better thing to report, and `read_description` does that.
    other_keys = Description.model_fields.keys() - {"pattern"}
    if not keys and not name and locations.description_keys(folder).keys() <= other_keys:
        raise InputError(f"{path} has no pattern that says what the paths mean; add one, or give --pattern")
    return validated(Description, keys, "the dataset's description") if keys else read_description(path)


def find_dataset(
    folder: Path, root: Path, files: list[str], description: "Description | None"
) -> Dataset | None:
    """Return the dataset that the `files` in `root` make up. `folder` is the one that the user named.

    The result is None if there is no description and the files follow no known layout.
    """
    dataset = _of_captures(folder, root, files) if description is None else None
    if dataset is None:
        description = description or _public_layout_of(files)
        if description is None:
            return None
        dataset = _of_description(folder, root, files, description)
    used = {source.path for source in dataset.catalogue["source"]}
    unread = [file for file in files if file.lower().endswith(UNREAD_SUFFIXES)]
    candidates = with_suffix(files, SUFFIXES + HDF5_SUFFIXES) + unread
    dataset.unmatched = [file for file in candidates if f"{root}/{file}" not in used]
    return dataset


def _of_captures(folder: Path, root: Path, files: list[str]) -> Dataset | None:
    """Return the dataset of the captures among the files, or None if there are none."""
    hdf5_files = with_suffix(files, HDF5_SUFFIXES)
    if not hdf5_files:
        return None
    from candy_bio.database.captures.folder import capture_rows

    found = capture_rows(root, hdf5_files)
    if found is None or not found.rows:
        return None
    kind = "simulated captures" if found.simulated else "captures"
    origin = Origin(f"{kind} in {root}", found.simulated, folder=folder)
    return Dataset(to_catalogue(found.rows), origin, found.anatomy)


def _public_layout_of(files: list[str]) -> "Description | None":
    """Return the description of the public dataset whose layout the files follow, if any.

    A third of the images is enough, since a release may also hold crops and masks of each image.
    """
    from candy_bio.database.readers.description import read_description

    images = with_suffix(files, SUFFIXES)
    sample = images[:: len(images) // 200 + 1]
    for description in map(read_description, locations.PUBLIC.values()):
        patterns = [compile_pattern(f"**/{pattern}") for pattern in description.pattern]
        matching = [file for file in sample if any(pattern.fullmatch(file) for pattern in patterns)]
        if len(matching) > len(sample) / 3:
            return description
    return None


def _of_description(folder: Path, root: Path, files: list[str], description: "Description") -> Dataset:
    """Return the dataset of the files that fit a description. If none fits, say why."""
    from candy_bio.database.readers.description import described_catalogue

    described = described_catalogue(description, root, files)
    if described is None:
        if example := _unread_example(description, files):
            raise InputError(how_to_convert(root, example))
        raise InputError(
            f"nothing in {root} matches {' or '.join(description.pattern)}; "
            f"{_why_nothing_matches(description, files)}. See `candy-bio database check {root}`"
        )
    catalogue, notes = described
    paths = {source.path for source in catalogue["source"]}
    simulated = description.simulated or locations.any_simulated(paths)
    header = f"{'simulated ' if simulated else ''}{description.name or 'images'} in {root}"
    expected = description.expected.get("files", len(paths))
    if expected != len(paths):
        header += f" ({len(paths):,} files, not the expected {expected:,})"
    published = None if simulated else description.published
    origin = Origin(header, simulated, published, folder)
    return Dataset(catalogue, origin, description.anatomy, description, notes=notes)


def _unread_example(description: "Description", files: list[str]) -> str | None:
    """Return a file that the user seems to mean, but which is of a kind that is not read. None if none is."""
    others = [file for file in files if not file.lower().endswith(SUFFIXES + HDF5_SUFFIXES)]
    for pattern in description.pattern:
        # The pattern may name the kind at its end, or lead into an archive.
        endings = tuple(Path(name).suffix.lower() for name in pattern.split("/") if Path(name).suffix)
        if named := next((file for file in others if file.lower().endswith(endings)), None):
            return named
    if len(others) < len(files):  # there are readable files, so the pattern is the likelier fault
        return None
    return next((file for file in others if file.lower().endswith(UNREAD_SUFFIXES)), None)


def _why_nothing_matches(description: "Description", files: list[str]) -> str:
    """Return a hint at why the patterns fit no file."""
    if not files:
        return "it holds no files"
    example = (with_suffix(files, SUFFIXES + HDF5_SUFFIXES) or files)[0]
    held = f"it holds files such as {example}"
    if example.lower().endswith(HDF5_SUFFIXES) and not description.frames:
        return f"{held}, which need a list of frames"
    fields = re.findall(r"\{(\w+)\}", "".join(description.pattern))
    numbers = dict.fromkeys(f"{{{name}}}" for name in fields if field_name(name) in NUMBER_COLUMNS)
    return f"{held} (only digits match {', '.join(numbers)})" if numbers else held


def as_dataset(data: Data, name: str | None = None) -> Dataset:
    """Return the dataset for any kind of `Data`. `name` is the public dataset that a folder must hold."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str | PathLike) and Path(data).suffix == ".nc":
        from candy_bio.database.samplesets.files import open_samples

        data = open_samples(data)
    if isinstance(data, str | PathLike):
        return open_dataset(data_folder(data), name=name)
    if isinstance(data, pd.DataFrame):
        return _from_catalogue(data)
    from candy_bio.database.samplesets.reading import from_sampleset

    catalogue, description, simulated, anatomy = from_sampleset(data)
    return Dataset(catalogue, Origin(description, simulated), anatomy)


def _from_catalogue(catalogue: pd.DataFrame) -> Dataset:
    """Return the dataset of a table that a user has made."""
    if missing := [name for name in ("key", "source", "person") if name not in catalogue]:
        raise InputError(f"the catalogue has no column {', '.join(missing)}; it needs key, source and person")
    catalogue = with_sources(catalogue)
    paths = {file for source in catalogue["source"] for file in source.files}
    simulated = any(source.simulated for source in catalogue["source"])
    simulated = simulated or locations.any_simulated(paths)
    origin = Origin(f"a catalogue of {len(catalogue):,} {'simulated ' if simulated else ''}frames", simulated)
    return Dataset(catalogue.astype({"person": str}).reset_index(drop=True), origin)
