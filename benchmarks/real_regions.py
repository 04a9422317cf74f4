"""The default regions on two real sets of many people: photographs of hands, and fists from a Kinect.

Each set has people who were held out. They trained nothing and chose no setting.
"""

import runpy
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache

import cv2
import numpy as np
import pandas as pd
from fist_masks import HELD_OUT_PEOPLE, TRAINING_PEOPLE
from harness import real_data

from candy_bio.baselines.regions import default_region
from candy_bio.baselines.ridge import ridge
from candy_bio.core.errors import AcquisitionError
from candy_bio.database import read_image
from candy_bio.imaging.hand import label_fingers
from candy_bio.imaging.intensity import normalise
from candy_bio.metrics import choose_threshold, eer

Hand = tuple[np.ndarray, np.ndarray | None]
"""A picture and its 21 landmarks. A closed hand has none, and must be refused."""


@cache
def judges() -> dict[str, Callable]:
    """The functions of judge_hand.py, which comes with the data."""
    return runpy.run_path(str(real_data() / "judge_hand.py"))


def four_fingers(image: np.ndarray, points: np.ndarray | None) -> str:
    labels = label_fingers(normalise(image))
    return "wrong" if points is None else judges()["judge"](labels, points)


def palm(image: np.ndarray, points: np.ndarray | None) -> str:
    ((to_canvas, _),) = default_region("palm").placements(normalise(image))
    return "wrong" if points is None else judges()["judge_palm"](np.linalg.inv(to_canvas)[:2], points)


def tally(verdict: Callable[..., str], hands: Iterable[Hand]) -> str:
    """How many of the hands are right, refused and wrong."""
    counts: Counter[str] = Counter()
    for hand in hands:
        try:
            counts[verdict(*hand).partition(":")[0]] += 1
        except AcquisitionError:
            counts["refused"] += 1
    return ", ".join(f"{counts[name]} {name}" for name in ("right", "refused", "wrong"))


def photograph_is_held_out(name: str) -> bool:
    """A name is a sign and a running number, and one person's photographs have neighbouring numbers."""
    return int(name.partition("_")[2]) // 100 % 3 == 0


def photographs(held_out: bool) -> None:
    folder = real_data() / "hand_photographs"
    landmarks = pd.read_csv(folder / "landmarks.csv", dtype={"name": str}).set_index("name")
    open_hands = [
        (read_image(folder / "open" / f"{name}.jpg"), row.to_numpy().reshape(21, 2))
        for name, row in landmarks.iterrows()
        if photograph_is_held_out(name) == held_out
    ]
    closed_files = [
        file for file in (folder / "closed").iterdir() if photograph_is_held_out(file.stem) == held_out
    ]
    closed_hands = [(read_image(file), None) for file in closed_files]
    cut_hands = [judges()["with_finger_bases"](*hand) for hand in open_hands]
    print(f"  four fingers: {tally(four_fingers, open_hands)}")
    print(f"  four fingers of closed hands: {tally(four_fingers, closed_hands)}")
    print(f"  palm: {tally(palm, open_hands)}")
    print(f"  palm with only the bases of the fingers: {tally(palm, cut_hands)}")
    print(f"  palm of closed hands: {tally(palm, closed_hands)}")


def fists(name: str, people: Iterable[int]) -> None:
    """Every pair of these people's pictures, with `ridge`. A refusal makes its mated pairs fail."""
    files = [file for person in people for file in sorted(real_data().glob(f"fists/images/{person:02}_*"))]
    pipeline, templates = ridge("dorsal"), {}
    for number, file in enumerate(files):
        try:
            (templates[number],) = pipeline[:-1].transform([read_image(file)])
        except AcquisitionError as error:
            print(f"  {file.name}: {error}")
    scores = np.full((len(files), len(files)), -np.inf)
    scores[np.ix_(list(templates), list(templates))] = pipeline[-1].compare(*2 * [list(templates.values())])

    hands = np.array([file.stem.rpartition("_")[0] for file in files])
    first, second = np.triu_indices(len(files), 1)
    scores, is_mated = scores[first, second], hands[first] == hands[second]
    mated, non_mated = scores[is_mated], scores[~is_mated & np.isfinite(scores)]
    misses = np.count_nonzero(mated < choose_threshold(mated, non_mated, "fmr=0.1%"))
    found = f"{len(templates)}/{len(files)} found"
    print(f"Fists, {name}: {found}, EER {eer(mated, non_mated):.2%}, FNMR {misses}/{len(mated)} at FMR 0.1%")


def main() -> None:
    cv2.setNumThreads(1)
    for held_out in False, True:
        print("Photographs, held out" if held_out else "Photographs, trained on")
        photographs(held_out)
    fists("trained on", TRAINING_PEOPLE)
    fists("held out", HELD_OUT_PEOPLE)
    fists("all", TRAINING_PEOPLE + HELD_OUT_PEOPLE)


if __name__ == "__main__":
    main()
