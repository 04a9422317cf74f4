"""The photometric detectors on simulated Candy attacks, known and unseen. It says nothing of real attacks.

Each seed's features are computed once, and each protocol refits only the classifier.
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn.base import clone

from candy_bio.baselines.pad.detectors import multicue, multicue_one_class, normals_gmm
from candy_bio.metrics import choose_threshold, eer
from candy_bio.pipelines.held_out import NEVER_HELD_OUT, presentation_folds
from candy_bio.protocols import pad_protocols

DETECTORS = {"normals-gmm": normals_gmm(), "multicue": multicue(), "multicue-one-class": multicue_one_class()}
FAMILIES = {"known": "candy", "leave one out": "candy/leave-one-out", "level A to B": "candy/a-to-b"}
BPCERS = (0.01, 0.05)

Features = dict[str, dict[str, np.ndarray]]
"""By detector, then by sample key."""


def describe(rows: pd.DataFrame) -> Features:
    features: Features = defaultdict(dict)
    for key, source in zip(rows["key"], rows["source"], strict=True):
        frames = source.load()
        for name in ("normals-gmm", "multicue"):
            features[name][key] = DETECTORS[name]["features"].apply(frames)
    return {**features, "multicue-one-class": features["multicue"]}


def scored(name: str, features: Features, train: pd.DataFrame, test: pd.DataFrame) -> list[pd.DataFrame]:
    vectors = [[features[name][key] for key in rows["key"]] for rows in (train, test)]
    classifier = clone(DETECTORS[name]["classifier"]).fit(vectors[0], train["species"] == "")
    return [
        rows.assign(score=classifier.decision_function(x))
        for rows, x in zip((train, test), vectors, strict=True)
    ]


def out_of_fold(name: str, features: Features, train: pd.DataFrame) -> pd.DataFrame:
    """Train's scores as a run makes them: each from a detector that never saw its person."""
    folds = presentation_folds(train)
    return pd.concat(
        scored(name, features, train[folds != fold], train[folds == fold])[1]
        for fold in set(folds) - {NEVER_HELD_OUT}
    )


def classes(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return rows["score"][rows["species"] == ""].to_numpy(), rows["score"][rows["species"] != ""].to_numpy()


def rates(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """Worst-species APCER at equal BPCER on Test, and both rates at Train's EER threshold."""
    bona_fide, attacks = classes(test)[0], test[test["species"] != ""]

    def worst(threshold: float) -> float:
        return (attacks["score"] >= threshold).groupby(attacks["species"]).mean().max()

    threshold = choose_threshold(*classes(train), "eer")
    return {
        **{f"APCER at BPCER {b:.0%}": worst(np.sort(bona_fide)[int(b * len(bona_fide))]) for b in BPCERS},
        "APCER at Train EER": worst(threshold),
        "BPCER at Train EER": np.mean(bona_fide < threshold),
    }


def measure(seed: int) -> list[dict[str, object]]:
    train, test = pad_protocols(["candy"], seed=seed)[0].groups.values()
    features = describe(pd.concat([train, test]))
    results = []
    for name in DETECTORS:
        for family, protocols in FAMILIES.items():
            for protocol in pad_protocols([protocols], seed=seed):
                known, evaluated = protocol.groups["train"], protocol.groups["eval"]
                figures = rates(
                    out_of_fold(name, features, known), scored(name, features, known, evaluated)[1]
                )
                results.append({"attacks": family, "detector": name, "seed": seed, **figures})
        rng = np.random.default_rng(seed)
        shuffled = (rows.assign(species=rng.permutation(rows["species"])) for rows in (train, test))
        chance = eer(*classes(scored(name, features, *shuffled)[1]))
        print(f"seed {seed}, {name}, labels shuffled: EER {chance:.1%}")
    return results


def main() -> None:
    results = pd.DataFrame([row for seed in map(int, sys.argv[1:] or "01") for row in measure(seed)])
    worst = results.groupby(["attacks", "detector", "seed"], sort=False).max() * 100
    by_seed = worst.map("{:.1f}".format).groupby(["attacks", "detector"], sort=False).agg(" / ".join)
    print(
        "Simulated data. Percent for each seed; APCER is the worst species'.", by_seed.to_string(), sep="\n"
    )


if __name__ == "__main__":
    main()
