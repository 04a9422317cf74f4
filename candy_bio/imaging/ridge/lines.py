"""The loops over pixels that turn a smoothed picture into the strength and direction of its dark lines.

Planes are float32 (channels, H, W), and 0 outside the mask. The loops have no branches, so they vectorise.
"""

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel

Planes = NDArray[np.float32]
_0, _1, _2 = np.float32(0), np.float32(1), np.float32(2)


@kernel
def differentiate(
    flat: Planes, smooth: Planes, inner: NDArray[np.uint8], unit: np.float32, out: Planes
) -> None:
    """Fill `out` with xx, yy and xy of `flat`; x and y of `smooth`, times `unit`; and the mask."""
    for y in range(1, flat.shape[0] - 1):
        for x in range(flat.shape[1] - 2):
            out[5, y, x + 1] = _1 if inner[y, x + 1] else _0
        for x in range(flat.shape[1] - 2):
            inside, twice = out[5, y, x + 1], _2 * flat[y, x + 1]
            out[0, y, x + 1] = inside * (flat[y, x] + flat[y, x + 2] - twice)
            out[1, y, x + 1] = inside * (flat[y - 1, x + 1] + flat[y + 1, x + 1] - twice)
            twist = flat[y - 1, x] + flat[y + 1, x + 2] - flat[y - 1, x + 2] - flat[y + 1, x]
            out[2, y, x + 1] = inside * twist / (_2 * _2)
        for x in range(flat.shape[1] - 2):
            out[3, y, x + 1] = out[5, y, x + 1] * unit * (smooth[y, x + 2] - smooth[y, x]) / _2
            out[4, y, x + 1] = out[5, y, x + 1] * unit * (smooth[y + 1, x + 1] - smooth[y - 1, x + 1]) / _2


@kernel
def line_strength(derivatives: Planes, steady: Planes, steepness: np.float32) -> None:
    """Turn flattened derivatives, less their `steady` part, into lines, by the Hessian's larger eigenvalue.

    The first four planes become the strength, the cosine and sine of twice the direction, and 1 where a line
    is *exposed*: so deep that the slope of the shading cannot hide its trough.
    """
    for i in range(derivatives.shape[1]):
        xx, yy = derivatives[0, i] - steady[0, i], derivatives[1, i] - steady[1, i]
        xy, inside = derivatives[2, i] - steady[2, i], derivatives[5, i]
        x, y = derivatives[3, i] - steady[3, i], derivatives[4, i] - steady[4, i]
        spread = np.sqrt((yy - xx) * (yy - xx) + _2 * _2 * xy * xy) + np.float32(1e-12)
        curvature = (xx + yy + spread) / _2
        shading = steady[3, i] * steady[3, i] + steady[4, i] * steady[4, i]
        strength = curvature - steepness * np.sqrt(x * x + y * y)
        derivatives[0, i] = inside * strength if strength > _0 else _0
        derivatives[1, i], derivatives[2, i] = (yy - xx) / spread, -_2 * xy / spread
        derivatives[3, i] = _1 if curvature * curvature > shading else _0


@kernel
def saturate(lines: Planes, usual: Planes, creases: np.float32, depth: Planes) -> float:
    """Take contrast out of flattened lines' strength, and multiply their direction by what is left.

    A line of the `usual` strength counts half. Gives the share of the clear, exposed lines' energy that has
    some `depth` as a trough, which tends to 1 where few are exposed.
    """
    total = in_trough = _0
    for i in range(lines.shape[1]):
        across = (_1 - lines[1, i]) / _2
        strength = lines[0, i] / (lines[0, i] + usual[i]) * (_1 - creases * across * across)
        lines[0, i], lines[1, i], lines[2, i] = strength, strength * lines[1, i], strength * lines[2, i]
        clear = strength - np.float32(0.2) if strength > np.float32(0.2) else _0
        energy = clear * clear * (_1 if lines[3, i] else np.float32(0.01))
        total += energy
        in_trough += energy * (_1 if depth[i] > np.float32(1e-5) else _1 - lines[3, i])
    return float(in_trough / total) if total else 0.0
