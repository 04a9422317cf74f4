"""Reading frames from HDF5 files safely.

A file may come from anyone. So links and external storage, which could lead to other files, are refused, and
so is a frame or a chunk that is too large to decode.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import h5py
import xxhash
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError, CandyError
from candy_bio.core.samples import Header, Source, pixel_fingerprint
from candy_bio.database.readers.limits import MAX_FILE_BYTES, require_size

MISSING_FRAMES = "missing frames"
_MOST_CHUNKS_HASHED = 256
_GZIP = [h5py.h5z.FILTER_DEFLATE]
_SHUFFLED_GZIP = [h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE]


@contextmanager
def opened(path: str | PathLike[str]) -> Iterator[h5py.File]:
    """Open a file. Whatever goes wrong in reading it becomes an `AcquisitionError`."""
    if not Path(path).is_file():
        raise AcquisitionError("file not found")
    try:
        with h5py.File(path, "r") as file:
            yield file
    except CandyError:
        raise
    except PermissionError as error:
        raise AcquisitionError("file cannot be read: Permission denied") from error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise AcquisitionError("truncated or damaged HDF5 file") from error


def member(group: h5py.Group, name: str) -> Any:
    """Return the group or the dataset at `name`, or None. Refuse a link on the way to it."""
    found = group
    for part in filter(None, name.split("/")):
        link = found.get(part, getlink=True) if isinstance(found, h5py.Group) else None
        if link is None:
            return None
        if not isinstance(link, h5py.HardLink):
            raise AcquisitionError("HDF5 link refused: data must be stored in the file itself")
        found = found[part]
    return found


def array(group: h5py.Group, name: str) -> h5py.Dataset:
    """Return the dataset at `name`, if it holds numbers and is safe to read a frame at a time."""
    stored = member(group, name)
    if not isinstance(stored, h5py.Dataset):
        raise AcquisitionError(MISSING_FRAMES)
    if stored.external or stored.is_virtual:
        raise AcquisitionError("external HDF5 storage refused: data must be stored in the file itself")
    if stored.dtype.kind not in "uif":
        raise AcquisitionError("HDF5 dataset does not hold numbers")
    if stored.chunks and math.prod(stored.chunks) * stored.dtype.itemsize > MAX_FILE_BYTES:
        raise AcquisitionError(f"HDF5 chunk is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return stored


class Frames:
    """The frames of one dataset of an open file: those along its first axis, or the dataset as one frame."""

    def __init__(self, file: h5py.File, name: str, stacked: bool = True) -> None:
        self.stored = stored = array(file, name)
        self.shape = shape = stored.shape[1:] if stacked else stored.shape
        self.dtype = stored.dtype.newbyteorder("=")
        if not (len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4))) or 0 in shape:
            raise AcquisitionError("HDF5 frame is not a single grey or colour image")
        require_size(shape)

    def read(self, index: int | None) -> NDArray[Any]:
        """Return the frame at `index`, or with None the whole dataset as one frame."""
        self._require(index)
        return self.stored[() if index is None else index].astype(self.dtype, copy=False)

    def digest(self, index: int | None) -> str:
        """Return text that changes whenever the frame does. Run folders record it, so it must not change."""
        self._require(index)
        return self._compressed_digest(index) or pixel_fingerprint(self.read(index))

    def _require(self, index: int | None) -> None:
        """Refuse an index past the last frame."""
        if index is not None and index >= len(self.stored):
            raise AcquisitionError(MISSING_FRAMES)

    def _compressed_digest(self, index: int | None) -> str | None:
        """Hash a gzip frame as it is stored, which is far quicker than reading it. None for other frames."""
        stored = self.stored
        properties = stored.id.get_create_plist()
        filters = [properties.get_filter(place)[0] for place in range(properties.get_nfilters())]
        plain_type = stored.id.get_type() == h5py.h5t.py_create(self.dtype)
        if filters not in (_GZIP, _SHUFFLED_GZIP) or not plain_type or stored.file.userblock_size:
            return None
        if index is None:
            tile, depth, layer, first_frame = stored.chunks, 1, 0, []
        else:  # several frames may share a chunk
            tile, depth = stored.chunks[1:], stored.chunks[0]
            layer = index % depth
            first_frame = [index - layer]
        starts = [range(0, length, size) for length, size in zip(self.shape, tile, strict=True)]
        if math.prod(map(len, starts)) > _MOST_CHUNKS_HASHED or not _fully_written(stored):
            return None
        hashes = []
        for corner in itertools.product(*starts):
            skipped_filters, content = stored.id.read_direct_chunk((*first_frame, *corner))
            if skipped_filters:
                return None
            hashes.append(xxhash.xxh3_128_hexdigest(content))
        layout = self.shape, self.dtype.str, filters == _SHUFFLED_GZIP, tile, depth, layer
        return xxhash.xxh3_128_hexdigest(repr((layout, hashes)).encode())


def _fully_written(stored: h5py.Dataset) -> bool:
    """Say whether the file holds every chunk of a dataset. An unwritten chunk has no bytes to hash."""
    counts = (math.ceil(length / size) for length, size in zip(stored.shape, stored.chunks, strict=True))
    return bool(stored.id.get_num_chunks() == math.prod(counts))


@dataclass(frozen=True)
class Hdf5Frame(Source):
    """The source of a frame in a dataset of an HDF5 file."""

    path: str
    dataset: str
    index: int | None = None
    """Along the first axis; None if the dataset is a single frame."""

    def load(self) -> NDArray[Any]:
        return self.load_series([self])[0]

    def fingerprint(self) -> str:
        return self.fingerprint_series([self])[0]

    def header(self) -> Header:
        with opened(self.path) as file:
            frames = self.frames(file)
            return frames.shape, frames.dtype

    @property
    def series(self) -> tuple[str, str]:
        return self.path, self.dataset

    @property
    def files(self) -> tuple[str, ...]:
        return (self.path,)

    def load_series(self, sources: Sequence[Self]) -> list[NDArray[Any]]:
        with opened(self.path) as file:
            frames = self.frames(file)
            return [frames.read(source.index) for source in sources]

    def fingerprint_series(self, sources: Sequence[Self]) -> list[str]:
        with opened(self.path) as file:
            frames = self.frames(file)
            return [frames.digest(source.index) for source in sources]

    def frames(self, file: h5py.File) -> Frames:
        """Return the frames of this source's dataset in the open file."""
        return Frames(file, self.dataset, stacked=self.index is not None)


def structure(path: Path, limit: int = 40) -> list[str]:
    """Return a line for each dataset, link and attribute of a file, up to `limit` lines."""
    lines: list[str] = []

    def describe(group: h5py.Group, prefix: str) -> None:
        lines.extend(f"{prefix or '/'}  attribute {name}" for name in group.attrs)
        for name in group:
            if len(lines) > limit:
                return
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                lines.append(f"{prefix}{name}  link, not followed")
            elif isinstance(found := group[name], h5py.Group):
                if prefix.count("/") < limit:
                    describe(found, f"{prefix}{name}/")
            else:
                attributes = f"  attributes {', '.join(found.attrs)}" if found.attrs else ""
                lines.append(f"{prefix}{name}  {getattr(found, 'shape', '')} {found.dtype}{attributes}")

    with opened(path) as file:
        describe(file, "")
    return lines if len(lines) <= limit else [*lines[:limit], "..."]
