"""The single-image detectors on real backs of hands and real fingers, against simulated attacks.

Each species is left out of training in turn. Half of each hand's or finger's pictures are bona fide, and the
others become attacks. Both classes pass through the same simulated camera.

With --tuning, only the people and the species that were used to design `texture` take part. Otherwise those
people train, and the other people are evaluated on the other species.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd
from harness import prepared_data, real_data
from skimage.feature import local_binary_pattern
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from candy_bio.baselines import load_pipeline
from candy_bio.baselines.pad.features import SkinSquare
from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.texture_cues import TEXTURE_CUES
from candy_bio.metrics import eer
from candy_bio.pipelines.fitting import learns
from candy_bio.simulation import display_attack, print_attack, retake

DETECTORS = ("texture", "texture-one-class", "hog-svm", "lbp-svm", "fourier", "bsif", "lpq", "tv-lbp", "iqm")
TUNING_SPECIES = {
    "artefact1": partial(display_attack, artefact="artefact1"),
    "laptop": partial(display_attack, artefact="laptop"),
    "calibrated": partial(display_attack, artefact="calibrated"),
    "laser": partial(print_attack, printer="laser", paper="matte"),
    "inkjet": partial(print_attack, printer="inkjet", paper="matte"),
    "dye-sublimation": partial(print_attack, printer="dye-sublimation", paper="glossy"),
}
HELD_OUT_SPECIES = {
    "artefact2": partial(display_attack, artefact="artefact2"),
    "oled": partial(display_attack, artefact="oled"),
    "e-paper": partial(display_attack, artefact="e-paper"),
    "copier": partial(print_attack, printer="copier", paper="office"),
    "photo-lab": partial(print_attack, printer="photo-lab", paper="film"),
}
REFUSED = -1e9
"""The score of a picture whose region was refused. In either class it counts as rejected."""


class Picture(NamedTuple):
    path: Path
    person: int
    """Or the finger, where a set does not say whose it is."""
    tuning: bool
    bona_fide: bool
    view_mm: float


def dorsal_pictures() -> list[Picture]:
    """Each hand's first two pictures are bona fide, and its third becomes the attacks."""
    pictures = []
    for path in sorted((real_data() / "dorsal/images").glob("*[123].png")):
        person = int(path.stem.split("_")[1])
        pictures.append(Picture(path, person, person <= 34, path.stem[-1] != "3", 160))
    return pictures


def finger_pictures() -> list[Picture]:
    """17 fingers of three sensors, which one detector serves. The even pictures are bona fide."""
    found = []
    for path in sorted((real_data() / "finger_cluttered/images").iterdir()):
        finger = int(path.stem[6])
        found.append((path, 100 + finger, finger <= 2, 60))
    for path in sorted((real_data() / "finger_mmcbnu/images").glob("*/*/*")):
        person = int(path.parents[1].name)
        found.append((path, 199 + person, person <= 2, 60))
    for path in sorted((prepared_data() / "finger_two_visits/images").iterdir()):
        finger = int(path.stem[1:4])
        found.append((path, finger // 2, finger <= 12, 30))
    return [Picture(path, who, tuning, int(path.stem[-1]) % 2 == 0, mm) for path, who, tuning, mm in found]


def rendered(pictures: list[Picture], species: dict[str, Callable]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """A row for each presentation, and its image."""
    rows, images = [], []
    for seed, picture in enumerate(pictures):
        image = cv2.imread(picture.path, cv2.IMREAD_GRAYSCALE)
        if picture.bona_fide:
            made = {"": retake(image, seed)}
        else:
            made = {name: copy(image, seed=seed, view_mm=picture.view_mm) for name, copy in species.items()}
        rows += [{"species": name, "person": picture.person, "tuning": picture.tuning} for name in made]
        images += made.values()
    return pd.DataFrame(rows), images


def short_script(anatomy: str) -> Pipeline:
    """What a researcher might write in ten lines: a central patch's spectrum in rings, LBP and an SVM."""

    def describe(patch: np.ndarray) -> np.ndarray:
        window = np.outer(*map(np.hanning, patch.shape))
        power = np.abs(np.fft.fft2((patch - patch.mean()) * window)) ** 2
        frequency = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, patch.shape)))
        rings = np.minimum(32 * frequency, 16).astype(int).ravel()
        spectrum = np.log(np.bincount(rings, power.ravel()) / np.bincount(rings))
        patterns = local_binary_pattern(np.uint8(255 * patch), 8, 1, "uniform").astype(int)
        return np.r_[spectrum, np.bincount(patterns.ravel(), minlength=10) / patch.size]

    features = FunctionTransformer(lambda patches: [describe(patch) for patch in patches])
    svm = SVC(C=10, class_weight="balanced")
    return make_pipeline(SkinSquare(anatomy, size=64), features, StandardScaler(), svm)


