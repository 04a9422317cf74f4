"""Reading or writing many frames on every core."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from typing import Any, TypeVar

from candy_bio.core.progress import Progress

Result = TypeVar("Result")
MAX_THREADS = 8


def map_in_threads(
    work: Callable[[Any], Result], items: Sequence[Any], label: str, progress: Progress
) -> list[Result]:
    pool = ThreadPoolExecutor(min(cpu_count() or 1, MAX_THREADS))
    try:
        results: list[Result] = []
        progress(label, 0, len(items))
        for result in pool.map(work, items):
            results.append(result)
            progress(label, len(results), len(items))
        return results
    finally:
        pool.shutdown(cancel_futures=True)  # so that an error or Ctrl-C does not wait for the rest
