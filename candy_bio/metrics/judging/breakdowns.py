"""Error rates for each value of a column, such as gender, and the ratio of the worst rate to the best.

All values share one threshold, as they would in a real system. Spellings of one value, such as "female" and
"FEMALE", count as one value.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.core.tables import column_name, excerpt
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.intervals import TAIL
from candy_bio.metrics.judging.figures import Figures, threshold_figures
from candy_bio.metrics.rates import Estimate, Rate
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.labels import Labels, spellings

MAX_BREAKDOWN = 200
"""The most values that a column may have for the rates to be broken down by it."""


def breakdown_figures(
    table: ScoreTable, columns: Sequence[str], threshold: float, pad_threshold: float | None
) -> Figures:
    """Return the figures of each value of each column ("by"), and their ratios ("worst_to_best")."""
    terms = TASKS[table.task]
    by_column = {}
    ratios: dict[str, Figures] = {}
    for column in columns:
        by_value = {
            value: threshold_figures(rows, threshold, pad_threshold)
            for value, rows in split_by(table, column)
        }
        by_column[column] = by_value
        ratios[column] = {}
        for name in (terms.false_accepts, terms.false_rejects):
            # The rows that have no value are not a group of people.
            rates = {value: figures[name] for value, figures in by_value.items() if value}
            ratios[column][name] = worst_to_best(rates)
    return {"by": by_column, "worst_to_best": ratios}


def split_by(table: ScoreTable, column: str) -> Iterator[tuple[str, ScoreTable]]:
    """Yield each value of a column, with the table of its rows."""
    values = values_of(table, column)
    if len(values) > MAX_BREAKDOWN:
        raise InputError(
            f"{table.name}: column {excerpt(column)} has {len(values)} values, and a breakdown takes at most "
            f"{MAX_BREAKDOWN}; choose one that names groups"
        )
    first, *others = _columns(table, column)
    for value, written_as in values.items():
        rows = first.where(written_as.__contains__)
        for other in others:
            rows = rows | other.where(written_as.__contains__)
        yield value, table[rows]


def values_of(table: ScoreTable, column: str) -> dict[str, list[str]]:
    """Return the values of a column, each with the ways in which the table spells it."""
    return spellings(name for labels in _columns(table, column) for name in labels.used())


def _columns(table: ScoreTable, column: str) -> list[Labels]:
    """Return the probe's column of this name, and in a symmetric table the reference's too.

    A symmetric table holds each pair once. Neither sample is the probe, so a pair counts for both values.
    """
    other = table.columns.get(f"bio_ref_{column_name(column)}") if table.says("symmetric") else None
    return [table.column(column), other] if other else [table.column(column)]


def breakdown_notes(tables: Iterable[ScoreTable], columns: Sequence[str]) -> list[str]:
    """Return a note for each column whose groups share trials, or in which spellings were merged."""
    notes = []
    for table in tables:
        for column in columns:
            if len(_columns(table, column)) > 1:
                notes.append(
                    f"Each pair of samples is compared once, so a pair whose samples differ in {column} "
                    "counts in both of their groups."
                )
            merged = [forms for forms in values_of(table, column).values() if len(forms) > 1]
            if merged:
                listed = first_few([" = ".join(map(excerpt, forms)) for forms in merged])
                notes.append(f"In column {column}, spellings of one value count as one group: {listed}.")
    return list(dict.fromkeys(notes))


def worst_to_best(rates: Mapping[str, Rate]) -> Figures | None:
    """Return the ratio of the highest error rate among some groups to the lowest.

    The interval is for the ratio of the highest true rate to the lowest, whichever groups those are.

    Parameters
    ----------
    rates : mapping from a group's name to its Rate
        Groups with no trials are left out.

    Returns
    -------
    dict or None
        `worst` and `best` are the groups' names, and `ratio` is an `Estimate`. The ratio is infinite if the
        best group has no errors, and None if no group has any. With under two groups, the result is None.

    Examples
    --------
    >>> worst_to_best({"young": Rate(10, 80), "old": Rate(30, 80)})["ratio"]
    3.0
    """
    values = {name: rate.errors / rate.trials for name, rate in rates.items() if rate.trials}
    if len(values) < 2:
        return None
    best, *_, worst = sorted(values, key=values.__getitem__)
    if not values[worst]:
        return {"worst": worst, "best": best, "ratio": None}

    def lowest_ratios(tail: float) -> list[float]:
        """The lower end of the ratio for each ordered pair of groups."""
        bounded = [_Bounded(value, *rates[name].interval_at(tail)) for name, value in values.items()]
        return [_lowest_ratio(*pair) for pair in permutations(bounded, 2)]

    # The extremes of many groups are lucky ones, so all pairs share the chance of too high a lower end.
    low = max(1.0, *lowest_ratios(TAIL / math.comb(len(values), 2)))
    high = _divided(1, min(lowest_ratios(TAIL)))
    ratio = Estimate(_divided(values[worst], values[best]), (low, high))
    return {"worst": worst, "best": best, "ratio": ratio}


class _Bounded(NamedTuple):
    """A rate with the two ends of its interval."""

    value: float
    low: float
    high: float


def _lowest_ratio(first: _Bounded, second: _Bounded) -> float:
    """Return the lower end of the interval of ``first / second``.

    It is the r at which the interval of ``first - r * second`` begins at zero. That interval adds the two
    rates' margins in squares, so r is the smaller root of ``a * r**2 - 2 * b * r + c``.
    """
    a = second.high * (2 * second.value - second.high)
    b = first.value * second.value
    c = first.low * (2 * first.value - first.low)
    if not c:
        return 0.0
    return c / (b + math.sqrt(max(b**2 - a * c, 0)))


def _divided(numerator: float, denominator: float) -> float:
    """Return the quotient, which is infinite if the denominator is 0."""
    return numerator / denominator if denominator else math.inf
