"""A digest of a step's parameters and of what it has learnt, and whether the step is built in.

candy-bio's own code is covered by `installation_digest`. Nothing can tell what other code depends on, so no
digest is taken of it.
"""

import functools
import hashlib
import io
import os
import pickle
import random
import sys
import types
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

import candy_bio
from candy_bio.runtime.cache import key_of

_PACKAGE = Path(candy_bio.__file__).parent
LIBRARIES = {
    "dask": "dask",
    "h5py": "h5py",
    "imagecodecs": "imagecodecs",
    "llvmlite": "llvmlite",
    "numba": "numba",
    "numpy": "numpy",
    "onnxruntime": "onnxruntime",
    "pandas": "pandas",
    "PIL": "pillow",
    "safetensors": "safetensors",
    "scipy": "scipy",
    "simplejpeg": "simplejpeg",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tifffile": "tifffile",
    "torch": "torch",
    "transformers": "transformers",
    "xarray": "xarray",
}
"""The libraries, beside OpenCV, that can move a cached value: each one's module, and its name for pip."""
_BUILDING_BLOCKS = {"candy_bio", "numpy", "scipy", "sklearn", "torch", "builtins", "collections", "copyreg"}
"""The packages of which the built-in steps are made."""
GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)


def state_digest(step: Any) -> str | None:
    """A digest of the step's class, its attributes and the files that they name, if pickle can read them."""
    reader = _StateReader.of(step)
    return reader.hash.hexdigest() if reader else None


def is_built_in(step: Any) -> bool:
    """Whether the step's class is one of candy-bio's, and it holds nobody else's code."""
    if _package_of(type(step)) != "candy_bio":
        return False
    reader = _StateReader.of(step, contents=False)
    return reader is not None and reader.packages <= _BUILDING_BLOCKS


@functools.cache
def versions() -> dict[str, str]:
    """The versions of candy-bio, Python and each of the `LIBRARIES` that is installed."""
    import cv2

    found = {"candy-bio": candy_bio.__version__, "python": sys.version.split()[0], "opencv": cv2.__version__}
    for module, name in LIBRARIES.items():
        try:
            found[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            if find_spec(module):  # it is installed under another name, such as onnxruntime-gpu
                found[name] = import_module(module).__version__
    return found


@functools.cache
def installation_digest() -> str:
    """A digest of all of candy-bio's code and weights, and of the versions of the libraries beneath it."""
    files = sorted(path for ending in ("py", "onnx") for path in _PACKAGE.rglob(f"*.{ending}"))
    return key_of(repr(versions()), *(path.read_bytes() for path in files))


def tensor_bytes(tensor: Any) -> bytes:
    """A torch tensor's values, whatever its type, layout and device."""
    dense = tensor.detach().cpu().to_dense().contiguous().reshape(-1)
    return dense.view(sys.modules["torch"].uint8).numpy().tobytes() if len(dense) else b""


def _package_of(definition: Any) -> str:
    return str(definition.__module__).partition(".")[0]


class _StateReader(pickle.Pickler):
    """Lets pickle walk an object, and hashes by itself the values that can pickle in several ways."""

    def __init__(self, contents: bool) -> None:
        """Without `contents`, arrays and files are passed over, and only `packages` is of use."""
        self._contents = contents
        self._structure = io.BytesIO()
        super().__init__(self._structure)
        self.hash = xxhash.xxh3_128()
        self.packages: set[str] = set()

    @classmethod
    def of(cls, value: Any, contents: bool = True) -> "_StateReader | None":
        """A reader that has walked the value, or None if the value cannot be pickled."""
        reader = cls(contents)
        try:
            reader.dump(value)
        except (TypeError, ValueError, RuntimeError, pickle.PicklingError):  # such as an OpenCV object
            return None
        reader.hash.update(reader._structure.getvalue())
        return reader

    def persistent_id(self, value: Any) -> int | None:
        """Pickle calls this for each object. It is told 0 if the object is hashed here, and else None."""
        if isinstance(value, GENERATORS):
            raise TypeError("what it gives a sample depends on the samples before")
        if callable(value):  # compiled and wrapped functions are pickled by their name alone
            self.packages.add(_package_of(value if hasattr(value, "__module__") else type(value)))
        if isinstance(value, str | os.PathLike):
            self._add_text(os.fspath(value))
        elif isinstance(value, type | types.FunctionType):
            self._add_definition(value)
        elif type(value) is np.ndarray and value.dtype != object:
            self._add(str(value.dtype), repr(value.shape), value.tobytes() if self._contents else b"")
        elif "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            self._add(str(value.dtype), repr(value.shape), tensor_bytes(value) if self._contents else b"")
        else:
            return None
        return 0

    def _add_text(self, text: str) -> None:
        """Hash a text, and the content of the file that it names, if it names one."""
        self._add(repr(text))
        if self._contents and os.path.isfile(text) and os.access(text, os.R_OK):  # noqa: PTH113 - text may be long
            with Path(text).open("rb") as file:
                self._add(hashlib.file_digest(file, "sha1").digest())

    def _add_definition(self, definition: Any) -> None:
        """Hash a class or a function by where it is defined."""
        package = _package_of(definition)
        file = getattr(sys.modules.get(definition.__module__), "__file__", "")  # every script is __main__
        release = getattr(sys.modules.get(package), "__version__", "")
        self._add(repr((definition.__module__, definition.__qualname__, file, str(release))))
        if isinstance(definition, types.FunctionType):  # its parameters are the values that it has bound
            bound = [cell.cell_contents for cell in definition.__closure__ or ()]
            inner = _StateReader(self._contents)
            inner.hash, inner.packages = self.hash, self.packages
            inner.dump((definition.__code__.co_firstlineno, definition.__defaults__, bound))
            self._add(inner._structure.getvalue())

    def _add(self, *parts: str | bytes) -> None:
        self.hash.update(key_of(*parts).encode())
