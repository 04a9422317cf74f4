"""Building a run's score tables, which have a row for every planned trial.

The columns have the names that Bob gives them. In a matcher's table, a column that describes the probe
starts with "probe_", and one that describes the reference with "bio_ref_". All but the scores are text.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from candy_bio.database.own_sources import as_source
from candy_bio.metrics.judging.discarding import VEIN_QUALITY
from candy_bio.metrics.table import ScoreTable
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.pairs import Pairs
from candy_bio.pipelines.matching import Template
from candy_bio.protocols.model import PadProtocol
from candy_bio.runtime.chain import Sample

_COPY_OF_REFERENCE = "a copy of its reference"
_NOT_METADATA = r"source|pad_source|pad_key|light_[xyz]|role|simulated|score|failure"


@dataclass(frozen=True)
class Side:
    """The references or the probes of a group: a row of text for each template, and its usable samples."""

    table: pd.DataFrame
    templates: list[Template]
    qualities: pd.DataFrame
    """The vein quality of each template, with a column for each part of a picture, such as a finger."""

    @classmethod
    def of(cls, catalogue: pd.DataFrame, samples: Sequence[Sample], parts: int) -> "Side":
        """The side whose samples these are, in the catalogue's order. A picture has this many `parts`."""
        members: dict[str, list[Sample]] = {}
        for template_id, sample in zip(catalogue["template_id"], samples, strict=True):
            members.setdefault(template_id, []).append(sample)
        templates = [tuple(sample for sample in group if not sample.failure) for group in members.values()]

        table = _metadata(catalogue.drop_duplicates("template_id"))
        # A template fails only if all of its samples do.
        table["failure"] = [
            "" if usable else group[0].failure
            for usable, group in zip(templates, members.values(), strict=True)
        ]
        attack_type = table.pop("species") if "species" in table else None
        if attack_type is not None and (attack_type != "").any():
            table["attack_type"] = attack_type
        leading = ["template_id", "subject_id", "person", "key"]
        table = table[leading + [name for name in table if name not in leading]]
        qualities = _template_qualities(catalogue, samples, parts)
        table = table.assign(**{VEIN_QUALITY: _as_text(qualities.mean(axis=1))})
        return cls(table, templates, qualities)

    def by_finger(self, fingers: Sequence[str]) -> pd.DataFrame:
        """A row for each finger of each template, since a finger is a subject of its own."""
        table = self.table.loc[self.table.index.repeat(len(fingers))].reset_index(drop=True)
        table["finger"] = list(fingers) * len(self.table)
        table[VEIN_QUALITY] = _as_text(self.qualities.to_numpy().ravel())
        for column in ("template_id", "subject_id"):
            table[column] = table[column] + "_" + table["finger"]
        return table


def trial_table(
    sides: tuple[Side, Side],
    pairs: Pairs,
    scores: NDArray[np.floating],
    *,
    copies: NDArray[np.intp],
    flags: Mapping[str, bool],
    name: str = "",
    fingers: Sequence[str] = ("",),
) -> ScoreTable:
    """The score table of references against probes. With several fingers, a trial has a row for each.

    `copies` are the trials whose probe is a copy of their reference, and `flags` columns such as "simulated".
    """
    references, probes = (side.by_finger(fingers) if len(fingers) > 1 else side.table for side in sides)
    pairs = replace(pairs, parts=len(fingers))
    probe_spread, reference_spread = pairs.sides
    labels = {}
    for prefix, templates, spread in (
        ("probe", probes, probe_spread),
        ("bio_ref", references, reference_spread),
    ):
        for column in templates:
            # Each template's text is held once, and `spread` says which template each row has.
            labels[f"{prefix}_{column}"] = replace(Labels.from_series(templates[column]), spread=spread)
    if copies.size:
        is_copy = np.zeros(len(pairs), bool)
        is_copy.reshape(-1, len(fingers))[copies] = True
        reason = Labels.repeat(_COPY_OF_REFERENCE, len(pairs))
        labels["probe_failure"] = Labels.chosen(is_copy, reason, labels["probe_failure"])
    labels |= {flag: Labels.repeat(str(value), len(pairs)) for flag, value in flags.items()}
    return ScoreTable.from_columns(labels, {"score": scores.reshape(-1)}, name, pairs=pairs)


def with_scores(table: ScoreTable, scores: NDArray[np.float64], name: str) -> ScoreTable:
    """The table with other scores, and under another name."""
    return replace(table, scores=scores.ravel(), name=name)


def pad_table(protocol: PadProtocol, catalogue: pd.DataFrame, samples: Sequence[Sample]) -> ScoreTable:
    """A row for each presentation, as yet with no scores."""
    metadata = _metadata(catalogue)
    species = metadata.pop("species")
    levels = {"level": [protocol.levels.get(name, "") for name in species]} if protocol.levels else {}
    table = pd.DataFrame(
        {
            "claimed_id": metadata.pop("subject_id") if "subject_id" in metadata else metadata["person"],
            "test_label": metadata.pop("key"),
            "is_bonafide": species == "",
            "attack_type": species,
            "person": metadata.pop("person"),
            **levels,
            "failure": [sample.failure for sample in samples],
            "simulated": protocol.origin.simulated,
        }
    )
    table = table.join(metadata.drop(columns=table.columns, errors="ignore"))
    labels = {name: Labels.from_series(table[name]) for name in table}
    return ScoreTable.from_columns(labels, {"score": np.full(len(table), np.nan)}, "the score table")


def with_picture_qualities(table: ScoreTable, qualities: Sequence[float]) -> ScoreTable:
    """A detector's table with the vein quality of each presentation."""
    return table.with_metadata({VEIN_QUALITY: Labels.of(_as_text(qualities))})


def _template_qualities(catalogue: pd.DataFrame, samples: Sequence[Sample], parts: int) -> pd.DataFrame:
    """The mean quality of each template's regions. It is NaN where they were not measured."""
    history = as_source(samples[0].source).history if samples else None
    has_regions = history is None or history.kind != "templates"
    measured = [one.qualities if has_regions and one.qualities else [np.nan] * parts for one in samples]
    by_sample = pd.DataFrame(measured, columns=range(parts), dtype=float)
    return by_sample.groupby(catalogue["template_id"].to_numpy(), sort=False).mean()


def _as_text(qualities: Iterable[float]) -> list[str]:
    """Qualities as a score file has them, with an empty cell for one that was not measured."""
    return ["" if math.isnan(quality) else f"{quality:.4g}" for quality in qualities]


def _metadata(catalogue: pd.DataFrame) -> pd.DataFrame:
    """The columns of a catalogue that go into a score table, as text."""
    table = catalogue.loc[:, ~catalogue.columns.str.fullmatch(_NOT_METADATA)].reset_index(drop=True)
    return table.astype(object).where(table.notna(), "").astype(str)
