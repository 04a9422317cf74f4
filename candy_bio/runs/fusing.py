"""Fusing the runs of several systems into one more run.

The fusion is fitted on the development group, and evaluated on other people.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.judging.aligning import align
from candy_bio.metrics.table import ScoreTable, arrays
from candy_bio.metrics.thresholds import Criterion
from candy_bio.runs.arranging import for_comparison
from candy_bio.runs.folder import SEARCH
from candy_bio.runs.job import Part
from candy_bio.runs.parts import as_part, part_of
from candy_bio.runs.run import Run
from candy_bio.runs.thresholds import KEPT, Thresholds


def fuse_runs(runs: Sequence[Run], method: str | None = None, seed: int = 0) -> list[Run]:
    """Fuse the scores of several systems. Each fold, repeat and condition is fused by itself.

    Parameters
    ----------
    runs : list of Run
        Several systems on the same trials. Or one run, or runs on different fingers or hands of the same
        people: each finger or hand is then a system, and the trials are between people.
    method : {"sum", "logistic", "svm"}, optional
        By default "logistic" for systems, and "sum" for fingers or hands, whose scores are alike.
    seed : int
        Runs with one group are split by person at random, so that the fusion is evaluated on new people.

    Returns
    -------
    list of Run
        The systems and then their fusion. The system that is best on dev comes first, as the baseline.
    """
    from candy_bio.runs.persons import subjects_as_systems  # it loads pandas

    by_part: dict[Part, list[Run]] = {}
    for run in runs:
        by_part.setdefault(_part_without_protocol(run), []).append(run)

    fused = []
    for part, systems in by_part.items():
        if all(run.searches for run in systems):
            systems = [_searches_as_a_group(run) for run in systems]
        if len(systems) == 1 or _are_of_other_subjects(systems):
            protocol = "+".join(dict.fromkeys(part_of(run).protocol for run in systems))
            results = _with_fusion(subjects_as_systems(systems), method or "sum", seed)
        else:
            protocol = part_of(systems[0]).protocol
            results = _with_fusion(systems, method or "logistic", seed)
        fused += [as_part(_searches_apart(run), part._replace(protocol=protocol)) for run in results]
    return fused


def fuse_by_person(runs: Sequence[Run], seed: int) -> list[Run]:
    """For each pipeline, the fusion of all the fingers and hands that its runs have of each person."""
    by_pipeline: dict[tuple[str, Part], list[Run]] = {}
    for run in runs:
        by_pipeline.setdefault((run.pipeline, _part_without_protocol(run)), []).append(run)

    people = []
    for (pipeline, _), own in by_pipeline.items():
        *_, fused = fuse_runs(own, seed=seed)
        part = part_of(fused)
        provenance = fused.provenance | {"command": own[0].provenance.get("command")}
        fused = replace(fused, pipeline=pipeline, provenance=provenance)
        people.append(as_part(fused, part._replace(protocol=f"{part.protocol}/fused")))
    return people


def split_people(table: ScoreTable, *, seed: int) -> dict[str, ScoreTable]:
    """Split a table into "dev" and "eval", with half of the people each. Trials across them are dropped."""
    persons = table.persons(slice(0))
    if persons is None:
        raise InputError(
            f"{table.name} names no people to hold out; give each system's eval scores with --eval"
        )
    _, _, names = persons
    half_of = (np.random.default_rng(seed).permutation(len(names)) % 2).astype(np.int8)

    def people_in_second_half(rows: range) -> NDArray[np.int8]:
        """For each of these trials, how many of its two people are in the second half."""
        people = table.persons(slice(rows.start, rows.stop))
        assert people is not None
        return np.add(half_of[people[0]], half_of[people[1]])

    counts = arrays.apply(people_in_second_half, range(len(table)))
    return {
        "dev": replace(table[counts == 0], name=f"the dev half of {table.name}"),
        "eval": replace(table[counts == 2], name=f"the eval half of {table.name}"),
    }


def _part_without_protocol(run: Run) -> Part:
    """The run's seed, fold and condition."""
    return part_of(run)._replace(protocol="")


def _searches_as_a_group(run: Run) -> Run:
    """The run with a fold's searches as one more group, so that they are fused as the others are."""
    tables = {unit: {**groups, SEARCH: run.searches[unit]} for unit, groups in run.tables.items()}
    return replace(run, tables=tables, searches={})


def _searches_apart(run: Run) -> Run:
    """The reverse of `_searches_as_a_group`."""
    tables = {unit: dict(groups) for unit, groups in run.score_tables.items()}
    searches = {unit: groups.pop(SEARCH) for unit, groups in tables.items() if SEARCH in groups}
    return replace(run, tables=tables, searches=searches) if searches else run