def without_dark_cues(anatomy: str) -> Pipeline:
    """`texture` without the two cues that look at the dark around the skin."""
    region, cues, classifier = load_pipeline("texture", anatomy, "pad")
    columns = [TEXTURE_CUES.index(name) for name in ("black_level", "stray_light")]
    dropped = FunctionTransformer(lambda vectors: list(np.delete(vectors, columns, axis=1)))
    return make_pipeline(region, cues, dropped, classifier)


OTHERS = {"script": short_script, "no-dark-cues": without_dark_cues}


class Described:
    """Every image taken once through the steps of a detector that learn nothing."""

    def __init__(self, detector: Pipeline, images: list[np.ndarray]) -> None:
        fixed = next(place for place, (_, step) in enumerate(detector.steps) if learns(step))
        self.rest = detector[fixed:]
        self.values = []
        for image in images:
            values = [image]
            try:
                for _, step in detector.steps[:fixed]:
                    values = step.transform(values)
            except AcquisitionError:
                values = [None]
            self.values += values
        self.usable = np.array([value is not None for value in self.values])

    def scores(self, train: np.ndarray, bona_fide: np.ndarray, test: np.ndarray) -> np.ndarray:
        train = train & self.usable
        self.rest.fit(list(compress(self.values, train)), bona_fide[train].astype(int))
        scores = np.full(len(test), REFUSED)
        scores[test & self.usable] = self.rest.decision_function(
            list(compress(self.values, test & self.usable))
        )
        return scores


def error_rates(
    described: Described, rows: pd.DataFrame, trains: np.ndarray, evaluated: list[str]
) -> pd.Series:
    """The EER of each species when it is left out of training, their mean, and the mean if none is."""
    species = rows["species"].to_numpy()
    bona_fide = species == ""

    def rate(scores: np.ndarray, name: str) -> float:
        return eer(scores[~trains & bona_fide], scores[~trains & (species == name)])

    unseen = {}
    for name in evaluated:
        test = ~trains & (bona_fide | (species == name))
        unseen[name] = rate(described.scores(trains & (species != name), bona_fide, test), name)
    scores = described.scores(trains, bona_fide, ~trains)
    seen = np.mean([rate(scores, name) for name in evaluated])
    return 100 * pd.Series(unseen | {"mean": np.mean(list(unseen.values())), "seen": seen})


def milliseconds(detector: Pipeline, images: list[np.ndarray]) -> float:
    """The CPU time from one picture to its score, with the region step."""
    start = time.process_time()
    for image in images:
        detector.decision_function([image])
    return 1e3 * (time.process_time() - start) / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--detectors", nargs="+", default=[*DETECTORS, *OTHERS])
    options = parser.parse_args()
    cv2.setNumThreads(1)

    for anatomy, pictures in {"dorsal": dorsal_pictures(), "finger": finger_pictures()}.items():
        if options.tuning:
            rows, images = rendered([picture for picture in pictures if picture.tuning], TUNING_SPECIES)
            odd = (rows["person"] % 2 == 1).to_numpy()
            splits, evaluated = [odd, ~odd], list(TUNING_SPECIES)
        else:
            rows, images = rendered(pictures, TUNING_SPECIES | HELD_OUT_SPECIES)
            splits, evaluated = [rows["tuning"].to_numpy()], list(HELD_OUT_SPECIES)

        table = {}
        for name in options.detectors:
            detector = OTHERS[name](anatomy) if name in OTHERS else load_pipeline(name, anatomy, "pad")
            described = Described(detector, images)
            table[name] = sum(error_rates(described, rows, trains, evaluated) for trains in splits) / len(
                splits
            )
            table[name]["ms"] = milliseconds(detector, list(compress(images, described.usable))[::25])
        print(f"\n{anatomy}: EER in percent on SIMULATED attacks, and CPU time for a picture")
        print(pd.DataFrame(table).T.round(1).to_string())
        counts = rows.assign(refused=~described.usable).replace({"species": {"": "bona fide"}})
        print(counts.groupby(["tuning", "species"])["refused"].agg(pictures="size", refused="sum"))


if __name__ == "__main__":
    main()
