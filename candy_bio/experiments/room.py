"""The memory and the disk space that an experiment needs, so that one that cannot finish is refused at once.

A small score table lives in memory and is saved as CSV. A large one lives in temporary files, and is saved
as Parquet.
"""

import math
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sklearn.pipeline import Pipeline

from candy_bio.baselines.regions import CanvasRegion
from candy_bio.baselines.steps import parts_of
from candy_bio.core.anatomies import traits_of
from candy_bio.core.errors import InputError
from candy_bio.core.memory import memory_limit
from candy_bio.experiments.opening import Opener
from candy_bio.experiments.request import Request
from candy_bio.imaging.regions.canvas import DORSAL_CANVAS, FINGER_CANVAS
from candy_bio.metrics.table.arrays import is_large
from candy_bio.metrics.table.pairs import MAX_TRIALS
from candy_bio.protocols.model import AnyProtocol, VerificationProtocol
from candy_bio.runs.job import Job
from candy_bio.runtime.cache import Cache

# The bytes that each row of a score table takes.
_SCORE_BYTES = 8
_TABLE_BYTES = 20  # the score, its sorted copy, and the row's class and people
_MASK_BYTES = 7  # only while the table's rates are being computed
_CSV_BYTES = 150

_PIXEL_BYTES = 4
_ASK_FOR_LESS = "make a protocol with --impostors N, or run fewer pipelines, folds and conditions at once"


class _DiskUse(NamedTuple):
    """The bytes that will be written to a folder, and the setting by which a user chooses that folder."""

    folder: Path
    setting: str
    size: int


def require_room(jobs: Sequence[Job], request: Request, opener: Opener) -> None:
    """Refuse jobs whose scores and regions would not fit in memory or on disk."""
    table_sizes = []
    region_sizes: dict[str, int] = {}
    for job in jobs:
        protocol, pipeline = opener.protocol(job), opener.steps(job)
        parts = len(parts_of(pipeline))
        table_sizes += _table_sizes(protocol, parts)
        if job.searches_everyone:
            table_sizes += _table_sizes(opener.search_protocol(job), parts)
        # The pipelines, folds and conditions of one protocol share its regions.
        region_sizes[protocol.name] = max(
            region_sizes.get(protocol.name, 0), _region_bytes(protocol, pipeline)
        )

    _require_memory(table_sizes)
    out = Path(request.out).expanduser() if request.out else request.runs_folder
    uses = _disk_uses(table_sizes, sum(region_sizes.values()), Cache.open(request.cache), out)
    _require_disk_space(uses, sum(table_sizes))


def _table_sizes(protocol: AnyProtocol, parts: int) -> list[int]:
    """The number of rows in each score table of a run, whose pipeline cuts a picture into `parts`."""
    if not isinstance(protocol, VerificationProtocol):
        return [len(rows) for rows in protocol.groups.values()]
    trials = [len(group.plan) for group in protocol.groups.values()]
    largest = max(trials) * parts
    if largest > MAX_TRIALS:
        raise InputError(
            f"a group of {protocol.name} has {largest:,} trials, counting each of a hand's {parts} fingers, "
            f"and the limit is {MAX_TRIALS:,}; make a protocol with --impostors N, or with smaller groups"
        )
    if parts == 1:
        return trials
    return trials + [count * parts for count in trials]  # the hands' tables, and the fingers'


def _region_bytes(protocol: AnyProtocol, pipeline: Pipeline) -> int:
    """The size of all the samples' regions in the cache. It is 0 if the pipeline has no known canvas."""
    canvas = FINGER_CANVAS if traits_of(protocol.anatomy).shape == "strip" else DORSAL_CANVAS
    pixels = 0.0
    for step in pipeline:
        if isinstance(step, CanvasRegion) and isinstance(step.size, int | None):
            scale = step.size / max(canvas) if step.size else 1
            pixels = max(pixels, len(step.parts) * math.prod(canvas) * scale**2)
    samples = {key for rows in protocol.catalogues for key in rows["key"]}
    return int(_PIXEL_BYTES * pixels * len(samples))


def _require_memory(table_sizes: Sequence[int]) -> None:
    """Refuse score tables that would take over half of the memory."""
    scores = sum(table_sizes)
    if not is_large(scores):
        return
    in_memory = sum(size for size in table_sizes if not is_large(size))
    needed = _TABLE_BYTES * in_memory + _MASK_BYTES * max(table_sizes)
    available = memory_limit()
    if needed > available / 2:
        raise InputError(
            f"this job has {scores:,} scores and needs {_as_text(needed)} of memory, over half of the "
            f"{_as_text(available)} here; {_ASK_FOR_LESS}"
        )


def _disk_uses(
    table_sizes: Sequence[int], region_bytes: int, cache: Cache, out: Path | None
) -> list[_DiskUse]:
    """What will be written to the cache, to temporary files and to the run folder."""
    large_rows = sum(filter(is_large, table_sizes))
    small_rows = sum(table_sizes) - large_rows

    cached = min(_SCORE_BYTES * sum(table_sizes) + region_bytes, cache.limit)
    # What the cache holds already may be this job's, from before it was killed.
    still_to_cache = max(cached - int(cache.estimated_size()), 0)
    temporary = _TABLE_BYTES * large_rows + _SCORE_BYTES * max(table_sizes) if large_rows else 0
    uses = [
        _DiskUse(cache.folder, "--cache", still_to_cache),
        _DiskUse(Path(tempfile.gettempdir()), "TMPDIR", temporary),
    ]
    if out:
        uses.append(_DiskUse(out, "--out", _CSV_BYTES * small_rows + _SCORE_BYTES * large_rows))
    return uses


def _require_disk_space(uses: Sequence[_DiskUse], scores: int) -> None:
    """Refuse the uses if those that share a disk would fill it."""
    by_disk: dict[int, list[_DiskUse]] = {}
    for use in uses:
        folder = use.folder.resolve()
        existing = next(place for place in (folder, *folder.parents) if place.exists())
        by_disk.setdefault(existing.stat().st_dev, []).append(use._replace(folder=existing))

    for on_disk in by_disk.values():
        folder = on_disk[-1].folder
        needed, free = sum(use.size for use in on_disk), shutil.disk_usage(folder).free
        if needed > free:
            shares = ", ".join(f"{_as_text(use.size)} for {use.setting}" for use in on_disk if use.size)
            raise InputError(
                f"this job has {scores:,} scores and needs {_as_text(needed)} on the disk of {folder} "
                f"({shares}), which has {_as_text(free)} free; free some space, choose another disk for "
                f"those, lower CANDY_BIO_CACHE_LIMIT, or {_ASK_FOR_LESS}"
            )


def _as_text(size: int) -> str:
    """A number of bytes, as in "2.5 GB"."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
