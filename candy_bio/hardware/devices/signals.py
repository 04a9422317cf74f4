"""Making sure that a signal cannot stop the program while a light is on."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

TERMINATING = ("SIGTERM", "SIGHUP", "SIGQUIT")


def exiting_cleanly() -> AbstractContextManager[None]:
    """Make `kill` and a closed terminal raise `SystemExit` within a block, so that its cleanup runs."""
    return _handled(TERMINATING, lambda number, _: sys.exit(128 + number))


@contextmanager
def postponed(*names: str) -> Iterator[None]:
    """Hold back the signals with these names until the end of a block."""
    received: list[int] = []
    try:
        with _handled(names, lambda number, _: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


@contextmanager
def _handled(names: Iterable[str], handler: Callable[[int, Any], Any]) -> Iterator[None]:
    """Install a handler for the named signals within a block. Signals that are ignored stay ignored."""
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]  # Windows lacks some
    previous = {}
    try:
        if threading.current_thread() is threading.main_thread():  # no other thread may set handlers
            for number in numbers:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # nohup ignores SIGHUP
                    previous[number] = signal.signal(number, handler)
        yield
    finally:
        for number, original in previous.items():
            signal.signal(number, original)
