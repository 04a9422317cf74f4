"""The four fingers of a hand, as both the hand finder and the classical method return them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FINGERS = ("index", "middle", "ring", "little")
NOT_FOUND = "four fingers not found"
"""The reason that a picture without them fails with."""


@dataclass(frozen=True)
class Fingers:
    """Where each of the four fingers lies."""

    labels: NDArray[np.uint8]
    """1 to 4 as in `FINGERS` and 0 elsewhere, in a small picture where the fingers point to the right."""
    from_image: NDArray[np.float64]
    """The 3x3 matrix that takes (x, y, 1) of the image to that picture."""
