"""The light that one surface sends to one camera: diffuse, mirrored, and scattered under the skin.

The kernels work on `LANES` pixels at a time. The last vector of a row is moved left to fit, and so overlaps
the one before it. A kernel that updates pixels in place masks that overlap out.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.vectors import LANES, floats, load, maximum, minimum, ramp, sqrt, store, where
from candy_bio.rigs import Bank, Camera, Rig
from candy_bio.simulation.optics.raster import NEARNESS, NORMAL, Projection
from candy_bio.simulation.optics.surfaces import Plane, Surface, blur

BEAM_SLOPE = 0.18
"""A bank is brighter on its own side of the view, by this share for each working distance."""
VIGNETTING = 0.3
PENUMBRA_MM = 2.5
BOUNCED = 0.05
"""Share of the light that reaches a surface from the housing and from its own other parts."""


class LitSurface:
    """One surface as one camera sees it, ready to be painted under any of the rig's lights.

    What each bank and each wavelength contributes is cached, since the frames of a capture share it.
    """

    def __init__(self, surface: Surface, camera: Camera, rig: Rig) -> None:
        self.material = material = surface.material
        self.projection = projection = Projection(surface, camera)
        self._camera, self._distance = camera, rig.distance_mm
        self._px_per_mm = camera.focal_px / rig.distance_mm
        self.cover: Plane = (projection.planes[NEARNESS] > 0).astype(np.float32)
        if material.outline is not None:
            self.cover *= projection.look_up(material.outline)
        self._amounts = [
            projection.look_up(pigment.amount, pigment.depth_mm) for pigment in material.pigments
        ]
        self._lights = self._shaded(rig.banks)
        self._colours: dict[int, Plane] = {}
        self._transmitted: dict[int, Plane] = {}

    def paint(self, canvas: Plane, banks: Sequence[int], wavelength: int) -> None:
        """Draw the surface over the canvas, under the mean light of the rig's banks with these indices."""
        if len(banks) == 1:
            direct, mirrored = self._lights[banks[0]]
        elif sorted(banks) == list(range(len(self._lights) - 1)):
            direct, mirrored = self._lights[-1]
        else:
            direct, mirrored = self._lights[list(banks)].mean(axis=0)
        colour = self._colour(wavelength)
        rows, columns = self.projection.window
        if self.material.clear:
            # Light crosses a film twice, and the shadow of its way in is out of focus.
            if wavelength not in self._transmitted:
                self._transmitted[wavelength] = colour * self._spread(colour)
            canvas[rows, columns] *= self._transmitted[wavelength]
            canvas[rows, columns] += cv2.scaleAdd(direct, 0.04, mirrored)
            return
        share = float(self.material.translucency)
        spread = self._spread(direct) if share else direct
        _paint(canvas, rows.start, columns.start, self.cover, colour, direct, spread, share, mirrored)

    def _spread(self, plane: Plane) -> Plane:
        """Blur light by as much as it scatters inside the material. This is done at half size, for speed."""
        half = blur(np.asarray(cv2.pyrDown(plane)), self.material.scatter_mm * self._px_per_mm / 2)
        return np.asarray(cv2.resize(half, plane.shape[::-1]))

    def _colour(self, wavelength: int) -> Plane:
        """Return the share of light that each pixel reflects at a wavelength, after all pigments."""
        if wavelength not in self._colours:
            log = np.full_like(self.cover, math.log(self.material.reflectance.at(wavelength)))
            for amount, pigment in zip(self._amounts, self.material.pigments, strict=True):
                cv2.scaleAdd(amount, -pigment.absorption.at(wavelength), log, dst=log)
            self._colours[wavelength] = cv2.exp(log, log)
        return self._colours[wavelength]

    def _shaded(self, banks: Sequence[Bank]) -> Plane:
        """Return each bank's direct and mirrored light, and last their means, as (banks + 1, 2, H, W)."""
        camera, material = self._camera, self.material
        rows, columns = self.projection.window
        relief = (
            np.zeros_like(self.cover) if material.relief is None else self.projection.look_up(material.relief)
        )
        lights = np.empty((len(banks) + 1, 2, *relief.shape), np.float32)
        for bank, (direct, _) in zip(banks, lights[:-1], strict=True):
            self._cast_shadows(bank, direct)
        axis = (camera.width - 1) / 2 - columns.start, (camera.height - 1) / 2 - rows.start
        settings = (*axis, camera.focal_px, self._distance, material.gloss, material.roughness)
        directions = np.array([bank.direction for bank in banks], np.float32)
        padded = cv2.copyMakeBorder(relief, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
        padded[0], padded[-1] = padded[1], padded[-2]
        _shade(self.projection.planes, padded, directions, tuple(map(float, settings)), lights)
        return lights

    def _cast_shadows(self, bank: Bank, lit: Plane) -> None:
        """Fill `lit` with the share of a bank's light that reaches each pixel, which is 0 in full shadow.

        The rays to a lamp beside the lens are parallel in the coordinates (x, y, 1 / depth). So the shadows
        are found in one sweep across the picture. For a lamp at the side, the picture is transposed first.
        """
        x, y, z = bank.direction
        nearness = self.projection.planes[NEARNESS]
        sideways = abs(x) > abs(y)
        along, across = (x, -y) if sideways else (-y, x)
        if abs(along) < 1e-3:
            lit.fill(1)
            return
        fall = z / (abs(along) * self._camera.focal_px * self._distance)
        heights = cv2.transpose(nearness) if sideways else nearness
        swept = np.empty_like(lit.T, order="C") if sideways else lit
        ceilings = np.zeros((2, heights.shape[1] + 2), np.float32)
        sharpness = self._distance**2 / PENUMBRA_MM
        _sweep_shadows(heights, along > 0, across / abs(along), fall, sharpness, ceilings, swept)
        if sideways:
            cv2.transpose(swept, lit)


@kernel
def _sweep_shadows(
    heights: Plane, from_below: bool, drift: float, fall: float, sharpness: float, ceilings: Plane, lit: Plane
) -> None:
    """Fill `lit` row by row, moving away from the light.

    `ceilings` holds the height below which each column is in shadow, for the last row and for this one. With
    each row, that height drops by `fall`, and moves aside by `drift` columns.
    """
    rows, columns = heights.shape
    aside, weight = (2, drift) if drift > 0 else (0, -drift)
    for step in range(rows):
        row, last = rows - 1 - step if from_below else step, step & 1
        for start in range(0, columns, LANES):
            column = min(start, columns - LANES)
            height = load(heights, (row, column))
            shadow = (1 - weight) * load(ceilings, (last, column + 1)) - fall
            shadow += weight * load(ceilings, (last, column + aside))
            store(lit, (row, column), minimum(maximum(1 - (shadow - height) * sharpness, 0), 1))
            store(ceilings, (1 - last, column + 1), maximum(shadow, height))


@kernel
def _shade(
    planes: Plane, relief: Plane, directions: Plane, settings: tuple[float, ...], lights: Plane
) -> None:
    """Compute each bank's direct light by Lambert's law, and its mirrored light by the GGX model.

    On entry, the direct light in `lights` holds the share that is not in shadow. `relief` has a border of one
    pixel.
    """
    axis_x, axis_y, focal, distance, gloss, roughness = settings
    banks, rows, columns = len(directions), planes.shape[1], planes.shape[2]
    width, tilt = roughness * roughness, focal / distance / 2
    for row in range(rows):
        for start in range(0, columns, LANES):
            column = min(start, columns - LANES)
            x, y = (ramp() + (column - axis_x)) * (1 / focal), floats((axis_y - row) / focal)
            # The normal, tilted by the fine relief.
            slope_x = load(relief, (row + 1, column + 2)) - load(relief, (row + 1, column))
            slope_y = load(relief, (row, column + 1)) - load(relief, (row + 2, column + 1))
            nz = load(planes, (NORMAL + 2, row, column))
            nx = load(planes, (NORMAL, row, column)) - slope_x * tilt * nz
            ny = load(planes, (NORMAL + 1, row, column)) - slope_y * tilt * nz
            scale, ray = 1 / sqrt(nx * nx + ny * ny + nz * nz + 1e-12), 1 / sqrt(x * x + y * y + 1)
            to_eye = (nz - nx * x - ny * y) * ray * scale
            power = load(planes, (NEARNESS, row, column)) * distance * (1 - VIGNETTING * (1 - ray * ray))
            unlit = ramp() >= start - column
            all_direct = all_mirrored = floats(0)
            for bank in range(banks):
                lx, ly, lz = directions[bank, 0], directions[bank, 1], directions[bank, 2]
                to_light, aside = (nx * lx + ny * ly + nz * lz) * scale, lx * x + ly * y
                halfway = 2 + 2 * (lz - aside) * ray  # squared length of light + eye
                aligned = minimum((to_light + to_eye) * (to_light + to_eye), halfway)
                lobe = aligned * width + (halfway - aligned)
                direct = load(lights, (bank, 0, row, column))
                direct *= where(unlit, maximum(to_light, 0) * power * (1 + BEAM_SLOPE * aside), 1)
                mirrored = direct * (gloss * width) * halfway / (lobe * lobe)
                store(lights, (bank, 0, row, column), direct)
                store(lights, (bank, 1, row, column), mirrored)
                all_direct, all_mirrored = all_direct + direct, all_mirrored + mirrored
            store(lights, (banks, 0, row, column), all_direct * (1 / banks))
            store(lights, (banks, 1, row, column), all_mirrored * (1 / banks))


@kernel
def _paint(
    canvas: Plane,
    top: int,
    left: int,
    cover: Plane,
    colour: Plane,
    direct: Plane,
    spread: Plane,
    share: float,
    mirrored: Plane,
) -> None:
    """Blend a surface into the canvas at (`top`, `left`), as far as `cover` says.

    Of its diffuse light, `share` is taken from `spread`, which has scattered under the surface, and the rest
    from `direct`.
    """
    rows, columns = cover.shape
    for row in range(rows):
        for start in range(0, columns, LANES):
            at = row, min(start, columns - LANES)
            diffuse = (1 - share) * load(direct, at) + share * load(spread, at) + BOUNCED
            light = diffuse * load(colour, at) + load(mirrored, at)
            place = top + row, left + at[1]
            behind, unpainted = load(canvas, place), ramp() >= start - at[1]
            store(canvas, place, where(unpainted, behind + load(cover, at) * (light - behind), behind))
