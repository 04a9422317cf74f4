"""What a command says while it works. It goes to stderr, so that stdout holds only the result."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from candy_bio.core.progress import Announcement, Progress, about
from candy_bio.core.tables import printable

LOG_SECONDS = 5


def harmless(text: str) -> str:
    """The text with no control character but line breaks. Names from data must not steer a terminal."""
    return "\n".join(map(printable, text.split("\n")))


def say(line: str) -> None:
    """Print a line on stderr."""
    print(harmless(line), file=sys.stderr, flush=True)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Send all that is printed meanwhile to stderr, even by a worker process.

    A user's step may print, and that must not get into the result.
    """
    original = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress as a bar on a terminal, or as a line every few seconds in a log."""
    if not sys.stderr.isatty():
        yield _log_lines()
        return
    from rich import progress as rich
    from rich.console import Console

    label = rich.TextColumn("{task.description}", markup=False)
    columns = label, rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeRemainingColumn()
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=None)

        def show(label: str, done: int, total: int) -> None:
            if isinstance(label, Announcement):
                bar.console.print(printable(label), markup=False, highlight=False)
                return
            change = bar.update if done else bar.reset  # a new stage starts the estimate of time afresh
            change(task, description=printable(label), completed=done, total=total)

        yield show


def _log_lines() -> Progress:
    """A progress function that prints a line every `LOG_SECONDS`, with the time that the stage has left."""
    last_line = stage_began = time.monotonic()

    def log(label: str, done: int, total: int) -> None:
        nonlocal last_line, stage_began
        now = time.monotonic()
        if done == 0:
            stage_began = now
        if isinstance(label, Announcement):
            say(label)
        elif now > last_line + LOG_SECONDS:
            last_line = now
            seconds_left = (now - stage_began) * (total - done) / done if done else 0
            time_left = f", {about(seconds_left)} left" if seconds_left else ""
            say(f"{label} {done}/{total}{time_left}")

    return log
