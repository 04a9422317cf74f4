"""The light that one surface sends to one camera: diffuse, mirrored, and scattered under the skin."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from candy_bio.imaging.jit import kernel
from candy_bio.rigs import Bank, Camera
from candy_bio.simulation.optics.raster import NEARNESS, NORMAL, project
from candy_bio.simulation.optics.surfaces import Plane, Surface, blur

BEAM_SLOPE = 0.18
"""A bank is brighter on its own side of the view, by this share for each working distance."""
VIGNETTING = 0.3
PENUMBRA_MM = 2.5
BOUNCED = 0.05
"""Share of the light that reaches a surface from the housing and from its own other parts."""


class LitSurface:
    """Keeps what each bank and wavelength contributes, since a capture's frames share them."""

    def __init__(self, surface: Surface, camera: Camera, distance_mm: float) -> None:
        self.material = material = surface.material
        self.projection = projection = project(surface.patches, camera)
        self._camera, self._distance = camera, distance_mm
        self._px_per_mm = camera.focal_px / distance_mm
        self.cover: Plane = (projection.labels > 0).astype(np.float32)
        if material.outline is not None:
            self.cover *= self.look_up(material.outline)
        self._relief = np.zeros_like(self.cover) if material.relief is None else self.look_up(material.relief)
        self._amounts = [self.look_up(pigment.amount, pigment.depth_mm) for pigment in material.pigments]
        rows, columns = (np.arange(part.start, part.stop, dtype=np.float32) for part in projection.window)
        self._rays: tuple[Plane, Plane] = (
            (columns - (camera.width - 1) / 2) / camera.focal_px,
            ((camera.height - 1) / 2 - rows) / camera.focal_px,
        )
        self._by_bank: dict[Bank, tuple[Plane, Plane]] = {}
        self._by_wavelength: dict[int, Plane] = {}

    def look_up(self, texture: Plane, depth_mm: float = 0) -> Plane:
        return self.projection.look_up(texture, self.material.px_per_mm, depth_mm)

    def paint(self, canvas: Plane, banks: Sequence[Bank], wavelength: int) -> None:
        """Draw over what lies behind, under the mean light of `banks`."""
        direct, mirrored = (_mean(planes) for planes in zip(*map(self._light, banks), strict=True))
        colour, behind = self._colour(wavelength), canvas[self.projection.window]
        if self.material.clear:
            # Light crosses a film twice, and the shadow of its way in is out of focus.
            behind *= colour * self._spread(colour)
            behind += mirrored + 0.04 * direct
            return
        share = self.material.translucency
        diffuse: Plane = cv2.addWeighted(direct, 1 - share, self._spread(direct), share, BOUNCED)
        diffuse *= colour
        diffuse += mirrored
        diffuse -= behind
        diffuse *= self.cover
        behind += diffuse

    def _spread(self, plane: Plane) -> Plane:
        half = blur(np.asarray(cv2.pyrDown(plane)), self.material.scatter_mm * self._px_per_mm / 2)
        return np.asarray(cv2.resize(half, plane.shape[::-1]))

    def _colour(self, wavelength: int) -> Plane:
        if wavelength not in self._by_wavelength:
            log = np.full_like(self.cover, math.log(self.material.reflectance.at(wavelength)))
            for amount, pigment in zip(self._amounts, self.material.pigments, strict=True):
                cv2.scaleAdd(amount, -pigment.absorption.at(wavelength), log, dst=log)
            self._by_wavelength[wavelength] = np.exp(log, out=log)
        return self._by_wavelength[wavelength]

    def _light(self, bank: Bank) -> tuple[Plane, Plane]:
        if bank not in self._by_bank:
            planes, material = self.projection.planes, self.material
            finish = (material.gloss, material.roughness)
            settings = np.array([*bank.direction, *finish, self._distance, self._px_per_mm], np.float32)
            direct, mirrored = self._unshadowed(bank), np.empty_like(self.cover)
            _shade(planes[NORMAL], planes[NEARNESS], self._relief, *self._rays, settings, direct, mirrored)
            self._by_bank[bank] = direct, mirrored
        return self._by_bank[bank]

    def _unshadowed(self, bank: Bank) -> Plane:
        """0 in full shadow. Rays to a lamp beside the lens are parallel in (column, row, 1 / depth)."""
        x, y, z = bank.direction
        nearness = self.projection.planes[NEARNESS]
        sideways = abs(x) > abs(y)
        along, across = (x, -y) if sideways else (-y, x)
        if abs(along) < 1e-3:
            return np.ones_like(nearness)
        fall = z / (abs(along) * self._camera.focal_px * self._distance)
        penumbra = PENUMBRA_MM / self._distance**2
        heights = np.ascontiguousarray(nearness.T) if sideways else nearness
        lit = _sweep_shadows(heights, along > 0, across / abs(along), fall, penumbra)
        return np.ascontiguousarray(lit.T) if sideways else lit


