"""The classical kernels beside Bob's, one thread each, on real fingers at two sizes.

Also gives the rate of each inner loop, and this machine's own rate on a large matrix product.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from harness import ONE_THREAD, cpu_seconds, peer, real_data, run_process
from threadpoolctl import threadpool_limits

from candy_bio.imaging.miura.scores import miura_scores
from candy_bio.imaging.veins.curvature import maximum_curvature
from candy_bio.imaging.veins.enhancement import vein_probability
from candy_bio.imaging.veins.filters import gabor_veins, principal_curvature, wide_lines
from candy_bio.imaging.veins.tracking import repeated_line_tracking

SHIFTS = {(380, 672): (80, 90), (130, 400): (20, 40)}
TEMPLATES = 64
MC_FLOPS = 8 * 41 * 2  # a pixel: eight passes of 41 taps at sigma 5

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


def fingers(shape: tuple[int, int]) -> list[tuple[np.ndarray, np.ndarray]]:
    stored = np.load(real_data() / "peer_outputs.npz")
    resize = partial(cv2.resize, dsize=shape[::-1], interpolation=cv2.INTER_AREA)
    pairs = zip(stored["image"], stored["mask"], strict=True)
    return [(resize(image), resize(mask.view(np.uint8)) > 0) for image, mask in pairs]


def bob_seconds(**given: object) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "given.npz", **given)
        command = [peer("python"), "-c", BOB, "given.npz"]
        return json.loads(run_process(command, cwd=Path(folder), env=ONE_THREAD).output)


def rescaled_wide_lines(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    shrink = partial(cv2.resize, dsize=None, fx=0.24, fy=0.24, interpolation=cv2.INTER_AREA)
    return wide_lines(shrink(image), shrink(mask.view(np.uint8)))


def compare(shape: tuple[int, int], shift: tuple[int, int]) -> None:
    samples = fingers(shape)
    image, mask = samples[0]
    maps = np.array([np.roll(maximum_curvature(*samples[i % 4]), i // 4, axis=1) for i in range(TEMPLATES)])
    bob = bob_seconds(image=image, mask=mask, maps=maps[:2], shift=shift)
    extractors = {
        "mc": maximum_curvature,
        "wld": wide_lines,
        "wld, rescaled": rescaled_wide_lines,
        "rlt": repeated_line_tracking,
        "pc": principal_curvature,
        "gabor": gabor_veins,
    }
    ours = {name: cpu_seconds(partial(extract, image, mask), 15) for name, extract in extractors.items()}
    for references, probes in (TEMPLATES, TEMPLATES), (1, 50), (1, 1):
        name, match = (
            f"miura {references}x{probes}",
            partial(miura_scores, maps[:references], maps[:probes], shift),
        )
        ours[name], bob[name] = cpu_seconds(match, 3) / (references * probes), bob["miura"]

    lit = maps[:, shift[0] : -shift[0], shift[1] : -shift[1]].sum() / TEMPLATES
    work = {
        "mc": (MC_FLOPS * image.size, "G flop/s"),
        "wld": (81 * image.size, "G comparisons/s"),
        f"miura {TEMPLATES}x{TEMPLATES}": (lit * np.prod(np.multiply(shift, 2) + 1), "G one-bit additions/s"),
    }
    print(f"\n{f'{shape[0]}x{shape[1]}, shift {shift}':26}{'ms':>9}{'Bob ms':>10}{'ratio':>8}")
    for name, seconds in ours.items():
        beside = f"{bob[name] * 1e3:10.2f}{bob[name] / seconds:7.0f}x" if name in bob else ""
        rate = f"  {work[name][0] / seconds / 1e9:.0f} {work[name][1]}" if name in work else ""
        print(f"{name:26}{seconds * 1e3:9.4f}{beside}{rate}")


def main() -> None:
    cv2.setNumThreads(1)
    threadpool_limits(1)
    square = np.ones((1024, 1024), np.float32)
    print(f"float32 matrix product: {2 * 1024**3 / cpu_seconds(lambda: square @ square) / 1e9:.0f} G flop/s")
    for shape, shift in SHIFTS.items():
        compare(shape, shift)
    image, mask = fingers((80, 256))[0]
    print(f"\nenhancer, 80x256: {cpu_seconds(lambda: vein_probability(image / 255, mask), 15) * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
