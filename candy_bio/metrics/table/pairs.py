"""Every probe against every reference, without a list of the pairs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Pairs:
    """The cells of a matrix of probes by references that are trials, row after row."""

    probes: int
    references: int
    cells: Literal["all", "off diagonal", "above diagonal"]

    @property
    def row_sizes(self) -> NDArray[np.intp]:
        if self.cells == "above diagonal":
            return np.arange(self.probes)[::-1]
        return np.full(self.probes, self.references - (self.cells == "off diagonal"))

    def __len__(self) -> int:
        return int(self.row_sizes.sum())

    def gather(self, rows: Iterable[NDArray[Any]], dtype: Any) -> NDArray[Any]:
        """The trials' values from the matrix's rows. A row may lack cells at its left that are no trials."""
        values, start = np.empty(len(self), dtype), 0
        for probe, (row, size) in enumerate(zip(rows, self.row_sizes.tolist(), strict=True)):
            kept = np.delete(row, probe) if self.cells == "off diagonal" else row[len(row) - size :]
            values[start : (start := start + size)] = kept
        return values

    def of_probes(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value for each probe to one for each trial."""
        return np.repeat(values, self.row_sizes)

    def of_references(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value for each reference to one for each trial."""
        return self.gather([values] * self.probes, values.dtype)

    def covering(self) -> NDArray[np.intp]:
        """A few trials in which every probe and every reference appears."""
        sizes = self.row_sizes
        return np.union1d(np.arange(sizes[0]), (np.cumsum(sizes) - sizes)[sizes > 0])
