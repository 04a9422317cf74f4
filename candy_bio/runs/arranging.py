"""Telling which of several runs are on the same trials, so that they can be compared."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from candy_bio.core.errors import InputError
from candy_bio.runs.parts import as_part, part_of, whole_data
from candy_bio.runs.run import Run
from candy_bio.runs.thresholds import KEPT


def named_apart(names: Sequence[str], data: Sequence[str]) -> list[str]:
    """The names of protocols, made distinct where one name is used for different data.

    Such a name gets a folder from the path of its `data`, as in "across (lab-a)" and "across (lab-b)".
    """
    paths = [re.split(r"[/\\]", text) for text in data]
    paths_by_name: dict[str, list[list[str]]] = {}
    for name, path in zip(names, paths, strict=True):
        paths_by_name.setdefault(name, []).append(path)

    distinct = []
    for name, path in zip(names, paths, strict=True):
        others = [other for other in paths_by_name[name] if other != path]
        distinct.append(f"{name} ({_distinguishing_folder(path, others)})" if name and others else name)
    return distinct


def _distinguishing_folder(path: Sequence[str], others: Sequence[Sequence[str]]) -> str:
    """The last folder of a path in which it differs from all the others, or else the whole path."""
    for depth in range(1, len(path) + 1):
        if all(len(other) < depth or other[-depth] != path[-depth] for other in others):
            return path[-depth]
    return "/".join(path)


def with_protocols_named_apart(runs: Sequence[Run]) -> list[Run]:
    """The runs, renamed where the protocols of different datasets have the same name."""
    names = named_apart([part_of(run).protocol for run in runs], [whole_data(run) for run in runs])
    return [as_part(run, part_of(run)._replace(protocol=name)) for run, name in zip(runs, names, strict=True)]


def for_comparison(runs: Sequence[Run], *, across_datasets: bool = False) -> list[Run]:
    """The runs, arranged so that those on the same trials have one protocol, and the first one's criteria.

    Runs that each have a protocol of their own are taken to be on the same trials, unless `across_datasets`.
    That is for a table of methods by protocols, which may also have a single run.
    """
    if len(runs) < 2 and not across_datasets:
        raise InputError(
            "a comparison needs at least two runs or score files, of which the first is the baseline; "
            "for a paper's table of a single one, add --figure"
        )
    first = runs[0]
    for run in runs:
        if run.task != first.task:
            raise InputError(
                f"{first.name} is {first.task} and {run.name} is {run.task}, so they cannot be compared"
            )
    return _with_baselines_criteria(_by_protocol(runs, across_datasets))


def _by_protocol(runs: Sequence[Run], across_datasets: bool) -> list[Run]:
    """The runs, renamed so that two of them have the same protocol only if they are to be compared."""
    first = runs[0]
    counts = Counter((run.protocol, run.data_fingerprint) for run in runs)
    may_have_several_protocols = across_datasets or max(counts.values()) > 1 or any(run.part for run in runs)

    def joins_the_first(run: Run) -> bool:
        """Whether the run is taken to be on the first run's trials, whatever its protocol is called."""
        if not (run.protocol and first.protocol and may_have_several_protocols):
            return True
        stands_alone = counts[run.protocol, run.data_fingerprint] == 1 and not (run.part or first.part)
        has_same_data = run.data_fingerprint == first.data_fingerprint
        return stands_alone and has_same_data and run.pipeline != first.pipeline

    apart = with_protocols_named_apart(runs)
    renamed = []
    for run, run_apart in zip(runs, apart, strict=True):
        if joins_the_first(run):
            pipeline = run.pipeline if run.protocol == first.protocol else run.name
            renamed.append(replace(run, protocol=part_of(apart[0]).protocol, pipeline=pipeline))
        else:
            renamed.append(run_apart)
    return renamed


def _with_baselines_criteria(runs: Sequence[Run]) -> list[Run]:
    """The runs, each with the criteria and the unit of the first run on its protocol."""
    baselines: dict[str, Run] = {}
    all_have_a_kept_threshold = all(run.model_history for run in runs)
    arranged = []
    for run in runs:
        baseline = baselines.setdefault(run.protocol, run)
        criteria = tuple(text for text in baseline.criteria if text != KEPT or all_have_a_kept_threshold)
        arranged.append(_with_criteria(_with_main_unit(run, baseline.main_unit), criteria or ("eer",)))
    return arranged


def _with_criteria(run: Run, criteria: tuple[str, ...]) -> Run:
    """The run with these criteria, and with a note if its folder was saved with others."""
    replaced = [text for text in run.criteria if text not in criteria]
    if not (replaced and isinstance(run.kept, Path)):
        return replace(run, criteria=criteria)
    note = (
        f"The run was saved with the criterion {' and '.join(replaced)}. So that the runs can be compared, "
        f"its threshold here is set at {' and '.join(criteria)}. --criterion chooses another for all of them."
    )
    return replace(run, criteria=criteria, notes=(*run.notes, note))


def _with_main_unit(run: Run, name: str) -> Run:
    """The run with its main unit renamed. A score file's unit has no name, and a run folder's has one."""

    def renamed(by_unit: Mapping[str, Any]) -> dict[str, Any]:
        return {name if unit == run.main_unit else unit: value for unit, value in by_unit.items()}

    old = run.thresholds
    thresholds = replace(old, printed=renamed(old.printed), kept=renamed(old.kept))
    return replace(run, tables=renamed(run.tables), searches=renamed(run.searches), thresholds=thresholds)
