"""`normals-gmm` and the HoG features against their plain versions: CPU time, and whether results agree."""

from collections.abc import Callable

import numpy as np
from harness import cpu_seconds
from scipy import ndimage
from skimage.feature import hog
from sklearn.cluster import KMeans

from candy_bio.baselines.pad.detectors import multicue, normals_gmm
from candy_bio.core.samples import LitFrames
from candy_bio.imaging.descriptors.texture import laplacian_of_gaussian, oriented_gradients
from candy_bio.imaging.photometric.surface import ALBEDO_SPREAD
from candy_bio.metrics import choose_threshold
from candy_bio.protocols import pad_protocols


def plain_histogram(frames: LitFrames) -> np.ndarray:
    """Least squares on every reading, and scikit-learn's k-means on every pixel."""
    count, height, width = frames.images.shape
    scaled = np.linalg.lstsq(frames.lights, frames.images.reshape(count, -1).astype(float))[0].T
    albedo = np.linalg.norm(scaled, axis=1)
    normals = scaled / np.maximum(albedo, 1e-12)[:, None]
    clusters = KMeans(2, n_init=1, random_state=0).fit(np.c_[normals, albedo * ALBEDO_SPREAD / albedo.std()])
    bright = clusters.labels_ == clusters.cluster_centers_[:, 3].argmax()
    labels = ndimage.label(bright.reshape(height, width))[0].ravel()
    angles = np.degrees(np.arcsin(normals[labels == np.bincount(labels)[1:].argmax() + 1]))
    return np.histogram2d(angles[:, 2], angles[:, 0], 41, [(-90, 90)] * 2)[0].ravel() / len(angles)


def detectors() -> None:
    groups = pad_protocols(["candy"], subjects=120)[0].groups
    train, test = (rows[rows["shot"] == 1] for rows in (groups["train"], groups["eval"]))
    test = test[test["capture"] == 1]
    features, classifier = normals_gmm().named_steps.values()
    histograms = [features.apply(source.load()) for source in train["source"]]
    bona_fide = (train["species"] == "").to_numpy()
    scores = classifier.fit(histograms, bona_fide).decision_function(histograms)
    threshold = choose_threshold(scores[bona_fide], scores[~bona_fide], "eer")

    def accepts(describe: Callable[[LitFrames], np.ndarray], frames: LitFrames) -> bool:
        return classifier.decision_function([describe(frames)])[0] >= threshold

    def seconds(call: Callable[[LitFrames], object]) -> float:
        return cpu_seconds(lambda: [call(frames) for frames in timed], 3) / len(timed)

    timed = [source.load() for source in test["source"][::20]]
    fast, plain = (
        seconds(lambda f, d=describe: accepts(d, f)) for describe in (features.apply, plain_histogram)
    )
    print(
        f"normals-gmm, images to score: {fast * 1e3:.1f} ms, plain {plain * 1e3:.0f} ms, {plain / fast:.0f}x"
    )
    print(f"multicue's cues: {seconds(multicue()['features'].apply) * 1e3:.1f} ms")
    loaded = (source.load() for source in test["source"])
    differ = np.array([accepts(features.apply, f) != accepts(plain_histogram, f) for f in loaded])
    print(f"the same decision for {(~differ).sum()} of {len(differ)} simulated sets")


def gradients() -> None:
    image = laplacian_of_gaussian(np.random.default_rng(0).uniform(0, 255, (100, 100)))

    def plain() -> list[np.ndarray]:
        return [hog(image, 12, (cell, cell), (2, 2)) for cell in (4, 25, 50)]

    fast, reference = cpu_seconds(lambda: oriented_gradients(image), 20), cpu_seconds(plain, 20)
    difference = np.abs(np.concatenate(oriented_gradients(image)) - np.concatenate(plain())).max()
    print(
        f"HoG: {fast * 1e3:.2f} ms, scikit-image {reference * 1e3:.1f} ms, {reference / fast:.0f}x",
        end="; ",
    )
    print(f"they differ by {difference:.0e} at most")


def main() -> None:
    gradients()
    detectors()


if __name__ == "__main__":
    main()
