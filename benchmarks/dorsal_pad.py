"""`hog-svm` and `lbp-svm` on real dorsal images, against display attacks simulated from them.

As in the dorsal-hand paper, the first half of the people train. Each hand's first two images are bona fide,
and its last two become the attacks, so that no picture is in both classes.
"""

from itertools import product

import cv2
import numpy as np
from harness import real_data

from candy_bio.baselines.pad.detectors import hog_svm, lbp_svm
from candy_bio.metrics import eer
from candy_bio.simulation import ARTEFACTS, display_attack


def main() -> None:
    paths = sorted((real_data() / "dorsal/images").glob("person_*.png"))
    real, copied = (
        [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in paths if path.stem[-1] in shots]
        for shots in ("12", "34")
    )
    images = {"": real} | {
        name: [display_attack(image, name, seed) for seed, image in enumerate(copied)] for name in ARTEFACTS
    }
    half = len(real) // 8 * 4
    labels = np.repeat([1, 0], half)
    print(f"Simulated attacks. Per class, {half} images train and {len(real) - half} are judged at score 0.")
    for name, pipeline in {"hog-svm": hog_svm(), "lbp-svm": lbp_svm()}.items():
        features = {species: pipeline[:-1].transform(group) for species, group in images.items()}
        classifier = pipeline["classifier"]
        for known, judged in product(ARTEFACTS, repeat=2):
            classifier.fit(features[""][:half] + features[known][:half], labels)
            bona_fide, attacks = (
                classifier.decision_function(features[kind][half:]) for kind in ("", judged)
            )
            print(
                f"{name}, {known} to {judged}: APCER {np.mean(attacks >= 0):.2%}, "
                f"BPCER {np.mean(bona_fide < 0):.2%}; EER {eer(bona_fide, attacks):.2%}"
            )
        train, test = (features[""][part] + features[known][part] for part in (np.s_[:half], np.s_[half:]))
        rng = np.random.default_rng(0)
        fits = (classifier.fit(train, rng.permutation(labels)).decision_function(test) for _ in range(100))
        chance = np.mean([eer(*np.split(scores, 2)) for scores in fits])
        print(f"{name}, training labels shuffled 100 times: mean EER {chance:.1%}")


if __name__ == "__main__":
    main()
