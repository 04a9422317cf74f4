"""Whether a quality measure foretells errors: the rejections that remain as the worst samples go."""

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
"""The column of our own measure."""
DISCARD_LIMIT = 0.2


class DiscardCurve(NamedTuple):
    """A staircase: each rate holds from its share of discarded trials until the next.

    Attributes
    ----------
    discarded, rate : (K,) array of float
        Fractions. `discarded` rises from 0, and `rate` is the FNMR or BPCER of the trials that remain.
    """

    discarded: NDArray[np.float64]
    rate: NDArray[np.float64]

    def partial_area(self, limit: float = DISCARD_LIMIT) -> float:
        """The area under the curve until `limit` of the trials are discarded."""
        return float(np.diff(np.minimum(np.r_[self.discarded, 1], limit)) @ self.rate)


def discard_curve(
    table: "ScoreTable | pd.DataFrame", *, threshold: float, quality: str = VEIN_QUALITY
) -> DiscardCurve:
    """Errors against discard, for the mated trials or bona fide presentations that have a score.

    A trial is as good as the worse of its two samples, and trials of equal quality go together.

    Parameters
    ----------
    table : ScoreTable or pandas.DataFrame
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
    qualities, wrong = _trials(table, threshold, quality)
    if not wrong.size:
        raise InputError(f"{table.name} has no mated or bona fide score to discard")
    return _curve(qualities, wrong)


def discard_figures(table: ScoreTable, threshold: float, quality: str) -> dict[str, float] | None:
    """The curve's partial area, beside those of discarding at random and of discarding the errors first."""
    qualities, wrong = _trials(table, threshold, quality)
    if not wrong.size:
        return None
    ideal = _curve(np.argsort(np.argsort(~wrong, kind="stable")).astype(float), wrong)
    return {
        "limit": DISCARD_LIMIT,
        "partial_area": _curve(qualities, wrong).partial_area(),
        "random_area": float(wrong.mean()) * DISCARD_LIMIT,
        "ideal_area": ideal.partial_area(),
    }


def quality_columns(table: ScoreTable, quality: str) -> list[Labels]:
    """The probe's column, and the reference's if there is one."""
    reference = table.columns.get(f"bio_ref_{column_name(quality)}")
    return [table.column(quality), *filter(None, [reference])]


def _trials(
    table: ScoreTable, threshold: float, quality: str
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    rows = (table.kinds == MATED) & table.scored
    places = np.flatnonzero(rows)
    sides = [
        _numbers(labels, table.name, quality)[labels[places].codes]
        for labels in quality_columns(table, quality)
    ]
    return np.min(sides, axis=0), ~table.accepted(-threshold if table.distance else threshold)[rows]


def _numbers(labels: Labels, where: str, column: str) -> NDArray[np.float64]:
    """The value of each name."""
    import pyarrow as pa

    from candy_bio.metrics.io.numbers import NumberReader

    reader, lines = NumberReader(Path(where), ","), labels.example_rows() + 2  # as under a header
    values = reader.read(pa.array(labels.names, pa.string()), lines, column)
    reader.finish()
    return np.where(np.isnan(values), -np.inf, values)


def _curve(qualities: NDArray[np.float64], wrong: NDArray[np.bool_]) -> DiscardCurve:
    order = np.argsort(qualities)
    gone = np.unique(qualities[order], return_index=True)[1]
    remaining = np.cumsum(wrong[order][::-1])[::-1]
    return DiscardCurve(gone / wrong.size, remaining[gone] / (wrong.size - gone))
