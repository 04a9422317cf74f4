"""Score pairs of fields that are roughly aligned, letting the skin stretch a little.

A probe is turned once for all references that need it.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.fields.field import ZERO, Field, mask_box
from candy_bio.imaging.ridge.search.pose import Complexes, Places, Poses
from candy_bio.imaging.ridge.search.spectra import lattice_for
from candy_bio.imaging.ridge.stretch.blocks import (
    BLOCK,
    BORDER,
    ROWS,
    Sampled,
    block_sums,
    correlate_blocks,
    correlate_blocks_in_numpy,
    sampled,
    sampled_in_numpy,
)
from candy_bio.imaging.ridge.stretch.moves import MIDDLE, Blocks, choose_shifts, moved_sum, moved_sum_in_numpy
from candy_bio.imaging.ridge.stretch.turning import Turned, turn_field
from candy_bio.imaging.vectors import LANES, floats, lane_sum, load, store, where

_STACKED_BYTES = 2**25
"""References are sampled in batches of about this size."""
_ODD = np.arange(LANES, dtype=np.float32) % 2

Fields = Callable[[int], Field]
"""Gives the field of the reference, or of the probe, that has this number."""


def correlations(references: Fields, probes: Fields, poses: Poses) -> NDArray[np.float64]:
    """The correlation of each pose's pair of fields, after the skin has been allowed to stretch."""
    found = np.empty(len(poses.turns))
    if found.size:
        at_once = max(_STACKED_BYTES // references(poses.references[0]).nbytes, 1)
        batches = np.unique(poses.references, return_inverse=True)[1] // at_once
        order = np.lexsort((poses.turns.real, poses.turns.imag, poses.probes, batches))
        for run in _runs(batches[order]):
            found[order[run]], _ = _correlate(references, probes, poses.at(order[run]))
    return found


def alignment(reference: Field, probe: Field, turn: complex, shift: complex) -> NDArray[np.float64]:
    """The 3x3 matrix from (x, y, 1) of the reference to the probe: a pose, and its stretch's affine part."""
    first = np.zeros(1, np.intp)
    _, scratch = _correlate(
        lambda _: reference, lambda _: probe, Poses(first, first, np.array([turn]), np.array([shift]))
    )

    # How far each block moved from the pose, in cells.
    down, across = len(scratch.surfaces), scratch.surfaces.shape[2] // BLOCK
    grid = scratch.moves[:3, : down * across].reshape(3, down, across)[:, 1:, BORDER:]
    x, y, weights = grid.reshape(3, -1).astype(float)
    middles = np.floor([shift.real + 1, shift.imag + 0.5])  # of the windows, in whole cells
    moves = np.c_[x, y] / (weights[:, None] + 1e-30) - MIDDLE + middles - (shift.real, shift.imag)

    # The affine map that fits those moves best, with a pull towards no stretch.
    places = _block_centres(reference, *grid.shape[1:])
    weighted = places.T * weights
    stretch = np.eye(3)
    stretch[:2] += np.linalg.solve(weighted @ places + np.diag([1e3, 1e3, 1]), weighted @ moves).T

    middle = complex(reference.shape[1] // 2, reference.shape[0] // 2)
    columns = np.array([turn, 1j * turn, turn * (shift - middle) + middle])
    return np.array([columns.real, columns.imag, [0, 0, 1]]) @ stretch


def _block_centres(field: Field, down: int, across: int) -> NDArray[np.float64]:
    """(blocks, 3): the x and y of each block's centre of energy, and 1."""
    top, energy = mask_box(field)[0], np.zeros((down * BLOCK, across * BLOCK))
    energy[: len(field) - top, : field.shape[1]] = np.square(field[top:, :, 1:3] - float(ZERO)).sum(axis=2)
    y, x = np.indices(energy.shape)
    sums = (np.array([x, y + top, np.ones_like(x)]) * (energy + 1e-9)).reshape(3, down, BLOCK, across, BLOCK)
    sums = sums.sum(axis=(2, 4)).reshape(3, -1)
    return (sums / sums[2]).T


def _correlate(references: Fields, probes: Fields, poses: Poses) -> tuple[NDArray[np.float64], Blocks]:
    """`correlations` for poses that are sorted by probe and turn. Also returns the last pair's `Blocks`."""
    used, rows = np.unique(poses.references, return_inverse=True)
    fields = [references(place) for place in used.tolist()]
    stack = sampled(fields)
    height, width, _ = fields[0].shape
    # No shift is over half a period, and a run of blocks reaches a little beyond the field.
    down, across = (int(period / 2) + 4 * BLOCK for period in lattice_for((height, width)).period)
    turned = Turned.allocate(height + 2 * down, width + 2 * across)
    scratch = Blocks.allocate(stack)
    corners = poses.shifts + complex(across, down)
    found = np.empty(len(rows))
    for own in _runs(poses.probes):
        probe = probes(poses.probes[own.start])
        words = probe.astype(np.uint16).view(np.uint64).ravel()
        box = np.array(mask_box(probe))
        for run in _runs(poses.turns[own], own.start):
            area = turn_field(words, box, width, poses.turns[run.start], turned)
            correlate_stretched(stack, rows[run], corners[run], turned, area, scratch, found[run])
    return found, scratch


def _runs(values: NDArray[Any], start: int = 0) -> list[slice]:
    """A slice for each run of equal values, with its places counted from `start`."""
    ends = [start, *(np.flatnonzero(values[1:] != values[:-1]) + start + 1).tolist(), start + len(values)]
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def correlate_stretched_in_numpy(reference: Field, corner: complex, probe: Turned) -> float:
    """What `correlate_stretched` computes for one reference."""
    top, directions, mask = sampled_in_numpy(reference)
    energy = np.sum(directions**2, axis=2)
    height, width = mask.shape
    x, y = corner.real, corner.imag + top

    # The two energies are taken where the masks overlap, at the nearest whole shift.
    row, column = int(y + 0.5), int(x + 0.5)
    under = np.s_[row : row + height, column : column + width]
    inside = mask / 255
    own_energy = np.sum(energy * probe.mask[under])
    probe_energy = np.sum(inside * probe.energy[under])
    overlap = np.sum(inside * probe.mask[under])
    shared = overlap / math.sqrt(inside.sum() * probe.mask.sum() / 2)  # half of the cells are sampled

    window_top, window_left = row - MIDDLE, int(x) + 1 - MIDDLE
    probe_directions = probe.cells[..., None].view(np.int16)
    surfaces = correlate_blocks_in_numpy(directions, probe_directions[window_top:, window_left:])
    moved = moved_sum_in_numpy(surfaces, block_sums(energy), x - window_left, y - window_top)
    return moved * math.sqrt(shared / (own_energy * probe_energy))


@kernel
def correlate_stretched(
    references: Sampled, rows: Places, corners: Complexes,
    probe: Turned, probe_area: float, scratch: Blocks, found: NDArray[np.float64],
) -> None:  # fmt: skip
    """Fill `found` with the correlation of one turned probe with each reference in `rows`.

    A reference's first cell lies at its entry of `corners` in the probe's planes. The normalised correlation
    is multiplied by the root of the share of the masks that overlaps, because a small overlap agrees more
    easily by chance.
    """
    spans, cells, energies, masks, block_energies = references
    surfaces, width, odd = scratch.surfaces, masks.shape[2] - LANES, load(_ODD, 0) > 0
    for pair in range(len(found)):
        reference = rows[pair]
        top, height = spans[reference, 0], spans[reference, 1] - spans[reference, 0]
        x, y, down = corners[pair].real, corners[pair].imag + top, (height + BLOCK - 1) // BLOCK

        # The energies and the areas where the masks overlap, at the nearest whole shift.
        left, row = int(x + 0.5), int(y + 0.5)
        own = other = area = overlap = floats(0)
        for i in range((height + 1) // 2):
            for j in range(0, width, LANES):
                upper, lower = (row + 2 * i, left + j), (row + 2 * i + 1, left + j)
                under = where(odd, load(probe.mask, lower), load(probe.mask, upper))
                inside = load(masks, (reference, i, j))
                own += load(energies, (reference, i, j)) * under
                other += inside * where(odd, load(probe.energy, lower), load(probe.energy, upper))
                area += inside
                overlap += inside * under
        both = lane_sum(own) * lane_sum(other)
        shared = lane_sum(overlap) * np.sqrt(2 / (255 * lane_sum(area) * probe_area))

        # Each block's correlation over a window of shifts, and their sum once the blocks have moved.
        left, energy = int(x) + 1, block_energies[reference]  # a window has one more column on its left
        for i in range(down + 1):
            for j in range(0, width, LANES):
                if energy[i + 1, j // BLOCK + BORDER] + energy[i + 1, j // BLOCK + 2 * BORDER - 1]:
                    block, start = (i * BLOCK // 2, j), (row + i * BLOCK - MIDDLE, left + j - MIDDLE)
                    correlate_blocks(
                        cells[reference], block, probe.cells, start, surfaces[i + 1], (0, j + LANES)
                    )
                else:
                    for k in range(ROWS):
                        store(surfaces, (i + 1, k, j + LANES), floats(0))
        choose_shifts(down, energy, x - left + MIDDLE, y - row + MIDDLE, scratch)
        found[pair] = moved_sum(down, energy, scratch) * np.sqrt(255 * shared / both) if both else 0
