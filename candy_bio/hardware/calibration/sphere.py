"""Light directions from the highlights on a mirror sphere.

Directions are x right, y up, z towards the camera. The camera is a pinhole whose axis passes through the
middle of the image, so a sphere that is near and off the axis, as on sweet, is still measured right.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.regions.foreground import steepness

DISTANT_FOCAL_PX = 1e6
MIN_RADIUS_PX = 12
MIN_ROUNDNESS = 0.85
MAX_HIGHLIGHT_SHARE = 0.1


def light_directions(
    images: Sequence[NDArray[Any]] | NDArray[Any],
    mask: NDArray[np.bool_] | None = None,
    focal_px: float = DISTANT_FOCAL_PX,
) -> NDArray[np.float64]:
    """Find each light's direction from its highlight on a mirror sphere.

    Parameters
    ----------
    images : (K, H, W) array
        A grey picture of the sphere under each light.
    mask : (H, W) array of bool, optional
        The sphere. Without it, its outline must be visible.
    focal_px : float
        The camera's focal length, in pixels. By default it is distant.

    Returns
    -------
    (K, 3) array
        Unit vectors towards the lights: x right, y up, z towards the camera.
    """
    stack = np.asarray(images, dtype=np.float32)
    mask = find_sphere(stack) if mask is None else mask
    outline = _roundest(mask)
    if outline is None:
        raise AcquisitionError("the mask is not one whole disc")
    # Rays that graze a sphere form a cone, so they all have one dot product with its axis.
    axis = np.linalg.lstsq(_rays(outline, mask.shape, focal_px), np.ones(len(outline)))[0]
    cosine = 1 / np.linalg.norm(axis)
    centre = axis * cosine
    radius = np.sqrt(1 - cosine**2) + 0.5 / focal_px  # the outline runs through the outermost pixels' middles

    # With the sphere's centre at a distance of 1, find where the ray of each highlight meets its surface.
    highlights = np.array([_highlight(image, mask, number) for number, image in enumerate(stack, 1)])
    rays = _rays(highlights, mask.shape, focal_px)
    along = rays @ centre
    distances = along - np.sqrt(np.maximum(along**2 - 1 + radius**2, 0))
    normals = _unit(rays * distances[:, None] - centre)

    # The light lies in the direction in which the surface reflects the ray.
    return rays - 2 * np.sum(rays * normals, axis=1, keepdims=True) * normals


def find_sphere(images: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Return the mask of the disc, dark or bright, that stands out most sharply from its backdrop."""
    # A highlight is in one image and a shadow in few, so the second brightest value shows neither.
    scene = cv2.GaussianBlur(np.sort(images, axis=0)[max(len(images) - 2, 0)], (0, 0), 1)
    darkest, brightest = np.percentile(scene, (0.2, 99.8))
    levels = np.linspace(darkest, brightest, 18)[1:-1]
    outlines = [_roundest(side) for level in levels for side in (scene > level, scene < level)]
    edges = steepness(scene)
    discs = [cv2.fillPoly(np.zeros(scene.shape, np.uint8), [o], (1,)) for o in outlines if o is not None]
    if not discs:
        raise AcquisitionError("the sphere's outline cannot be seen")
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))

    def sharpness(disc: NDArray[Any]) -> float:
        rim = cv2.morphologyEx(disc, cv2.MORPH_GRADIENT, cross) > 0
        return edges[rim].mean()

    return max(discs, key=sharpness) > 0


def _roundest(mask: NDArray[np.bool_]) -> NDArray[Any] | None:
    """Return the (column, row) points around the largest round shape that is wholly in view, or None."""
    height, width = mask.shape
    discs = []
    for contour in cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        points = contour.reshape(-1, 2)
        is_wholly_in_view = points.min() > 0 and (points < (width - 1, height - 1)).all()
        if is_wholly_in_view and len(points) > 4 * MIN_RADIUS_PX:
            radius = cv2.minEnclosingCircle(contour)[1]
            if radius >= MIN_RADIUS_PX and cv2.contourArea(contour) >= MIN_ROUNDNESS * np.pi * radius**2:
                discs.append(points)
    return max(discs, key=len, default=None)


def _highlight(image: NDArray[np.float32], mask: NDArray[np.bool_], number: int) -> NDArray[np.float64]:
    """Return the column and the row of the brightest spot on the sphere. `number` names the light."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1)  # a hot pixel is not a highlight
    body, peak = np.median(smooth[mask]), smooth[mask].max()
    excess = np.where(mask, smooth - (body + peak) / 2, 0).clip(0)
    _, labels = cv2.connectedComponents((excess > 0).astype(np.uint8))
    strongest = np.bincount(labels.ravel(), excess.ravel()).argmax()
    rows, columns = np.nonzero(labels == strongest)
    if peak <= 2 * body or len(rows) > MAX_HIGHLIGHT_SHARE * np.count_nonzero(mask):
        raise AcquisitionError(f"the sphere shows no sharp highlight under light {number}")
    return np.average([columns, rows], axis=1, weights=excess[rows, columns])


def _rays(points: NDArray[Any], shape: tuple[int, ...], focal_px: float) -> NDArray[np.float64]:
    """Return the unit vectors from the camera through these (column, row) points."""
    x, y = points[:, 0] - (shape[1] - 1) / 2, (shape[0] - 1) / 2 - points[:, 1]
    return _unit(np.column_stack([x, y, np.full(len(points), -focal_px)]))


def _unit(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
