"""Cutting trials into tiles, and dealing the tiles into tasks.

A tile is a rectangle of probes by references, which is scored and cached as one. Its shape follows from the
trials and the matcher alone, so that scores do not depend on the workers. A task is a rectangle of tiles
that reads its templates once.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.metrics.table.pairs import Pairs, Places, counted_from

_TEMPLATE_BYTES = 200_000_000  # that a task may hold
_LONGEST_SIDE = 2048  # of a task, in templates
_PAIRS_WORTH_A_CALL = 8  # for each reference, which another call prepares again


class Tile(NamedTuple):
    """Spans, as in `Pairs`, with the number of each one's first trial."""

    probes: Places
    starts: Places
    sizes: Places
    firsts: Places

    def take(self, spans: Places | slice) -> "Tile":
        return Tile(*(values[spans] for values in self))

    def trials(self) -> tuple[Places, Places]:
        """The probe and the reference of each trial."""
        return np.repeat(self.probes, self.sizes), counted_from(self.starts, self.sizes)


class Shape(NamedTuple):
    probes: int
    references: int


def shapes(pairs: Pairs, fast: bool, template_bytes: int, parts: int, workers: int) -> tuple[Shape, Shape]:
    """The shape of a tile, and that of a task in tiles."""
    trials, (probes, references) = len(pairs), pairs.shape
    side = int(np.clip(_TEMPLATE_BYTES // (2 * max(template_bytes, 1)), 8, _LONGEST_SIDE))
    scattered = trials < 8 * pairs.probes.size
    fill = trials / (probes * references) if scattered else 1
    if fast:
        # Each call prepares its references again, which costs more for large templates.
        wide, tall = int(np.clip(template_bytes // parts // 200, 256, 512)), 1024
        per_task = trials / (1 if workers == 1 else 4 * workers)
    else:
        # At a millisecond a pair, a kill loses 8 s or a thousandth of the work.
        area = np.clip(trials / 8, 384, max(8192, trials / 1024)) / fill
        wide = min(probes, side, int(area if fill < 0.4 else math.sqrt(2 * area)))
        tall = math.ceil(area / wide)
        per_task = min(trials / max(16, 4 * workers), max(32_768, trials / 128))
    tile = Shape(_even(probes, min(wide, side)), _even(references, min(tall, side)))

    def tiles_in(length: float, size: int, whole: int) -> int:
        return max(1, min(math.ceil(min(length, whole) / size), side // size))

    down = tiles_in(math.sqrt(per_task / fill), tile.references, references)
    return tile, Shape(tiles_in(per_task / fill / (down * tile.references), tile.probes, probes), down)


def _even(length: int, most: int) -> int:
    """The size of the fewest equal pieces that are at most this long."""
    return math.ceil(length / math.ceil(length / most))


def tasks_of(pairs: Pairs, tile: Shape, task: Shape) -> list[list[Tile]]:
    """Every trial, in one tile of one task."""
    ends = pairs.starts + np.diff(pairs.bounds)
    first, last = pairs.starts // tile.references, (ends - 1) // tile.references
    span, down = np.repeat(np.arange(first.size), last - first + 1), counted_from(first, last - first + 1)
    starts = np.maximum(pairs.starts[span], down * tile.references)
    sizes = np.minimum(ends[span], (down + 1) * tile.references) - starts
    pieces = Tile(pairs.probes[span], starts, sizes, pairs.bounds[span] + starts - pairs.starts[span])
    across = pieces.probes // tile.probes
    order = np.lexsort((down, across))
    tasks: dict[tuple[int, int], list[Tile]] = {}
    for own in np.split(order, np.flatnonzero(np.diff(across[order]) | np.diff(down[order])) + 1):
        place = across[own[0]] // task.probes, down[own[0]] // task.references
        tasks.setdefault(place, []).append(pieces.take(own))
    return list(tasks.values())


def rectangles(
    wanted: NDArray[np.bool_], least_fill: float, by_probe: bool
) -> Iterator[tuple[Places, Places]]:
    """Probes and references for calls that cover the `wanted` cells of a tile, and not many others.

    Cells that fill less than `least_fill` of the tile are taken a probe at a time, or a reference at a time.
    """
    probes, references = np.flatnonzero(wanted.any(axis=1)), np.flatnonzero(wanted.any(axis=0))
    if not (area := probes.size * references.size):
        return
    if np.count_nonzero(wanted) < least_fill * area:
        if by_probe:
            yield from ((probe, np.flatnonzero(wanted[probe])) for probe in probes[:, None])
        else:
            yield from (
                (np.flatnonzero(wanted[:, reference]), reference) for reference in references[:, None]
            )
        return
    middle = probes[probes.size // 2]
    halves = {0: wanted[:middle], middle: wanted[middle:]}
    halved = sum(
        np.count_nonzero(half.any(axis=0)) * np.count_nonzero(half.any(axis=1)) for half in halves.values()
    )
    if area - halved < _PAIRS_WORTH_A_CALL * references.size:
        yield probes, references
        return
    for first, half in halves.items():
        yield from ((own + first, its) for own, its in rectangles(half, least_fill, by_probe))
