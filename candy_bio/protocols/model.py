"""The types of protocol: `VerificationProtocol` with its `Trials`, and `PadProtocol`.

A protocol is made of catalogues (see `candy_bio.core.samples`), which are tables with a row for each sample.
A *subject* is one finger or hand of a *person*. A *template* is the samples that share a `template_id`. A
*trial* compares a reference template with a probe template.

The groups are "train", which fits the steps that learn, "dev", which sets the threshold, and "eval", on which
the error rates are reported.
"""

from collections.abc import Collection, Mapping, Sequence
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
        Compare each template only with those before it. The references and the probes must be one list, and
        `pairs` must be None.
    partition : sequence of collections of str, optional
        Sets of people, such as folds. Only people of the same set are compared. If `pairs` is given too, no
        listed trial may join two sets.
    left_out : pandas.DataFrame, optional
        The few pairs that are left out of all against all, with the columns of `pairs`. The check for leaks
        puts the comparisons of an image with itself here.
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
        """The trials as positions among the probe and reference templates. Its length is their number."""
        return _planned_pairs(self)

    def __repr__(self) -> str:
        probes, references = self.plan.shape
        return f"<Trials: {len(self.plan):,} of {probes:,} probes against {references:,} references>"


def without_attacks(catalogue: pd.DataFrame) -> pd.DataFrame:
    """Return the bona fide rows of a catalogue, which are those with no `species`."""
    if "species" not in catalogue:
        return catalogue
    return catalogue[catalogue["species"].fillna("") == ""]


def templates_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the first row of each template. `Trials.plan` refers to a template by its position here."""
    return rows.drop_duplicates("template_id")


def _planned_pairs(trials: Trials) -> Pairs:
    """Return the trials as positions among the templates.

    All against all may be hundreds of millions of trials, so it is held as spans and never listed. A span is
    one probe against a run of consecutive references.
    """
    probes, references = templates_of(trials.probes), templates_of(trials.references)
    shape = len(probes), len(references)
    if trials.pairs is not None:
        listed = template_places(trials, trials.pairs)
        if min(side.min(initial=0) for side in listed) < 0:
            raise InputError("a pair names a template that is not among the references or the probes")
        return Pairs.of_list(shape, [listed])

    everyone = {*probes["person"], *references["person"]}
    spans = [_spans_among(people, probes, references) for people in trials.partition or [everyone]]
    span_probes, starts, sizes = (np.concatenate(values) for values in zip(*spans, strict=True))
    by_probe = np.argsort(span_probes, kind="stable")
    span_probes, starts, sizes = span_probes[by_probe], starts[by_probe], sizes[by_probe]
    if trials.each_pair_once:
        sizes = np.minimum(sizes, span_probes - starts)  # each span ends before the probe's own position
    pairs = Pairs.of_spans(shape, [(span_probes, starts, sizes)])
    if trials.left_out is None:
        return pairs

    left_out_probes, left_out_references = template_places(trials, trials.left_out)
    is_known = (left_out_probes >= 0) & (left_out_references >= 0)
    positions = pairs.find(left_out_probes, left_out_references)[is_known]
    return pairs.without(positions[positions >= 0])


def _spans_among(people: Collection[str], probes: pd.DataFrame, references: pd.DataFrame) -> Spans:
    """Return the spans that compare every probe of these people with every reference of theirs."""
    their_probes = np.flatnonzero(probes["person"].isin(list(people)))
    is_their_reference = references["person"].isin(list(people)).to_numpy()
    edges = np.flatnonzero(np.diff(is_their_reference, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    return (
        np.repeat(their_probes, starts.size),
        np.tile(starts, their_probes.size),
        np.tile(ends - starts, their_probes.size),
    )


def template_places(trials: Trials, pairs: pd.DataFrame) -> tuple[Places, Places]:
    """Return the positions of the probe and the reference of each pair. An unknown template gets -1."""

    def positions(rows: pd.DataFrame, wanted: pd.Series) -> Places:
        template_ids = pd.Index(templates_of(rows)["template_id"].astype(str))
        return template_ids.get_indexer(wanted.astype(str))

    return positions(trials.probes, pairs["probe"]), positions(trials.references, pairs["reference"])


def listed_pairs(trials: Trials) -> pd.DataFrame:
    """List a group's trials, whether or not it holds a list of them.

    Parameters
    ----------
    trials : Trials
        One group of a verification protocol, such as ``protocol.groups["dev"]``.

    Returns
    -------
    pandas.DataFrame
        A row for each trial, with its template ids in the columns `reference` and `probe`.
    """
    if trials.pairs is not None:
        return trials.pairs
    probes, references = trials.plan.places(np.arange(len(trials.plan)))
    reference_ids: Any = templates_of(trials.references)["template_id"].array
    probe_ids: Any = templates_of(trials.probes)["template_id"].array
    return pd.DataFrame({"reference": reference_ids[references], "probe": probe_ids[probes]})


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
        A catalogue of the images of people in "dev" or "eval" that are in no trial. They join the training
        data whenever their people train, as they do in another fold.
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
    """Which presentations train an attack detector, set its threshold and evaluate it.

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
    spare : pandas.DataFrame, optional
        Attacks that are in no group, because their species is kept out of their person's group. Folds move
        people to other groups, and need these attacks then.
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
    spare: pd.DataFrame | None = None

    @property
    def catalogues(self) -> list[pd.DataFrame]:
        """The presentations of each group."""
        return list(self.groups.values())

    def with_spare(self) -> pd.DataFrame:
        """Return the presentations of all the groups and the spare attacks, as one catalogue."""
        rows = pd.concat(self.catalogues, ignore_index=True)
        if self.spare is None:
            return rows
        # Someone who edits the lists may have moved a spare attack into them.
        return pd.concat([rows, self.spare[~self.spare["key"].isin(rows["key"])]], ignore_index=True)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} {len(rows):,} presentations" for name, rows in self.groups.items())
        return f"<PadProtocol {self.name} on {self.origin.description}: {sizes}>"


AnyProtocol = VerificationProtocol | PadProtocol
SomeProtocol = TypeVar("SomeProtocol", VerificationProtocol, PadProtocol)
