"""Two systems on the same trials. Only the trials on which they disagree say which is better."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.metrics.judging.evaluation import as_json
from candy_bio.metrics.labels import same_names, shared_codes
from candy_bio.metrics.rates import ErrorCounter, Estimate, combine
from candy_bio.metrics.table import KIND_NAMES, MATED, ScoreTable

if TYPE_CHECKING:
    import pandas as pd

_TRIAL_ROLES = ("probe", "probe_subject", "reference", "reference_subject", "species")


def align(baseline: ScoreTable, other: ScoreTable) -> ScoreTable:
    """`other` with its rows in `baseline`'s order. Tables of different trials are refused.

    Parameters
    ----------
    baseline, other : ScoreTable
    """
    refusal = f"{baseline.name} and {other.name} are not on the same trials"
    if baseline.task != other.task:
        raise InputError(f"{refusal}: one is verification and the other PAD")
    for kind, name in KIND_NAMES[baseline.task].items():
        first, second = (np.count_nonzero(table.kinds == kind) for table in (baseline, other))
        if first != second:
            raise InputError(f"{refusal}: one has {first} {name} rows and the other {second}")
    named = []
    for role in _TRIAL_ROLES:
        mine, theirs = baseline.role(role), other.role(role)
        if mine is not None and theirs is not None:
            named.append((mine, theirs))
        elif (mine or theirs) and role != "species":
            raise InputError(f"{refusal}: only one of them names its {role.replace('_', ' ')}s")
    if np.array_equal(baseline.kinds, other.kinds) and all(same_names(*pair).all() for pair in named):
        return other
    keys: list[Any] = [(baseline.kinds, other.kinds), *(shared_codes(pair)[0] for pair in named)]
    if baseline.role("probe") is None:
        raise InputError(f"{refusal}: their rows differ in order, and have no probe names to pair them by")
    orders = [np.lexsort([key[side] for key in keys]) for side in (0, 1)]
    differs = np.logical_or.reduce([key[0][orders[0]] != key[1][orders[1]] for key in keys])
    if differs.any():
        found = [
            _trial(table, order[differs.argmax()])
            for table, order in zip((baseline, other), orders, strict=True)
        ]
        raise InputError(f"{refusal}: where one has {found[0]}, the other has {found[1]}")
    rows = np.empty(len(other), dtype=np.intp)
    rows[orders[0]] = orders[1]
    return other[rows]


def _trial(table: ScoreTable, row: int) -> str:
    sides = [(side, table.role(side)) for side in ("probe", "reference")]
    return " against ".join(f"{side} {excerpt(labels.at(row))}" for side, labels in sides if labels)


@dataclass(frozen=True)
class Difference:
    """A system's error rates minus the baseline's, so below zero is better.

    Every planned trial counts, and a failure is a rejection: nothing is gained by failing on hard samples.

    Attributes
    ----------
    false_accepts, false_rejects, half_total : Estimate or None
        Fractions; None where a class has no trials.
    """

    false_accepts: Estimate | None
    false_rejects: Estimate | None
    half_total: Estimate | None

    @property
    def significant(self) -> bool:
        """Whether the half total's 95% interval leaves out zero."""
        return (
            self.half_total is not None
            and not self.half_total.interval[0] <= 0 <= self.half_total.interval[1]
        )

    def to_json(self) -> dict[str, Any]:
        return as_json(vars(self) | {"significant": self.significant})


def paired_difference(
    baseline: "ScoreTable | pd.DataFrame",
    other: "ScoreTable | pd.DataFrame",
    *,
    thresholds: tuple[float, float],
) -> Difference:
    """Compare two systems, each at its own threshold as `Result.threshold` gives it.

    Parameters
    ----------
    baseline, other : ScoreTable or pandas.DataFrame
        The same trials, in any order.
    thresholds : (float, float)
        The baseline's and the other's, in their scores' own units.
    """
    baseline = ScoreTable.of(baseline, "the baseline")
    tables = baseline, align(baseline, ScoreTable.of(other, "the other system"))
    before, after = (_wrong(table, threshold) for table, threshold in zip(tables, thresholds, strict=True))
    differ = before != after
    del before
    classes = (ErrorCounter(baseline.kinds == kind, baseline.people) for kind in (baseline.negative, MATED))
    accepts, rejects = ([trials.rate(differ & after), trials.rate(differ > after)] for trials in classes)
    return Difference(
        combine(accepts, [1, -1]), combine(rejects, [1, -1]), combine(accepts + rejects, [0.5, -0.5] * 2)
    )


def _wrong(table: ScoreTable, threshold: float) -> NDArray[np.bool_]:
    return table.accepted(-threshold if table.distance else threshold) != (table.kinds == MATED)
