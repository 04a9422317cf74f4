"""What `ridge` takes to compare a pair, beside Bob's Miura matcher on the same images. One thread each."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from harness import ONE_THREAD, cpu_seconds, peer, real_data, run_process
from threadpoolctl import threadpool_limits

from candy_bio.baselines.ridge import ridge
from candy_bio.core.samples import mask_of
from candy_bio.imaging import maximum_curvature

# Bob's range of shifts: on whole images, and scaled down to the canvases of our region steps.
SETS = {
    "dorsal": ("dorsal", (40, 40), (22, 22)),
    "finger_cluttered": ("finger", (80, 90), (18, 20)),
    "finger_mmcbnu": ("finger", (80, 90), (18, 20)),
}

BOB = """
import sys, timeit, time
import numpy as np
from bob.bio.vein.algorithm import MiuraMatch

model, probe = np.load("maps.npy").astype(float)
matcher = MiuraMatch(int(sys.argv[1]), int(sys.argv[2]))
print(min(timeit.repeat(lambda: matcher.score(model, probe), timer=time.process_time, repeat=30, number=1)))
"""


def bob_seconds(pair: list[np.ndarray], shift: tuple[int, int]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "maps.npy", [maximum_curvature(image, mask_of(image), 3) for image in pair])
        return float(
            run_process([peer("python"), "-c", BOB, *shift], cwd=Path(folder), env=ONE_THREAD).output
        )


def main() -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
    for name, (anatomy, shift, canvas_shift) in SETS.items():
        paths = sorted((real_data() / name / "images").rglob("*.png"))[:64]
        images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
        region, field, matcher = ridge(anatomy)
        regions = region.transform(images)
        templates = field.transform(regions)
        bob, bob_on_canvas = bob_seconds(images[:2], shift), bob_seconds(regions[:2], canvas_shift)
        print(f"\n{name}: Bob {1e3 * bob:.2f} ms a pair; {1e3 * bob_on_canvas:.2f} ms on our smaller canvas")
        print(f"  template from a region: {1e3 * cpu_seconds(partial(field.apply, regions[0]), 30):.2f} ms")
        for references, probes in (
            (templates, templates),
            (templates[:1], templates),
            (templates[:1], templates[1:2]),
        ):
            ours = cpu_seconds(partial(matcher.compare, references, probes)) / len(references) / len(probes)
            ratios = f"{bob / ours:4.0f}x Bob, {bob_on_canvas / ours:4.1f}x on the canvas"
            print(f"  {len(references):2} x {len(probes):2}: {1e3 * ours:.3f} ms a pair, {ratios}")


if __name__ == "__main__":
    main()
