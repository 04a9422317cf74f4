"""An index with which `.sel` chooses samples by several coordinates at once. xarray's own cannot."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from xarray import Index, IndexSelResult


class SampleIndex(Index):
    """One index over all the coordinates along `sample`. Its methods are those that xarray calls."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @classmethod
    def from_variables(cls, variables: Mapping[Any, xr.Variable], *, options: Mapping[str, Any]) -> Self:
        return cls(pd.DataFrame({name: variable.values for name, variable in variables.items()}))

    @classmethod
    def concat(
        cls, indexes: Sequence[Self], dim: Hashable, positions: Iterable[Iterable[int]] | None = None
    ) -> Self:
        table = pd.concat([index.table for index in indexes], ignore_index=True)
        order = slice(None) if positions is None else np.argsort(np.concatenate([list(p) for p in positions]))
        return cls(table.iloc[order])

    def create_variables(self, variables: Mapping[Any, xr.Variable] | None = None) -> dict[Any, xr.Variable]:
        return {name: xr.Variable("sample", column.to_numpy()) for name, column in self.table.items()}

    def isel(self, indexers: Mapping[Any, Any]) -> Self | None:
        rows = indexers["sample"]
        if isinstance(rows, slice):
            return type(self)(self.table.iloc[rows])
        along_samples = np.ndim(rows) == 1 and getattr(rows, "dims", ("sample",)) == ("sample",)
        return type(self)(self.table.iloc[np.asarray(rows)]) if along_samples else None

    def sel(self, labels: dict[Any, Any]) -> IndexSelResult:
        """Choose samples by a value, several values, or a slice with both ends included.

        The dimension `sample` stays, even if one sample is chosen.
        """
        keep = np.ones(len(self.table), dtype=bool)
        for name, label in labels.items():
            column = self.table[name]
            if isinstance(label, slice):
                low = column.min() if label.start is None else label.start
                keep &= column.between(low, column.max() if label.stop is None else label.stop).to_numpy()
            else:
                keep &= column.isin(np.ravel(label)).to_numpy()
        if not keep.any():
            raise KeyError(
                f"no sample has {', '.join(f'{name}={label!r}' for name, label in labels.items())}"
            )
        return IndexSelResult({"sample": np.flatnonzero(keep)})

    def equals(self, other: Index, **_: Any) -> bool:
        return isinstance(other, SampleIndex) and self.table.reset_index(drop=True).equals(
            other.table.reset_index(drop=True)
        )


def with_sample_index(samples: xr.Dataset) -> xr.Dataset:
    """Return the sampleset with one index over its metadata. `failure` is left out, since it is lazy."""
    names = [
        name
        for name, coordinate in samples.coords.items()
        if coordinate.dims == ("sample",) and name not in ("failure", *samples.xindexes)
    ]
    return samples.set_xindex(names, SampleIndex) if names else samples
