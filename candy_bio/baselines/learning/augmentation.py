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
_DEGREES, _ZOOM, _SHIFT, _WIDEST_CUT, _NOISE = 10.0, 0.15, 0.1, 0.25, 0.4


def input_shape(sample: Any, size: int) -> tuple[int, int]:
    """In the sample's proportions, with the area of a square whose side is `size`."""
    height, width = _grey(sample).shape
    scale = size / np.sqrt(height * width)
    return max(round(height * scale), 8), max(round(width * scale), 8)


def vein_input(region: Any, shape: tuple[int, int]) -> Image:
    """Local contrast, which is 0 off the skin and does not depend on a sensor's gain or shading."""
    return _resized(local_contrast(np.asarray(normalise(_grey(region))), mask_of(region)), shape)


def texture_input(patch: Any, shape: tuple[int, int]) -> Image:
    """The picture itself, with a mean of 0 and a deviation of 1."""
    image = _resized(_grey(patch).astype(np.float32), shape)
    return (image - image.mean()) / (image.std() + np.float32(1e-6))


def _grey(sample: Any) -> NDArray[Any]:
    if not isinstance(sample, np.ndarray) or sample.ndim != 2:
        got = f"shape {sample.shape}" if isinstance(sample, np.ndarray) else f"a {type(sample).__name__}"
        raise InputError(f"the network takes grey images (H, W), and got {got}")
    return np.asarray(sample)


def _resized(image: Image, shape: tuple[int, int]) -> Image:
    return np.asarray(cv2.resize(image, (shape[1], shape[0]), interpolation=cv2.INTER_AREA))


def mirrored(image: Image, way: int) -> Image:
    """`way` is 0 to 3."""
    return image[:: -1 if way & 1 else 1, :: -1 if way & 2 else 1]


def pose(
    shape: tuple[int, ...], random: np.random.Generator, degrees: float, zoom: float, shift: float
) -> Any:
    """A random 3 x 3 matrix. A long region has been levelled already, so it is turned less."""
    height, width = shape
    angle = random.uniform(-degrees, degrees) * (min(shape) / max(shape)) ** 2
    matrix: Any = cv2.getRotationMatrix2D((width / 2, height / 2), angle, np.exp(random.uniform(-zoom, zoom)))
    matrix[:, 2] += random.uniform(-shift, shift, 2) * (width, height)
    return np.vstack([matrix, [0, 0, 1]])


def another_visit(image: Image, shared_pose: Any, random: np.random.Generator) -> Image:
    """Local contrast as another capture might have it: moved, cut off at its edges, fainter and noisier."""
    height, width = image.shape
    matrix = pose(image.shape, random, _DEGREES, _ZOOM, _SHIFT) @ shared_pose
    moved = cv2.warpAffine(image, matrix[:2], (width, height))
    top, bottom, left, right = (random.uniform(0, _WIDEST_CUT, 4) * (height, height, width, width)).astype(
        int
    )
    seen = np.zeros(image.shape, bool)
    seen[top : height - bottom, left : width - right] = True
    noise = random.uniform(0, _NOISE) * random.standard_normal(image.shape, np.float32)
    return np.asarray((moved * random.uniform(0.7, 1.3) + noise) * (seen & (moved != 0)), np.float32)


def another_patch(image: Image, random: np.random.Generator) -> Image:
    """Mirrored and shifted by whole pixels. Blur or noise would hide the texture that shows an attack."""
    height, width = image.shape
    margins = [(side // 8, side // 8) for side in image.shape]
    padded = np.pad(mirrored(image, int(random.integers(4))), margins, mode="reflect")
    top, left = (random.integers(2 * (side // 8) + 1) for side in image.shape)
    return padded[top : top + height, left : left + width]
