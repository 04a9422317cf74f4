"""Whole commands beside an earlier release, in CPU time with one worker and an empty cache.

Give the folder of that release's checkout. The quicker of two runs counts, since the first may compile.
"""

import sys
import tempfile
from pathlib import Path

from finger_sets import write_finger_set
from harness import CANDY_BIO, ONE_THREAD, from_nothing

FINGERS = "verify fingers/protocols/all --data fingers/images --anatomy finger"
COMMANDS = (
    f"{FINGERS} -p mc",
    f"{FINGERS} -p ridge",
    "verify P5 --subjects 24",
    "pad --level B --subjects 12",
)


def main() -> None:
    earlier = {"PYTHONPATH": str(Path(sys.argv[1]).resolve())}
    with tempfile.TemporaryDirectory() as folder:
        write_finger_set(Path(folder) / "fingers", 160)
        for command in COMMANDS:
            words = [CANDY_BIO, *command.split(), "--workers", "1"]
            then, now = (
                min(from_nothing(words, Path(folder), ONE_THREAD | release).cpu_seconds for _ in range(2))
                for release in (earlier, {})
            )
            print(f"{command}: {now:.1f} s against {then:.1f} s, {now / then:.2f} times as long", flush=True)


if __name__ == "__main__":
    main()
