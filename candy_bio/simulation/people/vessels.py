"""Networks of veins under a sheet of skin, and the shadow that they cast on it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.vectors import LANES, load, ramp, store, where

KNOTS = 48
BLOOD_PER_MM = 1.1
FADING_DEPTH_MM = 1.5
BLUR_PER_DEPTH = 0.42
FAINTEST_VISIBLE = 0.02

Curves = NDArray[np.float64]
"""(curves, KNOTS, 4): x, y, radius and depth along each, in mm."""
X, Y, RADIUS, DEPTH = range(4)


class Bed(NamedTuple):
    """A rectangle of skin, and the settings of the veins that grow under it. Lengths are in mm.

    The main veins, or trunks, run along y and drain towards y = 0. `meander` is how far they wander sideways.
    """

    left: float
    width: float
    length: float
    trunks: int
    branches: int
    radius: float
    depth: float
    meander: float


@dataclass(frozen=True, eq=False)
class Vessels:
    """A network of veins, and the shape and the scale of the map that it is drawn on."""

    curves: Curves
    shape: tuple[int, int]
    px_per_mm: float

    @property
    def depth_mm(self) -> float:
        return float(self.curves[..., DEPTH].mean())

    def absorbance(self) -> NDArray[np.float32]:
        """Draw how much light the veins absorb. A deeper vein casts a wider and fainter shadow."""
        lines = self._paint(*self._shadow())
        lines /= 1 + 1.5 * lines  # where veins overlap, the upper one has already taken the light
        return lines

    def mask(self) -> NDArray[np.float32]:
        """Draw the visible veins as 1, at their true width but no thinner than a camera resolves."""
        _, darkness = self._shadow()
        half_width = np.maximum(self.curves[..., RADIUS], 0.4)
        lines = self._paint(
            half_width / np.sqrt(2 * np.log(2)), np.where(darkness > FAINTEST_VISIBLE, 1.0, 0.0)
        )
        return (lines > 0.5).astype(np.float32)

    def _shadow(self) -> tuple[Curves, Curves]:
        """Return the width (as a Gaussian's sigma, in mm) and the darkness of the shadow at each knot."""
        radius, depth = self.curves[..., RADIUS], self.curves[..., DEPTH]
        spread = np.hypot(0.6 * radius, 0.12 + BLUR_PER_DEPTH * depth)
        absorbed = 1 - np.exp(-2 * radius * BLOOD_PER_MM)
        return spread, absorbed * radius / spread * np.exp(-depth / FADING_DEPTH_MM)

    def _paint(self, spread: Curves, darkness: Curves) -> NDArray[np.float32]:
        """Draw the curves as lines with a Gaussian profile of sigma `spread`, and a peak of `darkness`."""
        height, width = self.shape
        points = self.curves[..., :2] * self.px_per_mm
        canvas = np.zeros((height, width + LANES), np.float32)
        profile = np.empty(width + LANES, np.float32)
        weights = np.minimum(darkness[:, :-1], darkness[:, 1:]) / np.sqrt(2 * np.pi)
        _paint_dabs(points, spread * self.px_per_mm, weights, profile, canvas)
        return canvas[:, :width].copy()


def grow(rng: np.random.Generator, bed: Bed) -> Curves:
    """Grow the veins of a bed: trunks that wander and may join, bridges between them, and twigs."""
    trunks = _trunks(rng, bed)
    curves = np.concatenate([trunks, _branches(rng, bed, trunks)])
    curves[..., X] = np.clip(curves[..., X], 0, bed.width) + bed.left
    return curves


def _wander(rng: np.random.Generator, count: int, waves: float) -> NDArray[np.float64]:
    """Return (count, KNOTS) smooth random curves of about unit deviation, with up to `waves` turns."""
    turns = rng.uniform(0.5, 1, (count, 4, 1)) * waves * np.array([[0.2], [0.4], [0.7], [1]])
    phase = 2 * np.pi * (turns * np.linspace(0, 1, KNOTS) + rng.random((count, 4, 1)))
    return (np.sin(phase) * np.array([[1.1], [0.75], [0.4], [0.25]])).sum(axis=1)


def _trunks(rng: np.random.Generator, bed: Bed) -> Curves:
    """Grow the main veins, which lie side by side, and become thinner and deeper towards their ends."""
    count, along = bed.trunks, np.linspace(0, 1, KNOTS)
    lanes = (np.arange(count) + rng.uniform(0.1, 0.9, count)) / count * bed.width
    x = lanes[:, None] + bed.meander * _wander(rng, count, 6)
    radius = bed.radius * rng.uniform(0.65, 1.3, (count, 1)) * (1.15 - 0.45 * along)
    radius *= np.exp(0.12 * _wander(rng, count, 6))
    depth = bed.depth * np.exp(rng.normal(0, 0.15, (count, 1)) + 0.18 * _wander(rng, count, 4))
    depth *= 1 + 0.9 * along**6  # the last vessels are buried in the pulp
    # Only every other trunk may end in its neighbour, so that none ends in one that has ended itself.
    may_join = np.arange(count) % 2 == rng.integers(2)
    joins = may_join & (rng.random(count) < 0.7)
    for trunk in np.flatnonzero(joins):
        other = _neighbour(rng, np.array(trunk), count)
        apart = np.clip((along - rng.uniform(0.1, 0.55)) / rng.uniform(0.2, 0.4), 0, 1)
        x[trunk] += (x[other] - x[trunk]) * (1 - apart) ** 2
        radius[other] *= np.where(apart > 0, 1, 1.15)
        radius[trunk] *= apart > 0
    return np.stack([x, np.broadcast_to(along * bed.length, x.shape), radius, depth], axis=-1)


def _neighbour(rng: np.random.Generator, trunk: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    """Choose a random neighbour for each trunk."""
    stepped = trunk + rng.choice((-1, 1), trunk.shape)
    return count - 1 - np.abs(count - 1 - np.abs(stepped))  # the outermost trunks have one neighbour


def _branches(rng: np.random.Generator, bed: Bed, trunks: Curves) -> Curves:
    """Grow the side veins. A bridge joins two neighbouring trunks, and a twig ends deep in the tissue."""
    count, along = bed.branches, np.linspace(0, 1, KNOTS)[:, None]
    parent = rng.integers(bed.trunks, size=count)
    knot = rng.integers(2, KNOTS - 3, size=count)
    neighbour = _neighbour(rng, parent, bed.trunks)
    end_knot = np.minimum(knot + rng.integers(0, 8, count), KNOTS - 1)
    start, end = trunks[parent, knot], trunks[neighbour, end_knot]

    # A branch is also a twig if its neighbouring trunk has ended there.
    twig = (rng.random(count) < 0.45) | (end[:, RADIUS] == 0)
    end[twig, X] += rng.normal(0, 0.4 * bed.width / bed.trunks, twig.sum())
    end[twig, DEPTH] *= 1.5
    start[:, RADIUS] *= rng.uniform(0.6, 1, count)
    end[:, RADIUS] = start[:, RADIUS] * np.where(twig, 0.4, 0.9)

    # Each branch is a straight line, bent to the sides between its two ends.
    curves = start[:, None] * (1 - along) + end[:, None] * along
    reach = np.hypot(*(end - start)[:, :2].T)[:, None]
    for axis in (X, Y):
        curves[..., axis] += 0.11 * reach * np.sin(np.pi * along.T) * _wander(rng, count, 2.5)
    return curves


@kernel
def _paint_dabs(
    points: Curves, spread: Curves, weights: Curves, profile: NDArray[np.float32], canvas: NDArray[np.float32]
) -> None:
    """Add the curves to `canvas` as Gaussian dabs, each one sigma after the last.

    Each row of `canvas`, like the scratch space `profile`, has room for one more vector.
    """
    height, width = len(canvas), len(profile) - LANES
    for curve in range(len(points)):
        carried = 0.0
        for knot in range(KNOTS - 1):
            x0, y0 = points[curve, knot, 0], points[curve, knot, 1]
            dx, dy = points[curve, knot + 1, 0] - x0, points[curve, knot + 1, 1] - y0
            length, sigma = math.sqrt(dx * dx + dy * dy), spread[curve, knot]
            rate = -0.5 / (sigma * sigma)
            # From one pixel to the next, a Gaussian is multiplied by a ratio that is itself geometric.
            shrink = math.exp(2 * rate)
            while carried < length:
                x, y = x0 + dx * carried / length, y0 + dy * carried / length
                carried += sigma
                left, right = max(int(x - 3 * sigma), 0), min(int(x + 3 * sigma) + 2, width)
                top, bottom = max(int(y - 3 * sigma), 0), min(int(y + 3 * sigma) + 2, height)
                aside, above = left - x, top - y
                value = weights[curve, knot] * math.exp(rate * (aside * aside + above * above))
                ratio = math.exp(rate * (2 * aside + 1))
                for column in range(right - left):
                    profile[column], value, ratio = value, value * ratio, ratio * shrink
                first_ratio = math.exp(rate * (2 * above + 1))
                for column in range(left, right, LANES):
                    dab = where(ramp() < right - column, load(profile, column - left), 0)
                    share, ratio = 1.0, first_ratio
                    for row in range(top, bottom):
                        store(canvas, (row, column), load(canvas, (row, column)) + share * dab)
                        share, ratio = share * ratio, ratio * shrink
            carried -= length
