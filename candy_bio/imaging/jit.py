"""How loops are compiled: cached between runs, and free of the GIL so that threads scale.

Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.

numba keeps a compiled kernel until the kernel's own file changes. But the machine code also holds helpers and
constants from other files. So a kernel is cached under a name that covers every file which it may draw on.

The first command after installing waits for the compiler. A plain loop takes it about 0.07 s. Each use of
`np.zeros`, `np.empty`, `reshape`, `sum` or `argmax` on a new type adds up to 0.2 s, and assigning an array to
a slice 1.5 s. So a kernel is best given its arrays by its caller.
"""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import xxhash
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_INSTALLATION = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(r"^from (candy_bio[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls."""
    # numba names its cache files after the function.
    function.__qualname__ += f"_{_source_digest(Path(inspect.getfile(function)))}"
    njit = partial(numba.njit, function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    try:
        return cast(Function, njit(cache=True))
    except RuntimeError:  # neither the installation nor the home folder can be written, as in some containers
        return cast(Function, njit())


def inner(function: Function) -> Function:
    """Compile a function that only kernels call, in three quarters of the time. Python runs it uncompiled."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a few lines as part of each kernel that calls them, in half the time if the calls are few."""
    return cast(Function, numba.njit(function, inline="always", **_OPTIONS))


@cache
def _source_digest(file: Path) -> str:
    """A digest of a module, and of all of candy-bio that it imports at its top, directly or not."""
    found, waiting = {file}, [file]
    while waiting:
        new = set(_imported_files(waiting.pop())) - found
        found |= new
        waiting += new
    return xxhash.xxh3_64_hexdigest("".join(sorted(map(_text, found))).encode())


def _imported_files(file: Path) -> Iterator[Path]:
    """The files of candy-bio that a module's `from candy_bio... import` lines name."""
    for module, names in _OWN_IMPORT.findall(_text(file)):
        place = _INSTALLATION.joinpath(*module.split("."))
        if not place.is_dir():
            yield place.with_suffix(".py")
            continue
        for name in re.findall(r"\w+", names):
            submodule = place / f"{name}.py"
            # Any other name of a package is loaded lazily, and may come from any of its files.
            yield from [submodule] if submodule.is_file() else place.rglob("*.py")


@cache
def _text(file: Path) -> str:
    """A file's text, or nothing if it does not exist."""
    return file.read_text(encoding="utf-8") if file.is_file() else ""  # a notebook's cell has no file
