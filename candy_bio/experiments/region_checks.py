"""Checking a run's regions against each other, and choosing some of them to show in its report.

A region may be found without doubt, and yet not fit the rest of its dataset.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from candy_bio.baselines.steps import RegionStep
from candy_bio.database.own_sources import as_source
from candy_bio.runtime.chain import Chain, Sample
from candy_bio.runtime.failures import commonest_reason, failed_sample, what_to_try
from candy_bio.runtime.measures import MEASURES

_MOST_SCALE_RATIO = 1.4
"""Two regions of one subject may differ this much in scale, which is as far as any matcher searches."""
_LEAST_DIFFERENCE = {"size": 0.3, "area": 0.3, "brightness": 0.4, "detail": 0.8}
"""In logarithms. A region is odd if it lies this far from the median, and well outside the rest."""
_DEVIATIONS = 4
_MANY = 0.05
_LEAST_FAILURES = 5
_MOST_SHOWN, _MOST_FAILURES, _MOST_ODD = 60, 12, 24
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


@dataclass(frozen=True)
class ChosenRegions:
    """Call it for each sample's key, with its regions or the reason why it failed."""

    chain: Chain
    samples: Sequence[Sample]

    def __call__(self) -> list[tuple[str, Any]]:
        return [
            (one.key, failed_sample(one) if one.failure else self.chain.values([one])[0])
            for one in self.samples
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (list, self())  # a user's steps need not pickle, and their regions do


def checked_regions(
    chain: Chain, bona_fide: Sequence[tuple[str, Sample]]
) -> tuple[tuple[str, ...], ChosenRegions]:
    """Notes on the regions of the bona fide samples, each given with its subject, and those worth a look."""
    if bona_fide and (history := as_source(bona_fide[0][1].source).history) and history.kind == "templates":
        return (), ChosenRegions(chain, [])
    ends = [place + 1 for place, link in enumerate(chain.links) if isinstance(link.step, RegionStep)]
    chain = replace(chain, links=chain.links[: max(ends, default=0)])
    samples = {sample.key: sample for _, sample in bona_fide}
    subjects = {sample.key: subject for subject, sample in bona_fide if not sample.failure}
    usable = list(subjects)
    check = check_regions(usable, list(subjects.values()), [samples[key].measures for key in usable])
    chosen = [*[key for key in samples if key not in subjects][:_MOST_FAILURES], *check.odd_keys[:_MOST_ODD]]
    rest = [key for key in usable if key not in chosen]
    places = np.linspace(0, len(rest) - 1, min(len(rest), _MOST_SHOWN - len(chosen))).astype(int)
    shown = [samples[key] for key in (*chosen, *(rest[place] for place in places))]
    return (*_failure_notes(list(samples.values())), *check.notes), ChosenRegions(chain, shown)


def _failure_notes(samples: Sequence[Sample]) -> list[str]:
    """A note that says what to try, if many of the samples failed."""
    failed = [sample for sample in samples if sample.failure]
    if len(failed) < max(_LEAST_FAILURES, _MANY * len(samples)):
        return []
    return [
        f"{len(failed)} of {len(samples)} samples failed; {commonest_reason(failed)}. {what_to_try(failed)}"
    ]
