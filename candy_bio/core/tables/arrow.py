"""Between Arrow and numpy. Arrow's own conversions import pandas, which would double a command's time."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def take(column: Any, rows: NDArray[np.integer]) -> Any:
    return column.take(integers(rows))


def as_numpy(column: pa.Array) -> NDArray[Any]:
    """A view of a column of numbers."""
    return np.from_dlpack(column)


def flags(column: pa.BooleanArray) -> NDArray[np.bool_]:
    return as_numpy(column.cast(pa.uint8())).view(bool)


def integers(values: NDArray[np.integer]) -> pa.Int64Array:
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(values.astype(np.int64))])
