"""Running tasks on a dask.distributed cluster."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, KilledWorker

from candy_bio.core.errors import InputError, StepError
from candy_bio.core.parallel import Finish, Function
from candy_bio.runtime.digest import installation_digest

_CONNECT_SECONDS = 10
SECONDS_WITHOUT_WORKERS = 30
_SCHEDULER_GONE = "the dask scheduler went away; run again, and cached work is reused"


@contextmanager
def connect(scheduler: str | Client) -> Iterator[Client]:
    """A client for the scheduler. One that the caller gave stays open afterwards."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f'no dask scheduler answers at "{scheduler}"; start it, or check the address'
        ) from error
    with client:
        yield client


def run_on_cluster(
    client: Client, function: Function, tasks: Iterable[Any], finish: Finish, work: str
) -> None:
    """Call `finish` with each task's result. dask gives the tasks of a lost worker to another."""
    # As partials, so that dask does not search the tasks' own tuples for work.
    calls = [partial(function, task) for task in tasks]
    futures = client.map(_run_task, calls, installation=installation_digest(), pure=False, key="candy-bio")
    finished: SimpleQueue[int] = SimpleQueue()
    for index, future in enumerate(futures):
        future.add_done_callback(lambda _, index=index: finished.put(index))
    try:
        for index in _as_finished(client, finished, len(futures)):
            finish(index, futures[index].result())
            futures[index].release()  # or the workers would hold every score until the end
    except KilledWorker:
        raise StepError(
            f"one task ended several workers, by a crash in native code or by using up their memory; their "
            f"logs say which. It was running {work}"
        ) from None
    except CancelledError:
        raise InputError(_SCHEDULER_GONE) from None
    finally:
        for future in futures:
            future.release()


def _as_finished(client: Client, finished: "SimpleQueue[int]", count: int) -> Iterator[int]:
    """The numbers of `count` tasks as they finish, until the cluster is found to be dead.

    A batch queue may take any time to start the first worker. So a cluster counts as dead only if it once
    had workers, and has now had none for a while.
    """
    had_workers, alone_since = bool(_workers(client)), None
    while count:
        try:
            yield finished.get(timeout=1)
            count, had_workers = count - 1, True
        except Empty:
            if _workers(client):
                had_workers, alone_since = True, None
            elif alone_since is None:
                alone_since = time.monotonic()
                logging.getLogger(__name__).warning("The dask cluster has no workers; waiting for one.")
            elif had_workers and time.monotonic() - alone_since > SECONDS_WITHOUT_WORKERS:
                raise InputError(
                    f"every worker of the dask cluster has been gone for {SECONDS_WITHOUT_WORKERS} s; "
                    "start some, and run again"
                ) from None


def _workers(client: Client) -> int:
    """How many workers the cluster has now."""
    try:
        return len(client.nthreads())
    except (OSError, AttributeError):  # a client that has lost its scheduler has None for it
        raise InputError(_SCHEDULER_GONE) from None


def _run_task(call: Callable[[], Any], installation: str) -> Any:
    """Run one task on a worker, if its installation is the same as the client's."""
    # Results are cached under the client's code, so other code must not make them.
    if installation != installation_digest():
        return InputError("a worker has another version of candy-bio or its libraries; use one environment")
    return call()
