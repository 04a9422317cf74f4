"""What counts as a vein in each kind of region, and how far to search. docs/ridge.md has the evidence."""

from dataclasses import replace
from typing import NamedTuple

from candy_bio.core.anatomies import Anatomy, traits_of
from candy_bio.imaging.ridge.field import Lines
from candy_bio.imaging.ridge.pose import Search


class Tuning(NamedTuple):
    lines: Lines
    search: Search
    strong_lines: Lines | None = None
    """Where `lines` take in the skin's own texture: the plain veins, which must agree as well."""
    chance_weight: float = 0.75
    """The chance spread is that of one pose. The best of a wide search depends less on the patterns."""
    gain: float = 1
    """One dataset may hold both outlines and crops, so their strangers must score about as high."""


# A finger is shaded like a cylinder and creased at its joints. Its width gives its scale, and the frame
# may hide part of that width. Nothing tells its tip from its base.
FINGER = Tuning(
    Lines(
        sigma=0.85, drawn_out=1.25, margin=4, fade=1, rounded=20, shading=(12, 4), steepness=0.15,
        creases=0.65, troughs=0.55, knee=3, local=0.3, surround=(10, 3.5),
    ),
    Search(
        window=(18, 32), turns=(0, 180), tilts=(-8, -4, 0, 4, 8),
        scales=(0.72, 0.78, 0.85, 0.92, 1, 1.09, 1.18, 1.28, 1.39), rival=0.85,
    ),
)  # fmt: skip
# One that is seen from base to tip is placed better. It is lit from the front, so its skin shows more.
WHOLE_FINGER = Tuning(
    replace(FINGER.lines, sigma=1.05, margin=5, rounded=40, troughs=0.45),
    Search(window=(9, 32), turns=(0,), tilts=(-4, -2, 0, 2, 4), scales=(0.88, 0.94, 1, 1.06, 1.13)),
    chance_weight=1,
)
# The back of a hand has knuckles and tendons, most of all at its rim.
OUTLINED_PATCH = Tuning(
    Lines(
        sigma=1, drawn_out=1, margin=4, fade=16, rounded=0, shading=(5, 5), steepness=0.8,
        creases=0, troughs=0.6, knee=3, local=0.2, surround=(5, 5),
    ),
    Search(window=(18, 16), turns=(0, -16, 16, -32, 32), tilts=(-5.3, 0, 5.3), scales=(0.9, 1, 1.11)),
    chance_weight=0.25,
    gain=4,
)  # fmt: skip
# A crop may hold two or three strong veins, which many strangers share. The faint ones must count as much.
CROP = Tuning(
    replace(
        OUTLINED_PATCH.lines, sigma=1, margin=3, fade=1, steepness=0.3, knee=0.6, local=0.85, surround=(5, 5)
    ),
    Search(
        window=(27, 32),
        turns=(0, -22, 22),
        tilts=(-9, -4.5, 0, 4.5, 9),
        scales=(0.72, 0.8, 0.89, 1, 1.12, 1.25, 1.39),
        rival=0.8,
    ),
    replace(
        OUTLINED_PATCH.lines, sigma=1.3, margin=3, fade=1, steepness=0.9, knee=10, local=0, surround=(5, 5)
    ),
)


def tuning_for(anatomy: Anatomy, cropped: bool) -> Tuning:
    traits = traits_of(anatomy)
    if traits.shape == "strip":
        return WHOLE_FINGER if traits.oriented else FINGER
    return CROP if cropped or traits.cropped else OUTLINED_PATCH
