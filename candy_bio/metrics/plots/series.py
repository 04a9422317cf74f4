"""What a plot is drawn from: one labelled score table, and the curves that it holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.judging.failures import unenrolled_rows
from candy_bio.metrics.judging.identification import search
from candy_bio.metrics.table import ATTACK, MATED, ScoreTable

ALL_SPECIES = "all species"
"""The label of a detector's curve for all attacks, beside its curves for each species."""
LOWEST_CUT = -np.finfo(float).max
"""The lowest threshold of a curve. It still rejects -inf, the score of a probe that a detector stops."""


@dataclass(frozen=True, eq=False)
class Series:
    """One system's scores, to be plotted.

    Parameters
    ----------
    label : str
        The system's name in the legend.
    table : ScoreTable
        The scores to draw.
    threshold : float, optional
        The operating point to mark, as `Result.threshold` gives it.
    pad_threshold : float, optional
        The threshold of the attack detector in front of the matcher, whose scores the table must hold.
    dev : ScoreTable, optional
        The scores on which an expected performance curve chooses its thresholds.
    minor : bool
        Whether to draw a thin line with no intervals, as for one species of many.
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
        """Whether an attack detector stands in front of the matcher."""
        return self.table.pad_scores is not None and self.pad_threshold is not None

    @property
    def cut(self) -> float | None:
        """The threshold on `table.scores`, where higher is always better."""
        return -self.threshold if self.threshold is not None and self.table.distance else self.threshold


Systems = Series | Sequence[Series] | Mapping[str, Any]
"""What a plot takes: series, or for each label a score table or a pair of arrays (mated, non-mated)."""


def as_series(systems: Systems) -> list[Series]:
    """The systems as a list of series of one task. A detector's frames are merged into presentations."""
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
    """Whether a plot of these series must say that its data is simulated."""
    return any(one.table.simulated for one in series)


def label_with_gallery(series: Series) -> str:
    """The series' label with the size of its gallery, on which identification depends."""
    return f"{series.label} (gallery of {search(series.table).gallery_text})"


def _against(series: Series, label: str, attacks: NDArray[np.bool_]) -> Series:
    """A series of the mated scores against the attacks in these rows."""
    rows = (series.table.kinds == MATED) | attacks
    return replace(series, label=label, table=replace(series.table[rows], task="pad"))


def behind_pad(series: Series) -> Series:
    """The series behind its attack detector. Each probe that the detector stops gets a score of -inf."""

    def guarded(table: ScoreTable) -> ScoreTable:
        stopped = table.scored & ~table.passes_detector(series.pad_threshold)  # type: ignore[arg-type]
        return table.overwritten(stopped, -np.inf)

    return replace(series, table=guarded(series.table), dev=series.dev and guarded(series.dev))


def with_failed_attacks_rejected(table: ScoreTable) -> ScoreTable:
    """A matcher's table in which each attack that failed has a score of -inf.

    The IAPAR counts such an attack as rejected, and a curve would leave it out. An attack on a reference that
    failed to enrol is taken out, because the IAPAR leaves it out too.
    """
    attacks = table.rows_of(ATTACK)
    failed = attacks & ~table.scored
    if not failed.any():
        return table
    return table.overwritten(failed, -np.inf)[~(attacks & unenrolled_rows(table))]


def curves_of_one_system(series: Series) -> list[Series]:
    """The curves that a system gets when it is drawn alone.

    A detector gets one for all attacks. A matcher with attacks gets one with them and one without, and both
    again behind any detector. If there are several species, each gets a curve as well.
    """
    if series.table.task == "pad":
        of_species = _species_curves(series)
        if not of_species:
            return [series]
        are_many = len(of_species) > 3
        return [replace(series, label=ALL_SPECIES), *(replace(one, minor=are_many) for one in of_species)]

    series = replace(series, table=with_failed_attacks_rejected(series.table))
    attacks = series.table.rows_of(ATTACK)
    if not attacks.any():
        return [series]
    of_species = _species_curves(series)
    under_attack = "under attack, species pooled" if of_species else "under attack"
    curves = [replace(series, label="no attack"), _against(series, under_attack, attacks)]
    if series.is_guarded:
        guarded = behind_pad(series)
        curves.append(replace(guarded, label="no attack, with PAD"))
        curves.append(_against(guarded, f"{under_attack}, with PAD", attacks))
    return curves + [replace(one, label=f"under attack by {one.label}", minor=True) for one in of_species]


def _species_curves(series: Series) -> list[Series]:
    """A curve for each species that has scores, or none if there are not several."""
    table = series.table
    species = {name: rows for name, rows in table.species().items() if (rows & table.scored).any()}
    return [_against(series, name, rows) for name, rows in species.items()] if len(species) > 1 else []
