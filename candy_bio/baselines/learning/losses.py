"""What the two networks minimise. Each draws its own batch, reading only the samples that are in it."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from candy_bio.baselines.learning import augmentation
from candy_bio.baselines.learning.resnet import as_batch
from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.baselines.verification.matchers import shift_limits

BatchLoss = Callable[[nn.Module, np.random.Generator], Tensor]
_SHARPNESS = 16.0
_MAX_SHIFT = 0.2


def _rows_by_label(samples: TrainingSet) -> list[NDArray[np.intp]]:
    _, counts = np.unique(samples.labels, return_counts=True)
    return np.split(np.argsort(samples.labels, kind="stable"), np.cumsum(counts)[:-1])


def margin_loss(
    samples: TrainingSet, shape: tuple[int, int], batch_size: int, margin: float, device: torch.device
) -> BatchLoss:
    """Each region must pick out its mate from the batch, with `margin` radians added to the angle to it.

    The margin is ArcFace's (Deng et al., 2019), but between pairs, so that no weights grow with the number
    of subjects. Each mirror image of a subject is taught as another subject.
    """
    subjects = _rows_by_label(samples)
    pairs = min(max(batch_size // 2, 2), 4 * len(subjects))

    def loss(network: nn.Module, random: np.random.Generator) -> Tensor:
        images = []
        for chosen in random.choice(4 * len(subjects), pairs, replace=False):
            rows, shared = subjects[chosen // 4], augmentation.pose(shape, random, 25, 0.12, 0.06)
            for row in random.choice(rows, 2, replace=len(rows) < 2):
                image = augmentation.mirrored(augmentation.vein_input(samples[row], shape), chosen % 4)
                images.append(augmentation.another_visit(image, shared, random))
        cosines = shifted_cosines(network(as_batch(images, device)))
        own = torch.eye(len(images), dtype=torch.bool, device=device)
        mates = torch.arange(len(images), device=device) ^ 1
        widened = cosines * math.cos(margin) - (1 - cosines**2).clamp(min=1e-6).sqrt() * math.sin(margin)
        logits = _SHARPNESS * torch.where(own[mates], widened, cosines)
        return functional.cross_entropy(logits.masked_fill(own, -math.inf), mates)

    return loss


def shifted_cosines(maps: Tensor) -> Tensor:
    """`ShiftedCosineMatcher`'s scores of (B, C, H, W) against themselves."""
    unit = functional.normalize(maps.flatten(1)).view(maps.shape)
    return functional.conv2d(unit, unit, padding=shift_limits(maps.shape, _MAX_SHIFT)).amax(dim=(2, 3))


def detection_loss(
    samples: TrainingSet, shape: tuple[int, int], batch_size: int, device: torch.device
) -> BatchLoss:
    """Cross-entropy at each place of the map, with bona fide samples and attacks drawn equally often."""
    classes = _rows_by_label(samples)

    def loss(network: nn.Module, random: np.random.Generator) -> Tensor:
        rows = [random.choice(classes[place % len(classes)]) for place in range(batch_size)]
        images = [augmentation.texture_input(samples[row], shape) for row in rows]
        logits = network(as_batch([augmentation.another_patch(image, random) for image in images], device))
        labels = torch.tensor(samples.labels[rows], dtype=torch.float32, device=device)
        return functional.binary_cross_entropy_with_logits(logits, labels.view(-1, 1, 1, 1).expand_as(logits))

    return loss
