"""What folds cost, and what discarding by vein quality gains, on real sets with two visits.

    python benchmarks/paper.py folds|quality ANATOMY FOLDER [PIPELINE ...]

FOLDER holds images/ and protocols/across.
"""

import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import candy_bio
from candy_bio.metrics import choose_threshold
from candy_bio.metrics.judging.discarding import VEIN_QUALITY, discard_figures

CHOSE_THE_MEASURE = {"dorsal": range(36), "finger": (1, 5, 9, 13, 17)}


def folds(anatomy: str, folder: Path, pipeline: str) -> None:
    """CPU seconds of the whole command, from an empty cache."""
    command = ["candy-bio", "verify", str(folder / "protocols/across"), "--data", str(folder / "images")]
    command += ["--anatomy", anatomy, "-p", pipeline, "--workers", "1", "--cache", "cache"]
    seconds = []
    for more in ([], ["--folds", "5"]):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run([*command, *more], cwd=scratch, check=True, capture_output=True)
        seconds.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    print(f"{pipeline}: {seconds[0]:.1f} s, in folds {seconds[1]:.1f} s: {seconds[1] / seconds[0]:.2f}")


def quality(anatomy: str, folder: Path, pipeline: str) -> None:
    """The partial area as a share of that of discarding at random, for each half of the people."""
    run = candy_bio.verify(folder / "protocols/across", pipeline, data=folder / "images", anatomy=anatomy)
    table = run.score_tables[run.main_unit]["dev"]
    first, second = (
        table.role(f"{side}_person").where(
            lambda name: int(re.sub(r"\D", "", name)) in CHOSE_THE_MEASURE[anatomy]
        )
        for side in ("probe", "reference")
    )
    for name, rows in (("chose it", first & second), ("held out", ~first & ~second), ("all", np.s_[:])):
        part, cells = table[rows], []
        for criterion in ("fmr=0.1%", "fnmr=5%"):
            cut = choose_threshold(part.classes.mated, part.classes.non_mated, criterion)
            areas, errors = discard_figures(part, cut, VEIN_QUALITY), part.classes.counts(cut)[1]
            ratio = f"{areas['partial_area'] / areas['random_area']:.2f}" if errors else "n/a"
            cells.append(f"{criterion}: {ratio} ({errors} errors)")
        print(f"{pipeline}, {name}:", "; ".join(cells))


if __name__ == "__main__":
    what, anatomy, folder, *pipelines = sys.argv[1:]
    for pipeline in pipelines or ("ridge", "mc"):
        {"folds": folds, "quality": quality}[what](anatomy, Path(folder).resolve(), pipeline)
