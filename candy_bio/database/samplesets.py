"""A catalogue as a lazy `xarray.Dataset`, and back."""

import uuid
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.optimization import cull
from numpy.typing import NDArray

from candy_bio.core.anatomies import Anatomy, checked_anatomy
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Region, Source, mask_of
from candy_bio.database.readers.images import pixel_fingerprint
from candy_bio.database.readers.limits import Header
from candy_bio.database.sample_index import SampleIndex
from candy_bio.imaging.intensity import to_grey


class Contents(NamedTuple):
    """What a sampleset holds, in the terms of a catalogue."""

    catalogue: pd.DataFrame
    description: str
    simulated: bool
    anatomy: Anatomy | None


def to_sampleset(contents: Contents) -> xr.Dataset:
    """`image` is grey. Where sizes differ it is float, with NaN below and to the right of the smaller frames.

    `colour` exists if any frame is stored in colour, and `mask` if any has an annotation.
    """
    catalogue = contents.catalogue
    sources = catalogue["source"].tolist()
    headers = _headers(sources)
    if not headers:
        raise InputError(f"{contents.description}: no frame can be read; see `candy-bio database check`")
    sizes = {shape[:2] for shape, _ in headers}
    size = max(height for height, _ in sizes), max(width for _, width in sizes)
    dtype = np.result_type(*(dtype for _, dtype in headers), *[np.float32] * (len(sizes) > 1))
    variables: dict[str, Any] = {"image": (("sample", "y", "x"), _stack(to_grey, sources, size, dtype))}
    if any(len(shape) == 3 for shape, _ in headers):
        variables["colour"] = (("sample", "y", "x", "rgb"), _stack(_colour, sources, (*size, 3), dtype))
    if any(getattr(source, "annotation", "") or getattr(source, "masked", False) for source in sources):
        variables["mask"] = (("sample", "y", "x"), _stack(mask_of, sources, size, np.dtype(bool)))
    metadata = {
        name: ("sample", column.to_numpy()) for name, column in catalogue.drop(columns="source").items()
    }
    # Coordinates, not attributes, so that no operation on the sampleset can drop them.
    facts = {"simulated": contents.simulated, "anatomy": contents.anatomy or ""}
    samples = xr.Dataset(variables, metadata | facts, {"description": contents.description})
    return samples.set_xindex([name for name in metadata if name not in facts], SampleIndex)


def _headers(sources: list[Any]) -> set[Header]:
    headers, asked = set(), set()
    for source in sources:
        # Frames of one HDF5 dataset are alike, and so are those of one simulated camera.
        kind = (
            (source.path, source.dataset)
            if hasattr(source, "dataset")
            else id(getattr(source, "camera", source))
        )
        if kind in asked:
            continue
        asked.add(kind)
        try:
            headers.add(_header(source))
        except AcquisitionError:
            continue  # it fails again, and is counted, when its pixels are asked for
    return headers


def _header(source: Any) -> Header:
    if hasattr(source, "header"):
        return source.header()
    frame = (
        source if hasattr(source, "shape") else np.asarray(source.load())
    )  # a user's source need only load
    return frame.shape, frame.dtype


def _stack(view: Any, sources: list[Source], shape: tuple[int, ...], dtype: np.dtype[Any]) -> da.Array:
    name = f"frames-{uuid.uuid4().hex}"
    corner = (0,) * len(shape)
    graph = {
        (name, row, *corner): (partial(_block, view, source, shape, dtype),)
        for row, source in enumerate(sources)
    }
    chunks = ((1,) * len(sources), *((length,) for length in shape))
    return da.Array(graph, name, chunks, meta=np.empty((0, *corner), dtype))


