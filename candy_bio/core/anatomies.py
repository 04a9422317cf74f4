"""The anatomies, which are the parts of the body that a picture can show.

A new anatomy needs an entry in `ANATOMIES`, and a region step in `baselines.regions`.
"""

from typing import Any, Literal, NamedTuple, TypeAlias

from candy_bio.core.errors import InputError

Anatomy: TypeAlias = str
"""A key of `ANATOMIES`."""


class Traits(NamedTuple):
    """What the rest of the package needs to know of an anatomy."""

    shows: str
    """What is in the picture, for help and messages."""
    shape: Literal["strip", "patch"]
    """A strip is a levelled finger. A patch is about as wide as it is long, and may be turned a little."""
    oriented: bool = False
    """Whether the region step knows which end is which, and sees the whole length."""
    cropped: bool = False
    """Whether the region is cut from inside the skin, and so has no outline."""
    divided: bool = False
    """Whether one picture has several regions, as a hand has fingers."""


ANATOMIES = {
    "hand": Traits("four fingers", "strip", oriented=True, divided=True),
    "finger": Traits("one finger", "strip"),
    "dorsal": Traits("the back of a hand", "patch"),
    "palm": Traits("a palm with the bases of its fingers", "patch", cropped=True),
    "crop": Traits("a ready-made region", "patch", cropped=True),
}
ANATOMY_CHOICES = ", ".join(f"{name} ({traits.shows})" for name, traits in ANATOMIES.items())


def checked_anatomy(anatomy: Any, where: str = "--anatomy") -> Anatomy:
    """The anatomy that a user's word means, in any letter case. `where` says where the word stood."""
    name = str(getattr(anatomy, "value", anatomy)).strip().lower()
    if name not in ANATOMIES:
        raise InputError(f'{where} is "{anatomy}", but must be one of {", ".join(ANATOMIES)}')
    return name


def traits_of(anatomy: Anatomy) -> Traits:
    """The traits of an anatomy. An unknown anatomy is refused."""
    return ANATOMIES[checked_anatomy(anatomy, "anatomy")]
