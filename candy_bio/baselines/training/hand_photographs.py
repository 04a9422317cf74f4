"""Colour photographs of open hands, labelled from their landmarks, for the hand finder to learn from.

A folder holds the photographs and `landmarks.csv`. Each row of that table has a file's name without its
ending, and then x and y of 21 landmarks in the order of MediaPipe Hands: the wrist, four points along the
thumb, and the knuckle, two joints and tip of each finger from the index to the little one.
"""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.database import read_image
from candy_bio.imaging.regions.foreground import largest_blob
from candy_bio.imaging.regions.views import resizing
from candy_bio.simulation.truth import FOREARM, HAND, THUMB
from candy_bio.simulation.varied.hands.whole_hand import HandLayer

_SIDE = 220
"""A photograph is resized until its longer side has this many pixels, like a simulated scene."""
_KNUCKLE_SPAN_MM = 62
"""The usual distance between the knuckles of the index and the little finger."""
_FINGER_BASES = (0.45, 0.45, 0.48, 0.58)
"""Each finger leaves the palm at this share of the way from its knuckle to its first joint."""
_WRIST, _THUMB, _KNUCKLES = 0, slice(2, 5), slice(5, None, 4)


class Photograph(NamedTuple):
    colours: NDArray[np.uint8]
    """(H, W, 3)."""
    labels: NDArray[np.uint8]
    """What each pixel shows, as in `Truth`."""
    px_per_mm: float

    def grey(self, rng: np.random.Generator) -> NDArray[np.float32]:
        """A random mix of the colours, from 0 to 255."""
        return (self.colours @ rng.dirichlet((1, 1, 1))).astype(np.float32)

    def cut_out(self, rng: np.random.Generator) -> HandLayer:
        """The hand alone, to be put in front of another background."""
        skin = (self.labels > 0).astype(np.float32)
        # The outermost pixels are mixed with the old background, so they take the level of those within.
        inner = cv2.erode(skin, np.ones((3, 3), np.uint8))
        grey = self.grey(rng)
        extended = cv2.GaussianBlur(grey * inner, (0, 0), 1.5) / (cv2.GaussianBlur(inner, (0, 0), 1.5) + 1e-4)
        light = np.where(inner > 0, grey, extended) / np.quantile(grey[inner > 0], 0.7)
        softened = light ** rng.uniform(0.4, 1.1)  # skin has less contrast in infrared light
        cover = cv2.GaussianBlur(skin, (0, 0), 0.7)
        return HandLayer(softened.astype(np.float32), cover, self.labels, self.px_per_mm)


def read_photographs(folder: Path) -> list[Photograph]:
    """Every photograph that the folder's `landmarks.csv` names, with its labels."""
    table = folder / "landmarks.csv"
    try:
        rows = pd.read_csv(table, dtype={"name": str}).set_index("name")
        landmarks = rows.to_numpy(float).reshape(len(rows), 21, 2)
    except (OSError, ValueError, KeyError):
        raise InputError(
            f"{table} is missing or unreadable; it needs a column `name`, and then x and y of 21 landmarks"
        ) from None
    files = {file.stem: file for file in sorted(folder.rglob("*")) if file.is_file()}
    photographs = []
    for name, points in zip(rows.index, landmarks, strict=True):
        if name not in files or not np.isfinite(points).all():
            raise InputError(f"{name} in {table} lacks a photograph or some landmarks; remove its row")
        colours = read_image(files[name])
        if colours.ndim != 3 or colours.dtype != np.uint8:
            raise InputError(f"{files[name]} is not an 8-bit colour photograph; remove its row from {table}")
        photographs.append(label_photograph(colours[..., :3], points))
    return photographs


