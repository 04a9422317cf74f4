"""How a report writes a threshold.

Every table of a page gives a threshold with the same few digits. They are chosen so that a user who types
the printed number back in gets the same counts. JSON and CSV keep every digit.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Context

import numpy as np

from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.selecting import scores_around
from candy_bio.reports.lines import Entry

_FEWEST_DIGITS, _MOST_DIGITS = 4, 16


class ShortThresholds:
    """The thresholds of a page's entries, each with no more digits than its decisions need.

    Several entries may share a threshold, as clean and degraded probes do. One rounding must suit them all.
    """

    def __init__(self, entries: Iterable[Entry]) -> None:
        tables_at: dict[tuple[str, float], list[ScoreTable]] = {}
        for run, result in entries:
            tables = tables_at.setdefault((run.task, result.cut), [])
            tables += run.score_tables[result.unit].values()
            if result.unit in run.searches:
                tables.append(run.searches[result.unit])
        self._cuts = {(task, cut): _shortened(cut, tables) for (task, cut), tables in tables_at.items()}

    def of(self, entry: Entry) -> float:
        """The entry's threshold, in the scores' own units."""
        cut = self._cuts[entry.run.task, entry.result.cut]
        return -cut + 0.0 if entry.result.distance else cut  # adding 0.0 turns -0.0 into 0.0

    def decision_rule(self, entry: Entry) -> str:
        """The threshold and its origin in words, such as "accept score >= 0.1387 (eer on dev)"."""
        return replace(entry.result, threshold=self.of(entry)).decision_rule


def short_pad_rules(entries: Iterable[Entry]) -> list[str]:
    """Each threshold of a detector in front of the entries' matchers, such as "PAD score >= 0.3809"."""
    tables_at: dict[tuple[float, bool], list[ScoreTable]] = {}
    for run, result in entries:
        for table in run.score_tables[result.unit].values():
            if result.pad_threshold is not None and table.pad_scores is not None:
                key = table.pad_cut(result.pad_threshold), table.pad_distance
                tables_at.setdefault(key, []).append(replace(table, scores=table.pad_scores))
    rules = []
    for (cut, is_distance), tables in tables_at.items():
        short = _shortened(cut, tables)
        rules.append(f"PAD distance <= {-short + 0.0!r}" if is_distance else f"PAD score >= {short!r}")
    return rules


def _shortened(cut: float, tables: Sequence[ScoreTable]) -> float:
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
