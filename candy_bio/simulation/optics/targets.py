"""The objects that a rig is calibrated with."""

import numpy as np

from candy_bio.simulation.optics.surfaces import NEUTRAL, Material, Patch, Surface, grid


def mirror_sphere(radius_mm: float, distance_mm: float) -> Surface:
    """Build a polished ball. A little dust on it scatters light, so that its outline shows."""
    latitude, longitude = np.linspace(-1.56, 1.56, 121)[:, None], np.linspace(-2.2, 2.2, 161)
    normals = grid(
        np.cos(latitude) * np.sin(longitude), np.sin(latitude), np.cos(latitude) * np.cos(longitude)
    )
    patch = Patch(radius_mm * normals - (0, 0, distance_mm), grid(longitude, latitude))
    return Surface([patch], Material(NEUTRAL.times(0.06), gloss=0.6, roughness=0.006))


def white_card(distance_mm: float) -> Surface:
    """Build a flat matte card that is wider than any view."""
    side = np.linspace(-3, 3, 13) * distance_mm
    patch = Patch(grid(side, side[:, None], -distance_mm), grid(side, side[:, None]))
    return Surface([patch], Material(NEUTRAL.times(0.9)))
