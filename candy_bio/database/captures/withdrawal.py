"""Finding and deleting what a folder of captures holds of a participant who withdraws.

A capture belongs to the person whom its own label names, wherever it lies and whatever it is called. A file
that cannot be read belongs to the person whose folder it is in, if `capture` could have given it its name.
Nothing else is deleted, and no link is followed.
"""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.files import PARTIAL_PREFIX
from candy_bio.core.labels import spelling_key
from candy_bio.database.captures.file import FILE_NAME, FORMAT, PREVIEW_FILE
from candy_bio.database.readers.hdf5 import opened


@dataclass
class Holdings:
    """What a folder holds of one person."""

    files: dict[Path, str] = field(default_factory=dict)
    """Their files, each with what it is."""
    folders: list[Path] = field(default_factory=list)
    """Folders that bear their name, and will be empty without those files."""
    previews: list[Path] = field(default_factory=list)
    """Preview pictures. They do not say whom they show, and nothing needs them."""
    left: dict[Path, str] = field(default_factory=dict)
    """What may hold their data but is not deleted, each with the reason."""

    def delete(self) -> None:
        """Delete the files, and then the folders. After an interruption, a new search finds what remains."""
        for path in (*self.previews, *self.files):
            path.unlink(missing_ok=True)
        for folder in self.folders:
            folder.rmdir()


class _Label(NamedTuple):
    """Whose a capture says it is, and which attack it is."""

    person: str
    species: str


def find_holdings(root: Path, person: str) -> Holdings:
    """Return what a folder and all below it hold of a person, hidden files included. Nothing is changed."""
    found, key = Holdings(), spelling_key(person)
    named_folders = []
    for path in walk(root, found.left):
        if path.is_dir():
            if spelling_key(path.name) == key:
                named_folders.append(path)
        elif path.parent == root and _is_preview(path):
            found.previews.append(path)
        else:
            _sort_file(root, path, key, found)
    to_be_deleted = {*found.files, *found.previews}
    found.folders = [folder for folder in named_folders if to_be_deleted.issuperset(folder.iterdir())]
    found.left |= dict.fromkeys(
        _with_other_names(list(found.files)), "a hard link elsewhere keeps its content"
    )
    return found


def walk(folder: Path, unreached: dict[Path, str]) -> Iterator[Path]:
    """Yield the plain files and folders below a folder. Add links and closed folders to `unreached`."""
    try:
        paths = sorted(folder.iterdir())
    except PermissionError:
        unreached[folder] = "a folder that you may not read"
        return
    for path in paths:
        if path.is_symlink():
            unreached[path] = f"a link to {path.readlink()}, which is not followed"
        elif path.is_dir():
            yield path
            yield from walk(path, unreached)
        elif path.is_file():
            yield path


def _sort_file(root: Path, path: Path, key: str, found: Holdings) -> None:
    """Add a file to the person's files, to those that are left, or to neither if it is another's."""
    in_their_folder = spelling_key(path.parent.name) == key
    under_their_name = in_their_folder or key in map(spelling_key, path.relative_to(root).parts[:-1])
    if not os.access(path, os.R_OK):
        found.left[path] = "a file that you may not read"
        return
    label = _label(path)
    named_as_capture = FILE_NAME.fullmatch(path.name) or _is_unfinished(path, ".h5")
    if label and spelling_key(label.person) == key:
        found.files[path] = f"attack {label.species}" if label.species else "bona fide"
    elif label:
        if under_their_name:
            found.left[path] = f"a capture that is labelled as {label.person}'s"
    elif in_their_folder and named_as_capture:
        found.files[path] = "damaged or unfinished"
    elif under_their_name:
        found.left[path] = "not a capture that can be read, so check it yourself"
    elif path.suffix == ".h5" and not named_as_capture and not _can_be_opened(path):
        found.left[path] = "damaged, and its name does not say whose it is"


def _label(path: Path) -> _Label | None:
    """Return what a capture says of itself, in any version of the format. Any other file gives None."""
    try:
        with opened(path) as file:
            if str(file.attrs.get("format")) == FORMAT:
                return _Label(str(file.attrs["person"]), str(file.attrs["species"]))
    except AcquisitionError:
        pass
    return None


def _can_be_opened(path: Path) -> bool:
    """Say whether a file is an undamaged HDF5 file, of any kind."""
    try:
        with opened(path):
            return True
    except AcquisitionError:
        return False


def _is_unfinished(path: Path, suffix: str) -> bool:
    """Say whether a file with this ending was left half written by a process that was killed."""
    return path.name.startswith(PARTIAL_PREFIX) and path.suffix == suffix


def _is_preview(path: Path) -> bool:
    """Say whether a file is the picture that `capture --preview` draws, whole or half written."""
    return path.name == PREVIEW_FILE or _is_unfinished(path, ".png")


def _with_other_names(paths: list[Path]) -> list[Path]:
    """Return the files that have more hard links than are among `paths`."""
    status = {path: path.stat() for path in paths}
    names = Counter((one.st_dev, one.st_ino) for one in status.values())
    return [path for path, one in status.items() if one.st_nlink > names[one.st_dev, one.st_ino]]
