"""Between Arrow and numpy. Arrow's own conversions import pandas, which would double a command's time."""

import os
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

_CODECS = {".gz": "gzip", ".bz2": "bz2"}


def open_stream(path: Path, mode: Literal["r", "w"]) -> pa.NativeFile:
    """Compressed as its ending says. Given a name as text, Arrow refuses one that is not UTF-8."""
    wrap = pa.input_stream if mode == "r" else pa.output_stream
    return wrap(pa.OSFile(os.fsencode(path), mode), compression=_CODECS.get(path.suffix.lower()))


def take(column: Any, rows: NDArray[np.integer]) -> Any:
    return column.take(integers(rows))


def as_numpy(column: pa.Array) -> NDArray[Any]:
    """A view of a column of numbers."""
    return np.from_dlpack(column)


def flags(column: pa.BooleanArray) -> NDArray[np.bool_]:
    return as_numpy(column.cast(pa.uint8())).view(bool)


def integers(values: NDArray[np.integer]) -> pa.Int64Array:
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(values.astype(np.int64))])
