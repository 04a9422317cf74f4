"""The person at the terminal, who places each subject and decides about retakes."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING

from candy_bio.core.errors import InputError
from candy_bio.hardware.acquisition import Choice, Operator
from candy_bio.hardware.devices.station import Frames, Presentation, Station, Subject
from candy_bio.hardware.quality import clearest
from candy_bio.scripts.console import say

if TYPE_CHECKING:
    from candy_bio.hardware.preview import Preview

SECONDS_BETWEEN_PICTURES = 0.03

_TARGETS = {
    "nothing": "Dark frames: leave the rig empty",
    "card": "Flat fields: hold a matte card level at {mm:g} mm, filling the view",
    "sphere": "Light directions: hold a mirror sphere in the middle at {mm:g} mm, with the card behind it",
}


class Unattended(Operator):
    """Asks nothing, but shows each recording if there is a preview."""

    def __init__(self, station: Station, preview: "Preview | None") -> None:
        super().__init__(attempts=1 if station.replayed else Operator.attempts)
        self._station, self._preview = station, preview

    def review(self, frames: Frames) -> None:
        if self._preview:
            self._preview.show(frames)


class Terminal(Unattended):
    """Waits for Enter before each recording, and asks about each poor one."""

    def ask_for(self, subject: Subject) -> None:
        """Say what to present, and wait for Enter. Any preview shows live frames meanwhile."""
        question = f"{self._request(subject)}, then press Enter. "
        if self._preview is None:
            _answer(question)
            return
        station, preview = self._station, self._preview
        cameras = station.rig.cameras_for(None)
        steps = station.rig.steps_for(cameras[0])
        step = steps[clearest(steps)]

        def show_a_frame() -> None:
            preview.show({camera.name: [station.cameras[camera.name].read()] for camera in cameras}, [step])

        with station.lit(step):
            _answer(question, show_a_frame)

    def choose(self, problem: str, attempt: int, *, may_keep: bool) -> Choice:
        """Ask what to do about a poor recording. The first letters of an answer are enough."""
        choices: dict[str, Choice] = {"retake": "retake", "keep": "keep", "skip": "skip"}
        if not may_keep:
            choices = {"retake": "retake", "stop": "skip"}
        say(f"  Not good enough: {problem}")
        menu = ", ".join(f"[{word[0]}]{word[1:]}" for word in choices)
        meanwhile = self._preview.respond if self._preview else None
        while True:
            typed = _answer(f"  {menu}? (Enter retakes) ", meanwhile).strip().lower()
            for word, choice in choices.items():
                if word.startswith(typed):
                    return choice

    def _request(self, subject: Subject) -> str:
        """What the operator is to put in front of the camera."""
        distance_mm = self._station.rig.distance_mm
        if not isinstance(subject, Presentation):
            return _TARGETS[subject].format(mm=distance_mm)
        what = f"instrument {subject.species} for the " if subject.species else "the "
        where = f" at {distance_mm:g} mm" if distance_mm else ""
        return f"{subject.person}: hold {what}{subject.body_part} still{where}"


def _answer(question: str, meanwhile: Callable[[], None] | None = None) -> str:
    """The line that is typed in reply. `meanwhile` is called again and again until it comes."""
    if sys.stdin.isatty() and sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # an early Enter would record before the hand is there
    print(question, end="", file=sys.stderr, flush=True)
    line = _read_line_while(meanwhile) if meanwhile else sys.stdin.readline()
    if not line:
        say("")
        raise InputError("the input ended at a prompt; to record without prompts, add --no-prompt")
    return line


def _read_line_while(meanwhile: Callable[[], None]) -> str:
    """Read a line, and call `meanwhile` until it comes. Only the main thread can draw a window."""
    line: Future[bytes] = Future()

    def read() -> None:
        # Without a buffer, since Python cannot exit while a thread holds the lock of stdin's.
        try:
            with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as keys:
                line.set_result(keys.readline())
        except OSError as error:
            line.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    while not wait([line], SECONDS_BETWEEN_PICTURES).done:
        meanwhile()
    return line.result().decode(errors="replace")
