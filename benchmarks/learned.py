"""The networks beside `ridge` on real hands of two visits, split by person, or with `memory` at real size.

People 1 to 29 train, 30 to 35 set the threshold, and 36 to 69 are judged. Name pipelines to run only those.
"""

import functools
import resource
import sys
import tempfile
import time
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from harness import real_data

import candy_bio
from candy_bio.metrics import choose_threshold, eer
from candy_bio.protocols import Trials, make_verification_protocol, verification_protocols
from candy_bio.simulation.varied.shots import Shot

REGIONS = 20_000


def two_visits(pipeline: str) -> None:
    folder = real_data() / "dorsal_two_visits"
    (across,) = verification_protocols(folder / "protocols/across", data=folder / "images", anatomy="dorsal")
    sides = across.groups["dev"].references, across.groups["dev"].probes

    def among(first: int, last: int) -> list[pd.DataFrame]:
        return [
            rows[rows["person"].astype(int).between(first, last)].reset_index(drop=True) for rows in sides
        ]

    groups = {"dev": Trials(*among(30, 35)), "eval": Trials(*among(36, 69))}
    protocol = replace(across, train=pd.concat(among(1, 29), ignore_index=True), groups=groups)
    training: list[float] = []

    def watch(label: str, done: int, total: int) -> None:
        training.extend([time.process_time()] * ("loss" in label))

    run = candy_bio.verify(protocol, pipeline, workers=1, progress=watch)
    table, judged = run.scores("eval"), run.result().groups["eval"]
    mated = (table["bio_ref_subject_id"].astype(str) == table["probe_subject_id"].astype(str)).to_numpy()
    scores = table["score"].fillna(-np.inf).to_numpy()
    high, low = scores[mated], scores[~mated]
    misses = np.count_nonzero(high < choose_threshold(high, low, "fmr=0.1%"))
    at_dev = " | ".join(f"{judged[name].errors}/{judged[name].trials}" for name in ("fmr", "fnmr"))
    seconds = f"{training[-1] - training[0]:.0f} s" if training else ""
    print(
        f"| `{pipeline}` | {eer(high, low):.2%} | {misses}/{len(high)} | {at_dev} | {seconds} |", flush=True
    )


@functools.cache
def _rendered(number: int) -> np.ndarray:
    return Shot("crop", 1 + number % 40).load()[::2, ::2]


@dataclass(frozen=True)
class Shifted:
    """One of a few simulated crops, shifted in its own way: rendering them all would only add time."""

    subject: int
    shot: int
    simulated = True

    def load(self) -> np.ndarray:
        return np.roll(_rendered(self.subject % 40), (self.subject // 40, self.shot), axis=(0, 1))

    def fingerprint(self) -> str:
        return repr(self)


def memory() -> None:
    subjects = REGIONS // 10
    rows = [
        {"key": f"{subject}/{shot}", "person": f"{subject:04}", "source": Shifted(subject, shot)}
        for subject in range(subjects + 8)
        for shot in range(10)
    ]
    catalogue = pd.DataFrame(rows)
    protocol = make_verification_protocol(catalogue[REGIONS:], anatomy="crop")
    train = catalogue[:REGIONS]
    with tempfile.TemporaryDirectory() as cache:
        candy_bio.verify(
            replace(protocol, train=train.assign(subject_id=train["person"])), "resnet", cache=cache
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"resnet on {REGIONS:,} simulated regions of 160 x 160: {peak:.2f} GB at most")


if __name__ == "__main__":
    if sys.argv[1:] == ["memory"]:
        memory()
    else:
        print("| Pipeline | EER | Misses at FMR 0.1% | False matches | False non-matches | Training, CPU |")
        print("|---|---|---|---|---|---|")
        for name in sys.argv[1:] or ["ridge", "cnn", "resnet"]:
            two_visits(name)
