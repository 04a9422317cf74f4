"""The error of photometric stereo, beside least squares: on a real sphere, and on simulated hands."""

from itertools import combinations

import cv2
import numpy as np
from harness import real_data

from candy_bio.imaging.photometric.stereo import photometric_stereo
from candy_bio.protocols import pad_protocols


def errors(readings: np.ndarray, lights: np.ndarray, truth: np.ndarray) -> list[float]:
    """Mean degrees from the true normals (N, 3) of readings (K, N): candy-bio's, and least squares'."""
    plain = np.linalg.lstsq(lights, readings)[0].T
    fits = photometric_stereo(readings[:, None], lights)[0][0], plain / np.linalg.norm(plain, axis=1)[:, None]
    return [np.degrees(np.arccos((fit * truth).sum(axis=1).clip(-1, 1))).mean() for fit in fits]


def show(name: str, pair: list[float]) -> None:
    print(f"{name}: {pair[0]:.2f} degrees, least squares {pair[1]:.2f}")


def sphere() -> None:
    folder = real_data() / "photometric"
    lights = np.loadtxt(folder / "lights.txt")
    rows, columns = np.nonzero(cv2.imread(folder / "gray/mask.png", cv2.IMREAD_GRAYSCALE) > 127)
    x, y = np.array([columns - columns.mean(), rows.mean() - rows]) / np.sqrt(len(rows) / np.pi)
    inner = np.hypot(x, y) < 0.9
    truth = np.c_[x, y, np.sqrt(np.abs(1 - x**2 - y**2))][inner]
    images = [cv2.imread(folder / f"gray/{k:02d}.png", cv2.IMREAD_GRAYSCALE) for k in range(12)]
    readings = np.array(images, float)[:, rows[inner], columns[inner]]
    show("sphere, 12 lights", errors(readings, lights, truth))
    fours = [list(four) for four in combinations(range(12), 4)]
    pairs = np.array([errors(readings[four], lights[four], truth) for four in fours])
    show("sphere, lights 0, 2, 4, 10", pairs[fours.index([0, 2, 4, 10])])
    condition = np.array([np.linalg.cond(lights[four]) for four in fours])
    for limit in (6, 8, np.inf):
        chosen = pairs[condition < limit]
        excess = chosen[:, 0] - chosen[:, 1]
        show(f"sphere, the {len(chosen)} fours with a condition number under {limit}", chosen.mean(axis=0))
        print(f"  worse for {(excess > 1e-3).sum()}, by {max(excess.max(), 0):.3f} at most")


def hands() -> None:
    rows = pad_protocols(["candy"], subjects=120)[0].groups["eval"]
    pairs = []
    for source in rows[rows["species"] == ""].drop_duplicates("person")["source"]:
        frames, truth = source.load(), source.frames[0].truth()
        pairs.append(errors(frames.images[:, truth.mask], frames.lights, truth.normals[truth.mask]))
    show(f"{len(pairs)} simulated hands", np.mean(pairs, axis=0))


def main() -> None:
    hands()
    sphere()


if __name__ == "__main__":
    main()
