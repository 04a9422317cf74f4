"""Grouping a detector's rows into presentations.

A *presentation* is one showing of a hand or an artefact to the sensor. It counts once in a detector's rates,
however many frames it gave.
"""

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
"""These columns also tell presentations apart, since those are often numbered from 1 for each person."""


class Presentations(NamedTuple):
    """A table's presentations, in the order of its rows."""

    rows: NDArray[np.intp]
    """A row for each: that of the frame whose name sorts first, so that two systems' tables agree on it."""
    scores: NDArray[np.float64]
    """The mean score of each; NaN if none of its frames has a score."""


def presentations(
    columns: Mapping[str, Labels], kinds: NDArray[np.int8], scores: NDArray[np.floating]
) -> Presentations:
    """Gather the frames of each presentation. A row whose `presentation_id` is empty stands alone."""
    numbers = _numbered(columns, kinds)
    order = np.arange(scores.size)
    if frames := next((columns[name] for name in ROLES["probe"] if name in columns), None):
        order = np.argsort(aligned([frames])[0].codes, kind="stable")
    _, first_frames = np.unique(numbers[order], return_index=True)
    rows = order[first_frames]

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
    # Rows are of one presentation if they agree in all of these. A row with no id agrees with no other.
    alone = np.where(ids.where(bool), 0, np.arange(kinds.size) + 1)
    owners = [columns[name].codes for name in _OWNERS if name in columns]
    numbers = np.zeros(kinds.size, np.int64)
    for codes in (alone, kinds, ids.codes, *owners):
        combined = numbers * (int(codes.max(initial=0)) + 1) + codes
        numbers = np.unique(combined, return_inverse=True)[1]
    return numbers
