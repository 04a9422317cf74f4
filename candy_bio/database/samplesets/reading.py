"""Turning a sampleset back into a catalogue, whatever a user has done to it.

If the user has only chosen, sorted or joined samples, the catalogue gets the original sources. Otherwise its
sources read the sampleset's variables, one sample at a time.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.optimization import cull
from numpy.typing import NDArray

from candy_bio.core.anatomies import checked_anatomy
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Header, History, Prepared, Region, Source
from candy_bio.database.samplesets import layouts
from candy_bio.database.samplesets.building import Contents
from candy_bio.database.samplesets.prepared import prepared_sample
from candy_bio.database.samplesets.stacks import unchanged_sources

_NOT_METADATA = (
    "sample",
    "simulated",
    "anatomy",
    "annotation",
    "made_by",
    "failure",
    "size_in_picture",
    "to_picture",
)
RowReader = Callable[[], Mapping[str, NDArray[Any]]]
"""Gives one sample of each variable."""


class _Rows:
    """Reads arrays one sample at a time. Computing a slice would walk the whole dask graph each time."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays = arrays

    @cached_property
    def _tasks(self) -> tuple[dict[Any, Any], dict[str, da.Array]]:
        """The dask graph of all the lazy arrays, and those arrays with one sample in each chunk."""
        lazy = {
            name: array.rechunk((1, *[-1] * (array.ndim - 1)))
            for name, array in self.arrays.items()
            if isinstance(array, da.Array)
        }
        return {key: task for array in lazy.values() for key, task in array.__dask_graph__().items()}, lazy

    def reader(self, row: int) -> RowReader:
        """Return a function that reads one sample, and holds only that sample's part of the graph."""
        graph, lazy = self._tasks
        keys = {name: (array.name, row, *[0] * (array.ndim - 1)) for name, array in lazy.items()}
        held = {name: array[row : row + 1] for name, array in self.arrays.items() if name not in lazy}
        return partial(_read_row, cull(graph, list(keys.values()))[0], keys, held)


def _read_row(graph: Any, keys: dict[str, Any], held: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """Compute one sample of each lazy array, and add those that are `held` in memory."""
    blocks = held | dict(zip(keys, dask.get(graph, list(keys.values())), strict=True))
    return {name: np.asarray(block)[0, ...] for name, block in blocks.items()}


class _Deferred:
    """A `RowReader` that cuts its part of the graph out only when it is called or pickled."""

    def __init__(self, rows: _Rows, row: int) -> None:
        self.rows, self.row = rows, row

    def __call__(self) -> Mapping[str, NDArray[Any]]:
        return self.rows.reader(self.row)()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (self.rows.reader(self.row),)


@dataclass(frozen=True, eq=False)
class ArrayFrame(Source):
    """The source of a picture in a sampleset. It loads the picture without its padding of NaN."""

    read: RowReader
    padded: Header
    has_mask: bool
    simulated: bool = False

    @property
    def masked(self) -> bool:
        return self.has_mask

    def header(self) -> Header:
        return self.padded

    def load(self) -> NDArray[Any]:
        row = self.read()
        image, size = row["image"], (slice(None), slice(None))
        if image.dtype.kind == "f" and not (known := ~np.isnan(image)).all():
            if not known.any():
                raise AcquisitionError("blank image")
            rows, columns = np.flatnonzero(known.any(axis=1)), np.flatnonzero(known.any(axis=0))
            size = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
        return Region(image[size], row["mask"][size] > 0) if self.has_mask else image[size]


@dataclass(frozen=True, eq=False)
class ArrayValues(Source):
    """The source of the regions or templates of one sample in a sampleset."""

    read: RowReader
    layout: layouts.Layout
    made_by: History
    simulated: bool = False

    @property
    def history(self) -> History:
        return self.made_by

    def load(self) -> Prepared:
        row = dict(self.read())
        if failure := str(row.pop("failure", "")):
            raise AcquisitionError(failure)
        numbers = (
            array for name, array in row.items() if not name.endswith(("size_in_picture", "to_picture"))
        )
        if any(array.dtype.kind == "f" and array.size and np.isnan(array).all() for array in numbers):
            raise AcquisitionError("its values are all NaN")
        parts = range(len(self.made_by.parts))
        by_part = [{name: array[part, ...] for name, array in row.items()} for part in parts]
        return prepared_sample([layouts.gathered(self.layout, arrays) for arrays in by_part])


def from_sampleset(samples: Any) -> Contents:
    """Return a sampleset's catalogue, with its description, its anatomy and whether it is simulated."""
    if isinstance(samples, xr.DataArray):
        is_picture = {"y", "x"} <= set(samples.dims)
        samples = samples.to_dataset(name="image" if is_picture else "template")
    if not isinstance(samples, xr.Dataset):
        raise InputError(f"data must be a folder, a dataset or a sampleset, and not {type(samples).__name__}")
    if "person" not in samples:
        raise InputError("a sampleset needs a dimension sample, and along it a coordinate person")
    if "sample" not in samples.dims:
        samples = samples.expand_dims("sample")
    count = samples.sizes["sample"]
    if count == 0:
        raise InputError("the sampleset is empty")
    simulated = bool(samples.get("simulated", xr.DataArray(False)).any())
    is_prepared = "made_by" in samples or "template" in samples or "part" in samples.dims
    sources = _prepared(samples, simulated) if is_prepared else _pictures(samples, simulated)
    catalogue = pd.DataFrame(
        {
            str(name): np.broadcast_to(variable.values, count)
            for name, variable in samples.variables.items()
            if variable.dims in (("sample",), ())
            and name not in _NOT_METADATA
            and not (is_prepared and str(name).startswith("template"))
        }
    ).astype({"person": str})
    if "key" not in catalogue:
        catalogue["key"] = [f"sample {row}" for row in range(count)]
    history = sources[0].history
    kind = "frames" if history is None else f"ready-made {history.kind}"
    anatomy = str(np.ravel(samples.get("anatomy", ""))[0])
    return Contents(
        catalogue.assign(source=sources),
        f"a sampleset of {count:,} {'simulated ' if simulated else ''}{kind}",
        simulated,
        checked_anatomy(anatomy, "the sampleset's anatomy") if anatomy else None,
    )


def _pictures(samples: xr.Dataset, simulated: bool) -> list[Source]:
    """Return a source for each sample of a sampleset of pictures."""
    if "image" not in samples or set(samples["image"].dims) != {"sample", "y", "x"}:
        raise InputError("a sampleset needs a variable image with dimensions sample, y and x, or a template")
    arrays = {
        name: samples[name].transpose("sample", "y", "x").data
        for name in ("image", "mask")
        if name in samples
    }
    sources = _unchanged(samples, list(arrays))
    if sources and any(source.masked for source in sources) == ("mask" in arrays):
        return sources
    rows, header = _Rows(arrays), (arrays["image"].shape[1:], samples["image"].dtype)
    return [
        ArrayFrame(_Deferred(rows, row), header, "mask" in arrays, simulated)
        for row in range(samples.sizes["sample"])
    ]


def _prepared(samples: xr.Dataset, simulated: bool) -> list[Source]:
    """Return a source for each sample of a sampleset of regions or templates."""
    layout, history = layout_and_history(samples)
    if missing := [name for name in layouts.required_variables(layout) if name not in samples]:
        raise InputError(f"the sampleset has lost its variable {missing[0]}, which its steps made")
    wanted = layouts.variables_of(layout)
    names = [name for name in wanted if name in samples]
    sources = _unchanged(samples, [*names, "failure"]) if names == wanted and "failure" in samples else []
    if sources and all(source.history == history for source in sources):
        return sources
    # Operations such as `where` on the whole sampleset give every variable the dimensions of their condition.
    if "size_in_picture" in names and not set(samples["size_in_picture"].dims) <= {"sample", "part"}:
        names.remove("size_in_picture")
    if "to_picture" in names and {"y", "x"} & set(samples["to_picture"].dims):
        names.remove("to_picture")
    arrays = {name: _by_sample_and_part(samples, name) for name in names}
    if "failure" in samples:
        arrays["failure"] = samples["failure"].variable.set_dims({"sample": samples.sizes["sample"]}).data
    rows = _Rows(arrays)
    return [
        ArrayValues(_Deferred(rows, row), layout, history, simulated)
        for row in range(samples.sizes["sample"])
    ]


def layout_and_history(samples: xr.Dataset) -> tuple[layouts.Layout, History]:
    """Return how a sampleset's values are laid out, and which steps made them.

    Both are recorded in the coordinate `made_by`. If a user built the sampleset, its variables' names tell.
    """
    parts = tuple(map(str, samples["part"].values)) if "part" in samples.dims else ("",)
    if "made_by" not in samples:
        if "template" in samples:
            return ["array", "template"], History(parts, (), "templates")
        return layouts.REGION, History(parts, (), "regions")
    try:
        (text,) = set(np.ravel(samples["made_by"]).tolist())
        record = json.loads(text)
        layouts.variables_of(record["layout"])
        steps = tuple((str(kind), str(parameters)) for kind, parameters in record["steps"])
        return record["layout"], History(
            parts, steps, str(record["kind"]), tuple(map(str, record["trained_on"]))
        )
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            "the sampleset's coordinate made_by is damaged, or it joins samples that different steps made"
        ) from None


