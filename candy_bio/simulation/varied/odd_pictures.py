"""Pictures that no vein sensor takes: photographs of other things, and drawings of skin."""

import cv2
import numpy as np

from candy_bio.simulation.optics.surfaces import Plane, blur, mottle
from candy_bio.simulation.truth import HAND
from candy_bio.simulation.varied.draws import Draws, Sketch, axes, log_uniform, sometimes
from candy_bio.simulation.varied.surroundings import room


def photograph_of_things(draws: Draws, shape: tuple[int, int]) -> Sketch:
    """Shaded and textured blobs of every size that hide each other, as things in a photograph do."""
    rng, size = draws.sensor, max(shape)
    light = _texture(rng, shape) * room(draws, shape, log_uniform(rng, 0.03, 1))
    textures = [_texture(rng, shape) for _ in range(3)]
    for radius in size * np.geomspace(rng.uniform(0.1, 0.4), 0.02, int(log_uniform(rng, 4, 40))):
        cover = blur(_blob(rng, shape, rng.normal(0, 0.22, 2) * shape, radius), log_uniform(rng, 0.3, 2.5))
        light += cover * (log_uniform(rng, 0.06, 1.6) * textures[rng.integers(3)] - light)
    return Sketch(light.astype(np.float32), np.zeros(shape, np.uint8))


def drawing_of_skin(draws: Draws, shape: tuple[int, int], crop: Sketch) -> Sketch:
    """A rounded patch or a straight band, with a few wavy lines and perhaps the veins of `crop`."""
    rng, size = draws.sensor, min(shape)
    along, across = axes(shape, 90 * rng.integers(2) + sometimes(rng, 0.3, 90))
    lines = np.exp(sometimes(rng, 0.7, 0.2) * mottle(rng, shape, size / 2))
    for _ in range(int(log_uniform(rng, 1, 9))):
        wave = (
            size * rng.uniform(0.02, 0.12) * np.sin(along / (size * rng.uniform(0.1, 0.4)) + 7 * rng.random())
        )
        away = across - wave - rng.normal(0, 0.25) * along - size * rng.normal(0, 0.1)
        lines *= 1 - rng.uniform(0.1, 0.5) * np.exp(-((away / (size * rng.uniform(0.008, 0.03))) ** 2))
    skin = lines * cv2.resize(crop.light / crop.light.mean(), shape[::-1]) ** sometimes(rng, 0.5, 1)
    band = (np.abs(across) < size * rng.uniform(0.15, 0.4)) & (along < size * rng.uniform(0.3, 2))
    patch = _blob(rng, shape, rng.normal(0, 0.05, 2) * shape, size * rng.uniform(0.22, 0.5))
    cover = (band.astype(np.float32), patch, patch, np.ones(shape, np.float32))[rng.integers(4)]
    skin = skin * blur(cover, size * rng.uniform(0.01, 0.08)) ** sometimes(rng, 0.5, 1)
    behind = room(draws, shape, log_uniform(rng, 0.01, 0.3))
    return Sketch((behind + cover * (skin - behind)).astype(np.float32), np.uint8(HAND) * (cover > 0.5))


def _blob(rng: np.random.Generator, shape: tuple[int, int], offset: Plane, radius: float) -> Plane:
    """1 inside an ellipse with a wavy rim."""
    angles = np.linspace(0, 2 * np.pi, 48)
    waves = sum(rng.normal(0, 1 / n) * np.cos(n * angles + 7 * rng.random()) for n in range(2, 8))
    rim = radius * np.exp(sometimes(rng, 0.6, 0.25) * waves + 1j * angles)
    rim = (rim.real * rng.uniform(1, 1.3) + 1j * rim.imag * rng.uniform(0.7, 1)) * np.exp(7j * rng.random())
    points = np.c_[rim.real, rim.imag] + (offset + np.divide(shape, 2))[::-1]
    return cv2.fillPoly(np.zeros(shape, np.float32), [points.astype(np.int32)], (1,))


def _texture(rng: np.random.Generator, shape: tuple[int, int]) -> Plane:
    strength, stretch = rng.uniform(0, 0.25), log_uniform(rng, 0.3, 3)
    sizes = max(shape) * np.geomspace(0.012, 0.4, 4)
    return np.exp(sum(strength * rng.uniform(0, 1.5) * mottle(rng, shape, size, stretch) for size in sizes))
