"""Cutting trials into tiles, and grouping the tiles into tasks.

A tile is a rectangle of probes by references, which is scored and cached as one. Its shape follows from the
trials and the matcher alone, so that scores do not depend on the workers. A task is a rectangle of tiles
that reads its templates once.

As in `Pairs`, a span is the trials of one probe against a run of consecutive references.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.pairs import Pairs, Places, counted_from

_TEMPLATE_BYTES = 200_000_000
"""The memory that the templates of one task may take."""
_LONGEST_SIDE = 2048
"""The most probes, and the most references, that one task may have."""
_PAIRS_WORTH_A_CALL = 8
"""Preparing a reference again for another call of the matcher costs about as much as so many pairs."""


class Tile(NamedTuple):
    """The spans of one tile. Each array has a value for each span."""

    probes: Places
    starts: Places
    """The first reference."""
    sizes: Places
    """The number of references."""
    firsts: Places
    """The number of the first trial."""

    def take(self, spans: Places | slice) -> "Tile":
        """The tile with only these spans."""
        return Tile(*(values[spans] for values in self))

    def trials(self) -> tuple[Places, Places]:
        """The probe and the reference of each trial."""
        return np.repeat(self.probes, self.sizes), counted_from(self.starts, self.sizes)


class Shape(NamedTuple):
    """The size of a tile in templates, or of a task in tiles."""

    probes: int
    references: int


def shapes(pairs: Pairs, fast: bool, template_bytes: int, parts: int, workers: int) -> tuple[Shape, Shape]:
    """Choose the shape of a tile, and that of a task. `fast` says that a pair takes only microseconds."""
    trials = len(pairs)
    probes, references = pairs.shape
    longest_side = int(np.clip(_TEMPLATE_BYTES // (2 * max(template_bytes, 1)), 8, _LONGEST_SIDE))
    is_scattered = trials < 8 * pairs.probes.size  # the mean span has fewer than eight trials
    fill = trials / (probes * references) if is_scattered else 1

    if fast:
        # Each call prepares its references again, which costs more for large templates.
        most_probes = int(np.clip(template_bytes // parts // 200, 256, 512))
        most_references = 1024
        trials_per_task = trials / (1 if workers == 1 else 4 * workers)
    else:
        # At a millisecond a pair, a kill then loses 8 s or a thousandth of the work.
        tile_area = np.clip(trials / 8, 384, max(8192, trials / 1024)) / fill
        wanted_probes = tile_area if fill < 0.4 else math.sqrt(2 * tile_area)
        most_probes = min(probes, longest_side, int(wanted_probes))
        most_references = math.ceil(tile_area / most_probes)
        trials_per_task = min(trials / max(16, 4 * workers), max(32_768, trials / 128))
    tile = Shape(
        _piece_size(probes, min(most_probes, longest_side)),
        _piece_size(references, min(most_references, longest_side)),
    )

    def tiles_along(length: float, tile_side: int, whole_side: int) -> int:
        """How many tiles make a side of about this length, within the limits."""
        return max(1, min(math.ceil(min(length, whole_side) / tile_side), longest_side // tile_side))

    task_area = trials_per_task / fill
    reference_tiles = tiles_along(math.sqrt(task_area), tile.references, references)
    probe_tiles = tiles_along(task_area / (reference_tiles * tile.references), tile.probes, probes)
    return tile, Shape(probe_tiles, reference_tiles)


def _piece_size(length: int, most: int) -> int:
    """The size of a piece, when a length is cut into the fewest equal pieces that are at most this long."""
    pieces = math.ceil(length / most)
    return math.ceil(length / pieces)


def tasks_of(pairs: Pairs, tile: Shape, task: Shape) -> list[list[Tile]]:
    """The tiles of each task. Every trial is in exactly one tile."""
    spans = _cut_at_tile_edges(pairs, tile.references)
    rows, columns = spans.probes // tile.probes, spans.starts // tile.references
    order = np.lexsort((columns, rows))
    new_tiles = np.flatnonzero(np.diff(rows[order]) | np.diff(columns[order])) + 1
    tasks: dict[tuple[int, int], list[Tile]] = {}
    for own_spans in np.split(order, new_tiles):
        position = rows[own_spans[0]] // task.probes, columns[own_spans[0]] // task.references
        tasks.setdefault(position, []).append(spans.take(own_spans))
    return list(tasks.values())


def _cut_at_tile_edges(pairs: Pairs, width: int) -> Tile:
    """All the spans, cut wherever they cross from one block of `width` references into the next."""
    ends = pairs.starts + np.diff(pairs.bounds)
    first_blocks, last_blocks = pairs.starts // width, (ends - 1) // width
    piece_counts = last_blocks - first_blocks + 1
    # For each piece, the span that it comes from and the block that it lies in.
    spans = np.repeat(np.arange(len(piece_counts)), piece_counts)
    blocks = counted_from(first_blocks, piece_counts)
    starts = np.maximum(pairs.starts[spans], blocks * width)
    sizes = np.minimum(ends[spans], (blocks + 1) * width) - starts
    firsts = pairs.bounds[spans] + starts - pairs.starts[spans]
    return Tile(pairs.probes[spans], starts, sizes, firsts)


def rectangles(
    wanted: NDArray[np.bool_], least_fill: float, by_probe: bool
) -> Iterator[tuple[Places, Places]]:
    """The probes and references of calls that cover the `wanted` cells of a tile, and not many others.

    Cells that fill less than `least_fill` of their rectangle are taken a probe at a time, or a reference at a
    time. A fuller rectangle is halved if that spares enough pairs, as it does for a triangle.
    """
    probes, references = np.flatnonzero(wanted.any(axis=1)), np.flatnonzero(wanted.any(axis=0))
    area = probes.size * references.size
    if not area:
        return
    if np.count_nonzero(wanted) < least_fill * area:
        if by_probe:
            for probe in probes:
                yield np.array([probe]), np.flatnonzero(wanted[probe])
        else:
            for reference in references:
                yield np.flatnonzero(wanted[:, reference]), np.array([reference])
        return

    middle = probes[probes.size // 2]
    upper, lower = wanted[:middle], wanted[middle:]
    pairs_spared = area - _area(upper) - _area(lower)
    if pairs_spared < _PAIRS_WORTH_A_CALL * references.size:
        yield probes, references
        return
    yield from rectangles(upper, least_fill, by_probe)
    for own_probes, own_references in rectangles(lower, least_fill, by_probe):
        yield own_probes + middle, own_references


def _area(wanted: NDArray[np.bool_]) -> int:
    """The number of pairs in one call that covers these cells."""
    return int(np.count_nonzero(wanted.any(axis=0)) * np.count_nonzero(wanted.any(axis=1)))
