"""Whether the controls flag what they should, and what they cost.

python benchmarks/controls.py flags|time|matcher

`flags` calls two of each real hand's four pictures attacks, so the classes differ only by what is then done
to those. `time` is the CPU time of `candy-bio pad --level B` from an empty cache.
"""

import os
import resource
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import pandas as pd

import candy_bio
from candy_bio.controls import measuring
from candy_bio.controls.judging import detect_attacks

DORSAL = Path(os.environ["CANDY_BIO_TEST_DATA"]) / "dorsal"


def with_lit_corner(picture: np.ndarray) -> np.ndarray:
    lit = picture.copy()
    lit[:16, :16] = 200
    return lit


def with_white_pixel(picture: np.ndarray) -> np.ndarray:
    marked = picture.copy()
    marked[0, 0] = 255
    return marked


CHANGES = {
    "nothing": lambda picture: picture,
    "2% smaller": lambda picture: cv2.resize(
        picture, None, fx=0.98, fy=0.98, interpolation=cv2.INTER_NEAREST
    ),
    "JPEG at 95, then PNG": lambda picture: cv2.imdecode(cv2.imencode(".jpg", picture, [1, 95])[1], 0),
    "a lit corner": with_lit_corner,
    "one white pixel": with_white_pixel,
    "exposure x 0.8": lambda picture: cv2.convertScaleAbs(picture, alpha=0.8),
}


@cache
def properties(path: Path, change: str) -> dict[str, measuring.Properties]:
    """What each control sees of a picture that is changed, and then saved as PNG."""
    picture = CHANGES[change](cv2.imread(str(path), 0))
    with TemporaryDirectory() as folder:
        cv2.imwrite(file := f"{folder}/picture.png", picture)
        return {
            "file": measuring.pixel_properties(picture) | measuring.file_properties([file]),
            "background": measuring.background_properties(measuring.layout_of(picture)),
            "brightness": measuring.brightness_properties(picture),
        }


def drawn_set(pictures: pd.DataFrame, people: int, attacked: str, rng: np.random.Generator) -> pd.DataFrame:
    """Rows for some people, of whom half train. `attacked` says which pictures are called attacks."""
    chosen = rng.choice(pictures["person"].unique(), people, replace=False)
    rows = pictures[pictures["person"].isin(chosen)].sample(frac=1, random_state=rng)
    if attacked == "shots":
        is_attack = rows.groupby(["person", "hand"]).cumcount() < 2
    elif attacked == "hands":  # all pictures of a class are alike, and unlike the person's others
        is_attack = rows["hand"] == rows.groupby("person")["hand"].transform("first")
    else:
        is_attack = rows["person"].isin(chosen[::2])
    return rows.assign(
        species=np.where(is_attack, "fake", ""), trains=rows["person"].isin(chosen[: people // 2])
    )


def flagged(pictures: pd.DataFrame, change: str, people: int, attacked: str, seeds: int) -> str:
    """In how many seeds each control, and any of them, beats chance."""
    counts = Counter()
    for seed in range(seeds):
        rows = drawn_set(pictures, people, attacked, np.random.default_rng(seed))
        seen = [properties(row.path, change if row.species else "nothing") for row in rows.itertuples()]
        names = [
            name for name in seen[0] if detect_attacks(name, rows, [one[name] for one in seen]).beats_chance
        ]
        counts.update(names + ["any"] * bool(names))
    return f"{change}, {people} people, by {attacked}, of {seeds} seeds: {dict(counts)}"


def flags() -> None:
    paths = sorted((DORSAL / "images").glob("*.png"))
    pictures = pd.DataFrame(
        [{"path": path, "person": path.stem.split("_")[1], "hand": path.stem[-2]} for path in paths]
    )
    for change in list(CHANGES)[1:]:
        print(flagged(pictures, change, 12, "shots", 20), flush=True)
    for people in (12, 40):
        for attacked in ("shots", "hands", "people"):
            print(flagged(pictures, "nothing", people, attacked, 100), flush=True)


def time() -> None:
    for option in ("--no-controls", "--controls") * 2:
        with TemporaryDirectory() as folder:
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            command = ["candy-bio", "pad", "--level", "B", "--subjects", "12", "--cache", "cache", option]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            print(f"{option}: {sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before:.1f} s")


def matcher() -> None:
    places = {"data": DORSAL / "images", "anatomy": "dorsal"}
    print(candy_bio.verify(DORSAL / "protocols" / "all", "ridge", controls=True, **places))


if __name__ == "__main__":
    {"flags": flags, "time": time, "matcher": matcher}[sys.argv[1]]()
