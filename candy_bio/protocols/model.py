"""Protocols are catalogues (see `candy_bio.core.samples`) with the part that each sample plays."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from candy_bio.core.anatomies import Anatomy
from candy_bio.database.dataset import Origin

__all__ = ["Origin", "PadProtocol", "Trials", "VerificationProtocol"]


@dataclass(frozen=True, eq=False)
class Trials:
    """One group's comparisons.

    `references` and `probes` are catalogues with `template_id`, `subject_id` and `person`. Rows that share
    a `template_id` form one template. A comparison is mated when the subjects are equal, and is an attack
    when the probe has a `species`.
    """

    references: pd.DataFrame
    probes: pd.DataFrame
    pairs: pd.DataFrame | None = None
    """Template ids in columns `reference` and `probe`; None compares all against all."""


@dataclass(frozen=True, eq=False)
class VerificationProtocol:
    name: str
    anatomy: Anatomy
    origin: Origin
    groups: Mapping[str, Trials]
    """"dev", which sets the threshold, and perhaps "eval"."""
    train: pd.DataFrame | None = None
    """A catalogue with `subject_id` and `person`, for steps that learn."""
    pipeline: str = "ridge"
    criteria: tuple[str, ...] = ("fmr=0.1%",)
    pad: "PadProtocol | None" = None
    """For a vulnerability study: the protocol that trains a detector on people outside "eval".

    Probes then have `pad_source`, which is what that detector reads of the same presentation.
    """
    notes: tuple[str, ...] = ()
    """What its user should be told, such as lists that are not used."""

    @property
    def catalogues(self) -> list[pd.DataFrame]:
        """The references and the probes of each group."""
        return [side for trials in self.groups.values() for side in (trials.references, trials.probes)]


@dataclass(frozen=True, eq=False)
class PadProtocol:
    name: str
    anatomy: Anatomy
    origin: Origin
    groups: Mapping[str, pd.DataFrame]
    """Catalogues with `person` and `species`, a row per presentation: "train", and "dev" or "eval" or both.

    The threshold comes from "dev" if there is one, else from "train".
    """
    pipeline: str
    criteria: tuple[str, ...] = ("eer",)
    levels: Mapping[str, str] = field(default_factory=dict)
    """The level of each species, where they have levels."""
    notes: tuple[str, ...] = ()

    @property
    def catalogues(self) -> list[pd.DataFrame]:
        return list(self.groups.values())
