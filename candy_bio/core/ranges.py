"""Checking the numbers that users give a step, since `--set` can give it anything."""

from numbers import Integral, Real
from typing import Any

from candy_bio.core.errors import InputError


def require_within(low: float, high: float, **settings: Any) -> None:
    """Refuse a setting that is not a number from `low` to `high`. If `low` is an int, it must be whole."""
    kind, noun = (Integral, "a whole number") if isinstance(low, int) else (Real, "a number")
    for name, value in settings.items():
        is_number = isinstance(value, kind)
        if not (is_number and low <= value <= high):
            raise InputError(f"{name} is {value}; give {noun} from {low:,} to {high:,}")
