"""Making a sampleset from a catalogue."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Header, Source, mask_of
from candy_bio.database.own_sources import with_sources
from candy_bio.database.samplesets import prepared
from candy_bio.database.samplesets.index import with_sample_index
from candy_bio.database.samplesets.stacks import Read, VariableView, stack
from candy_bio.imaging.intensity import to_grey

FORMAT_VERSION = 1


class Contents(NamedTuple):
    """What a sampleset holds, in the terms of a catalogue."""

    catalogue: pd.DataFrame
    description: str
    simulated: bool
    anatomy: Anatomy | None


def to_sampleset(contents: Contents, ragged: bool = False) -> xr.Dataset:
    """Return the lazy sampleset of pictures, regions or templates. `ragged` lets their shapes differ.

    A picture's `image` is grey. Where sizes differ it is float, with NaN below and to the right of the
    smaller frames. `colour` exists if any frame is stored in colour, and `mask` if any has an annotation.
    """
    catalogue = with_sources(contents.catalogue)
    sources = catalogue["source"].tolist()
    # Coordinates, not attributes, so that no operation on the sampleset can drop them.
    facts: dict[str, Any] = {"simulated": contents.simulated, "anatomy": contents.anatomy or ""}
    if sources and sources[0].history:
        views, more = prepared.views_and_facts(sources, ragged, contents.description)
        facts |= more
    else:
        views = _picture_views(sources, contents.description)
    reads = list(map(Read, sources, catalogue["key"]))
    variables = {view.name: (("sample", *dims), stack(view, reads)) for dims, view in views}
    if "failure" in variables:
        facts["failure"] = variables.pop("failure")
    metadata = {
        name: ("sample", column.to_numpy())
        for name, column in catalogue.drop(columns="source").items()
        if name not in variables and name not in facts
    }
    about: Mapping[str, Any] = {"description": contents.description, "format_version": FORMAT_VERSION}
    return with_sample_index(xr.Dataset(variables, metadata | facts, about))


def headers_of(sources: Iterable[Source]) -> set[Header]:
    """Return every shape and type among the frames that can be read."""
    headers = set()
    for source in {source.series: source for source in sources}.values():
        with suppress(AcquisitionError):  # it fails again, and is counted, when its pixels are asked for
            headers.add(source.header())
    return headers


def _picture_views(sources: list[Source], description: str) -> list[tuple[tuple[str, ...], VariableView]]:
    """Return the variables of a sampleset of pictures, each with its dimensions after `sample`."""
    headers = headers_of(sources)
    if not headers:
        raise InputError(f"{description}: no frame can be read; see `candy-bio database check`")
    sizes = {shape[:2] for shape, _ in headers}
    size = max(height for height, _ in sizes), max(width for _, width in sizes)
    dtype = np.result_type(*(dtype for _, dtype in headers))
    if len(sizes) > 1:
        dtype = np.result_type(dtype, np.float32)  # the padding is NaN
    views: list[tuple[tuple[str, ...], VariableView]] = [(("y", "x"), _view("image", to_grey, size, dtype))]
    if any(len(shape) == 3 for shape, _ in headers):
        views.append((("y", "x", "rgb"), _view("colour", _colour, (*size, 3), dtype)))
    if any(source.masked for source in sources):
        views.append((("y", "x"), _view("mask", mask_of, size, np.dtype(bool))))
    return views


def _view(
    name: str, convert: Callable[[Any], Any], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> VariableView:
    """Return the variable that holds `convert` of each picture, padded to one shape."""
    return VariableView(name, partial(_padded, convert, shape, dtype), shape, dtype)


def _padded(convert: Any, shape: tuple[int, ...], dtype: np.dtype[Any], loaded: Any) -> NDArray[Any]:
    """Convert a loaded picture, and pad it below and to the right. If loading failed, raise that error."""
    if isinstance(loaded, AcquisitionError):
        raise loaded
    frame = np.asarray(convert(loaded))
    if frame.dtype.kind == "f" and dtype.kind in "ui":
        frame = frame.round()
    if frame.shape == shape:
        return frame.astype(dtype, copy=False)
    block = np.full(shape, np.nan if dtype.kind == "f" else 0, dtype)
    block[: frame.shape[0], : frame.shape[1]] = frame
    return block


def _colour(frame: NDArray[Any]) -> NDArray[Any]:
    """Return a grey or colour frame as RGB."""
    return frame[..., :3] if frame.ndim == 3 else np.stack([frame] * 3, axis=2)
