"""Where datasets are, and which file a path in a list means."""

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
    return Path(
        os.environ.get("CANDY_BIO_CONFIG") or platformdirs.user_config_path("candy-bio") / "config.toml"
    )


def variable(dataset: str) -> str:
    return f"CANDY_BIO_DATA_{dataset.upper().replace('-', '_')}"


def configured_folder(dataset: str) -> Path | None:
    """A dataset's folder as the environment or else the config file gives it. It need not exist."""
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
    """What a folder's dataset.toml says, unchecked; nothing if it has none."""
    path = folder / DESCRIPTION
    return read_toml(path, FORMAT_VERSION) if path.is_file() else {}


def files_root(folder: Path) -> Path:
    """The folder that holds a dataset's files, which its dataset.toml may place elsewhere."""
    return data_folder(folder / Path(str(description_keys(folder).get("root", "."))).expanduser())


def any_simulated(files: Iterable[str]) -> bool:
    """Whether a dataset.toml above any of these files says so, whichever folder was given as the data."""

    @cache
    def inside(folder: Path) -> bool:
        marked = description_keys(folder).get("simulated") is True
        return marked or (folder.parent != folder and inside(folder.parent))

    folders = {os.path.dirname(file) for file in files}  # noqa: PTH120
    return any(inside(Path(os.path.realpath(folder))) for folder in folders)


class FoundFile(NamedTuple):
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
        name = posixpath.normpath(written.replace("\\", "/"))
        if name.startswith("/") or re.match("[A-Za-z]:/", name):
            path = Path(name).parent.resolve() / Path(name).name if "\0" not in name else Path(name)
            if Path(name).is_absolute() and path.is_relative_to(self.root):
                return path.relative_to(self.root).as_posix()
        elif name.partition("/")[0] != ".." and "\0" not in name:
            return name
        raise InputError(
            f"path {written} leads outside the data folder {self.root}; make it relative to that"
        )

    def _listing(self, folder: str) -> dict[str, list[os.DirEntry[str]]]:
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
    return unicodedata.normalize("NFC", name).casefold()
