"""A step's output as bytes, without pickle, so that reading it back can never run code.

The bytes are a 4-byte little-endian length, that much JSON describing the value, and the arrays' raw data.
"""

import json
import math
from typing import Any

import numpy as np

from candy_bio.core.samples import LitFrames, Region

_NUMERIC = "biufc"
"""numpy's letters for the kinds of array that can be stored."""
_LENGTH_BYTES = 4


def dumps(value: Any) -> bytes:
    """Encode arrays, regions, lit frames, numbers, text, and tuples, lists or dicts of them, as bytes."""
    chunks: list[bytes] = []
    header = json.dumps(_encode(value, chunks)).encode()
    return b"".join([len(header).to_bytes(_LENGTH_BYTES, "little"), header, *chunks])


def loads(data: bytes | memoryview) -> Any:
    """The value that `dumps` was given. Damaged bytes raise ValueError."""
    view = memoryview(data)
    header_end = _LENGTH_BYTES + int.from_bytes(view[:_LENGTH_BYTES], "little")
    try:
        description = json.loads(bytes(view[_LENGTH_BYTES:header_end]))
        return _Decoder(view[header_end:]).decode(description)
    except (TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"not an encoded value: {error}") from error


def _encode(value: Any, chunks: list[bytes]) -> list[Any]:
    """Describe a value as a JSON list that starts with its kind, and append its arrays' bytes to `chunks`.

    Raises TypeError for a value that would not come back as it was.
    """
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; return Region(image, mask), or a tuple of both")
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        raise TypeError("a named tuple would lose its names; return a dict")
    if isinstance(value, Region) and value.mask is not None:
        pixels, mask = _encode(np.asarray(value), chunks), _encode(value.mask, chunks)
        return ["region", pixels, mask, *_place_in_picture(value)]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _NUMERIC:
        array: Any = np.asarray(value)
        chunks.append((np.packbits(array) if array.dtype == bool else array).tobytes())
        return ["array", array.dtype.str, array.shape]
    if isinstance(value, LitFrames):
        return ["frames", _encode([value.images, value.lights, dict(value.bands)], chunks)]
    if isinstance(value, dict):
        return ["dict", _encode(list(value.items()), chunks)]
    if isinstance(value, tuple | list):
        return ["tuple" if isinstance(value, tuple) else "list", [_encode(item, chunks) for item in value]]
    if value is None or isinstance(value, int | float | str):
        return ["plain", value]
    raise TypeError(f"a {type(value).__name__} is not a numeric array, or a tuple, list or dict of them")


def _place_in_picture(region: Region) -> list[Any]:
    """A region's `size_in_picture` and `to_picture` as JSON values, as far as it has them."""
    size = None if region.size_in_picture is None else float(region.size_in_picture)
    if region.to_picture is not None:
        return [size, np.asarray(region.to_picture, float).tolist()]
    return [] if size is None else [size]


class _Decoder:
    """Rebuilds values from their descriptions, taking each array's bytes in turn from the data."""

    def __init__(self, data: memoryview) -> None:
        self._rest = data

    def decode(self, node: Any) -> Any:
        """The value that `_encode` described as this node."""
        match node:
            case ["array", dtype, shape]:
                return self._array(np.dtype(dtype), shape)
            case ["region", image, mask, size, to_picture]:
                return Region(self.decode(image), self.decode(mask), size, np.array(to_picture, float))
            case ["region", image, mask, *size]:
                return Region(self.decode(image), self.decode(mask), *size)
            case ["frames", fields]:
                return LitFrames(*self.decode(fields))
            case ["dict", items]:
                return dict(self.decode(items))
            case ["list", items]:
                return [self.decode(item) for item in items]
            case ["tuple", items]:
                return tuple(self.decode(item) for item in items)
            case ["plain", value]:
                return value
        raise ValueError("not an encoded value")

    def _array(self, dtype: np.dtype[Any], shape: list[int]) -> Any:
        """The next array of the data. Truth values are packed eight to a byte."""
        count = math.prod(shape)
        size = (count + 7) // 8 if dtype.kind == "b" else count * dtype.itemsize
        if dtype.kind not in _NUMERIC or not 0 <= size <= len(self._rest):
            raise ValueError("an encoded array is not numeric, or is cut short")
        data, self._rest = self._rest[:size], self._rest[size:]
        if dtype.kind == "b":
            array = np.unpackbits(np.frombuffer(data, np.uint8), count=count).view(bool)
        else:
            array = np.frombuffer(data, dtype).copy()
        return array.reshape(shape) if shape else array[0]
