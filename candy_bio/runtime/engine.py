"""Choosing where tasks run, and keeping count of them."""

import copy
import pickle
import secrets
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from candy_bio.baselines.torch_threads import spare_threads
from candy_bio.baselines.user_code import hard_exit_as_error
from candy_bio.core.errors import CandyError, InputError, StepError
from candy_bio.core.parallel import Finish, Function, core_count, run_on_threads
from candy_bio.core.progress import Progress, silent
from candy_bio.runtime import workers as local
from candy_bio.runtime.cache import Cache
from candy_bio.runtime.chain import Chain
from candy_bio.runtime.workers import OrderMattersError

LOCAL_SCHEDULERS = ("threads", "processes")
_SECONDS_TO_START, _SECONDS_TO_START_TORCH = 2.0, 4.0
"""What a worker process spends on its imports."""
_LEAST_SAVING = 0.25


class _Job(NamedTuple):
    label: str
    function: Function
    tasks: Sequence[Any]
    finish: Finish
    users_steps: Sequence[str]
    ahead: Function | None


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
        self._pool: Any = None
        self._name = secrets.token_hex(8)
        self._saving_missed = 0.0
        self._runs = 0
        self.begin_run(0)

    def __enter__(self) -> Self:
        if self._on_cluster:
            from candy_bio.runtime.cluster import connect

            self._scheduler = self._resources.enter_context(connect(self._scheduler))
        self._resources.enter_context(hard_exit_as_error())
        self.cache.hold(self._name)
        local.reuse_freed_memory()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_processes()
        self._resources.close()
        self.cache.forget(self._name)
        self.cache.trim()

    def begin_run(self, seed: int) -> None:
        """Set the seed, and stop reusing what users' steps have made so far."""
        self._runs += 1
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
        ahead: Function | None = None,
    ) -> list[Any]:
        """`function` of each task, in order.

        Parameters
        ----------
        label : str
            The stage's name, for `progress`.
        function : callable
        tasks : sequence
            A task's length is its share of the work.
        users_steps : sequence of str
            The names of the user's steps that the tasks call. If one of them turns out to depend on its
            earlier calls, they run in one ordered pass in this process for the rest of the run.
        receive : callable, optional
            Is given each task's number and result, which is then not kept or returned. A task that is done
            again in order is received again.
        ahead : callable, optional
            Takes a task through the built-in steps before the user's, into the cache. Threads do that while
            the user's steps take turns.
        """
        results: dict[int, Any] = {}
        done, total = 0, sum(map(len, tasks))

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
            done = min(done + len(tasks[index]), total)
            self.progress(label, done, total)
            self.cache.trim_now_and_then()

        self.progress(label, 0, total)
        with local.one_thread_each():
            self._run(_Job(label, function, tasks, finish, users_steps, ahead))
        return [] if receive else [results[index] for index in range(len(tasks))]

    def _run(self, job: _Job) -> None:
        parallel = len(job.tasks) > 1 and self.workers > 1
        on_processes = self._scheduler == "processes" or bool(self._pool and job.users_steps)
        if (self._on_cluster or (parallel and on_processes)) and self._run_elsewhere(job, 0):
            return
        if parallel and not job.users_steps:
            return run_on_threads(_own_copy(job.function), job.tasks, job.finish, self.workers)
        # Threads would share the global generators, and a user's code may not be safe on them.
        may_leave = parallel and self._scheduler is None and not self._in_order and not self._pool
        first = self._run_in_turn(job, 0, may_leave)
        if first < len(job.tasks) and not self._run_elsewhere(job, first):
            self._run_in_turn(job, first, may_leave=False)

    def _run_in_turn(self, job: _Job, first: int, may_leave: bool) -> int:
        """Run the tasks from `first` here, until processes would be quicker. Gives the number of the next."""
        numbers = range(first, len(job.tasks))
        left = sum(len(job.tasks[index]) for index in numbers)
        with ExitStack() as stack:
            prepared = {}
            if job.ahead and self.workers > 1:
                threads = ThreadPoolExecutor(self.workers)
                stack.callback(threads.shutdown, cancel_futures=True)
                prepared = {
                    index: threads.submit(_own_copy(job.ahead), job.tasks[index]) for index in numbers
                }
            if may_leave and "torch" in sys.modules and not _on_gpu() and self._sendable(job.function):
                wait(prepared.values())  # a network's threads wait for each other, so they need whole cores
                stack.enter_context(spare_threads(self.workers))
            for index in numbers:
                if prepared:
                    prepared.pop(index).result()
                task, start = job.tasks[index], (time.perf_counter(), time.process_time())
                job.finish(index, job.function(task))
                left, tasks_left = left - len(task), len(job.tasks) - index - 1
                if may_leave and index and tasks_left > 1:  # the first task also imports and compiles
                    seconds, busy = time.perf_counter() - start[0], time.process_time() - start[1]
                    saving = max(0, seconds - max(seconds, busy) / min(self.workers, tasks_left))
                    self._saving_missed += saving
                    if self._processes_pay(saving * left / max(len(task), 1)):
                        return index + 1
        return len(job.tasks)

    def _processes_pay(self, saving: float) -> bool:
        """Earlier stages count too, since an engine that has had much to do is likely to have more."""
        start = _SECONDS_TO_START_TORCH if "torch" in sys.modules else _SECONDS_TO_START
        return saving > _LEAST_SAVING and self._saving_missed + saving > start and not _on_gpu()

    def _run_elsewhere(self, job: _Job, first: int) -> bool:
        """Send the tasks from `first` to processes or a cluster. False if they have to run here after all."""
        if (sendable := self._sendable(job.function)) is None:
            return False
        self.share_results()
        made_in_order = self.cache.temporary(self._name)
        tasks = [job.tasks[index] for index in range(first, len(job.tasks))]
        work = job.label + "".join(f', step "{name}"' for name in job.users_steps)

        def finish(index: int, result: Any) -> None:
            job.finish(first + index, result)

        if self._on_cluster:
            from candy_bio.runtime.cluster import run_on_cluster

            run_on_cluster(self._scheduler, sendable, tasks, finish, work)
        else:
            self._pool = self._pool or local.start_processes(self.workers)
            local.run_on_processes(sendable, tasks, finish, self._pool, self.workers, work)
        if self._in_order:
            self.cache.forget(self._name, but=made_in_order)
        return not self._in_order

    def share_results(self) -> None:
        """Let other processes read what users' steps make. Until now it has stayed in memory."""
        self.cache.stop_holding(self._name)

    @property
    def _on_cluster(self) -> bool:
        return self._scheduler not in (None, *LOCAL_SCHEDULERS)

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


def _own_copy(function: Function) -> Function:
    """Built-in steps may set themselves up as they run, so each task on a thread has its own."""
    return lambda task: copy.deepcopy(function)(task)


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
