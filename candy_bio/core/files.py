"""Writing that leaves a whole file or folder, or nothing."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from candy_bio.core.errors import InputError

PARTIAL_PREFIX = ".partial-"
"""Of work in progress, which a killed process leaves behind. Readers skip names that begin with a dot."""

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = False, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path, readable only by its owner, that becomes `path` when the block succeeds.

    `durable=False` skips the flush to disk, for files that can be made again.
    """
    with _errors_naming(path):
        handle, name = tempfile.mkstemp(prefix=PARTIAL_PREFIX, suffix=path.suffix, dir=path.parent)
        scratch = Path(name)
        try:
            os.close(handle)
            yield scratch
            if durable:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            if overwrite:
                scratch.replace(path)
            else:
                _publish_new(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


def _publish_new(scratch: Path, path: Path) -> None:
    try:
        path.hardlink_to(scratch)  # unlike a rename, this fails if another process got there first
    except OSError:
        if path.exists():
            raise InputError(f"{path} already exists and is not overwritten; choose another name") from None
        scratch.rename(path)  # exFAT and some network drives have no links


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, open only to its owner, that becomes `folder` when the block succeeds."""
    folder = folder.resolve()
    require_unused(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _errors_naming(folder):
        scratch = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=folder.parent))
        try:
            yield scratch
            require_unused(folder)
            if folder.exists():
                for partial in list(folder.glob(f"{PARTIAL_PREFIX}*")):  # kept, since its writer may be alive
                    partial.rename(scratch / partial.name)
                folder.rmdir()
            scratch.rename(folder)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def require_unused(folder: Path) -> None:
    """Refuse a place that `atomic_folder` could not take, so that no work is done in vain."""
    if folder.exists():
        if not folder.is_dir() or any(not path.name.startswith(PARTIAL_PREFIX) for path in folder.iterdir()):
            raise InputError(f"{folder} already exists and is not overwritten; choose another folder")
        # Path.is_mount raises on Windows before Python 3.12.
        if folder.samefile(Path()) or os.path.ismount(folder.resolve()):
            raise InputError(
                f"{folder.resolve()} is the working folder or a mounted drive; name a new folder inside it"
            )
    require_writable(folder.resolve().parent)


def require_writable(folder: Path) -> None:
    """Refuse a folder that can neither take files nor be made."""
    folder = folder.resolve()
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise InputError(f"{existing} is not a folder that you may write to; choose another place")


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    """A scratch name means nothing to the user, and a full disk's error has no name at all."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM or PARTIAL_PREFIX in str(error.filename):
            error.filename = str(path)
        raise
