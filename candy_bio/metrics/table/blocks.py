"""Keeping arrays that have a value for each of very many trials out of memory.

An array of more than `LARGE` values lives in a temporary file. The file has no name, so it disappears with
the process. The array is an ordinary numpy array, but it stays out of memory only if it is read a *block* of
rows at a time, through `blocks`.

Only this package uses this module. Other code calls the operations of `arrays`, `selecting` and `ScoreTable`.
"""

import mmap
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError

LARGE = 5_000_000
BLOCK = 2**19
_SORTED_AT_ONCE = 2**28  # bytes

_mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


def needs_a_file(size: int) -> bool:
    """Whether an array of this many values is kept in a temporary file."""
    return size > LARGE


def release_pages() -> None:
    """Free the memory that holds parts of the temporary files. Windows does so by itself."""
    if sys.platform != "win32":
        for mapping in list(_mapped):
            mapping.madvise(mmap.MADV_DONTNEED)


def blocks(size: int, step: int | None = None) -> Iterator[slice]:
    """Yield slices that cover `size` rows, and free the memory after each. No rows give one empty slice."""
    step = step or BLOCK
    for start in range(0, max(size, 1), step):
        yield slice(start, min(start + step, size))
        release_pages()


class GrowingArray:
    """A 1-D array that is given a piece at a time, and moves to a file once it is large."""

    def __init__(self) -> None:
        self.size = 0
        self._pieces: list[NDArray[Any]] = []
        self._file: IO[bytes] | None = None

    def append(self, piece: NDArray[Any]) -> None:
        """Add values at the end. All pieces must have one type."""
        self._pieces.append(piece.ravel())
        self._dtype = piece.dtype
        self.size += piece.size
        if not needs_a_file(self.size):
            return
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - `finish` closes it
            self._file.writelines(piece.data for piece in self._pieces)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"cannot keep scores in {tempfile.gettempdir()}: {error.strerror}; free some space, or set "
                "TMPDIR to another folder"
            ) from None
        self._pieces.clear()

    def finish(self) -> NDArray[Any]:
        """The whole array. Nothing can be appended after this."""
        if self._file is None:
            return np.concatenate(self._pieces)
        with self._file:
            mapping = mmap.mmap(self._file.fileno(), 0)
        _mapped.add(mapping)
        return np.frombuffer(mapping, self._dtype)


def joined(pieces: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """One or more pieces of one type, end to end."""
    array = GrowingArray()
    for piece in pieces:
        array.append(piece)
    return array.finish()


def by_block(function: Callable[[slice], NDArray[Any]], size: int) -> NDArray[Any]:
    """Call `function` for each block of rows, and join the results. A large result lives in a file."""
    return joined(map(function, blocks(size)))


def in_memory(function: Callable[[slice], NDArray[Any]], size: int) -> NDArray[Any]:
    """Like `by_block`, but the result stays in memory. It suits a mask or codes that are soon dropped."""
    if size <= BLOCK:
        return function(slice(0, size))
    values = np.empty(size, function(slice(0, 0)).dtype)
    for rows in blocks(size):
        values[rows] = function(rows)
    return values


def selected(values: NDArray[Any], rows: Any) -> NDArray[Any]:
    """`values[rows]`, which for a mask is taken a block at a time."""
    if is_mask(rows) and rows.size == values.size:
        return by_block(lambda block: values[block][rows[block]], values.size)
    return values[rows]


def is_mask(rows: Any) -> bool:
    """Whether an index is an array of booleans."""
    return isinstance(rows, np.ndarray) and rows.dtype == bool


def sorted_array(pieces: Iterable[NDArray[Any]], size: int) -> NDArray[Any]:
    """The values of all the pieces in rising order. There are at most `size`, and none is NaN.

    This is an external merge sort: runs that fit in memory are sorted one by one, and then merged.
    """
    cuts: list[NDArray[Any]] = []  # a value from every block of every run
    ends = [0]

    def sorted_runs() -> Iterator[NDArray[Any]]:
        for run in _gathered(pieces, size):
            run.sort()
            cuts.append(np.r_[run[::BLOCK], run[-1:]])
            ends.append(ends[-1] + run.size)
            # The next run overwrites this one. A large one is written to the file before that.
            yield run if needs_a_file(run.size) else run.copy()

    all_runs = joined(sorted_runs())
    runs = np.split(all_runs, ends[1:-1])
    if len(runs) == 1:
        return runs[0]
    return joined(_merged(runs, np.unique(np.concatenate(cuts))))


def _gathered(pieces: Iterable[NDArray[Any]], size: int) -> Iterator[NDArray[Any]]:
    """The pieces in the fewest runs that are small enough to sort in memory. Each overwrites the last."""
    run, filled = None, 0
    for piece in pieces:
        if run is not None and filled + piece.size > run.size:
            yield run[:filled]
            filled = 0
        if run is None or piece.size > run.size:
            room = min(size, _SORTED_AT_ONCE // piece.itemsize)
            run = np.empty(max(room, piece.size), piece.dtype)
        run[filled : filled + piece.size] = piece
        filled += piece.size
    yield np.empty(0) if run is None else run[:filled]


def _merged(runs: list[NDArray[Any]], cuts: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yield the values of the sorted runs in rising order, in pieces that fit in memory.

    Between two neighbouring cuts, no run has more than a block of values. Any number may equal a cut, so
    those are only counted.
    """
    starts = [0] * len(runs)
    for cut in cuts:
        below = [run[start : run.searchsorted(cut)] for run, start in zip(runs, starts, strict=True)]
        yield np.sort(np.concatenate(below))
        ends = [int(run.searchsorted(cut, "right")) for run in runs]
        equal = sum(ends) - sum(starts) - sum(map(len, below))
        yield from (np.full(rows.stop - rows.start, cut) for rows in blocks(equal))
        starts = ends
