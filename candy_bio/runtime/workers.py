"""Ways to run tasks on this machine, and sending a user's code to other processes."""

import io
import os
import pickle
import re
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from candy_bio.core.errors import CandyError, StepError
from candy_bio.core.parallel import Finish, Function, run_on_pool
from candy_bio.runtime.digest import GENERATORS

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_WATCH_SECONDS = 0.2
_checked_steps: ContextVar[set[str] | None] = ContextVar("checked_steps", default=None)
"""In a task that has its own copy of the steps, those that have been found repeatable."""


class OrderMattersError(Exception):
    """A step's result depends on its earlier calls, so copies of it cannot share the work."""


def reuse_freed_memory() -> None:
    """glibc hands freed blocks back to the system, unless it has seen a larger one freed. Have it see one."""
    np.empty(31 * 2**20, np.uint8)


def start_processes(workers: int) -> Any:
    # Unlike the standard library's, these need no `if __name__ == "__main__"` in the user's script.
    from loky import ProcessPoolExecutor

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return ProcessPoolExecutor(
        workers, timeout=60, env=one_thread, initializer=_end_with, initargs=(os.getpid(),)
    )


def _end_with(run: int) -> None:
    """A run that is killed cannot stop its workers, so they watch it."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(run)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_SECONDS)
        os._exit(1)

    reuse_freed_memory()
    threading.Thread(target=watch, daemon=True).start()


def run_on_processes(
    function: Function, tasks: Sequence[Any], finish: Finish, pool: Executor, workers: int, work: str
) -> None:
    """`work` says what the tasks do, for the message if a worker dies."""
    try:
        run_on_pool(function, tasks, finish, pool, workers)
    except BrokenExecutor as error:
        raise StepError(f"a worker process {_how_it_ended(str(error))}. It was running {work}") from None


def _how_it_ended(report: str) -> str:
    """From the exit codes in loky's report, such as {SIGSEGV(-11)}."""
    ending = re.search(r"\{(\w+)\((-?\d+)\)", report)
    if ending is None:
        return "ended without a result"
    if ending[1] == "SIGKILL":
        return "was killed, as when memory runs out; try fewer --workers"
    if ending[1].startswith("SIG"):
        return f"crashed in native code ({ending[1]})"
    return f"was made to exit, with status {ending[2]}"


@contextmanager
def one_thread_each() -> Iterator[None]:
    """The workers already fill the cores; libraries that start threads of their own only slow them."""
    import cv2
    from threadpoolctl import threadpool_limits

    with ExitStack() as undo:
        undo.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)
        if torch := sys.modules.get("torch"):  # its own copy of MKL is hidden from threadpoolctl
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        with threadpool_limits(1):
            yield


def packed(function: Function) -> Function:
    """The function for another process. A user's code travels with it, so workers need no copy.

    Raises `OrderMattersError` if it holds a random generator, whose copies would all give the same numbers.
    """
    with ExitStack() as registered:
        for name in (
            set(filter(is_users_module, list(sys.modules))) - cloudpickle.list_registry_pickle_by_value()
        ):
            cloudpickle.register_pickle_by_value(sys.modules[name])
            registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        _Packer(package := io.BytesIO()).dump(function)
        return partial(_call_packed, package.getvalue())


class _Packer(cloudpickle.Pickler):
    def persistent_id(self, value: Any) -> None:
        torch_generator = getattr(sys.modules.get("torch"), "Generator", ())
        if isinstance(value, (*GENERATORS, torch_generator)):
            raise OrderMattersError


def is_users_module(name: str) -> bool:
    """Whether a module is a file of the user's, and not part of an installed package."""
    attributes = getattr(sys.modules[name], "__dict__", {})
    file = attributes.get("__file__")
    if not isinstance(file, str) or attributes.get("__name__") != name or name.split(".")[0] == "candy_bio":
        return False
    installed = "site-packages" in file or "dist-packages" in file or file.startswith(_STANDARD_LIBRARY)
    return file.endswith(".py") and not installed and Path(file).is_file()


def _call_packed(function: bytes, task: Any) -> Any:
    import cv2

    cv2.setNumThreads(1)
    token = _checked_steps.set(set())
    try:
        return pickle.loads(function)(task)
    except (CandyError, OrderMattersError) as error:
        return error  # as a value, so that nothing is added to its message
    finally:
        _checked_steps.reset(token)


def require_repeatable(step: str, call: Callable[[], object]) -> None:
    """On a worker, make sure once in each task that a step gives the same result when it is called again.

    That finds the state which `packed` cannot see, such as a generator in an installed module.
    """
    checked = _checked_steps.get()
    if checked is not None and step not in checked:
        checked.add(step)
        if call() != call():
            raise OrderMattersError
