"""Ways to run tasks on this machine. Each takes from `pending` the tasks that it finishes."""

import copy
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import cloudpickle

from candy_bio.core.errors import CandyError, StepError
from candy_bio.experiments.runtime.digest import is_users

Function = Callable[[Any], Any]
Pending = dict[int, Any]
Finish = Callable[[int, Any], None]
"""Given each task's number and result."""


def run_here(function: Function, pending: Pending, finish: Finish, seconds: float = float("inf")) -> None:
    deadline = time.monotonic() + seconds
    while pending and time.monotonic() < deadline:
        index = next(iter(pending))
        finish(index, function(pending.pop(index)))


def run_on_threads(function: Function, pending: Pending, finish: Finish, workers: int) -> None:
    from dask.threaded import get

    _on_dask(get, lambda task: copy.deepcopy(function)(task), pending, finish, num_workers=workers)


class _ThreadsStalledError(Exception):
    pass


def run_while_threads_pay(
    function: Function, pending: Pending, finish: Finish, workers: int, patience: float
) -> float:
    """Run on threads, unless idle cores look set to cost over `patience` seconds. Gives what they did cost.

    Cores idle while threads wait for the GIL: a little on two cores, and much on many.
    """
    marks: list[tuple[float, float]] = []
    lost = 0.0

    def watch(index: int, result: Any) -> None:
        nonlocal lost
        finish(index, result)
        marks.append((time.monotonic(), time.process_time()))
        timed = len(marks) - workers  # the first tasks also load and compile the kernels
        if timed > 2 * workers and (seconds := marks[-1][0] - marks[workers][0]) > 1:
            lost = seconds - (marks[-1][1] - marks[workers][1]) / workers
            if lost * (1 + len(pending) / timed) > patience:
                raise _ThreadsStalledError

    with suppress(_ThreadsStalledError):
        run_on_threads(function, pending, watch, workers)
    return lost


def start_processes(workers: int) -> Any:
    # Unlike the standard library's, these need no `if __name__ == "__main__"` in the user's script.
    from loky import ProcessPoolExecutor

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    return ProcessPoolExecutor(workers, timeout=60, env=one_thread)


def run_on_processes(function: Function, pending: Pending, finish: Finish, pool: Executor) -> None:
    from dask.multiprocessing import get

    try:
        _on_dask(get, function, pending, finish, pool=pool, chunksize=1, optimize_graph=False)
    except BrokenExecutor:
        raise StepError("a worker process died, perhaps for lack of memory; try --workers 1") from None


def _on_dask(
    get: Callable[..., Any], function: Function, pending: Pending, finish: Finish, **options: Any
) -> None:
    def after_task(key: tuple[str, int], result: Any, *_: Any) -> None:
        del pending[key[1]]
        finish(key[1], result)

    graph = {("task", index): (partial(function, task),) for index, task in pending.items()}
    get(graph, list(graph), callbacks=[(None, None, None, after_task, None)], **options)


@contextmanager
def one_thread_each() -> Iterator[None]:
    """The workers already fill the cores; libraries that start threads of their own only slow them."""
    import cv2
    from threadpoolctl import threadpool_limits

    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(before)


def packed(function: Function, user_modules: Iterable[str]) -> Function:
    """The function for another process. A user's code travels with it, so workers need no copy."""
    with ExitStack() as registered:
        local = {name for name in user_modules if name in sys.modules and is_users(name)}
        for name in local - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            registered.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        return partial(_call_packed, cloudpickle.dumps(function))


def _call_packed(function: bytes, task: Any) -> Any:
    import cv2

    cv2.setNumThreads(1)
    try:
        return pickle.loads(function)(task)
    except CandyError as error:
        return error  # as a value, so that dask adds nothing to its message
