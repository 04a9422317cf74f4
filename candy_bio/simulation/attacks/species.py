"""Tables of what each simulated attack is made of. No value was measured on a real instrument."""

from typing import Literal, NamedTuple


class Species(NamedTuple):
    """One of the Candy paper's attacks."""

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
    """A screen's usual settings. `pitch_mm` is the distance between its pixels."""

    pitch_mm: float
    gamma: float
    """Of the whole path from the attacker's picture to the screen; 1 would keep the tones."""
    black: float
    """Light that a black pixel gives, as a share of white."""
    grid: float = 0.025
    """Contrast of the dark gaps between pixels, for a camera that resolves them."""
    blur_mm: float = 0.2
    glare: float = 0
    """The brightest reflection of the sensor's lamp, as a share of white."""
    flicker: float = 0
    """Depth of the bands that pulsed dimming leaves under a rolling shutter."""
    levels: int = 256
    sharpening: float = 0
    """How much the attacker boosts fine detail beforehand, to make up for the blur."""
    photographed: bool = False
    """The attacker took the picture with a phone, and did not steal the sensor's own."""


# The dorsal-hand paper's 5-inch 1080x1920 phone and 7-inch 600x1024 tablet. The tones are nominal.
ARTEFACTS = {
    "artefact1": Display(pitch_mm=0.0577, gamma=1.15, black=0.003, photographed=True),
    "artefact2": Display(pitch_mm=0.1498, gamma=0.9, black=0.008, photographed=True),
}
DISPLAYS = ARTEFACTS | {
    "laptop": Display(pitch_mm=0.25, gamma=1.1, black=0.01, grid=0.03, blur_mm=0.15, glare=0.03),
    "oled": Display(pitch_mm=0.06, gamma=1.05, black=0, grid=0.01, blur_mm=0.1, glare=0.08, flicker=0.008),
    "e-paper": Display(pitch_mm=0.085, gamma=0.95, black=0.08, grid=0, blur_mm=0.15, levels=32),
    "calibrated": Display(pitch_mm=0.08, gamma=1, black=0.001, grid=0, blur_mm=0.1, sharpening=0.5),
}


class Printer(NamedTuple):
    """A printer's usual settings."""

    screen: Literal["halftone", "dither", "continuous"]
    """How greys are made: by a grid of dots that grow, by scattered drops, or by the amount of dye."""
    pitch_mm: float
    """The distance between dots, drops or pixels."""
    gamma: float
    """Above 1 where dots spread, and so darken the middle tones."""
    grain: float
    """Unevenness of the toner or the dye, as a share of white."""
    banding: float
    """Streaks that the drum or the head leaves along its travel, as a share of white."""
    sharpening: float = 0
    """How much the driver or the attacker boosts fine detail beforehand."""


PRINTERS = {
    "laser": Printer("halftone", pitch_mm=0.24, gamma=1.2, grain=0.008, banding=0.004),
    "copier": Printer("halftone", pitch_mm=0.39, gamma=1.45, grain=0.015, banding=0.008, sharpening=1),
    "inkjet": Printer("dither", pitch_mm=0.04, gamma=1.1, grain=0.002, banding=0.004),
    "dye-sublimation": Printer("continuous", pitch_mm=0.17, gamma=0.9, grain=0.001, banding=0.002),
    "photo-lab": Printer("continuous", pitch_mm=0.085, gamma=1, grain=0.002, banding=0, sharpening=0.6),
}


class Paper(NamedTuple):
    """A paper's usual properties."""

    black: float
    """Light that the darkest print returns, as a share of the blank paper's."""
    spread_mm: float
    """How far ink wicks, and light scatters, inside the sheet."""
    fibres: float
    """Contrast of the sheet's own cloudy structure."""
    glare: float
    """The brightest reflection of the sensor's lamp, as a share of white."""


PAPERS = {
    "office": Paper(black=0.07, spread_mm=0.2, fibres=0.008, glare=0),
    "matte": Paper(black=0.04, spread_mm=0.12, fibres=0.003, glare=0),
    "glossy": Paper(black=0.01, spread_mm=0.08, fibres=0.001, glare=0.12),
    "film": Paper(black=0.004, spread_mm=0.04, fibres=0, glare=0.02),
}
