"""Running the two shipped region networks, which have learnt from simulated scenes alone."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.onnx_models import open_network
from candy_bio.imaging.regions.views import VIEW, channels, resizing

Finder = Literal["skin-finder", "hand-finder"]
CELLS = (VIEW[0] // 2, VIEW[1] // 2)
"""The rows and columns in which the networks answer."""
TO_CELLS = resizing(VIEW, CELLS)


def class_shares(finder: Finder, view: NDArray[Any]) -> NDArray[np.float32]:
    """(classes, *CELLS): how much of each cell the network gives each class."""
    (shares,) = _network(finder).run(None, {"view": channels(view)[None]})
    return shares[0]


@cache
def _network(finder: Finder) -> Any:
    return open_network(Path(__file__).with_name(f"{finder}.onnx"), finder)


def agreement(first: NDArray[Any], second: NDArray[Any]) -> float:
    """The intersection over union of two maps of shares."""
    return float(np.minimum(first, second).sum() / (np.maximum(first, second).sum() + 1e-6))
