"""Everything that is wrong with a data folder, found in one pass."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.names import natural_order
from candy_bio.core.parallel import map_in_threads
from candy_bio.core.progress import Progress, silent
from candy_bio.core.samples import Source, pixel_fingerprint
from candy_bio.database import locations
from candy_bio.database.dataset import Dataset, chosen_description, find_dataset
from candy_bio.database.presentations import capture_columns
from candy_bio.database.readers.images import HDF5_SUFFIXES, SUFFIXES, ImageFile
from candy_bio.database.readers.patterns import common_patterns
from candy_bio.database.readers.tree import (
    LIGHT_COLUMNS,
    data_folder,
    list_files,
    with_suffix,
)
from candy_bio.imaging.intensity import normalise


@dataclass
class Findings:
    """What `check_folder` found."""

    root: Path
    dataset: Dataset | None = None
    refusal: str = ""
    """Why the folder could not be opened, if it could not."""
    matched: int = 0
    expected: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Found and expected numbers of "files" and "people"."""
    fields: dict[str, list[Any]] = field(default_factory=dict)
    """The values that each field takes."""
    unmatched: list[str] = field(default_factory=list)
    """Images and HDF5 files that are not part of the dataset."""
    forms: list[tuple[str, int, str]] = field(default_factory=list)
    """The patterns that the unmatched files follow, with a count and an example."""
    structure: dict[str, list[str]] = field(default_factory=dict)
    """What one unmatched HDF5 file holds."""
    sizes: Counter[str] = field(default_factory=Counter)
    failures: dict[str, str] = field(default_factory=dict)
    """The reason for each unreadable or blank frame."""
    identical: list[list[str]] = field(default_factory=list)
    """The frames that have the same pixels, however each is stored."""
    uneven: dict[str, int] = field(default_factory=dict)
    """Presentations, or else subjects, with fewer frames than most have."""

    @property
    def sound(self) -> bool:
        counted = all(found == wanted for found, wanted in self.expected.values())
        return self.dataset is not None and counted and not (self.failures or self.identical)

    def __repr__(self) -> str:
        verdict = "no problems" if self.sound else "needs attention"
        counts = f"{self.matched:,} files matched, {len(self.unmatched):,} unmatched"
        faults = f"{len(self.failures):,} failures, {len(self.identical):,} sets of copies"
        return f"<Findings for {self.root}: {verdict}; {self.refusal or f'{counts}, {faults}'}>"


def check_folder(
    folder: str | PathLike[str],
    *,
    name: str | None = None,
    pattern: str | Sequence[str] = (),
    progress: Progress = silent,
) -> Findings:
    """Match a folder's files as `open_dataset` would, and read every frame.

    Parameters
    ----------
    folder : path
        The data folder.
    name : str, optional
        The public dataset that it should hold.
    pattern : str or sequence of str, optional
        The form of its paths, in place of a dataset.toml.
    progress : callable, optional
        Is told a label, the frames read so far, and their number.

    Returns
    -------
    Findings
        Every problem at once. Its `sound` is true if there is none.
    """
    folder = data_folder(folder)
    root = locations.files_root(folder)
    files = list_files(root)
    findings = Findings(root)
    description = chosen_description(folder, name, {"pattern": pattern} if pattern else {})
    try:
        findings.dataset = find_dataset(folder, root, files, description)
    except InputError as error:
        findings.refusal = str(error)
    if dataset := findings.dataset:
        frames = dict(zip(dataset.catalogue["key"], dataset.catalogue["source"], strict=True))
        findings.unmatched = list(dataset.unmatched)
        _count(findings, dataset)
    else:
        frames = {file: ImageFile(f"{root}/{file}") for file in with_suffix(files, SUFFIXES)}
        findings.unmatched = with_suffix(files, SUFFIXES + HDF5_SUFFIXES) or files
    findings.forms = common_patterns(findings.unmatched)
    findings.structure = {
        file: _structure(root / file) for file in with_suffix(findings.unmatched, HDF5_SUFFIXES)[:1]
    }
    _read(findings, frames, progress)
    return findings


def _count(findings: Findings, dataset: Dataset) -> None:
    catalogue = dataset.catalogue
    findings.matched = len({source.path for source in catalogue["source"]})
    found = {"files": findings.matched, "people": catalogue["person"].nunique()}
    expected = dataset.description.expected if dataset.description else {}
    findings.expected = {what: (found[what], wanted) for what, wanted in expected.items()}
    shown = catalogue.drop(columns=["key", "source", "annotation", *LIGHT_COLUMNS], errors="ignore")
    findings.fields = {
        str(name): sorted(column.unique().tolist(), key=lambda value: natural_order(str(value)))
        for name, column in shown.items()
    }
    findings.uneven = _uneven(catalogue)


def _uneven(catalogue: pd.DataFrame) -> dict[str, int]:
    columns = capture_columns(catalogue)
    if len(catalogue) == len(catalogue.drop_duplicates(columns)):
        columns = [name for name in columns if name not in ("visit", "capture")]
    sizes = catalogue.groupby(columns, sort=False).size().rename("frames").reset_index()
    kinds = sizes.groupby(sizes.get("species", pd.Series("", sizes.index)))["frames"]
    short = sizes[sizes["frames"] < kinds.transform(lambda counts: counts.mode().max())]
    return {
        ", ".join(f"{name} {row[name]}" for name in columns if row[name] != ""): row["frames"]
        for row in short.to_dict("records")
    }


def _structure(path: Path) -> list[str]:
    from candy_bio.database.readers.hdf5 import structure

    try:
        return structure(path)
    except AcquisitionError as error:
        return [str(error)]


def _examine(source: Source) -> tuple[str, str, str]:
    """A frame's size and the fingerprint of its pixels, or why it cannot be used."""
    try:
        frame = source.load()
        fingerprint = pixel_fingerprint(np.asarray(normalise(frame)))  # as a run knows its copies
        colour = " colour" if frame.ndim == 3 else ""
        return f"{frame.shape[1]}x{frame.shape[0]} {frame.dtype}{colour}", fingerprint, ""
    except AcquisitionError as error:
        return "", "", str(error)


def _read(findings: Findings, frames: dict[str, Any], progress: Progress) -> None:
    copies = defaultdict(list)
    for key, (size, fingerprint, failure) in zip(
        frames, map_in_threads(_examine, list(frames.values()), "reading", progress), strict=True
    ):
        if failure:
            findings.failures[key] = failure
        else:
            findings.sizes[size] += 1
            copies[fingerprint].append(key)
    findings.identical = [keys for keys in copies.values() if len(keys) > 1]
