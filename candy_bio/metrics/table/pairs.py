"""Which probe meets which reference in each trial, without a list of the pairs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.blocks import GrowingArray, blocks, in_memory

MAX_TRIALS = 500_000_000
"""In one table, where each finger of a hand is a trial of its own."""
Cells = Literal["all", "off diagonal", "above diagonal"]
Places = NDArray[Any]
"""Of integers."""
Spans = tuple[Places, Places, Places]
"""For each span: its probe, its first reference, and its number of references."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Trials as spans, in each of which one probe meets neighbouring references.

    All against all takes a span or two for each probe, and a list at worst one for each trial.
    """

    shape: tuple[int, int]
    """The numbers of probes and of references."""
    probes: Places
    starts: Places
    """Each span's first reference."""
    bounds: Places
    """The first trial of each span, and then the number of trials."""
    parts: int = 1
    """A trial has a row for each part, such as a finger. Part k of sample n has the place n * parts + k."""

    @classmethod
    def of_spans(cls, shape: tuple[int, int], batches: Iterable[Spans]) -> "Pairs":
        """Spans with no references are dropped."""
        probes, starts, bounds, trials = GrowingArray(), GrowingArray(), GrowingArray(), 0
        bounds.append(np.zeros(1, np.int64))
        for probe, start, size in batches:
            probes.append(probe[size > 0].astype(np.int32))
            starts.append(start[size > 0].astype(np.int32))
            bounds.append(trials + np.cumsum(size[size > 0], dtype=np.int64))
            trials += int(size[size > 0].sum(dtype=np.int64))
        return cls(shape, probes.finish(), starts.finish(), bounds.finish())

    @classmethod
    def of_matrix(cls, probes: int, references: int, cells: Cells = "all") -> "Pairs":
        """Cells of a matrix that has a row for each probe, row after row."""
        rows = np.arange(probes)
        starts = rows + 1 if cells == "above diagonal" else np.zeros_like(rows)
        pairs = cls.of_spans((probes, references), [(rows, starts, references - starts)])
        return pairs.without(rows * (references + 1)) if cells == "off diagonal" else pairs

    @classmethod
    def of_list(cls, shape: tuple[int, int], batches: Iterable[tuple[Places, Places]]) -> "Pairs":
        """From each trial's probe and reference."""

        def spans(probes: Places, references: Places) -> Spans:
            begins = np.ones(probes.size, bool)
            begins[1:] = (probes[1:] != probes[:-1]) | (references[1:] != references[:-1] + 1)
            firsts = np.flatnonzero(begins)
            return probes[firsts], references[firsts], np.diff(firsts, append=probes.size)

        return cls.of_spans(shape, (spans(*batch) for batch in batches))

    @classmethod
    def concatenate(cls, all_pairs: Sequence["Pairs"]) -> "Pairs":
        """The trials of each in turn, with the samples of each numbered after those before it."""
        offsets = np.cumsum([(0, 0), *(pairs.shape for pairs in all_pairs)], axis=0).tolist()
        spans = (
            (probes + offset[0], starts + offset[1], sizes)
            for pairs, offset in zip(all_pairs, offsets, strict=False)
            for probes, starts, sizes in pairs.spans()
        )
        return replace(cls.of_spans(tuple(offsets[-1]), spans), parts=all_pairs[0].parts)

    def __len__(self) -> int:
        """The number of rows."""
        return int(self.bounds[-1]) * self.parts

    @property
    def sides(self) -> tuple["PairSide", "PairSide"]:
        """The probes' and the references'."""
        return PairSide(self, "probe"), PairSide(self, "reference")

    def spans(self) -> Iterator[Spans]:
        for own in blocks(self.probes.size):
            yield self.probes[own], self.starts[own], np.diff(self.bounds[own.start : own.stop + 1])

    def places(self, rows: Places) -> tuple[Places, Places]:
        """The places of the probe and of the reference in each of these rows."""
        trials, part = np.divmod(rows, self.parts)
        span = np.searchsorted(self.bounds, trials, "right") - 1
        references = self.starts[span] + (trials - self.bounds[span])
        return self.probes[span] * self.parts + part, references * self.parts + part

    def find(self, probes: Places, references: Places) -> Places:
        """The trial in which each probe meets each reference, or -1."""
        keys, order = self._index
        wanted = probes.astype(np.int64) * self.shape[1] + references
        if not keys.size:
            return np.full(wanted.shape, -1)
        place = np.searchsorted(keys, wanted, "right") - 1
        trials = self.bounds[span := order[place]] + (wanted - keys[place])
        return np.where((place >= 0) & (trials < self.bounds[span + 1]), trials, -1)

    @cached_property
    def _index(self) -> tuple[Places, Places]:
        keys = self.probes.astype(np.int64) * self.shape[1] + self.starts
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    def where(self, test: Callable[[Places, Places], NDArray[np.bool_]]) -> NDArray[np.bool_]:
        """For each row, what `test` says of the places of its probe and its reference."""
        of_probes, of_references = self.sides
        probes, references = (np.arange(count * self.parts) for count in self.shape)
        return in_memory(
            lambda rows: test(of_probes(probes, rows), of_references(references, rows)), len(self)
        )

    def count_equal(self, probe_values: NDArray[Any], reference_values: NDArray[Any]) -> int:
        """The number of rows whose probe has the same value as their reference."""
        of_probes, of_references = self.sides
        equal = 0
        for rows in blocks(len(self)):
            same = of_probes(probe_values, rows) == of_references(reference_values, rows)
            equal += int(np.count_nonzero(same))
        return equal

    def without(self, trials: Places) -> "Pairs":
        """All but a few trials."""
        edges = np.union1d(self.bounds, np.r_[trials, trials + 1])
        kept = ~np.isin(edges[:-1], trials)
        spans = *replace(self, parts=1).places(edges[:-1][kept]), np.diff(edges)[kept]
        return replace(Pairs.of_spans(self.shape, [spans]), parts=self.parts)

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Pairs":
        """The rows that a mask marks."""
        parts = self.parts
        if not all(np.array_equal(rows[::parts], rows[part::parts]) for part in range(1, parts)):
            kept = (self.places(np.flatnonzero(rows[block]) + block.start) for block in blocks(rows.size))
            return Pairs.of_list((self.shape[0] * parts, self.shape[1] * parts), kept)
        whole, trials = replace(self, parts=1), rows[::parts]

        def spans(block: slice) -> Spans:
            changes = np.flatnonzero(np.diff(trials[block], prepend=False, append=False)) + block.start
            inside = slice(*np.searchsorted(self.bounds, [block.start, block.stop]))
            edges = np.sort(np.r_[changes, self.bounds[inside]])
            kept = (np.diff(edges) > 0) & trials[np.minimum(edges[:-1], block.stop - 1)]
            return *whole.places(edges[:-1][kept]), np.diff(edges)[kept]

        return replace(Pairs.of_spans(self.shape, map(spans, blocks(trials.size))), parts=parts)


