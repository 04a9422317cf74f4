"""The person at the terminal, who places each subject and decides about retakes."""

import sys

from candy_bio.core.errors import InputError
from candy_bio.hardware.acquisition import Choice, Operator
from candy_bio.hardware.devices.station import Presentation, Subject
from candy_bio.scripts.console import say

_TARGETS = {
    "nothing": "Dark frames: leave the rig empty",
    "card": "Flat fields: hold a matte card level at {mm:g} mm, filling the view",
    "sphere": "Light directions: hold a mirror sphere in the middle at {mm:g} mm, with the card behind it",
}


class Terminal(Operator):
    def __init__(self, distance_mm: float) -> None:
        self._distance_mm = distance_mm

    def ask_for(self, subject: Subject) -> None:
        if isinstance(subject, Presentation):
            what = f"instrument {subject.species} for the " if subject.species else "the "
            request = f"{subject.person}: hold {what}{subject.hand} hand still at {self._distance_mm:g} mm"
        else:
            request = _TARGETS[subject].format(mm=self._distance_mm)
        _answer(f"{request}, then press Enter. ")

    def choose(self, problem: str, attempt: int, *, may_keep: bool) -> Choice:
        choices: dict[str, Choice] = {"retake": "retake", "keep": "keep", "skip": "give up"}
        if not may_keep:
            choices = {"retake": "retake", "stop": "give up"}
        say(f"  Not good enough: {problem}")
        menu = ", ".join(f"[{word[0]}]{word[1:]}" for word in choices)
        while True:
            typed = _answer(f"  {menu}? (Enter retakes) ").strip().lower()
            for word, choice in choices.items():
                if word.startswith(typed):
                    return choice


def _answer(question: str) -> str:
    if sys.stdin.isatty() and sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # an early Enter would record before the hand is there
    print(question, end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not line:
        say("")
        raise InputError("the input ended at a prompt; to record without prompts, add --no-prompt")
    return line
