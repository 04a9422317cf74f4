"""What an attacker does by hand: tracing veins with a marker, and cutting along an outline."""

import cv2
import numpy as np

from candy_bio.simulation.optics.surfaces import Pigment, Plane, Spectrum, blur, mottle


def unsteady(plane: Plane, px_per_mm: float, error_mm: float, rng: np.random.Generator) -> Plane:
    """Distort a drawing by about `error_mm`, as an unsteady hand would when tracing it."""
    places: Plane = np.indices(plane.shape, dtype=np.float32)
    for axis in places:
        axis += error_mm * px_per_mm * mottle(rng, plane.shape, 6 * px_per_mm)
    return np.asarray(cv2.remap(plane, places[1], places[0], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))


def marker_strokes(veins: Plane, px_per_mm: float, error_mm: float, rng: np.random.Generator) -> Pigment:
    """Trace most of the veins with a black marker, under uneven pressure."""
    is_noticed = mottle(rng, veins.shape, 12 * px_per_mm) > rng.uniform(-1.6, -0.8)
    traced = unsteady(veins * is_noticed, px_per_mm, error_mm, rng)
    strokes = np.clip(3 * blur(traced, 0.25 * px_per_mm) - 0.9, 0, 1)
    strokes *= 1 + 0.2 * mottle(rng, veins.shape, 4 * px_per_mm)  # the pressure
    # All black markers absorb visible light, but only their carbon absorbs infrared.
    carbon = float(np.exp(rng.uniform(np.log(0.1), np.log(0.9))))
    return Pigment(strokes, Spectrum(2.5, 2.5, 2.5, carbon, carbon * rng.uniform(0.8, 1)))


def cut_along(hand: Plane, px_per_mm: float, rng: np.random.Generator) -> Plane:
    """Return the mask of a hand as scissors cut it out, with round corners and a sliver of background."""
    rounded = blur(unsteady(hand, px_per_mm, 0.2, rng), 0.8 * px_per_mm)
    return np.clip(8 * (rounded - rng.uniform(0.15, 0.45)), 0, 1)
