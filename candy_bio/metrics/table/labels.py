"""A text column, held as small integers so that ten million rows stay light."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.labels import spelling_key
from candy_bio.core.names import natural_order
from candy_bio.metrics.table.blocks import blocks, by_block, in_memory, is_mask, joined, selected
from candy_bio.metrics.table.pairs import PairSide


@dataclass(frozen=True, eq=False)
class Labels:
    stored: NDArray[np.integer]
    """Places in `distinct`: one for each row, or with `spread`, one for each sample."""
    distinct: Any
    """The different values: a list, or an Arrow array that becomes Python text only if someone asks."""
    spread: PairSide | None = None
    """From a value for each sample to one for each row, so that all pairs need not be listed."""

    @classmethod
    def repeat(cls, name: str, count: int) -> "Labels":
        return cls(np.broadcast_to(np.int8(0), count), [name])

    @classmethod
    def of(cls, values: Any) -> "Labels":
        """From a list or array of text or numbers."""
        distinct, codes = np.unique(np.asarray(values), return_inverse=True)
        codes = codes.astype(code_type(len(distinct)))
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
        parts = aligned(parts)
        if len(parts[0].names) == 1:
            return cls.repeat(parts[0].names[0], sum(part.size for part in parts))
        return cls(joined(part[rows].codes for part in parts for rows in blocks(part.size)), parts[0].names)

    @classmethod
    def chosen(cls, rows: NDArray[np.bool_], marked: "Labels", others: "Labels") -> "Labels":
        """The values of `marked` in these rows, and of `others` elsewhere."""
        marked, others = aligned([marked, others])
        codes = by_block(lambda own: np.where(rows[own], marked[own].codes, others[own].codes), rows.size)
        return cls(codes, marked.names)

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        """Each row's values as one name, such as 007/left/index."""
        rows, codes = np.unique(np.stack([part.codes for part in parts], axis=1), axis=0, return_inverse=True)
        names = ["/".join(part.names[code] for part, code in zip(parts, row, strict=True)) for row in rows]
        return cls(codes.ravel(), names).renamed(str)

    @property
    def codes(self) -> NDArray[np.integer]:
        return self.stored if self.spread is None else self.spread(self.stored)

    @property
    def size(self) -> int:
        """The number of rows."""
        return self.stored.size if self.spread is None else len(self.spread.pairs)

    @property
    def is_repeated(self) -> bool:
        """Whether it holds one value, stored once."""
        return self.stored.strides == (0,) and len(self.distinct) == 1

    @property
    def is_unique(self) -> bool:
        """Whether no two rows have the same value. It holds for a column as it was read."""
        return len(self.distinct) == self.size

    @cached_property
    def names(self) -> list[str]:
        return self.distinct if isinstance(self.distinct, list) else self.distinct.to_pylist()

    def __getitem__(self, rows: Any) -> "Labels":
        """By a slice, a mask or row numbers."""
        if self.is_repeated and is_mask(rows):
            return Labels.repeat(self.names[0], int(np.count_nonzero(rows)))
        if self.spread is None:
            return Labels(selected(self.stored, rows), self.distinct)
        if isinstance(rows, slice) and rows.step is None:
            return Labels(self.spread(self.stored, slice(*rows.indices(self.size))), self.distinct)
        if isinstance(rows, slice) or is_mask(rows):
            return Labels(selected(self.codes, rows), self.distinct)
        rows = np.asarray(rows, np.intp)
        return Labels(self.stored[self.spread.places(rows + self.size * (rows < 0))], self.distinct)

    def at(self, row: int) -> str:
        return str(self.distinct[int(self[np.array([row])].stored[0])])

    def per_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """From a value for each name to one for each row."""
        if self.spread is not None:
            return self.spread(values[self.stored])
        if self.is_repeated:
            return np.broadcast_to(values, self.size)
        return in_memory(lambda rows: values[self.stored[rows]], self.size)

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        return self.per_row(np.array([bool(test(name)) for name in self.names], dtype=bool))

    def equals(self, name: str) -> NDArray[np.bool_]:
        """The rows that have this value."""
        return self.where(lambda other: other == name)

    def renamed(self, rename: Callable[[str], str]) -> "Labels":
        names = [rename(name) for name in self.names]
        if len(set(names)) == len(names):
            return Labels(self.stored, names, self.spread)
        return aligned([Labels(self.stored, names, self.spread)])[0]

    def example_rows(self, among: NDArray[np.bool_] | None = None) -> NDArray[np.intp]:
        """For each name, a row of `among` that has it, or -1. In a list of rows, it is the first."""
        found = np.full(len(self.distinct), self.size)
        if self.spread is not None and (among is None or among.all()):
            rows = self.spread.example_rows()
            np.minimum.at(found, self.stored[rows >= 0], rows[rows >= 0])
        else:
            for block in blocks(self.size):
                rows = np.arange(block.stop - block.start) if among is None else np.flatnonzero(among[block])
                if rows.size:
                    np.minimum.at(found, self[block].codes[rows], rows + block.start)
        return np.where(found < self.size, found, -1)

    def used(self, rows: NDArray[np.bool_] | None = None) -> dict[str, int]:
        """The code of each value that `rows` have."""
        if self.is_repeated:
            return {self.names[0]: 0} if (self.size if rows is None else rows.any()) else {}
        return {self.names[code]: code for code in np.flatnonzero(self.example_rows(rows) >= 0).tolist()}

    def present(self, rows: Any = None) -> dict[str, int]:
        """As `used`, with numbers in their natural order: B2 before B10."""
        return dict(sorted(self.used(rows).items(), key=lambda item: natural_order(item[0])))


