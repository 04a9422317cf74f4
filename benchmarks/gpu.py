"""The torch steps and Miura matching on a GPU beside one CPU thread: speed, and how far the results differ.

Wall-clock times on simulated fingers, with the copies to and from the GPU.
"""

import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product

import cv2
import numpy as np
import torch

from candy_bio.baselines import Cnn, TorchStep
from candy_bio.baselines.training.autoencoder import autoencoder
from candy_bio.baselines.verification.classical import mc
from candy_bio.baselines.verification.matchers import CosineMatcher, MiuraMatcher
from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.devices import torch_device
from candy_bio.simulation import Presentation

PEOPLE, CAPTURES = 48, 4


def beside(label: str, count: int, on_cpu: Callable[[], object], on_gpu: Callable[[], object]) -> None:
    difference = np.abs(np.subtract(on_cpu(), on_gpu())).max()
    cpu, gpu = (min(timeit.repeat(call, number=1, repeat=3)) / count * 1e6 for call in (on_cpu, on_gpu))
    print(f"{label:38}{cpu:10.2f}{gpu:10.2f}{cpu / gpu:8.1f}x{difference:12.1e}")


def miura(maps: list[np.ndarray], references: int, probes: int, shift: tuple[int, int] | None = None) -> None:
    calls = [
        partial(MiuraMatcher(shift, device=d).compare, maps[:references], maps[-probes:])
        for d in (None, "cuda")
    ]
    height, width = maps[0].shape
    beside(f"miura {height}x{width}, {references} x {probes}, a pair", references * probes, *calls)


def simulated_fingers() -> tuple[list[np.ndarray], list[str]]:
    regions, names = [], []
    for person, capture in product(range(1, PEOPLE + 1), range(1, CAPTURES + 1)):
        scene = Presentation(person, capture=capture)
        with suppress(AcquisitionError):
            regions += mc("hand")[0].transform([scene.render(scene.rig.cameras[0], scene.rig.sequence[0])])
            names += [f"{person} {finger}" for finger in range(3)]
    return regions, names


def main() -> None:
    print(torch.cuda.get_device_name(torch_device("cuda")), "- torch", torch.__version__)
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    regions, fingers = simulated_fingers()
    maps = mc("hand")[1].transform(regions)

    print(f"{'':38}{'CPU us':>10}{'GPU us':>10}{'ratio':>9}{'difference':>12}")
    for references, probes in (1, 50), (128, 128), (512, 512):
        miura(maps, references, probes)
    large = [
        cv2.resize(one.view(np.uint8), (672, 380), interpolation=cv2.INTER_NEAREST) > 0 for one in maps[:64]
    ]
    miura(large, 64, 64, (80, 90))

    network = autoencoder()
    runs = [partial(TorchStep(network, device=device).transform, regions) for device in ("cpu", "cuda")]
    beside("TorchStep, an autoencoder, a region", len(regions), *runs)

    cnn = Cnn()
    for device in "cpu", "cuda":
        seconds = timeit.timeit(partial(cnn.set_params(device=device).fit, regions, fingers), number=1)
        print(f"fitting the cnn on {device}: {seconds:.1f} s")

    def cosines(device: str) -> np.ndarray:
        vectors = cnn.set_params(device=device).transform(regions)
        return CosineMatcher().compare(vectors, vectors)

    beside("cnn and its cosines, a region", len(regions), partial(cosines, "cpu"), partial(cosines, "cuda"))


if __name__ == "__main__":
    main()
