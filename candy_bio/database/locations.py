"""Finding things on disk: the folders that a user has set for datasets, and the files that lists name."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from candy_bio.core.errors import InputError
from candy_bio.core.toml_files import read_toml
from candy_bio.database.readers.images import SUFFIXES
from candy_bio.database.readers.tree import data_folder

DESCRIPTION = "dataset.toml"
FORMAT_VERSION = 1
"""Of dataset.toml and of the config file."""
PUBLIC = {path.stem: path for path in sorted(Path(__file__).with_name("public").glob("*.toml"))}
DATASETS = ("candy", "dorsal", *PUBLIC)


def config_file() -> Path:
    """Return the path of the user's config file, which need not exist."""
    return Path(
        os.environ.get("CANDY_BIO_CONFIG") or platformdirs.user_config_path("candy-bio") / "config.toml"
    )


def variable(dataset: str) -> str:
    """Return the name of the environment variable that sets a dataset's folder."""
    return f"CANDY_BIO_DATA_{dataset.upper().replace('-', '_')}"


def configured_folder(dataset: str) -> Path | None:
    """Return a dataset's folder from the environment, or else from the config file. It need not exist."""
    if folder := os.environ.get(variable(dataset)):
        return Path(folder).expanduser()
    path = config_file()
    settings = read_toml(path, FORMAT_VERSION) if path.exists() else {}
    folders = settings.pop("datasets", {})
    settings.pop("format_version", None)
    if settings or not isinstance(folders, dict):
        raise InputError(f'{path}: expected a [datasets] table with lines such as utfvp = "/data/utfvp"')
    folders = {name.lower().replace("_", "-"): folder for name, folder in folders.items()}
    for name, folder in folders.items():
        if name not in DATASETS or not isinstance(folder, str) or not folder:
            raise InputError(
                f"{path}: {name} = {folder!r} must give a folder for one of {', '.join(DATASETS)}"
            )
    return path.parent / Path(folders[dataset]).expanduser() if dataset in folders else None


def description_keys(folder: Path) -> dict[str, Any]:
    """Return the keys of a folder's dataset.toml without checking them. With no such file, there are none."""
    path = folder / DESCRIPTION
    return read_toml(path, FORMAT_VERSION) if path.is_file() else {}


def files_root(folder: Path) -> Path:
    """Return the folder that holds a dataset's files. The key `root` of its dataset.toml may name another."""
    root = Path(str(description_keys(folder).get("root", "."))).expanduser()
    return data_folder(folder / root)


def any_simulated(files: Iterable[str]) -> bool:
    """Say whether a dataset.toml in any folder above one of these files marks it as simulated.

    Looking upwards keeps the mark when a user gives a subfolder as the data.
    """

    @cache
    def is_marked(folder: Path) -> bool:
        marked = description_keys(folder).get("simulated") is True
        return marked or (folder.parent != folder and is_marked(folder.parent))

    folders = {os.path.dirname(file) for file in files}  # noqa: PTH120
    return any(is_marked(Path(os.path.realpath(folder))) for folder in folders)


class FoundFile(NamedTuple):
    """The file that a written path means."""

    name: str
    """Relative to the root, with slashes."""
    path: str
    """The same for every spelling of one file's name."""
    exists: bool


class FileFinder:
    """Finds files as people write them: with backslashes, in another letter case, or without their ending."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[str, dict[str, list[os.DirEntry[str]]]] = {}

    def find(self, written: str) -> FoundFile:
        """Return the file that a written path means. An exact spelling wins over any other."""
        name = self.relative(written)
        path = str(self.root)
        for part in name.split("/"):
            options = self._listing(path).get(_folded(part), [])
            options = [entry for entry in options if entry.name == part] or options
            if len(options) > 1:
                raise InputError(f"path {written} could be {options[0].name} or {options[1].name} in {path}")
            if not options:
                return FoundFile(name, f"{self.root}/{name}", False)
            path = os.path.realpath(options[0]) if options[0].is_symlink() else options[0].path
        return FoundFile(name, path, True)

    def relative(self, written: str) -> str:
        """Return a written path relative to the root, with slashes. Refuse one that leads outside it."""
        name = posixpath.normpath(written.replace("\\", "/"))
        is_absolute = name.startswith("/") or re.match("[A-Za-z]:/", name)
        if "\0" not in name:
            if not is_absolute and name.partition("/")[0] != "..":
                return name
            if Path(name).is_absolute():  # a Windows path is not, on another system
                path = Path(name).parent.resolve() / Path(name).name
                if path.is_relative_to(self.root):
                    return path.relative_to(self.root).as_posix()
        raise InputError(
            f"path {written} leads outside the data folder {self.root}; make it relative to that"
        )

    def _listing(self, folder: str) -> dict[str, list[os.DirEntry[str]]]:
        """Return a folder's entries by their `_folded` names. Each folder is listed only once."""
        if folder not in self._listings:
            listing = self._listings[folder] = {}
            try:
                entries = list(os.scandir(folder))
            except OSError:
                entries = []
            for entry in entries:
                name = _folded(entry.name)
                listing.setdefault(name, []).append(entry)
                if name.endswith(SUFFIXES):  # Bob's lists often leave the ending to the configuration
                    listing.setdefault(name.rpartition(".")[0], []).append(entry)
        return self._listings[folder]


def _folded(name: str) -> str:
    """Return a name without its letter case, and with its accents in one form."""
    return unicodedata.normalize("NFC", name).casefold()
