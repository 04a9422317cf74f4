"""Protocols are catalogues (see `candy_bio.core.samples`) with the part that each sample plays."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.database.dataset import Origin
from candy_bio.metrics.table.pairs import Pairs, Places, Spans

__all__ = ["Origin", "PadProtocol", "Trials", "VerificationProtocol", "listed_pairs"]


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """One group's comparisons.

    A comparison is mated when the subjects are equal, and is an attack when the probe has a `species`.

    Parameters
    ----------
    references, probes : pandas.DataFrame
        Catalogues with `template_id`, `subject_id` and `person`. Rows that share a `template_id` form one
        template.
    pairs : pandas.DataFrame, optional
        A row per trial, with template ids in the columns `reference` and `probe`. By default all against all.
    self_comparisons : int
        How many comparisons of an image with itself have been left out.
    each_pair_once : bool
        In place of `pairs`, where references and probes are one list: each template probes those before it.
    partition : sequence of collections of str, optional
        In place of `pairs`: sets of people, such as folds. Only those in one set are compared.
        Beside `pairs`, it says that no listed trial joins two sets.
    left_out : pandas.DataFrame, optional
        In place of `pairs`, and like it: the few pairs that are no trials. The check for leaks fills it in.
    """

    references: pd.DataFrame
    probes: pd.DataFrame
    pairs: pd.DataFrame | None = None
    self_comparisons: int = 0
    each_pair_once: bool = False
    partition: Sequence[Collection[str]] | None = None
    left_out: pd.DataFrame | None = None

    @cached_property
    def plan(self) -> Pairs:
        """The trials, as places among the templates in their order. Its length is their number."""
        return _planned_pairs(self)

    def __repr__(self) -> str:
        probes, references = self.plan.shape
        return f"<Trials: {len(self.plan):,} of {probes:,} probes against {references:,} references>"


def without_attacks(catalogue: pd.DataFrame) -> pd.DataFrame:
    return catalogue[catalogue["species"].fillna("") == ""] if "species" in catalogue else catalogue


def templates_of(rows: pd.DataFrame) -> pd.DataFrame:
    """The first row of each template. Its position here is the template's place."""
    return rows.drop_duplicates("template_id")


def _planned_pairs(trials: Trials) -> Pairs:
    """The trials as places among the templates, so that all against all needs no list."""
    probes, references = templates_of(trials.probes), templates_of(trials.references)
    shape = len(probes), len(references)
    if trials.pairs is not None:
        listed = template_places(trials, trials.pairs)
        if min(side.min(initial=0) for side in listed) < 0:
            raise InputError("a pair names a template that is not among the references or the probes")
        return Pairs.of_list(shape, [listed])
    spans = [np.concatenate(values) for values in zip(*_spans(trials, probes, references), strict=True)]
    probe, starts, sizes = (values[np.argsort(spans[0], kind="stable")] for values in spans)
    if trials.each_pair_once:
        sizes = np.minimum(sizes, probe - starts)
    pairs = Pairs.of_spans(shape, [(probe, starts, sizes)])
    if trials.left_out is None:
        return pairs
    probe, reference = template_places(trials, trials.left_out)
    found = pairs.find(probe, reference)[(probe >= 0) & (reference >= 0)]
    return pairs.without(found[found >= 0])


def _spans(trials: Trials, probes: pd.DataFrame, references: pd.DataFrame) -> Iterator[Spans]:
    for people in trials.partition or [{*probes["person"], *references["person"]}]:
        own, enrolled = (side["person"].isin(list(people)).to_numpy() for side in (probes, references))
        starts, ends = np.flatnonzero(np.diff(enrolled, prepend=False, append=False)).reshape(-1, 2).T
        count = np.count_nonzero(own)
        yield (
            np.repeat(np.flatnonzero(own), starts.size),
            np.tile(starts, count),
            np.tile(ends - starts, count),
        )


def template_places(trials: Trials, pairs: pd.DataFrame) -> tuple[Places, Places]:
    """The places of the templates in the columns `probe` and `reference`; -1 for an unknown one."""
    probes, references = (
        pd.Index(templates_of(rows)["template_id"].astype(str)).get_indexer(pairs[name].astype(str))
        for rows, name in ((trials.probes, "probe"), (trials.references, "reference"))
    )
    return probes, references


