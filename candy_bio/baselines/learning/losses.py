"""What the two networks minimise. Each draws its own batch, reading only the samples that are in it."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from candy_bio.baselines.learning import augmentation
from candy_bio.baselines.learning.modules import as_batch
from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.baselines.verification.matchers import shift_limits

BatchLoss = Callable[[nn.Module, np.random.Generator], Tensor]
"""Gives a network's loss on a batch that it draws with the generator."""
_MIRRORS = 4
_SHARPNESS = 16.0
_MAX_SHIFT = 0.2


def margin_loss(
    samples: TrainingSet, shape: tuple[int, int], batch_size: int, margin: float, device: torch.device
) -> BatchLoss:
    """The loss for verification: each region must pick out its mate, with `margin` added to their angle.

    The margin is ArcFace's (Deng et al., 2019), but between pairs, so that no weights grow with the number
    of subjects. Each mirror image of a subject is taught as another subject.
    """
    subjects = samples.rows_by_label()
    pairs = min(max(batch_size // 2, 2), _MIRRORS * len(subjects))

    def loss(network: nn.Module, random: np.random.Generator) -> Tensor:
        images = []
        for chosen in random.choice(_MIRRORS * len(subjects), pairs, replace=False):
            subject, way = divmod(chosen, _MIRRORS)
            rows = subjects[subject]
            shared_pose = augmentation.pose(shape, random, degrees=25, zoom=0.12, shift=0.06)
            for row in random.choice(rows, 2, replace=len(rows) < 2):
                image = augmentation.mirrored(augmentation.vein_input(samples[row], shape), way)
                images.append(augmentation.another_visit(image, shared_pose, random))
        cosines = shifted_cosines(network(as_batch(images, device)))
        is_itself = torch.eye(len(images), dtype=torch.bool, device=device)
        mates = torch.arange(len(images), device=device) ^ 1  # 0 with 1, 2 with 3, and so on
        sines = (1 - cosines**2).clamp(min=1e-6).sqrt()
        with_margin = cosines * math.cos(margin) - sines * math.sin(margin)
        logits = _SHARPNESS * torch.where(is_itself[mates], with_margin, cosines)
        return functional.cross_entropy(logits.masked_fill(is_itself, -math.inf), mates)

    return loss


def shifted_cosines(maps: Tensor) -> Tensor:
    """The scores that `ShiftedCosineMatcher` gives every pair of these maps (B, C, H, W)."""
    unit = functional.normalize(maps.flatten(1)).view(maps.shape)
    return functional.conv2d(unit, unit, padding=shift_limits(maps.shape, _MAX_SHIFT)).amax(dim=(2, 3))


def detection_loss(
    samples: TrainingSet, shape: tuple[int, int], batch_size: int, device: torch.device
) -> BatchLoss:
    """The loss for attack detection: cross-entropy at each cell, with both classes drawn equally often."""
    classes = samples.rows_by_label()

    def loss(network: nn.Module, random: np.random.Generator) -> Tensor:
        rows = [random.choice(classes[place % len(classes)]) for place in range(batch_size)]
        images = [augmentation.texture_input(samples[row], shape) for row in rows]
        logits = network(as_batch([augmentation.another_patch(image, random) for image in images], device))
        labels = torch.tensor(samples.labels[rows], dtype=torch.float32, device=device)
        return functional.binary_cross_entropy_with_logits(logits, labels.view(-1, 1, 1, 1).expand_as(logits))

    return loss
