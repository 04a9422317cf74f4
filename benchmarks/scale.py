"""How a run grows with trials, with people and with workers. The cache starts empty each time.

`python benchmarks/scale.py 1e6 1e7` runs only those numbers of trials, and `--hands` gives each picture three
fingers. The pictures are tiny and the matcher is light, so that what is timed is everything else.
"""

import json
import math
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from harness import CANDY_BIO, Cost, from_nothing, run_process

SHOTS, FINGERS = 5, ("index", "middle", "ring")
PIPELINES = """
import numpy as np
from sklearn.pipeline import make_pipeline
from candy_bio import Region
from candy_bio.baselines import CosineMatcher, RegionStep

class Whole(RegionStep):
    cache_version = 1

    def find(self, image):
        strips = np.split(image, len(self.parts))
        return [Region(strip - strip.mean(), np.ones(strip.shape, bool)) for strip in strips]

class Three(Whole):
    parts = ("index", "middle", "ring")

finger, hand = (make_pipeline(step(), CosineMatcher()) for step in (Whole, Three))
"""


def write_images(folder: Path, count: int) -> None:
    """Noisy copies of a random pattern for each finger. One in a thousand is blank, and so fails."""
    rng = np.random.default_rng(0)
    for index in range(count):
        subject, shot = divmod(index, SHOTS)
        person, finger = divmod(subject, len(FINGERS))
        if shot == 0:
            pattern = rng.uniform(80, 170, (12, 12))
        path = folder / f"{person}/{FINGERS[finger]}_{shot + 1}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(
            str(path), (pattern + rng.uniform(-60, 60, (12, 12))).astype(np.uint8) * (index % 1000 != 999)
        )


def show(name: str, cost: Cost) -> None:
    print(
        f"  {name:34} {cost.seconds:6.1f} s {cost.cpu_seconds:6.1f} CPU s {cost.peak_mb:6.0f} MB", flush=True
    )


def all_against_all(folder: Path, trials: float, pipeline: str) -> None:
    images = math.ceil(math.sqrt(2 * trials)) + 1
    write_images(folder / "images", images)
    (folder / "light.py").write_text(PIPELINES)
    print(f"{images:,} {pipeline}s, {math.comb(images, 2):,} pairs")
    new = ["protocols", "new", "images", "--pattern", "{person}/{finger}_{shot}.png", "--anatomy", "finger"]
    show("protocols new", run_process([CANDY_BIO, *new, "--all-pairs", "-o", "pairs"], cwd=folder))
    verify = [CANDY_BIO, "verify", "pairs", "-p", f"light.py:{pipeline}", "--json", "--out"]
    show("verify", cost := from_nothing([*verify, "run"], folder))
    dev = json.loads(cost.output)["results"][-1]["groups"]["dev"]
    if dev["gfar"]["trials"] + dev["gfrr"]["trials"] != math.comb(images, 2):
        sys.exit(f"the run counted {dev['gfar']} and {dev['gfrr']}")
    for command in (
        "metrics run",
        "plot det run -o det.png",
        "metrics run --by shot --rank 1",
        "compare run run --label a --label b",
    ):
        show(command, run_process([CANDY_BIO, *command.split()], cwd=folder))
    shutil.rmtree(folder / "run")
    show("verify --folds 5", from_nothing([*verify, "folds", "--folds", 5], folder))


def simulated_hands(folder: Path) -> None:
    candy = [CANDY_BIO, "verify", "P5"]
    from_nothing([*candy, "--subjects", 4], folder)  # compiles the kernels
    print("P5")
    show("120 people", from_nothing(candy, folder))
    for count in (1, 2):
        show(
            f"1,200 people, --workers {count}",
            from_nothing([*candy, "--subjects", 1200, "--workers", count], folder),
        )


def main() -> None:
    sizes = [float(word) for word in sys.argv[1:] if word != "--hands"]
    for trials in sizes or (1e6, 1e7, 1e8):
        with tempfile.TemporaryDirectory() as folder:
            all_against_all(Path(folder), trials, "hand" if "--hands" in sys.argv else "finger")
    if not sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            simulated_hands(Path(folder))


if __name__ == "__main__":
    main()
