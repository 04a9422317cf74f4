"""Leaks that a protocol's names cannot show: one picture stored twice. They become counted failures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.pairs import Pairs
from candy_bio.pipelines.matching import Template
from candy_bio.runtime.chain import Sample


def without_copies(groups: Mapping[str, Sequence[Sample]]) -> dict[str, list[Sample]]:
    """Fail each sample that an earlier group holds too."""
    first_seen: dict[str, str] = {}

    def checked(sample: Sample, group: str) -> Sample:
        first = group if sample.failure else first_seen.setdefault(sample.pixels, group)
        return sample if first == group else sample._replace(failure=f"a copy of a sample in {first}")

    return {group: [checked(sample, group) for sample in samples] for group, samples in groups.items()}


def copied_trials(
    references: Sequence[Template], probes: Sequence[Template], pairs: Pairs
) -> NDArray[np.intp]:
    """The trials with the same picture on both sides."""
    holders = defaultdict(list)
    for row, template in enumerate(references):
        for sample in template:
            holders[sample.pixels].append(row)
    leaking = {
        (probe, reference)
        for probe, template in enumerate(probes)
        for sample in template
        for reference in holders.get(sample.pixels, ())
    }
    found = pairs.find(*np.array(list(leaking)).T) if leaking else np.empty(0, np.intp)
    return found[found >= 0]
