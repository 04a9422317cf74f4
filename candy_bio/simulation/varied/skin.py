"""How dark a sensor finds a person's veins and creases on the day, and crops that are all skin."""

import cv2
import numpy as np

from candy_bio.simulation.optics.surfaces import Material, Plane, blur, mottle
from candy_bio.simulation.people.hands import PALM_CENTRE
from candy_bio.simulation.truth import HAND
from candy_bio.simulation.varied.draws import Draws, Sketch, axes, log_uniform, sometimes


def skin_tone(
    draws: Draws, skin: Material, column: Plane, row: Plane, px_per_mm: float, creases: float = 1
) -> Plane:
    """The share of the light that veins and creases leave at each pixel.

    `column` and `row` give each pixel's place in the skin's maps, in mm. `creases` scales their darkness.
    """
    stains, blood = (pigment.amount for pigment in skin.pigments[:2])
    sensor = draws.sensor
    shrink = max(int(skin.px_per_mm / px_per_mm), 1)

    def looked_up(texture: Plane) -> Plane:
        """A map's value at each pixel, smoothed if the picture is coarser than the map."""
        small = cv2.blur(texture, (shrink, shrink)) if shrink > 1 else texture
        x, y = (skin.px_per_mm * np.asarray(place, np.float32) for place in (column, row))
        return np.asarray(cv2.remap(small, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))

    veins = blur(looked_up(blood), log_uniform(sensor, 0.05, 0.7) * px_per_mm)
    veins *= log_uniform(sensor, 0.6, 4) * draws.visit.lognormal(0, 0.25)
    # Blotches need a stream of their own, since how many numbers they take depends on the shot.
    (blotches,) = draws.visit.spawn(1)
    veins *= np.maximum(1 + 0.25 * mottle(blotches, veins.shape, 14 * px_per_mm), 0)
    veins += draws.visit.uniform(0.005, 0.025) * mottle(blotches, veins.shape, 6 * px_per_mm)
    return np.exp(-veins - creases * log_uniform(sensor, 0.5, 8) * looked_up(stains))


def skin_crop(draws: Draws, skin: Material, shape: tuple[int, int]) -> Sketch:
    """A ready-made region of a palm or a wrist."""
    sensor = draws.sensor
    px_per_mm = max(shape) / log_uniform(sensor, 18, 90) * np.exp(draws.habit(0.04))
    along, across = axes(shape, sensor.choice(4) * 90 + sometimes(sensor, 0.3, 90) + draws.habit(4))
    column, row = np.array([PALM_CENTRE, 50]) + sensor.normal(0, 12, 2) + draws.habit(1.5, 2)
    columns, rows = across / px_per_mm + column, along / px_per_mm + row
    tone = skin_tone(draws, skin, columns, rows, px_per_mm, creases=sensor.random() ** 2)

    # The skin is uneven, and curves away or catches the light towards the crop's edges.
    relief = draws.body.uniform(0, 0.15) * mottle(draws.visit.spawn(1)[0], shape, 0.4 * max(shape))
    rim = sensor.normal(-0.15, 0.3) * (across / np.abs(across).max()) ** sensor.choice([2, 4, 8])
    light = tone ** sensor.uniform(1, 2.5) * np.exp(relief + rim)
    return Sketch(light.astype(np.float32), np.full(shape, HAND, np.uint8))
