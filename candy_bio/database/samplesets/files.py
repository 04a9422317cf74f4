"""Saving and opening samplesets as netCDF-4 files, which any tool that reads HDF5 can also open."""

import base64
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from candy_bio import arrays
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.files import atomic_file
from candy_bio.core.toml_files import require_version
from candy_bio.database.samplesets.building import FORMAT_VERSION
from candy_bio.database.samplesets.index import with_sample_index
from candy_bio.database.samplesets.reading import from_sampleset

_ENCODED = "candy-bio arrays in base64"
_BYTES_AT_ONCE = 2**23


def save_samples(samples: xr.Dataset, path: str | PathLike[str]) -> None:
    """Compute a sampleset and write it, a few samples at a time, whole or not at all.

    `to_netcdf` writes the same format, but neither compresses nor takes templates of differing shapes.

    Parameters
    ----------
    samples : xarray.Dataset
        Pictures, regions or templates.
    path : path
        A new file, such as "regions.nc".
    """
    path = Path(path).expanduser()
    if path.exists():
        raise InputError(f"{path} already exists and is not overwritten; choose another name")
    from_sampleset(samples)  # refuses what could not be used again
    samples = samples.drop_indexes(list(samples.xindexes)).drop_encoding()
    # Each write costs a millisecond, so samples are written a few megabytes at a time.
    fitting = _BYTES_AT_ONCE * samples.sizes.get("sample", 1) // max(samples.nbytes, 1)
    samples_per_write = int(np.clip(fitting, 1, 64))
    lazy = {name: one for name, one in samples.variables.items() if one.chunks and "sample" in one.dims}
    samples = samples.assign({name: one.chunk({"sample": samples_per_write}) for name, one in lazy.items()})
    encoding = {}
    for name, variable in list(samples.data_vars.items()):
        if name == "template" and variable.dtype == object:
            text = _each(_encoded, variable).values
            samples[name] = xr.Variable(variable.dims, text, {"content": _ENCODED})
        elif variable.ndim > 2 and variable.size:
            sizes = tuple(1 if dimension == "sample" else size for dimension, size in variable.sizes.items())
            encoding[name] = {"zlib": True, "complevel": 1, "chunksizes": sizes}
    samples = samples.assign_attrs(format_version=FORMAT_VERSION)
    try:
        with atomic_file(path) as scratch:
            samples.to_netcdf(scratch, engine="h5netcdf", encoding=encoding)
    except AcquisitionError as error:
        where = " ".join(getattr(error, "__notes__", ()))
        raise InputError(f"{path} is not written: {error} {where}; leave that sample out") from None


def open_samples(path: str | PathLike[str]) -> xr.Dataset:
    """Open what `save_samples` or a sampleset's `to_netcdf` wrote. No pixels are read, and no code runs.

    Parameters
    ----------
    path : path
        The netCDF file.

    Returns
    -------
    xarray.Dataset
        The lazy sampleset, with a sample in each chunk.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from candy_bio.database import Dorsal
    >>> with TemporaryDirectory() as folder:
    ...     save_samples(Dorsal(subjects=4).samples().isel(sample=[0, 1]), f"{folder}/two.nc")
    ...     with open_samples(f"{folder}/two.nc") as samples:
    ...         print(samples.sizes["sample"])
    2
    """
    path = Path(path).expanduser().resolve()
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        stored = xr.open_dataset(path, engine="h5netcdf", chunks={})
    except (OSError, ValueError, KeyError):
        raise InputError(f"{path} is damaged, or is no netCDF-4 file") from None
    require_version(np.asarray(stored.attrs.get("format_version", 1)).tolist(), FORMAT_VERSION, path)
    if "sample" not in stored.dims or "person" not in stored:
        raise InputError(f"{path} is no sampleset: it lacks the dimension sample or the coordinate person")
    samples = stored.chunk(dict.fromkeys(stored.dims, -1) | {"sample": 1})
    samples = samples.assign_coords({name: stored[name].variable.compute() for name in stored.coords})
    if "template" in samples and samples["template"].attrs.get("content") == _ENCODED:
        samples["template"] = _each(_decoded, samples["template"]).drop_attrs()
    samples = with_sample_index(samples)
    samples.set_close(stored.close)
    return samples


def _each(function: Any, variable: xr.DataArray) -> xr.DataArray:
    """Apply a function lazily to each object of a variable."""
    return xr.apply_ufunc(
        np.frompyfunc(function, 1, 1), variable, dask="parallelized", output_dtypes=[object]
    )


def _encoded(value: Any) -> str:
    """Return a template of any shape as text, which netCDF can store."""
    return base64.b64encode(arrays.dumps(value)).decode()


def _decoded(text: str) -> Any:
    """Return the template that `_encoded` was given."""
    try:
        return arrays.loads(base64.b64decode(text))
    except ValueError:
        raise InputError("a template in the sampleset's file is damaged") from None
