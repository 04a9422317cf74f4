"""Conditions, in which the evaluated probes are degraded while the references and thresholds stay clean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.samples import Source
from candy_bio.database.own_sources import as_source
from candy_bio.imaging.degradations import check_degradation, degrade
from candy_bio.metrics.judging.evaluation import evaluated_group
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.labels import Labels
from candy_bio.protocols.model import Trials
from candy_bio.runs.job import Condition
from candy_bio.runs.run import Run
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.seeding import seed_for

MAX_CONDITIONS = 100


@dataclass(frozen=True)
class DegradedSource(Source):
    """The sample of another source, made worse. Its noise follows from the seed and the sample alone."""

    source: Source
    kind: str
    level: float
    seed: int

    def load(self) -> Any:
        seed = seed_for(self.seed, self.source.fingerprint())
        return degrade(self.source.load(), self.kind, self.level, seed)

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


def conditions_of(levels: Mapping[str, Any]) -> list[Condition]:
    """A condition for each level of each kind of degradation, as in {"blur": [1, 2], "jpeg": 20}."""
    conditions = {}
    for kind, given in levels.items():
        is_list = isinstance(given, Sequence | np.ndarray) and not isinstance(given, str) and len(given) > 0
        for level in given if is_list else [given]:
            check_degradation(kind, level)
            condition = Condition(kind, float(level))
            conditions[condition.name] = condition
    if len(conditions) > MAX_CONDITIONS:
        raise InputError(f"--degrade has {len(conditions)} levels, and the limit is {MAX_CONDITIONS}")
    return list(conditions.values())


def degraded(protocol: Any, condition: Condition, seed: int) -> Any:
    """The protocol with only its evaluated group, as "eval", and with that group's probes degraded."""
    evaluated = protocol.groups[evaluated_group(protocol.groups)]
    probes = evaluated.probes if isinstance(evaluated, Trials) else evaluated
    if any(as_source(source).history for source in probes["source"]):
        raise InputError(
            f"the samples of {protocol.name} have been through steps; --degrade needs their pictures"
        )
    probes = probes.copy()
    for column in probes.columns.intersection(["source", "pad_source"]):
        probes[column] = [DegradedSource(as_source(source), *condition, seed) for source in probes[column]]
    group = replace(evaluated, probes=probes) if isinstance(evaluated, Trials) else probes
    return replace(protocol, groups={"eval": group})


def with_degraded_scores(clean: Run, degraded_tables: Mapping[str, ScoreTable]) -> Run:
    """The clean run with each unit's degraded table as its evaluation group."""
    tables = {}
    for unit, groups in clean.tables.items():
        clean_table = ScoreTable.of(groups[evaluated_group(groups)])
        tables[unit] = {**groups, "eval": with_copies_failed(degraded_tables[unit], clean_table)}
    return replace(clean, tables=tables, regions=None)


def with_copies_failed(degraded: ScoreTable, clean: ScoreTable) -> ScoreTable:
    """The degraded table, with the failures that the clean one has for copies of pictures.

    A copy is as much a leak when it is blurred, but it can no longer be recognised.
    """
    copies, columns = np.zeros(len(clean), bool), dict(degraded.columns)
    for name in {"failure", "probe_failure", "bio_ref_failure"} & clean.columns.keys():
        rows = clean.columns[name].where(lambda reason: reason.startswith("a copy of"))
        if rows.any():
            columns[name] = Labels.chosen(rows, clean.columns[name], degraded.columns[name])
            copies |= rows
    if not copies.any():
        return degraded
    return replace(degraded.overwritten(copies, np.nan), columns=columns)
