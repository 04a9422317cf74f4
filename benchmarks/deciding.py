"""Searching a large gallery with a stored model.

The gallery repeats 2,000 templates of made-up fingers, each copy in memory of its own. Give its size, if not
100,000.
"""

import copy
import sys
import tempfile
import time
from pathlib import Path

from finger_sets import write_finger_set
from harness import CANDY_BIO, run_process

import candy_bio

VERIFY = "verify fingers/protocols/all --data fingers/images --anatomy finger -p ridge -o ridge --cache cache"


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
        run_process([CANDY_BIO, *VERIFY.split()], cwd=folder)
        search(folder, int(sys.argv[1]) if sys.argv[1:] else 100_000)


if __name__ == "__main__":
    main()
