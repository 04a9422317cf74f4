"""Leaks that a protocol's names cannot show: one picture stored twice. They become counted failures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.pairs import Pairs
from candy_bio.pipelines.matching import Template
from candy_bio.runtime.chain import Sample


def without_copies(groups: Mapping[str, Sequence[Sample]]) -> dict[str, list[Sample]]:
    """The samples of each group, with a failure on each one whose picture an earlier group has too."""
    first_seen: dict[str, str] = {}

    def checked(sample: Sample, group: str) -> Sample:
        first = group if sample.failure else first_seen.setdefault(sample.pixels, group)
        return sample if first == group else sample._replace(failure=f"a copy of a sample in {first}")

    return {group: [checked(sample, group) for sample in samples] for group, samples in groups.items()}


def copied_trials(
    references: Sequence[Template], probes: Sequence[Template], pairs: Pairs
) -> NDArray[np.intp]:
    """The positions of the trials that have the same picture on both sides."""
    references_with = defaultdict(list)
    for reference, template in enumerate(references):
        for sample in template:
            references_with[sample.pixels].append(reference)
    copies = {
        (probe, reference)
        for probe, template in enumerate(probes)
        for sample in template
        for reference in references_with.get(sample.pixels, ())
    }
    if not copies:
        return np.empty(0, np.intp)
    copied_probes, copied_references = np.array(list(copies)).T
    positions = pairs.find(copied_probes, copied_references)
    return positions[positions >= 0]  # the others are not among the protocol's trials
