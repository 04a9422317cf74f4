"""Pairs that are trials in both directions, which a symmetric matcher scores once."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.pairs import Pairs, Places
from candy_bio.runtime.chain import Sample


class Mirror:
    """Finds the trials that compare the same two samples the other way round.

    Attributes
    ----------
    as_probe : (references,) array of int
        For each reference, the number of the probe that is the same sample, or -1.
    as_reference : (probes,) array of int
        For each probe, the number of the reference that is the same sample, or -1.
    """

    def __init__(
        self, pairs: Pairs, references: Sequence[Sequence[Sample]], probes: Sequence[Sequence[Sample]]
    ) -> None:
        self.pairs = pairs
        self.as_probe = np.full(len(references), -1)
        self.as_reference = np.full(len(probes), -1)
        reference_of, probe_of = _single_samples(references), _single_samples(probes)
        for sample in reference_of.keys() & probe_of.keys():
            self.as_probe[reference_of[sample]] = probe_of[sample]
            self.as_reference[probe_of[sample]] = reference_of[sample]

    def opposite(self, probes: Places, references: Places) -> Places:
        """For each pair, the number of the trial that compares it the other way round, or -1."""
        new_probes, new_references = self.as_probe[references], self.as_reference[probes]
        can_swap = (new_probes >= 0) & (new_references >= 0)
        return np.where(can_swap, self.pairs.find(new_probes, new_references), -1)

    def one_way(self) -> Pairs:
        """The trials, with only one of each two that mirror each other."""

        def is_kept(probes: Places, references: Places) -> NDArray[np.bool_]:
            # Of two mirrored trials, the one with the earlier reference is kept.
            kept = references <= self.as_reference[probes]
            kept[~kept] = self.opposite(probes[~kept], references[~kept]) < 0
            return kept

        if self.as_probe.max() < 0:
            return self.pairs
        kept = self.pairs.where(is_kept)
        return self.pairs if kept.all() else self.pairs[kept]


def _single_samples(templates: Sequence[Sequence[Sample]]) -> dict[str, int]:
    """The numbers of the templates that are one sample, by its fingerprint. A repeated one is left out."""
    single = {number: own[0].fingerprint for number, own in enumerate(templates) if len(own) == 1}
    counts = Counter(single.values())
    return {sample: number for number, sample in single.items() if counts[sample] == 1}
