"""What an attacker does by hand: tracing veins with a marker, and cutting along an outline."""

import cv2
import numpy as np

from candy_bio.simulation.optics.surfaces import Pigment, Plane, Spectrum, blur, mottle


def unsteady(plane: Plane, px_per_mm: float, error_mm: float, rng: np.random.Generator) -> Plane:
    """A drawing as a hand would follow it."""
    places: Plane = np.indices(plane.shape, dtype=np.float32)
    for axis in places:
        axis += error_mm * px_per_mm * mottle(rng, plane.shape, 6 * px_per_mm)
    return np.asarray(cv2.remap(plane, places[1], places[0], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))


def marker_strokes(veins: Plane, px_per_mm: float, error_mm: float, rng: np.random.Generator) -> Pigment:
    """Strokes over most of the veins, with uneven pressure. Black markers differ widely in the infrared."""
    noticed = veins * (mottle(rng, veins.shape, 12 * px_per_mm) > rng.uniform(-1.6, -0.8))
    strokes = np.clip(3 * blur(unsteady(noticed, px_per_mm, error_mm, rng), 0.25 * px_per_mm) - 0.9, 0, 1)
    strokes *= 1 + 0.2 * mottle(rng, veins.shape, 4 * px_per_mm)
    carbon = float(np.exp(rng.uniform(np.log(0.1), np.log(0.9))))
    return Pigment(strokes, Spectrum(2.5, 2.5, 2.5, carbon, carbon * rng.uniform(0.8, 1)))


def cut_along(hand: Plane, px_per_mm: float, rng: np.random.Generator) -> Plane:
    """Scissors round the corners, and leave a sliver of the background."""
    rounded = blur(unsteady(hand, px_per_mm, 0.2, rng), 0.8 * px_per_mm)
    return np.clip(8 * (rounded - rng.uniform(0.15, 0.45)), 0, 1)
