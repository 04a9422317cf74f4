"""Error-versus-discard curves, which show whether a quality measure predicts rejections.

The trials of lowest quality are discarded first, while the threshold stays fixed. If the measure is useful,
the share of rejections among the remaining trials falls. Only the mated trials, or the bona fide
presentations, that have a score take part. A trial has the quality of the worse of its two samples.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import column_name
from candy_bio.metrics.table import MATED, ScoreTable
from candy_bio.metrics.table.labels import Labels

if TYPE_CHECKING:
    import pandas as pd

VEIN_QUALITY = "vein_quality"
"""The column of the built-in quality measure."""
DISCARD_LIMIT = 0.2
"""The partial area ends when this share of the trials has been discarded."""


class DiscardCurve(NamedTuple):
    """An error-versus-discard curve. Each rate holds from its share of discarded trials until the next.

    Attributes
    ----------
    discarded, rate : (K,) array of float
        Fractions. `discarded` rises from 0, and `rate` is the FNMR or BPCER of the trials that remain.
    """

    discarded: NDArray[np.float64]
    rate: NDArray[np.float64]

    def partial_area(self, limit: float = DISCARD_LIMIT) -> float:
        """Return the area under the curve until `limit` of the trials are discarded."""
        edges = np.minimum(np.r_[self.discarded, 1], limit)
        return float(np.diff(edges) @ self.rate)


def discard_curve(
    table: "ScoreTable | pd.DataFrame", *, threshold: float, quality: str = VEIN_QUALITY
) -> DiscardCurve:
    """Return the share of wrong rejections that remains as the trials of lowest quality are discarded.

    It is about the mated trials, or the bona fide presentations, that have a score. A trial has the quality
    of the worse of its two samples. Trials of equal quality are discarded together.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
        The scores, with the column of quality.
    threshold : float
        In the scores' own units. It stays fixed as trials are discarded.
    quality : str
        A column of numbers in which higher is better, and an empty cell is worst. "sharpness" also finds
        `probe_sharpness` and `bio_ref_sharpness`.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"label": 1, "score": [0, 9, 0, 9], "quality": [1, 2, 3, 4]})
    >>> discard_curve(table, threshold=5, quality="quality").rate.round(2).tolist()
    [0.5, 0.33, 0.5, 0.0]
    """
    table = ScoreTable.of(table).by_presentation()
    qualities, rejected = _mated_trials(table, threshold, quality)
    if not rejected.size:
        raise InputError(f"{table.name} has no mated or bona fide score to discard")
    return _curve(qualities, rejected)


def discard_figures(table: ScoreTable, threshold: float, quality: str) -> dict[str, float] | None:
    """Return the curve's partial area, and those of discarding at random and of discarding the errors first.

    The result is None if there is no mated score.
    """
    qualities, rejected = _mated_trials(table, threshold, quality)
    if not rejected.size:
        return None
    errors_first = np.sort(rejected)[::-1]
    ideal = _curve(np.arange(rejected.size, dtype=float), errors_first)
    return {
        "limit": DISCARD_LIMIT,
        "partial_area": _curve(qualities, rejected).partial_area(),
        "random_area": float(rejected.mean()) * DISCARD_LIMIT,
        "ideal_area": ideal.partial_area(),
    }


def quality_columns(table: ScoreTable, quality: str) -> list[Labels]:
    """Return the probe's column of this quality, and the reference's if there is one."""
    of_probe = table.column(quality)
    of_reference = table.columns.get(f"bio_ref_{column_name(quality)}")
    return [of_probe, of_reference] if of_reference else [of_probe]


def _mated_trials(
    table: ScoreTable, threshold: float, quality: str
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return the quality of each mated trial that has a score, and whether the threshold rejects it."""
    rows = np.flatnonzero(table.rows_of(MATED, scored=True))
    of_each_side = []
    for column in quality_columns(table, quality):
        numbers = _as_numbers(column, table.name, quality)
        of_each_side.append(numbers[column[rows].codes])
    cut = -threshold if table.distance else threshold
    return np.min(of_each_side, axis=0), ~table.accepted(cut)[rows]


def _as_numbers(column: Labels, table_name: str, name: str) -> NDArray[np.float64]:
    """Return the number that each distinct text of a column stands for. An empty cell is -inf."""
    import pyarrow as pa

    from candy_bio.metrics.io.numbers import NumberReader

    reader = NumberReader(Path(table_name), ",")
    lines = column.example_rows() + 2  # for messages: the first row is line 2, under a header
    values = reader.read(pa.array(column.names, pa.string()), lines, name)
    reader.finish()
    return np.where(np.isnan(values), -np.inf, values)


def _curve(qualities: NDArray[np.float64], rejected: NDArray[np.bool_]) -> DiscardCurve:
    """Return the curve, which has a step for each distinct quality."""
    order = np.argsort(qualities)
    _, discarded = np.unique(qualities[order], return_index=True)
    errors_left = np.cumsum(rejected[order][::-1])[::-1]
    trials_left = rejected.size - discarded
    return DiscardCurve(discarded / rejected.size, errors_left[discarded] / trials_left)
