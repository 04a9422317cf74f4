"""What counts as a vein in each kind of region, and how far to search."""

from dataclasses import replace
from typing import NamedTuple

from candy_bio.core.anatomies import Anatomy, traits_of
from candy_bio.imaging.ridge.fields.field import Lines
from candy_bio.imaging.ridge.search.pose import Search


class Tuning(NamedTuple):
    """All the settings for one kind of region."""

    lines: Lines
    search: Search
    search_gain: float
    """Puts the search's agreement on the scale of the refinement."""
    strong_lines: Lines | None = None
    """Where `lines` take in the skin's own texture: the plain veins, which must agree as well."""
    chance_weight: float = 0.75
    """The chance spread is that of one pose. The best of a wide search depends less on the patterns."""
    gain: float = 1
    """One dataset may hold both outlines and crops, so their non-mated scores must be about as high."""


# A finger is shaded like a cylinder and creased at its joints. Its width gives its scale, and the frame
# may hide part of that width. Nothing tells its tip from its base.
FINGER = Tuning(
    Lines(
        sigma=0.85, drawn_out=1.25, margin=4, fade=1, rounded=20, shading=(12, 4), steepness=0.15,
        creases=0.65, troughs=0.55, knee=3, local=0.3, surround=(10, 3.5),
    ),
    Search(
        shift=(17.6, 31),
        turns=((0, 1.33, 9), (3.2, 1.22, 5), (7, 1.15, 3), (175.5, 1.06, 2), (180, 1.13, 3)),
        least_agreement=4.5,
        rival=0.9,
    ),
    search_gain=0.67,
)  # fmt: skip
# One that is seen from base to tip is placed better. It is lit from the front, so its skin shows more.
WHOLE_FINGER = Tuning(
    replace(FINGER.lines, sigma=1, margin=6, rounded=40, steepness=0.25, creases=0.8, troughs=0.4),
    Search((8.8, 31), ((0, 1.15, 9), (2, 1.13, 7), (4.2, 1.08, 4)), 4.7),
    search_gain=1.4,
    chance_weight=1,
)
# The back of a hand has knuckles and tendons, most of all at its rim.
OUTLINED_PATCH = Tuning(
    Lines(
        sigma=1, drawn_out=1, margin=4, fade=16, rounded=0, shading=(5, 5), steepness=0.8,
        creases=0, troughs=0.6, knee=3, local=0.2, surround=(5, 5),
    ),
    Search((17, 17), tuple((degrees, 1.11, 3) for degrees in range(0, 37, 4)), 4.8),
    search_gain=0.56,
    chance_weight=0.25,
    gain=4,
)  # fmt: skip
# A crop may hold two or three strong veins, which many people share. The faint ones must count as much.
CROP = Tuning(
    replace(
        OUTLINED_PATCH.lines, sigma=1, margin=3, fade=1, steepness=0.3, knee=0.6, local=0.85, surround=(5, 5)
    ),
    Search(
        (27, 32),
        tuple((4.4 * step, *((1.39, 9) if step < 5 else (1.33, 7))) for step in range(8)),
        4.45,
        rival=0.8,
    ),
    search_gain=0.65,
    strong_lines=replace(
        OUTLINED_PATCH.lines, sigma=1.3, margin=3, fade=1, steepness=0.9, knee=10, local=0, surround=(5, 5)
    ),
)


def tuning_for(anatomy: Anatomy, cropped: bool) -> Tuning:
    """The settings for an anatomy. `cropped` says that the region is a rectangle of skin, with no outline."""
    traits = traits_of(anatomy)
    if traits.shape == "strip":
        return WHOLE_FINGER if traits.oriented else FINGER
    return CROP if cropped or traits.cropped else OUTLINED_PATCH
