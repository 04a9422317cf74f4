"""Compiling a pipeline's kernels on a second core, in the first run after installing.

numba compiles one kernel at a time in each process, when it is first called. While a run compiles its first,
another process takes one picture through the whole pipeline, and leaves the later ones in numba's cache.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from candy_bio.baselines.plain import as_plain, is_plain
from candy_bio.core.anatomies import Anatomy
from candy_bio.database.readers.images import read_image
from candy_bio.experiments.models.witness import PICTURES
from candy_bio.experiments.runtime.calls import read_only
from candy_bio.experiments.runtime.chain import Link, through_links
from candy_bio.experiments.runtime.digest import is_ours
from candy_bio.experiments.runtime.workers import start_processes
from candy_bio.imaging.intensity import normalise


@contextmanager
def compiling_ahead(steps: Sequence[Any], anatomy: Anatomy) -> Iterator[None]:
    """Does nothing unless the steps are all built in, and a kernel has to be compiled within the block."""
    if not all(is_plain(step) and is_ours(step) for step in steps):
        yield
        return
    from numba.core import event

    started: list[Any] = []

    class OnFirstCompile(event.Listener):
        def on_start(self, _: Any) -> None:
            if not started:
                started.append(start_processes(1))
                started[0].submit(_rehearse, list(map(as_plain, steps)), anatomy)

        def on_end(self, _: Any) -> None:
            pass

    try:
        with event.install_listener("numba:compile", OnFirstCompile()):
            yield
    finally:
        for pool in started:
            pool.shutdown(kill_workers=True)


def _rehearse(steps: Sequence[Any], anatomy: Anatomy) -> None:
    """Its result and its faults are of no interest: the run meets any of those itself."""
    *transformers, matcher = steps
    links = [Link("", step, True, "", "", 0) for step in transformers]
    templates = read_only(through_links(links, normalise(read_image(PICTURES / f"{anatomy}.png")), ""))
    matcher.compare(templates[:1] * 2, templates[:1] * 2)
