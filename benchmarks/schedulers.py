"""The default scheduler beside the others, in wall time, for `ridge` and for three steps of a user's."""

import tempfile
from pathlib import Path

from finger_sets import write_finger_set
from harness import CANDY_BIO, from_nothing

BUSY = """
import time
from candy_bio.baselines import CosineMatcher, Step

class Busy(Step):
    def apply(self, region):
        end = time.thread_time() + {seconds}
        while time.thread_time() < end:  # holds the GIL, as a loop in Python does
            pass
        return region[::4, ::4]

pipeline = [Busy(), CosineMatcher()]
"""
MILLISECONDS = (0, 5, 40)
WAYS = ("", "--workers 1", "--scheduler threads", "--scheduler processes")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_finger_set(folder / "fingers", 400, impostors=4)
        for each in MILLISECONDS:
            (folder / f"{each}ms.py").write_text(BUSY.format(seconds=each / 1000))
        verify = [
            CANDY_BIO,
            "verify",
            "fingers/protocols/all",
            "--data",
            "fingers/images",
            "--anatomy",
            "finger",
        ]
        print(f"| 400 fingers | {' | '.join(way or 'default' for way in WAYS)} |")
        for pipeline in ("ridge", *(f"{each}ms.py" for each in MILLISECONDS)):
            times = (
                min(from_nothing([*verify, "-p", pipeline, *way.split()], folder).seconds for _ in range(2))
                for way in WAYS
            )
            print(f"| {pipeline} | {' | '.join(f'{seconds:.1f} s' for seconds in times)} |", flush=True)


if __name__ == "__main__":
    main()
