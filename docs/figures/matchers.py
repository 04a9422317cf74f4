"""Draw the figures of the pages on `ridge` and the classical matchers. All are simulated.

Run it from the project's root: python docs/figures/matchers.py
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from PIL import Image
from sklearn.pipeline import Pipeline

from candy_bio.baselines import default_region
from candy_bio.baselines.ridge import ridge
from candy_bio.baselines.verification import classical
from candy_bio.imaging.ridge.fields.field import ZERO
from candy_bio.simulation import DorsalPresentation

IMAGES = Path(__file__).parents[1] / "images"
ORANGE, BLUE = np.array([0.9, 0.45, 0.0]), np.array([0.1, 0.55, 1.0])  # they add up to white


def region_of(person: int, capture: int = 1) -> np.ndarray:
    scene = DorsalPresentation(person, capture=capture)
    picture = scene.render(scene.rig.cameras[0], scene.rig.sequence[0])
    return default_region("dorsal").transform([picture])[0]


def save_row(name: str, pictures: dict[str, np.ndarray]) -> None:
    """Write the titled pictures side by side, as a PNG with a palette, which makes a smaller file."""
    figure = Figure(figsize=(1.9 * len(pictures), 2.3), layout="constrained")
    for axes, (title, picture) in zip(figure.subplots(1, len(pictures)), pictures.items(), strict=True):
        axes.imshow(picture, cmap="gray")
        axes.set_title(title, fontsize=9)
        axes.set_axis_off()
    figure.savefig(IMAGES / name, dpi=90)
    Image.open(IMAGES / name).convert("RGB").quantize(128).save(IMAGES / name, optimize=True)


def overlay(reference: np.ndarray, probe: np.ndarray, to_reference: np.ndarray) -> np.ndarray:
    """The reference in orange, and the moved probe in blue."""
    first, second = (np.asarray(one, np.float32) for one in (reference, probe))
    first, second = (np.minimum(one / np.percentile(one[one > 0], 90), 1) for one in (first, second))
    moved = cv2.warpAffine(second, to_reference, first.shape[::-1])
    return np.clip(first[..., None] * ORANGE + moved[..., None] * BLUE, 0, 1)


def ridge_field() -> None:
    region = region_of(1)
    template = ridge("dorsal")["veins"].apply(region)
    _, cosine, sine, _ = np.moveaxis(template["fine"] - float(ZERO), 2, 0)
    strength = np.asarray(template["veins"]) / template["veins"].max()
    hue = np.arctan2(sine, cosine) / (2 * np.pi) % 1
    direction = hsv_to_rgb(np.dstack([hue, np.ones_like(hue), np.sqrt(strength)]))
    save_row("ridge-field.png", {"region": region, "strength": strength, "direction, as colour": direction})


def pairs(name: str, pipeline: Pipeline, picture_of: Callable[[Any], np.ndarray]) -> None:
    """A mated pair before and after its alignment, and a non-mated pair after it."""
    reference, mated, other = pipeline["veins"].transform([region_of(1), region_of(1, 2), region_of(2)])
    matcher = pipeline["matcher"]
    pictures = {"same hand,\nnot aligned": overlay(picture_of(reference), picture_of(mated), np.eye(2, 3))}
    for title, probe in {"same hand": mated, "another hand": other}.items():
        score = matcher.compare([reference], [probe]).item()
        aligned = overlay(picture_of(reference), picture_of(probe), matcher.align(reference, probe))
        pictures[f"{title}, aligned:\nscore {score:.2f}"] = aligned
    save_row(name, pictures)


def vein_maps() -> None:
    region = region_of(1)
    names = ("mc", "wld", "rlt", "pc", "gabor")
    maps = {name: getattr(classical, name)("dorsal")["veins"].apply(region) for name in names}
    save_row("baselines-maps.png", {"region": region, **maps})


if __name__ == "__main__":
    ridge_field()
    pairs("ridge-pairs.png", ridge("dorsal"), lambda template: template["veins"])
    vein_maps()
    pairs("baselines-pairs.png", classical.mc("dorsal"), lambda veins: veins)
