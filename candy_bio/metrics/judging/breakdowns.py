"""Rates for each value of a column, and how much more often one group of people meets an error."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import permutations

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
    """For each column, the figures of each of its values, and the ratios of the worst rates to the best."""
    terms = TASKS[table.task]
    by, ratios = {}, {}
    for column in columns:
        parts = split_by(table, column)
        by[column] = {value: threshold_figures(part, threshold, pad_threshold) for value, part in parts}
        # Rows that have no value are no group of people.
        groups = {value: figures for value, figures in by[column].items() if value}
        ratios[column] = {
            key: worst_to_best({value: figures[key] for value, figures in groups.items()})
            for key in (terms.false_accepts, terms.false_rejects)
        }
    return {"by": by, "worst_to_best": ratios}


def split_by(table: ScoreTable, column: str) -> Iterator[tuple[str, ScoreTable]]:
    """Each value of a column, with its rows. The spellings of one value go together."""
    values = values_of(table, column)
    if len(values) > MAX_BREAKDOWN:
        raise InputError(
            f"{table.name}: column {excerpt(column)} has {len(values)} values, and a breakdown takes at most "
            f"{MAX_BREAKDOWN}; choose one that names groups"
        )
    first, *others = _columns(table, column)
    for value, alike in values.items():
        rows = first.where(alike.__contains__)
        for other in others:
            rows = rows | other.where(alike.__contains__)
        yield value, table[rows]


def values_of(table: ScoreTable, column: str) -> dict[str, list[str]]:
    """The values of a column, each with the ways in which the table spells it."""
    return spellings(name for labels in _columns(table, column) for name in labels.used())


def _columns(table: ScoreTable, column: str) -> list[Labels]:
    """The column. Where each pair is there once, neither sample is the probe, so a pair counts for both."""
    other = table.columns.get(f"bio_ref_{column_name(column)}") if table.says("symmetric") else None
    return [table.column(column), other] if other else [table.column(column)]


def spelling_notes(tables: Iterable[ScoreTable], columns: Sequence[str]) -> list[str]:
    """A note for each column in which spellings were merged."""
    notes = []
    for table in tables:
        for column in columns:
            merged = [alike for alike in values_of(table, column).values() if len(alike) > 1]
            if merged:
                listed = first_few([" = ".join(map(excerpt, alike)) for alike in merged])
                notes.append(f"In column {column}, spellings of one value count as one group: {listed}.")
    return list(dict.fromkeys(notes))


def worst_to_best(rates: Mapping[str, Rate]) -> Figures | None:
    """The ratio of the highest error rate among some groups to the lowest.

    The interval is for the ratio of the highest true rate to the lowest, whichever groups those are.

    Parameters
    ----------
    rates : mapping from a group's name to its Rate
        Groups with no trials are left out.

    Returns
    -------
    dict or None
        The names `worst` and `best`, and `ratio`: an `Estimate`, infinite if only the best has no errors, and
        None if nobody has any. None with fewer than two groups.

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
    # The extremes of many groups are lucky ones, so all pairs share the chance of too high a lower end.
    tail = TAIL / math.comb(len(values), 2)
    wide = {name: (values[name], *rates[name].interval_at(tail)) for name in values}
    usual = {name: (values[name], *rates[name].interval_at(TAIL)) for name in values}
    low = max(1.0, *(_lowest_ratio(*pair) for pair in permutations(wide.values(), 2)))
    inverse = min(_lowest_ratio(*pair) for pair in permutations(usual.values(), 2))
    ratio = Estimate(_divided(values[worst], values[best]), (low, _divided(1, inverse)))
    return {"worst": worst, "best": best, "ratio": ratio}


def _divided(above: float, below: float) -> float:
    return above / below if below else math.inf


def _lowest_ratio(first: tuple[float, float, float], second: tuple[float, float, float]) -> float:
    """The r at which the interval of `first - r * second` begins at zero. Each is a rate and its two ends."""
    (a, low, _), (b, _, high) = first, second
    rest = low * (2 * a - low)
    return rest and rest / (a * b + math.sqrt(max((a * b) ** 2 - rest * high * (2 * b - high), 0)))
