"""Score tables: Bob's columns and ours, with a row for every planned trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.experiments.runtime.chain import Sample
from candy_bio.experiments.runtime.matching import Indices, Template
from candy_bio.protocols.model import PadProtocol, Trials

_SELF_COMPARISON = "a copy of its reference"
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


@dataclass(frozen=True)
class ScoredTrials:
    references: pd.DataFrame
    probes: pd.DataFrame
    rows: Indices
    """For each trial, the position of its reference."""
    columns: Indices
    """And of its probe."""
    scores: NDArray[np.float64]
    """(trials, parts), or flat when there is one part."""
    leaking: NDArray[np.intp]
    """The trials whose probe is a copy of their reference."""

    def bona_fide(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """The scores of the trials that are not attacks, and whether each is mated."""
        subjects = pd.Index(self.references["subject_id"].unique())
        enrolled, probing = (
            subjects.get_indexer(side["subject_id"]) for side in (self.references, self.probes)
        )
        mated = enrolled[self.rows] == probing[self.columns]
        if "attack_type" not in self.probes:
            return self.scores, mated
        kept = (self.probes["attack_type"] == "").to_numpy()[self.columns]
        return self.scores[kept], mated[kept]

    def by_part(self, parts: Sequence[str]) -> "ScoredTrials":
        """A trial for each finger of each trial, since a finger is a subject of its own."""

        def spread(positions: NDArray[Any]) -> NDArray[Any]:
            return (positions[:, None] * len(parts) + np.arange(len(parts), dtype=np.int32)).ravel()

        def fingers(side: pd.DataFrame) -> pd.DataFrame:
            side = side.loc[side.index.repeat(len(parts))].assign(finger=list(parts) * len(side))
            side = side.reset_index(drop=True)
            return side.assign(
                **{name: side[name] + "_" + side["finger"] for name in ("template_id", "subject_id")}
            )

        sides = fingers(self.references), fingers(self.probes)
        return ScoredTrials(
            *sides, spread(self.rows), spread(self.columns), self.scores.ravel(), spread(self.leaking)
        )

    def table(self, simulated: bool) -> pd.DataFrame:
        sides = ("probe", self.probes, self.columns), ("bio_ref", self.references, self.rows)
        columns = {
            f"{prefix}_{name}": pd.Categorical(side[name]).take(positions)
            for prefix, side, positions in sides
            for name in side
        }
        if self.leaking.size:
            columns["probe_failure"] = columns["probe_failure"].add_categories(_SELF_COMPARISON)
            columns["probe_failure"][self.leaking] = _SELF_COMPARISON
        return pd.DataFrame({**columns, "simulated": simulated, "score": self.scores.ravel()}, copy=False)


def pad_table(
    protocol: PadProtocol, catalogue: pd.DataFrame, samples: Sequence[Sample], scores: NDArray[np.float64]
) -> pd.DataFrame:
    metadata = _text(catalogue)
    species = metadata.pop("species")
    table = pd.DataFrame(
        {
            "claimed_id": metadata.pop("subject_id") if "subject_id" in metadata else metadata["person"],
            "test_label": metadata.pop("key"),
            "is_bonafide": species == "",
            "attack_type": species,
            "score": scores,
            "person": metadata.pop("person"),
            **({"level": [protocol.levels.get(name, "") for name in species]} if protocol.levels else {}),
            "failure": [sample.failure for sample in samples],
            "simulated": protocol.origin.simulated,
        }
    )
    return table.join(metadata.drop(columns=table.columns, errors="ignore"))


def _text(catalogue: pd.DataFrame) -> pd.DataFrame:
    table = catalogue.loc[:, ~catalogue.columns.str.fullmatch(_NOT_METADATA)].reset_index(drop=True)
    return table.astype(object).where(table.notna(), "").astype(str)
