"""Ways to run tasks on this machine, and sending a user's code to other processes."""

import io
import os
import pickle
import re
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle

from candy_bio.core.errors import CandyError, StepError
from candy_bio.core.memory import reuse_freed_memory
from candy_bio.core.parallel import Finish, Function, run_on_pool
from candy_bio.runtime.digest import GENERATORS

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_WATCH_SECONDS = 0.2
_PACKING = threading.Lock()
"""cloudpickle has one list, for the whole process, of the modules that travel with their functions."""
_last_unpacked = threading.local()
_checked_steps: ContextVar[set[str] | None] = ContextVar("checked_steps", default=None)
"""In a worker's task, the steps that have been found repeatable."""


class OrderMattersError(Exception):
    """A step's result depends on its earlier calls, so copies of it cannot share the work."""


class CannotSendError(Exception):
    """A step or a sample cannot be pickled, or does not work in another process."""


def start_processes(workers: int) -> Any:
    """A pool of worker processes, each of which keeps to one thread."""
    # Unlike the standard library's, these need no `if __name__ == "__main__"` in the user's script.
    from loky import ProcessPoolExecutor

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return ProcessPoolExecutor(
        workers, timeout=60, env=one_thread, initializer=_start_worker, initargs=(os.getpid(),)
    )


def _start_worker(parent_id: int) -> None:
    """Make a new worker end when its parent does, since a run that is killed cannot stop its workers."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent_id)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_WATCH_SECONDS)
        os._exit(1)

    reuse_freed_memory()
    threading.Thread(target=watch, daemon=True).start()


def run_on_processes(
    function: Function, tasks: Iterable[Any], finish: Finish, pool: Executor, workers: int, work: str
) -> None:
    """Run the tasks on the pool. `work` says what they do, for the message if a worker dies."""
    try:
        run_on_pool(function, tasks, finish, pool, workers)
    except BrokenExecutor as error:
        raise StepError(f"a worker process {_how_it_ended(str(error))}. It was running {work}") from None


def _how_it_ended(report: str) -> str:
    """How a worker died, in words. loky's report has its exit code, as in {SIGSEGV(-11)}."""
    ending = re.search(r"\{(\w+)\((-?\d+)\)", report)
    if ending is None:
        return "ended without a result"
    if ending[1] == "SIGKILL":
        return "was killed, as when memory runs out; try fewer --workers"
    if ending[1].startswith("SIG"):
        return f"crashed in native code ({ending[1]})"
    return f"was made to exit, with status {ending[2]}"


class _ThreadLimits:
    """Thread counts that belong to the whole process, and so to every run in it.

    The last run to end puts back what the first one found.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs = 0
        self._undo = ExitStack()

    @contextmanager
    def one_each(self, libraries: Sequence[Any]) -> Iterator[None]:
        """Hold each library to one thread. It has `get_num_threads` and `set_num_threads`."""
        with self._lock:
            self._runs += 1
            for library in libraries:
                self._undo.callback(library.set_num_threads, library.get_num_threads())
                library.set_num_threads(1)
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                if self._runs == 0:
                    self._undo.close()


_thread_limits = _ThreadLimits()


@contextmanager
def one_thread_each() -> Iterator[None]:
    """Keep the numerical libraries to one thread, since the workers already fill the cores."""
    import cv2
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    opencv = SimpleNamespace(get_num_threads=cv2.getNumThreads, set_num_threads=cv2.setNumThreads)
    libraries = [opencv, *pools.select(user_api="blas").lib_controllers]
    if torch := sys.modules.get("torch"):  # its own copy of MKL is hidden from threadpoolctl
        libraries.insert(0, torch)
    # OpenMP has a count for each thread, so each run puts back its own.
    openmp = pools.select(user_api="openmp")
    with openmp.limit(), _thread_limits.one_each(libraries), openmp.limit(limits=1):
        yield


def packed(function: Function, tasks: Sequence[Any]) -> tuple[Function, Iterator[bytes]]:
    """The function and its tasks, for another process. A user's code travels with them.

    Raises `OrderMattersError` if they hold a random generator, whose copies would all give the same numbers,
    and `CannotSendError` if they cannot be pickled. A task is pickled only when it is asked for.
    """
    modules = {name for name in list(sys.modules) if is_users_module(name)}
    call = partial(_call_packed, _pickled(function, modules))
    return call, (_pickled(task, modules) for task in tasks)


def _pickled(value: Any, users_modules: set[str]) -> bytes:
    """The value pickled, together with the code of the user's modules, which a worker cannot import."""
    with _PACKING, ExitStack() as registered:
        for name in users_modules - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        package = io.BytesIO()
        try:
            _Packer(package).dump(value)
        except OrderMattersError:
            raise
        except Exception as error:  # an object may refuse with any error
            raise CannotSendError(str(error)) from error
        return package.getvalue()


class _Packer(cloudpickle.Pickler):
    """A pickler that refuses random generators."""

    def reducer_override(self, value: Any) -> Any:
        torch_generator = getattr(sys.modules.get("torch"), "Generator", ())
        if isinstance(value, (*GENERATORS, torch_generator)):
            raise OrderMattersError
        return super().reducer_override(value)


def is_users_module(name: str) -> bool:
    """Whether a module is a file of the user's, and not part of an installed package."""
    attributes = getattr(sys.modules.get(name), "__dict__", {})
    file = attributes.get("__file__")
    if not isinstance(file, str) or attributes.get("__name__") != name or name.split(".")[0] == "candy_bio":
        return False
    installed = "site-packages" in file or "dist-packages" in file or file.startswith(_STANDARD_LIBRARY)
    return file.endswith(".py") and not installed and Path(file).is_file()


def _call_packed(function: bytes, task: bytes) -> Any:
    """Run one task in a worker. A `CandyError` is returned, so that nothing is added to its message."""
    import cv2

    cv2.setNumThreads(1)
    try:
        call, argument = _unpacked(function), pickle.loads(task)
    except Exception as error:
        return CannotSendError(f"a worker could not load it ({error!r})")
    token = _checked_steps.set(set())
    try:
        return call(argument)
    except (CandyError, OrderMattersError) as error:
        return error
    finally:
        _checked_steps.reset(token)


def _unpacked(package: bytes) -> Function:
    """Unpickle a stage's function once for each worker, so that a step which loads a model does so once."""
    if getattr(_last_unpacked, "package", None) != package:
        _last_unpacked.function = pickle.loads(package)
        _last_unpacked.package = package
    return _last_unpacked.function


def require_repeatable(step: str, call: Callable[[], object]) -> None:
    """On a worker, make sure once in each task that a step gives the same result when it is called again.

    That finds the state which `packed` cannot see, such as a generator in an installed module.
    """
    checked = _checked_steps.get()
    if checked is not None and step not in checked:
        checked.add(step)
        if call() != call():
            raise OrderMattersError
