"""Matchers on the two real sets that have a second visit: the half that chose our settings, and the other.

A mated trial with a failed sample counts as a miss. Name pipelines to run others than `ridge`.
"""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from harness import prepared_data, real_data

import candy_bio
from candy_bio.metrics import choose_threshold, eer


def report(folder: Path, anatomy: str, pipeline: str, chose_settings: Callable[[int], bool]) -> None:
    run = candy_bio.verify(folder / "protocols" / "across", pipeline, data=folder / "images", anatomy=anatomy)
    table = run.scores("dev")
    sides = [table[f"{side}_subject_id"].astype(str) for side in ("bio_ref", "probe")]
    first, second = (side.str.extract(r"(\d+)")[0].astype(int).map(chose_settings) for side in sides)
    failed = table["score"].isna()
    scores, mated = table["score"].fillna(-np.inf).to_numpy(), (sides[0] == sides[1]).to_numpy()
    for half, rows in {"tuning": first & second, "held out": ~first & ~second, "all": first | ~first}.items():
        high, low = scores[rows & mated], scores[rows & ~mated & ~failed]
        misses = np.count_nonzero(high < choose_threshold(high, low, "fmr=0.1%"))
        rates = f"{eer(high, low):.2%} | {misses / len(high):.2%} ({misses}/{len(high)})"
        print(f"| {folder.name} | `{pipeline}` | {half} | {rates} | {(failed & rows).sum()} |", flush=True)


def main() -> None:
    print("| Set | Pipeline | Half | EER | FNMR at FMR 0.1% | Failed trials |\n|---|---|---|---|---|---|")
    for pipeline in sys.argv[1:] or ["ridge"]:
        report(prepared_data() / "finger_two_visits", "finger", pipeline, lambda finger: finger % 4 == 1)
        report(real_data() / "dorsal_two_visits", "dorsal", pipeline, lambda person: person <= 35)


if __name__ == "__main__":
    main()
