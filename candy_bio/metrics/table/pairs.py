"""Recording which probe meets which reference in each trial, without a list of the pairs.

Probes and references are numbered from 0. A *span* is a run of trials in which one probe meets references
that have consecutive numbers, so three numbers describe it.

A sample may have several *parts*, such as the fingers of a hand. Each trial then has a row for each part.
A *place* numbers the parts of all samples on one side: part k of sample n has the place n * parts + k.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.blocks import GrowingArray, blocks, in_memory

MAX_TRIALS = 500_000_000
"""The most rows in one table. Each finger of a hand has a row of its own."""
Cells = Literal["all", "off diagonal", "above diagonal"]
"""Which cells of a matrix of probes and references are trials."""
Places = NDArray[Any]
"""An array of integers."""
Spans = tuple[Places, Places, Places]
"""For each span: its probe, its first reference, and its number of references."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """The trials of a table, as spans.

    Comparing all with all takes a span or two for each probe. Any list takes at most one for each trial.
    """

    shape: tuple[int, int]
    """The numbers of probes and of references."""
    probes: Places
    """Each span's probe."""
    starts: Places
    """Each span's first reference."""
    bounds: Places
    """The first trial of each span, and then the number of trials."""
    parts: int = 1
    """The number of rows that each trial has."""

    @classmethod
    def of_spans(cls, shape: tuple[int, int], batches: Iterable[Spans]) -> "Pairs":
        """Make the pairs from batches of spans. A span that has no references is dropped."""
        probes, starts, bounds = GrowingArray(), GrowingArray(), GrowingArray()
        bounds.append(np.zeros(1, np.int64))
        trials = 0
        for span_probes, span_starts, sizes in batches:
            kept = sizes > 0
            probes.append(span_probes[kept].astype(np.int32))
            starts.append(span_starts[kept].astype(np.int32))
            bounds.append(trials + np.cumsum(sizes[kept], dtype=np.int64))
            trials += int(sizes[kept].sum(dtype=np.int64))
        return cls(shape, probes.finish(), starts.finish(), bounds.finish())

    @classmethod
    def of_matrix(cls, probes: int, references: int, cells: Cells = "all") -> "Pairs":
        """Make the pairs from some `cells` of a matrix that has a row for each probe, row after row."""
        rows = np.arange(probes)
        starts = rows + 1 if cells == "above diagonal" else np.zeros_like(rows)
        pairs = cls.of_spans((probes, references), [(rows, starts, references - starts)])
        if cells == "off diagonal":
            diagonal = rows * (references + 1)
            return pairs.without(diagonal)
        return pairs

    @classmethod
    def of_list(cls, shape: tuple[int, int], batches: Iterable[tuple[Places, Places]]) -> "Pairs":
        """Make the pairs from batches of each trial's probe and reference."""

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
        """The side of the probes, and the side of the references."""
        return PairSide(self, "probe"), PairSide(self, "reference")

    def spans(self) -> Iterator[Spans]:
        """Yield the spans, a block at a time."""
        for block in blocks(self.probes.size):
            sizes = np.diff(self.bounds[block.start : block.stop + 1])
            yield self.probes[block], self.starts[block], sizes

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
        # The last span that starts at or before the wanted cell holds it, unless that span ends first.
        rank = np.searchsorted(keys, wanted, "right") - 1
        span = order[rank]
        trials = self.bounds[span] + (wanted - keys[rank])
        return np.where((rank >= 0) & (trials < self.bounds[span + 1]), trials, -1)

    @cached_property
    def _index(self) -> tuple[Places, Places]:
        """The cell of the full matrix at which each span starts, sorted, and the spans in that order."""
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
        """The pairs without a few trials, given by their numbers."""
        # Cut the spans before and after each of those trials, and drop the pieces that they make.
        edges = np.union1d(self.bounds, np.r_[trials, trials + 1])
        firsts, sizes = edges[:-1], np.diff(edges)
        kept = ~np.isin(firsts, trials)
        probes, references = replace(self, parts=1).places(firsts[kept])
        return replace(Pairs.of_spans(self.shape, [(probes, references, sizes[kept])]), parts=self.parts)

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Pairs":
        """The rows that a mask marks."""
        parts = self.parts
        trials = rows[::parts]
        keeps_whole_trials = all(np.array_equal(trials, rows[part::parts]) for part in range(1, parts))
        if not keeps_whole_trials:  # so each part becomes a sample of its own
            kept = (self.places(np.flatnonzero(rows[block]) + block.start) for block in blocks(rows.size))
            return Pairs.of_list((self.shape[0] * parts, self.shape[1] * parts), kept)
        without_parts = replace(self, parts=1)

        def marked_spans(block: slice) -> Spans:
            """Cut the block's spans wherever the mask changes, and keep the marked pieces."""
            changes = np.flatnonzero(np.diff(trials[block], prepend=False, append=False)) + block.start
            inside = slice(*np.searchsorted(self.bounds, [block.start, block.stop]))
            edges = np.sort(np.r_[changes, self.bounds[inside]])
            firsts, sizes = edges[:-1], np.diff(edges)
            kept = (sizes > 0) & trials[np.minimum(firsts, block.stop - 1)]
            probes, references = without_parts.places(firsts[kept])
            return probes, references, sizes[kept]

        return replace(Pairs.of_spans(self.shape, map(marked_spans, blocks(trials.size))), parts=parts)


