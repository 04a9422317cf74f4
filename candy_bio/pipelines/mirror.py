"""Pairs that are trials in both directions, which a symmetric matcher scores once."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.pairs import Pairs, Places
from candy_bio.runtime.chain import Sample


class Mirror:
    """Finds the trials that compare the same two samples the other way round."""

    def __init__(
        self, pairs: Pairs, references: Sequence[Sequence[Sample]], probes: Sequence[Sequence[Sample]]
    ) -> None:
        self.pairs = pairs
        self.as_probe, self.as_reference = np.full(len(references), -1), np.full(len(probes), -1)
        enrolled, probing = map(_lone_samples, (references, probes))
        for sample in enrolled.keys() & probing.keys():
            self.as_probe[enrolled[sample]], self.as_reference[probing[sample]] = (
                probing[sample],
                enrolled[sample],
            )

    def opposite(self, probes: Places, references: Places) -> Places:
        """For each pair, the trial the other way round, or -1."""
        probes, references = self.as_probe[references], self.as_reference[probes]
        return np.where((probes >= 0) & (references >= 0), self.pairs.find(probes, references), -1)

    def one_way(self) -> Pairs:
        """The trials, without one of each two that mirror each other."""

        def kept(probes: Places, references: Places) -> NDArray[np.bool_]:
            keep = references <= self.as_reference[probes]
            keep[~keep] = self.opposite(probes[~keep], references[~keep]) < 0
            return keep

        if self.as_probe.max() < 0 or (keep := self.pairs.where(kept)).all():
            return self.pairs
        return self.pairs[keep]


def _lone_samples(templates: Sequence[Sequence[Sample]]) -> dict[str, int]:
    """By its fingerprint, the place of each sample that is a whole template, and only one."""
    lone = {place: template[0].fingerprint for place, template in enumerate(templates) if len(template) == 1}
    counts = Counter(lone.values())
    return {sample: place for place, sample in lone.items() if counts[sample] == 1}