def listed_pairs(trials: Trials) -> pd.DataFrame:
    """List a group's trials, whether or not it holds a list of them.

    Parameters
    ----------
    trials : Trials

    Returns
    -------
    pandas.DataFrame
        A row for each trial, with its template ids in the columns `reference` and `probe`.
    """
    if trials.pairs is not None:
        return trials.pairs
    probes, references = trials.plan.places(np.arange(len(trials.plan)))
    names: Any = [templates_of(rows)["template_id"].array for rows in (trials.references, trials.probes)]
    return pd.DataFrame({"reference": names[0][references], "probe": names[1][probes]})


@dataclass(frozen=True, eq=False, repr=False)
class VerificationProtocol:
    """Who enrols, who probes and who trains in a verification experiment.

    Parameters
    ----------
    name : str
        For reports.
    anatomy : str
        What the images show, such as "finger".
    origin : Origin
        Where they come from.
    groups : mapping of str to Trials
        "dev", which sets the threshold, and perhaps "eval".
    train : pandas.DataFrame, optional
        A catalogue with `subject_id` and `person`, for steps that learn.
    pipeline : str
        The pipeline that runs if none is named.
    criteria : tuple of str
        How dev sets the thresholds, as for ``--criterion``.
    pad : PadProtocol, optional
        For a vulnerability study: the protocol that trains a detector on people outside "eval". Probes then
        have `pad_source`, which is what that detector reads of the same presentation.
    notes : tuple of str
        What its user should be told, such as lists that are not used.
    spare : pandas.DataFrame, optional
        Like `train`: images of people in "dev" or "eval" that are in no trial. They train if their people do,
        as in another fold.
    closed_set : bool
        Whether the groups may share people, though never an image. Every table of a run then says so.
    left_out : mapping of str to str
        For `account_of`: why each file of the data is not used. It is ignored for a file that the lists use.
    """

    name: str
    anatomy: Anatomy
    origin: Origin
    groups: Mapping[str, Trials]
    train: pd.DataFrame | None = None
    pipeline: str = "ridge"
    criteria: tuple[str, ...] = ("fmr=0.1%",)
    pad: "PadProtocol | None" = None
    notes: tuple[str, ...] = ()
    spare: pd.DataFrame | None = None
    closed_set: bool = False
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def catalogues(self) -> list[pd.DataFrame]:
        """The references and the probes of each group."""
        return [side for trials in self.groups.values() for side in (trials.references, trials.probes)]

    def __repr__(self) -> str:
        sizes = [f"{name} {len(trials.plan):,} trials" for name, trials in self.groups.items()]
        if self.train is not None:
            sizes.insert(0, f"train {len(self.train):,} samples")
        return f"<VerificationProtocol {self.name} on {self.origin.description}: {', '.join(sizes)}>"


@dataclass(frozen=True, eq=False, repr=False)
class PadProtocol:
    """Which presentations train an attack detector, set its threshold and judge it.

    Parameters
    ----------
    name, anatomy, origin
        As for `VerificationProtocol`.
    groups : mapping of str to pandas.DataFrame
        "train", and "dev" or "eval" or both: catalogues with a row per presentation, its `person`, and its
        `species`, which is "" if it is bona fide. The threshold comes from "dev" if there is one, else from
        "train".
    pipeline, criteria
        As for `VerificationProtocol`.
    levels : mapping of str to str
        The level of each species, where they have levels.
    notes : tuple of str
        What its user should be told.
    closed_set, left_out
        As for `VerificationProtocol`.
    """

    name: str
    anatomy: Anatomy
    origin: Origin
    groups: Mapping[str, pd.DataFrame]
    pipeline: str
    criteria: tuple[str, ...] = ("eer",)
    levels: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    closed_set: bool = False
    left_out: Mapping[str, str] = field(default_factory=dict)

    @property
    def catalogues(self) -> list[pd.DataFrame]:
        """The presentations of each group."""
        return list(self.groups.values())

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} {len(rows):,} presentations" for name, rows in self.groups.items())
        return f"<PadProtocol {self.name} on {self.origin.description}: {sizes}>"


AnyProtocol = VerificationProtocol | PadProtocol
SomeProtocol = TypeVar("SomeProtocol", VerificationProtocol, PadProtocol)
