"""How a report writes a threshold.

Every table of a page gives a threshold with the same few digits. They are chosen so that a user who types
the printed number back in gets the same counts. JSON and CSV keep every digit.
"""

from collections.abc import Iterable
from dataclasses import replace
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Context

import numpy as np

from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.selecting import scores_around
from candy_bio.reports.lines import Entry

_FEWEST_DIGITS, _MOST_DIGITS = 4, 16


def short_threshold(entry: Entry) -> float:
    """The entry's threshold in the scores' own units, with no more digits than its decisions need."""
    run, result = entry
    tables = [*run.score_tables[result.unit].values()]
    if result.unit in run.searches:
        tables.append(run.searches[result.unit])
    cut = _shortened(result.cut, tables)
    return -cut + 0.0 if result.distance else cut  # adding 0.0 turns -0.0 into 0.0


def short_pad_threshold(entry: Entry) -> float:
    """The threshold of the detector in front of the entry's matcher, shortened in the same way."""
    run, result = entry
    assert result.pad_threshold is not None
    tables = run.score_tables[result.unit].values()
    of_detector = [
        replace(table, scores=table.pad_scores) for table in tables if table.pad_scores is not None
    ]
    return _shortened(result.pad_threshold, of_detector)


def decision_rule(entry: Entry) -> str:
    """The threshold and its origin in words, such as "accept score >= 0.1387 (eer on dev)"."""
    return replace(entry.result, threshold=short_threshold(entry)).decision_rule


def _shortened(cut: float, tables: Iterable[ScoreTable]) -> float:
    """The number with the fewest digits, from four, that accepts exactly the scores that `cut` accepts."""
    if not np.isfinite(cut):
        return float(cut)
    gaps = [scores_around(table, cut) for table in tables]
    highest_rejected = max(rejected for rejected, _ in gaps)
    lowest_accepted = min(accepted for _, accepted in gaps)
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS + 1):
        # A threshold may be a score itself, which rounding up would reject. So rounding down is tried too.
        for rounding in (ROUND_HALF_EVEN, ROUND_FLOOR):
            rounded = float(Context(digits, rounding).create_decimal_from_float(float(cut)))
            if highest_rejected < rounded <= lowest_accepted:
                return rounded
    return float(cut)
