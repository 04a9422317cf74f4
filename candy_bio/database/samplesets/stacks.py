"""Dask arrays with a sample in each chunk, which can tell when they still hold just what their sources load.

That lets a run on a sampleset read the sources themselves, with their cheap fingerprints and their cache
entries, after whole samples have been chosen, sorted or joined.
"""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.optimization import cull
from dask.utils import key_split
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import Source


@dataclass(frozen=True, eq=False)
class Read:
    """The dask task that loads a sample once for all variables. A failure is returned, not raised."""

    source: Source
    sample_key: str
    key: str = field(default_factory=lambda: f"read-{uuid.uuid4().hex}")

    def __call__(self) -> Any:
        try:
            return self.source.load()
        except AcquisitionError as error:
            error.add_note(f"in sample {self.sample_key}")
            return error


class VariableView(NamedTuple):
    """How one variable follows from what a `Read` gives."""

    name: str
    function: Callable[[Any], NDArray[Any]]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(frozen=True, eq=False)
class _Chunk:
    """The dask task that makes one sample of one variable."""

    view: VariableView
    read: Read

    def __call__(self, loaded: Any) -> NDArray[Any]:
        return self.view.function(loaded)[None]


def stack(view: VariableView, reads: Sequence[Read]) -> da.Array:
    """Return a variable as a lazy array of the shape (sample, *view.shape)."""
    name, corner = f"samples-{uuid.uuid4().hex}", (0,) * len(view.shape)
    graph: dict[Any, Any] = {read.key: (read,) for read in reads}
    graph |= {(name, row, *corner): (_Chunk(view, read), read.key) for row, read in enumerate(reads)}
    sizes = ((1,) * len(reads), *((length,) for length in view.shape))
    return da.Array(graph, name, sizes, meta=np.empty((0, *corner), view.dtype))


def unchanged_sources(array: Any, name: str) -> list[Source]:
    """Return each sample's source if the array is still their variable `name`, and else an empty list."""
    if not isinstance(array, da.Array) or array.numblocks != (len(array), *[1] * (array.ndim - 1)):
        return []
    if not {key_split(layer) for layer in array.dask.layers} <= {"samples", "getitem", "concatenate"}:
        return []
    keys = [(array.name, row, *[0] * (array.ndim - 1)) for row in range(len(array))]
    graph = dict(array.dask)
    chunks = [_chunk_of(graph[key]) for key in keys]
    if not all(chunks):
        chunks = _traced(cull(graph, keys)[0], keys, array.ndim)
    form = name, array.shape[1:], array.dtype
    if all(chunk and (chunk.view.name, chunk.view.shape, chunk.view.dtype) == form for chunk in chunks):
        return [chunk.read.source for chunk in chunks if chunk]
    return []


def _chunk_of(task: Any) -> _Chunk | None:
    """Return the `_Chunk` that a dask task calls, or None for any other task."""
    return task[0] if isinstance(task, tuple) and isinstance(task[0], _Chunk) else None


def _traced(graph: dict[Any, Any], keys: list[Any], dimensions: int) -> list[_Chunk | None]:
    """Return the `_Chunk` that each key's values come from unchanged, or None where they are changed.

    The graph is run with a tiny numbered array in place of each sample.
    Indexing within a sample, such as a flip, leaves its mark on that array, or is out of its bounds.
    """
    chunks = {key: chunk for key, task in graph.items() if (chunk := _chunk_of(task))}
    marker = np.arange(2 ** (dimensions - 1)).reshape(1, *[2] * (dimensions - 1))
    markers = {key: (np.add, marker, number * marker.size) for number, key in enumerate(chunks)}
    try:
        results = dask.get(graph | markers, keys)
    except (IndexError, ValueError):
        return [None]
    numbered = list(chunks.values())
    return [
        numbered[result.flat[0] // marker.size] if np.array_equal(result % marker.size, marker) else None
        for result in results
    ]
