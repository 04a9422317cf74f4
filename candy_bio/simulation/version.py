"""A digest of the simulator, so that nothing cached outlives a change to what it draws."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def simulator_version() -> bytes:
    """Changes with any code that a pixel depends on."""
    import cv2  # its version is known by no one name: several distributions provide it

    here = Path(__file__).parent
    files = [
        *sorted(here.rglob("*.py")),
        *(here.parent / "imaging" / name for name in ("intensity.py", "jit.py", "specks.py", "vectors.py")),
        here.parent / "rigs" / "model.py",
    ]
    libraries = " ".join([version("numpy"), version("numba"), cv2.__version__])
    return hashlib.blake2b(b"".join(file.read_bytes() for file in files) + libraries.encode()).digest()
