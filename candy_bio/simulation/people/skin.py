"""Living skin: how a person's reflects light, and how it changes from one capture to the next."""

from dataclasses import replace

import numpy as np

from candy_bio.simulation.optics.surfaces import Material, Pigment, Plane, Spectrum, mottle
from candy_bio.simulation.people.persons import AGE_GROUPS, Person
from candy_bio.simulation.people.vessels import Vessels
from candy_bio.simulation.seeds import generator

PALE_SKIN = Spectrum(0.40, 0.44, 0.62, 0.62, 0.62)
MELANIN = Spectrum(1.0, 0.75, 0.55, 0.16, 0.11)
WATER = Spectrum(0, 0, 0, 0.01, 0.17)
STAINS = Spectrum(3, 3, 2, 1, 0.75)
# Visible light barely reaches the veins, and at 950 nm water shortens the path to them.
BLOOD = Spectrum(0.1, 0.25, 0.6, 1, 0.8)


def living_skin(person: Person, vessels: Vessels, furrows: Plane, rng: np.random.Generator) -> Material:
    """Build a person's skin over `vessels`.

    `furrows` is the depth of its creases in mm, and `rng` draws its finer marks. The result's first pigment
    is the skin's own stains, and the second is the blood.
    """
    traits = generator("skin", person)
    absorbed = traits.gamma(1.5, 0.5) * np.array(MELANIN) + traits.normal(1, 0.25) * np.array(WATER)
    wear = traits.lognormal(0, 0.25) * (1 + 0.2 * AGE_GROUPS.index(person.age_group))
    shape, scale = vessels.shape, vessels.px_per_mm
    grain = mottle(rng, shape, 0.55 * scale, stretch=1.8)
    stains = 0.16 * furrows + 0.006 * wear * grain + 0.008 * mottle(rng, shape, 2.2 * scale)
    blood = traits.lognormal(np.log(0.7), 0.15) * vessels.absorbance()
    return Material(
        reflectance=PALE_SKIN.times(np.exp(-absorbed)),
        px_per_mm=scale,
        pigments=(
            Pigment(stains, STAINS),
            Pigment(blood, BLOOD, vessels.depth_mm),
        ),
        relief=0.011 * wear * grain - furrows,
        gloss=0.028 * traits.lognormal(0, 0.25),
        roughness=traits.uniform(0.26, 0.42),
        translucency=traits.uniform(0.45, 0.7),
        scatter_mm=traits.uniform(1.1, 1.6),
        vessels=vessels,
    )


def vein_depth(person: Person) -> float:
    """Return how deep this person's veins lie, as a multiple of the usual depth."""
    return float(generator("fat", person).lognormal(0.05 if person.gender == "female" else -0.05, 0.11))


def at_capture(skin: Material, rng: np.random.Generator) -> Material:
    """Return the skin as it is in one capture.

    Veins fill and empty with warmth, blood pools in blotches, and sweat adds shine.
    """
    stains, veins, *others = skin.pigments
    shape = veins.amount.shape
    blood = veins.amount * (rng.lognormal(0, 0.15) + 0.15 * mottle(rng, shape, 14 * skin.px_per_mm))
    blood += rng.uniform(0.006, 0.016) * mottle(rng, shape, 4 * skin.px_per_mm)
    dampness = rng.lognormal(0, 0.12)
    return replace(
        skin,
        pigments=(stains, veins._replace(amount=blood), *others),
        gloss=skin.gloss * dampness,
        roughness=skin.roughness / dampness,
    )
