"""Choosing where tasks run, and keeping count of them.

Built-in steps run on threads, since they release the GIL. A user's steps run in worker processes, since they
may hold the GIL or be unsafe on threads. Where they cannot leave the calling process, they run in it, one
task after another.
"""

import copy
import multiprocessing
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from candy_bio.core.errors import CandyError, InputError, StepError
from candy_bio.core.files import scratch_name
from candy_bio.core.memory import reuse_freed_memory
from candy_bio.core.parallel import Finish, Function, core_count, run_on_threads
from candy_bio.core.progress import FitCounter, Progress, silent
from candy_bio.runtime.cache import Cache
from candy_bio.runtime.chain import Chain
from candy_bio.runtime.workers import (
    CannotSendError,
    OrderMattersError,
    one_thread_each,
    packed,
    run_on_processes,
    start_processes,
)

if TYPE_CHECKING:
    from distributed import Client

LOCAL_SCHEDULERS = ("threads", "processes")


class Engine:
    """The workers and the cache that one or more runs share. Use it in a `with` block.

    Parameters
    ----------
    workers : int, optional
        How many local tasks run at once. By default, one for each core.
    scheduler : str or distributed.Client, optional
        "threads", "processes", a scheduler's address or a client. By default it is the current client if
        there is one. Otherwise built-in steps run on threads, and a user's in worker processes.
    cache : path, optional
        The cache's folder. By default $CANDY_BIO_CACHE, or else the user's cache directory.
    progress : callable, optional
        Is told the name of a stage, how many of its items are done, and how many there are.
    """

    def __init__(
        self,
        workers: int | None = None,
        scheduler: "str | Client | None" = None,
        cache: str | Path | None = None,
        progress: Progress | None = None,
    ) -> None:
        if workers is not None and workers < 1:
            raise InputError(f"workers is {workers}; it must be 1 or more")
        if isinstance(scheduler, str) and scheduler not in LOCAL_SCHEDULERS and ":" not in scheduler:
            raise InputError(f'scheduler is "{scheduler}"; give threads, processes, or tcp://HOST:PORT')
        if scheduler == "processes" and not _may_start_processes():
            raise InputError(
                'scheduler is "processes", but a daemonic process, such as a worker of multiprocessing.Pool, '
                "may not start any; leave scheduler out"
            )
        self.cache = Cache.open(cache)
        self.workers = workers or core_count()
        self.fits = FitCounter(progress or silent)
        self.progress: Progress = self.fits
        self._scheduler: Any = scheduler or _current_client()
        self._resources = ExitStack()
        self._pool: Any = None
        self._name = scratch_name()
        self._runs = 0
        self.begin_run(0)

    def __enter__(self) -> Self:
        if self.on_cluster:
            from candy_bio.runtime.cluster import connect

            self._scheduler = self._resources.enter_context(connect(self._scheduler))
        reuse_freed_memory()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop_processes()
        self._resources.close()
        self.cache.forget(self._name)
        self.cache.trim()

    def begin_run(self, seed: int) -> None:
        """Set the seed, and stop reusing what users' steps have made so far."""
        self._runs += 1
        self._must_stay = False  # whether this run's steps have turned out to need the calling process
        self.empty_chain = Chain(self.cache, seed, f"-{self._runs}.{self._name}")

    def stop_processes(self) -> None:
        """End the worker processes. Later tasks get new ones, which have imported nothing."""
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
        """Call `function` on each task, and return the results in order.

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
            Takes a task through the built-in steps before the user's, into the cache. Threads do that if
            the user's steps run in this process.
        """
        results: dict[int, Any] = {}
        keep = receive or results.__setitem__
        done, total = 0, sum(map(len, tasks))

        def finish(index: int, result: Any) -> None:
            nonlocal done
            keep(index, result)
            done = min(done + len(tasks[index]), total)
            self.progress(label, done, total)
            self.cache.trim_now_and_then()

        self.progress(label, 0, total)
        parallel = self.workers > 1 and len(tasks) > 1
        work = label + "".join(f', step "{name}"' for name in users_steps)
        with one_thread_each():
            may_send = self._uses_other_processes(parallel, bool(users_steps))
            was_sent = may_send and self._send(function, tasks, finish, work)
            if not was_sent:
                if parallel and not users_steps:
                    run_on_threads(_own_copy(function), tasks, finish, self.workers)
                else:
                    self._run_in_turn(function, tasks, finish, ahead if parallel else None)
        return [] if receive else [results[index] for index in range(len(tasks))]

    def _uses_other_processes(self, parallel: bool, has_users_steps: bool) -> bool:
        """Whether a stage goes to worker processes or a cluster. The manual states this rule."""
        if self._must_stay:
            return False
        if self.on_cluster:
            return True
        if not parallel:
            return False
        if self._scheduler is not None:
            return self._scheduler == "processes"
        return has_users_steps and _may_start_processes() and not _torch_has_gpu()

    def _run_in_turn(
        self, function: Function, tasks: Sequence[Any], finish: Finish, ahead: Function | None
    ) -> None:
        """Run the tasks in this thread, in order, each after `ahead` has prepared it on another thread."""
        threads = ThreadPoolExecutor(self.workers)
        try:
            prepared = [threads.submit(_own_copy(ahead), task) for task in tasks] if ahead else []
            for index, task in enumerate(tasks):
                if prepared:
                    prepared[index].result()
                finish(index, function(task))
        finally:
            threads.shutdown(cancel_futures=True)

    def _send(self, function: Function, tasks: Sequence[Any], finish: Finish, work: str) -> bool:
        """Run the tasks in other processes. Returns False if they turn out to need this one.

        `work` says what the tasks do, for the message if a worker dies.
        """

        def check_and_finish(index: int, result: Any) -> None:
            if isinstance(result, OrderMattersError):
                self._must_stay = True  # the other tasks end first, so that none writes to the cache later
            elif isinstance(result, StepError):
                # Code that was sent has lost its file, so the fault is raised here, with its source lines.
                function(tasks[index])
                raise CannotSendError(f"it fails only in a worker, where {result}")
            elif isinstance(result, CandyError | CannotSendError):
                raise result
            else:
                finish(index, result)

        made_before = self.cache.temporary(self._name)
        try:
            call, packed_tasks = packed(function, tasks)
            if self.on_cluster:
                from candy_bio.runtime.cluster import run_on_cluster

                run_on_cluster(self._scheduler, call, packed_tasks, check_and_finish, work)
            else:
                self._pool = self._pool or start_processes(self.workers)
                run_on_processes(call, packed_tasks, check_and_finish, self._pool, self.workers, work)
        except OrderMattersError:
            self._must_stay = True
        except CannotSendError as error:
            if self._scheduler is not None:
                raise InputError(
                    f"the pipeline cannot be sent to workers: {error}; make it inside its step"
                ) from None
            self._must_stay = True
        if self._must_stay:  # nothing that the workers made may reach the ordered pass
            self.stop_processes()
            self.cache.forget(self._name, but=made_before)
        return not self._must_stay

    @property
    def on_cluster(self) -> bool:
        """Whether tasks go to a dask cluster, and not to this machine's threads or processes."""
        return self._scheduler not in (None, *LOCAL_SCHEDULERS)


def _own_copy(function: Function) -> Function:
    """Give each task its own copy of the function, since built-in steps may set themselves up as they run."""
    return lambda task: copy.deepcopy(function)(task)


def _may_start_processes() -> bool:
    return not multiprocessing.current_process().daemon


def _torch_has_gpu() -> bool:
    """Whether torch is in use and has a GPU, whose libraries every worker process would load again."""
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_available())


def _current_client() -> "Client | None":
    """The dask client that the user has open, if any."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None
