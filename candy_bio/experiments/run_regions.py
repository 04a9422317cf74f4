"""The regions that a run used: checked against each other, and a choice of them kept for a report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from candy_bio.baselines.steps import RegionStep
from candy_bio.database.own_sources import as_source
from candy_bio.experiments.region_check import check_regions
from candy_bio.runtime.chain import Chain, Sample

_MOST_SHOWN, _MOST_FAILURES, _MOST_ODD = 60, 12, 24


@dataclass(frozen=True)
class ChosenRegions:
    """Call it for each sample's key, with its regions or the reason why it failed."""

    chain: Chain
    samples: Sequence[Sample]
    extracted: Mapping[int, Sample]
    """All of the run's samples, by the id of their source."""

    def __call__(self) -> list[tuple[str, Any]]:
        return [(one.key, one.failure or self.chain.values([one])[0]) for one in self.samples]

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (list, self())  # a user's steps need not pickle, and their regions do


def checked_regions(
    chain: Chain, groups: Iterable[Sequence[Sample]], bona_fide: Sequence[tuple[str, Sample]]
) -> tuple[tuple[str, ...], ChosenRegions]:
    """Notes on the regions of the bona fide samples, each given with its subject, and those worth a look."""
    extracted = {id(sample.source): sample for group in groups for sample in group}
    if bona_fide and (history := as_source(bona_fide[0][1].source).history) and history.kind == "templates":
        return (), ChosenRegions(chain, [], extracted)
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
    return check.notes, ChosenRegions(chain, shown, extracted)
