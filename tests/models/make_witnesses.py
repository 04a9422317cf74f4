"""Writes the simulated pictures in candy_bio/models/witnesses. A new anatomy needs one."""

import cv2
import numpy as np

from candy_bio import simulation
from candy_bio.core.anatomies import ANATOMIES
from candy_bio.imaging.intensity import normalise
from candy_bio.models.witness import PICTURES

if __name__ == "__main__":
    for anatomy in ANATOMIES:
        papers = {"hand": simulation.candy_catalogue, "dorsal": simulation.dorsal_catalogue}
        rows = papers[anatomy](subjects=1) if anatomy in papers else simulation.sensor_catalogue(anatomy, 1)
        picture = normalise(rows["source"].iloc[0].load())
        scale = min(1, 320 / max(picture.shape))
        small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        cv2.imwrite(str(PICTURES / f"{anatomy}.png"), np.round(255 * small).astype(np.uint8))
