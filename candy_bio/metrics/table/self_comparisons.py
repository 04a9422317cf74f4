"""Finding the rows that compare a sample with itself, which would flatter every rate."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.labels import MATED, NON_MATED
from candy_bio.metrics.table.labels import Labels, same_names
from candy_bio.metrics.table.validation import Classification

SELF_COMPARISON = "a sample compared with itself"
"""The reason that an account gives."""
_SAMPLES = (("probe_key", "probe_template_id"), ("bio_ref_key", "bio_ref_template_id"))
_COLUMNS_OF_A_RUN = {"probe_key", "bio_ref_key", "probe_failure", "bio_ref_failure"}
"""A run's own files need no search. A run fails any probe whose image is a copy of its reference."""


def find_self_comparisons(
    scores: NDArray[np.floating], found: Classification
) -> tuple[NDArray[np.intp], tuple[str, ...]]:
    """The rows that compare a sample with itself, and a note if other rows only seem to by their names."""
    mated = found.kinds == MATED
    rows = np.flatnonzero(mated) if found.names_may_be_samples else _rows_with_one_name(found.columns, mated)
    rows = rows[~np.isnan(scores[rows])]
    if not rows.size:
        return rows, ()
    mated[rows] = False  # which leaves the mated rows that are not in doubt
    if not score_as_copies(scores[rows], scores[mated], scores[found.kinds == NON_MATED]):
        note = (
            f"{found.name}: {rows.size} mated rows give both samples one name, but score like other mated "
            "rows, so they were kept as comparisons of two samples."
        )
        return rows[:0], (note,) if mated.any() else ()
    if not mated.any():
        raise InputError(
            f"{found.name}: its only mated rows compare a sample with itself, so its names are of samples "
            "and not of subjects; give labels with --key, or the subjects' columns with --columns"
        )
    return rows, ()


def _rows_with_one_name(columns: Mapping[str, Labels], mated: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The mated rows whose two samples have the same name."""
    sides = [next((columns[name] for name in names if name in columns), None) for names in _SAMPLES]
    if sides[0] is None or sides[1] is None or columns.keys() >= _COLUMNS_OF_A_RUN:
        return np.zeros(0, dtype=np.intp)
    rows = np.flatnonzero(mated)
    probes, references = sides[0][rows], sides[1][rows]
    return rows[same_names(probes, references) & probes.where(bool)]


def score_as_copies(
    suspects: NDArray[np.floating], mated: NDArray[np.floating], rest: NDArray[np.floating]
) -> bool:
    """Whether the `suspects` score as samples against themselves do: beyond the other `mated` scores.

    Equal names do not show it, since references and probes are often numbered apart, both from 1. `rest`
    holds non-mated scores, which show the better direction even if `--distance` was forgotten.
    """
    suspects, mated, rest = (scores[np.isfinite(scores)] for scores in (suspects, mated, rest))
    if not suspects.size:
        return False
    sign = -1 if rest.size and np.median(suspects) < np.median(rest) else 1
    suspects, mated, rest = sign * suspects, sign * mated, sign * rest
    if not mated.size:  # then they must all have one score, which is the best of any
        are_constant = suspects.size > 2 and np.allclose(suspects, suspects[0], rtol=1e-5, atol=1e-6)
        return bool(are_constant and (rest < suspects[0]).all())
    quantile = 1 if suspects.size < 5 else 0.9  # a few rows could be high by chance
    return bool(np.median(suspects) >= np.quantile(mated, quantile))
