"""Draw the picture that explains how regions are found.

    python docs/figures/regions.py

Every hand in it is simulated.
"""

from pathlib import Path

import cv2
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from candy_bio.baselines import default_region
from candy_bio.imaging import hand
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.onnx_models import SHIPPED_NETWORKS
from candy_bio.imaging.regions import palm, skin
from candy_bio.imaging.regions.closing_in import Search, View
from candy_bio.imaging.regions.views import VIEW, whole_view
from candy_bio.simulation.people.hands import palmar_skin
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.varied.camera import photograph
from candy_bio.simulation.varied.draws import Draws
from candy_bio.simulation.varied.hands.hard_scenes import hard_scene
from candy_bio.simulation.varied.hands.skeleton import Gesture
from candy_bio.simulation.varied.hands.whole_hand import hand_layer

IMAGES = Path(__file__).parents[1] / "images"
COLOURS = np.array(colormaps["tab10"].colors)[[0, 1, 2, 3, 8, 4, 9]]
TITLES = "The picture", "First view", "Close view", "The regions"


def scene(seed: int, gesture: Gesture, zoom: float, background: str, narrow_beam: bool = False) -> np.ndarray:
    draws = Draws(*np.random.default_rng(seed).spawn(4))
    material = palmar_skin(Person(1, 0, "dataset"), "right", 0)
    layer = hand_layer(draws, material, (360, 480), left=False, gesture=gesture, zoom=zoom)
    return normalise(photograph(hard_scene(layer, draws, background, narrow_beam), draws, brightest=0.6))


def coloured(view: View) -> np.ndarray:
    """A view, tinted with a colour for each class but the background."""
    shares = np.dstack([cv2.resize(plane, VIEW[::-1]) for plane in view.shares[1:]])
    grey = view.pixels[..., None] * (1 - 0.5 * shares.sum(axis=2, keepdims=True))
    return np.clip(grey + 0.5 * shares @ COLOURS[: shares.shape[2]], 0, 1)


def draw_row(row: list[Axes], anatomy: str, picture: np.ndarray) -> None:
    search = Search(picture, "skin-finder" if anatomy == "dorsal" else "hand-finder", SHIPPED_NETWORKS)
    first = search.view(whole_view(picture.shape))
    if anatomy == "hand":
        close = hand.confirmed_fingers(search, first)
    else:
        close = search.close_in(first, palm._step_closer if anatomy == "palm" else skin._step_closer)
    regions = np.vstack(default_region(anatomy).transform([picture]))
    for axes, image in zip(row, (picture, coloured(first), coloured(close), regions), strict=True):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set(xticks=[], yticks=[])
    row[0].set_ylabel(anatomy, family="monospace")


def main() -> None:
    pictures = {
        "hand": scene(3, Gesture(spread=(12, 8, 20)), 0.8, "wall"),
        "palm": scene(5, Gesture(spread=(5, 5, 5)), 1.9, "room", narrow_beam=True),
        "dorsal": scene(2, Gesture(closed=(1, 1, 1, 1), thumb_across=0.5, shows_back=True), 0.7, "legs"),
    }
    figure = Figure(figsize=(8, 4.9), layout="constrained")
    rows = figure.subplots(len(pictures), len(TITLES), width_ratios=(4, 4, 4, 3.2))
    for row, (anatomy, picture) in zip(rows, pictures.items(), strict=True):
        draw_row(row, anatomy, picture)
    for axes, title in zip(rows[0], TITLES, strict=True):
        axes.set_title(title, size=10)
    figure.savefig(IMAGES / "regions.png", dpi=90)


if __name__ == "__main__":
    main()
