"""`database check`: reading a whole data folder, and collecting everything that is wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.controls.control import Control
from candy_bio.controls.judging import detect_attacks, third_of_the_people
from candy_bio.controls.measuring import Properties, file_properties, pixel_properties
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.memory import reuse_freed_memory
from candy_bio.core.names import natural_order
from candy_bio.core.parallel import reading_threads, run_on_threads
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
from candy_bio.imaging.intensity import divided_by_peak

_FRAMES_AT_ONCE = 16


@dataclass
class Findings:
    """What `check_folder` found."""

    root: Path
    dataset: Dataset | None = None
    refusal: str = ""
    """Why the folder could not be opened, if it could not."""
    matched: int = 0
    """The number of files in the dataset."""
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
    """How many frames have each size and type."""
    failures: dict[str, str] = field(default_factory=dict)
    """The reason for each unreadable or blank frame."""
    identical: list[list[str]] = field(default_factory=list)
    """The frames that have the same pixels, however each is stored."""
    uneven: dict[str, int] = field(default_factory=dict)
    """Presentations, or else subjects, with fewer frames than most have."""
    control: Control | None = None
    """If there are attacks, how well the files' properties alone tell them from bona fide samples."""

    @property
    def lacks_bona_fide(self) -> bool:
        """Whether every sample is taken for an attack, as when the folder has its own word for bona fide."""
        return "" not in self.fields.get("species", [""])

    @property
    def sound(self) -> bool:
        """Whether the folder opens, and has no fault that would bias a result."""
        has_expected_counts = all(found == wanted for found, wanted in self.expected.values())
        is_saved_by_class = self.control is not None and self.control.is_accident
        has_faults = bool(self.failures or self.identical or is_saved_by_class or self.lacks_bona_fide)
        return self.dataset is not None and has_expected_counts and not has_faults

    def __repr__(self) -> str:
        verdict = "no problems" if self.sound else "needs attention"
        counts = f"{self.matched:,} files matched, {len(self.unmatched):,} unmatched"
        faults = f"{len(self.failures):,} failures, {len(self.identical):,} sets of copies"
        if self.control and self.control.is_accident:
            faults += f", attacks saved differently ({', '.join(self.control.cues)})"
        return f"<Findings for {self.root}: {verdict}; {self.refusal or f'{counts}, {faults}'}>"


