"""Choosing among several values of parameters without looking at the evaluation group."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from candy_bio.core.errors import InputError

MAX_CANDIDATES = 1000


def candidates_of(sweep: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Every combination of the sweep's values, as settings."""
    for name, values in sweep.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"the sweep of {name} is {values!r}; give a list of values")
    combinations = list(itertools.islice(itertools.product(*sweep.values()), MAX_CANDIDATES + 1))
    if not 0 < len(combinations) <= MAX_CANDIDATES:
        raise InputError(f"a sweep takes from 1 to {MAX_CANDIDATES} combinations of values")
    return [dict(zip(sweep, values, strict=True)) for values in combinations]
