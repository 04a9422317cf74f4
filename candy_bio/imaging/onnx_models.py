"""Opening the networks that are stored as ONNX. They need no torch."""

import stat
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from candy_bio.core.errors import InputError
from candy_bio.core.toml_files import require_version

Networks = Mapping[str, Path]
"""The file of each network, by its kind."""

_IMAGING = Path(__file__).parent
SHIPPED_NETWORKS: Networks = {
    "skin-finder": _IMAGING / "regions/skin-finder.onnx",
    "hand-finder": _IMAGING / "regions/hand-finder.onnx",
    "enhancer": _IMAGING / "veins/enhancer.onnx",
}
FINDERS_OF_RELEASE_0_2: Networks = {
    "skin-finder": _IMAGING / "regions/skin-finder-0.2.onnx",
    "hand-finder": _IMAGING / "regions/hand-finder-0.2.onnx",
}
"""The models of release 0.2 hold no copy of their networks, and run these."""
FORMAT_VERSION = 1
LARGEST_WEIGHTS = 100 * 2**20


def format_key(kind: str) -> str:
    """The metadata key of a network file's format version. The key also tells the kind of network."""
    return f"candy_bio_{kind}_format"


def open_network(weights: Path, kind: str) -> Any:
    """The onnxruntime session of a file that `candy-bio train` wrote. One serves every thread."""
    try:
        status = weights.stat()
    except OSError:
        status = None
    if status is None or not stat.S_ISREG(status.st_mode):
        raise InputError(f"no {kind} weights at {weights}; candy-bio train makes them")
    return _session(weights, kind, status.st_size, (status.st_ino, status.st_ctime_ns))


@lru_cache(maxsize=8)
def _session(weights: Path, kind: str, size: int, version: object) -> Any:
    """Open a network, or reuse its session. A new `version` makes it read a changed file again."""
    import onnxruntime

    unusable = InputError(f"{weights} is damaged or holds no {kind}; give a file from candy-bio train")
    if size > LARGEST_WEIGHTS:
        raise unusable
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the runner already has a worker on every core
    model = weights.read_bytes()
    try:
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        format_version = int(session.get_modelmeta().custom_metadata_map[format_key(kind)])
    except Exception:  # onnxruntime's errors share no narrower base
        raise unusable from None
    require_version(format_version, FORMAT_VERSION, weights)
    return session
