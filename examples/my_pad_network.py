"""An attack detector that is a small network, and stops training when the development group stops gaining.

Let a run train it:      candy-bio pad dorsal/both --pipeline my_pad_network.py
Or train it beforehand:  python my_pad_network.py
"""

import copy

import torch
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression
from torch import nn, optim
from torch.utils.data import DataLoader

import candy_bio
from candy_bio.baselines import PresentationRegion, TorchStep

SIZE = 160  # a smaller region loses the fine detail


def new_network():
    """A fixed filter keeps the fine detail, in which a recapture differs, and two layers learn from that."""
    detail = nn.Conv2d(1, 1, 3, bias=False).requires_grad_(False)
    detail.weight[:] = 10 * torch.tensor([[0, -1, 0], [-1, 4, -1], [0, -1, 0]])
    layers = [detail, nn.Hardtanh(), nn.Conv2d(1, 8, 3, stride=2), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 1))


def trained_network(training, validation, most_epochs=15, patience=4):
    """The network as it was at its best on the validation set. Its output is higher for bona fide."""
    network = new_network()
    optimiser = optim.AdamW(network.parameters(), lr=0.01)

    def loss_of(images, labels):
        return nn.functional.binary_cross_entropy_with_logits(network(images)[:, 0], labels.float())

    best, least_loss, best_epoch = None, float("inf"), 0
    for epoch in range(most_epochs):
        for images, labels in DataLoader(training, batch_size=8, shuffle=True):
            optimiser.zero_grad()
            loss_of(images, labels).backward()
            optimiser.step()
        with torch.no_grad():
            loss = sum(loss_of(*batch).item() for batch in DataLoader(validation, batch_size=32))
        if loss < least_loss:
            best, least_loss, best_epoch = copy.deepcopy(network), loss, epoch
        elif epoch - best_epoch >= patience:
            break
    return best


class Detector(BaseEstimator):
    lazy_fit = True  # X and X_val are read from the cache as they are needed

    def fit(self, X, y, X_val, y_val):
        self.network_ = trained_network(X.to_torch(), X_val.to_torch())
        return self

    def decision_function(self, X):
        return [score for (score,) in TorchStep(self.network_).transform(X)]


def pipeline(anatomy):
    return [PresentationRegion(anatomy, SIZE), Detector()]


def train_beforehand(protocol, **options):
    """Train outside of any run, and then evaluate the network behind a logistic regression."""
    regions = candy_bio.region_dataset(protocol, size=SIZE, **options)
    if "dev" in regions.protocol.groups:
        training, validation = regions, candy_bio.region_dataset(regions.protocol, size=SIZE, group="dev")
    else:
        training, validation = regions.split(0.2)
    network = TorchStep(trained_network(training, validation))
    network.trained_on = regions.people  # a run then refuses to evaluate on them
    steps = [PresentationRegion(regions.protocol.anatomy, SIZE), network, LogisticRegression()]
    return candy_bio.pad(regions.protocol, steps)


if __name__ == "__main__":
    print(train_beforehand("dorsal/both", subjects=16))
