"""The training of `training.py`'s rows as a researcher would write it, without candy-bio.

Give the row's name, and an .npz file with the `images`, `labels` and `people` that are to train. The script
only trains. It finds no regions, scores no trials and writes no report.
"""

import sys
from itertools import combinations

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def frozen_maps(images: torch.Tensor, stages: int = 2) -> torch.Tensor:
    """The output of the first stages of a ResNet-18. These weights differ from timm's, but cost the same."""
    from transformers import ResNetModel

    first_stages = {"depths": [2, 2][:stages], "hidden_sizes": [64, 128][:stages]}
    backbone = ResNetModel.from_pretrained("microsoft/resnet-18", **first_stages)
    backbone = backbone.eval().to(memory_format=torch.channels_last)
    with torch.inference_mode():
        return torch.cat([backbone(one.expand(-1, 3, -1, -1)).last_hidden_state for one in images.split(8)])


def standardised(images: torch.Tensor) -> torch.Tensor:
    return (images - images.mean((2, 3), keepdim=True)) / images.std((2, 3), keepdim=True)


def frozen_detector(images: torch.Tensor, labels: np.ndarray, people: np.ndarray) -> None:
    """A logistic regression on frozen features, fitted on everyone and then without each person in turn."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import scale

    features = frozen_maps(standardised(images), stages=1).mean((2, 3)).numpy()
    for left_out in (None, *np.unique(people)):
        kept = people != left_out
        LogisticRegression(C=0.1, class_weight="balanced").fit(scale(features[kept]), labels[kept])


def small_network(images: torch.Tensor, labels: np.ndarray) -> nn.Module:
    """A user's own detector, trained for 40 epochs."""
    layers = [nn.Conv2d(1, 16, 3, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU()]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 1), nn.Flatten(0))
    optimiser = torch.optim.AdamW(network.parameters(), lr=0.01)
    images, targets = standardised(images), torch.tensor(labels).float()
    for _ in range(40):
        for batch in torch.randperm(len(images)).split(16):
            optimiser.zero_grad()
            functional.binary_cross_entropy_with_logits(network(images[batch]), targets[batch]).backward()
            optimiser.step()
    return network.eval()


def own_detector(images: torch.Tensor, labels: np.ndarray, people: np.ndarray) -> None:
    """The small network, trained on everyone and then on two thirds of the people."""
    small_network(images, labels)
    kept = ~np.isin(people, np.unique(people)[2::3])
    small_network(images[kept], labels[kept])


def solve_head(maps: torch.Tensor, labels: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """A linear discriminant analysis of the aligned cells, and the filters that whiten its output."""
    maps = maps - maps.mean(0)
    cells = maps.transpose(0, 1).flatten(1)
    total = cells @ cells.T / cells.shape[1]
    variances, directions = torch.linalg.eigh(total)
    reduced = torch.einsum("nchw,cd->ndhw", maps, (directions / variances.sqrt())[:, -48:])
    within = torch.zeros_like(total)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        best = functional.conv2d(reduced[rows], reduced[rows], padding=3).flatten(2).argmax(2)
        for first, second in combinations(range(len(rows)), 2):
            down, right = divmod(int(best[first, second]), 7)
            moved = maps[rows[second]].roll((down - 3, right - 3), (1, 2))
            differences = (maps[rows[first]] - moved).flatten(1)
            within += differences @ differences.T
    within += 0.3 * within.diagonal().mean() * torch.eye(len(within))
    inverse = torch.linalg.cholesky(within).inverse()
    projection = (inverse.T @ torch.linalg.eigh(inverse @ total @ inverse.T).eigenvectors)[:, -48:]

    patches = functional.unfold(torch.einsum("nchw,cd->ndhw", maps, projection), 3, padding=1)
    patches = patches.transpose(0, 1).flatten(1)
    variances, directions = torch.linalg.eigh(patches @ patches.T)
    return projection, (directions * (variances / variances.mean() + 0.1) ** -0.25 @ directions.T)[4::9]


def matcher(images: torch.Tensor, labels: np.ndarray, people: np.ndarray, folds: int = 1) -> None:
    """The head on frozen features of local contrast. With five folds, three of them train each time."""
    logarithms = (images + 0.02).log()
    contrast = standardised(logarithms - functional.avg_pool2d(logarithms, 17, 1, 8)).asinh()
    maps = frozen_maps(functional.interpolate(contrast, 128, mode="area")).sqrt().contiguous()
    fold_of = np.unique(people, return_inverse=True)[1] % folds
    for fold in range(folds):
        trains = (fold_of - fold) % folds < 3
        solve_head(maps[trains], labels[trains])


if __name__ == "__main__":
    row, data = sys.argv[1], np.load(sys.argv[2])
    arguments = torch.from_numpy(data["images"])[:, None], data["labels"], data["people"]
    if row in ("folds", "held-out"):
        matcher(*arguments, folds=5 if row == "folds" else 1)
    else:
        {"pad": frozen_detector, "own": own_detector}[row](*arguments)