def _by_sample_and_part(samples: xr.Dataset, name: str) -> Any:
    """Return a variable's array with the dimensions (sample, part, ...), adding those that it lacks."""
    variable = samples[name].variable
    own = {
        dimension: size for dimension, size in variable.sizes.items() if dimension not in ("sample", "part")
    }
    if own.keys() == {"y", "x"}:
        own = {"y": own["y"], "x": own["x"]}
    return variable.set_dims(
        {"sample": samples.sizes["sample"], "part": samples.sizes.get("part", 1), **own}
    ).data


def _unchanged(samples: xr.Dataset, names: list[str]) -> list[Source]:
    """Return the sources that the variables came from, or an empty list if any variable has been changed."""
    first, *others = (unchanged_sources(samples[name].data, name) for name in names)
    in_order = all(samples[name].dims[:1] == ("sample",) for name in names)
    upright = "image" not in names or samples["image"].dims[-2:] == ("y", "x")
    same = all(list(map(id, sources)) == list(map(id, first)) for sources in others)
    return first if in_order and upright and same else []


def values_of(samples: Any) -> list[Any]:
    """Read what a sampleset holds, as the list that a step's `fit` or a matcher's `compare` takes.

    Parameters
    ----------
    samples : xarray.Dataset
        Pictures, or regions or templates from `candy_bio.transform`. All are read into memory.

    Returns
    -------
    list
        A value for each part of each sample, one after the other.

    Raises
    ------
    AcquisitionError
        If a sample has failed. Choose the others first, by the coordinate `failure`.
    """
    return list(each_value(samples))


def each_value(samples: Any) -> Iterator[Any]:
    """Yield what `values_of` returns, reading one sample at a time."""
    catalogue = from_sampleset(samples).catalogue
    for key, source in zip(catalogue["key"], catalogue["source"], strict=True):
        try:
            loaded = source.load()
        except AcquisitionError as error:
            raise AcquisitionError(f"{key}: {error}") from None
        yield from loaded.values if isinstance(loaded, Prepared) else [loaded]
