"""Correlate each block of one fine field with another field, over a small window of shifts."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.field import ZERO, Field
from candy_bio.imaging.ridge.lines import Planes
from candy_bio.imaging.ridge.window_sums import COLUMNS, ROWS

BLOCK = 8
"""Side of a block, in cells."""
_FAINT = 7
"""A reference's values up to this are left out: they cost half of the time and hardly change a score."""


class Blocks(NamedTuple):
    """A reference as a list of its larger values, block after block and row by row."""

    offsets: NDArray[np.int32]
    """Of each value in the flattened planes of a `Resampled`, for the window's first shift."""
    weights: NDArray[np.float32]
    starts: NDArray[np.int64]
    """Where each block's values begin, and where the last ends."""
    sums: NDArray[np.float32]
    """(rows, columns, 3): each block's sum of squares, and x and y of its centre."""
    planes: Planes
    """(2, H, W): each cell's sum of squares, and its mask."""

    @classmethod
    def room_for(cls, height: int, width: int) -> "Blocks":
        down, across, values = -(-height // BLOCK), -(-width // BLOCK), 3 * height * width + 1
        return cls(
            np.empty(values, np.int32),
            np.empty(values, np.float32),
            np.zeros(down * across + 1, np.int64),
            np.empty((down, across, 3), np.float32),
            np.empty((2, height, width), np.float32),
        )


class Resampled(NamedTuple):
    """A probe at one pose."""

    planes: Planes
    """Its four channels, with an empty border that lets them shift over the window."""
    cells: NDArray[np.uint64]
    """Each cell of the field as a word with 16 bits a channel, so that one product scales all four."""
    cell_channels: NDArray[np.uint16]
    words: NDArray[np.uint64]
    """Likewise for a row of the result."""
    word_channels: NDArray[np.uint16]
    places: NDArray[np.uint32]
    """(2, W): where that row lies in the field, in sixteenths of a cell."""

    @classmethod
    def room_for(cls, height: int, width: int) -> "Resampled":
        cells, words = np.empty(height * width, np.uint64), np.empty(width, np.uint64)
        planes, places = (
            np.zeros((4, height + ROWS, width + COLUMNS), np.float32),
            np.empty((2, width), np.uint32),
        )
        return cls(planes, cells, cells.view(np.uint16), words, words.view(np.uint16), places)


@kernel
def split(field: Field, blocks: Blocks) -> None:
    offsets, weights, starts, sums, planes = blocks
    height, width, _ = field.shape
    count, across = 0, sums.shape[1]
    for block in range(len(starts) - 1):
        row, column = block // across, block % across
        total = sum_x = sum_y = 0
        for y in range(row * BLOCK, min(row * BLOCK + BLOCK, height)):
            for x in range(column * BLOCK, min(column * BLOCK + BLOCK, width)):
                squares = 0
                for channel in range(3 if field[y, x, 3] else 0):
                    value: Any = np.int64(field[y, x, channel]) - ZERO
                    offsets[np.uint64(count)] = (channel * (height + ROWS) + y) * (width + COLUMNS) + x
                    weights[np.uint64(count)] = value
                    kept = int(value * value > _FAINT * _FAINT)
                    count, squares = count + kept, squares + kept * value * value
                planes[0, y, x], planes[1, y, x] = squares, field[y, x, 3] * np.float32(1 / 255)
                total, sum_x, sum_y = total + squares, sum_x + squares * x, sum_y + squares * y
        starts[block + 1], sums[row, column, 0] = count, total
        sums[row, column, 1], sums[row, column, 2] = sum_x / max(total, 1), sum_y / max(total, 1)


@kernel
def resample(field: NDArray[np.uint8], pose: NDArray[np.float64], out: Resampled) -> None:
    """Take a flattened field's values at `pose @ (x, y, 1)`, with their directions turned too."""
    planes, cells, cell_channels, words, channels, places = out
    height, width = planes.shape[1] - ROWS, planes.shape[2] - COLUMNS
    for i in range(len(field)):
        cell_channels[i] = field[i]
    along, aside = pose[0, 0] + pose[1, 1], pose[1, 0] - pose[0, 1]
    size = 256 * (along * along + aside * aside)
    cos, sin = np.float32((along * along - aside * aside) / size), np.float32(2 * along * aside / size)
    one, full, below = np.uint64(1), np.uint64(16), np.uint64(width)
    du, dv = np.float32(16 * pose[0, 0]), np.float32(16 * pose[1, 0])
    for y in range(height):
        # A field's rim is empty, so clamping to it reads nothing.
        u0 = np.float32(16 * (pose[0, 1] * y + pose[0, 2]) + 0.5)
        v0 = np.float32(16 * (pose[1, 1] * y + pose[1, 2]) + 0.5)
        for x in range(width):
            places[0, x] = min(max(np.int32(u0 + du * np.float32(x)), np.int32(0)), np.int32(16 * width - 17))
            places[1, x] = min(
                max(np.int32(v0 + dv * np.float32(x)), np.int32(0)), np.int32(16 * height - 17)
            )
        for x in range(width):
            u, v = np.uint64(places[0, x]), np.uint64(places[1, x])
            at, right, down = v // full * below + u // full, u % full, v % full
            upper = (full - right) * cells[at] + right * cells[at + one]
            lower = (full - right) * cells[at + below] + right * cells[at + below + one]
            words[x] = (full - down) * upper + down * lower
        for x in range(width):
            row, column = y + ROWS // 2, x + COLUMNS // 2
            a = np.float32(channels[4 * x + 1]) - np.float32(256 * ZERO)
            b = np.float32(channels[4 * x + 2]) - np.float32(256 * ZERO)
            planes[0, row, column] = np.float32(channels[4 * x]) * np.float32(1 / 256) - np.float32(ZERO)
            planes[1, row, column], planes[2, row, column] = cos * a + sin * b, cos * b - sin * a
            planes[3, row, column] = np.float32(channels[4 * x + 3]) * np.float32(1 / (256 * 255))
