"""One camera's view of one scene, from which all of its frames are made."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.rigs import Camera, Step
from candy_bio.simulation.memory import keep_latest
from candy_bio.simulation.optics.lighting import LitSurface
from candy_bio.simulation.optics.raster import NORMAL, PLACE
from candy_bio.simulation.optics.sensor import RESPONSE, metered_gain, record
from candy_bio.simulation.optics.surfaces import Plane, blur
from candy_bio.simulation.recipes import Recipe, require_one_of
from candy_bio.simulation.seeds import generator
from candy_bio.simulation.truth import Truth

RED, GREEN, BLUE, INFRARED = 610, 540, 460, 850
INFRARED_CUT = 700
ROOM = 0.006
"""The light that the distant room reflects, where a white card reflects 1."""
TREMOR_MM = 0.05
MAX_KEPT_LIGHTS = 8

_step_name = lru_cache(maxsize=256)(str)  # pydantic takes as long to print a step as a frame takes to expose


class View:
    """One camera's view of one scene.

    It caches what its frames share. No frame depends on which others were rendered before it.
    """

    def __init__(self, scene: Recipe, camera: Camera) -> None:
        self._scene, self._camera = scene, camera
        self._name = str(scene)
        self._lights: dict[tuple[tuple[str, ...], int], Plane] = {}
        self._gains: dict[int, float] = {}
        rng = generator("camera", self._name, camera.name)
        self._lens_blur = rng.uniform(0.6, 0.95)
        # Made here and not in a cached_property, whose lock in Python 3.11 lets one thread render at a time.
        self._layers = [LitSurface(surface, camera, scene.rig) for surface in scene.surfaces()]
        # Metered once, with every bank lit, so that a capture's frames keep their ratios.
        every_bank = tuple(bank.name for bank in scene.rig.banks)
        metered = self._light(every_bank, RED if camera.colour else INFRARED)
        self._gain = (rng.lognormal(0, 0.06) if scene.hand_held else 1) * metered_gain(metered)

    def frame(self, step: Step | None, take: int) -> NDArray[Any]:
        """Render the frame of one step, or a dark frame for None. Each `take` has other noise."""
        scene, camera = self._scene, self._camera
        rng = generator("frame", self._name, camera.name, _step_name(step), take)
        tremor = scene.hand_held * TREMOR_MM * camera.focal_px / scene.rig.distance_mm
        shake = rng.normal(0, tremor), rng.normal(0, tremor)
        flicker = rng.normal(1, 0.004)
        channels = self._channels(step)
        frames = [record(light, gain * flicker, camera.full_scale, rng, shake) for light, gain in channels]
        return np.dstack(frames) if camera.colour else frames[0]

    def truth(self) -> Truth:
        """Return what each pixel really shows, on the nearest surface."""
        shape = (self._camera.height, self._camera.width)
        truth = Truth(np.zeros(shape, np.uint8), np.zeros(shape, bool), np.zeros((*shape, 3), np.float32))
        for layer in self._layers:
            projection, material = layer.projection, layer.material
            seen = layer.cover > 0.5
            normals = projection.planes[NORMAL:PLACE][:, seen].T
            truth.labels[projection.window][seen] = projection.labels()[seen]
            truth.normals[projection.window][seen] = normals / np.linalg.norm(normals, axis=1, keepdims=True)
            truth.veins[projection.window][seen] = False
            if material.vessels:
                veins = projection.look_up(material.vessels.mask(), material.vessels.depth_mm)
                truth.veins[projection.window][seen] = veins[seen] > 0.5
        return truth

    def _channels(self, step: Step | None) -> list[tuple[Plane, float]]:
        """Return the light on each of the sensor's colour channels, and the gain that it is exposed with."""
        camera = self._camera
        if step is None or (camera.colour and step.wavelength > INFRARED_CUT):
            return [(np.zeros((camera.height, camera.width), np.float32), 0)] * (3 if camera.colour else 1)
        if camera.colour:
            lights = [self._light(step.banks, band) for band in (RED, GREEN, BLUE)]
            return [((np.maximum(light, 0) * self._gain) ** (1 / 2.2), 1) for light in lights]
        wavelength = step.wavelength or GREEN
        if wavelength not in self._gains:
            # The LEDs of each wavelength drift with their own temperature, from one capture to the next.
            drift = generator("drift", self._name, wavelength).lognormal(0, 0.02 * self._scene.hand_held)
            self._gains[wavelength] = self._gain * drift * RESPONSE.at(wavelength)
        return [(self._light(step.banks, wavelength), self._gains[wavelength])]

    def _light(self, names: tuple[str, ...], wavelength: int) -> Plane:
        """Return the light that reaches the sensor from the named banks, which share the exposure time."""
        if (names, wavelength) not in self._lights:
            banks = [bank.name for bank in self._scene.rig.banks]
            for name in names:
                require_one_of("bank", name, banks)
            canvas = np.full((self._camera.height, self._camera.width), ROOM, np.float32)
            for layer in self._layers:
                layer.paint(canvas, [banks.index(name) for name in names], wavelength)
            if len(self._lights) == MAX_KEPT_LIGHTS:
                self._lights.clear()
            self._lights[names, wavelength] = blur(canvas, self._lens_blur)
        return self._lights[names, wavelength]


view = keep_latest(View, slot=lambda scene, camera: camera.name)
"""Returns the `View` of a scene and a camera, and reuses the latest one of each camera."""
