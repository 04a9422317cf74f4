"""Results on disk, by a key that covers everything that they depend on."""

import os
import re
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import platformdirs
import xxhash

from candy_bio.core.errors import InputError
from candy_bio.core.files import remove_abandoned

DEFAULT_LIMIT = "10GB"
_CHECKSUM_BYTES = 8
_SHARDS = [f"{number:02x}" for number in range(256)]
_NEARLY_FULL, _AFTER_TRIMMING = 0.9, 0.8
_ENTRIES_SAMPLED = 2000
_SECONDS_BETWEEN_TRIMS = 60
_UNITS = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def key_of(*parts: str | bytes) -> str:
    """A key that depends on each of the parts, and on where one ends and the next begins."""
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(xxhash.xxh3_128_digest(part.encode() if isinstance(part, str) else part))
    return digest.hexdigest()


_last_trimmed: dict[Path, float] = {}
"""For each cache folder, when this process last trimmed it."""


class _File(NamedTuple):
    path: str
    size: int
    last_used: float


@dataclass(frozen=True)
class Cache:
    """A folder of entries. Any number of runs may share it, and any entry may vanish at any time.

    A key is what `key_of` gives. Entries are spread over 256 subfolders, called shards, by the start of their
    keys. A key may go on with a dot and a name. Its entry is then temporary: it lies in a subfolder of that
    name, until `forget` is called with the name.
    """

    folder: Path
    limit: int
    """In bytes. Large entries that were used long ago go first."""

    @classmethod
    def open(cls, folder: str | Path | None = None) -> "Cache":
        """The cache in `folder`, else in $CANDY_BIO_CACHE, else in the user's cache directory."""
        chosen = folder or os.environ.get("CANDY_BIO_CACHE") or platformdirs.user_cache_dir("candy-bio")
        limit = os.environ.get("CANDY_BIO_CACHE_LIMIT") or DEFAULT_LIMIT
        size = re.fullmatch(r"(\d+\.?\d*) ?([kmgt])b?", limit.strip().lower())
        if size is None:
            raise InputError(f'CANDY_BIO_CACHE_LIMIT is "{limit}"; write a size such as 500MB or 20GB')
        return cls(Path(chosen).expanduser().resolve(), int(float(size[1]) * _UNITS[size[2]]))

    @property
    def _entries(self) -> str:
        # Only this subfolder is ever trimmed or cleared, so naming a folder of one's own files is harmless.
        return f"{self.folder}/candy-bio-entries"

    @property
    def entries_folder(self) -> Path:
        """Where every release has kept its entries."""
        return Path(self._entries)

    def _path(self, key: str) -> str:
        """The file of an entry. It is text, since making a `Path` would triple the time of a small read."""
        _, _, temporary_name = key.partition(".")
        subfolder = temporary_name or key[:2]
        return f"{self._entries}/{subfolder}/{key}"

    def read(self, key: str) -> memoryview | None:
        """The entry, or None if it is missing or damaged."""
        path = self._path(key)
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                data = memoryview(file.readall())
            os.utime(path)  # trimming goes by the time of last use
        except OSError:
            return None
        payload = data[_CHECKSUM_BYTES:]
        return payload if data[:_CHECKSUM_BYTES] == _checksum(key, payload) else None

    def write(self, key: str, payload: bytes) -> None:
        """Store an entry.

        The file is written in place, which costs a third as much as writing and renaming. That is safe, since
        a partial entry fails its checksum.
        """
        path, data = self._path(key), _checksum(key, payload) + payload
        try:
            try:
                _write_private(path, data)
            except FileNotFoundError:
                Path(self._entries).mkdir(mode=0o700, parents=True, exist_ok=True)
                Path(path).parent.mkdir(mode=0o700, exist_ok=True)
                _write_private(path, data)
        except FileNotFoundError:
            pass  # another process is clearing the cache
        except OSError as error:
            raise InputError(
                f"cannot write to the cache in {self.folder}: {error.strerror}; "
                'free some space ("candy-bio cache clear"), or choose another folder with --cache'
            ) from error

    def scratch_file(self, key: str) -> Path:
        """A place for a file that its user writes and checks. It is trimmed and cleared as entries are."""
        return Path(self._entries, key.partition(".")[2] or "scratch", key)

    def usage(self) -> tuple[int, int]:
        """The number of entries and their size in bytes."""
        sizes = [file.size for file in self._files(*self._subfolders())]
        return len(sizes), sum(sizes)

    def temporary(self, name: str) -> set[str]:
        """The files of the temporary entries that have this name."""
        return {file.path for file in self._files(name)}

    def forget(self, name: str, but: Collection[str] = ()) -> None:
        """Delete the temporary entries that have this name, except the files in `but`."""
        if not but:
            return shutil.rmtree(Path(self._entries, name), ignore_errors=True)
        for path in self.temporary(name).difference(but):
            Path(path).unlink(missing_ok=True)

    def trim(self) -> None:
        """Delete what served only a run that was killed, and make room if the cache is nearly full."""
        remove_abandoned(Path(self._entries))
        if self.estimated_size() <= _NEARLY_FULL * self.limit:
            return
        # By age times size, so that a run that outgrows the limit loses its images before its templates.
        now = time.time()
        files = list(self._files(*self._subfolders()))
        files.sort(key=lambda file: (now - file.last_used) * file.size, reverse=True)
        excess = sum(file.size for file in files) - _AFTER_TRIMMING * self.limit
        for file in files:
            if excess <= 0:
                break
            Path(file.path).unlink(missing_ok=True)
            excess -= file.size

    def trim_now_and_then(self) -> None:
        """`trim`, if this process has used the cache for a minute since it last did."""
        now = time.monotonic()
        if now > _last_trimmed.setdefault(self.folder, now) + _SECONDS_BETWEEN_TRIMS:
            _last_trimmed[self.folder] = now
            self.trim()

    def clear(self) -> None:
        """Delete every entry that can be deleted."""
        shutil.rmtree(self._entries, ignore_errors=True)

    def erase(self) -> None:
        """Delete every entry, or raise `OSError`. Unlike `clear`, it never leaves one without saying so."""
        if self.entries_folder.exists():
            shutil.rmtree(self._entries)

    def estimated_size(self) -> float:
        """The cache's size in bytes, estimated from a few shards. Listing a full cache takes a second."""
        sizes: list[int] = []
        for listed, shard in enumerate(_SHARDS, 1):  # noqa: B007
            sizes += [file.size for file in self._files(shard)]
            if len(sizes) >= _ENTRIES_SAMPLED:
                break
        others = self._files(*set(self._subfolders()).difference(_SHARDS))
        return sum(sizes) * len(_SHARDS) / listed + sum(file.size for file in others)

    def _subfolders(self) -> list[str]:
        return [path.name for path in Path(self._entries).glob("*")]

    def _files(self, *subfolders: str) -> Iterator[_File]:
        """The files in these subfolders. One that another process deletes meanwhile is passed over."""
        for name in subfolders:
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                os.scandir(f"{self._entries}/{name}") as files,
            ):
                for file in files:
                    with suppress(FileNotFoundError):
                        status = file.stat()
                        yield _File(file.path, status.st_size, status.st_mtime)


def _write_private(path: str, data: bytes) -> None:
    """Write a file that only its owner can read."""
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)


def _checksum(key: str, payload: bytes | memoryview) -> bytes:
    """The checksum of an entry. It covers the key too, so a file under another name fails it."""
    return xxhash.xxh3_64_digest(payload, seed=int(key[:16], 16))