def label_photograph(colours: NDArray[np.uint8], landmarks: NDArray[np.float64]) -> Photograph:
    """Resize a photograph, and give each pixel of skin the label of the nearest bone."""
    zoom = _SIDE / max(colours.shape[:2])
    resized: NDArray[Any] = cv2.resize(colours, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
    shape = resized.shape[:2]
    # Landmarks count from the picture's corner, and OpenCV from the middle of the first pixel.
    points = np.c_[landmarks - 0.5, np.ones(21)] @ resizing(colours.shape, shape)[:2].T
    wrist, thumb, knuckles = points[_WRIST], points[_THUMB], points[_KNUCKLES]
    fingers = points[5:].reshape(4, 4, 2)
    span = float(np.linalg.norm(knuckles[0] - knuckles[3]))

    palm = cv2.convexHull(np.vstack([points[:2], knuckles]).round().astype(np.int32))
    to_palm = _distance_from(cv2.fillConvexPoly(np.zeros(shape, np.uint8), palm, (1,)))
    to_thumb, *to_fingers = (_distance_from(_line(shape, bones)) for bones in (thumb, *fingers))
    elbow = wrist + 2 * (wrist - knuckles.mean(axis=0))
    to_forearm = _distance_from(_line(shape, np.array([wrist, elbow])))
    to_bones = np.minimum.reduce([to_palm, to_thumb, *to_fingers])
    possible = (np.minimum.reduce(to_fingers) < 0.36 * span) | (np.minimum(to_palm, to_thumb) < 0.5 * span)
    skin = _skin(resized, certain=to_bones < 0.02 * span, possible=possible | (to_forearm < 0.65 * span))

    labels = np.full(shape, HAND, np.uint8)
    labels[_share_of_way(shape, knuckles.mean(axis=0), wrist) > 1] = FOREARM
    nearest = np.argmin([to_palm, *to_fingers, to_thumb], axis=0)
    for number, (finger, base) in enumerate(zip(fingers, _FINGER_BASES, strict=True), 1):
        labels[(nearest == number) & (_share_of_way(shape, *finger[:2]) > base)] = number
    across = knuckles[0] - knuckles[3]
    thumb_stands_out = (thumb[-1] - knuckles[0]) @ across > 0.15 * span**2
    if thumb_stands_out:
        labels[(nearest == 5) & (_share_of_way(shape, *thumb[:2]) > 0.15)] = THUMB
    return Photograph(resized, labels * skin, span / _KNUCKLE_SPAN_MM)


def _skin(colours: NDArray[np.uint8], certain: NDArray[Any], possible: NDArray[Any]) -> NDArray[np.bool_]:
    """The pixels that GrabCut takes for skin. It starts from those that are more colourful than the rest."""
    saturation = cv2.cvtColor(colours, cv2.COLOR_RGB2HSV)[..., 1]
    level = (np.median(saturation[certain]) + np.median(saturation[~possible])) / 2
    marks = np.where(saturation > level, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    marks[~possible] = cv2.GC_BGD
    marks[certain] = cv2.GC_FGD
    cv2.setRNGSeed(0)
    cv2.grabCut(colours, marks, (0, 0, 1, 1), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK)
    return largest_blob(np.isin(marks, (cv2.GC_FGD, cv2.GC_PR_FGD)), opening=1)


def _line(shape: tuple[int, ...], points: NDArray[np.float64]) -> NDArray[Any]:
    """A picture that is 1 on the line through these points."""
    return cv2.polylines(np.zeros(shape, np.uint8), [points.round().astype(np.int32)], False, (1,))


def _distance_from(drawn: NDArray[Any]) -> NDArray[Any]:
    """Each pixel's distance from the nearest one that is 1."""
    return cv2.distanceTransform(1 - drawn, cv2.DIST_L2, 5)


def _share_of_way(shape: tuple[int, ...], start: NDArray[Any], end: NDArray[Any]) -> NDArray[Any]:
    """How far each pixel lies along the way from `start`, which gives 0, to `end`, which gives 1."""
    rows, columns = np.indices(shape)
    way = end - start
    return ((columns - start[0]) * way[0] + (rows - start[1]) * way[1]) / (way @ way)
