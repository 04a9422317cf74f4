"""Running the two networks that find regions, and measuring how far their answers can be trusted.

A finder is shown a view of `VIEW` pixels. It answers for cells of 2 x 2 pixels, with the share of each cell
that it gives to each of its classes.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS, Networks, open_network
from candy_bio.imaging.regions.views import VIEW, channels, resizing

Finder = Literal["skin-finder", "hand-finder"]
CELLS = (VIEW[0] // 2, VIEW[1] // 2)
"""The rows and columns in which the finders answer."""
TO_CELLS = resizing(VIEW, CELLS)


def class_shares(
    finder: Finder, view: NDArray[Any], networks: Networks = SHIPPED_NETWORKS
) -> NDArray[np.float32]:
    """A finder's answer for a view, as (classes, *CELLS). The shares of each cell add up to 1."""
    (shares,) = open_network(networks[finder], finder).run(None, {"view": channels(view)[None]})
    return shares[0]


def agreement(first: NDArray[Any], second: NDArray[Any]) -> float:
    """The intersection over union of two answers for one class."""
    return float(np.minimum(first, second).sum() / (np.maximum(first, second).sum() + 1e-6))


def certainty(shares: NDArray[Any]) -> float:
    """The mean share of one class, over the cells that have some of it. It is 1 if all are 0 or 1."""
    return float(np.square(shares).sum() / (shares.sum() + 1e-6))
