"""Finding the samples that a protocol's lists name, in the data that the protocol is run on."""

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
        self.was_data_given = data is not None or bool(settings.data)
        if data is None and settings.simulation:
            data = papers.simulated(**settings.simulation.model_dump())
        self.data = protocol / Path(settings.data).expanduser() if data is None else data
        self.folder = data_folder(self.data) if isinstance(self.data, str | PathLike) else None
        self.finder = locations.FileFinder(locations.files_root(self.folder)) if self.folder else None
        # Reading the lists fills in the rest.
        self.by_key = self.folder is None or settings.simulation is not None
        """Whether the lists name frames of a dataset, and not image files."""
        self.photometric = False
        """Whether the lists name photometric sets."""
        self.spellings: dict[str, str] = {}
        """The first spelling that was met of each species."""
        self._files: list[str] = []
        self._missing: list[tuple[str, Path]] = []
        self._listed_count = 0
        self._sets_by_camera: dict[str, pd.DataFrame] = {}

    @cached_property
    def dataset(self) -> Dataset:
        """The opened data. A folder with no dataset.toml is described by the protocol's, if that has one."""
        if self.folder is None or locations.description_keys(self.folder):
            return as_dataset(self.data)
        description = chosen_description(self.protocol, None, {})
        found = description and find_dataset(self.folder, self.folder, list_files(self.folder), description)
        return found or as_dataset(self.data)

    def resolve(self, paths: pd.Series, rows: pd.DataFrame, where: Path) -> tuple[list[str], list[Source]]:
        """Return the key and the source of each row of the list `where`. `paths` is indexed by line."""
        self._listed_count += len(paths)
        written = paths.tolist()
        if all("#" in path and not path.lower().endswith(SUFFIXES) for path in written):
            self.by_key = True
        if self.by_key:
            found = self._find_frames(written, rows, where)
        else:
            annotations = rows["annotation"].tolist() if "annotation" in rows else [""] * len(rows)
            found = [
                self._find_file(path, annotation, line, where)
                for path, annotation, line in zip(written, annotations, paths.index, strict=True)
            ]
        return [key for key, _ in found], [source for _, source in found]

    def _find_file(self, path: str, annotation: str, line: int, where: Path) -> tuple[str, Source]:
        """Return the key and the source of one image file. A missing file fails later, when it is read."""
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

    def _find_frames(self, paths: list[str], rows: pd.DataFrame, where: Path) -> list[tuple[str, Source]]:
        """Return the key and the source of each frame or photometric set. A missing one fails when read."""
        wanted = [self.finder.relative(path) for path in paths] if self.finder else paths
        _, is_within_file, frame = wanted[0].rpartition("#")
        camera, is_set, _ = frame.rpartition("/set")
        table = (
            self._photometric_sets(camera) if is_within_file and is_set and camera else self.dataset.catalogue
        )
        names = table["key"].tolist()
        if self.settings.simulation and not self.dataset.origin.simulation:
            # The simulator's keys are not those of any folder, so such lists go by their other columns.
            columns = [name for name in papers.IDENTITY if name in rows and name in table]
            names, wanted = joined(table, columns).tolist(), joined(rows, columns).tolist()
        keys_and_sources = zip(table["key"].tolist(), table["source"], strict=True)
        samples = dict(zip(names, keys_and_sources, strict=True))

        found = []
        for path, name in zip(paths, wanted, strict=True):
            if name in samples:
                found.append(samples[name])
            else:
                self._missing.append((path, where))
                found.append((path, self._missing_source(path)))
        return found

    def _missing_source(self, path: str) -> Missing:
        """Return the failing source of a frame that the data lacks. Its whole file may be gone."""
        is_file_gone = self.finder is not None and not self.finder.find(path.rpartition("#")[0]).exists
        return Missing("file not found") if is_file_gone else Missing()

    def _photometric_sets(self, camera: str) -> pd.DataFrame:
        """Return a row for each photometric set of one camera."""
        if camera not in self._sets_by_camera:
            catalogue = self.dataset.catalogue
            if absent := {"camera", "role", "shot", "wavelength"} - set(catalogue):
                raise InputError(
                    f"{self.dataset.origin.description}: photometric sets need {', '.join(sorted(absent))}"
                )
            self.photometric = True
            self._sets_by_camera[camera] = presentations(catalogue, camera)
        return self._sets_by_camera[camera]

    def all_files(self, named: Collection[str]) -> list[str]:
        """Return every file of the data, as `file_names` spells them, but for links to the `named` ones."""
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
        """Return the anatomy that the data or a dataset.toml records, if any does."""
        if self.by_key:
            return self.dataset.anatomy
        for folder in filter(None, (self.folder, self.protocol)):
            if anatomy := locations.description_keys(folder).get("anatomy"):
                return checked_anatomy(anatomy, f"{folder / locations.DESCRIPTION}: anatomy")
        return None

    def origin(self) -> Origin:
        """Return where the samples come from, once all lists are read.

        A few missing samples count as failures. If most are missing, the data folder is wrong, and is
        refused.
        """
        if 2 * len(self._missing) > self._listed_count:
            name, where = self._missing[0]
            place = self.finder.root if self.finder else self.dataset.origin.description
            advice = "check --data" if self.was_data_given else "give the images' folder with --data"
            raise InputError(
                f"{len(self._missing):,} of the {self._listed_count:,} listed samples are not in {place}, "
                f"such as {name} of {where}; {advice}"
            )
        if self.by_key:
            return replace(self.dataset.origin, published=None)  # anyone may have edited the lists
        assert self.finder is not None
        simulated = locations.any_simulated([*self._files, f"{self.folder}/."])
        kind = "simulated images" if simulated else "images"
        return Origin(f"{kind} in {self.finder.root}", simulated, folder=self.folder)
