"""What a run costs beyond a user's own steps: `verify` on dorsal_two_visits beside a plain loop.

The loop reads each picture once with OpenCV, finds its region with the same step, applies the user's step,
scores all pairs by one matrix product, and finds the EER with scikit-learn. Beside the command line, which
writes a run folder, it also writes the scores as CSV and draws a DET plot. It keeps no cache, and makes none
of a run's checks, intervals, model or report. Each figure is the least of a few whole processes with an
empty cache: CPU time with one worker and one thread, and wall time with the defaults. "call" leaves out the
imports. Name "light" or "torch" to run only that pipeline.
"""

import sys
import tempfile
from pathlib import Path

from harness import CANDY_BIO, ONE_THREAD, from_nothing, real_data

REPEATS = 3
PIPELINES = {
    "light": """
import cv2
from sklearn.pipeline import make_pipeline
from candy_bio.baselines import CosineMatcher, Step

class Bands(Step):
    def apply(self, region):
        bands = cv2.GaussianBlur(region, (0, 0), 2) - cv2.GaussianBlur(region, (0, 0), 6)
        return cv2.resize(bands, (40, 40), interpolation=cv2.INTER_AREA).ravel()

step = Bands()
pipeline = make_pipeline(step, CosineMatcher())

def templates(regions):
    return [step.apply(region) for region in regions]
""",
    "torch": """
import itertools
import numpy as np
import torch
from torch import nn
from candy_bio.baselines import CosineMatcher

class Network(nn.Module):
    def __init__(self):
        super().__init__()
        widths = itertools.pairwise([1, 32, 64, 128, 128])
        conv, relu = nn.Conv2d, nn.ReLU
        blocks = [(conv(a, b, 3, 2, 1), relu(), conv(b, b, 3, 1, 1), relu()) for a, b in widths]
        self.layers = nn.Sequential(*itertools.chain(*blocks), nn.AdaptiveAvgPool2d(2), nn.Flatten())

    def forward(self, images):
        return self.layers(images)

torch.manual_seed(0)
network = Network().eval()
pipeline = [network, CosineMatcher()]

def templates(regions):
    found = []
    while batch := list(itertools.islice(regions, 32)):
        with torch.inference_mode():
            found.extend(network(torch.from_numpy(np.stack(batch)[:, None])).numpy())
    return found
""",
}
LOOP = """
import csv, sys, time
import cv2
import numpy as np
from sklearn.metrics import det_curve
from candy_bio.baselines import DorsalRegion
from mine import templates

start, data, region = CLOCK, sys.argv[1], DorsalRegion()

def side(name):
    rows = list(csv.DictReader(open(f"{data}/protocols/across/dev/for_{name}.csv")))
    pictures = (cv2.imread(f"{data}/images/{row['path']}", 0) for row in rows)
    vectors = np.array(templates(region.transform([picture])[0] for picture in pictures), float)
    return rows, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

(references, left), (probes, right) = side("enrolling"), side("probing")
scores = left @ right.T
subjects = [np.array([row["subject_id"] for row in rows]) for rows in (references, probes)]
mated = subjects[0][:, None] == subjects[1]
fmr, fnmr, _ = det_curve(mated.ravel(), scores.ravel())
eer = fmr[np.abs(fmr - fnmr).argmin()]
if "--write" in sys.argv:
    from matplotlib.figure import Figure

    with open("scores.csv", "w", newline="") as file:
        csv.writer(file).writerows(
            (one["subject_id"], one["template_id"], other["subject_id"], other["template_id"], score)
            for one, row in zip(references, scores.tolist())
            for other, score in zip(probes, row)
        )
    figure = Figure()
    figure.subplots().loglog(fmr, fnmr)
    figure.savefig("det.png")
print(CLOCK - start, eer)
"""
CALL = """
import sys, time
from candy_bio import verify
from mine import pipeline

start, data, workers = CLOCK, sys.argv[1], int(sys.argv[2]) or None
run = verify(f"{data}/protocols/across", pipeline, data=f"{data}/images", anatomy="dorsal", workers=workers)
eer = float(run.result().groups["dev"]["eer"])
print(CLOCK - start, eer)
"""


def timed(folder: Path, commands: list[list[object]], one_core: bool) -> list[tuple[float, str]]:
    """Each command's least time and what it printed then. They take turns, to meet the same load."""
    env = ONE_THREAD if one_core else {}
    rounds = [[from_nothing(command, folder, env) for command in commands] for _ in range(REPEATS)]
    return [
        min((cost.cpu_seconds if one_core else cost.seconds, cost.output) for cost in costs)
        for costs in zip(*rounds, strict=True)
    ]


def main() -> None:
    data = real_data() / "dorsal_two_visits"
    verify = [
        CANDY_BIO,
        "verify",
        data / "protocols/across",
        "--data",
        data / "images",
        "--anatomy",
        "dorsal",
    ]
    for name in sys.argv[1:] or PIPELINES:
        with tempfile.TemporaryDirectory() as scratch:
            (Path(scratch) / "mine.py").write_text(PIPELINES[name])
            for workers in (1, 0):
                clock = "time.process_time()" if workers else "time.perf_counter()"
                plain_loop, our_call = LOOP.replace("CLOCK", clock), CALL.replace("CLOCK", clock)
                commands = [
                    [sys.executable, "-c", plain_loop, data],
                    [sys.executable, "-c", our_call, data, workers],
                    [sys.executable, "-c", plain_loop, data, "--write"],
                    [*verify, "-p", "mine.py", *(["--workers", 1] if workers else [])],
                ]
                loop, python, writing, command = timed(Path(scratch), commands, workers == 1)
                (loop_call, loop_eer), (call, eer) = (map(float, one[1].split()) for one in (loop, python))
                print(f"{name}, {workers or 'default'} workers (EER {eer:.2%}; the loop's {loop_eer:.2%})")
                for what, ours, plain in (
                    ("Python, call", call, loop_call),
                    ("Python, process", python[0], loop[0]),
                    ("command line", command[0], writing[0]),
                ):
                    print(
                        f"  {what}: {ours:.2f} s against {plain:.2f} s, {ours / plain:.2f} times", flush=True
                    )


if __name__ == "__main__":
    main()
