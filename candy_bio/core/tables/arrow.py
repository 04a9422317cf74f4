"""Converting between Arrow and numpy.

Arrow's own conversions import pandas, which would double a command's time.
"""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def take(column: Any, rows: NDArray[np.integer]) -> Any:
    """The cells of an Arrow column in these rows."""
    return column.take(integers(rows))


def as_numpy(column: pa.Array) -> NDArray[Any]:
    """A column of numbers as a numpy array that shares its memory."""
    return np.from_dlpack(column)


def flags(column: pa.BooleanArray) -> NDArray[np.bool_]:
    """A column of booleans as a numpy mask."""
    return as_numpy(column.cast(pa.uint8())).view(bool)


def integers(values: NDArray[np.integer]) -> pa.Int64Array:
    """A numpy array of integers as an Arrow column."""
    return pa.Array.from_buffers(pa.int64(), len(values), [None, pa.py_buffer(values.astype(np.int64))])
