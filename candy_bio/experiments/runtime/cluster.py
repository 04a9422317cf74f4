"""Running tasks on a dask.distributed cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

from distributed import Client, KilledWorker, as_completed

from candy_bio.core.errors import InputError, StepError
from candy_bio.experiments.runtime.digest import installation_digest
from candy_bio.experiments.runtime.workers import Finish, Function, Pending

_CONNECT_SECONDS = 10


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


def run_on_cluster(client: Client, function: Function, tasks: Pending, finish: Finish) -> None:
    """Call `finish` with each task's result. dask gives the tasks of a lost worker to another."""
    # As partials, so that dask does not search the tasks' own tuples for work.
    calls = [partial(function, task) for task in tasks.values()]
    futures = client.map(_run_task, calls, installation=installation_digest(), pure=False, key="candy-bio")
    indices = dict(zip(futures, tasks, strict=True))
    try:
        for future, result in as_completed(futures, loop=client.loop, with_results=True):
            if isinstance(result, CancelledError):
                raise result
            finish(indices[future], result)
    except KilledWorker as error:
        raise StepError(f"one task killed several workers, perhaps for lack of memory: {error}") from None
    except CancelledError:
        raise InputError("the dask scheduler went away; run again, and cached work is reused") from None
    finally:
        for future in futures:
            future.release()


def _run_task(call: Callable[[], Any], installation: str) -> Any:
    # Results are cached under the client's code, so other code must not make them.
    if installation != installation_digest():
        return InputError("a worker has another version of candy-bio or its libraries; use one environment")
    return call()
