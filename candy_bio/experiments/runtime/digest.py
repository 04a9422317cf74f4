"""A digest of a step: its parameters, what it has learnt, and the code that it runs.

Pickle will not do: it names a function without its code, and the same object can pickle in several ways.
"""

import copyreg
import functools
import hashlib
import os
import pickle
import site
import sys
import sysconfig
import time
import types
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

import candy_bio

_PACKAGE = Path(candy_bio.__file__).parent
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_KNOWN = {"numpy", "scipy", "sklearn", "skimage", "numba", "cv2", "torch", *sys.stdlib_module_names}
_FILE_CLOCK_NS = 10**8  # a file's time may lag the clock
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "scikit-image", "numba", "dask")


@dataclass(frozen=True)
class Digest:
    text: str
    user_modules: frozenset[str]
    """The modules that it reaches outside candy-bio and the libraries that we know, or cannot see into."""


def digest(value: Any, trial: Callable[[], bytes] = bytes) -> Digest:
    """A user's code may read what no digest sees, so it is run by `trial`, whose result counts too.

    A file that the value names counts by its content, unless the trial writes to it, as to a log.
    """
    before = walk = _Walk(value)
    started = time.time_ns() - _FILE_CLOCK_NS
    if walk.user_modules:
        result = trial()
        walk = _Walk(value)  # the trial may have imported more
        walk.add(result)
    for name, modified in list(walk.files.items()):
        untouched = before.files[name] == modified if name in before.files else modified < started
        if untouched:
            with Path(name).open("rb") as file:
                walk.add(hashlib.file_digest(file, "sha1").digest())
    return Digest(walk.hash.hexdigest(), frozenset(walk.user_modules))


@functools.cache
def versions() -> dict[str, str]:
    import cv2

    ours = {"candy-bio": candy_bio.__version__, "python": sys.version.split()[0], "opencv": cv2.__version__}
    return ours | {name: version(name) for name in _LIBRARIES}


@functools.cache
def installation_digest() -> str:
    """Covers all of candy-bio's own code and weights, and the versions of the libraries beneath it."""
    files = sorted(path for ending in ("py", "onnx") for path in _PACKAGE.rglob(f"*.{ending}"))
    return digest([versions(), [path.read_bytes() for path in files]]).text


def is_users(module: str | None) -> bool:
    """Whether a module is a script or a file of the user's, and not part of an installed package."""
    if module is None or module.partition(".")[0] == "candy_bio":
        return False
    if module == "__main__" or module not in sys.modules:
        return True
    file = getattr(sys.modules[module], "__file__", None)
    return file is not None and not file.startswith(_INSTALLED)


