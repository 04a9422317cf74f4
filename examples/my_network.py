"""A network that a run trains: candy-bio verify PROTOCOL --pipeline my_network.py --pipeline mc"""

import copy

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

from candy_bio.baselines import CosineMatcher, TorchStep


def new_network():
    """From regions (B, 1, H, W) to embeddings (B, 512). Put your own layers here."""
    layers = [nn.AvgPool2d(2), nn.InstanceNorm2d(1)]
    for inputs, outputs in [(1, 8), (8, 16), (16, 32)]:
        layers += [nn.Conv2d(inputs, outputs, 5, stride=2), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(4), nn.BatchNorm2d(32), nn.Flatten())


def contrastive_loss(embeddings, labels):
    """It is low if each region is nearer to its own subject's regions than to the rest of the batch."""
    unit = functional.normalize(embeddings)
    is_itself = torch.eye(len(unit), dtype=torch.bool)
    log_shares = (10 * unit @ unit.T).masked_fill(is_itself, -1e4).log_softmax(dim=1)
    is_mated = (labels[:, None] == labels) & ~is_itself
    return -log_shares[is_mated].sum() / is_mated.sum().clamp(min=1)


class MyNetwork(TorchStep):
    lazy_fit = True  # X is then read from disk as it is needed, and knows whose each region is

    def __init__(self, module, epochs=12, learning_rate=0.003):
        super().__init__(module, device="cpu")
        self.epochs = epochs
        self.learning_rate = learning_rate

    def fit(self, X, y):
        training, validation = X.to_torch().split(0.2)  # a fifth of the people only validate
        optimiser = torch.optim.AdamW(self.module.parameters(), self.learning_rate)
        self.history_, best, least_loss = [], None, float("inf")
        for epoch in range(1, self.epochs + 1):
            loss = self.mean_loss(training, optimiser)
            validation_loss = self.mean_loss(validation)
            if validation_loss < least_loss:
                best, least_loss = copy.deepcopy(self.module), validation_loss
            self.history_.append({"step": epoch, "loss": loss, "validation_loss": validation_loss})
            X.progress(f"loss {loss:.3f}", epoch, self.epochs)
        self.module = best
        return self

    def mean_loss(self, dataset, optimiser=None):
        """The loss over one pass through the dataset. With an optimiser, the network learns from it."""
        is_training = optimiser is not None
        self.module.train(is_training)
        losses = []
        for regions, labels in DataLoader(dataset, batch_size=32, shuffle=is_training):
            with torch.set_grad_enabled(is_training):
                loss = contrastive_loss(self.module(regions), labels)
            if is_training:
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            losses.append(loss.item())
        return sum(losses) / len(losses)


def pipeline():
    return [("network", MyNetwork(new_network())), ("matcher", CosineMatcher())]
