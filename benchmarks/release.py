"""Whole commands beside an earlier release, with an empty cache. Give the folder of that release's checkout.

Words after it choose the rows that contain them. The kernels are compiled beforehand. Ours is the quickest of
three runs; the earlier release, which is slow and steadier, runs once.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from finger_sets import write_finger_set, write_hand_set
from harness import CANDY_BIO, ONE_THREAD, from_nothing

VERIFY = "verify protocols/all --data images --anatomy"
ROWS = {
    "1,600 fingers, from 3": (f"{VERIFY} finger --workers 1", write_finger_set),
    "1,600 fingers, from 14": (f"{VERIFY} finger --workers 1", partial(write_finger_set, varied=True)),
    "1,600 simulated hands": (f"{VERIFY} hand --workers 1", write_hand_set),
    "P5": ("verify P5", None),
    "PAD": ("pad --level B", None),
}


def seconds(command: str, folder: Path, release: dict[str, str], runs: int) -> float:
    env = release | (ONE_THREAD if "--workers 1" in command else {})
    return min(from_nothing([CANDY_BIO, *command.split()], folder, env).seconds for _ in range(runs))


def main() -> None:
    earlier = {"PYTHONPATH": str(Path(sys.argv[1]).resolve())}
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print("| Work | Seconds | The earlier release | Ratio |\n|---|---|---|---|")
    for name, (command, write) in ROWS.items():
        if not any(word in name for word in sys.argv[2:] or [""]):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            small, folder = Path(scratch, "small"), Path(scratch, "large")
            for place, images in (small, 16), (folder, 1600):
                write(place, images) if write else place.mkdir()
            seconds(command + " --subjects 4" * (not write), small, earlier, 1)
            then, now = (seconds(command, folder, *side) for side in ((earlier, 1), ({}, 3)))
        print(f"| {name} | {now:.1f} | {then:.1f} | {then / now:.2f} |", flush=True)


if __name__ == "__main__":
    main()
