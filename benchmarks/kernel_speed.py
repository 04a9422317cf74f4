"""The kernels on one thread, with AVX-512 and held to AVX2: beside Bob's, and beside the machine's limits.

With `limits`, Bob is left out.
"""

import json
import sys
import tempfile
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from harness import ONE_THREAD, avx2_only, cpu_seconds, peer, run_process
from kernel_work import SHIFTS, TEMPLATES, fingers, pad_kernels, simulator_kernels, vein_kernels, vein_maps
from machine import Distance, distance, limits
from ridge_work import ridge_kernels

from candy_bio.imaging.miura.scores import miura_scores
from candy_bio.imaging.veins.curvature import maximum_curvature
from candy_bio.imaging.veins.filters import principal_curvature, wide_lines
from candy_bio.imaging.veins.tracking import repeated_line_tracking

BOB = """
import json, sys, time
import numpy as np
from bob.bio.vein import extractor
from bob.bio.vein.algorithm import MiuraMatch

given = dict(np.load(sys.argv[1]))
finger, maps = (given["image"].astype(float), given["mask"]), given["maps"].astype(float)
matcher = MiuraMatch(*given["shift"].tolist())
calls = {
    "mc": (2, lambda: extractor.MaximumCurvature(5)(finger)),
    "wld": (2, lambda: extractor.WideLineDetector(rescale=False)(finger)),
    "wld, rescaled": (5, lambda: extractor.WideLineDetector()((given["image"], given["mask"]))),
    "rlt": (1, lambda: extractor.RepeatedLineTracking(rescale=False)(finger)),
    "pc": (9, lambda: extractor.PrincipalCurvature()(finger)),
    "miura": (15, lambda: matcher.score(maps[0], maps[1])),
}

def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start

print(json.dumps({name: min(seconds(call) for _ in range(n)) for name, (n, call) in calls.items()}))
"""


def bob_seconds(shape: tuple[int, int]) -> dict[str, float]:
    image, mask = fingers(shape)[0]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            Path(folder) / "given.npz", image=image, mask=mask, maps=vein_maps(shape)[:2], shift=SHIFTS[shape]
        )
        command = [peer("python"), "-c", BOB, "given.npz"]
        return json.loads(run_process(command, cwd=Path(folder), env=ONE_THREAD).output)


def rescaled_wide_lines(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    shrink = partial(cv2.resize, dsize=None, fx=0.24, fy=0.24, interpolation=cv2.INTER_AREA)
    return wide_lines(shrink(image), shrink(mask.view(np.uint8)))


def our_seconds(shape: tuple[int, int]) -> dict[str, float]:
    (image, mask), maps = fingers(shape)[0], vein_maps(shape)
    extractors = {
        "mc": maximum_curvature,
        "wld": wide_lines,
        "wld, rescaled": rescaled_wide_lines,
        "rlt": repeated_line_tracking,
        "pc": principal_curvature,
    }
    seconds = {name: cpu_seconds(partial(extract, image, mask), 15) for name, extract in extractors.items()}
    for references, probes in (TEMPLATES, TEMPLATES), (1, 50), (1, 1):
        match = partial(miura_scores, maps[:references], maps[:probes], SHIFTS[shape])
        seconds[f"miura {references}x{probes}"] = cpu_seconds(match, 3) / (references * probes)
    return seconds


def measured(part: str) -> Any:
    if part == "bob":
        return [our_seconds(shape) for shape in SHIFTS]
    cases = chain(vein_kernels(), ridge_kernels(), pad_kernels(), simulator_kernels())
    return limits(), {name: distance(call, work) for name, call, work in cases}


def both_ways(part: str) -> list[Any]:
    """The libraries choose their instructions as they load, so each way takes a process."""
    command = [sys.executable, __file__, "--measure", part]
    return [json.loads(run_process(command, env=ONE_THREAD | held).output) for held in ({}, avx2_only())]


def print_limits() -> None:
    (limit, ours), (narrow_limit, narrow) = both_ways("limits")
    print("| Limit of one core, in billions a second | Native | AVX2 |\n|---|---|---|")
    for kind in limit:
        print(f"| {kind} | {limit[kind] / 1e9:.3g} | {narrow_limit[kind] / 1e9:.3g} |")
    print("\n| Kernel | Work that binds | ms | Billions a second | Times the limit | AVX2: ms | Times |")
    print("|---|---|---|---|---|---|---|")
    for name in ours:
        one, held = Distance(*ours[name]), Distance(*narrow[name])
        rate = f"{one.count:.1e} {one.kind} | {one.seconds * 1e3:.3g} | {one.count / one.seconds / 1e9:.3g}"
        narrower = f"{held.seconds * 1e3:.3g} | {held.times_the_limit:.1f}"
        print(f"| {name} | {rate} | {one.times_the_limit:.1f} | {narrower} |")
    print("\nonnxruntime cannot be held to AVX2, so the networks' last two cells mean nothing.")
    print("A kernel whose data fits in a nearer cache than the copy's may beat the limit on bytes.")


def print_ratios() -> None:
    """Bob's times are taken with every instruction that the processor has."""
    for (shape, shift), ours, narrow in zip(SHIFTS.items(), *both_ways("bob"), strict=True):
        bob = bob_seconds(shape)
        print(f"\n| {shape[0]}x{shape[1]}, shifts {shift} | Bob: ms | ms | Ratio | AVX2: ms | Ratio |")
        print("|---|---|---|---|---|---|")
        for name in ours:
            theirs = bob["miura" if name.startswith("miura") else name]
            cells = (f"{own[name] * 1e3:.3g} | {theirs / own[name]:.0f}" for own in (ours, narrow))
            print(f"| {name} | {theirs * 1e3:.1f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measured(sys.argv[2])))
    else:
        print_limits()
        if sys.argv[1:] != ["limits"]:
            print_ratios()
