"""How loops are compiled: cached between runs, and free of the GIL so that threads scale.

Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.

The first command after installing waits for the compiler. A plain loop takes it about 0.07 s. Each use of
`np.zeros`, `np.empty`, `reshape`, `sum` or `argmax` on a new type adds up to 0.2 s, and assigning an array to
a slice 1.5 s. So a kernel is best given its arrays by its caller.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}


def kernel(function: Function) -> Function:
    """Compile a loop that Python calls."""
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
