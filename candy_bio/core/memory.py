"""How much memory a run may use, and reusing what it has freed."""

import os

import numpy as np


def memory_limit() -> int:
    """The bytes of memory that this process may use: the machine's, or its container's or batch job's.

    The first call imports dask.distributed, which takes about half a second.
    """
    from distributed.system import memory_limit as system_limit

    # dask knows a container's limit, but not the control group that SLURM makes for each job.
    per_core = _slurm_number("MEM_PER_CPU") * _slurm_number("CPUS_ON_NODE")
    job_limit = 2**20 * (_slurm_number("MEM_PER_NODE") or per_core)
    return min(system_limit(), job_limit) if job_limit else system_limit()


def _slurm_number(name: str) -> int:
    """One of SLURM's variables, or 0 if it is not set. Memory is in MiB."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def reuse_freed_memory() -> None:
    """Make the C library reuse freed arrays, which is much quicker than asking the system for new ones.

    glibc hands a freed block back to the system, unless it has already seen a larger block freed.
    """
    np.empty(31 * 2**20, np.uint8)
