"""The memory and disk that an experiment needs, so that one that cannot finish is refused at once."""

import math
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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
from candy_bio.protocols.model import VerificationProtocol
from candy_bio.runs.job import Job
from candy_bio.runtime.cache import Cache

# In bytes for each row of a score table.
_SCORE = 8
_JUDGED = 20  # its score twice, once sorted, and its class and people
_MASKS = 7  # while its table is being judged
_CSV = 150
_FEWER = "make a protocol with --impostors N, or run fewer pipelines, folds and conditions at once"


def require_room(jobs: Sequence[Job], request: Request, opener: Opener) -> None:
    """Refuse jobs whose scores and regions would not fit in memory or on disk."""
    tables = []
    regions: dict[str, int] = {}
    for job in jobs:
        protocol, steps = opener.protocol(job), opener.steps(job)
        tables += table_sizes(protocol, len(parts_of(steps)))
        if job.searches_everyone:
            tables += table_sizes(opener.search_protocol(job), len(parts_of(steps)))
        # The pipelines, folds and conditions of one protocol share its regions.
        regions[protocol.name] = max(regions.get(protocol.name, 0), region_bytes(protocol, list(steps)))
    out = Path(request.out).expanduser() if request.out else request.runs_folder
    require_room_for(tables, sum(regions.values()), Cache.open(request.cache), out)


def table_sizes(protocol: Any, parts: int) -> list[int]:
    """The rows of each score table of a run, whose pipeline makes this many parts of a picture."""
    if not isinstance(protocol, VerificationProtocol):
        return [len(rows) for rows in protocol.groups.values()]
    trials = [len(group.plan) for group in protocol.groups.values()]
    if (most := max(trials) * parts) > MAX_TRIALS:
        raise InputError(
            f"a group of {protocol.name} has {most:,} trials, counting each of a hand's {parts} fingers, and "
            f"the limit is {MAX_TRIALS:,}; make a protocol with --impostors N, or with smaller groups"
        )
    return trials if parts == 1 else [*trials, *(count * parts for count in trials)]


def region_bytes(protocol: Any, steps: Sequence[Any]) -> int:
    """What the cache keeps of the samples' regions, where their canvas tells. Pipelines share them."""
    canvas = FINGER_CANVAS if traits_of(protocol.anatomy).shape == "strip" else DORSAL_CANVAS
    pixels = [
        len(step.parts) * math.prod(canvas) * ((step.size or max(canvas)) / max(canvas)) ** 2
        for step in steps
        if isinstance(step, CanvasRegion) and isinstance(step.size, int | None)
    ]
    return int(4 * max(pixels, default=0) * len({key for rows in protocol.catalogues for key in rows["key"]}))


def require_room_for(tables: Sequence[int], regions: int, cache: Cache, out: Path | None) -> None:
    """`tables` has the rows of every score table of the job, and `regions` is from `region_bytes`."""
    large = sum(filter(is_large, tables))
    small = sum(tables) - large
    job = f"this job has {small + large:,} scores"
    memory = _JUDGED * small + _MASKS * max(tables)
    if is_large(small + large) and 2 * memory > (total := memory_limit()):
        raise InputError(
            f"{job} and needs {_text(memory)} of memory, over half of the {_text(total)} here; {_FEWER}"
        )
    # What the cache holds may be this job's, from before a kill.
    cached = min(_SCORE * (small + large) + regions, cache.limit) - int(cache.estimated_size())
    needs = [
        (cache.folder, "--cache", max(cached, 0)),
        (Path(tempfile.gettempdir()), "TMPDIR", large and _JUDGED * large + _SCORE * max(tables)),
        *([(out, "--out", _CSV * small + _SCORE * large)] if out else []),
    ]
    disks: dict[int, list[tuple[Path, str, int]]] = {}
    for folder, option, size in needs:
        existing = next(place for place in (folder.resolve(), *folder.resolve().parents) if place.exists())
        disks.setdefault(existing.stat().st_dev, []).append((existing, option, size))
    for shared in disks.values():
        needed, free = sum(size for _, _, size in shared), shutil.disk_usage(shared[0][0]).free
        if needed > free:
            uses = ", ".join(f"{_text(size)} for {option}" for _, option, size in shared if size)
            raise InputError(
                f"{job} and needs {_text(needed)} on the disk of {shared[-1][0]} ({uses}), which has "
                f"{_text(free)} free; free some space, choose another disk for those, lower "
                f"CANDY_BIO_CACHE_LIMIT, or {_FEWER}"
            )


def _text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