class PairSide(NamedTuple):
    """Takes a value for each probe, or for each reference, to one for each row."""

    pairs: Pairs
    side: Literal["probe", "reference"]

    def __call__(self, values: NDArray[Any], rows: slice | None = None) -> NDArray[Any]:
        pairs, parts = self.pairs, self.pairs.parts
        if rows is None:
            return in_memory(lambda block: self(values, block), len(pairs))
        if rows.start >= rows.stop:
            return values[:0]
        first, last = rows.start // parts, -(-rows.stop // parts)
        own = slice(np.searchsorted(pairs.bounds, first, "right") - 1, np.searchsorted(pairs.bounds, last))
        bounds = pairs.bounds[own.start : own.stop + 1]
        sizes, table = np.diff(bounds.clip(first, last)), values.reshape(-1, parts)
        starts = pairs.starts[own] + np.maximum(first - bounds[:-1], 0)
        if self.side == "probe":
            spread = np.repeat(table[pairs.probes[own]], sizes, axis=0)
        elif last - first < 100 * sizes.size:
            spread = table.take(counted_from(starts, sizes), axis=0)
        else:
            ends = (starts + sizes).tolist()
            spread = np.concatenate([table[a:b] for a, b in zip(starts.tolist(), ends, strict=True)])
        return spread.ravel()[rows.start - first * parts : rows.stop - first * parts]

    def places(self, rows: Places) -> Places:
        return self.pairs.places(rows)[self.side == "reference"]

    def example_rows(self) -> Places:
        """For each place, a row that has it, or -1."""
        pairs, samples = self.pairs, np.arange(self.pairs.shape[self.side == "reference"])
        trials = np.full(samples.size, -1)
        for own in blocks(pairs.probes.size) if len(pairs) else ():
            firsts, starts = pairs.bounds[own], pairs.starts[own]
            if self.side == "probe":
                trials[pairs.probes[own]] = firsts
                continue
            # Of the spans that start at a reference or before it, the one that reaches furthest.
            ends, furthest = starts + pairs.bounds[1:][own] - firsts, np.zeros(samples.size, np.int64)
            np.maximum.at(furthest, starts, ends * starts.size + np.arange(starts.size))
            reach, span = np.divmod(np.maximum.accumulate(furthest), starts.size)
            trials = np.where(reach > samples, firsts[span] + samples - starts[span], trials)
        rows = trials[:, None] * pairs.parts + np.arange(pairs.parts)
        return np.maximum(rows.ravel(), -1)


def counted_from(starts: Places, sizes: Places) -> Places:
    """The ranges that begin at `starts` and have these sizes, end to end."""
    counted = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return np.add(counted, np.arange(counted.size), out=counted)
