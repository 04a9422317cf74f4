"""Sorting and listing the names of people, files and species, and two fixed texts that several parts use."""

import re
from collections.abc import Iterable

_DIGITS = re.compile(r"[0-9]+")

WITHOUT = "without-"
"""The prefix of the species in the name of a protocol that leaves that species out of training."""
CLOSED_SET = (
    "CLOSED SET: the evaluated people were seen in training, so these figures do not hold for new people."
)


def natural_order(name: str) -> str:
    """A sort key under which B2 comes before B10."""
    return _DIGITS.sub(lambda number: number[0].zfill(20), name) + "\0" + name


def first_few(names: Iterable[object], count: int = 8) -> str:
    """The first `count` names and the number of the others, for a message."""
    names = list(names)
    more = f" and {len(names) - count:,} more" if len(names) > count else ""
    return ", ".join(map(str, names[:count])) + more
