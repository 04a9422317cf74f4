"""Opening 100,000 files, decoding an image beside Bob's reader, and reading captures."""

import os
import sys
import tempfile
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from harness import CANDY_BIO, ONE_THREAD, cpu_seconds, peer, real_data, run_process

from candy_bio.database import ImageFile

PATTERN = "{person}/{hand}/{finger}_{shot}.png"
PEER_DECODE = """
import sys, time, bob.io.base
bob.io.base.load(sys.argv[1])
start = time.process_time()
for _ in range(50):
    bob.io.base.load(sys.argv[1])
print((time.process_time() - start) / 50)
"""


def time_captures(scratch: Path) -> None:
    few = ["--subjects", 2, "--hand", "right", "--camera", "left"]
    run_process([CANDY_BIO, "database", "simulate", "captures", *few], cwd=scratch)
    command = [CANDY_BIO, "pad", "--data", "captures", "--workers", "1", "--cache", "cache"]
    first, again = (run_process(command, cwd=scratch, env=ONE_THREAD).cpu_seconds for _ in range(2))
    print(f"pad on 150 simulated captures: {first:.1f} CPU seconds, {again:.1f} from the cache")


def write_tree(root: Path) -> None:
    picture = cv2.imencode(".png", np.eye(8, dtype=np.uint8))[1].tobytes()
    for person, hand in product(range(1000), ("left", "right")):
        folder = root / f"{person:04}" / hand
        folder.mkdir(parents=True)
        for finger, shot in product(range(5), range(10)):
            (folder / f"{finger}_{shot}.png").write_bytes(picture)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_tree(Path(scratch, "data"))
        opening = (
            f"from candy_bio.database import open_dataset; data = open_dataset('data', pattern={PATTERN!r})"
        )
        new = [CANDY_BIO, "protocols", "new", "data", "--pattern", PATTERN, "--anatomy", "finger"]
        commands = {
            "open_dataset": [sys.executable, "-c", opening],
            "open_dataset and samples()": [sys.executable, "-c", f"{opening}; data.samples()"],
            "protocols new": new,
            "protocols show (lists and leak checks)": [CANDY_BIO, "protocols", "show", "data-protocol"],
        }
        print("100,000 files")
        for name, command in commands.items():
            cost = run_process(command, cwd=Path(scratch), env=ONE_THREAD)
            print(f"{name}: {cost.seconds:.1f} s ({cost.cpu_seconds:.1f} CPU), {cost.peak_mb:.0f} MB")
        time_captures(Path(scratch))
    if "CANDY_BIO_PEER" in os.environ:
        path = real_data() / "finger_mmcbnu/images/001/L_Fore/01.png"
        ours = cpu_seconds(ImageFile(str(path)).load, repeats=50)
        bobs = float(run_process([peer("python"), "-c", PEER_DECODE, path], env=ONE_THREAD).output)
        print(f"640x480 PNG: {ours * 1e3:.2f} ms, Bob {bobs * 1e3:.2f} ms, {bobs / ours:.1f}x")


if __name__ == "__main__":
    main()
