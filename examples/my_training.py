"""The shortest training loop: candy-bio verify P5 --pipeline my_training.py. See also my_network.py."""

from torch import nn, optim
from torch.utils.data import DataLoader

from candy_bio.baselines import CosineMatcher, TorchStep


class Embedding(TorchStep):
    lazy_fit = True  # X is read from the cache as it is needed, so it need not fit in memory

    def fit(self, X, y):
        regions = X.to_torch()
        model = nn.Sequential(self.module, nn.Linear(64, len(regions.classes))).train()
        optimiser = optim.AdamW(model.parameters(), lr=0.003)
        for epoch in range(10):
            for images, labels in DataLoader(regions, batch_size=16, shuffle=True):
                loss = nn.functional.cross_entropy(model(images), labels)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
            X.progress(f"loss {loss.item():.3f}", epoch + 1, 10)
        return self


features = [nn.Conv2d(1, 8, 7, stride=4), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d((4, 12))]
network = nn.Sequential(*features, nn.Flatten(), nn.Linear(8 * 4 * 12, 64))
pipeline = [Embedding(network), CosineMatcher()]
