"""The enhancer's network, its training, and its export to ONNX."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from candy_bio.baselines.training.loop import Checkpoint, Residual, convolution, seeded, train
from candy_bio.baselines.training.onnx_export import write_onnx
from candy_bio.imaging.veins.enhancement import STRIDE, local_contrast

BATCH_SIZE = 32
CROP = (64, 96)


def autoencoder() -> nn.Sequential:
    """A new network from `local_contrast` to the log odds that each pixel is vein.

    Its widths are multiples of 16, which fill a processor's vector units.
    """
    quarter_size = Residual(
        convolution(16, 32, 4, stride=2),
        *(Residual(convolution(32, 32), convolution(32, 32)) for _ in range(3)),
        nn.Conv2d(32, 64, 1),
        nn.PixelShuffle(2),
    )
    return nn.Sequential(
        convolution(1, 16, 6, stride=2),
        convolution(16, 16),
        quarter_size,
        convolution(16, 16),
        nn.Conv2d(16, 4, 3, padding=1),
        nn.PixelShuffle(2),
    )


def fit(
    examples: Sequence[NDArray[np.float16]],
    steps: int,
    seed: int,
    device: torch.device,
    checkpoint: Checkpoint,
    progress: Callable[[int], None],
) -> nn.Module:
    """Train a new network on random crops. Each example is (H, W, 3): a region, its mask and its veins."""
    network = seeded(autoencoder, seed).to(device)

    def loss_of_batch(random: np.random.Generator) -> Tensor:
        crops = [_varied(examples[i], random) for i in random.integers(len(examples), size=BATCH_SIZE)]
        planes = np.stack(crops, axis=1)[:, :, None]  # (3, batch, 1, H, W)
        contrast, mask, veins = torch.from_numpy(planes).to(device)
        return functional.binary_cross_entropy_with_logits(network(contrast), veins, weight=mask)

    train(network, loss_of_batch, steps, seed, checkpoint, progress)
    return network


def _varied(example: NDArray[np.float16], random: np.random.Generator) -> NDArray[np.float32]:
    """A crop as another sensor might have seen it: turned, scaled, mirrored, shaded, blurred and noisy.

    Returns (3, H, W): its local contrast, its mask and its veins.
    """
    height, width = CROP
    centre = np.multiply(example.shape[1::-1], random.uniform((0.15, 0.3), (0.85, 0.7)))
    degrees = random.normal(0, 10) + 90 * random.choice(4, p=(0.4, 0.1, 0.4, 0.1))
    scale = np.exp(random.uniform(-0.3, 0.45))
    pose: NDArray[Any] = cv2.getRotationMatrix2D(centre.tolist(), degrees, scale)
    pose[:, 2] += (width / 2, height / 2) - centre
    crop = cv2.warpAffine(example.astype(np.float32), pose, (width, height))
    crop = crop[:: random.choice((-1, 1))]  # half are mirrored
    image, inside, veins = np.moveaxis(crop, 2, 0)
    mask = inside > 0.99
    # The blur is weighted by the mask, or the dark beyond the example's edge would seep in.
    blur = partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=0.1 + 2 * random.random() ** 2)
    image = blur(image * mask) / (blur(mask.astype(np.float32)) + 1e-6)
    noise = 0.03 * random.random() ** 3 * random.standard_normal(CROP, np.float32)
    seen = (image * _shading(mask, random) + noise).astype(np.float32)
    return np.stack([local_contrast(seen, mask), mask, veins.clip(0, 1)])


def _shading(mask: NDArray[np.bool_], random: np.random.Generator) -> NDArray[np.float32]:
    """A gain for each pixel: uneven light, and half of the time the bright rim of a backlit finger."""
    coarse = random.normal(0, 0.25 * random.random(), (2, random.integers(2, 6)))
    depth = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 5)
    rim = max(random.uniform(-1.5, 1.5), 0) * np.exp(-depth / random.uniform(2, 10))
    return np.exp(cv2.resize(coarse, mask.shape[::-1], interpolation=cv2.INTER_CUBIC) + rim, dtype=np.float32)


def export(network: nn.Module, path: Path, recipe: dict[str, Any]) -> None:
    """Write the network, with a sigmoid after it, for images of any size."""
    rows, columns = (STRIDE * torch.export.Dim(name) for name in ("rows", "columns"))
    write_onnx(
        nn.Sequential(network, nn.Sigmoid()),
        torch.zeros(1, 1, *CROP),
        path,
        "enhancer",
        recipe,
        input_names=["contrast"],
        output_names=["veins"],
        dynamic_shapes=({2: rows, 3: columns},),
    )
