"""A run's score tables: Bob's columns and ours, with a row for every planned trial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.experiments.runtime.chain import Sample
from candy_bio.experiments.runtime.matching import Indices, Template
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.table import ScoreTable
from candy_bio.protocols.model import PadProtocol, Trials

_COPY_OF_REFERENCE = "a copy of its reference"
_NOT_METADATA = r"source|pad_source|pad_key|light_[xyz]|role|simulated|score|failure"


@dataclass(frozen=True)
class Side:
    """The references or the probes of a group: a row of text for each template, and its usable samples."""

    table: pd.DataFrame
    templates: list[Template]

    @classmethod
    def of(cls, catalogue: pd.DataFrame, samples: Sequence[Sample]) -> "Side":
        members: dict[str, list[Sample]] = {}
        for template_id, sample in zip(catalogue["template_id"], samples, strict=True):
            members.setdefault(template_id, []).append(sample)
        templates = [tuple(sample for sample in group if not sample.failure) for group in members.values()]
        table = _text(catalogue.drop_duplicates("template_id"))
        table["failure"] = [
            "" if usable else group[0].failure
            for usable, group in zip(templates, members.values(), strict=True)
        ]
        attack_type = table.pop("species") if "species" in table else None
        if attack_type is not None and (attack_type != "").any():
            table["attack_type"] = attack_type
        leading = ["template_id", "subject_id", "person", "key"]
        return cls(table[leading + [name for name in table if name not in leading]], templates)

    def by_finger(self, fingers: Sequence[str]) -> pd.DataFrame:
        """A row for each finger of each template, since a finger is a subject of its own."""
        table = self.table.loc[self.table.index.repeat(len(fingers))].reset_index(drop=True)
        table["finger"] = list(fingers) * len(self.table)
        return table.assign(
            **{name: table[name] + "_" + table["finger"] for name in ("template_id", "subject_id")}
        )


def planned_trials(trials: Trials, references: Side, probes: Side) -> tuple[Indices, Indices]:
    """For each trial, the positions of its reference and of its probe."""
    if trials.pairs is None:
        rows, columns = (np.arange(len(side.templates), dtype=np.int32) for side in (references, probes))
        return np.tile(rows, len(columns)), np.repeat(columns, len(rows))
    rows, columns = (
        pd.Index(side.table["template_id"]).get_indexer(trials.pairs[name].astype(str)).astype(np.int32)
        for side, name in ((references, "reference"), (probes, "probe"))
    )
    if min(rows.min(initial=0), columns.min(initial=0)) < 0:
        raise KeyError("a pair names a template that is not in the protocol")
    return rows, columns


def trial_table(
    sides: tuple[Side, Side],
    trials: tuple[Indices, Indices],
    copies: NDArray[np.intp],
    simulated: bool,
    fingers: Sequence[str] = ("",),
) -> ScoreTable:
    """The trials of references against probes, as yet with no scores; with several fingers, a row for each.

    `copies` are the places of the trials whose probe is a copy of their reference.
    """
    references, probes = (side.by_finger(fingers) if len(fingers) > 1 else side.table for side in sides)
    rows, columns, copied = (
        np.add.outer(places * len(fingers), np.arange(len(fingers), dtype=np.int32)).ravel()
        for places in (*trials, copies)
    )
    labels = {
        f"{prefix}_{name}": Labels.from_series(side[name])[places]
        for prefix, side, places in (("probe", probes, columns), ("bio_ref", references, rows))
        for name in side
    }
    if copied.size:
        failures = labels["probe_failure"]
        codes = failures.codes.astype(np.int32)
        codes[copied] = len(failures.names)
        labels["probe_failure"] = Labels(codes, [*failures.names, _COPY_OF_REFERENCE])
    labels["simulated"] = Labels.repeat(str(simulated), len(rows))
    return ScoreTable.from_columns(labels, {"score": np.full(len(rows), np.nan)}, "the score table")


def with_scores(table: ScoreTable, scores: NDArray[np.float64], name: str) -> ScoreTable:
    return replace(table, scores=scores.ravel(), name=name)


def pad_table(protocol: PadProtocol, catalogue: pd.DataFrame, samples: Sequence[Sample]) -> ScoreTable:
    """A row for each presentation, as yet with no scores."""
    metadata = _text(catalogue)
    species = metadata.pop("species")
    table = pd.DataFrame(
        {
            "claimed_id": metadata.pop("subject_id") if "subject_id" in metadata else metadata["person"],
            "test_label": metadata.pop("key"),
            "is_bonafide": species == "",
            "attack_type": species,
            "person": metadata.pop("person"),
            **({"level": [protocol.levels.get(name, "") for name in species]} if protocol.levels else {}),
            "failure": [sample.failure for sample in samples],
            "simulated": protocol.origin.simulated,
        }
    )
    table = table.join(metadata.drop(columns=table.columns, errors="ignore"))
    labels = {name: Labels.from_series(table[name]) for name in table}
    return ScoreTable.from_columns(labels, {"score": np.full(len(table), np.nan)}, "the score table")


def _text(catalogue: pd.DataFrame) -> pd.DataFrame:
    table = catalogue.loc[:, ~catalogue.columns.str.fullmatch(_NOT_METADATA)].reset_index(drop=True)
    return table.astype(object).where(table.notna(), "").astype(str)
