"""Text columns, held as small integers so that ten million rows take little memory.

A column keeps each different value once, as one of its *names*. Each row holds a *code*, which is the index
of its name. This is what pandas calls a categorical column.
"""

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
    """A text column of a score table.

    Attributes
    ----------
    stored : array of int
        The codes: one for each row, or with `spread`, one for each sample.
    distinct : list of str, or Arrow array
        The names. An Arrow array becomes Python text only when `names` is asked for.
    spread : PairSide, optional
        In a table of pairs, says which sample each row has, so that a column need not list every pair.
    """

    stored: NDArray[np.integer]
    distinct: Any
    spread: PairSide | None = None

    @classmethod
    def repeat(cls, name: str, count: int) -> "Labels":
        """Make a column that has the same value in `count` rows."""
        return cls(np.broadcast_to(np.int8(0), count), [name])

    @classmethod
    def of(cls, values: Any) -> "Labels":
        """Make a column from a list or an array of text or numbers."""
        distinct, codes = np.unique(np.asarray(values), return_inverse=True)
        codes = codes.astype(code_type(len(distinct)))
        return cls(codes, [as_text(value) for value in distinct.tolist()]).renamed(str)

    @classmethod
    def from_series(cls, series: Any) -> "Labels":
        """Make a column from a pandas series. A missing value becomes empty text."""
        values = series.astype("category").cat
        codes = values.codes.to_numpy()
        names = [as_text(name) for name in values.categories.tolist()]
        if codes.min(initial=0) < 0:
            codes = np.where(codes < 0, len(names), codes)
            names.append("")
        return cls(codes, names).renamed(str)

    @classmethod
    def concatenate(cls, parts: Sequence["Labels"]) -> "Labels":
        """The rows of several columns, end to end."""
        parts = aligned(parts)
        if len(parts[0].names) == 1:
            return cls.repeat(parts[0].names[0], sum(part.size for part in parts))
        return cls(joined(part[rows].codes for part in parts for rows in blocks(part.size)), parts[0].names)

    @classmethod
    def chosen(cls, rows: NDArray[np.bool_], marked: "Labels", others: "Labels") -> "Labels":
        """The values of `marked` in these rows, and of `others` elsewhere."""
        marked, others = aligned([marked, others])
        codes = by_block(
            lambda block: np.where(rows[block], marked[block].codes, others[block].codes), rows.size
        )
        return cls(codes, marked.names)

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        """Each row's values as one name, such as 007/left/index."""
        rows, codes = np.unique(np.stack([part.codes for part in parts], axis=1), axis=0, return_inverse=True)
        names = ["/".join(part.names[code] for part, code in zip(parts, row, strict=True)) for row in rows]
        return cls(codes.ravel(), names).renamed(str)

    @property
    def codes(self) -> NDArray[np.integer]:
        """The code of each row."""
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
        """The different values, in the order of their codes."""
        return self.distinct if isinstance(self.distinct, list) else self.distinct.to_pylist()

    def __getitem__(self, rows: Any) -> "Labels":
        """Select rows by a slice, a mask or row numbers."""
        if self.is_repeated and is_mask(rows):
            return Labels.repeat(self.names[0], int(np.count_nonzero(rows)))
        if self.spread is None:
            return Labels(selected(self.stored, rows), self.distinct)
        if isinstance(rows, slice) and rows.step is None:
            return Labels(self.spread(self.stored, slice(*rows.indices(self.size))), self.distinct)
        if isinstance(rows, slice) or is_mask(rows):
            return Labels(selected(self.codes, rows), self.distinct)
        rows = np.asarray(rows, np.intp)
        from_start = np.where(rows < 0, rows + self.size, rows)
        return Labels(self.stored[self.spread.places(from_start)], self.distinct)

    def at(self, row: int) -> str:
        """The value in one row."""
        [code] = self[np.array([row])].stored
        return str(self.distinct[int(code)])

    def per_row(self, values: NDArray[Any]) -> NDArray[Any]:
        """Turn an array that has a value for each name into one that has a value for each row."""
        if self.spread is not None:
            return self.spread(values[self.stored])
        if self.is_repeated:
            return np.broadcast_to(values, self.size)
        return in_memory(lambda rows: values[self.stored[rows]], self.size)

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        """The rows whose value passes a test. The test is called once for each name."""
        return self.per_row(np.array([bool(test(name)) for name in self.names], dtype=bool))

    def equals(self, name: str) -> NDArray[np.bool_]:
        """The rows that have this value."""
        return self.where(lambda other: other == name)

    def renamed(self, rename: Callable[[str], str]) -> "Labels":
        """The column with each name changed. Names that become equal are merged."""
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
        """The names that occur in the rows of a mask, or in any row, each with its code."""
        if self.is_repeated:
            has_rows = self.size > 0 if rows is None else rows.any()
            return {self.names[0]: 0} if has_rows else {}
        return {self.names[code]: code for code in np.flatnonzero(self.example_rows(rows) >= 0).tolist()}

    def present(self, rows: Any = None) -> dict[str, int]:
        """The names that `used` gives, sorted so that B2 comes before B10."""
        return dict(sorted(self.used(rows).items(), key=lambda item: natural_order(item[0])))


def as_text(value: Any) -> str:
    """A cell as a name, spelled alike whichever program stored it. NaN becomes "".

    MATLAB and pandas hold 7 as 7.0, and macOS stores an accent apart from its letter.
    """
    if isinstance(value, float) and not value % 1 > 0:
        return str(int(value)) if value.is_integer() else ""
    text = value.decode() if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text).strip()


def spellings(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that differ only as `female` and `FEMALE` do, or 2 and 2.0, under their plainest spelling.

    >>> spellings(["FEMALE", "10", "female", "2.0", "2"])
    {'2': ['2', '2.0'], '10': ['10'], 'female': ['female', 'FEMALE']}
    """
    alike: dict[str, list[str]] = {}
    for name in sorted(set(names), key=lambda name: (len(name), name.swapcase())):
        alike.setdefault(spelling_key(name), []).append(name)
    groups = sorted(alike.values(), key=lambda group: natural_order(group[0]))
    return {group[0]: group for group in groups}


def code_type(count: int) -> Any:
    """The smallest signed integer type with room for this many names, and one more."""
    return np.min_scalar_type(-count - 1)


def aligned(columns: Sequence[Labels]) -> list[Labels]:
    """The columns with one sorted list of all their values, so that equal codes mean equal names."""
    names = sorted(set().union(*(column.names for column in columns)))
    return [recoded(column, names) for column in columns]


def recoded(column: Labels, names: list[str]) -> Labels:
    """The column with codes that index `names`. A value that is not among them gets -1."""
    places = {name: place for place, name in enumerate(names)}
    lookup = np.array([places.get(name, -1) for name in column.names], code_type(len(names)))
    if column.spread is not None:
        return Labels(lookup[column.stored], names, column.spread)
    return Labels(column.per_row(lookup), names)


def shared_codes(columns: Sequence[Labels]) -> tuple[list[NDArray[np.integer]], list[str]]:
    """Each column's codes in one sorted list of all their names, and that list."""
    columns = aligned(columns)
    return [column.codes for column in columns], columns[0].names


def same_names(first: Labels, second: Labels) -> NDArray[np.bool_]:
    """The rows in which two columns say the same."""
    second = recoded(second, first.names)
    return in_memory(lambda rows: first[rows].codes == second[rows].codes, first.size)