def _are_of_other_subjects(runs: Sequence[Run]) -> bool:
    """Whether the runs are of different fingers or hands of the same people."""

    def names_in(run: Run, role: str) -> set[str]:
        columns = [table.role(role) for table in run.score_tables[run.main_unit].values()]
        return {name for column in columns if column for name in column.used()}

    people = [names_in(run, "probe_person") for run in runs]
    subjects = [names_in(run, "probe_subject") for run in runs]
    return bool(set.intersection(*people)) and any(subjects[0].isdisjoint(other) for other in subjects)


def _with_fusion(runs: Sequence[Run], method: str, seed: int) -> list[Run]:
    """Runs on the same trials, with the best first, followed by their fusion."""
    runs = for_comparison(runs)
    _require_same_design(runs)
    runs = [_with_held_out_people(run, seed) for run in runs]
    unit = runs[0].main_unit
    fitting_group = "dev" if "dev" in runs[0].tables[unit] else "train"
    runs.sort(key=lambda run: run.result().groups[fitting_group][TASKS[run.task].half_total])

    best = runs[0]
    tables, used_method, notes = _fused_tables(runs, fitting_group, method)
    training_seeds = {
        f"{run.pipeline}: {step}": step_seed for run in runs for step, step_seed in run.training_seeds.items()
    }
    fused = replace(
        best.with_scores({unit: tables}),
        pipeline=f"{used_method} fusion",
        provenance={
            "parameters": {"method": used_method, "systems": [run.pipeline for run in runs]},
            "seeds": {"split": seed},
        },
        notes=(*best.notes, *notes),
        thresholds=Thresholds(),
        sweep=(),
        training_seeds=training_seeds,
        model_history="",
    )
    return [*runs, fused]


def _require_same_design(runs: Sequence[Run]) -> None:
    """Refuse runs whose protocols or groups differ, or whose criterion is one system's own threshold."""
    for criterion in runs[0].criteria:
        if criterion == KEPT or Criterion.parse(criterion).threshold is not None:
            raise InputError(f"{criterion} means nothing to fused scores; give a --criterion such as eer")
    protocols = {run.protocol for run in runs}
    if len(protocols) > 1:
        raise InputError(f"the runs are on {len(protocols)} protocols; fuse one protocol's runs at a time")
    if len({tuple(run.tables[run.main_unit]) for run in runs}) > 1:
        raise InputError(
            "some systems have eval scores and some do not; fusion needs the same groups of each"
        )


def _fused_tables(
    runs: Sequence[Run], fitting_group: str, method: str
) -> tuple[dict[str, ScoreTable], str, list[str]]:
    """Fit the fusion on one group. Return every group's fused table, the method that was used, and notes."""
    from candy_bio.pipelines.held_out import fitted_fusion, fused_out_of_fold  # it loads scikit-learn

    unit = runs[0].main_unit
    tables = runs[0].score_tables[unit]
    scores = {
        group: _side_by_side([align(table, run.score_tables[unit][group]) for run in runs])
        for group, table in tables.items()
    }

    notes = []
    if tables[fitting_group].people is None:
        fusion = fitted_fusion(scores[fitting_group], tables[fitting_group], method)
        fitting_scores = fusion(scores[fitting_group])
        notes.append(
            f"No people are named to hold out, so the fusion's {fitting_group} rates are optimistic."
        )
    else:
        fusion, fitting_scores = fused_out_of_fold(scores[fitting_group], tables[fitting_group], method)
    if fusion.method != method:
        notes.append(
            f"There are too few people on {fitting_group} to fit a {method} fusion on some and test on "
            "others."
        )

    fused = {}
    for group, table in tables.items():
        fused_scores = fitting_scores if group == fitting_group else fusion(scores[group])
        fused[group] = replace(table, scores=fused_scores, distance=False, reading="")
    return fused, fusion.method, notes


def _side_by_side(tables: Sequence[ScoreTable]) -> NDArray[np.float64]:
    """The tables' scores as one array, with a row for each trial and a column for each table."""
    scores = arrays.apply(lambda *own: np.stack(own, 1, dtype=float), *(table.scores for table in tables))
    return scores.reshape(-1, len(tables))


def _with_held_out_people(run: Run, seed: int) -> Run:
    """The run's main unit with at least two groups. A single group is split by person."""
    groups = run.score_tables[run.main_unit]
    if len(groups) > 1:
        return replace(run, tables={run.main_unit: groups})
    note = f"There was one group, so its people were split into dev and eval halves (seed {seed})."
    halves = split_people(*groups.values(), seed=seed)
    return replace(run.with_scores({run.main_unit: halves}), notes=(*run.notes, note))
