"""`candy-bio metrics` and `plot det` as whole processes, beside Bob's and pyeer's commands and a script."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import CANDY_BIO, Cost, best_of, peer

PEOPLE = 1000


def write_files(folder: Path, rows: int) -> None:
    """A CSV with 1% mated rows, and the same scores as pyeer's two lists."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    probes = np.arange(rows) // 100
    subjects, mated = probes % PEOPLE, np.arange(rows) % 100 == 0
    references = np.where(mated, subjects, (subjects + rng.integers(1, PEOPLE, rows)) % PEOPLE)
    scores = rng.standard_normal(rows) + 4 * mated
    columns = {"probe_template_id": probes, "probe_subject_id": subjects}
    columns |= {"bio_ref_template_id": references, "bio_ref_subject_id": references}
    names = [f"s{number:06}" for number in range(max(PEOPLE, rows // 100))]
    frame = pd.DataFrame({name: pd.Categorical.from_codes(codes, names) for name, codes in columns.items()})
    from candy_bio.metrics import write_scores

    write_scores(frame.assign(score=scores), folder / f"scores-{rows}.csv")
    if rows <= 10**6:
        np.savetxt(folder / "mated.txt", scores[mated], "%.17g")
        np.savetxt(folder / "non-mated.txt", scores[~mated], "%.17g")


SCRIPT = """
import numpy as np
from sklearn.metrics import roc_curve

vectors, labels = np.load("embeddings.npy"), np.load("labels.npy")
vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
upper = np.triu(np.ones((len(labels),) * 2, dtype=bool), 1)
fmr, hits, _ = roc_curve((labels[:, None] == labels)[upper], (vectors @ vectors.T)[upper])
best = np.abs(fmr + hits - 1).argmin()
print((fmr[best] + 1 - hits[best]) / 2)
"""


def write_embeddings(folder: Path) -> None:
    """10,000 samples of 256 features, which make 5e7 pairs."""
    import numpy as np

    rng, labels = np.random.default_rng(0), np.arange(10_000) % PEOPLE
    vectors = rng.standard_normal((PEOPLE, 256))[labels] + 1.6 * rng.standard_normal((labels.size, 256))
    np.save(folder / "embeddings.npy", vectors.astype(np.float32))
    np.save(folder / "labels.npy", labels)


def compare_embeddings(folder: Path) -> None:
    command = [CANDY_BIO, "metrics", "--embeddings", "embeddings.npy", "--labels", "labels.npy", "--json"]
    baseline, script = best_of(3, command, folder), best_of(1, [sys.executable, "-c", SCRIPT], folder)
    if abs((eer := json.loads(baseline.output)["groups"]["dev"]["eer"]) - float(script.output)) > 1e-4:
        sys.exit(f"our EER is {eer}, and the script's {script.output}")
    show("metrics --embeddings", baseline)
    show("numpy and roc_curve", script, baseline)


def show(name: str, cost: Cost, baseline: Cost | None = None) -> None:
    ratio = (
        f"{cost.seconds / baseline.seconds:5.1f}x wall, {cost.cpu_seconds / baseline.cpu_seconds:.1f}x CPU"
        if baseline
        else ""
    )
    print(
        f"{name:24} {cost.seconds:6.2f} s {cost.cpu_seconds:6.2f} CPU s {cost.peak_mb:5.0f} MB  {ratio}",
        flush=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, scores = Path(name), f"scores-{10**6}.csv"
        # In a process of its own, since a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, name], check=True)
        baseline = best_of(3, [CANDY_BIO, "metrics", scores, "--json"], folder)
        bob = best_of(2, [peer("bob"), "bio", "metrics", scores], folder)
        dev = json.loads(baseline.output)["groups"]["dev"]
        counts = [f"{dev[rate]['errors']}/{dev[rate]['trials']}" for rate in ("fmr", "fnmr")]
        if counts != re.findall(r"\((\d+/\d+)\)", bob.output):
            sys.exit(f"our counts are {counts}, and Bob printed:\n{bob.output}")
        show("candy-bio metrics, 1e6", baseline)
        show("bob bio metrics", bob, baseline)
        pyeer = [
            peer("geteerinf"),
            "-p",
            folder,
            "-g",
            "mated.txt",
            "-i",
            "non-mated.txt",
            "-np",
            "-sp",
            folder,
        ]
        show("geteerinf -np", best_of(2, pyeer, folder), baseline)
        det = best_of(3, [CANDY_BIO, "plot", "det", scores, "-o", "det.pdf"], folder)
        show("candy-bio plot det, 1e6", det)
        show("bob bio det", best_of(2, [peer("bob"), "bio", "det", scores, "-o", "bob.pdf"], folder), det)
        compare_embeddings(folder)
        large = f"scores-{10**7}.csv"
        show("candy-bio metrics, 1e7", best_of(1, [CANDY_BIO, "metrics", large], folder), baseline)
        show(
            "candy-bio plot det, 1e7",
            best_of(1, [CANDY_BIO, "plot", "det", large, "-o", "det.pdf"], folder),
            det,
        )
        show("metrics --out, 1e7", best_of(1, [CANDY_BIO, "metrics", large, "--out", "run"], folder))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_embeddings(Path(sys.argv[1]))
        for size in (10**6, 10**7):
            write_files(Path(sys.argv[1]), size)
    else:
        main()
