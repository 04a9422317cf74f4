"""What the networks see of a picture, and how training varies it."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.samples import mask_of
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.veins.enhancement import local_contrast

Image = NDArray[np.float32]
_DEGREES, _ZOOM, _SHIFT = 10.0, 0.15, 0.1
"""How far two visits may differ in pose: a turn, the logarithm of a scale, and a share of each side."""
_WIDEST_CUT, _MOST_NOISE = 0.25, 0.4
_SHORTEST_SIDE = 8


def input_shape(sample: Any, size: int, patch: int = 1) -> tuple[int, int]:
    """The shape in which a network sees samples like this one.

    It has the sample's proportions, the area of a square whose side is `size`, and sides of whole patches.
    """
    height, width = _grey(sample).shape
    scale = size / np.sqrt(height * width)
    rows, columns = (max(round(max(side * scale, _SHORTEST_SIDE) / patch), 1) for side in (height, width))
    return rows * patch, columns * patch


def vein_input(region: Any, shape: tuple[int, int]) -> Image:
    """The region's local contrast, which is 0 off the skin and free of a sensor's gain and shading."""
    return _resized(local_contrast(np.asarray(normalise(_grey(region))), mask_of(region)), shape)


def texture_input(patch: Any, shape: tuple[int, int]) -> Image:
    """The picture itself, with a mean of 0 and a deviation of 1."""
    image = _resized(_grey(patch).astype(np.float32), shape)
    return (image - image.mean()) / (image.std() + np.float32(1e-6))


def _grey(sample: Any) -> NDArray[Any]:
    """The sample as a plain array, if it is a grey image."""
    if not isinstance(sample, np.ndarray) or sample.ndim != 2:
        got = f"shape {sample.shape}" if isinstance(sample, np.ndarray) else f"a {type(sample).__name__}"
        raise InputError(f"the network takes grey images (H, W), and got {got}")
    return np.asarray(sample)


def _resized(image: Image, shape: tuple[int, int]) -> Image:
    return np.asarray(cv2.resize(image, (shape[1], shape[0]), interpolation=cv2.INTER_AREA))


def mirrored(image: Image, way: int) -> Image:
    """The image as it is, upside down, flipped left to right, or both, for a `way` of 0 to 3."""
    row_step = -1 if way in (1, 3) else 1
    column_step = -1 if way in (2, 3) else 1
    return image[::row_step, ::column_step]


def pose(
    shape: tuple[int, ...], random: np.random.Generator, degrees: float, zoom: float, shift: float
) -> Any:
    """A random turn, scale and shift, as a 3 x 3 matrix. A long region is level, so it is turned less."""
    height, width = shape
    angle = random.uniform(-degrees, degrees) * (min(shape) / max(shape)) ** 2
    scale = np.exp(random.uniform(-zoom, zoom))
    matrix: Any = cv2.getRotationMatrix2D((width / 2, height / 2), angle, scale)
    matrix[:, 2] += random.uniform(-shift, shift, 2) * (width, height)
    return np.vstack([matrix, [0, 0, 1]])


def another_visit(image: Image, shared_pose: Any, random: np.random.Generator) -> Image:
    """Local contrast as another capture might have it: moved, cut off at its edges, fainter and noisier."""
    height, width = image.shape
    matrix = pose(image.shape, random, _DEGREES, _ZOOM, _SHIFT) @ shared_pose
    moved = cv2.warpAffine(image, matrix[:2], (width, height))
    cuts = random.uniform(0, _WIDEST_CUT, 4) * (height, height, width, width)
    top, bottom, left, right = cuts.astype(int)
    seen = np.zeros(image.shape, bool)
    seen[top : height - bottom, left : width - right] = True
    noise = random.uniform(0, _MOST_NOISE) * random.standard_normal(image.shape, np.float32)
    gain = random.uniform(0.7, 1.3)
    on_skin = seen & (moved != 0)
    return np.asarray((moved * gain + noise) * on_skin, np.float32)


def another_patch(image: Image, random: np.random.Generator) -> Image:
    """The patch, mirrored and shifted by whole pixels. Blur or noise would hide an attack's texture."""
    height, width = image.shape
    margins = [(side // 8, side // 8) for side in image.shape]
    padded = np.pad(mirrored(image, int(random.integers(4))), margins, mode="reflect")
    top, left = (random.integers(2 * (side // 8) + 1) for side in image.shape)
    return padded[top : top + height, left : left + width]
