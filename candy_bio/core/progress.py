"""How slow work says how far it has come."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Is told the name of a stage, how many of its items are done, and how many there are."""


def silent(label: str, done: int, total: int) -> None:
    """The `Progress` of a caller who is not watching."""
