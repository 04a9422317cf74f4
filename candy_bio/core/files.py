"""Writing files and folders atomically, so that each is either complete or absent.

Work in progress has a *scratch* name, which begins with a dot so that readers skip it. A process that is
killed cannot delete its scratch files. Their names therefore say which process made them, and the next writer
in that folder deletes them.
"""

import errno
import os
import re
import secrets
import shutil
import socket
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from candy_bio.core.errors import InputError

PARTIAL_PREFIX = ".partial-"
_SCRATCH_NAME = re.compile(r"\.partial-(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-")
_SECONDS_UNTIL_ABANDONED = 7 * 24 * 3600
"""The age at which another machine's scratch files are deleted. Its processes cannot be seen from here."""

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def scratch_name() -> str:
    """A new name for work in progress, which `remove_abandoned` deletes once this process has ended."""
    return f"{PARTIAL_PREFIX}{_machine()}-{os.getpid()}-{secrets.token_hex(6)}"


def remove_abandoned(folder: Path) -> None:
    """Delete the scratch files and folders that killed processes have left in a folder."""
    for path in folder.glob(f"{PARTIAL_PREFIX}*"):
        with suppress(OSError):  # it may be another user's, or another process may be deleting it
            if not _is_abandoned(path):
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _is_abandoned(path: Path) -> bool:
    """Whether the process that made a scratch file or folder has ended."""
    import psutil

    owner = _SCRATCH_NAME.match(path.name)
    if owner is None:
        return False
    if owner["machine"] == _machine():
        return not psutil.pid_exists(int(owner["process"]))
    return time.time() - path.stat().st_mtime > _SECONDS_UNTIL_ABANDONED


def _machine() -> str:
    """A short id of this machine. A container may have its host's name, so its namespace counts too."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition(":")[2]
    return f"{zlib.crc32(f'{socket.gethostname()} {namespace}'.encode()):08x}"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a new folder, open only to its owner, and delete it afterwards. By default it is in TMPDIR."""
    parent = parent or Path(tempfile.gettempdir())
    remove_abandoned(parent)
    scratch = parent / scratch_name()
    scratch.mkdir(mode=0o700)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def atomic_file(path: Path, *, overwrite: bool = False, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path, readable only by its owner, that becomes `path` when the block succeeds.

    `durable=False` skips the flush to disk, for files that can be made again.
    """
    with _errors_naming(path):
        remove_abandoned(path.parent)
        scratch = path.parent / f"{scratch_name()}{path.suffix}"
        scratch.touch(mode=0o600, exist_ok=False)
        try:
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
    """Give a scratch file its final name, unless a file of that name exists."""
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
    with _errors_naming(folder), scratch_folder(folder.parent) as scratch:
        yield scratch
        require_unused(folder)
        if folder.exists():
            remove_abandoned(folder)
            for partial in list(folder.glob(f"{PARTIAL_PREFIX}*")):  # kept, since its writer may be alive
                partial.rename(scratch / partial.name)
            folder.rmdir()
        scratch.rename(folder)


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
    """Make errors name `path`. They would name the scratch file, or for a full disk no file at all."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM or PARTIAL_PREFIX in str(error.filename):
            error.filename = str(path)
        raise
