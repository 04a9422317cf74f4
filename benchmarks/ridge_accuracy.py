"""`ridge` on degraded real images, and on probes that have the right shape but not the right veins.

A sample that cannot be used scores below everything, so it counts as an error when it is mated.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import cv2
import numpy as np
import pandas as pd
from harness import real_data

from candy_bio.baselines.ridge import ridge
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import AcquisitionError
from candy_bio.metrics import choose_threshold, d_prime, eer
from candy_bio.simulation import candy_catalogue, dorsal_catalogue

SETS: dict[str, Anatomy] = {"dorsal": "dorsal", "finger_cluttered": "finger", "finger_mmcbnu": "finger"}
FAILED = -2.0
rng = np.random.default_rng(0)


def turned(image: np.ndarray) -> np.ndarray:
    height, width = image.shape
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), rng.choice((-15, 15)), 1)
    return cv2.warpAffine(image, turn, (width, height))


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": lambda image: image,
    "noise, sigma 10": lambda image: image + rng.normal(0, 10, image.shape),
    "blur, sigma 3": lambda image: cv2.GaussianBlur(image, (0, 0), 3),
    "quarter contrast": lambda image: 96 + image / 4,
    "half size": lambda image: cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "double size": lambda image: cv2.resize(image, None, fx=2, fy=2),
    "turned 15 degrees": turned,
}
SHAPES = {"square": cv2.MORPH_RECT, "disc": cv2.MORPH_ELLIPSE}
CLOSINGS = {"dorsal": (31,), "finger": (31, 91)}  # 31 pixels are narrower than the veins of these fingers


def templates(anatomy: Anatomy, images: Sequence[np.ndarray]) -> list[Any]:
    """For each image, its parts' templates, or None."""
    steps = ridge(anatomy)[:-1]

    def attempt(image: np.ndarray) -> Any:
        try:
            return steps.transform([image])
        except AcquisitionError:
            return None

    return [attempt(image) for image in images]


def scores(anatomy: Anatomy, references: list[Any], probes: list[Any]) -> np.ndarray:
    """(references, probes, parts)"""
    pipeline = ridge(anatomy)
    table = np.full((len(references), len(probes), len(pipeline[0].parts)), FAILED)
    rows, columns = ([i for i, each in enumerate(side) if each] for side in (references, probes))
    for part in range(table.shape[2]):
        usable = [references[i][part] for i in rows], [probes[i][part] for i in columns]
        table[..., part][np.ix_(rows, columns)] = pipeline[-1].compare(*usable)
    return table


def accepted(attempts: np.ndarray, threshold: float) -> str:
    return f"{np.count_nonzero(attempts >= threshold)}/{attempts.size}"


def real_set(name: str, anatomy: Anatomy) -> None:
    """Only the probes are changed, which is harder than changing both sides alike."""
    lists = real_data() / name / "protocols" / "all" / "dev"
    enrolled, probing = (pd.read_csv(lists / f"for_{use}.csv", dtype=str) for use in ("enrolling", "probing"))
    first, second = (
        [cv2.imread(str(real_data() / name / "images" / path), cv2.IMREAD_GRAYSCALE) for path in table.path]
        for table in (enrolled, probing)
    )
    same = np.equal.outer(enrolled.subject_id.to_numpy(), probing.subject_id.to_numpy())
    mated = same & np.not_equal.outer(enrolled.path.to_numpy(), probing.path.to_numpy())
    references, thresholds = templates(anatomy, first), {}
    print(f"\n{name}: {mated.sum()} mated, {(~same).sum()} non-mated")
    print(f"{'probes':20}{'EER':>8}{'FNMR':>8}{'d-prime':>9}{'lowest mated':>14}{'highest non-mated':>19}")
    for change, apply in CHANGES.items():
        changed = [np.clip(apply(image), 0, 255).round().astype(np.uint8) for image in second]
        table = scores(anatomy, references, templates(anatomy, changed))[..., 0]
        high, low = table[mated], table[~same]
        thresholds[change] = choose_threshold(high, low, "fmr=0.1%")
        rates = f"{eer(high, low):8.2%}{np.mean(high < thresholds[change]):8.2%}"
        print(f"{change:20}{rates}{d_prime(high, low):9.1f}{high.min():14.2f}{low.max():19.2f}")
    for size, (shape, code) in product(CLOSINGS[anatomy], SHAPES.items()):
        element = cv2.getStructuringElement(code, (size, size))
        erased = templates(anatomy, [cv2.morphologyEx(image, cv2.MORPH_CLOSE, element) for image in second])
        attempts = scores(anatomy, references, erased)[mated]
        print(f"closed with a {size}-pixel {shape}: {accepted(attempts, thresholds['none'])} accepted")


def other_veins(anatomy: Anatomy, frames: pd.DataFrame) -> None:
    """Each impostor is the enrolment picture itself, rendered again with other veins."""
    first, second = (frames.source[frames.capture == capture] for capture in (1, 2))
    references = templates(anatomy, [source.load() for source in first])
    table = scores(anatomy, references, templates(anatomy, [source.load() for source in second]))
    same = np.eye(len(table), dtype=bool)
    threshold = choose_threshold(table[same].ravel(), table[~same].ravel(), "fmr=0.1%")
    attempts = []
    for reference, source in zip(references, first, strict=True):
        twins = [replace(source.scene, veins=n).render(source.camera, source.step) for n in range(1, 6)]
        attempts.append(scores(anatomy, [reference], templates(anatomy, twins)))
    print(f"simulated {anatomy}: {accepted(np.array(attempts), threshold)} accepted,", end=" ")
    print(f"and {accepted(table[same], threshold)} mated")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subjects", type=int, default=120, help="simulated people")
    subjects = parser.parse_args().subjects
    cv2.setNumThreads(1)
    for name, anatomy in SETS.items():
        real_set(name, anatomy)
    print("\nThe same shape, skin and pose with other veins, at FMR 0.1%")
    p5 = "role == 'vein' and hand == 'right' and camera == 'left' and wavelength == 850 and shot == 1"
    other_veins("hand", candy_catalogue(subjects=subjects).query(p5))
    other_veins("dorsal", dorsal_catalogue(subjects).query("species == ''"))


if __name__ == "__main__":
    main()
