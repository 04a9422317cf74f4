"""How arrays with a value for each of very many trials stay out of memory. Only this package uses it.

Past `LARGE` values an array lives in a temporary file, which has no name and so goes with the process. It is
an ordinary numpy array, but only work that goes through `blocks` keeps it out of memory. Other code
calls the operations of `arrays`, `selecting` and `ScoreTable`.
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
    return size > LARGE


def release_pages() -> None:
    """Hand back what has been read of the temporary files. Windows does so by itself."""
    if sys.platform != "win32":
        for mapping in list(_mapped):
            mapping.madvise(mmap.MADV_DONTNEED)


def blocks(size: int, step: int | None = None) -> Iterator[slice]:
    """Slices that cover `size` rows; one empty slice if there are none."""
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
        self._pieces.append(piece.ravel())
        self._dtype, self.size = piece.dtype, self.size + piece.size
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
        if self._file is None:
            return np.concatenate(self._pieces)
        with self._file:
            _mapped.add(mapping := mmap.mmap(self._file.fileno(), 0))
        return np.frombuffer(mapping, self._dtype)


def joined(pieces: Iterable[NDArray[Any]]) -> NDArray[Any]:
    """One or more pieces of one type, end to end."""
    array = GrowingArray()
    for piece in pieces:
        array.append(piece)
    return array.finish()


def by_block(function: Callable[[slice], NDArray[Any]], size: int) -> NDArray[Any]:
    """What `function` gives for each block of rows, end to end. For arrays that are kept."""
    return joined(map(function, blocks(size)))


def in_memory(function: Callable[[slice], NDArray[Any]], size: int) -> NDArray[Any]:
    """As `by_block`, for a mask or small codes that are soon dropped."""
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
    return isinstance(rows, np.ndarray) and rows.dtype == bool


def sorted_array(pieces: Iterable[NDArray[Any]], size: int) -> NDArray[Any]:
    """The values of all the pieces in rising order. There are at most `size`, and none is NaN."""
    cuts, ends = [], [0]

    def sorted_runs() -> Iterator[NDArray[Any]]:
        for run in _gathered(pieces, size):
            run.sort()
            cuts.append(np.r_[run[::BLOCK], run[-1:]])
            ends.append(ends[-1] + run.size)
            yield run if needs_a_file(run.size) else run.copy()  # a large one is written to the file at once

    runs = np.split(joined(sorted_runs()), ends[1:-1])
    return runs[0] if len(runs) == 1 else joined(_merged(runs, np.unique(np.concatenate(cuts))))


def _gathered(pieces: Iterable[NDArray[Any]], size: int) -> Iterator[NDArray[Any]]:
    """The pieces in the fewest runs that are small enough to sort in memory. Each overwrites the last."""
    run, filled = None, 0
    for piece in pieces:
        if run is not None and filled + piece.size > run.size:
            yield run[:filled]
            filled = 0
        if run is None or piece.size > run.size:
            run = np.empty(max(min(size, _SORTED_AT_ONCE // piece.itemsize), piece.size), piece.dtype)
        run[filled : (filled := filled + piece.size)] = piece
    yield np.empty(0) if run is None else run[:filled]


def _merged(runs: list[NDArray[Any]], cuts: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Between two neighbouring cuts no run has more than a block, but any number may equal a cut."""
    starts = [0] * len(runs)
    for cut in cuts:
        below = [run[start : run.searchsorted(cut)] for run, start in zip(runs, starts, strict=True)]
        yield np.sort(np.concatenate(below))
        ends = [int(run.searchsorted(cut, "right")) for run in runs]
        equal = sum(ends) - sum(starts) - sum(map(len, below))
        yield from (np.full(rows.stop - rows.start, cut) for rows in blocks(equal))
        starts = ends
