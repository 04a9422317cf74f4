"""Follow an edge or a groove across a picture, by dynamic programming."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel


@kernel
def best_path(gain: NDArray[Any], bend: float) -> NDArray[np.int64]:
    """The row in each column of the path that gathers most `gain`. Each step up or down costs `bend`."""
    height, width = gain.shape
    total = np.zeros((width + 1, height + 2), np.float32)
    total[:, 0] = total[:, -1] = -np.inf
    for x in range(width):
        for y in range(height):
            total[x + 1, y + 1] = gain[y, x] + max(total[x, y + 1], max(total[x, y], total[x, y + 2]) - bend)
    path = np.empty(width, np.int64)
    y = 1
    for row in range(1, height + 1):
        if total[width, row] > total[width, y]:
            y = row
    for x in range(width - 1, -1, -1):
        path[x] = y - 1
        if max(total[x, y - 1], total[x, y + 1]) - bend > total[x, y]:
            y += 1 if total[x, y + 1] > total[x, y - 1] else -1
    return path
