"""Commands that train a network, beside a plain torch script and beside another release.

    python benchmarks/training.py [ROW ...] [--beside CHECKOUT] [--workers N]

The rows are pad, own, folds and held-out. Each side runs once, with an empty cache. The backbones are
downloaded and the kernels compiled beforehand. folds and held-out need CANDY_BIO_TEST_DATA.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import CANDY_BIO, Cost, from_nothing, real_data
from learned import two_visits_protocol

from candy_bio.baselines import default_region, load_pipeline
from candy_bio.baselines.learning.hub import RESNET_18, find_backbone
from candy_bio.imaging.intensity import normalise
from candy_bio.protocols import pad_protocols

HERE = Path(__file__).resolve().parent
ROWS = ("pad", "own", "folds", "held-out")
PEOPLE = {"pad": 12, "own": 20}
"""Half of them train. Ten training people are enough for ten folds."""


def command(row: str, workers: int | None) -> list[object]:
    if row == "held-out":
        return [sys.executable, HERE / "learned.py", "resnet", *(["--workers", workers] if workers else [])]
    if row == "folds":
        folder = real_data() / "dorsal_two_visits"
        words = ["verify", folder / "protocols/across", "--data", folder / "images", "--anatomy", "dorsal"]
        words += ["-p", "resnet", "--folds", 5]
    else:
        pipeline = "resnet" if row == "pad" else HERE / "own_detector.py"
        words = ["pad", "dorsal/artefact1", "-p", pipeline, "--subjects", PEOPLE[row]]
    return [CANDY_BIO, *words, "--json", "--out", "run", *(["--workers", workers] if workers else [])]


def outcome(row: str, output: str, folder: Path) -> str:
    """The errors of the run, and for a user's own detector how often it was trained."""
    if row == "held-out":
        _, _, eer, misses, _, _, seconds, _ = output.splitlines()[-1].split("|")
        return f"EER{eer}and{misses}missed at FMR 0.1%; fit takes{seconds}of CPU"
    printed = json.loads(output)
    groups = [result["groups"]["eval"] for result in printed["results"]]
    if row != "folds":
        groups = groups[-1:]  # the threshold from Train; the first is the classifier's own decision point
    parts = [f"EER {np.mean([group['eer'] for group in groups]):.2%}"]
    for rate in ("fmr", "fnmr") if row == "folds" else ("apcer", "bpcer"):
        errors, trials = (sum(group[rate][count] for group in groups) for count in ("errors", "trials"))
        parts.append(f"{rate.upper()} {errors}/{trials}")
    if row == "own":
        parts.append(f"trained {(folder / 'fits.log').read_text().count('fit')} times")
    return ", ".join(parts)


def save_training_images(row: str, path: Path) -> None:
    """Write the regions that train in this row, for the plain script."""
    if row in PEOPLE:
        [protocol] = pad_protocols(["dorsal/artefact1"], subjects=PEOPLE[row])
        rows, step = protocol.groups["train"], load_pipeline("resnet", "dorsal", "pad")[0]
        labels = (rows["species"] == "").to_numpy(int)
    else:
        protocol, step = two_visits_protocol(), default_region("dorsal")
        rows = pd.concat(protocol.catalogues).drop_duplicates("key") if row == "folds" else protocol.train
        labels = rows["subject_id"].to_numpy(str)
    images = [np.asarray(step.transform([normalise(source.load())])[0]) for source in rows["source"]]
    np.savez(path, images=np.array(images, np.float32), labels=labels, people=rows["person"].to_numpy(str))


def show(row: str, side: str, cost: Cost, result: str = "") -> None:
    print(f"| {row} | {side} | {cost.seconds:.1f} | {cost.cpu_seconds:.1f} | {result} |", flush=True)


def measure(row: str, sides: dict[str, dict[str, str]], workers: int | None) -> None:
    for side, environment in sides.items():
        with tempfile.TemporaryDirectory() as folder:
            cost = from_nothing(command(row, workers), Path(folder), environment)
            show(row, side, cost, outcome(row, cost.output, Path(folder)))
    with tempfile.TemporaryDirectory() as folder:
        save_training_images(row, images := Path(folder, "images.npz"))
        cost = from_nothing([sys.executable, HERE / "plain_torch.py", row, images], Path(folder))
    show(row, "plain torch, training only", cost)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--beside", type=Path, help="the folder of another release's checkout")
    parser.add_argument("--workers", type=int, help="by default, one for each core")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {unknown.pop()}")

    sides: dict[str, dict[str, str]] = {"candy-bio": {}}
    if options.beside:
        sides["the other release"] = {"PYTHONPATH": str(options.beside.resolve())}
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for backbone in (RESNET_18, "microsoft/resnet-18"):
        find_backbone(backbone)
    for environment in sides.values():
        with tempfile.TemporaryDirectory() as folder:
            from_nothing([CANDY_BIO, "pad", "dorsal/artefact1", "--subjects", 4], Path(folder), environment)

    print("| Work | Side | Seconds | CPU seconds | Result |\n|---|---|---|---|---|")
    for row in options.rows or ROWS:
        measure(row, sides, options.workers)


if __name__ == "__main__":
    main()
