"""A whole `mc` experiment on fingers beside Bob's: one worker each, nothing cached, in CPU time."""

import tempfile
from pathlib import Path

from finger_sets import write_finger_set
from harness import CANDY_BIO, ONE_THREAD, Cost, best_of, from_nothing, peer, run_process

BOB = (
    "bio",
    "pipeline",
    "simple",
    Path(__file__).with_name("bob_mc_config.py").resolve(),
    "-g",
    "dev",
    "--memory",
)
OURS = CANDY_BIO, "verify", "protocols/all", "--data", "images", "--anatomy", "finger", "--pipeline", "mc"


def brief(cost: Cost) -> str:
    return f"{cost.cpu_seconds:.2f} s, {cost.peak_mb:.0f} MB"


def ours(folder: Path) -> Cost:
    """The median of three, which leaves out a first run that compiles the kernels."""
    costs = [from_nothing([*OURS, "--workers", 1], folder, ONE_THREAD) for _ in range(3)]
    return sorted(costs, key=lambda cost: cost.cpu_seconds)[1]


def bob(folder: Path) -> Cost:
    return run_process([peer("bob"), *BOB, "-o", "bob"], cwd=folder, env=ONE_THREAD)


def main() -> None:
    our_help, bobs_help = (best_of(3, [program, "--help"]) for program in (CANDY_BIO, peer("bob")))
    ratio = bobs_help.cpu_seconds / our_help.cpu_seconds
    print(f"--help: {brief(our_help)}; Bob {brief(bobs_help)}; {ratio:.0f}x")
    with tempfile.TemporaryDirectory() as scratch:
        tiny, small, large = (Path(scratch, name) for name in ("tiny", "small", "large"))
        write_finger_set(tiny, 8)
        write_finger_set(small, 160)
        write_finger_set(large, 1600, impostors=80)
        our_small, bobs_tiny, bobs_small, our_large = ours(small), bob(tiny), bob(small), ours(large)
    ratio = bobs_small.cpu_seconds / our_small.cpu_seconds
    print(f"160 images, 6,400 pairs: {brief(our_small)}; Bob {brief(bobs_small)}; {ratio:.0f}x")
    # The tiny run holds all of Bob's start-up, which must not be multiplied, so this errs in Bob's favour.
    scaled = bobs_tiny.cpu_seconds + 10 * (bobs_small.cpu_seconds - bobs_tiny.cpu_seconds)
    ratio = scaled / our_large.cpu_seconds
    print(f"1,600 images, 64,000 pairs: {brief(our_large)}; Bob {scaled:.0f} s (scaled); {ratio:.0f}x")


if __name__ == "__main__":
    main()
