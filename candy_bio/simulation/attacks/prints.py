"""The Candy paper's prints on paper and film, made from one stolen 850 nm picture of the target."""

from dataclasses import replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.rigs import Step
from candy_bio.simulation.attacks.handiwork import cut_along, marker_strokes
from candy_bio.simulation.attacks.species import SPECIES
from candy_bio.simulation.memory import keep_latest
from candy_bio.simulation.optics.rendering import INFRARED, View
from candy_bio.simulation.optics.surfaces import NEUTRAL, Material, Pigment, Plane, Spectrum, blur, mottle
from candy_bio.simulation.people.poses import held_pose
from candy_bio.simulation.recipes import HandRecipe


class Stolen(NamedTuple):
    """The attacker's picture of a hand, with masks of the hand and of its veins.

    The hand is life-sized, upright and in the middle. The first row of each array is at the bottom.
    """

    picture: Plane
    hand: Plane
    veins: Plane
    px_per_mm: float


@keep_latest
def printed(source: HandRecipe) -> Material:
    """Return the material of a printed attack. Each has its own paper, printer settings and handiwork."""
    species = SPECIES[source.species]
    rng = source.generator("instrument")
    stolen = _stolen(replace(source, species=""))
    scale = stolen.px_per_mm
    pigments = (_ink(stolen, species.laser, rng),)
    if species.form == "transparency":
        roughness = rng.uniform(0.03, 0.06)
        return Material(
            NEUTRAL.times(0.92), scale, pigments, gloss=0.08, roughness=roughness, scatter_mm=3, clear=True
        )
    strokes = (marker_strokes(stolen.veins, scale, 0.25, rng),) if species.marker else ()
    white = rng.uniform(0.75, 0.9)
    fibres_mm = rng.uniform(0.001, 0.003) * (1 if species.glossy else 3)
    return Material(
        reflectance=NEUTRAL.times(white)._replace(nm950=white * rng.uniform(0.93, 1)),
        px_per_mm=scale,
        pigments=pigments + strokes,
        relief=fibres_mm * mottle(rng, stolen.picture.shape, 0.5 * scale),
        outline=cut_along(stolen.hand, scale, rng) if species.form == "cut-out" else None,
        gloss=rng.uniform(0.03, 0.05) if species.glossy else rng.uniform(0.015, 0.035),
        roughness=rng.uniform(0.07, 0.18) if species.glossy else rng.uniform(0.35, 0.6),
    )


def _ink(stolen: Stolen, laser: bool, rng: np.random.Generator) -> Pigment:
    """Return the toner or the dye with which a laser or an inkjet printer reproduces the picture."""
    shape, scale = stolen.picture.shape, stolen.px_per_mm
    tone = blur(stolen.picture, (0.12 if laser else 0.2) * scale) ** rng.uniform(0.9, 1.6)
    # The halftone is finer than a camera resolves. Its grain shows, and so do the bands of a drum or a head.
    grain = rng.uniform(0.015, 0.05) * mottle(rng, shape, 0.35 * scale)
    bands = rng.uniform(0, 0.02) * mottle(rng, shape, 1.2 * scale, stretch=300)
    tone += (grain + bands) * np.sqrt(np.maximum(tone * (1 - tone), 0))
    darkest = rng.uniform(0.04, 0.08)
    density = -np.log(darkest + (1 - darkest) * np.clip(tone, 0, 1))
    # Carbon toner absorbs at every wavelength. An inkjet's dyes are nearly clear in the infrared.
    if laser:
        return Pigment(density, Spectrum(1, 1, 1, 0.97, rng.uniform(0.92, 0.97)))
    dye = rng.uniform(0.04, 0.16)
    return Pigment(density, Spectrum(1, 1, 1, dye, 0.6 * dye))


@keep_latest
def _stolen(source: HandRecipe) -> Stolen:
    """Take the attacker's picture of a hand with the rig itself, and straighten and centre it."""
    rig, pose = source.rig, held_pose(source)
    camera = min(rig.cameras, key=lambda camera: camera.colour)  # the first infrared one
    view = View(source, camera)
    every_bank = tuple(bank.name for bank in rig.banks)
    frame = view.frame(Step(role="vein", wavelength=INFRARED, banks=every_bank), 0)

    # The map from the straightened picture to the frame, once that is padded by its own width on each side.
    x, y, z = np.subtract(pose.shift, camera.position_mm).tolist()
    px_per_mm = camera.focal_px / -z
    middle = np.array([camera.width - 1, camera.height - 1]) / 2
    cos, sin = np.cos(pose.yaw), np.sin(pose.yaw)
    turn = np.array([[cos, -sin], [-sin, -cos]])
    to_frame = np.c_[turn, middle + px_per_mm * np.array([x, -y]) - turn @ middle + (camera.width, 0)]

    def centred(plane: NDArray[Any]) -> Plane:
        # Beyond the picture's edges, the background goes on sideways and the palm is mirrored downwards.
        wide = np.pad(plane.astype(np.float32), ((0, 0), (camera.width, camera.width)), "edge")
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.asarray(
            cv2.warpAffine(wide, to_frame, plane.shape[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT)
        )

    truth = view.truth()
    return Stolen(centred(frame / frame.max()), centred(truth.mask), centred(truth.veins), px_per_mm)
