"""Perspective projection of a surface, with its hidden parts removed."""

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.imaging.vectors import LANES, any_lane, floats, load, minimum, ramp, store, where
from candy_bio.rigs import Camera
from candy_bio.simulation.optics.surfaces import Grid, Patch, Plane, Surface

TISSUE_INDEX = 1.4
"""The refractive index of skin, which lessens how far a buried vein shifts when it is seen from the side."""
MARGIN_PX = 8
"""The margin around a surface. Two margins also make every window at least as wide as a vector."""
NEAREST_MM = 1

# The first plane of each value that a vertex carries, and that a pixel gets by interpolation.
NEARNESS = 0  # 1 / depth
NORMAL = 1  # x, y and z
PLACE = 4  # the column and the row in the material's maps
PARALLAX = 6  # how far that column and row shift for each mm that a pigment is buried
LABEL = 8  # the patch's label
PIXEL = 9  # for a vertex only: its column and row in the picture


class Projection:
    """A surface as one camera sees it.

    `window` is the part of the frame that the surface falls in. `planes` holds what each pixel of that window
    shows, in the order of the constants above.
    """

    def __init__(self, surface: Surface, camera: Camera) -> None:
        material = surface.material
        self._meshes = [_vertices(patch, camera, material.px_per_mm) for patch in surface.patches]
        pixels = np.concatenate([mesh[PIXEL:].reshape(2, -1) for mesh in self._meshes], axis=1)
        size, least = np.array([camera.width, camera.height]), 2 * MARGIN_PX
        left, top = np.clip(pixels.min(axis=1) - MARGIN_PX, 0, size - least).astype(int).tolist()
        right, bottom = np.clip(pixels.max(axis=1) + MARGIN_PX, least, size).astype(int).tolist()
        for mesh in self._meshes:
            mesh[PIXEL] -= left
            mesh[PIXEL + 1] -= top
        self.window = slice(top, bottom), slice(left, right)
        self.shape = bottom - top, right - left
        needs_parallax = any(pigment.depth_mm for pigment in material.pigments)
        self.planes = self._drawn(LABEL if needs_parallax else PARALLAX)

    def labels(self) -> NDArray[np.uint8]:
        """Return the label of the patch that each pixel shows, or 0."""
        return self._drawn(LABEL + 1)[LABEL].round().astype(np.uint8)

    def look_up(self, texture: Plane, depth_mm: float = 0) -> Plane:
        """Return one of the material's maps as the camera sees it, if it lies `depth_mm` under the surface.

        The map is mirrored beyond its edges.
        """
        column, row = self.planes[PLACE:PARALLAX]
        if depth_mm:
            column, row = (
                cv2.scaleAdd(self.planes[PARALLAX + n], depth_mm, self.planes[PLACE + n]) for n in (0, 1)
            )
        return np.asarray(cv2.remap(texture, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))

    def _drawn(self, count: int) -> Plane:
        """Rasterise every patch, and return the first `count` planes."""
        planes = np.zeros((count, *self.shape), np.float32)
        for mesh in self._meshes:
            _draw(mesh.reshape(len(mesh), -1), mesh.shape[2], planes)
        return planes


def _dot(first: Grid, second: Grid) -> Grid:
    """Return the dot products of two grids of vectors, whose components are on the first axis."""
    return np.einsum("i...,i...->...", first, second)


def _unit(vectors: Grid) -> Grid:
    return vectors / np.sqrt(_dot(vectors, vectors))


def _vertices(patch: Patch, camera: Camera, px_per_mm: float) -> Plane:
    """Return what each vertex of a patch carries, as (PIXEL + 2, rows, columns)."""
    points = np.subtract(
        patch.points.transpose(2, 0, 1), np.reshape(camera.position_mm, (3, 1, 1)), order="C"
    )
    up, right = map(_unit, np.gradient(points, axis=(1, 2)))
    places = patch.places.transpose(2, 0, 1) * px_per_mm
    sight = _unit(points) * (px_per_mm / TISSUE_INDEX)
    mesh = np.empty((PIXEL + 2, *points.shape[1:]), np.float32)
    mesh[NEARNESS] = nearness = 1 / np.maximum(-points[2], NEAREST_MM)
    mesh[NORMAL:PLACE] = _unit(
        right[[1, 2, 0]] * up[[2, 0, 1]] - right[[2, 0, 1]] * up[[1, 2, 0]]
    )  # right x up
    mesh[LABEL], mesh[PLACE:PARALLAX] = patch.label, places
    mesh[PARALLAX] = _dot(sight, right) * np.sign(places[0, 0, -1] - places[0, 0, 0])
    mesh[PARALLAX + 1] = _dot(sight, up) * np.sign(places[1, -1, 0] - places[1, 0, 0])
    mesh[PIXEL] = (camera.width - 1) / 2 + points[0] * nearness * camera.focal_px
    mesh[PIXEL + 1] = (camera.height - 1) / 2 - points[1] * nearness * camera.focal_px
    return mesh


@kernel
def _draw(mesh: Plane, per_row: int, planes: Plane) -> None:
    """Fill the two triangles of each cell, where they face the camera and are the nearest so far."""
    count, height, width = planes.shape
    x, y = mesh[PIXEL], mesh[PIXEL + 1]
    for triangle in range(2 * (len(x) - per_row)):
        a, half = triangle >> 1, triangle & 1
        if (a + 1) % per_row == 0:  # the last vertex of a row starts no cell
            continue
        b, c = a + per_row + 1 - half, a + half * per_row + 1
        bx, by, cx, cy = x[b] - x[a], y[b] - y[a], x[c] - x[a], y[c] - y[a]
        area = bx * cy - by * cx
        if area <= 0:  # it faces away
            continue
        top, bottom = max(int(np.ceil(min(y[a], min(y[b], y[c])))), 0), int(max(y[a], max(y[b], y[c]))) + 1
        left, right = max(int(min(x[a], min(x[b], x[c]))), 0), int(max(x[a], max(x[b], x[c]))) + 1
        for start in range(left - left % LANES, min(right, width), LANES):
            column = min(start, width - LANES)
            dx = ramp() + column - x[a]
            for row in range(top, min(bottom, height)):
                dy = floats(row) - y[a]
                # The pixel's barycentric weights of the corners a, b and c.
                to_b, to_c = (dx * cy - dy * cx) * (1 / area), (dy * bx - dx * by) * (1 / area)
                to_a = 1 - to_b - to_c
                nearness = to_a * mesh[NEARNESS, a] + to_b * mesh[NEARNESS, b] + to_c * mesh[NEARNESS, c]
                inside = minimum(to_a, minimum(to_b, to_c)) >= -1e-4  # the slack closes cracks
                seen = inside & (nearness > load(planes, (NEARNESS, row, column)))
                if any_lane(seen):
                    for k in range(count):
                        value = to_a * mesh[k, a] + to_b * mesh[k, b] + to_c * mesh[k, c]
                        store(planes, (k, row, column), where(seen, value, load(planes, (k, row, column))))
