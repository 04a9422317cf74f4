"""A probe's field at one turn and scale, laid out so that any reference can be shifted over it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.ridge.fields.field import ZERO
from candy_bio.imaging.ridge.fields.lines import Planes
from candy_bio.imaging.ridge.stretch.blocks import packed


class Turned(NamedTuple):
    """A probe's field at one turn. The planes have the field's size plus an empty margin all round."""

    cells: NDArray[np.int32]
    """As `correlate_blocks` takes them."""
    energy: Planes
    mask: Planes
    filled: NDArray[np.intp]
    """The top, bottom, left and right of what is not empty."""
    places: NDArray[np.uint32]
    """(2, columns): where a row lies in the field, in sixteenths of a cell."""
    words: NDArray[np.uint64]
    """That row's values, with 16 bits a channel."""

    @classmethod
    def allocate(cls, rows: int, columns: int) -> "Turned":
        """Empty planes of this size, for `turn_field` to fill."""
        cells, energy, mask = (np.zeros((rows, columns), kind) for kind in ("i4", "f4", "f4"))
        return cls(
            cells, energy, mask, np.zeros(4, np.intp), np.empty((2, columns), "u4"), np.empty(columns, "u8")
        )


@kernel
def turn_field(
    words: NDArray[np.uint64], box: NDArray[np.intp], width: int, turn: complex, out: Turned
) -> float:
    """Fill `out` with the values at `turn * (x + iy)` from the middle, and give the area of its mask.

    `words` are the field's cells with 16 bits a channel, so that one product scales all four. `box` is the
    top, bottom, left and right of its mask.
    """
    cells, energy, mask, filled, places, row_words = out
    # Clear what the last turn left.
    for y in range(filled[0], filled[1]):
        for x in range(np.uint64(filled[2]), np.uint64(filled[3])):
            cells[y, x], energy[y, x], mask[y, x] = 0, 0, 0

    # Find the box that the turned mask will fill.
    height, (rows, columns) = len(words) // width, cells.shape
    real, imag, size = turn.real, turn.imag, turn.real * turn.real + turn.imag * turn.imag
    u, v = (box[2] + box[3]) / 2 - width // 2, (box[0] + box[1]) / 2 - height // 2
    across, down = (box[3] - box[2]) / 2 + 1, (box[1] - box[0]) / 2 + 1
    centre_x, centre_y = (real * u + imag * v) / size + columns // 2, (real * v - imag * u) / size + rows // 2
    reach_x = (abs(real) * across + abs(imag) * down) / size
    reach_y = (abs(imag) * across + abs(real) * down) / size
    filled[0], filled[1] = max(int(centre_y - reach_y), 0), min(int(centre_y + reach_y) + 1, rows)
    filled[2], filled[3] = max(int(centre_x - reach_x), 0), min(int(centre_x + reach_x) + 1, columns)

    cos = np.float32((real * real - imag * imag) / (256 * size))  # of twice the angle, as directions are
    sin = np.float32(2 * real * imag / (256 * size))
    du, dv, left, count = np.float32(16 * real), np.float32(16 * imag), filled[2], filled[3] - filled[2]
    one, full, below, area = np.uint64(1), np.uint64(16), np.uint64(width), np.float32(0)
    last_u, last_v = np.int32(16 * width - 17), np.int32(16 * height - 17)
    for y in range(filled[0], filled[1]):
        # A field's rim is empty, so clamping to it reads nothing.
        u0 = np.float32(16 * (real * (left - columns // 2) - imag * (y - rows // 2) + width // 2) + 0.5)
        v0 = np.float32(16 * (imag * (left - columns // 2) + real * (y - rows // 2) + height // 2) + 0.5)
        for x in range(count):
            places[0, x] = min(max(np.int32(u0 + du * np.float32(x)), np.int32(0)), last_u)
            places[1, x] = min(max(np.int32(v0 + dv * np.float32(x)), np.int32(0)), last_v)
        # Interpolate all four channels at once.
        for x in range(count):
            i, j = np.uint64(places[0, x]), np.uint64(places[1, x])
            at, right, lower = j // full * below + i // full, i % full, j % full
            # A difference may borrow from the next channel, but the sum then pays that back.
            first = full * words[at] + right * (words[at + one] - words[at])
            second = full * words[at + below] + right * (words[at + below + one] - words[at + below])
            row_words[x] = full * first + lower * (second - first)
        # Unpack them, and rotate the directions with the field.
        for x in range(count):
            word, to = row_words[x], np.uint64(left + x)
            a = np.float32(np.int32(np.uint16(word >> np.uint64(16)))) - np.float32(256 * ZERO)
            b = np.float32(np.int32(np.uint16(word >> np.uint64(32)))) - np.float32(256 * ZERO)
            even, odd = np.rint(cos * a + sin * b), np.rint(cos * b - sin * a)
            inside = np.float32(np.int32(word >> np.uint64(48))) * np.float32(1 / (256 * 255))
            cells[y, to], energy[y, to] = packed(np.int32(even), np.int32(odd)), even * even + odd * odd
            mask[y, to] = inside
            area += inside
    return float(area)
