"""Degraded probes: more groups for one run to score, and then a run for each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.samples import Source
from candy_bio.database.own_sources import as_source
from candy_bio.imaging.degradations import check_degradation, degrade
from candy_bio.metrics.blocks import by_block
from candy_bio.metrics.judging.evaluation import judged_group
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.table import ScoreTable
from candy_bio.protocols.model import Trials, is_condition
from candy_bio.runs.run import Run
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.seeding import seed_for

MAX_CONDITIONS = 100
Conditions = Mapping[str, tuple[str, float]]
"""By a name such as "blur=2", the kind of degradation and its level."""


@dataclass(frozen=True)
class DegradedSource(Source):
    """The sample of another source, made worse. Its noise follows from the seed and the sample alone."""

    source: Source
    kind: str
    level: float
    seed: int

    def load(self) -> Any:
        return degrade(
            self.source.load(), self.kind, self.level, seed_for(self.seed, self.source.fingerprint())
        )

    @property
    def simulated(self) -> bool:  # type: ignore[override]
        return self.source.simulated

    @property
    def files(self) -> tuple[str, ...]:
        return self.source.files

    @property
    def masked(self) -> bool:
        return self.source.masked

    def fingerprint(self) -> str:
        return key_of(self.source.fingerprint(), self.kind, repr(self.level), str(self.seed))


def conditions_of(levels: Mapping[str, Any]) -> Conditions:
    conditions = {}
    for kind, listed in levels.items():
        many = isinstance(listed, Sequence | np.ndarray) and not isinstance(listed, str) and len(listed)
        for level in listed if many else [listed]:
            check_degradation(kind, level)
            conditions[f"{kind}={level:.10g}"] = kind, float(level)
    if len(conditions) > MAX_CONDITIONS:
        raise InputError(f"--degrade has {len(conditions)} levels, and the limit is {MAX_CONDITIONS}")
    return conditions


def with_conditions(protocol: Any, conditions: Conditions, seed: int) -> Any:
    """The protocol with its judged group again for each condition. References stay clean."""
    judged, groups = protocol.groups[judged_group(protocol.groups)], dict(protocol.groups)

    def degraded(rows: pd.DataFrame, kind: str, level: float) -> pd.DataFrame:
        if any(as_source(source).history for source in rows["source"]):
            raise InputError(
                f"the samples of {protocol.name} have been through steps; --degrade needs their pictures"
            )
        columns = rows.columns.intersection(["source", "pad_source"])
        return rows.assign(
            **{
                name: [DegradedSource(as_source(one), kind, level, seed) for one in rows[name]]
                for name in columns
            }
        )

    for name, how in conditions.items():
        is_matched = isinstance(judged, Trials)
        groups[name] = (
            replace(judged, probes=degraded(judged.probes, *how)) if is_matched else degraded(judged, *how)
        )
    return replace(protocol, groups=groups) if conditions else protocol


def by_condition(run: Run) -> dict[str | None, Run]:
    """The clean run, and for each condition one in which eval is degraded and all else is the clean run's."""
    clean = {
        unit: {group: table for group, table in groups.items() if not is_condition(group)}
        for unit, groups in run.score_tables.items()
    }
    runs: dict[str | None, Run] = {None: replace(run, tables=clean)}
    for name in filter(is_condition, run.tables[run.main_unit]):
        tables = {
            unit: groups
            | {"eval": _without_copies(run.score_tables[unit][name], groups[judged_group(groups)])}
            for unit, groups in clean.items()
        }
        runs[name] = replace(run, tables=tables, regions=None)
    return runs


def _without_copies(degraded: ScoreTable, clean: ScoreTable) -> ScoreTable:
    """A copy of a picture is as much a leak when it is blurred, so it fails as it did."""
    copies, columns = np.zeros(len(clean), bool), dict(degraded.columns)
    for name in {"failure", "probe_failure", "bio_ref_failure"} & clean.columns.keys():
        if (rows := clean.columns[name].where(lambda reason: reason.startswith("a copy of"))).any():
            columns[name] = Labels.chosen(rows, clean.columns[name], degraded.columns[name])
            copies |= rows
    if not copies.any():
        return degraded
    scores = by_block(lambda rows: np.where(copies[rows], np.nan, degraded.scores[rows]), len(clean))
    return replace(degraded, scores=scores, columns=columns)
