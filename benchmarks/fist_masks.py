"""Write the fists that the skin finder learns from, and a mask for each, as OUT/images and OUT/masks.

    python benchmarks/fist_masks.py OUT

In this set the hand is nearer to the lamp than anything else, so a threshold marks it once the bright
sleeves are cut off. These rules only make training labels. The cuffs are model-labelled.
"""

import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
from harness import real_data

from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.regions.foreground import disc, largest_blob

TRAINING_PEOPLE = (1, 5, 7, 9, 13, 15, 17)
HELD_OUT_PEOPLE = (3, 11, 19)
FLOOR_ROW = 112
"""No hand reaches below this row, where the lamp glints on the floor."""
CUFFS = {
    "07_L": (-8, 0.27),
    "07_R": (26, -0.21),
    "15_L": (-7, 0.16),
    "15_R": (8, -0.1),
    "17_L": (10, 0.36),
    "17_R": (37, -0.34),
}
"""A bright sleeve lies above a line, which is given by its row in column 0 and its slope."""


def fist_mask(picture: np.ndarray, hand: str) -> np.ndarray:
    """The largest bright piece, with the dimmer rim where the skin curves away."""
    picture[FLOOR_ROW:] = 0
    first_row, slope = CUFFS.get(hand, (0, 0))
    rows, columns = np.indices(picture.shape)
    picture[rows < first_row + slope * columns] = 0
    skin_level = np.quantile(picture, 0.97)
    bright = largest_blob(picture > 0.62 * skin_level, opening=3).view(np.uint8)
    return (cv2.dilate(bright, disc(2)) > 0) & (picture > 0.4 * skin_level) | (bright > 0)


def main() -> None:
    images, masks = Path(sys.argv[1], "images"), Path(sys.argv[1], "masks")
    for folder in images, masks:
        folder.mkdir(parents=True, exist_ok=True)
    for person in TRAINING_PEOPLE:
        for file in real_data().glob(f"fists/images/{person:02}_*"):
            shutil.copyfile(file, images / file.name)
            mask = fist_mask(normalise(cv2.imread(str(file), cv2.IMREAD_UNCHANGED)), hand=file.stem[:4])
            cv2.imwrite(str(masks / file.name), np.uint8(255) * mask)


if __name__ == "__main__":
    main()
