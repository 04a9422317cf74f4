"""The arrays in NumPy, MATLAB, HDF5 and Parquet files. Nothing is unpickled."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.tables import account_of_parts, chosen_part, file_and_part
from candy_bio.metrics.io.columnar import PARQUET, is_columnar

_PICKLES = (".pkl", ".pickle", ".pt", ".pth")
_HDF5 = (".h5", ".hdf5")
_SUFFIXES = (".npy", ".npz", ".mat", *_HDF5, *PARQUET)
_DAMAGE = (ValueError, OSError, EOFError, IndexError, KeyError, TypeError, zipfile.BadZipFile, zlib.error)

Arrays = dict[str, Any]
"""Arrays by their names. A column of a Parquet file or of a pandas table stays a pandas series."""


class StoredArrays(NamedTuple):
    """The arrays that a path names, and the names of all that its file holds."""

    file: Path
    arrays: Arrays
    names: list[str]

    def accounts(self, used: Collection[str]) -> tuple[Account, ...]:
        """The account of the file's arrays, unless all are `used`."""
        if len(used) == len(self.names):
            return ()
        return (account_of_parts(self.file, self.names, used, "array"),)


def holds_arrays(path: Path) -> bool:
    """Whether a file's ending says that it holds arrays, and not text. A pickle is refused."""
    file = file_and_part(path)[0]
    if file.suffix.lower() in _PICKLES:
        raise InputError(f"{file} is a pickle, which could run code and is not read; save it with numpy.save")
    return file.suffix.lower() in _SUFFIXES


def load_arrays(path: Path) -> StoredArrays:
    """A file's arrays, or a table's columns. `data.mat:NAME` gives one array, struct or group."""
    file, part = file_and_part(path)
    try:
        arrays = _load(file, part)
    except InputError:
        raise
    except _DAMAGE as error:
        if "allow_pickle" in str(error) or "Python objects" in str(error):
            raise InputError(
                f"{file} is damaged or holds pickled objects, which could run code and are not read; save "
                "plain numbers or text, as numpy.asarray(labels, dtype=str) gives"
            ) from None
        raise InputError(f"{file} is damaged or was cut short ({error}); copy or save it again") from None

    chosen = [name for name in arrays if not part or f"/{part}/" in f"/{name}/"]
    if part in arrays or not chosen:
        chosen = [chosen_part(file, part, list(arrays), "array")]
    # A field of a struct goes by its own name, unless another has that name too.
    fields = {name: name if file.suffix.lower() in PARQUET else name.rpartition("/")[2] for name in chosen}
    uses = Counter(fields.values())
    short = {name: field for name, field in fields.items() if uses[field] == 1}
    named = {short.get(name, name): arrays[name] for name in chosen}
    return StoredArrays(file, named, [short.get(name, name) for name in arrays])


def _load(file: Path, part: str) -> Arrays:
    """Every array by its full name, such as `results/genuine`."""
    suffix = file.suffix.lower()
    if suffix in PARQUET:
        return _parquet(file)
    if suffix in _HDF5:
        return _hdf5(file)
    if suffix == ".mat":
        return _matlab(file)
    # Mapping reads a large matrix a row at a time, and finds a file cut short before making room for it.
    loaded = np.load(file, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {name: loaded[name] for name in loaded.dtype.names} if loaded.dtype.names else {"": loaded}
    with loaded:
        wanted = [part] if part in loaded.files else loaded.files  # another array may hold pickles
        return dict.fromkeys(loaded.files) | {name: loaded[name] for name in wanted}


def _parquet(file: Path) -> Arrays:
    """The columns of a Parquet file."""
    import pyarrow.parquet

    if is_columnar(file):
        raise InputError(f"{file} holds a matcher's trials, and says which column is which; give it alone")
    with file.open("rb") as stream:
        return frame_arrays(pyarrow.parquet.read_table(stream).to_pandas())


def frame_arrays(frame: Any) -> Arrays:
    """The columns of a pandas table. A column of vectors becomes a matrix.

    The index is a column too if it has a name, or if it holds text, which then names the samples.
    """
    if not any(frame.index.names) and frame.index.inferred_type == "string":
        frame = frame.rename_axis("name")
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    arrays = {}
    for name, cells in frame.items():
        if str(name) in arrays:
            raise InputError(f'two columns are called "{name}"; rename one')
        holds_vectors = len(cells) and isinstance(cells.iloc[0], np.ndarray | list)
        arrays[str(name)] = np.stack(cells.tolist()) if holds_vectors else cells
    return arrays


def _matlab(file: Path) -> Arrays:
    """The variables of a MATLAB file, with an array for each field of a struct."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        variables = loadmat(file, squeeze_me=True)
    except MatReadError as error:
        raise ValueError(error) from None
    except NotImplementedError:  # version 7.3
        return _hdf5(file)

    def fields(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
        """A variable as plain arrays. A cell array becomes one, and a struct one for each field."""
        array = np.asarray(value)
        if array.dtype.names:
            for field in array.dtype.names:
                yield from fields(f"{name}/{field}", array[field].tolist())
        else:
            yield name, _stacked(array.ravel().tolist()) if array.dtype == object else array

    named = (fields(name, value) for name, value in variables.items() if not name.startswith("__"))
    return dict(field for variable in named for field in variable)


def _hdf5(file: Path) -> Arrays:
    """The datasets of an HDF5 file, at any depth. A MATLAB 7.3 file is one, with a group for each struct."""
    import h5py

    from_matlab = file.suffix.lower() == ".mat"
    arrays = {}

    def matlab_value(dataset: h5py.Dataset) -> NDArray[Any]:
        """Decode a dataset. MATLAB stores arrays transposed, text as code points, and cells as references."""
        if not isinstance(dataset, h5py.Dataset) or dataset.attrs.get("MATLAB_empty"):
            return np.zeros(0)
        array = dataset[()].T
        if array.dtype == object:
            return _stacked([matlab_value(dataset.file[cell]) for cell in array.ravel()])
        if dataset.attrs.get("MATLAB_class") == b"char":
            array = np.array(["".join(map(chr, row)) for row in array])
        return array.squeeze()

    def collect(name: str, item: Any) -> None:
        if "pandas_type" in item.attrs:
            raise InputError(
                f"{file} is in a layout of pandas' own; save the table with to_parquet or to_csv"
            )
        if not isinstance(item, h5py.Dataset) or name.startswith("#"):  # MATLAB keeps cells under #refs#
            return
        if from_matlab:
            arrays[name] = matlab_value(item)
        elif item.dtype.names:
            arrays.update({f"{name}/{field}": item[field] for field in item.dtype.names})
        else:
            arrays[name] = np.asarray(item[()])

    with h5py.File(file) as stored:
        stored.visititems(collect)
    return arrays


def _stacked(cells: list[Any]) -> NDArray[Any]:
    """A MATLAB cell array as one array. Cells that differ in shape fit no table, and give an empty one."""
    return np.array(cells) if len(set(map(np.shape, cells))) == 1 else np.zeros(0)
