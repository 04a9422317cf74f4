"""Frames of gzip-compressed HDF5 datasets, from their stored chunks.

h5py inflates three times more slowly, holds the GIL meanwhile, and sets no bound on the size. A fingerprint
need not inflate at all. benchmarks/datasets.py measures what a whole command gains.
"""

import math
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import h5py
import imagecodecs
import numpy as np
import xxhash
from numpy.typing import NDArray

from candy_bio.database.readers.limits import MAX_FILE_BYTES

MAX_CHUNKS = 256
"""For each frame. With more, the loop would cost more than it saves."""
_GZIP = [h5py.h5z.FILTER_DEFLATE]
_SHUFFLED_GZIP = [h5py.h5z.FILTER_SHUFFLE, *_GZIP]


@dataclass(frozen=True)
class PackedFrame:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    shuffled: bool
    tile: tuple[int, ...]
    """The shape of the frame's part of a chunk."""
    depth: int
    """How many frames share a chunk."""
    layer: int
    """Which of those this is."""
    chunks: dict[tuple[int, ...], bytes]
    """By their corner in the frame."""

    def read(self) -> NDArray[Any]:
        if self.tile == self.shape and self.depth == 1:
            return self._inflated(*self.chunks.values())
        frame = np.empty(self.shape, self.dtype)
        for corner, packed in self.chunks.items():
            part = frame[tuple(slice(at, at + size) for at, size in zip(corner, self.tile, strict=True))]
            part[...] = self._inflated(packed)[tuple(map(slice, part.shape))]
        return frame

    def digest(self) -> str:
        form = self.shape, self.dtype.str, self.shuffled, self.tile, self.depth, self.layer
        content = list(map(xxhash.xxh3_128_hexdigest, self.chunks.values()))
        return xxhash.xxh3_128_hexdigest(repr((form, content)).encode())

    def _inflated(self, packed: bytes) -> NDArray[Any]:
        size = self.depth * math.prod(self.tile) * self.dtype.itemsize
        content = np.empty(size, np.uint8)
        if len(imagecodecs.deflate_decode(packed, out=content.data)) != size:
            raise ValueError("the chunk is too short")
        if self.shuffled:
            planes = content.reshape(self.dtype.itemsize, self.depth, 1, -1)[:, self.layer]
            return cv2.merge(list(planes)).ravel().view(self.dtype).reshape(self.tile)
        return content.view(self.dtype).reshape(self.depth, *self.tile)[self.layer]


def packed_frame(stored: h5py.Dataset, index: int | None) -> PackedFrame | None:
    """The frame at `index`, or with None the whole dataset. None if it is stored in some other way."""
    properties = stored.id.get_create_plist()
    filters = [properties.get_filter(place)[0] for place in range(properties.get_nfilters())]
    dtype = stored.dtype.newbyteorder("=")
    if filters not in (_GZIP, _SHUFFLED_GZIP) or stored.id.get_type() != h5py.h5t.py_create(dtype):
        return None
    if index is None:
        shape, tile, depth, layer, start = stored.shape, stored.chunks, 1, 0, []
    else:
        shape, tile, depth = stored.shape[1:], stored.chunks[1:], stored.chunks[0]
        layer, start = index % depth, [index - index % depth]
    starts = [range(0, length, size) for length, size in zip(shape, tile, strict=True)]
    file = stored.file
    # HDF5's versions disagree on whether a chunk's offset counts a user block.
    if math.prod(map(len, starts)) > MAX_CHUNKS or file.userblock_size:
        return None
    chunks = {}
    # Not read_direct_chunk: some h5py releases call it outside their lock, and it then fails on threads.
    with Path(file.filename).open("rb") as stream:
        for corner in product(*starts):
            place = stored.id.get_chunk_info_by_coord((*start, *corner))
            # A chunk may never have been written, or be stored as it is.
            if place.byte_offset is None or place.filter_mask or place.size > MAX_FILE_BYTES:
                return None
            stream.seek(place.byte_offset)
            chunks[corner] = stream.read(place.size)
    return PackedFrame(shape, dtype, filters == _SHUFFLED_GZIP, tile, depth, layer, chunks)
