"""The networks beside `ridge` on real hands of two visits, or with `memory` on a large simulated set.

People 1 to 29 train, 30 to 35 set the threshold, and 36 to 69 are evaluated. Name pipelines to run only
those. With --fingers, every other one of the real fingers trains, and the rest are evaluated.
"""

import argparse
import functools
import resource
import tempfile
import time
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pandas as pd
from harness import prepared_data, real_data

import candy_bio
from candy_bio.baselines import Cnn
from candy_bio.metrics import choose_threshold, eer
from candy_bio.protocols import (
    Trials,
    VerificationProtocol,
    make_verification_protocol,
    verification_protocols,
)
from candy_bio.simulation.varied.shots import Shot

REGIONS = 20_000


def two_visits_protocol() -> VerificationProtocol:
    folder = real_data() / "dorsal_two_visits"
    (across,) = verification_protocols(folder / "protocols/across", data=folder / "images", anatomy="dorsal")
    sides = across.groups["dev"].references, across.groups["dev"].probes

    def among(first: int, last: int) -> list[pd.DataFrame]:
        """The references and the probes of these people."""
        chosen = [rows[rows["person"].astype(int).between(first, last)] for rows in sides]
        return [rows.reset_index(drop=True) for rows in chosen]

    groups = {"dev": Trials(*among(30, 35)), "eval": Trials(*among(36, 69))}
    return replace(across, train=pd.concat(among(1, 29), ignore_index=True), groups=groups)


def two_visits(pipeline: str, workers: int | None) -> None:
    fit_seconds, fit = [], Cnn.fit

    def timed_fit(step: Cnn, X: object, y: object) -> Cnn:
        start = time.process_time()
        fit(step, X, y)
        fit_seconds.append(time.process_time() - start)
        return step

    with mock.patch.object(Cnn, "fit", timed_fit), tempfile.TemporaryDirectory() as cache:
        run = candy_bio.verify(two_visits_protocol(), pipeline, workers=workers, cache=cache)
    table, figures = run.scores("eval"), run.result().groups["eval"]
    is_mated = (table["bio_ref_subject_id"].astype(str) == table["probe_subject_id"].astype(str)).to_numpy()
    scores = table["score"].fillna(-np.inf).to_numpy()
    mated, non_mated = scores[is_mated], scores[~is_mated]
    misses = np.count_nonzero(mated < choose_threshold(mated, non_mated, "fmr=0.1%"))
    cells = [f"`{pipeline}`", f"{eer(mated, non_mated):.2%}", f"{misses}/{len(mated)}"]
    cells += [f"{figures[rate].errors}/{figures[rate].trials}" for rate in ("fmr", "fnmr")]
    cells.append(f"{sum(fit_seconds):.1f} s" if fit_seconds else "None")
    print(f"| {' | '.join(cells)} |", flush=True)


def fingers(pipeline: str, workers: int | None) -> None:
    folder = prepared_data() / "finger_two_visits"
    (across,) = verification_protocols(folder / "protocols/across", data=folder / "images", anatomy="finger")
    sides = across.groups["dev"].references, across.groups["dev"].probes
    names = sorted(set(sides[0]["person"]))

    def among(chosen: list[str]) -> list[pd.DataFrame]:
        return [rows[rows["person"].isin(chosen)].reset_index(drop=True) for rows in sides]

    train = pd.concat(among(names[::2]), ignore_index=True)
    protocol = replace(across, train=train, groups={"dev": Trials(*among(names[1::2]))})
    run = candy_bio.verify(protocol, pipeline, workers=workers)
    print(f"| `{pipeline}` | {run.result().groups['dev']['eer']} |", flush=True)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pipelines", nargs="*", default=["ridge", "cnn", "resnet", "dinov2"])
    parser.add_argument("--fingers", action="store_true")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    if options.pipelines == ["memory"]:
        return memory()
    if options.fingers:
        print("| Pipeline | EER |\n|---|---|")
    else:
        print("| Pipeline | EER | Misses at FMR 0.1% | False matches | False non-matches | Fit, CPU |")
        print("|---|---|---|---|---|---|")
    for name in options.pipelines:
        (fingers if options.fingers else two_visits)(name, options.workers)


if __name__ == "__main__":
    main()
