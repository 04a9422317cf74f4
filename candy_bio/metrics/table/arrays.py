"""Operations on arrays that have a value for each trial.

A hundred million scores do not fit in memory, so a large array lives in a temporary file. It is still an
ordinary numpy array, but numpy's own operations would read all of it into memory. The functions here give the
same results, and work a block at a time.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.table.blocks import blocks, by_block, joined, needs_a_file, release_pages

SAFE_SIZE = 1e100


def as_scores(scores: ArrayLike) -> NDArray[np.float64]:
    """The scores as a flat array in double precision."""
    try:
        return np.asarray(scores, dtype=np.float64).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(f"scores must be numbers: {error}") from None


def safely_finite(scores: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Where arithmetic is safe: not NaN, not infinite, and not the largest float standing in for infinity."""
    return np.abs(scores) < np.float64(SAFE_SIZE)


def is_large(trials: int) -> bool:
    """Whether the scores of this many trials are kept in a file."""
    return needs_a_file(trials)


def filled(size: int, value: float) -> NDArray[np.float64]:
    """An array that has the same value throughout, as `np.full` gives."""
    return by_block(lambda rows: np.full(rows.stop - rows.start, value), size)


def concatenate(arrays: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """One or more flat arrays of one type, end to end."""
    return joined(array[rows] for array in arrays for rows in blocks(array.size))


def apply(function: Callable[..., NDArray[Any]], *arrays: Any, at_once: int | None = None) -> NDArray[Any]:
    """`function(*arrays)` as a flat array, for a function that treats each row on its own.

    `at_once` limits the number of rows in one call of the function.
    """
    row_blocks = blocks(len(arrays[0]), at_once)
    return joined(function(*(array[rows] for array in arrays)) for rows in row_blocks)


def equal(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether two arrays have the same values. NaN is equal to NaN."""
    if len(first) != len(second):
        return False
    return all(np.array_equal(first[rows], second[rows], equal_nan=True) for rows in blocks(len(first)))


def count(test: Callable[..., ArrayLike], *arrays: NDArray[Any]) -> int:
    """The number of rows in which `test(*arrays)` is true."""
    found = 0
    for rows in blocks(len(arrays[0])):
        found += int(np.count_nonzero(test(*(array[rows] for array in arrays))))
    return found


def largest(function: Callable[..., NDArray[Any]], *arrays: NDArray[Any]) -> float:
    """The largest finite value of `function(*arrays)`, or -inf if there is none."""
    found = -np.inf
    for rows in blocks(len(arrays[0])):
        with np.errstate(invalid="ignore"):
            values = function(*(array[rows] for array in arrays))
        found = float(values.max(initial=found, where=np.isfinite(values)))
    return found


def take(array: NDArray[Any], rows: NDArray[np.intp]) -> NDArray[Any]:
    """`array[rows]`, for row numbers in rising order."""
    pieces = []
    for block in blocks(len(array)):
        first, last = np.searchsorted(rows, [block.start, block.stop])
        pieces.append(array[rows[first:last]])
    return np.concatenate(pieces)


def put(array: NDArray[Any], rows: NDArray[np.integer], values: ArrayLike) -> None:
    """`array[rows] = values`."""
    array[rows] = values
    release_pages()