class PairSide(NamedTuple):
    """The probes or the references of some pairs."""

    pairs: Pairs
    side: Literal["probe", "reference"]

    def __call__(self, values: NDArray[Any], rows: slice | None = None) -> NDArray[Any]:
        """Turn a value for each place on this side into a value for each row, or for a slice of the rows."""
        pairs, parts = self.pairs, self.pairs.parts
        if rows is None:
            return in_memory(lambda block: self(values, block), len(pairs))
        if rows.start >= rows.stop:
            return values[:0]

        # The trials that these rows belong to, and the spans that hold those trials, cut to fit them.
        first, stop = rows.start // parts, (rows.stop + parts - 1) // parts
        spans = slice(np.searchsorted(pairs.bounds, first, "right") - 1, np.searchsorted(pairs.bounds, stop))
        bounds = pairs.bounds[spans.start : spans.stop + 1]
        sizes = np.diff(bounds.clip(first, stop))
        starts = pairs.starts[spans] + np.maximum(first - bounds[:-1], 0)

        by_sample = values.reshape(-1, parts)
        if self.side == "probe":
            by_trial = np.repeat(by_sample[pairs.probes[spans]], sizes, axis=0)
        elif stop - first < 100 * sizes.size:
            by_trial = by_sample.take(counted_from(starts, sizes), axis=0)
        else:  # long spans are faster to copy whole
            ranges = zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
            by_trial = np.concatenate([by_sample[start:end] for start, end in ranges])
        first_row = first * parts
        return by_trial.ravel()[rows.start - first_row : rows.stop - first_row]

    def places(self, rows: Places) -> Places:
        """The place on this side that each of these rows has."""
        probes, references = self.pairs.places(rows)
        return probes if self.side == "probe" else references

    def example_rows(self) -> Places:
        """For each place, a row that has it, or -1."""
        pairs = self.pairs
        samples = np.arange(pairs.shape[0] if self.side == "probe" else pairs.shape[1])
        trials = np.full(samples.size, -1)
        for block in blocks(pairs.probes.size) if len(pairs) else ():
            firsts, starts = pairs.bounds[block], pairs.starts[block]
            if self.side == "probe":
                trials[pairs.probes[block]] = firsts
                continue

            # Of the spans that start at a reference or before it, find the one that reaches furthest. One
            # integer holds both a span's end and its number, so that a running maximum finds both.
            ends = starts + pairs.bounds[1:][block] - firsts
            furthest = np.zeros(samples.size, np.int64)
            np.maximum.at(furthest, starts, ends * starts.size + np.arange(starts.size))
            reach, span = np.divmod(np.maximum.accumulate(furthest), starts.size)
            trials = np.where(reach > samples, firsts[span] + samples - starts[span], trials)
        rows = trials[:, None] * pairs.parts + np.arange(pairs.parts)
        return np.maximum(rows.ravel(), -1)


def counted_from(starts: Places, sizes: Places) -> Places:
    """The ranges that begin at `starts` and have these sizes, end to end."""
    counted = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return np.add(counted, np.arange(counted.size), out=counted)
