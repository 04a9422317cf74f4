"""`ridge` on real pictures whose veins are erased on both sides, and on dim pictures with stuck pixels."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from harness import prepared_data, real_data

from candy_bio.baselines import default_region
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import Region, with_mask_of
from candy_bio.imaging.ridge.matching import ridge_scores
from candy_bio.imaging.ridge.template import ridge_template
from candy_bio.imaging.vein_pattern import require_vein_pattern
from candy_bio.metrics import eer

MOST_PICTURES = 70
Finder = Callable[[np.ndarray], Region]


def closed(picture: np.ndarray, side: int) -> np.ndarray:
    return cv2.morphologyEx(picture, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))


def skin_blurred(region: Region, sigma: float) -> Region:
    """The region blurred within its mask, so that its outline stays sharp."""
    weights = region.mask.astype(np.float32)
    total, area = (cv2.GaussianBlur(one, (0, 0), sigma) for one in (np.asarray(region) * weights, weights))
    blurred = with_mask_of(region, np.where(region.mask, total / (area + 1e-6), region))
    # It stands for skin that the camera saw like this. A later step's work would not be checked.
    blurred.size_in_picture = region.size_in_picture
    return blurred


ERASURES: dict[str, Callable[[np.ndarray, Finder], Region]] = {
    "none": lambda picture, find: find(picture),
    "closing of 31": lambda picture, find: find(closed(picture, 31)),
    "closing of 91": lambda picture, find: find(closed(picture, 91)),
    "closing of 61, blur of 8": lambda picture, find: find(cv2.GaussianBlur(closed(picture, 61), (0, 0), 8)),
    "blur of 4 in the region": lambda picture, find: skin_blurred(find(picture), 4),
    "blur of 8 in the region": lambda picture, find: skin_blurred(find(picture), 8),
}


def has_pattern(region: Region) -> bool:
    try:
        require_vein_pattern(region)
    except AcquisitionError:
        return False
    return True


def all_pairs(
    anatomy: Anatomy, pictures: list[np.ndarray], make_region: Callable[[np.ndarray, Finder], Region]
) -> tuple[np.ndarray, np.ndarray]:
    """The score of every pair, with no check of the vein pattern, and which pictures pass that check.

    A picture that has no region or no template scores minus infinity, and does not pass.
    """
    step = default_region(anatomy)
    templates: dict[int, Any] = {}
    passes = np.zeros(len(pictures), bool)
    for number, picture in enumerate(pictures):
        with suppress(AcquisitionError):
            region = make_region(picture, lambda one: step.transform([one])[0])
            templates[number] = ridge_template(region, anatomy, sigma=2)
            passes[number] = has_pattern(region)
    scores = np.full((len(pictures), len(pictures)), -np.inf)
    if templates:
        usable = list(templates.values())
        scores[np.ix_(list(templates), list(templates))] = ridge_scores(usable, usable, anatomy)
    return scores, passes


def read(paths: list[Path], subject_pattern: str) -> tuple[list[np.ndarray], np.ndarray]:
    """The pictures, and for each pair whether it is mated."""
    subjects = np.array([re.findall(subject_pattern, path.as_posix())[-1] for path in paths])
    return [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths], subjects[:, None] == subjects


def erased_veins(folder: Path, anatomy: Anatomy, subject_pattern: str) -> None:
    """Print how many non-mated pairs pass the threshold for FMR 0.1% on the untouched pictures."""
    paths = sorted((folder / "images").rglob("*.*"))
    pictures, mated = read(paths[:: 1 + len(paths) // MOST_PICTURES], subject_pattern)
    for erasure, make_region in ERASURES.items():
        scores, passes = all_pairs(anatomy, pictures, make_region)
        if erasure == "none":
            threshold = np.quantile(scores[~mated], 0.999)
        accepted = scores >= threshold
        unchecked, checked = accepted[~mated].mean(), (accepted & np.outer(passes, passes))[~mated].mean()
        failed = f"{np.count_nonzero(~passes)}/{len(pictures)}"
        print(f"| {folder.name} | {erasure} | {unchecked:.2%} | {checked:.2%} | {failed} |", flush=True)


def stuck_pixels(folder: Path, subject_pattern: str, count: int = 140) -> None:
    """Print the EER of crops as they are, and as 10 bits in 16 with 0.2% of the pixels stuck at 65535."""
    pictures, mated = read(sorted((folder / "images").iterdir())[-count:], subject_pattern)
    rng = np.random.default_rng(0)
    dim = [np.where(rng.random(one.shape) < 0.002, 65535, one * np.uint16(4)) for one in pictures]
    others = ~np.eye(count, dtype=bool)
    for name, some in {"clean": pictures, "dim, with stuck pixels": dim}.items():
        scores, passes = all_pairs("crop", some, ERASURES["none"])
        high, low = scores[mated & others], scores[~mated]
        misses = np.count_nonzero(high < np.quantile(low, 0.999))
        print(f"{name}: {np.count_nonzero(~passes)} of {count} fail, EER {eer(high, low):.3%},", end=" ")
        print(f"{misses} of {high.size} mated pairs missed at FMR 0.1%, their mean score {high.mean():.3f}")


def main() -> None:
    cv2.setNumThreads(1)
    crops = real_data() / "dorsal_two_visits", r"\d{3}_[LR]"
    stuck_pixels(*crops)
    print("\n| Set | Erasure | FMR without the check | FMR | Pictures that fail |\n|---|---|---|---|---|")
    erased_veins(prepared_data() / "finger_two_visits", "finger", r"f\d{3}")
    erased_veins(real_data() / "finger_cluttered", "finger", r"finger\d")
    erased_veins(real_data() / "finger_mmcbnu", "finger", r"\d{3}/\w+(?=/)")
    erased_veins(real_data() / "dorsal", "dorsal", r"\d{3}_db1_[LR]")
    erased_veins(crops[0], "crop", crops[1])


if __name__ == "__main__":
    main()
