"""Running the two shipped region networks, which have learnt from simulated scenes alone."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks, open_network
from candy_bio.imaging.regions.views import VIEW, channels, resizing

Finder = Literal["skin-finder", "hand-finder"]
CELLS = (VIEW[0] // 2, VIEW[1] // 2)
"""The rows and columns in which the networks answer."""
TO_CELLS = resizing(VIEW, CELLS)


def class_shares(
    finder: Finder, view: NDArray[Any], networks: Networks = SHIPPED_NETWORKS
) -> NDArray[np.float32]:
    """(classes, *CELLS): how much of each cell the network gives each class."""
    (shares,) = open_network(networks[finder], finder).run(None, {"view": channels(view)[None]})
    return shares[0]


def agreement(first: NDArray[Any], second: NDArray[Any]) -> float:
    """The intersection over union of two maps of shares."""
    return float(np.minimum(first, second).sum() / (np.maximum(first, second).sum() + 1e-6))
