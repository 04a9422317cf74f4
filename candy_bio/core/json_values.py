"""Turning parameters and options into values that JSON can hold."""

import math
import os
from collections.abc import Mapping
from typing import Any


def json_ready(value: Any) -> Any:
    """The value as numbers, text, lists and dicts. Any other object is replaced by its name."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, tuple | list | range):
        return [json_ready(item) for item in value]
    if getattr(value, "ndim", None) == 0:
        return json_ready(value.item())
    if hasattr(value, "__name__"):  # a function or a class
        return value.__name__
    return getattr(value, "name", type(value).__name__)
