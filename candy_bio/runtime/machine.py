"""What the work runs on. It decides how long the work takes, and how a network's sums are rounded."""

import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def processor_name() -> str:
    """The processor's model on Linux, and elsewhere what Python knows of it."""
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def gpu_name() -> str | None:
    """The GPU's name, if torch has used one in this process."""
    torch = sys.modules.get("torch")
    return torch.cuda.get_device_name() if torch and torch.cuda.is_initialized() else None


def machine_record() -> dict[str, str | int]:
    """What a run records of its machine, since training turns a change in rounding into other weights."""
    record: dict[str, str | int] = {"processor": processor_name()}
    if torch := sys.modules.get("torch"):
        record |= {"GPU": gpu_name() or "none", "torch's number of threads": torch.get_num_threads()}
    return record
