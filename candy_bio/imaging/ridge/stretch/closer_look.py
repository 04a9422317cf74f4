"""Take many pairs of fields through the stretch. A probe is turned once for all references that need it."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.ridge.fields.field import ZERO, Field, mask_box
from candy_bio.imaging.ridge.search.pose import Poses
from candy_bio.imaging.ridge.search.spectra import lattice_for
from candy_bio.imaging.ridge.stretch.blocks import BLOCK
from candy_bio.imaging.ridge.stretch.correlation import correlate_stretched
from candy_bio.imaging.ridge.stretch.moves import MIDDLE, Blocks
from candy_bio.imaging.ridge.stretch.sampling import BORDER, sampled
from candy_bio.imaging.ridge.stretch.turning import Turned, turn_field

_STACKED_BYTES = 2**25

Fields = Callable[[int], Field]
"""The field at a place."""


def correlations(references: Fields, probes: Fields, poses: Poses) -> NDArray[np.float64]:
    """Each pose's correlation, after the stretch."""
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
    _, room = _correlate(
        lambda _: reference, lambda _: probe, Poses(first, first, np.array([turn]), np.array([shift]))
    )
    down, across = len(room.surfaces), room.surfaces.shape[2] // BLOCK
    grid = room.moves[:3, : down * across].reshape(3, down, across)[:, 1:, BORDER:]
    x, y, weights = grid.reshape(3, -1).astype(float)
    middles = np.floor([shift.real + 1, shift.imag + 0.5])  # of the windows, in whole cells
    moves = np.c_[x, y] / (weights[:, None] + 1e-30) - MIDDLE + middles - (shift.real, shift.imag)
    places = _block_centres(reference, *grid.shape[1:])
    weighted = places.T * weights
    stretch = np.eye(3)
    stretch[:2] += np.linalg.solve(weighted @ places + np.diag([1e3, 1e3, 1]), weighted @ moves).T
    middle = complex(reference.shape[1] // 2, reference.shape[0] // 2)
    columns = np.array([turn, 1j * turn, turn * (shift - middle) + middle])
    return np.array([columns.real, columns.imag, [0, 0, 1]]) @ stretch


def _block_centres(field: Field, down: int, across: int) -> NDArray[np.float64]:
    """(blocks, 3): x and y of each one's centre of energy, and 1."""
    top, energy = mask_box(field)[0], np.zeros((down * BLOCK, across * BLOCK))
    energy[: len(field) - top, : field.shape[1]] = np.square(field[top:, :, 1:3] - float(ZERO)).sum(axis=2)
    y, x = np.indices(energy.shape)
    sums = (np.array([x, y + top, np.ones_like(x)]) * (energy + 1e-9)).reshape(3, down, BLOCK, across, BLOCK)
    sums = sums.sum(axis=(2, 4)).reshape(3, -1)
    return (sums / sums[2]).T


def _correlate(references: Fields, probes: Fields, poses: Poses) -> tuple[NDArray[np.float64], Blocks]:
    """With the room in which the last pair was stretched."""
    used, rows = np.unique(poses.references, return_inverse=True)
    fields = [references(place) for place in used.tolist()]
    stack, (height, width, _) = sampled(fields), fields[0].shape
    # No shift is over half a period, and a run of blocks reaches a little beyond the field.
    down, across = (int(period / 2) + 4 * BLOCK for period in lattice_for((height, width)).period)
    turned, room = Turned.room_for(height + 2 * down, width + 2 * across), Blocks.room_for(stack)
    found, corners = np.empty(len(rows)), poses.shifts + complex(across, down)
    for own in _runs(poses.probes):
        probe = probes(poses.probes[own.start])
        words, box = probe.astype(np.uint16).view(np.uint64).ravel(), np.array(mask_box(probe))
        for run in _runs(poses.turns[own], own.start):
            area = turn_field(words, box, width, poses.turns[run.start], turned)
            correlate_stretched(stack, rows[run], corners[run], turned, area, room, found[run])
    return found, room


def _runs(values: NDArray[Any], start: int = 0) -> list[slice]:
    """Where equal values follow each other, counted from `start`."""
    ends = [start, *(np.flatnonzero(values[1:] != values[:-1]) + start + 1).tolist(), start + len(values)]
    return list(itertools.starmap(slice, itertools.pairwise(ends)))
