"""Running the vein enhancer, a small residual autoencoder stored as ONNX. It needs no torch."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.toml_files import require_version
from candy_bio.imaging.veins.vein_maps import checked_input

SHIPPED_WEIGHTS = Path(__file__).with_name("enhancer.onnx")
FORMAT_KEY, FORMAT_VERSION = "candy_bio_enhancer_format", 1
STRIDE = 4
"""The network halves an image twice, so its input's sides are multiples of this."""
LARGEST_WEIGHTS = 100 * 2**20

_WINDOW = (17, 17)


def local_contrast(image: NDArray[np.float32], mask: NDArray[np.bool_]) -> NDArray[np.float32]:
    """What our networks see: log brightness less its local mean, at a fixed spread, and 0 off the mask.

    It takes out a sensor's gain and gamma and most of its shading, which simulated images get least right.
    """
    inside = mask.astype(np.float32)
    log = cv2.log(np.maximum(image, 0) + np.float32(0.02)) * inside
    detail = (log - cv2.blur(log, _WINDOW) / (cv2.blur(inside, _WINDOW) + np.float32(1e-6))) * inside
    spread = np.abs(detail).sum() / max(np.count_nonzero(mask), 1) + np.float32(1e-4)
    return np.arcsinh(detail / np.float32(spread))


def vein_probability(
    image: ArrayLike, mask: ArrayLike, weights: Path = SHIPPED_WEIGHTS
) -> NDArray[np.float32]:
    """How likely each pixel is to be vein, for values from 0 to 1 at the scale of the region steps."""
    grey, inside = checked_input(image, mask)
    height, width = grey.shape
    padded = np.pad(local_contrast(grey, inside), ((0, -height % STRIDE), (0, -width % STRIDE)))
    if not weights.is_file():
        raise InputError(f"no enhancer weights at {weights}; candy-bio train enhancer makes them")
    status = weights.stat()
    session = _session(weights.resolve(), status.st_size, status.st_ctime_ns)
    (probability,) = session.run(None, {"contrast": padded[None, None]})
    return probability[0, 0, :height, :width] * inside


@lru_cache(maxsize=4)
def _session(weights: Path, size: int, changed: int) -> Any:
    """One session serves every thread. `changed` is there so that a rewritten file is read again."""
    import onnxruntime

    foreign = InputError(
        f"{weights} is damaged or holds no enhancer; give a file from candy-bio train enhancer"
    )
    if size > LARGEST_WEIGHTS:
        raise foreign
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the runner already has a worker on every core
    model = weights.read_bytes()
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        version = int(session.get_modelmeta().custom_metadata_map[FORMAT_KEY])
    except Exception:  # onnxruntime's errors share no narrower base
        raise foreign from None
    require_version(version, FORMAT_VERSION, weights)
    return session
