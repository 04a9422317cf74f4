"""What a plot is drawn from: one labelled score table, and the curves that it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.curves import rates_at
from candy_bio.metrics.table import ATTACK, MATED, ScoreTable

_BAND_POINTS = 12
LOWEST_CUT = -np.finfo(float).max
"""Curves stop here, so that a score of -inf, as for what a PAD stops, is never accepted."""


@dataclass(frozen=True, eq=False)
class Series:
    """One system's scores, to be plotted.

    Parameters
    ----------
    label : str
    table : ScoreTable
    threshold, pad_threshold : float, optional
        The operating point to mark, as `Result` gives it.
    dev : ScoreTable, optional
        For an EPC, the scores on which thresholds are chosen.
    minor : bool
        Drawn thin, and with no band by default: one species of many.
    score_name : str
        What a histogram's axis calls the scores, if they are not plain scores or distances.
    """

    label: str
    table: ScoreTable
    threshold: float | None = None
    pad_threshold: float | None = None
    dev: ScoreTable | None = None
    minor: bool = False
    score_name: str = ""

    @property
    def is_guarded(self) -> bool:
        return self.table.pad_scores is not None and self.pad_threshold is not None

    @property
    def cut(self) -> float | None:
        return -self.threshold if self.threshold is not None and self.table.distance else self.threshold


Systems = Series | Sequence[Series] | Mapping[str, Any]
"""Series, or by label a score table or a pair of arrays (mated, non-mated)."""


def as_series(systems: Systems) -> list[Series]:
    if isinstance(systems, Mapping):
        systems = [
            Series(label, ScoreTable.from_arrays(*scores) if isinstance(scores, tuple) else scores)
            for label, scores in systems.items()
        ]
    listed = list(systems) if isinstance(systems, Sequence) else [systems]
    if not listed or not all(isinstance(one, Series) for one in listed):
        raise InputError(
            'give a plot its scores by label, as {"name": table} or {"name": (mated, non_mated)}'
        )
    listed = [
        replace(
            one,
            table=ScoreTable.of(one.table, one.label).by_presentation(),
            dev=None if one.dev is None else ScoreTable.of(one.dev).by_presentation(),
        )
        for one in listed
    ]
    if len({one.table.task for one in listed}) > 1:
        raise InputError("verification and PAD scores have different axes; plot them apart")
    return listed


def any_simulated(series: Sequence[Series]) -> bool:
    return any(one.table.simulated for one in series)


def _against(series: Series, label: str, attacks: NDArray[np.bool_]) -> Series:
    """The mated scores against some attacks."""
    return replace(
        series, label=label, table=replace(series.table[(series.table.kinds == MATED) | attacks], task="pad")
    )


def behind_pad(series: Series) -> Series:
    """What the PAD stops, no threshold of the matcher accepts."""

    def guarded(table: ScoreTable) -> ScoreTable:
        stopped = table.scored & ~table.accepted(series.pad_threshold, table.pad_scores)  # type: ignore[arg-type]
        return table.overwritten(stopped, -np.inf)

    return replace(series, table=guarded(series.table), dev=series.dev and guarded(series.dev))


def unfold(series: Series) -> list[Series]:
    """One system's curves: per species for PAD; for a matcher, with and without attack and PAD."""
    table = series.table
    species = {name: rows for name, rows in table.species().items() if (rows & table.scored).any()}
    if table.task == "pad" and len(species) > 1:
        parts = [
            replace(_against(series, name, rows), minor=len(species) > 3) for name, rows in species.items()
        ]
        return [replace(series, label="all species"), *parts]
    if table.task == "pad" or not species:
        return [series]
    curves = [replace(series, label="no attack"), _against(series, "under attack", table.kinds == ATTACK)]
    if series.is_guarded:
        guarded = behind_pad(series)
        curves += [
            replace(guarded, label="no attack, with PAD"),
            _against(guarded, "under attack, with PAD", table.kinds == ATTACK),
        ]
    return curves


def band(table: ScoreTable) -> NDArray[np.float64]:
    """(threshold, FMR or FNMR, low or high): both rates' 95% intervals at thresholds along the curve."""
    classes = table.classes
    cuts = [
        scores[np.geomspace(1, scores.size, _BAND_POINTS).astype(int) - 1]
        for scores in (classes.mated, classes.non_mated[::-1])
    ]
    cuts += [
        classes.non_mated[[0, classes.non_mated.size // 4]],
        np.nextafter([float(classes.non_mated[-1]), classes.mated[-1]], np.inf),
    ]
    thresholds = np.unique(np.maximum(np.concatenate(cuts), LOWEST_CUT)).tolist()
    ends = np.array([(fmr.interval, fnmr.interval) for fmr, fnmr in rates_at(table, thresholds)])
    # The true rates are monotone in the threshold, so a limit that is not is only noise.
    for falling in (ends[:, 0], ends[::-1, 1]):
        falling[:, 0] = np.minimum.accumulate(falling[:, 0])
        falling[::-1, 1] = np.maximum.accumulate(falling[::-1, 1])
    return ends