def as_text(value: Any) -> str:
    """A cell as a name. MATLAB and pandas hold 7 as 7.0, and macOS stores an accent apart from its letter."""
    if isinstance(value, float) and not value % 1 > 0:
        return str(int(value)) if value.is_integer() else ""
    return unicodedata.normalize("NFC", value.decode() if isinstance(value, bytes) else str(value)).strip()


def spellings(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that differ only as `female` and `FEMALE` do, or 2 and 2.0, under their plainest spelling.

    >>> spellings(["FEMALE", "10", "female", "2.0", "2"])
    {'2': ['2', '2.0'], '10': ['10'], 'female': ['female', 'FEMALE']}
    """
    alike: dict[str, list[str]] = {}
    for name in sorted(set(names), key=lambda name: (len(name), name.swapcase())):
        alike.setdefault(spelling_key(name), []).append(name)
    return {own[0]: own for own in sorted(alike.values(), key=lambda own: natural_order(own[0]))}


def code_type(count: int) -> Any:
    """The smallest signed integer type with room for this many names, and one more."""
    return np.min_scalar_type(-count - 1)


def aligned(columns: Sequence[Labels]) -> list[Labels]:
    """The columns with one sorted list of all their values, so that equal codes mean equal names."""
    names = sorted(set().union(*(column.names for column in columns)))
    return [recoded(column, names) for column in columns]


def recoded(column: Labels, names: list[str]) -> Labels:
    """The column with its codes as places in `names`; -1 for a value that is not there."""
    places = {name: place for place, name in enumerate(names)}
    lookup = np.array([places.get(name, -1) for name in column.names], code_type(len(names)))
    if column.spread is not None:
        return Labels(lookup[column.stored], names, column.spread)
    return Labels(column.per_row(lookup), names)


def shared_codes(columns: Sequence[Labels]) -> tuple[list[NDArray[np.integer]], list[str]]:
    """Each column's rows as places in one sorted list of all their values."""
    columns = aligned(columns)
    return [column.codes for column in columns], columns[0].names


def same_names(first: Labels, second: Labels) -> NDArray[np.bool_]:
    """The rows in which two columns say the same."""
    second = recoded(second, first.names)
    return in_memory(lambda rows: first[rows].codes == second[rows].codes, first.size)
