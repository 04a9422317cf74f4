"""Several systems' runs fused into one more, fitted on dev and judged on other people."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tasks import TASKS
from candy_bio.metrics.judging.comparison import align
from candy_bio.metrics.table import ScoreTable, arrays
from candy_bio.metrics.thresholds import Criterion
from candy_bio.runs.arranging import for_comparison
from candy_bio.runs.folder import SEARCH
from candy_bio.runs.job import Part
from candy_bio.runs.parts import as_part, part_of
from candy_bio.runs.run import Run
from candy_bio.runs.thresholds import KEPT, Thresholds


def split_people(table: ScoreTable, *, seed: int) -> dict[str, ScoreTable]:
    """Deal the people into two halves. Trials between the halves are dropped."""
    if (persons := table.persons(slice(0))) is None:
        raise InputError(
            f"{table.name} names no people to hold out; give each system's eval scores with --eval"
        )
    half = (np.random.default_rng(seed).permutation(len(persons[2])) % 2).astype(np.int8)

    def sum_of_halves(trials: range) -> NDArray[np.int8]:
        """0 or 2 where both people are in one half."""
        both_people = (table.persons(slice(trials.start, trials.stop)) or ())[:2]
        return np.add(*(half[people] for people in both_people))

    halves = arrays.apply(sum_of_halves, range(len(table)))
    return {
        group: replace(table[halves == 2 * side], name=f"the {group} half of {table.name}")
        for side, group in enumerate(("dev", "eval"))
    }


def fuse_runs(runs: Sequence[Run], method: str | None = None, seed: int = 0) -> list[Run]:
    """The systems, the best on dev first so that it is the baseline, and then their fusion.

    Each fold, repeat and condition is fused apart.

    Parameters
    ----------
    runs : list of Run
        Several systems on the same trials. Or one run, or runs on different fingers or hands of the same
        people: each finger or hand is then a system, and the trials are between people.
    method : {"sum", "logistic", "svm"}, optional
        By default "logistic" for systems, and "sum" for fingers or hands, whose scores are alike.
    seed : int
        Runs with one group are split by person at random, so that nobody who is judged was fitted on.
    """
    from candy_bio.runs.persons import subjects_as_systems  # it loads pandas

    places: dict[Part, list[Run]] = {}
    for run in runs:
        places.setdefault(part_of(run)._replace(protocol=""), []).append(run)
    fused = []
    for place, own in places.items():
        if all(run.searches for run in own):
            own = [_searches_as_a_group(run) for run in own]
        name, how = part_of(own[0]).protocol, method or "logistic"
        if len(own) == 1 or _of_other_subjects(own):
            name = "+".join(dict.fromkeys(part_of(run).protocol for run in own))
            own, how = subjects_as_systems(own), method or "sum"
        for run in _fused(own, how, seed):
            fused.append(as_part(_searches_apart(run), place._replace(protocol=name)))
    return fused


def _searches_as_a_group(run: Run) -> Run:
    """The run with a fold's searches as one more group, so that they are fused as the others are."""
    tables = {unit: {**groups, SEARCH: run.searches[unit]} for unit, groups in run.tables.items()}
    return replace(run, tables=tables, searches={})


def _searches_apart(run: Run) -> Run:
    """The reverse of `_searches_as_a_group`."""
    tables = {unit: dict(groups) for unit, groups in run.score_tables.items()}
    searches = {unit: groups.pop(SEARCH) for unit, groups in tables.items() if SEARCH in groups}
    return replace(run, tables=tables, searches=searches) if searches else run


def fuse_by_person(runs: Sequence[Run], seed: int) -> list[Run]:
    """For each pipeline, the fusion of all the fingers and hands that its runs have of each person."""
    systems: dict[tuple[str, Part], list[Run]] = {}
    for run in runs:
        systems.setdefault((run.pipeline, part_of(run)._replace(protocol="")), []).append(run)
    people = []
    for (pipeline, _), own in systems.items():
        *_, fused = fuse_runs(own, seed=seed)
        part = part_of(fused)
        provenance = fused.provenance | {"command": own[0].provenance.get("command")}
        fused = replace(fused, pipeline=pipeline, provenance=provenance)
        people.append(as_part(fused, part._replace(protocol=f"{part.protocol}/fused")))
    return people


