"""Correlate each block of one ridge field with another field, over a window of shifts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.field import ZERO, Field, Planes

BLOCK = 8
"""Side of a block, in cells of its field."""
_FAINT = 7
"""A reference's values up to this are left out: they cost half of the time and hardly change a score."""


class Blocks(NamedTuple):
    """A reference as a list of its larger values, block after block and row by row."""

    offsets: NDArray[np.int32]
    """Of each value in the flattened planes that `resample` fills, for the window's first shift."""
    weights: NDArray[np.float32]
    starts: NDArray[np.int64]
    """Where each block's values begin, and where the last ends."""
    energy: NDArray[np.float32]
    """(rows, columns): each block's sum of squares."""
    centres: NDArray[np.float32]
    """(blocks, 2): x and y of each block's centre of energy."""
    planes: Planes
    """(2, H, W): each cell's sum of squares, and its mask."""


def blank_planes(shape: tuple[int, ...], window: tuple[int, int]) -> Planes:
    """Room for a field's four channels, with a border that lets it shift over `window` (rows, columns)."""
    return np.zeros((4, shape[0] + window[0], shape[1] + window[1]), np.float32)


def split(field: Field, window: tuple[int, int]) -> Blocks:
    return Blocks(*_split(np.array(field), *window))  # a read-only field would be compiled for separately


@kernel
def _split(field: Field, rows: int, columns: int) -> tuple[Any, ...]:
    height, width, _ = field.shape
    down, across = -(-height // BLOCK), -(-width // BLOCK)
    offsets, weights = np.empty(field.size, np.int32), np.empty(field.size, np.float32)
    starts = np.zeros(down * across + 1, np.int64)
    energy, centres = np.zeros((down, across), np.float32), np.zeros((down * across, 2), np.float32)
    planes = np.zeros((2, height, width), np.float32)
    count = 0
    for block in range(down * across):
        top, left = block // across * BLOCK, block % across * BLOCK
        total = sum_x = sum_y = 0.0
        for y in range(top, min(top + BLOCK, height)):
            for x in range(left, min(left + BLOCK, width)):
                squares = 0.0
                for channel in range(3):
                    value = int(field[y, x, channel]) - ZERO
                    offsets[count] = (channel * (height + rows) + y) * (width + columns) + x
                    weights[count] = value
                    kept = abs(value) > _FAINT
                    count += int(kept)
                    squares += kept * value * value
                planes[0, y, x], planes[1, y, x] = squares, field[y, x, 3] / 255
                total, sum_x, sum_y = total + squares, sum_x + squares * x, sum_y + squares * y
        starts[block + 1], energy[block // across, block % across] = count, total
        centres[block, 0], centres[block, 1] = sum_x / max(total, 1), sum_y / max(total, 1)
    return offsets, weights, starts, energy, centres, planes


def pack(fields: Sequence[Field]) -> NDArray[np.uint64]:
    """Each cell as one word with 16 bits a channel, so that one multiplication scales all four."""
    return np.array(fields, np.uint16).view(np.uint64)[..., 0]


@kernel
def resample(packed: NDArray[np.uint64], pose: NDArray[np.float64], out: Planes) -> None:
    """Fill the middle of `out` with a packed field's values at `pose @ (x, y, 1)`, directions turned too."""
    height, width = packed.shape
    top, left = (out.shape[1] - height) // 2, (out.shape[2] - width) // 2
    turn = 2 * np.arctan2(pose[1, 0] - pose[0, 1], pose[0, 0] + pose[1, 1])
    cos, sin = np.float32(np.cos(turn) / 256), np.float32(np.sin(turn) / 256)
    cells, words = packed.ravel(), np.empty(width, np.uint64)
    us, vs = np.empty(width, np.uint32), np.empty(width, np.uint32)
    channels = words.view(np.uint16)
    one, full, below = np.uint64(1), np.uint64(16), np.uint64(width)
    du, dv = np.float32(16 * pose[0, 0]), np.float32(16 * pose[1, 0])
    for y in range(height):
        # Places are in sixteenths of a cell. A field's rim is empty, so clamping to it reads nothing.
        u0 = np.float32(16 * (pose[0, 1] * y + pose[0, 2]) + 0.5)
        v0 = np.float32(16 * (pose[1, 1] * y + pose[1, 2]) + 0.5)
        for x in range(width):
            us[x] = min(max(np.int32(u0 + du * np.float32(x)), np.int32(0)), np.int32(16 * width - 17))
            vs[x] = min(max(np.int32(v0 + dv * np.float32(x)), np.int32(0)), np.int32(16 * height - 17))
        for x in range(width):
            u, v = np.uint64(us[x]), np.uint64(vs[x])
            at, right, down = v // full * below + u // full, u % full, v % full
            upper = (full - right) * cells[at] + right * cells[at + one]
            lower = (full - right) * cells[at + below] + right * cells[at + below + one]
            words[x] = (full - down) * upper + down * lower
        strength, even = out[0, top + y, left:], out[1, top + y, left:]
        odd, mask = out[2, top + y, left:], out[3, top + y, left:]
        for x in range(width):
            a = np.float32(channels[4 * x + 1]) - np.float32(256 * ZERO)
            b = np.float32(channels[4 * x + 2]) - np.float32(256 * ZERO)
            strength[x] = np.float32(channels[4 * x]) * np.float32(1 / 256) - np.float32(ZERO)
            even[x], odd[x] = cos * a + sin * b, cos * b - sin * a
            mask[x] = np.float32(channels[4 * x + 3]) * np.float32(1 / (256 * 255))


@kernel
def vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through three values peaks, from the middle one and at most half a step away."""
    bend = 2 * peak - before - after
    return min(max((after - before) / (2 * bend), -0.5), 0.5) if bend > 0 else 0.0
