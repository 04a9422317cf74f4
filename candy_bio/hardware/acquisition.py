"""Asking for a presentation, and for another when it is not good enough."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from candy_bio.core.errors import AcquisitionError
from candy_bio.hardware.devices.station import Frames, Station, Subject
from candy_bio.rigs import Step

Choice = Literal["retake", "keep", "skip", "give up"]
"""To skip is a person's decision. To give up is to have run out of attempts."""
T = TypeVar("T")


@dataclass
class Operator:
    """Whoever runs the rig. This one is unattended: it never waits, and gives up on poor recordings.

    Parameters
    ----------
    attempts : int
        How many recordings are made before giving up.
    """

    attempts: int = 3

    def ask_for(self, subject: Subject) -> None:
        """Return when the subject is in place."""

    def review(self, frames: Frames) -> None:
        """Is shown each recording, before it is checked."""

    def choose(self, problem: str, attempt: int, *, may_keep: bool) -> Choice:
        return "retake" if attempt < self.attempts else "give up"


def acquire(
    station: Station,
    subject: Subject,
    operator: Operator,
    use: Callable[[Frames], T],
    *,
    steps: Sequence[Step | None] | None = None,
    keep: Callable[[Frames, str], T] | None = None,
    keep_last: Callable[[Frames], bool] | None = None,
) -> T:
    """What `use` makes of the first recording that it does not reject with an `AcquisitionError`.

    With `keep`, the operator may also choose what that makes of a rejected recording and its problem.
    `keep_last` says whether to keep the last recording in that way, if the operator gives up.
    """
    attempt = 0
    while True:
        attempt += 1
        station.expect(subject)
        operator.ask_for(subject)
        frames = station.record(steps)
        operator.review(frames)
        try:
            return use(frames)
        except AcquisitionError as problem:
            choice = operator.choose(str(problem), attempt, may_keep=keep is not None)
            if choice == "give up" and keep_last and keep_last(frames):
                choice = "keep"
            if choice == "keep" and keep:
                return keep(frames, str(problem))
            if choice != "retake":
                raise