class _Walk:
    def __init__(self, value: Any) -> None:
        self.hash = xxhash.xxh3_128()
        self.user_modules: set[str] = set()
        self.files: dict[str, int] = {}  # with the time of their last change
        self._seen: dict[int, tuple[int, Any]] = {}  # holding each value stops its id being used again
        self.add(value)

    def add(self, value: Any) -> None:
        if value is None or isinstance(value, int | float | complex | np.generic):
            self._write(repr(value))
        elif isinstance(value, str | os.PathLike):
            self._text(os.fspath(value))
        elif isinstance(value, bytes):
            self._write(xxhash.xxh3_128_hexdigest(value))
        elif isinstance(value, np.ndarray):
            data = np.asarray(value)
            content = data.tolist() if data.dtype == object else data.tobytes()
            self.add((str(data.dtype), data.shape, content, getattr(value, "mask", None)))
        elif type(value) is tuple:
            self._items("tuple", value)
        elif id(value) in self._seen:
            self._write(f"seen {self._seen[id(value)][0]}")
        else:
            self._seen[id(value)] = len(self._seen), value
            self._compound(value)

    def _text(self, text: str) -> None:
        self._write(repr(text))
        if os.path.isfile(text) and os.access(text, os.R_OK):  # noqa: PTH113 - pathlib raises for long text
            self.files[text] = Path(text).stat().st_mtime_ns

    def _compound(self, value: Any) -> None:
        if type(value) is list:
            self._items("list", value)
        elif type(value) in (dict, types.MappingProxyType):
            self._items("dict", list(value.items()))
        elif isinstance(value, set | frozenset):
            self._items("set", sorted(value, key=repr))
        elif isinstance(value, types.ModuleType):
            self._module(value)
        elif isinstance(value, types.FunctionType | type):
            self._definition(value)
        elif isinstance(value, types.CodeType):
            self.add((value.co_code, value.co_consts, value.co_exceptiontable))
            self._write(repr((value.co_names, value.co_varnames)))
        elif isinstance(value, property):
            self.add((value.fget, value.fset))
        elif isinstance(value, functools.cached_property):
            self.add(value.func)
        elif hasattr(value, "__wrapped__"):  # numba, functools.cache, static and class methods
            self.add(value.__wrapped__)
            if is_users(type(value).__module__):
                self._instance(value)
        elif type(value).__module__.startswith("torch") and hasattr(value, "detach"):
            self.add((str(value.dtype), value.detach().cpu().to_dense().double().numpy()))
        else:
            self._instance(value)

    def _instance(self, value: Any) -> None:
        self.add(type(value))
        reduce = copyreg.dispatch_table.get(type(value))  # for ufuncs and regular expressions
        try:
            state = reduce(value) if reduce else value.__reduce_ex__(4)
        except (TypeError, RuntimeError, pickle.PicklingError):
            self.user_modules.add(type(value).__module__)  # opaque, like an OpenCV object: a trial stands in
            return None
        if isinstance(state, str):
            return self.add(state)
        contents = [list(items or ()) for items in state[3:5]]  # of a subclass of list or dict
        self.add((*state[:3], *contents))

    def _definition(self, value: Any) -> None:
        self._write(value.__qualname__)
        self.add(sys.modules.get(value.__module__))
        if isinstance(value, types.FunctionType):
            closure = [cell.cell_contents for cell in value.__closure__ or () if cell != types.CellType()]
            self.add((value.__code__, value.__defaults__, value.__kwdefaults__, closure))
        if not is_users(value.__module__):
            return
        self.user_modules.add(value.__module__)
        if isinstance(value, type):
            members = {name: member for name, member in vars(value).items() if name not in _BOOKKEEPING}
            self.add((value.__bases__, members))
        else:
            names = sorted(_names(value.__code__))
            used = [value.__globals__[name] for name in names if name in value.__globals__]
            imported = [sys.modules[name] for name in names if name in sys.modules and is_users(name)]
            attributes = [
                vars(module).get(name) for module in (*used, *imported) if _is_own(module) for name in names
            ]
            self.add((used, imported, attributes, vars(value)))

    def _module(self, module: types.ModuleType) -> None:
        name, file = module.__name__, getattr(module, "__file__", None)
        package = name.partition(".")[0]
        self._write(name)
        if package == "candy_bio" or (package in _KNOWN and not is_users(name)):
            self.add((installation_digest(), str(getattr(sys.modules[package], "__version__", ""))))
        elif not is_users(name):  # perhaps the user's own package, installed again under the same version
            self.user_modules.add(name)
            folders = getattr(sys.modules.get(package), "__path__", ())
            files = [path for folder in folders for path in Path(folder).rglob("*.py")]
            files += [Path(file)] if file else []
            self.add(max((path.stat().st_mtime_ns for path in files), default=0))
        elif name != "__main__":  # a script's text also holds its plots and prints, which change no result
            self.user_modules.add(name)
            self.add((Path(str(file)), [value for value in vars(module).values() if _is_own(value)]))

    def _items(self, kind: str, items: Any) -> None:
        self._write(f"{kind} {len(items)}")
        for item in items:
            self.add(item)

    def _write(self, text: str) -> None:
        self.hash.update(f"{text}\0".encode())


# Python writes these into a class as it is used.
_BOOKKEEPING = {"__slotnames__", "__annotations__", "__dict__", "__weakref__", "_abc_impl"}


def _is_own(value: Any) -> bool:
    return isinstance(value, types.ModuleType) and is_users(value.__name__)


def _names(code: types.CodeType) -> set[str]:
    nested = (_names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    # A name may be text, as for import_module or getattr.
    texts = (constant for constant in code.co_consts if isinstance(constant, str))
    return set(code.co_names).union(texts, *nested)
