"""Take many pairs of fields through the stretch, turning each probe once for all the references that need it."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.blocks import BLOCK
from candy_bio.imaging.ridge.field import ZERO, Field
from candy_bio.imaging.ridge.pose import Complexes, Places, Poses
from candy_bio.imaging.ridge.spectra import grid_for
from candy_bio.imaging.ridge.stretch import MIDDLE, Blocks, stretched_correlation
from candy_bio.imaging.ridge.turning import Turned, turn_field

_STACKED_BYTES = 2**25

Fields = Callable[[int], Field]
"""The field at a place."""


def correlations(references: Fields, probes: Fields, poses: Poses) -> NDArray[np.float64]:
    """Each pose's correlation, after the stretch."""
    found = np.empty(len(poses.turns))
    if found.size:
        at_once = max(_STACKED_BYTES // references(poses.references[0]).nbytes, 1)
        ranks = [np.unique(side, return_inverse=True)[1] // at_once for side in poses[:2]]
        batches = ranks[0] * (ranks[1].max() + 1) + ranks[1]
        order = np.lexsort((poses.turns.real, poses.turns.imag, poses.probes, batches))
        for places in np.split(order, np.flatnonzero(np.diff(batches[order])) + 1):
            found[places], _ = _correlate(references, probes, poses.at(places))
    return found


def alignment(reference: Field, probe: Field, turn: complex, shift: complex) -> NDArray[np.float64]:
    """The 3x3 matrix that takes (x, y, 1) of the reference to the probe: a pose, and the affine part of its stretch."""
    first = np.zeros(1, np.intp)
    _, room = _correlate(
        lambda _: reference, lambda _: probe, Poses(first, first, np.array([turn]), np.array([shift]))
    )
    x, y, weights = room.moves[:, 1:, 1:].reshape(3, -1).astype(float)
    moves = (
        np.c_[x + np.floor(shift.real) + 1, y + np.floor(shift.imag + 0.5)]
        - MIDDLE
        - (shift.real, shift.imag)
    )
    places = _block_centres(reference, room.moves.shape[1] - 1, room.moves.shape[2] - 1)
    weighted = places.T * weights
    stretch = np.eye(3)
    stretch[:2] += np.linalg.solve(weighted @ places + np.diag([1e3, 1e3, 1]), weighted @ moves).T
    middle = complex(reference.shape[1] // 2, reference.shape[0] // 2)
    columns = np.array([turn, 1j * turn, turn * (shift - middle) + middle])
    return np.array([columns.real, columns.imag, [0, 0, 1]]) @ stretch


def _block_centres(field: Field, down: int, across: int) -> NDArray[np.float64]:
    """(blocks, 3): x and y of each one's centre of energy, and 1."""
    top, energy = _box(field)[0], np.zeros((down * BLOCK, across * BLOCK))
    energy[: len(field) - top, : field.shape[1]] = np.square(field[top:, :, 1:3] - float(ZERO)).sum(axis=2)
    y, x = np.indices(energy.shape)
    sums = (np.array([x, y + top, np.ones_like(x)]) * (energy + 1e-9)).reshape(3, down, BLOCK, across, BLOCK)
    sums = sums.sum(axis=(2, 4)).reshape(3, -1)
    return (sums / sums[2]).T


def _box(field: Field) -> tuple[int, int, int, int]:
    left, top, width, height = cv2.boundingRect(cv2.extractChannel(field, 3))
    return top, top + height, left, left + width


def _correlate(references: Fields, probes: Fields, poses: Poses) -> tuple[NDArray[np.float64], Blocks]:
    """With the room in which the last pair was stretched."""
    sides = []
    for fields, places in (references, poses.references), (probes, poses.probes):
        used, places = np.unique(places, return_inverse=True)
        stack = [fields(place) for place in used.tolist()]
        sides.append(
            (np.array(stack).view(np.uint32)[..., 0], np.array([_box(field) for field in stack]), places)
        )
    _, height, width = sides[0][0].shape
    # No shift is over half a period, and a run of blocks reaches a little beyond the field.
    down, across = (int(period / 2) + 4 * BLOCK for period in grid_for((height, width)).period)
    turned, room = Turned.room_for(height + 2 * down, width + 2 * across), Blocks.room_for(height, width)
    found = np.empty(len(poses.turns))
    _each_pair(*sides[0], *sides[1], poses.turns, poses.shifts + complex(across, down), turned, room, found)
    return found, room


@kernel
def _each_pair(
    references: NDArray[np.uint32], reference_boxes: Places, rows: Places,
    probes: NDArray[np.uint32], probe_boxes: Places, columns: Places,
    turns: Complexes, corners: Complexes, turned: Turned, room: Blocks, found: NDArray[np.float64],
) -> None:  # fmt: skip
    words, area = np.empty(probes[0].size, np.uint64), 0.0
    for pair in range(len(found)):
        row, column, corner = rows[pair], columns[pair], corners[pair]
        is_new = pair == 0 or column != columns[pair - 1]
        if is_new:
            narrow, wide = probes[column].ravel().view(np.uint8), words.view(np.uint16)
            for i in range(len(wide)):
                wide[i] = narrow[i]
        if is_new or turns[pair] != turns[pair - 1]:
            area = turn_field(words, probe_boxes[column], probes.shape[2], turns[pair], turned)
        found[pair] = stretched_correlation(
            references[row], reference_boxes[row], turned, area, corner.real, corner.imag, room
        )