def _of_other_subjects(runs: Sequence[Run]) -> bool:
    """Whether the runs share people, and yet one of them shares no subject with the first."""

    def named(run: Run, role: str) -> set[str]:
        tables = run.score_tables[run.main_unit].values()
        return {name for table in tables if (labels := table.role(role)) for name in labels.used()}

    people, subjects = ([named(run, role) for run in runs] for role in ("probe_person", "probe_subject"))
    return bool(set.intersection(*people)) and any(subjects[0].isdisjoint(other) for other in subjects)


def _fused(runs: Sequence[Run], method: str, seed: int) -> list[Run]:
    from candy_bio.pipelines.held_out import fitted_fusion, fused_out_of_fold

    runs = for_comparison(runs)
    if chosen := [
        text for text in runs[0].criteria if text == KEPT or Criterion.parse(text).threshold is not None
    ]:
        raise InputError(f"{chosen[0]} means nothing to fused scores; give a --criterion such as eer")
    if len(protocols := {run.protocol for run in runs}) > 1:
        raise InputError(f"the runs are on {len(protocols)} protocols; fuse one protocol's runs at a time")
    if len({tuple(run.tables[run.main_unit]) for run in runs}) > 1:
        raise InputError(
            "some systems have eval scores and some do not; fusion needs the same groups of each"
        )
    runs = [_with_held_out_people(run, seed) for run in runs]
    source = "dev" if "dev" in runs[0].tables[runs[0].main_unit] else "train"
    runs.sort(key=lambda run: run.result().groups[source][TASKS[run.task].half_total])
    best, unit = runs[0], runs[0].main_unit
    tables = best.score_tables[unit]
    scores = {
        group: _side_by_side([align(table, run.score_tables[unit][group]) for run in runs])
        for group, table in tables.items()
    }
    notes = best.notes
    if tables[source].people is None:
        fusion = fitted_fusion(scores[source], tables[source], method)
        of_source = fusion(scores[source])
        notes += (f"No people are named to hold out, so the fusion's {source} rates are optimistic.",)
    else:
        fusion, of_source = fused_out_of_fold(scores[source], tables[source], method)
    if fusion.method != method:
        notes += (
            f"There are too few people on {source} to fit a {method} fusion on some and test on others.",
        )
    fused = {
        group: replace(
            table, scores=of_source if group == source else fusion(scores[group]), distance=False, reading=""
        )
        for group, table in tables.items()
    }
    return [
        *runs,
        replace(
            best.with_scores({unit: fused}),
            pipeline=f"{fusion.method} fusion",
            provenance={
                "parameters": {"method": fusion.method, "systems": [run.pipeline for run in runs]},
                "seeds": {"split": seed},
            },
            notes=notes,
            thresholds=Thresholds(),
            sweep=(),
            training_seeds={
                f"{run.pipeline}: {step}": seed for run in runs for step, seed in run.training_seeds.items()
            },
            model_history="",
        ),
    ]


def _side_by_side(tables: Sequence[ScoreTable]) -> NDArray[np.float64]:
    """Scores (trials, systems)."""
    scores = arrays.apply(lambda *own: np.stack(own, 1, dtype=float), *(table.scores for table in tables))
    return scores.reshape(-1, len(tables))


def _with_held_out_people(run: Run, seed: int) -> Run:
    groups = run.score_tables[run.main_unit]
    if len(groups) > 1:
        return replace(run, tables={run.main_unit: groups})
    note = f"There was one group, so its people were dealt into dev and eval halves (seed {seed})."
    halves = split_people(*groups.values(), seed=seed)
    return replace(run.with_scores({run.main_unit: halves}), notes=(*run.notes, note))
