"""Choosing where tasks run, and keeping count of them."""

import pickle
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from candy_bio.core.errors import CandyError, InputError, StepError
from candy_bio.core.progress import Progress, silent
from candy_bio.experiments.runtime import workers as local
from candy_bio.experiments.runtime.cache import Cache
from candy_bio.experiments.runtime.workers import Finish, Function, Pending

LOCAL_SCHEDULERS = ("threads", "processes")
_PROCESS_START_SECONDS = 2.0
_SECONDS_BETWEEN_TRIMS = 60


class Engine:
    """The workers and the cache that one or more runs share. Use it in a `with` block.

    `scheduler` is "threads", "processes", a scheduler's address or a `distributed.Client`. By default it is
    the current client if there is one. Otherwise our own steps run on threads for as long as those keep the
    cores busy, and a user's code, which may not be safe on threads, runs on processes.
    """

    def __init__(
        self,
        workers: int | None = None,
        scheduler: Any = None,
        cache: str | Path | None = None,
        progress: Progress | None = None,
    ) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"workers is {workers}; it must be 1 or more")
        if isinstance(scheduler, str) and scheduler not in LOCAL_SCHEDULERS and ":" not in scheduler:
            raise InputError(f'scheduler is "{scheduler}"; give threads, processes, or tcp://HOST:PORT')
        self.cache = Cache.open(cache)
        self._workers = workers
        self._scheduler = scheduler or _current_client()
        self._progress = progress or silent
        self._resources = ExitStack()
        self._pool: Any = None
        self._patience = _PROCESS_START_SECONDS
        self._trimmed = time.monotonic()

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Self:
        """An engine from its arguments, which are taken out of `options`."""
        return cls(
            **{name: options.pop(name, None) for name in ("workers", "scheduler", "cache", "progress")}
        )

    def __enter__(self) -> Self:
        if self._scheduler not in (None, *LOCAL_SCHEDULERS):
            from candy_bio.experiments.runtime.cluster import connect

            self._scheduler = self._resources.enter_context(connect(self._scheduler))
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()
        self.cache.trim()

    def map(
        self,
        label: str,
        function: Callable[[Any], Any],
        tasks: Sequence[Any],
        user_modules: frozenset[str] = frozenset(),
    ) -> list[Any]:
        """`function` of each task, in order. A task's length is its share of the work."""
        results: dict[int, Any] = {}
        done, total = 0, sum(map(len, tasks))

        def finish(index: int, result: Any) -> None:
            nonlocal done
            if isinstance(result, StepError):
                function(tasks[index])  # code that was sent to a worker has lost its file; here it has not
            if isinstance(result, CandyError):
                raise result
            results[index] = result
            done += len(tasks[index])
            self._progress(label, done, total)
            if time.monotonic() > self._trimmed + _SECONDS_BETWEEN_TRIMS:
                self.cache.trim()
                self._trimmed = time.monotonic()

        self._progress(label, 0, total)
        with local.one_thread_each():
            self._dispatch(function, dict(enumerate(tasks)), finish, user_modules)
        return [results[index] for index in range(len(tasks))]

    def _dispatch(
        self, function: Function, pending: Pending, finish: Finish, user_modules: frozenset[str]
    ) -> None:
        if self._scheduler not in (None, *LOCAL_SCHEDULERS):
            from candy_bio.experiments.runtime.cluster import run_on_cluster

            run_on_cluster(self._scheduler, _sendable(function, user_modules), pending, finish)
        elif len(pending) <= 1 or self.workers == 1:
            local.run_here(function, pending, finish)
        elif self._scheduler == "processes":
            local.run_on_processes(_sendable(function, user_modules), pending, finish, self._processes())
        elif self._scheduler == "threads" or _on_gpu():
            local.run_on_threads(function, pending, finish, self.workers)
        else:
            self._choose(function, pending, finish, user_modules)

    def _choose(
        self, function: Function, pending: Pending, finish: Finish, user_modules: frozenset[str]
    ) -> None:
        """Begin in this process, where small or cached work ends before others could start."""
        if self._pool is None and user_modules:
            local.run_here(function, pending, finish, _PROCESS_START_SECONDS)
        elif self._pool is None:
            self._patience -= local.run_while_threads_pay(
                function, pending, finish, self.workers, self._patience
            )
        if not pending:
            return
        try:
            sendable = _sendable(function, user_modules)
        except InputError:
            local.run_here(function, pending, finish)
        else:
            local.run_on_processes(sendable, pending, finish, self._processes())

    @property
    def workers(self) -> int:
        if self._workers:
            return self._workers
        from dask.system import CPU_COUNT

        return CPU_COUNT

    def _processes(self) -> Any:
        if self._pool is None:
            self._pool = local.start_processes(self.workers)
            self._resources.callback(self._pool.shutdown, kill_workers=True)
        return self._pool


def _sendable(function: Function, user_modules: frozenset[str]) -> Function:
    try:
        return local.packed(function, user_modules)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"the pipeline cannot be sent to workers: {error}; make it inside its step"
        ) from None


def _on_gpu() -> bool:
    """Threads share one copy of the GPU's libraries, where every process would load its own."""
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_available())


def _current_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None
