"""What each attack species is made of."""

from typing import Literal, NamedTuple


class Species(NamedTuple):
    form: Literal["sheet", "cut-out", "transparency", "glove"]
    laser: bool = False
    """Printed with toner, and not with an inkjet's dye."""
    glossy: bool = False
    marker: bool = False
    """The veins are traced with a black marker."""


# Table 1 of the Candy paper. It names no printer for B4; only toner would show in the infrared.
SPECIES = {
    "A1": Species("sheet", laser=True, glossy=True),
    "A2": Species("sheet", laser=True),
    "A3": Species("sheet", glossy=True),
    "A4": Species("sheet"),
    "B1": Species("sheet", laser=True, glossy=True, marker=True),
    "B2": Species("sheet", laser=True, marker=True),
    "B3": Species("glove", marker=True),
    "B4": Species("transparency", laser=True, glossy=True),
    "B5": Species("cut-out", laser=True, glossy=True),
    "B6": Species("cut-out", laser=True),
    "B7": Species("sheet", glossy=True, marker=True),
    "B8": Species("sheet", marker=True),
    "B9": Species("cut-out", glossy=True),
    "B10": Species("cut-out"),
}


class Display(NamedTuple):
    pitch_mm: float
    gamma: float
    """Of the whole path from the phone's camera to the screen; 1 would keep the tones."""
    black: float
    """Backlight that leaks through a black pixel, as a share of white."""


# The dorsal-hand paper's 5-inch 1080x1920 phone and 7-inch 600x1024 tablet. The tones are nominal.
ARTEFACTS = {
    "artefact1": Display(pitch_mm=0.0577, gamma=1.15, black=0.003),
    "artefact2": Display(pitch_mm=0.1498, gamma=0.9, black=0.008),
}
