"""Results on disk, by a key that covers everything that they depend on."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import xxhash

from candy_bio.core.errors import InputError
from candy_bio.core.files import atomic_file

DEFAULT_LIMIT = "10GB"
_CHECKSUM_BYTES = 8
_UNITS = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


def key_of(*parts: str | bytes) -> str:
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(xxhash.xxh3_128_digest(part.encode() if isinstance(part, str) else part))
    return digest.hexdigest()


@dataclass(frozen=True)
class Cache:
    """A folder of entries. Any number of runs may share it, and any entry may vanish at any time."""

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
    def _entries(self) -> Path:
        # Only this subfolder is ever trimmed or cleared, so naming a folder of one's own files is harmless.
        return self.folder / "candy-bio-entries"

    def read(self, key: str) -> memoryview | None:
        """The entry, or None if it is missing or damaged."""
        path = f"{self._entries}/{key[:2]}/{key}"
        try:
            with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - pathlib would triple a small read
                data = memoryview(file.readall())
            os.utime(path)
        except OSError:
            return None
        payload = data[_CHECKSUM_BYTES:]
        return payload if data[:_CHECKSUM_BYTES] == _checksum(key, payload) else None

    def write(self, key: str, payload: bytes) -> None:
        shard = self._entries / key[:2]
        try:
            if not shard.is_dir():
                self._entries.mkdir(mode=0o700, parents=True, exist_ok=True)
                shard.mkdir(mode=0o700, exist_ok=True)
            with (
                atomic_file(shard / key, overwrite=True, durable=False) as scratch,
                scratch.open("wb") as file,
            ):
                file.writelines([_checksum(key, payload), payload])
        except FileNotFoundError:
            pass  # another process is clearing the cache
        except OSError as error:
            raise InputError(
                f"cannot write to the cache in {self.folder}: {error.strerror}; "
                'free some space ("candy-bio cache clear"), or choose another folder with --cache'
            ) from error

    def scratch_file(self, key: str) -> Path:
        """A place for a file that its user writes and checks. It is trimmed and cleared as entries are."""
        return self._entries / "zz" / key

    def usage(self) -> tuple[int, int]:
        """The number of entries and their size in bytes."""
        sizes = [size for _, size, _ in self._files()]
        return len(sizes), sum(sizes)

    def trim(self, forget: str | None = None) -> None:
        """Bring the cache within its limit, after deleting the entries whose keys end in `forget`."""
        files = []
        for file in self._files():
            if forget and file[2].endswith(forget):
                Path(file[2]).unlink(missing_ok=True)
            else:
                files.append(file)
        # By age times size, so that a run that outgrows the limit loses its images before its templates.
        now = time.time()
        files.sort(key=lambda file: (file[0] - now) * file[1])
        excess = sum(size for _, size, _ in files) - self.limit
        for _, size, path in files:
            if excess <= 0:
                break
            Path(path).unlink(missing_ok=True)
            excess -= size

    def clear(self) -> None:
        shutil.rmtree(self._entries, ignore_errors=True)

    def _files(self) -> Iterator[tuple[float, int, str]]:
        for shard in self._entries.glob("??"):
            with suppress(FileNotFoundError), os.scandir(shard) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        status = entry.stat()
                        yield status.st_mtime, status.st_size, entry.path


def _checksum(key: str, payload: bytes | memoryview) -> bytes:
    return xxhash.xxh3_64_digest(payload, seed=int(key[:16], 16))
