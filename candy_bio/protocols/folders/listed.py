"""From the paths in a protocol's lists to sources."""

import os
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import pandas as pd

from candy_bio.core.anatomies import Anatomy, checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.samples import Source
from candy_bio.database import locations
from candy_bio.database.dataset import (
    Data,
    Dataset,
    Origin,
    as_dataset,
    chosen_description,
    find_dataset,
)
from candy_bio.database.presentations import Missing, presentations
from candy_bio.database.public import papers
from candy_bio.database.readers.converting import UNREAD_SUFFIXES
from candy_bio.database.readers.images import HDF5_SUFFIXES, SUFFIXES, ImageFile
from candy_bio.database.readers.tree import data_folder, list_files
from candy_bio.protocols.accounting import file_names
from candy_bio.protocols.folders.settings import Settings
from candy_bio.protocols.trials import joined

_SAMPLE_SUFFIXES = (*SUFFIXES, *HDF5_SUFFIXES, *UNREAD_SUFFIXES)
"""Files that may hold samples. Notes, lists and outlines beside them are not counted."""


class ListedData:
    """The data that one protocol folder is run on.

    A path names an image file, or else is the key of a frame (`001/left_1.h5#left/0`) or of a photometric set
    (`001/left_1.h5#left/set1`) in a dataset. Only keys need the dataset to be opened.
    """

    def __init__(self, protocol: Path, settings: Settings, data: Data | None) -> None:
        self.protocol, self.settings = protocol, settings
        self.given = data is not None or bool(settings.data)
        if data is None and settings.simulation:
            data = papers.simulated(**settings.simulation.model_dump())
        self.data = protocol / Path(settings.data).expanduser() if data is None else data
        self.folder = data_folder(self.data) if isinstance(self.data, str | PathLike) else None
        self.finder = locations.FileFinder(locations.files_root(self.folder)) if self.folder else None
        self.by_key = self.folder is None or settings.simulation is not None
        self.photometric = False
        self.spellings: dict[str, str] = {}
        self._files: list[str] = []
        self._missing: list[tuple[str, Path]] = []
        self._count = 0
        self._tables: dict[str, pd.DataFrame] = {}

    @cached_property
    def dataset(self) -> Dataset:
        """A folder with no dataset.toml of its own is described by the protocol's, if that has one."""
        if self.folder is None or locations.description_keys(self.folder):
            return as_dataset(self.data)
        description = chosen_description(self.protocol, None, {})
        found = description and find_dataset(self.folder, self.folder, list_files(self.folder), description)
        return found or as_dataset(self.data)

    def resolve(self, paths: pd.Series, rows: pd.DataFrame, where: Path) -> tuple[list[str], list[Source]]:
        """The key and source of each row. The index of `paths` is their line in the file `where`."""
        self._count += len(paths)
        written = paths.tolist()
        if self.by_key or all("#" in path and not path.lower().endswith(SUFFIXES) for path in written):
            self.by_key = True
            return self._look_up(written, rows, where)
        annotations = rows["annotation"].tolist() if "annotation" in rows else [""] * len(rows)
        found = [self._file(*row, where) for row in zip(written, annotations, paths.index, strict=True)]
        return [key for key, _ in found], [source for _, source in found]

    def _file(self, path: str, annotation: str, line: int, where: Path) -> tuple[str, Source]:
        assert self.finder is not None
        try:
            if path.lower().endswith(HDF5_SUFFIXES):
                raise InputError(f"{path} holds many frames; name one, as in {path}#left/0")
            image = self.finder.find(path)
            outline = self.finder.find(annotation).path if annotation else ""
        except InputError as error:
            raise InputError(f"{where}, line {line}: {error}") from None
        self._files.append(image.path)
        if not image.exists:
            self._missing.append((image.name, where))
        return image.name, ImageFile(image.path, outline)

    def _look_up(self, paths: list[str], rows: pd.DataFrame, where: Path) -> tuple[list[str], list[Source]]:
        names = [self.finder.relative(path) for path in paths] if self.finder else paths
        camera, is_set, _ = names[0].rpartition("#")[2].rpartition("/set")
        table = self._table(camera if is_set and "#" in names[0] else "")
        known = table["key"].tolist()
        if self.settings.simulation and not self.dataset.origin.simulation:
            # The simulator's keys are not those of any folder, so such lists go by their other columns.
            columns = [name for name in papers.IDENTITY if name in rows and name in table]
            known, names = joined(table, columns).tolist(), joined(rows, columns).tolist()
        samples = dict(zip(known, zip(table["key"].tolist(), table["source"], strict=True), strict=True))
        self._missing += [
            (path, where) for path, name in zip(paths, names, strict=True) if name not in samples
        ]
        found = [samples.get(name, (path, Missing())) for path, name in zip(paths, names, strict=True)]
        return [key for key, _ in found], [source for _, source in found]

    def _table(self, camera: str) -> pd.DataFrame:
        """The dataset's frames, or with a camera its photometric sets."""
        catalogue = self.dataset.catalogue
        if camera and camera not in self._tables:
            if absent := {"camera", "role", "shot", "wavelength"} - set(catalogue):
                raise InputError(
                    f"{self.dataset.origin.description}: photometric sets need {', '.join(sorted(absent))}"
                )
            self.photometric = True
            self._tables[camera] = presentations(catalogue, camera)
        return self._tables[camera] if camera else catalogue

    def all_files(self, named: Collection[str]) -> list[str]:
        """Every file of the data, as `file_names` spells them. A link to one of the `named` is that one."""
        if self.by_key:
            dataset = self.dataset
            catalogues = [dataset.catalogue, *dataset.set_aside.values()]
            return [*file_names(pd.concat(catalogues), dataset.origin), *dataset.unmatched]
        assert self.finder is not None
        root = self.finder.root
        found = [name for name in list_files(root) if name.lower().endswith(_SAMPLE_SUFFIXES)]
        return [
            name
            for name in found
            if name in named or os.path.realpath(root / name).removeprefix(f"{root}/") not in named
        ]

    def anatomy(self) -> Anatomy | None:
        if self.by_key:
            return self.dataset.anatomy
        for folder in filter(None, (self.folder, self.protocol)):
            if anatomy := locations.description_keys(folder).get("anatomy"):
                return checked_anatomy(anatomy, f"{folder / locations.DESCRIPTION}: anatomy")
        return None

    def origin(self) -> Origin:
        """Where the samples are from. A few may be missing, as failures; if most are, the data is wrong."""
        if 2 * len(self._missing) > self._count:
            name, where = self._missing[0]
            place = self.finder.root if self.finder else self.dataset.origin.description
            advice = "check --data" if self.given else "give the images' folder with --data"
            raise InputError(
                f"{len(self._missing):,} of the {self._count:,} listed samples are not in {place}, "
                f"such as {name} of {where}; {advice}"
            )
        if self.by_key:
            return replace(self.dataset.origin, published=None)  # anyone may have edited the lists
        assert self.finder is not None
        simulated = locations.any_simulated([*self._files, f"{self.folder}/."])
        return Origin(
            f"{'simulated ' * simulated}images in {self.finder.root}", simulated, folder=self.folder
        )
