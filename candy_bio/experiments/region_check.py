"""Noticing regions that were found without doubt, and yet do not fit the rest of their dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from candy_bio.runtime.measures import MEASURES

_MOST_SCALE_RATIO = 1.4
"""Two regions of one subject may differ this much in scale, which is as far as any matcher searches."""
_LEAST_DIFFERENCE = {"size": 0.3, "area": 0.3, "brightness": 0.4, "detail": 0.8}
"""In logarithms. A region is odd if it lies this far from the median, and well outside the rest."""
_DEVIATIONS = 4
_MANY = 0.05
_LOOK = "--images puts the regions in the report"


@dataclass(frozen=True)
class RegionCheck:
    notes: tuple[str, ...] = ()
    odd_keys: tuple[str, ...] = ()
    """The samples that the notes are about, the oddest first."""


def check_regions(
    keys: Sequence[str], subjects: Sequence[str], measures: Sequence[Sequence[float]]
) -> RegionCheck:
    """What to say of a run's bona fide samples, given `measure` of each."""
    table = pd.DataFrame(measures, index=keys, columns=list(MEASURES), dtype=float)
    table = table.assign(subject=subjects)[~table.index.duplicated()].dropna(subset="area")
    notes, odd = [], []

    sizes = table.dropna(subset="size").groupby("subject")["size"]
    ratios = np.exp(sizes.max() - sizes.min()).sort_values(ascending=False)
    if len(uneven := ratios.index[ratios > _MOST_SCALE_RATIO]):
        extremes = np.column_stack([sizes.idxmin()[uneven], sizes.idxmax()[uneven]])
        odd += extremes.ravel().tolist()
        notes.append(
            f"The regions of {len(uneven)} of {len(ratios)} subjects disagree in scale, by up to "
            f"{ratios.iloc[0]:.1f} times ({' and '.join(extremes[0])}). Unless the skin's distance from the "
            f"camera changed so much, a mask is wrong; {_LOOK}."
        )

    away = (table.drop(columns="subject") - table.median(numeric_only=True)).abs()
    excess = away / np.maximum(_DEVIATIONS * 1.48 * away.median(), pd.Series(_LEAST_DIFFERENCE))
    unlike = excess.max(axis=1).loc[lambda worst: worst > 1].sort_values(ascending=False).index
    if len(unlike) >= max(3, _MANY * len(table)):
        odd += unlike.tolist()
        notes.append(
            f"{len(unlike)} of {len(table)} samples have regions unlike the rest, mostly in "
            f"{(excess > 1).sum().idxmax()} (such as {unlike[0]}); {_LOOK}."
        )
    return RegionCheck(tuple(notes), tuple(dict.fromkeys(odd)))
