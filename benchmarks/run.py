"""Run the speed benchmarks that are named, or all of them, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

SPEED = (
    "experiment",
    "commands",
    "training",
    "scale",
    "kernel_speed",
    "ridge_speed",
    "deciding",
    "schedulers",
    "pad_speed",
    "metrics_speed",
    "datasets",
    "live",
    "one_camera",
)


def main() -> None:
    for name in sys.argv[1:] or SPEED:
        print(f"\n## {name}", flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)


if __name__ == "__main__":
    main()
