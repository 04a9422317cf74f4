"""Draw the figure of the page on networks, from simulated hands. It downloads the backbone of `resnet`.

Run it from the project's root: python docs/figures/networks.py
The tutorial's own commands make my-network-losses.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from candy_bio.baselines import load_pipeline
from candy_bio.baselines.learning.augmentation import vein_input
from candy_bio.database import Dorsal

IMAGES = Path(__file__).parents[1] / "images"


def stages() -> None:
    """One hand's region, its local contrast, and the three strongest channels of its template."""
    rows = Dorsal(subjects=7).catalogue.query("species == '' and capture <= 3")
    pipeline = load_pipeline("resnet", "dorsal")
    regions = pipeline["region"].transform([source.load() for source in rows["source"]])
    subjects = list(rows["person"] + rows["hand"])
    network = pipeline["network"].fit(regions[6:], subjects[6:])  # the first person does not train
    [template] = network.transform(regions[:1])

    figure = Figure(figsize=(8, 1.95), layout="constrained")
    region, contrast, *channels = figure.subplots(1, 5)
    region.imshow(np.asarray(regions[0]), cmap="gray")
    region.set_title("Region", fontsize=10)
    contrast.imshow(vein_input(regions[0], network.shape_), cmap="gray")
    contrast.set_title("Local contrast", fontsize=10)
    for number, (ax, channel) in enumerate(zip(channels, template[::-1], strict=False), 1):
        ax.imshow(channel, cmap="RdBu", vmin=-abs(channel).max(), vmax=abs(channel).max())
        ax.set_title(f"Template, channel {number}", fontsize=10)
    for ax in figure.axes:
        ax.set(xticks=[], yticks=[])
    figure.savefig(IMAGES / "networks-stages.png", dpi=100)


if __name__ == "__main__":
    stages()
