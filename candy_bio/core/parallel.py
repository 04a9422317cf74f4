"""Running many tasks at once on this machine."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from typing import Any

from candy_bio.core.progress import Progress, silent

Function = Callable[[Any], Any]
Finish = Callable[[int, Any], None]
"""A function that is given each task's number and result. It runs in the calling thread."""
_MOST_READING_THREADS = 8


def core_count() -> int:
    """The cores that this process may use, within any limit of its container or its batch job."""
    from loky import cpu_count

    return cpu_count()


def reading_threads() -> int:
    """How many threads to read files with. More than a few only wait for the disk."""
    return min(core_count(), _MOST_READING_THREADS)


def run_on_pool(
    function: Function, tasks: Iterable[Any], finish: Finish, pool: Executor, workers: int
) -> None:
    """Run `function` on each task in a pool, and call `finish` with each result as it arrives.

    Only a few tasks wait at a time and no result is kept, so memory does not grow with their number.
    """
    numbered = enumerate(tasks)
    running: dict[Future[Any], int] = {}
    try:
        while True:
            for number, task in itertools.islice(numbered, 2 * workers - len(running)):
                running[pool.submit(function, task)] = number
            if not running:
                return
            done, _ = wait(running, return_when=FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: running[future]):
                finish(running.pop(future), future.result())
    finally:
        if isinstance(pool, ThreadPoolExecutor):  # the owner of a pool of processes kills those instead
            for future in running:
                future.cancel()


def run_on_threads(function: Function, tasks: Sequence[Any], finish: Finish, workers: int) -> None:
    """Do as `run_on_pool` does, in a new pool of threads."""
    with ThreadPoolExecutor(workers) as pool:
        run_on_pool(function, tasks, finish, pool, workers)


def map_in_threads(
    function: Function,
    items: Sequence[Any],
    label: str = "",
    progress: Progress = silent,
    threads: int | None = None,
) -> list[Any]:
    """Return `function` of each item, in order, computed in threads.

    Only work that releases Python's global interpreter lock gains. The default number of threads suits
    reading files.
    """
    results: dict[int, Any] = {}

    def finish(number: int, result: Any) -> None:
        results[number] = result
        progress(label, len(results), len(items))

    progress(label, 0, len(items))
    run_on_threads(function, items, finish, threads or reading_threads())
    return [results[number] for number in range(len(items))]
