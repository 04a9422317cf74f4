"""Telling which of several runs are on the same trials, so that they can be compared."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from candy_bio.core.errors import InputError
from candy_bio.runs.parts import as_part, part_of
from candy_bio.runs.run import Run
from candy_bio.runs.thresholds import KEPT


def named_apart(names: Sequence[str], data: Sequence[str]) -> list[str]:
    """Protocols' names, each with the folder that tells it from its namesakes on other data."""
    paths = [re.split(r"[/\\]", text)[::-1] for text in data]
    apart = []
    for name, path in zip(names, paths, strict=True):
        others = [its for twin, its in zip(names, paths, strict=True) if twin == name and its != path]
        own = (
            folder
            for place, folder in enumerate(path)
            if all(its[place : place + 1] != [folder] for its in others)
        )
        apart.append(f"{name} ({next(own, '/'.join(path[::-1]))})" if others and name else name)
    return apart


def for_comparison(runs: Sequence[Run], *, across_datasets: bool = False) -> list[Run]:
    """The runs, arranged so that those on the same trials have one protocol, and the first one's criteria.

    Runs that each have a protocol of their own are taken to be on the same trials, unless `across_datasets`.
    """
    if len(runs) < 2:
        raise InputError("a comparison needs at least two runs or score files; the first is the baseline")
    first = runs[0]
    if odd := [run for run in runs if run.task != first.task]:
        raise InputError(
            f"{first.name} is {first.task} and {odd[0].name} is {odd[0].task}, so they cannot be compared"
        )
    counts = Counter((run.protocol, run.data_fingerprint) for run in runs)
    several = across_datasets or max(counts.values()) > 1 or any(run.part for run in runs)

    def joins_the_first(run: Run) -> bool:
        """Where the names differ, let the trials say whether the protocols do."""
        if not (run.protocol and first.protocol and several):
            return True
        alone = counts[run.protocol, run.data_fingerprint] == 1 and not (run.part or first.part)
        return alone and run.data_fingerprint == first.data_fingerprint and run.pipeline != first.pipeline

    names = named_apart(
        [part_of(run).protocol for run in runs],
        [run.data * ("seed" not in part_of(run).suffix) for run in runs],
    )
    runs = [
        replace(run, protocol=names[0], pipeline=run.pipeline if run.protocol == first.protocol else run.name)
        if joins_the_first(run)
        else as_part(run, part_of(run)._replace(protocol=name))
        for run, name in zip(runs, names, strict=True)
    ]
    baselines: dict[str, Run] = {}
    all_have_a_kept_threshold = all(run.model_history for run in runs)
    arranged = []
    for run in runs:
        baseline = baselines.setdefault(run.protocol, run)
        criteria = tuple(text for text in baseline.criteria if text != KEPT or all_have_a_kept_threshold)
        arranged.append(replace(_with_main_unit(run, baseline.main_unit), criteria=criteria or ("eer",)))
    return arranged


def _with_main_unit(run: Run, name: str) -> Run:
    """The run with its main unit renamed. A score file's unit has no name, and a run folder's has one."""

    def renamed(by_unit: Mapping[str, Any]) -> dict[str, Any]:
        return {name if unit == run.main_unit else unit: value for unit, value in by_unit.items()}

    old = run.thresholds
    thresholds = replace(old, printed=renamed(old.printed), kept=renamed(old.kept))
    return replace(run, tables=renamed(run.tables), searches=renamed(run.searches), thresholds=thresholds)
