"""A text column, held as small integers so that ten million rows stay light."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.names import natural_order


@dataclass(frozen=True, eq=False)
class Labels:
    stored: NDArray[np.integer]
    """Places in `distinct`: one for each row, or with `spread`, one for each sample."""
    distinct: Any
    """The different values: a list, or an Arrow array that becomes Python text only if someone asks."""
    spread: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
    """From a value for each stored place to one for each row, so that all pairs need not be listed."""

    @classmethod
    def repeat(cls, name: str, count: int) -> "Labels":
        return cls(np.zeros(1, dtype=np.int8), [name], partial(np.broadcast_to, shape=count))

    @classmethod
    def of(cls, values: Any) -> "Labels":
        """From a list or array of text or numbers."""
        distinct, codes = np.unique(np.asarray(values), return_inverse=True)
        codes = codes.astype(np.min_scalar_type(-len(distinct) - 1))
        return cls(codes, [as_text(value) for value in distinct.tolist()]).renamed(str)

    @classmethod
    def from_series(cls, series: Any) -> "Labels":
        values = series.astype("category").cat
        codes, names = values.codes.to_numpy(), [as_text(name) for name in values.categories.tolist()]
        if codes.min(initial=0) < 0:
            codes, names = np.where(codes < 0, len(names), codes), [*names, ""]
        return cls(codes, names).renamed(str)

    @classmethod
    def concatenate(cls, parts: Sequence["Labels"]) -> "Labels":
        codes, names = shared_codes(parts)
        return cls(np.concatenate(codes), names)

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        """Each row's values as one name, such as 007/left/index."""
        rows, codes = np.unique(np.stack([part.codes for part in parts], axis=1), axis=0, return_inverse=True)
        names = ["/".join(part.names[code] for part, code in zip(parts, row, strict=True)) for row in rows]
        return cls(codes.ravel(), names).renamed(str)

    @property
    def codes(self) -> NDArray[np.integer]:
        return self.spread(self.stored)

    @cached_property
    def names(self) -> list[str]:
        return self.distinct if isinstance(self.distinct, list) else self.distinct.to_pylist()

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.distinct)

    def at(self, row: int) -> str:
        return str(self.distinct[int(self.codes[row])])

    def per_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value for each name to one for each row."""
        return self.spread(values[self.stored])

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        return self.per_row(np.array([bool(test(name)) for name in self.names], dtype=bool))

    def renamed(self, rename: Callable[[str], str]) -> "Labels":
        names = [rename(name) for name in self.names]
        if len(set(names)) == len(names):
            return Labels(self.stored, names, self.spread)
        (codes,), names = shared_codes([Labels(self.stored, names)])
        return Labels(codes, names, self.spread)

    def used(self, rows: Any = None) -> dict[str, int]:
        """The code of each value that `rows` have."""
        used = np.zeros(len(self.distinct), dtype=bool)
        used[self.stored if rows is None else self.codes[rows]] = True
        return {self.names[code]: code for code in np.flatnonzero(used).tolist()}

    def present(self, rows: Any = None) -> dict[str, int]:
        """As `used`, with numbers in their natural order: B2 before B10."""
        return dict(sorted(self.used(rows).items(), key=lambda item: natural_order(item[0])))


def as_text(value: Any) -> str:
    """A cell as a name. MATLAB and pandas hold 7 as 7.0, and macOS stores an accent apart from its letter."""
    if isinstance(value, float) and not value % 1 > 0:
        return str(int(value)) if value.is_integer() else ""
    return unicodedata.normalize("NFC", value.decode() if isinstance(value, bytes) else str(value)).strip()


def shared_codes(columns: Sequence[Labels]) -> tuple[list[NDArray[np.int32]], list[str]]:
    """Each column's rows as places in one sorted list of all their values."""
    names = sorted(set().union(*(column.names for column in columns)))
    places = {name: place for place, name in enumerate(names)}
    lookups = [np.array([places[name] for name in column.names], dtype=np.int32) for column in columns]
    return [column.per_row(lookup) for lookup, column in zip(lookups, columns, strict=True)], names


def same_names(first: Labels, second: Labels) -> NDArray[np.bool_]:
    """The rows in which two columns say the same."""
    places = {name: place for place, name in enumerate(first.names)}
    lookup = np.array([places.get(name, -1) for name in second.names], np.min_scalar_type(-len(places) - 1))
    return first.codes == second.per_row(lookup)
