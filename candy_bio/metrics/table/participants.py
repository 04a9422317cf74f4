"""Which two people each row of a score table belongs to. An attack belongs to the person whom it copies."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.labels import ATTACK
from candy_bio.metrics.table.blocks import by_block
from candy_bio.metrics.table.labels import Labels, recoded
from candy_bio.metrics.table.people import People


@dataclass(frozen=True, eq=False)
class Participants:
    """The people of a table's probes and references, with the same codes, and the class of each row."""

    probes: Labels
    references: Labels
    kinds: NDArray[np.int8]

    @classmethod
    def of(
        cls, probes: Labels, references: Labels, kinds: NDArray[np.int8], *, attacks_are_named: bool
    ) -> "Participants":
        """Number the people of two columns. Attacks add only their targets, and only if they name them."""
        bona_fide = kinds != ATTACK
        targets = references.used(None if attacks_are_named else bona_fide)
        names = sorted(probes.used(bona_fide).keys() | targets.keys())
        return cls(recoded(probes, names), recoded(references, names), kinds)

    @property
    def names(self) -> list[str]:
        """The name of the person for each code."""
        return self.probes.names

    def codes(self, rows: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """The codes of the two people in these rows. In an attack's row, the reference's stands for both."""
        first, second = self.probes[rows].codes, self.references[rows].codes
        attacks = self.kinds[rows] == ATTACK
        if attacks.any():
            first = np.where(attacks, second, first)
        return first, second

    def clustered(self, repeats: int) -> People:
        """The people in the form that confidence intervals count them in."""
        count = len(self.names)
        clusters = People.clusters(count)
        by_cluster = replace(
            self,
            probes=replace(self.probes, stored=clusters[self.probes.stored]),
            references=replace(self.references, stored=clusters[self.references.stored]),
        )

        def cells(rows: slice) -> NDArray[np.uint16]:
            return People.from_clusters(*by_cluster.codes(rows), count).cells

        return People(by_block(cells, self.kinds.size), count, repeats)
