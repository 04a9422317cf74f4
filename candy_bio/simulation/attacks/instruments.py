"""Attack instruments, held before the cameras just as a hand would be."""

from dataclasses import replace

import numpy as np

from candy_bio.simulation.attacks.handiwork import marker_strokes
from candy_bio.simulation.attacks.prints import printed
from candy_bio.simulation.attacks.species import SPECIES
from candy_bio.simulation.memory import keep_latest
from candy_bio.simulation.optics.surfaces import (
    Material,
    Patch,
    Pigment,
    Plane,
    Spectrum,
    Surface,
    grid,
    mottle,
)
from candy_bio.simulation.people.hands import hand_of, palmar_skin
from candy_bio.simulation.people.poses import held_pose
from candy_bio.simulation.recipes import HandRecipe

STOLEN_CAPTURE = 0
"""The capture that attacks are made from. It is in no catalogue, so no enrolled picture shares its noise."""
SHEET_MM = (297, 210)
FILM_GAP_MM = 9
# A cut-out has lost the stiffness of its margins, and a film lies on a box.
SLACK = {"transparency": 0.15, "sheet": 1, "cut-out": 3}


def instrument(scene: HandRecipe) -> list[Surface]:
    """Return the surfaces of a scene's attack, posed before the cameras, from the farthest to the nearest."""
    form = SPECIES[scene.species].form
    source = replace(scene, capture=STOLEN_CAPTURE)
    # Each target has an attacker of their own, so that no hand is in two groups of a protocol.
    attacker = replace(scene, cohort=f"attacker of {scene.cohort}", veins=0)
    if form == "glove":
        hand = hand_of(attacker)
        surfaces = [replace(hand, material=_glove(source, hand.material))]
    else:
        surfaces = [_sheet(source, SLACK[form], scene.generator("sag"))]
    if form == "transparency":
        behind = (*scene.generator("aim").normal(0, 2, 2), -FILM_GAP_MM)
        surfaces.insert(0, hand_of(attacker).moved(np.eye(3), behind))
    return list(map(held_pose(scene).place, surfaces))


def _sheet(source: HandRecipe, slack: float, held: np.random.Generator) -> Surface:
    """Build a printed sheet, which bends in proportion to `slack`.

    Its curl and its wrinkles are the same in every capture. Its sag is drawn anew, from `held`.
    """
    material = printed(source)
    permanent = source.generator("curl")
    x = np.linspace(-0.5, 0.5, 61) * SHEET_MM[0]
    y = np.linspace(-0.5, 0.5, 43)[:, None] * SHEET_MM[1]

    across, along, twist = permanent.normal(0, (7e-4, 4e-4, 2e-4)) + held.normal(0, (5e-4, 4e-4, 2e-4))
    bent_x, bent_y = 70 * np.tanh(x / 70), 90 * np.tanh(y / 90)  # the bending levels off towards the edges
    z = across * bent_x**2 + along * bent_y**2 + twist * bent_x * bent_y
    z += 0.12 * mottle(permanent, z.shape, 5)

    # The picture is printed in the middle of the sheet.
    rows, columns = material.pigments[0].amount.shape
    middle = np.array([columns - 1, rows - 1]) / 2 / material.px_per_mm
    places = grid(np.clip(x, -middle[0], middle[0]), y) + middle
    return Surface([Patch(grid(x, y, slack * z), places)], material)


def _glove(source: HandRecipe, skin: Material) -> Material:
    """Return the material of a hand in a latex glove, with the target's veins drawn on it.

    Thin latex veils the wearer's skin, bridges its creases, and has wrinkles of its own.
    """
    rng = source.generator("instrument")
    strokes, wrinkles = _glove_marks(source)
    veil = rng.uniform(0.3, 0.65)
    latex = np.array([0.68, 0.74, 0.78, 0.76, 0.76 * rng.uniform(0.94, 1)])
    veiled = (
        pigment._replace(absorption=pigment.absorption.times(0.7 * (1 - veil))) for pigment in skin.pigments
    )
    return replace(
        skin,
        reflectance=Spectrum(*(veil * latex + (1 - veil) * np.array(skin.reflectance))),
        pigments=(*veiled, strokes),
        relief=wrinkles,
        gloss=rng.uniform(0.025, 0.05),
        roughness=rng.uniform(0.18, 0.36),
        translucency=skin.translucency * (1 - 0.5 * veil),
        vessels=None,
    )


@keep_latest
def _glove_marks(source: HandRecipe) -> tuple[Pigment, Plane]:
    """Return a glove's marker strokes, which copy the target's veins freehand, and its wrinkles."""
    rng = source.generator("marks")
    vessels = palmar_skin(source.owner, source.hand, source.veins).vessels
    assert vessels is not None
    shape, scale = vessels.shape, vessels.px_per_mm
    slack = np.maximum(mottle(rng, shape, 12 * scale) - 0.3, 0)
    wrinkles = rng.uniform(0.02, 0.1) * slack * mottle(rng, shape, 1.3 * scale, stretch=7)
    wrinkles += rng.uniform(0.003, 0.012) * mottle(rng, shape, 0.5 * scale)
    return marker_strokes(vessels.mask(), scale, 0.5, rng), wrinkles
