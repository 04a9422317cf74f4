"""Choosing where tasks run, and keeping count of them."""

import copy
import pickle
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from candy_bio.baselines.user_code import hard_exit_as_error
from candy_bio.core.errors import CandyError, InputError, StepError
from candy_bio.core.parallel import Finish, Function, core_count, run_on_threads
from candy_bio.core.progress import Progress, silent
from candy_bio.experiments.runtime import workers as local
from candy_bio.experiments.runtime.cache import Cache
from candy_bio.experiments.runtime.chain import Chain
from candy_bio.experiments.runtime.workers import OrderMattersError

LOCAL_SCHEDULERS = ("threads", "processes")
_SECONDS_BETWEEN_TRIMS = 60
_SECONDS_TO_START, _SECONDS_TO_START_TORCH = 2.0, 4.0
"""What a worker process spends on its imports."""
_FEWEST_SECONDS_SENT = 0.5


class Engine:
    """The workers and the cache that one or more runs share. Use it in a `with` block.

    Parameters
    ----------
    workers : int, optional
        How many local tasks run at once. By default, one for each core.
    scheduler : str or distributed.Client, optional
        "threads", "processes", a scheduler's address or a client. By default it is the current client if
        there is one. Otherwise our own steps run on threads, and a user's in this process, or on
        others if they take long enough to pay for starting those.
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
        self.during_run = ExitStack()
        """What is entered here is left when the next run begins, or the engine stops."""
        self._pool: Any = None
        self._trimmed = time.monotonic()
        self._name = secrets.token_hex(8)
        self._seconds_here = 0.0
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
        self.during_run.close()
        self._resources.close()
        self.cache.forget(self._name)
        self.cache.trim()

    def begin_run(self, seed: int) -> None:
        """Set the seed, and stop reusing what users' steps have made so far."""
        self._runs += 1
        self.during_run.close()
        self._in_order = False
        self.empty_chain = Chain(self.cache, seed, f"-{self._runs}.{self._name}")

    def stop_processes(self) -> None:
        """Later tasks get new workers, which have imported nothing."""
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def map(
        self,
        label: str,
        function: Function,
        tasks: Sequence[Any],
        users_steps: Sequence[str] = (),
        receive: Finish | None = None,
    ) -> list[Any]:
        """`function` of each task, in order. A task's length is its share of the work.

        `users_steps` names the steps of the user's that the tasks call. If one of them turns out to depend on
        its earlier calls, they run in one ordered pass in this process for the rest of the run.

        With `receive`, nothing is kept or returned: it is given each task's number and result instead. A task
        that is done again in order is received again.
        """
        results: dict[int, Any] = {}
        sizes = list(map(len, tasks))
        done, total = 0, sum(sizes)

        def finish(index: int, result: Any) -> None:
            nonlocal done
            if isinstance(result, StepError):
                function(tasks[index])  # code that was sent to a worker has lost its file; here it has not
            if isinstance(result, CandyError):
                raise result
            if isinstance(result, OrderMattersError):
                self._in_order = True
                return
            (receive or results.__setitem__)(index, result)
            done += sizes[index]
            self.progress(label, done, total)
            if time.monotonic() > self._trimmed + _SECONDS_BETWEEN_TRIMS:
                self.cache.trim()
                self._trimmed = time.monotonic()

        self.progress(label, 0, total)
        with local.one_thread_each():
            sent = self._sent_from_the_start(len(tasks), bool(users_steps))
            first = 0 if sent else self._run_here(function, tasks, sizes, finish, bool(users_steps))
            if first < len(tasks):
                work = label + "".join(f', step "{name}"' for name in users_steps)
                if not self._run_elsewhere(function, tasks, first, finish, work):
                    done = sum(sizes[:first])
                    self._run_here(function, tasks, sizes, finish, bool(users_steps), first, to_the_end=True)
        return [] if receive else [results[index] for index in range(len(tasks))]

    def _sent_from_the_start(self, tasks: int, users_code: bool) -> bool:
        if self._scheduler in (None, *LOCAL_SCHEDULERS):
            started = self._pool is not None and users_code
            return tasks > 1 and self.workers > 1 and (self._scheduler == "processes" or started)
        return True

    def _run_here(
        self,
        function: Function,
        tasks: Sequence[Any],
        sizes: Sequence[int],
        finish: Finish,
        users_code: bool,
        first: int = 0,
        to_the_end: bool = False,
    ) -> int:
        """Run tasks in this process until others would be quicker. Gives the number of the next."""
        if not users_code and len(tasks) > 1 and self.workers > 1:
            run_on_threads(lambda task: copy.deepcopy(function)(task), tasks, finish, self.workers)
            return len(tasks)
        # Threads would share the global generators, and a user's code may not be safe on them.
        may_send = users_code and not to_the_end and self._scheduler is None and self.workers > 1
        left = sum(sizes[first:])
        for index in range(first, len(tasks)):
            start = time.perf_counter()
            finish(index, function(tasks[index]))
            seconds, left = time.perf_counter() - start, left - sizes[index]
            if may_send and index and index + 2 < len(tasks):  # the first task also imports and compiles
                self._seconds_here += seconds
                if self._processes_pay(seconds * left / max(sizes[index], 1), len(tasks) - index - 1):
                    return index + 1
        return len(tasks)

    def _processes_pay(self, seconds_left: float, tasks_left: int) -> bool:
        """Earlier stages count too, since an engine that has had much to do is likely to have more."""
        saved = (self._seconds_here + seconds_left) * (1 - 1 / min(self.workers, tasks_left))
        start = _SECONDS_TO_START_TORCH if "torch" in sys.modules else _SECONDS_TO_START
        return seconds_left > _FEWEST_SECONDS_SENT and saved > start and not _on_gpu()

    def _run_elsewhere(
        self, function: Function, tasks: Sequence[Any], first: int, finish: Finish, work: str
    ) -> bool:
        """On other processes or a cluster. False if the tasks have to run here, in order, after all."""
        if (sendable := self._sendable(function)) is None:
            return False
        made_in_order = self.cache.temporary(self._name)
        tasks = [tasks[index] for index in range(first, len(tasks))] if first else tasks

        def finish_one(index: int, result: Any) -> None:
            finish(first + index, result)

        if self._scheduler in (None, *LOCAL_SCHEDULERS):
            self._pool = self._pool or local.start_processes(self.workers)
            local.run_on_processes(sendable, tasks, finish_one, self._pool, self.workers, work)
        else:
            from candy_bio.experiments.runtime.cluster import run_on_cluster

            run_on_cluster(self._scheduler, sendable, tasks, finish_one, work)
        if self._in_order:
            self.cache.forget(self._name, but=made_in_order)
        return not self._in_order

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

    @cached_property
    def workers(self) -> int:
        return self._workers or core_count()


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
