"""Recording a presentation, and recording it again while it is not good enough."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from candy_bio.core.errors import AcquisitionError
from candy_bio.hardware.devices.station import Frames, Station, Subject
from candy_bio.rigs import Step

Choice = Literal["retake", "keep", "skip", "give up"]
"""What to do about a poor recording. A person chooses "skip", and "give up" means that no attempt is left."""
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
        """Wait until the subject is in place. An unattended operator does not wait."""

    def review(self, frames: Frames) -> None:
        """Receive each recording before it is checked, for example to show it in a preview."""

    def choose(self, problem: str, attempt: int, *, may_keep: bool) -> Choice:
        """Decide what to do about a poor recording. `attempt` counts the recordings so far, from 1."""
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
    """Record until `use` accepts the frames, and return what `use` returns.

    `use` rejects a recording by raising `AcquisitionError`. The operator then chooses whether to record
    again, and the error is passed on if they do not.

    If `keep` is given, the operator may also keep a rejected recording. The result is then `keep(frames,
    problem)`. If the operator runs out of attempts, `keep_last` says whether to keep the last recording in
    that way.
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
