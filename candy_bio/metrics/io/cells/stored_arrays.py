"""The arrays in NumPy, MATLAB and Parquet files. Nothing is unpickled."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import chosen_part, file_and_part

_SUFFIXES = (".npy", ".npz", ".mat", ".parquet", ".pq")


def holds_arrays(path: Path) -> bool:
    file = file_and_part(path)[0]
    if file.suffix.lower() in (".pkl", ".pickle", ".pt", ".pth"):
        raise InputError(f"{file} is a pickle, which could run code and is not read; save it with numpy.save")
    return file.suffix.lower() in _SUFFIXES


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """A file's arrays, or a table's columns, by name. `data.npz:NAME` gives that one alone."""
    file, part = file_and_part(path)
    suffix = file.suffix.lower()
    try:
        arrays = (
            _matlab(file) if suffix == ".mat" else _numpy(file, part) if "np" in suffix else _parquet(file)
        )
    except InputError:
        raise
    except (ValueError, OSError, EOFError, IndexError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{file} is damaged or holds pickled objects, which could run code and are not read; save "
                "plain numbers or text, as numpy.asarray(labels, dtype=str) gives"
            ) from None
        raise InputError(f"{file} cannot be read: {error}") from None
    if part or not arrays:
        return {part: arrays[chosen_part(file, part, list(arrays), "array")]}
    return arrays


def _numpy(file: Path, part: str) -> dict[str, NDArray[Any]]:
    loaded = np.load(file, mmap_mode="r", allow_pickle=False) if file.suffix.lower() == ".npz" else _npy(file)
    if isinstance(loaded, np.ndarray):
        return {name: loaded[name] for name in loaded.dtype.names} if loaded.dtype.names else {"": loaded}
    with loaded:
        return {name: loaded[name] for name in loaded.files if name == part or part not in loaded.files}


def _npy(file: Path) -> Any:
    """Mapped, so that a large matrix is read a row at a time."""
    try:
        return np.load(file, mmap_mode="r", allow_pickle=False)
    except ValueError:  # a message that names the cause
        return np.load(file, allow_pickle=False)


def _parquet(file: Path) -> dict[str, NDArray[Any]]:
    import pyarrow.parquet

    from candy_bio.metrics.io.columnar import KEY

    with file.open("rb") as stream:
        if KEY in (pyarrow.parquet.read_metadata(stream).metadata or {}):
            raise InputError(
                f"{file} holds a matcher's trials, and says which column is which; give it alone"
            )
        frame = pyarrow.parquet.read_table(stream).to_pandas()
    frame = frame.reset_index() if any(frame.index.names) else frame
    columns = {str(name): frame[name] for name in frame}
    return {
        name: np.stack(cells.tolist()) if len(cells) and isinstance(cells.iloc[0], np.ndarray) else cells
        for name, cells in columns.items()
    }


def _matlab(file: Path) -> dict[str, NDArray[Any]]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        variables = loadmat(file, squeeze_me=True)
    except MatReadError as error:
        raise ValueError(error) from None
    except NotImplementedError:
        variables = _matlab_hdf5(file)
    arrays: dict[str, NDArray[Any]] = {}
    for name, value in variables.items():
        if not name.startswith("__"):
            array = np.asarray(value)
            fields = {field: array[field].tolist() for field in array.dtype.names or ()}  # of a struct
            arrays |= {key: np.array(one) for key, one in fields.items()} or {name: array}
    return {name: np.array(one.tolist()) if one.dtype == object else one for name, one in arrays.items()}


def _matlab_hdf5(file: Path) -> dict[str, Any]:
    """Version 7.3, which stores arrays transposed, text as its code points, and a cell as a reference."""
    import h5py

    def value(stored: Any) -> Any:
        array = stored[()].T
        if array.dtype == object:
            return np.array([value(stored.file[cell]) for cell in array.ravel()])
        if stored.attrs.get("MATLAB_class") == b"char":
            array = np.array(["".join(map(chr, row)) for row in array])
        return array.squeeze()

    with h5py.File(file) as variables:
        return {name: value(one) for name, one in variables.items() if isinstance(one, h5py.Dataset)}
