"""Leaks that a protocol's names cannot show: one picture stored twice. They become counted failures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from candy_bio.experiments.runtime.chain import Sample
from candy_bio.experiments.runtime.matching import Indices, Template
from candy_bio.protocols.model import is_condition


def without_copies(groups: Mapping[str, Sequence[Sample]]) -> dict[str, list[Sample]]:
    """Fail each sample that an earlier group holds too."""
    first_seen: dict[str, str] = {}

    def checked(sample: Sample, group: str) -> Sample:
        first = group if sample.failure else first_seen.setdefault(sample.pixels, group)
        return sample if first == group else sample._replace(failure=f"a copy of a sample in {first}")

    return {
        group: list(samples) if is_condition(group) else [checked(sample, group) for sample in samples]
        for group, samples in groups.items()
    }


def copied_trials(
    references: Sequence[Template], probes: Sequence[Template], trials: tuple[Indices, Indices]
) -> NDArray[np.intp]:
    """The trials with the same picture on both sides."""
    holders = defaultdict(list)
    for row, template in enumerate(references):
        for sample in template:
            holders[sample.pixels].append(row)
    leaking = [
        row * len(probes) + column
        for column, template in enumerate(probes)
        for sample in template
        for row in holders.get(sample.pixels, ())
    ]
    if not leaking:
        return np.empty(0, np.intp)
    return np.flatnonzero(np.isin(trials[0].astype(np.int64) * len(probes) + trials[1], leaking))
