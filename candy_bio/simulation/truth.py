"""What is known of each pixel of a simulated picture."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

FINGERS = {"index": 1, "middle": 2, "ring": 3, "little": 4}
HAND, OBJECT, THUMB, FOREARM = 5, 6, 7, 8


@dataclass(frozen=True, eq=False)
class Truth:
    """What each pixel of a camera shows, on the surface nearest to it.

    Attributes
    ----------
    labels : (H, W) array of uint8
        0 for the background, 1 to 4 as in `FINGERS`, 5 for the rest of a hand, 6 for any other object.
        Where a whole hand is in view, 7 is the thumb and 8 the forearm.
    veins : (H, W) array of bool
        Where a vein under living skin can be seen.
    normals : (H, W, 3) array of float32
        Unit normals of the shape, without wrinkles; 0 on the background.
    """

    labels: NDArray[np.uint8]
    veins: NDArray[np.bool_]
    normals: NDArray[np.float32]

    @property
    def mask(self) -> NDArray[np.bool_]:
        """The pixels that show anything but the background."""
        return self.labels > 0

    def finger(self, name: str) -> NDArray[np.bool_]:
        """Return the pixels of the finger with this name, such as "index"."""
        return self.labels == FINGERS[name]