def check_folder(
    folder: str | PathLike[str],
    *,
    name: str | None = None,
    pattern: str | Sequence[str] = (),
    bona_fide: str | None = None,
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
    bona_fide : str, optional
        With `pattern`, the {species} of real samples, if it is not a usual word such as "real".
    progress : callable, optional
        It is called with a label, the number of frames read so far, and their total.

    Returns
    -------
    Findings
        Every problem at once. Its `sound` is true if there is none.
    """
    folder = data_folder(folder)
    root = locations.files_root(folder)
    files = list_files(root)
    findings = Findings(root)
    keys = _description_keys(pattern, bona_fide)
    # A dataset.toml may only say that the data is simulated. The check then finds the forms of the paths.
    says_nothing_of_paths = locations.description_keys(folder).keys() <= {"format_version", "simulated"}
    is_described = name or keys or not says_nothing_of_paths
    description = chosen_description(folder, name, keys) if is_described else None
    try:
        findings.dataset = find_dataset(folder, root, files, description)
    except InputError as error:
        findings.refusal = str(error)
    if dataset := findings.dataset:
        frames = dict(zip(dataset.catalogue["key"], dataset.catalogue["source"], strict=True))
        findings.unmatched = list(dataset.unmatched)
        _record_fields(findings, dataset)
    else:
        frames = {file: ImageFile(f"{root}/{file}") for file in with_suffix(files, SUFFIXES)}
        findings.unmatched = with_suffix(files, SUFFIXES + HDF5_SUFFIXES) or files
    findings.forms = common_patterns(findings.unmatched)
    findings.structure = {
        file: _structure(root / file) for file in with_suffix(findings.unmatched, HDF5_SUFFIXES)[:1]
    }
    has_attacks = any(findings.fields.get("species", ())) and not findings.lacks_bona_fide
    examined = _examine_all(list(frames.values()), has_attacks, progress)
    _record_frames(findings, dict(zip(frames, examined, strict=True)))
    if dataset and has_attacks:
        trains = dataset.catalogue["person"].isin(third_of_the_people(dataset.catalogue))
        properties = [frame.properties for frame in examined]
        findings.control = detect_attacks("file", dataset.catalogue.assign(trains=trains), properties)
    return findings


def _description_keys(pattern: str | Sequence[str], bona_fide: str | None) -> dict[str, Any]:
    """Return the keys of a dataset.toml that these arguments stand for."""
    if not pattern:
        if bona_fide:
            raise InputError("--bona-fide goes with --pattern; a dataset.toml has a key for it")
        return {}
    return {"pattern": pattern} | ({"values": {"species": {bona_fide: ""}}} if bona_fide else {})


def _record_fields(findings: Findings, dataset: Dataset) -> None:
    """Add what the catalogue shows to the findings: counts, each field's values, and uneven subjects."""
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
    """Return the captures that have fewer frames than most of their species and visit, with their counts.

    If every capture is one frame, subjects are counted in place of captures.
    """
    columns = capture_columns(catalogue)
    if not catalogue.duplicated(columns).any():
        columns = [name for name in columns if name not in ("visit", "capture")]
    sizes = catalogue.groupby(columns, sort=False).size().rename("frames").reset_index()
    alike = [sizes.get(name, pd.Series("", sizes.index)) for name in ("species", "visit")]
    usual_size = sizes.groupby(alike)["frames"].transform(lambda counts: counts.mode().max())
    uneven = {}
    for row in sizes[sizes["frames"] < usual_size].to_dict("records"):
        label = ", ".join(f"{name} {row[name]}" for name in columns if row[name] != "")
        uneven[label] = row["frames"]
    return uneven


def _structure(path: Path) -> list[str]:
    """Return lines that say what an HDF5 file holds, or why it cannot be read."""
    from candy_bio.database.readers.hdf5 import structure

    try:
        return structure(path)
    except AcquisitionError as error:
        return [str(error)]


class _Frame(NamedTuple):
    """What reading one frame showed."""

    size: str
    fingerprint: str
    properties: Properties
    failure: str = ""


def _examine_all(sources: list[Source], with_properties: bool, progress: Progress) -> list[_Frame]:
    """Read every frame. `with_properties` also measures what might give attacks away, such as its size.

    Frames of one series are read together, since opening a capture takes as long as reading a frame of it.
    """
    places_by_series = defaultdict(list)
    for place, source in enumerate(sources):
        places_by_series[source.series].append(place)
    batches = [
        places[start : start + _FRAMES_AT_ONCE]
        for places in places_by_series.values()
        for start in range(0, len(places), _FRAMES_AT_ONCE)
    ]
    examined: dict[int, _Frame] = {}

    def examine(places: list[int]) -> list[_Frame]:
        return _examine_series([sources[place] for place in places], with_properties)

    def finish(number: int, frames: list[_Frame]) -> None:
        examined.update(zip(batches[number], frames, strict=True))
        progress("reading", len(examined), len(sources))

    reuse_freed_memory()
    progress("reading", 0, len(sources))
    run_on_threads(examine, batches, finish, reading_threads())
    return [examined[place] for place in range(len(sources))]


def _examine_series(sources: list[Source], with_properties: bool) -> list[_Frame]:
    """Read some frames of one series. If that fails, each is read alone, to find those at fault."""
    try:
        frames = sources[0].load_series(sources)
        return [_examine(*pair, with_properties) for pair in zip(sources, frames, strict=True)]
    except AcquisitionError as error:
        if len(sources) == 1:
            return [_Frame("", "", {}, str(error))]
    return [_examine_series([source], with_properties)[0] for source in sources]


def _examine(source: Source, frame: NDArray[Any], with_properties: bool) -> _Frame:
    """Describe a frame that has been read. Raises `AcquisitionError` if it is blank."""
    fingerprint = pixel_fingerprint(np.asarray(divided_by_peak(frame)))  # as a run finds copies
    colour = " colour" if frame.ndim == 3 else ""
    size = f"{frame.shape[1]}x{frame.shape[0]} {frame.dtype}{colour}"
    properties = (
        pixel_properties(np.asarray(frame)) | file_properties(source.files) if with_properties else {}
    )
    return _Frame(size, fingerprint, properties)


def _record_frames(findings: Findings, frames: dict[str, _Frame]) -> None:
    """Add the frames' failures, sizes and copies to the findings."""
    copies = defaultdict(list)
    for key, frame in frames.items():
        if frame.failure:
            findings.failures[key] = frame.failure
        else:
            findings.sizes[frame.size] += 1
            copies[frame.fingerprint].append(key)
    findings.identical = [keys for keys in copies.values() if len(keys) > 1]
