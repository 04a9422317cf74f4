"""Choosing where tasks run, and keeping count of them."""

import pickle
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from candy_bio.baselines.user_code import hard_exit_as_error
from candy_bio.core.errors import CandyError, InputError, StepError
from candy_bio.core.progress import Progress, silent
from candy_bio.experiments.runtime import workers as local
from candy_bio.experiments.runtime.cache import Cache
from candy_bio.experiments.runtime.chain import Chain
from candy_bio.experiments.runtime.workers import Finish, Function, OrderMattersError

LOCAL_SCHEDULERS = ("threads", "processes")
_SECONDS_BETWEEN_TRIMS = 60


class Engine:
    """The workers and the cache that one or more runs share. Use it in a `with` block.

    Parameters
    ----------
    workers : int, optional
        How many local tasks run at once. By default, one for each core.
    scheduler : str or distributed.Client, optional
        "threads", "processes", a scheduler's address or a client. By default it is the current client if
        there is one. Otherwise our own steps run on threads, and a user's on processes.
    cache : path, optional
        The cache's folder. By default $CANDY_BIO_CACHE, or else the user's cache directory.
    progress : callable, optional
        Is told the name of a stage, how many of its items are done, and how many there are.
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
        self.progress = progress or silent
        self._resources = ExitStack()
        self._pool: Any = None
        self._trimmed = time.monotonic()
        self._tag = f".{secrets.token_hex(8)}"
        self._runs = 0
        self.begin_run(0)

    def __enter__(self) -> Self:
        if self._scheduler not in (None, *LOCAL_SCHEDULERS):
            from candy_bio.experiments.runtime.cluster import connect

            self._scheduler = self._resources.enter_context(connect(self._scheduler))
        self._resources.enter_context(hard_exit_as_error())
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_processes()
        self._resources.close()
        self.cache.trim(forget=self._tag)

    def begin_run(self, seed: int) -> None:
        """Set the seed, and stop reusing what users' steps have made so far."""
        self._runs += 1
        self._in_order = False
        self.empty_chain = Chain(self.cache, seed, f"-{self._runs}{self._tag}")

    def stop_processes(self) -> None:
        """Later tasks get new workers, which have imported nothing."""
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def map(
        self, label: str, function: Function, tasks: Sequence[Any], users_steps: Sequence[str] = ()
    ) -> list[Any]:
        """`function` of each task, in order. A task's length is its share of the work.

        `users_steps` names the steps of the user's that the tasks call. If one of them turns out to depend on
        its earlier calls, they run in one ordered pass in this process for the rest of the run.
        """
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
            self.progress(label, done, total)
            if time.monotonic() > self._trimmed + _SECONDS_BETWEEN_TRIMS:
                self.cache.trim()
                self._trimmed = time.monotonic()

        self.progress(label, 0, total)
        with local.one_thread_each():
            self._dispatch(function, tasks, finish, label, users_steps)
            if any(isinstance(result, OrderMattersError) for result in results.values()):
                self._in_order, done = True, 0
                self.cache.trim(forget=self.empty_chain.run_tag)
                self._dispatch(function, tasks, finish, label, users_steps)
        return [results[index] for index in range(len(tasks))]

    def _dispatch(
        self, function: Function, tasks: Sequence[Any], finish: Finish, label: str, users_steps: Sequence[str]
    ) -> None:
        on_cluster = self._scheduler not in (None, *LOCAL_SCHEDULERS)
        parallel = len(tasks) > 1 and self.workers > 1
        by_default = self._scheduler is None and bool(users_steps) and not _on_gpu()
        away = on_cluster or (parallel and (self._scheduler == "processes" or by_default))
        work = label + "".join(f', step "{name}"' for name in users_steps)
        if away and (sendable := self._sendable(function)):
            if on_cluster:
                from candy_bio.experiments.runtime.cluster import run_on_cluster

                run_on_cluster(self._scheduler, sendable, tasks, finish, work)
            else:
                self._pool = self._pool or local.start_processes(self.workers)
                local.run_on_processes(sendable, tasks, finish, self._pool, work)
        elif parallel and not users_steps:
            local.run_on_threads(function, tasks, finish, self.workers)
        else:  # threads would share the global generators, and a user's code may not be safe on them
            local.run_here(function, tasks, finish)

    def _sendable(self, function: Function) -> Callable[[Any], Any] | None:
        """The function for another process, or None if it must stay in this one."""
        try:
            return None if self._in_order else local.packed(function)
        except OrderMattersError:
            self._in_order = True
        except (TypeError, RuntimeError, pickle.PicklingError) as error:
            if self._scheduler is not None:
                raise InputError(
                    f"the pipeline cannot be sent to workers: {error}; make it inside its step"
                ) from None
        return None

    @property
    def workers(self) -> int:
        if self._workers:
            return self._workers
        from dask.system import CPU_COUNT

        return CPU_COUNT


def _on_gpu() -> bool:
    """Every process would load its own copy of the GPU's libraries."""
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_available())


def _current_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None
