"""`best_overlaps` on a torch device, by Fourier transforms of whole batches."""

import numpy as np
from numpy.typing import NDArray

from candy_bio.imaging.devices import torch_device

_BATCH_PIXELS = {"cpu": 2**20, "cuda": 2**26}


def best_overlaps_on(
    device_name: str, cores: NDArray[np.bool_], probes: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`best_overlaps` on the named torch device, with the same counts and offsets.

    The error of a Fourier transform is far below a half, so rounding makes the counts exact.
    """
    device = torch_device(device_name)
    import torch

    _, height, width = probes.shape
    rows, columns = height - cores.shape[1] + 1, width - cores.shape[2] + 1
    real = torch.float32 if height * width <= 2**19 else torch.float64

    def spectra(maps: NDArray[np.bool_]) -> torch.Tensor:
        return torch.fft.rfft2(torch.tensor(maps, device=device).to(real), s=(height, width))

    pairs = max(_BATCH_PIXELS.get(device.type, 2**24) // (height * width), 1)
    across = min(len(probes), pairs)
    down = pairs // across
    counts, places = torch.empty((2, len(cores), len(probes)), dtype=torch.int64, device=device)
    for m in range(0, len(probes), across):
        probe_spectra = spectra(probes[m : m + across])
        for n in range(0, len(cores), down):
            product = spectra(cores[n : n + down]).conj()[:, None] * probe_spectra
            wanted_rows = torch.fft.ifft(product, dim=2)[:, :, :rows]
            shared = torch.fft.irfft(wanted_rows, n=width)[..., :columns].round()
            block = np.s_[n : n + down, m : m + across]
            counts[block], places[block] = shared.flatten(2).max(dim=2)  # of equal maxima, the first
    return counts.cpu().numpy(), np.stack(np.divmod(places.cpu().numpy(), columns), axis=2)
