"""A user's own detector network, for `training.py`. Each fit adds a line to fits.log."""

from pathlib import Path

import numpy as np
import torch
from plain_torch import small_network, standardised
from sklearn.base import BaseEstimator

from candy_bio.baselines import load_pipeline


class Detector(BaseEstimator):
    def fit(self, X: np.ndarray, y: np.ndarray) -> "Detector":
        with Path("fits.log").open("a") as log:
            log.write("fit\n")
        self.network_ = small_network(torch.tensor(X)[:, None], y)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self.network_(standardised(torch.tensor(X)[:, None])).numpy()


def pipeline(anatomy: str) -> list:
    return [load_pipeline("hog-svm", anatomy, "pad")[0], Detector()]
