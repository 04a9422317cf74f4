"""Deciding with a stored model: `match` and `detect` as whole processes, and a search of a large gallery.

The processes stand beside one that only imports numpy, OpenCV and numba, and one that also loads a cached
kernel, as any program with a kernel must. The gallery repeats 2,000 templates of made-up fingers, each copy
in memory of its own. Give its size, if not 100,000.
"""

import copy
import sys
import tempfile
import time
from pathlib import Path

from finger_sets import write_finger_set
from harness import CANDY_BIO, best_of, run_process

import candy_bio

IMPORTS = "import numpy, cv2, numba"
KERNEL = f"{IMPORTS}\n@numba.njit(cache=True)\ndef same(x):\n    return x\nsame(1)"
RUNS = (
    "verify fingers/protocols/all --data fingers/images --anatomy finger -p ridge -o ridge",
    "capture hands 001 002 003 004 --hand right --count 2 --simulate --no-prompt",
    "verify P5 --data hands -o candy",
    "pad --subjects 4 -o normals",
)
DECISIONS = (
    "match ridge fingers/images/0_0.png fingers/images/0_1.png",
    "match candy hands/004/right_1.h5 hands/004/right_2.h5",
    "detect normals hands/004/right_1.h5",
)


def processes(folder: Path) -> None:
    (folder / "kernel.py").write_text(KERNEL)
    floors = [
        best_of(5, [sys.executable, *words], folder).seconds for words in (["-c", IMPORTS], ["kernel.py"])
    ]
    print(f"imports alone: {floors[0]:.2f} s; with a cached kernel: {floors[1]:.2f} s")
    for command in DECISIONS:
        seconds = best_of(5, [CANDY_BIO, *command.split()], folder).seconds
        print(
            f"{command}: {seconds:.2f} s, {seconds / floors[0]:.1f} and {seconds / floors[1]:.1f} times those"
        )


def search(folder: Path, size: int) -> None:
    model = candy_bio.load_model(folder / "ridge")
    *paths, probe = sorted((folder / "fingers" / "images").iterdir())
    start = time.perf_counter()
    gallery = few = model.enrol(paths)
    print(f"enrolling: {(time.perf_counter() - start) / len(paths) * 1e3:.1f} ms a finger")
    features = [one for block in few.blocks for one in block.features]
    more = {place: copy.deepcopy(features[place % len(features)]) for place in range(size - len(few))}
    gallery = few.with_more([""] * len(more), more)
    times = []
    for _ in range(4):
        start, cpu = time.perf_counter(), time.process_time()
        model.compare(gallery, probe)
        times.append((time.perf_counter() - start, time.process_time() - cpu))
    print(
        "one probe against {:,} templates: {:.2f} s, with {:.2f} s of CPU".format(len(gallery), *min(times))
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_finger_set(folder / "fingers", 2000, impostors=4)
        for command in RUNS:
            run_process([CANDY_BIO, *command.split(), *["--cache", "cache"] * ("-o" in command)], cwd=folder)
        processes(folder)
        search(folder, int(sys.argv[1]) if sys.argv[1:] else 100_000)


if __name__ == "__main__":
    main()