def _mean(planes: Sequence[Plane]) -> Plane:
    return planes[0] if len(planes) == 1 else sum(planes[1:], start=planes[0]) / np.float32(len(planes))


@kernel
def _sweep_shadows(heights: Plane, from_below: bool, drift: float, fall: float, penumbra: float) -> Plane:
    """Carry the shadow's ceiling from row to row, away from a light that is `drift` columns aside per row."""
    rows, columns = heights.shape
    lit = np.empty_like(heights)
    ceiling, carried = np.zeros(columns + 2, np.float32), np.zeros(columns + 2, np.float32)
    left, right = np.float32(max(-drift, 0)), np.float32(max(drift, 0))
    zero, one, drop, sharpness = np.float32(0), np.float32(1), np.float32(fall), np.float32(1 / penumbra)
    for step in range(rows):
        row = rows - 1 - step if from_below else step
        for column in range(columns):
            shadow = (
                left * ceiling[column]
                + (one - left - right) * ceiling[column + 1]
                + right * ceiling[column + 2]
                - drop
            )
            lit[row, column] = min(max(one - (shadow - heights[row, column]) * sharpness, zero), one)
            carried[column + 1] = max(shadow, heights[row, column])
        ceiling, carried = carried, ceiling
    return lit


@kernel
def _shade(
    normals: Plane,
    nearness: Plane,
    relief: Plane,
    rays_x: Plane,
    rays_y: Plane,
    settings: Plane,
    direct: Plane,
    mirrored: Plane,
) -> None:
    """Lambert's law and a GGX highlight. `direct` comes in as the unshadowed share of the light."""
    lx, ly, lz, gloss, roughness = settings[0], settings[1], settings[2], settings[3], settings[4]
    distance, tilt = settings[5], settings[6] * np.float32(0.5)
    zero, one, two, width = np.float32(0), np.float32(1), np.float32(2), roughness * roughness
    rows, columns = direct.shape
    slope_x = np.zeros(columns, np.float32)
    for row in range(rows):
        above, below, y = relief[max(row - 1, 0)], relief[min(row + 1, rows - 1)], rays_y[row]
        for column in range(columns - 2):
            slope_x[column + 1] = relief[row, column + 2] - relief[row, column]
        for column in range(columns):
            x, nz = rays_x[column], normals[2, row, column]
            nx = normals[0, row, column] - slope_x[column] * tilt * nz
            ny = normals[1, row, column] - (above[column] - below[column]) * tilt * nz
            scale = one / np.sqrt(nx * nx + ny * ny + nz * nz + np.float32(1e-12))
            ray = one / np.sqrt(x * x + y * y + one)
            to_light, to_eye = (nx * lx + ny * ly + nz * lz) * scale, (nz - nx * x - ny * y) * ray * scale
            halfway = two + two * (lz - lx * x - ly * y) * ray  # squared length of light + eye
            aligned = min((to_light + to_eye) * (to_light + to_eye) / halfway, one)
            lobe = aligned * width + (one - aligned)
            power = (one + np.float32(BEAM_SLOPE) * (lx * x + ly * y)) * nearness[row, column] * distance
            power *= one - np.float32(VIGNETTING) * (one - ray * ray)
            falling = max(to_light, zero) * direct[row, column] * power
            direct[row, column] = falling
            mirrored[row, column] = falling * gloss * width / (lobe * lobe * halfway)
