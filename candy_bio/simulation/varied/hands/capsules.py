"""Bodies made of tapered capsules that melt into each other, seen from above."""

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.simulation.optics.surfaces import Plane

# A knot is a ball: its centre and radius, and the column and row of the skin's maps that lie on top of it.
X, Y, Z, RADIUS, COLUMN, ROW = range(6)
# The planes that are drawn: the surface's height, how squarely it faces the camera, the share of each pixel
# that is covered, and the pixel's place in the skin's maps.
HEIGHT, FACING, COVER, PLACE_COLUMN, PLACE_ROW, PLANES = range(6)


@kernel
def draw_part(
    capsules: NDArray[np.float64], softness: float, across: float, label: int, labels: Plane, planes: Plane
) -> None:
    """Draw (N, 2, 6) pairs of knots, in pixels, where they are higher than what is there.

    Capsules melt together over `softness` pixels. The skin's maps run `across` mm for each pixel sideways.
    """
    height, width = labels.shape
    # Each capsule votes at each pixel near it, with a weight that grows exponentially with the depth inside.
    # These are the sums of the weights, and the weighted sums of height, radius, column and row.
    sums = np.zeros((height, width, 5), np.float32)
    for capsule in range(len(capsules)):
        a, b = capsules[capsule, 0], capsules[capsule, 1]
        dx, dy, reach = b[X] - a[X], b[Y] - a[Y], max(a[RADIUS], b[RADIUS]) + 3 * softness + 1
        length = max(np.sqrt(dx * dx + dy * dy), 1e-3)
        columns, rows = b[COLUMN] - a[COLUMN], b[ROW] - a[ROW]
        run = max(np.sqrt(columns * columns + rows * rows), 1e-3)
        top, bottom = max(int(min(a[Y], b[Y]) - reach), 0), min(int(max(a[Y], b[Y]) + reach) + 1, height)
        left, right = max(int(min(a[X], b[X]) - reach), 0), min(int(max(a[X], b[X]) + reach) + 1, width)
        for y in range(top, bottom):
            for x in range(left, right):
                along = ((x - a[X]) * dx + (y - a[Y]) * dy) / length
                aside = ((y - a[Y]) * dx - (x - a[X]) * dy) / length
                t = min(max(along / length, 0.0), 1.0)
                beyond, radius = along - t * length, a[RADIUS] + t * (b[RADIUS] - a[RADIUS])
                depth = (radius - np.sqrt(aside * aside + beyond * beyond)) / softness
                if depth > -4:
                    weight = np.exp(min(depth, 60.0))
                    sums[y, x, 0] += weight
                    sums[y, x, 1] += weight * (a[Z] + t * (b[Z] - a[Z]))
                    sums[y, x, 2] += weight * radius
                    sums[y, x, 3] += weight * (a[COLUMN] + t * columns + aside * across * rows / run)
                    sums[y, x, 3] += weight * beyond * abs(across) * columns / run
                    sums[y, x, 4] += weight * (a[ROW] + t * rows - aside * across * columns / run)
                    sums[y, x, 4] += weight * beyond * abs(across) * rows / run

    # The logarithm of the summed weights is a soft maximum of the depths, which melts the capsules together.
    for y in range(height):
        for x in range(width):
            total = sums[y, x, 0]
            if total == 0:
                continue
            depth, radius = softness * np.log(total), sums[y, x, 2] / total
            planes[COVER, y, x] = max(planes[COVER, y, x], min(depth + 0.5, 1.0))
            inward = min(max(depth, 0.0), radius)
            rise = np.sqrt(inward * (2 * radius - inward))
            surface = sums[y, x, 1] / total + rise
            if depth > 0 and (labels[y, x] == 0 or surface > planes[HEIGHT, y, x]):
                labels[y, x] = label
                planes[HEIGHT, y, x], planes[FACING, y, x] = surface, rise / radius
                planes[PLACE_COLUMN, y, x] = sums[y, x, 3] / total
                planes[PLACE_ROW, y, x] = sums[y, x, 4] / total
