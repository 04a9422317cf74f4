"""A detector is judged on presentations, however many frames or trials each one gave."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.labels import Labels
from candy_bio.metrics.table.roles import ROLES

PRESENTATION = "presentation_id"
"""The column that says which presentation a frame belongs to."""
PART = "probe_pooled_part"
"""In a pooled table, the column that says which fold or repeat a row came from."""
_OWNERS = (PART, "probe_person", "person", "claimed_id", *ROLES["species"])
"""These tell presentations apart too, since they are often numbered from 1 for each person and species."""


class Presentations(NamedTuple):
    rows: NDArray[np.intp]
    """A row of each, in the table's order. It is one with a score, if there is any."""
    scores: NDArray[np.float64]
    """The mean of each one's scores; NaN if none of its frames has one."""


def presentations(
    columns: Mapping[str, Labels], kinds: NDArray[np.int8], scores: NDArray[np.floating]
) -> Presentations:
    """Gather the frames of each presentation. A row whose `presentation_id` is empty stands alone."""
    names = columns[PRESENTATION]
    alone = np.where(names.where(bool), -1, np.arange(scores.size))
    owners = [columns[name].codes for name in _OWNERS if name in columns]
    numbers = np.zeros(scores.size, np.int64)
    for codes in (alone + 1, kinds, names.codes, *owners):
        combined = numbers * (int(codes.max(initial=0)) + 1) + codes
        numbers = np.unique(combined, return_inverse=True)[1]

    scored = ~np.isnan(scores)
    scored_first = np.argsort(~scored, kind="stable")
    firsts = np.unique(numbers[scored_first], return_index=True)[1]
    rows = scored_first[firsts]
    # Averaging the differences from one frame leaves the score of equal frames exactly as it was.
    first_scores = scores[rows].astype(np.float64)
    anchors = np.where(np.isfinite(first_scores), first_scores, 0)
    differences = np.where(scored, scores - anchors[numbers], 0)
    with np.errstate(invalid="ignore"):
        means = anchors + np.bincount(numbers, differences) / np.bincount(numbers, scored)
    order = np.argsort(np.unique(numbers, return_index=True)[1])
    return Presentations(rows[order], means[order])
