"""Perspective projection of a surface, with its hidden parts removed."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.jit import kernel
from candy_bio.rigs import Camera
from candy_bio.simulation.optics.surfaces import Grid, Patch, Plane

TISSUE_INDEX = 1.4
MARGIN_PX = 8
NEAREST_MM = 1

# What a vertex carries, and so a pixel: 1 / depth, the normal, the place in the material's maps, and how
# far that place shifts for each mm that a pigment is buried.
NEARNESS, NORMAL, PLACE, PARALLAX, PLANES = 0, slice(1, 4), slice(4, 6), slice(6, 8), 8


@dataclass(frozen=True, eq=False)
class Projection:
    """The pixels of the window that a surface falls in."""

    window: tuple[slice, slice]
    labels: NDArray[np.uint8]
    planes: Plane

    def look_up(self, texture: Plane, px_per_mm: float, depth_mm: float = 0) -> Plane:
        """A material's map, as the camera sees it. It is mirrored beyond its edges."""
        column, row = (
            cv2.addWeighted(place, px_per_mm, parallax, px_per_mm * depth_mm, 0)
            for place, parallax in zip(self.planes[PLACE], self.planes[PARALLAX], strict=True)
        )
        return np.asarray(cv2.remap(texture, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))


def project(patches: list[Patch], camera: Camera) -> Projection:
    meshes = [_vertices(patch, camera) for patch in patches]
    pixels = np.concatenate([mesh[..., PLANES:].reshape(-1, 2) for mesh in meshes])
    size = np.array([camera.width, camera.height])
    left, top = np.clip(pixels.min(axis=0) - MARGIN_PX, 0, size - MARGIN_PX).astype(int)
    right, bottom = np.clip(pixels.max(axis=0) + MARGIN_PX, MARGIN_PX, size).astype(int)
    labels = np.zeros((bottom - top, right - left), np.uint8)
    planes = np.zeros((PLANES, *labels.shape), np.float32)
    for mesh, patch in zip(meshes, patches, strict=True):
        mesh[..., PLANES:] -= (left, top)
        _draw(mesh, patch.label, labels, planes)
    return Projection((slice(top, bottom), slice(left, right)), labels, planes)


def _unit(vectors: Grid) -> Grid:
    return vectors / np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]


def _vertices(patch: Patch, camera: Camera) -> Plane:
    """(rows, columns, PLANES + 2), ending in the pixel's column and row."""
    points = patch.points - camera.position_mm
    up, right = (_unit(np.gradient(points, axis=axis)) for axis in (0, 1))
    sight = _unit(points) / TISSUE_INDEX
    sense = np.sign(
        [patch.places[0, -1, 0] - patch.places[0, 0, 0], patch.places[-1, 0, 1] - patch.places[0, 0, 1]]
    )
    parallax = np.stack([np.einsum("...i,...i", sight, tangent) for tangent in (right, up)], axis=-1) * sense
    nearness = 1 / np.maximum(-points[..., 2:], NEAREST_MM)
    centre = ((camera.width - 1) / 2, (camera.height - 1) / 2)
    pixel = points[..., :2] * nearness * (camera.focal_px, -camera.focal_px) + centre
    return np.concatenate(
        [nearness, _unit(np.cross(right, up)), patch.places, parallax, pixel], axis=-1, dtype=np.float32
    )


@kernel
def _draw(mesh: Plane, label: int, labels: NDArray[np.uint8], planes: Plane) -> None:
    """Fill the two triangles of each cell, where they face the camera and are the nearest so far."""
    height, width = labels.shape
    x, y, slack = PLANES, PLANES + 1, np.float32(-1e-4)  # the slack closes cracks between triangles
    for i in range(mesh.shape[0] - 1):
        for j in range(mesh.shape[1] - 1):
            for half in range(2):
                a, b, c = mesh[i, j], mesh[i + 1, j + 1 - half], mesh[i + half, j + 1]
                bx, by, cx, cy = b[x] - a[x], b[y] - a[y], c[x] - a[x], c[y] - a[y]
                area = bx * cy - by * cx
                if area <= 0:
                    continue
                top, bottom = max(int(np.ceil(min(a[y], b[y], c[y]))), 0), int(max(a[y], b[y], c[y])) + 1
                left, right = max(int(np.ceil(min(a[x], b[x], c[x]))), 0), int(max(a[x], b[x], c[x])) + 1
                for row in range(top, min(bottom, height)):
                    for column in range(left, min(right, width)):
                        dx, dy = np.float32(column) - a[x], np.float32(row) - a[y]
                        to_b, to_c = (dx * cy - dy * cx) / area, (bx * dy - by * dx) / area
                        to_a = np.float32(1) - to_b - to_c
                        nearness = to_a * a[NEARNESS] + to_b * b[NEARNESS] + to_c * c[NEARNESS]
                        if min(to_a, to_b, to_c) >= slack and nearness > planes[NEARNESS, row, column]:
                            labels[row, column] = label
                            for k in range(PLANES):
                                planes[k, row, column] = to_a * a[k] + to_b * b[k] + to_c * c[k]
