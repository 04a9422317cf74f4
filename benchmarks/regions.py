"""How often four simulated fingers are found and rightly named, and what each region step costs."""

import argparse
from collections import defaultdict
from functools import partial

import cv2
import numpy as np
from harness import cpu_seconds

from candy_bio.baselines.regions import default_region
from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.hand import label_fingers
from candy_bio.imaging.intensity import normalise
from candy_bio.simulation import candy_catalogue, dorsal_catalogue
from candy_bio.simulation.varied.shots import Shot

RIGHT = 0.7
"""The least intersection over union, for every one of the four fingers."""
VIEWS = {
    "as captured": (1, 0),
    "halved": (0.5, 0),
    "doubled": (2, 0),
    "turned by +15 degrees": (1, 15),
    "turned by -15 degrees": (1, -15),
}


def viewed(picture: np.ndarray, scale: float, degrees: float, interpolation: int) -> np.ndarray:
    height, width = picture.shape
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    turned = cv2.warpAffine(picture, turn, (width, height), flags=interpolation)
    return cv2.resize(turned, None, fx=scale, fy=scale, interpolation=interpolation)


def worst_overlap(image: np.ndarray, truth: np.ndarray) -> float:
    try:
        found = label_fingers(normalise(image))
    except AcquisitionError:
        return 0.0
    pairs = ((found == finger, truth == finger) for finger in (1, 2, 3, 4))
    return min(np.count_nonzero(mask & true) / np.count_nonzero(mask | true) for mask, true in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=120)
    cv2.setNumThreads(1)
    frames = candy_catalogue(subjects=parser.parse_args().subjects).query("role == 'vein'")
    frames = frames.groupby(["person", "hand", "capture"]).sample(1, random_state=0)  # any camera and band
    overlaps = defaultdict(list)
    for source in frames.source:
        image, truth = source.load(), source.truth().labels
        for name, view in VIEWS.items():
            pair = viewed(image, *view, cv2.INTER_LINEAR), viewed(truth, *view, cv2.INTER_NEAREST)
            overlaps[name].append(worst_overlap(*pair))
    print(f"Simulated captures whose four fingers all have an IoU of at least {RIGHT}")
    for name, values in overlaps.items():
        right = np.count_nonzero(np.array(values) >= RIGHT)
        print(f"{name:24}{right}/{len(values)}   median of the worst finger {np.median(values):.2f}")

    hand = normalise(frames.source.iloc[0].load())
    finger = np.asarray(default_region("hand").find(hand)[1])[:, 40:180]
    dorsal = normalise(dorsal_catalogue(1).source[0].load())
    palm = normalise(Shot("hand", 1, sensor=2).load())
    pictures = {"hand": hand, "finger": finger, "dorsal": dorsal, "palm": palm}
    for anatomy, picture in pictures.items():
        find = partial(default_region(anatomy).find, cv2.resize(picture, (640, 480)))
        print(f"{anatomy:24}{1e3 * cpu_seconds(find, 30):.1f} ms at 640x480")


if __name__ == "__main__":
    main()
