"""A cache of one result for each thread, for callers that ask for related frames one after another."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Result = TypeVar("Result")


def keep_latest(
    function: Callable[..., Result], slot: Callable[..., str] = lambda *_: ""
) -> Callable[..., Result]:
    """Wrap a function so that it reuses its latest result while its arguments stay the same.

    Each thread has its own cache, since threads that shared a small one would evict each other's results.
    `slot` maps the arguments to a name, and one result is kept for each name.
    """
    local = threading.local()

    @wraps(function, updated=())
    def cached(*arguments: Any) -> Result:
        latest = vars(local)  # for each slot, the arguments and the result of its latest call
        name = slot(*arguments)
        if name not in latest or latest[name][0] != arguments:
            latest[name] = arguments, function(*arguments)
        result: Result = latest[name][1]
        return result

    return cached
