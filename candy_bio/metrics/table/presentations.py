"""A detector is judged on presentations, however many frames or trials each one gave."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.labels import Labels, aligned
from candy_bio.metrics.table.roles import ROLES

PRESENTATION = "presentation_id"
"""The column that says which presentation a frame belongs to."""
PART = "probe_pooled_part"
"""In a pooled table, the column that says which fold or repeat a row came from."""
_OWNERS = (PART, "probe_person", "person", "claimed_id", *ROLES["species"])
"""These tell presentations apart too, since they are often numbered from 1 for each person and species."""


class Presentations(NamedTuple):
    rows: NDArray[np.intp]
    """A row of each, in the table's order. It is that of the frame whose name comes first, so that the tables
    of two systems agree on it."""
    scores: NDArray[np.float64]
    """The mean of each one's scores; NaN if none of its frames has one."""


def presentations(
    columns: Mapping[str, Labels], kinds: NDArray[np.int8], scores: NDArray[np.floating]
) -> Presentations:
    """Gather the frames of each presentation. A row whose `presentation_id` is empty stands alone."""
    numbers = _numbered(columns, kinds)
    order = np.arange(scores.size)
    if frames := next((columns[name] for name in ROLES["probe"] if name in columns), None):
        order = np.argsort(aligned([frames])[0].codes, kind="stable")
    rows = order[np.unique(numbers[order], return_index=True)[1]]

    scored = ~np.isnan(scores)
    # Averaging the differences from the highest frame leaves the score of equal frames exactly as it was.
    highest = np.full(rows.size, np.nan)
    np.fmax.at(highest, numbers, scores)
    highest[~np.isfinite(highest)] = 0
    differences = np.where(scored, scores - highest[numbers], 0)
    with np.errstate(invalid="ignore"):
        means = highest + np.bincount(numbers, differences) / np.bincount(numbers, scored)
    in_order = np.argsort(rows)
    return Presentations(rows[in_order], means[in_order])


def _numbered(columns: Mapping[str, Labels], kinds: NDArray[np.int8]) -> NDArray[np.int64]:
    """The number of each row's presentation, from 0."""
    ids = columns[PRESENTATION]
    alone = np.where(ids.where(bool), 0, np.arange(kinds.size) + 1)
    owners = [columns[name].codes for name in _OWNERS if name in columns]
    numbers = np.zeros(kinds.size, np.int64)
    for codes in (alone, kinds, ids.codes, *owners):
        combined = numbers * (int(codes.max(initial=0)) + 1) + codes
        numbers = np.unique(combined, return_inverse=True)[1]
    return numbers