def _block(view: Any, source: Source, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    frame = np.asarray(view(source.load()))
    if frame.dtype.kind == "f" and dtype.kind in "ui":
        frame = frame.round()
    if frame.shape == shape:
        return frame.astype(dtype, copy=False)[None]
    block = np.full(shape, np.nan if dtype.kind == "f" else 0, dtype)
    block[: frame.shape[0], : frame.shape[1]] = frame
    return block[None]


def _colour(frame: NDArray[Any]) -> NDArray[Any]:
    return frame[..., :3] if frame.ndim == 3 else np.stack([frame] * 3, axis=2)


class _Blocks:
    """An array's frames, one at a time. Computing a slice would walk the whole graph for each frame."""

    def __init__(self, array: Any) -> None:
        self.array = array

    @cached_property
    def _tasks(self) -> tuple[dict[Any, Any], str]:
        array = self.array.rechunk((1, -1, -1))
        return dict(array.__dask_graph__()), array.name

    def frame(self, row: int) -> Any:
        """A small function that gives one frame."""
        if not isinstance(self.array, da.Array):
            return partial(np.asarray, self.array[row : row + 1])
        graph, name = self._tasks
        return partial(dask.get, cull(graph, [(name, row, 0, 0)])[0], (name, row, 0, 0))


@dataclass(frozen=True, eq=False)
class ArrayFrame:
    """A frame of a sampleset, after whatever was done to it."""

    shape: tuple[int, ...]
    """With the NaN border, which `load` takes off."""
    dtype: np.dtype[Any]
    simulated: bool
    pixels: Any
    mask: Any = None

    @property
    def masked(self) -> bool:
        return self.mask is not None

    def load(self) -> NDArray[Any]:
        image = self.pixels()[0]
        size = (slice(None), slice(None))
        if image.dtype.kind == "f" and not (known := ~np.isnan(image)).all():
            if not known.any():
                raise AcquisitionError("blank image")
            rows, columns = np.flatnonzero(known.any(axis=1)), np.flatnonzero(known.any(axis=0))
            size = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        return Region(image[size], self.mask()[0][size] > 0) if self.mask else image[size]

    def fingerprint(self) -> str:
        image = self.load()
        return pixel_fingerprint(image) + (pixel_fingerprint(mask_of(image)) if self.mask else "")


class _Deferred:
    """Leaves a frame's part of the graph to be found when it is needed, and pickles as that part alone."""

    def __init__(self, blocks: _Blocks, row: int) -> None:
        self.blocks, self.row = blocks, row

    def __call__(self) -> NDArray[Any]:
        return self.blocks.frame(self.row)()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (self.blocks.frame(self.row),)


def from_sampleset(samples: Any) -> Contents:
    """The catalogue of a sampleset. Its sources read the `image` variable, never the original files."""
    if isinstance(samples, xr.DataArray):
        samples = samples.to_dataset(name="image")
    if not isinstance(samples, xr.Dataset):
        raise InputError(f"data must be a folder, a dataset or a sampleset, and not {type(samples).__name__}")
    if (
        "image" not in samples
        or set(samples["image"].dims) != {"sample", "y", "x"}
        or "person" not in samples
    ):
        raise InputError(
            "a sampleset needs a variable image with dimensions sample, y and x, and a coordinate person"
        )
    count = samples.sizes["sample"]
    if count == 0:
        raise InputError("the sampleset is empty")
    blocks = [
        _Blocks(samples[name].transpose("sample", "y", "x").data)
        for name in ("image", "mask")
        if name in samples
    ]
    catalogue = pd.DataFrame(
        {
            str(name): np.broadcast_to(variable.values, count)
            for name, variable in samples.variables.items()
            if variable.dims in (("sample",), ())
            and name not in ("sample", "simulated", "anatomy", "annotation")
        }
    ).astype({"person": str})
    if "key" not in catalogue:
        catalogue["key"] = [f"sample {row}" for row in range(count)]
    simulated = bool(samples.get("simulated", xr.DataArray(False)).any())
    form = (samples.sizes["y"], samples.sizes["x"]), samples["image"].dtype, simulated
    catalogue["source"] = [
        ArrayFrame(*form, *(_Deferred(array, row) for array in blocks)) for row in range(count)
    ]
    anatomy = str(np.ravel(samples.get("anatomy", ""))[0])
    return Contents(
        catalogue,
        f"a sampleset of {count:,} {'simulated ' * simulated}frames",
        simulated,
        checked_anatomy(anatomy, "the sampleset's anatomy") if anatomy else None,
    )
