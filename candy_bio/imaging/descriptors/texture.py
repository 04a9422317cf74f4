"""Oriented gradients and local binary patterns of a grey picture, and the filters that come before them."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.imaging.jit import inner, kernel

ORIENTATIONS = 12
_SLANTS = np.round(-1 / np.tan(np.pi * np.arange(1, ORIENTATIONS) / ORIENTATIONS), 14)
"""-x / y of the gradients that lie between two bins. Comparing with these is quicker than an arctangent."""


def largest_square(mask: NDArray[np.bool_]) -> tuple[slice, slice]:
    """The rows and columns of the largest square, of odd side, that lies inside a mask."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_C, 3)[1:-1, 1:-1]
    reach = int(depth.max())
    rows, columns = np.nonzero(depth == reach)
    row, column = rows[len(rows) // 2], columns[len(rows) // 2]
    return slice(row - reach + 1, row + reach), slice(column - reach + 1, column + reach)


def equalise(image: NDArray[Any], clip_limit: float = 2.0, tiles: int = 8) -> NDArray[Any]:
    """Contrast-limited adaptive histogram equalisation (CLAHE), after stretching the values to 8 bits."""
    stretched = cv2.normalize(np.asarray(image, np.float32), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.createCLAHE(clip_limit, (tiles, tiles)).apply(stretched)


def laplacian_of_gaussian(image: NDArray[Any], sigma: float = 1.4, size: int = 5) -> NDArray[Any]:
    """Filter with a size x size kernel whose mean is removed, so that an even area gives 0."""
    offsets = np.arange(size) - (size - 1) / 2
    squared_radius = offsets[:, None] ** 2 + offsets**2
    gaussian = np.exp(-squared_radius / (2 * sigma**2))
    weights = gaussian / gaussian.sum() * (squared_radius - 2 * sigma**2) / sigma**4
    return cv2.filter2D(np.asarray(image, np.float32), -1, weights - weights.mean())


def oriented_gradients(
    image: NDArray[Any], cells: tuple[int, ...] = (4, 25, 50)
) -> list[NDArray[np.float32]]:
    """A HoG vector for each cell size: 12 orientations, blocks of 2 x 2 cells that overlap by half, L2-Hys.

    Each equals `skimage.feature.hog` with those settings; the gradients are computed once for all.
    """
    if not all(1 <= cell <= min(image.shape) // 2 for cell in cells):
        raise InputError(f"cells of {cells} pixels do not fit twice into a picture of {image.shape}")
    grey = np.asarray(image, np.float32)
    down, across = np.zeros_like(grey), np.zeros_like(grey)
    down[1:-1] = grey[2:] - grey[:-2]
    across[:, 1:-1] = grey[:, 2:] - grey[:, :-2]
    slant = np.divide(-across, down, out=np.full(grey.shape, -np.inf), where=down != 0, dtype=np.float64)
    # A gradient's bin is the number of boundaries between bins that its slant has passed.
    orientation = (slant >= _SLANTS[:, None, None]).view(np.uint8).sum(axis=0, dtype=np.uint8)
    magnitude = np.sqrt(down * down + across * across)
    vectors = []
    for cell in cells:
        rows, columns = grey.shape[0] // cell, grey.shape[1] // cell
        blocks = np.empty((rows - 1, columns - 1, 4 * ORIENTATIONS), np.float32)
        histograms = np.zeros((rows, columns * ORIENTATIONS), np.float32)
        _fill_blocks(orientation, magnitude, cell, histograms, blocks)
        vectors.append(blocks.ravel())
    return vectors


def uniform_patterns(image: NDArray[Any]) -> NDArray[np.float64]:
    """The 59-bin histogram of local binary patterns of the 8 adjacent pixels, as shares.

    A bin for each of the 58 patterns that change at most twice around the circle, and a last for the rest.
    """
    height, width = image.shape
    centre = image[1:-1, 1:-1]
    codes = np.zeros(centre.shape, np.uint8)
    clockwise = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)]
    for bit, (row, column) in enumerate(clockwise):
        neighbour = image[row : row + height - 2, column : column + width - 2]
        codes |= (neighbour >= centre).view(np.uint8) << bit
    counts = np.bincount(codes.ravel(), minlength=256)
    patterns = np.arange(256, dtype=np.uint8)
    rotated = patterns << 1 | patterns >> 7
    uniform = np.bitwise_count(patterns ^ rotated) <= 2
    return np.append(counts[uniform], counts[~uniform].sum()) / codes.size


def block_patterns(image: NDArray[Any], blocks: int = 3) -> NDArray[np.float64]:
    """Join the `uniform_patterns` of each of `blocks` x `blocks` parts of a picture, row by row."""
    if not 1 <= blocks <= min(image.shape) // 3:
        raise InputError(f"{blocks} blocks of 3 pixels or more do not fit across a picture of {image.shape}")
    rows = np.array_split(np.asarray(image), blocks)
    parts = [part for row in rows for part in np.array_split(row, blocks, axis=1)]
    return np.concatenate([uniform_patterns(part) for part in parts])


def structure_and_noise(image: NDArray[Any], weight: float = 0.02) -> tuple[NDArray[Any], NDArray[Any]]:
    """Split a picture by total variation regularisation. A larger `weight` leaves a flatter structure."""
    from skimage.restoration import denoise_tv_chambolle

    grey = np.asarray(image, np.float32)
    structure = denoise_tv_chambolle(grey, weight, max_num_iter=20)
    return structure, grey - structure


@kernel
def _fill_blocks(
    orientation: NDArray[np.uint8],
    magnitude: NDArray[Any],
    cell: int,
    cells: NDArray[Any],
    blocks: NDArray[Any],
) -> None:
    """Sum the gradients into each cell's histogram, and write the normalised blocks of 2 x 2 cells.

    `cells` is zeroed space for the histograms, with those of one row of cells side by side.
    """
    rows, columns = len(cells), cells.shape[1] // ORIENTATIONS
    for y in range(rows * cell):
        histograms = cells[y // cell]
        for column in range(columns):
            for x in range(column * cell, (column + 1) * cell):
                histograms[column * ORIENTATIONS + orientation[y, x]] += magnitude[y, x]
    for row in range(rows - 1):
        for column in range(columns - 1):
            block = blocks[row, column]
            for i in range(2 * ORIENTATIONS):
                block[i] = cells[row, column * ORIENTATIONS + i] / (cell * cell)
                block[2 * ORIENTATIONS + i] = cells[row + 1, column * ORIENTATIONS + i] / (cell * cell)
            _normalise(block, np.float32(0.2))
            _normalise(block, np.float32(1))


@inner
def _normalise(block: NDArray[np.float32], ceiling: np.float32) -> None:
    """Scale a block to unit length in place, and clip it at `ceiling`. L2-Hys does this twice."""
    energy = np.float32(1e-10)
    for i in range(len(block)):
        energy += block[i] * block[i]
    scale = np.float32(1) / np.sqrt(energy)
    for i in range(len(block)):
        block[i] = min(block[i] * scale, ceiling)
