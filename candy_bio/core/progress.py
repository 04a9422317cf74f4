"""How slow work says how far it has come."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int], None]
"""Is told the name of a stage, how many of its items are done, and how many there are."""


def silent(label: str, done: int, total: int) -> None:
    """The `Progress` of a caller who is not watching."""


class Announcement(str):
    """A label that is a whole sentence. The command line prints it at once, and leaves it on the screen."""


def about(seconds: float) -> str:
    """A length of time as roughly as it can be foreseen, such as "about 3 min"."""
    if seconds < 100:
        return f"about {max(round(seconds), 1)} s"
    if seconds < 6000:
        return f"about {seconds / 60:.0f} min"
    return f"about {seconds / 3600:.1f} h"


class FitCounter:
    """A `Progress` that hands each label on, and says during a network's fit which fit that is."""

    def __init__(self, progress: Progress = silent) -> None:
        self._progress = progress
        self._planned = 0
        self._begun = 0
        self._last_start: float | None = None
        self._prefix = ""

    def __call__(self, label: str, done: int, total: int) -> None:
        self._progress(self._prefix + label if self._prefix else label, done, total)

    def plan(self, fits: int) -> None:
        """Announce how many times a network will be trained. Nothing is said if it will not be."""
        self._planned = fits
        if fits:
            count = "1 fit" if fits == 1 else f"{fits} fits"
            self._progress(Announcement(f"Training will make {count}."), 0, fits)

    @contextmanager
    def fit(self, label: str) -> Iterator[None]:
        """Count one fit. The time left for them all is estimated from the previous fit and its scoring."""
        self._begun += 1
        planned = max(self._planned, self._begun)
        now = time.monotonic()
        time_left = ""
        if self._last_start is not None:
            seconds = (now - self._last_start) * (planned - self._begun + 1)
            time_left = f" ({about(seconds)} left in all)"
        self._last_start = now
        self._prefix = f"fit {self._begun} of {planned}{time_left}: "
        try:
            self(label, 0, 1)
            yield
        finally:
            self._prefix = ""
