"""The loops over pixels that turn a smoothed picture into the strength and direction of its dark lines.

Planes are C-contiguous float32 (channels, H, W), and a place in them is counted row after row.
"""

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.vectors import LANES, floats, lane_sum, load, maximum, ramp, sqrt, store, where

Planes = NDArray[np.float32]


def differentiate_in_numpy(flat: Planes, smooth: Planes, unit: float) -> Planes:
    """What `differentiate` computes, before the mask, for all but the picture's rim."""
    middle = flat[1:-1, 1:-1]
    xx = flat[1:-1, :-2] - 2 * middle + flat[1:-1, 2:]
    yy = flat[:-2, 1:-1] - 2 * middle + flat[2:, 1:-1]
    xy = (flat[:-2, :-2] + flat[2:, 2:] - flat[:-2, 2:] - flat[2:, :-2]) / 4
    x = unit * (smooth[1:-1, 2:] - smooth[1:-1, :-2]) / 2
    y = unit * (smooth[2:, 1:-1] - smooth[:-2, 1:-1]) / 2
    return np.array([xx, yy, xy, x, y])


@kernel
def differentiate(flat: Planes, smooth: Planes, unit: float, out: Planes) -> None:
    """Fill `out[1:]` with five derivatives, each times the mask that `out[0]` holds.

    They are xx, yy and xy of `flat`, and then x and y of `smooth` times `unit`.
    """
    size, width = flat.size, flat.shape[1]
    for start in range(width + 1, size - width - 1, LANES):
        i = min(start, size - width - 1 - LANES)
        inside, twice = load(out, i), 2 * load(flat, i)
        above, below = i - width, i + width
        twist = load(flat, above - 1) + load(flat, below + 1) - load(flat, above + 1) - load(flat, below - 1)
        store(out, size + i, inside * (load(flat, i - 1) + load(flat, i + 1) - twice))
        store(out, 2 * size + i, inside * (load(flat, above) + load(flat, below) - twice))
        store(out, 3 * size + i, inside * twist * 0.25)
        store(out, 4 * size + i, inside * (load(smooth, i + 1) - load(smooth, i - 1)) * (unit / 2))
        store(out, 5 * size + i, inside * (load(smooth, below) - load(smooth, above)) * (unit / 2))


def line_strength_in_numpy(derivatives: Planes, steady: Planes, steepness: float) -> Planes:
    """What `line_strength` computes."""
    mask = derivatives[0]
    xx, yy, xy, x, y = derivatives[1:] - steady
    curvature = (xx + yy + np.hypot(yy - xx, 2 * xy)) / 2
    strength = mask * np.maximum(curvature - steepness * np.hypot(x, y), 0)
    doubled_direction = np.arctan2(-2 * xy, yy - xx)
    exposed = np.abs(curvature) > np.hypot(steady[3], steady[4])
    return np.array([strength, np.cos(doubled_direction), np.sin(doubled_direction), exposed])


@kernel
def line_strength(derivatives: Planes, steady: Planes, steepness: float, out: Planes) -> None:
    """From derivatives, less their `steady` part, to lines, by the Hessian's larger eigenvalue.

    `out` gets the strength, the cosine and the sine of twice the direction, and 1 where a line is *exposed*:
    so deep that the slope of the shading cannot hide its trough.
    """
    size = out[0].size
    for start in range(0, size, LANES):
        i = min(start, size - LANES)
        xx = load(derivatives, size + i) - load(steady, i)
        yy = load(derivatives, 2 * size + i) - load(steady, size + i)
        xy = load(derivatives, 3 * size + i) - load(steady, 2 * size + i)
        slope_x, slope_y = load(steady, 3 * size + i), load(steady, 4 * size + i)
        x, y = load(derivatives, 4 * size + i) - slope_x, load(derivatives, 5 * size + i) - slope_y
        spread = sqrt((yy - xx) * (yy - xx) + 4 * xy * xy) + 1e-12
        curvature = (xx + yy + spread) * 0.5
        strength = maximum(curvature - steepness * sqrt(x * x + y * y), 0)
        store(out, i, load(derivatives, i) * strength)
        store(out, size + i, (yy - xx) / spread)
        store(out, 2 * size + i, -2 * xy / spread)
        store(out, 3 * size + i, where(curvature * curvature > slope_x * slope_x + slope_y * slope_y, 1, 0))


def saturate_in_numpy(
    lines: Planes, usual: Planes, creases: float, depth: Planes
) -> tuple[Planes, float, float]:
    """What `saturate` puts in `out`, and the two energies that it gives."""
    raw, cos, sin, exposed = lines
    crosswise = ((1 - cos) / 2) ** 2
    strength = raw / (raw + usual) * (1 - creases * crosswise)
    energy = np.maximum(strength - 0.2, 0) ** 2 * np.maximum(exposed, 0.01)
    in_trough = (depth > 1e-5) | (exposed == 0)
    return np.array([strength, strength * cos, strength * sin]), energy.sum(), energy[in_trough].sum()


@kernel
def saturate(lines: Planes, usual: Planes, creases: float, depth: Planes, out: Planes) -> tuple[float, float]:
    """Compress the strength of the lines, so that one of the `usual` strength counts half.

    `out` gets the new strength, and its products with the two direction channels. The result is two sums: the
    energy of the clear, exposed lines, and the part of that energy which lies in a trough of some `depth`.
    Where few lines are exposed, the two tend to be equal.
    """
    size, energies, in_troughs = usual.size, floats(0), floats(0)
    for start in range(0, size, LANES):
        i = min(start, size - LANES)
        raw, cos, exposed = load(lines, i), load(lines, size + i), load(lines, 3 * size + i)
        strength = raw / (raw + load(usual, i)) * (1 - creases / 4 * (1 - cos) * (1 - cos))
        clear = maximum(strength - 0.2, 0)
        energy = where(ramp() >= start - i, clear * clear * maximum(exposed, 0.01), 0)
        store(out, i, strength)
        store(out, size + i, strength * cos)
        store(out, 2 * size + i, strength * load(lines, 2 * size + i))
        energies += energy
        in_troughs += energy * where(load(depth, i) > 1e-5, 1, 1 - exposed)
    return lane_sum(energies), lane_sum(in_troughs)
