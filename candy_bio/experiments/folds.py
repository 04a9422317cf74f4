"""Protocols that each judge one fold of people, with training and threshold on the others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.protocols import trials as lists
from candy_bio.protocols.accounting import narrowed
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol, listed_pairs

_CONDITIONS = ("species", "sensor", "camera", "wavelength")
"""A PAD group keeps to the values of these that it had, so that what was unseen stays unseen."""


@dataclass(frozen=True)
class Folds:
    people: list[list[str]]
    protocols: list[Any]
    """One for each fold, which is its eval group."""


def make_folds(protocol: VerificationProtocol | PadProtocol, count: int, seed: int) -> Folds:
    """Divide the people into folds. A verification protocol's own training group is in none of them."""
    if protocol.closed_set:
        raise InputError(
            f"--folds divides people, and {protocol.name} is closed-set; make protocols with several seeds "
            "to divide its images in several ways, or one without --closed-set"
        )
    if isinstance(protocol, PadProtocol):
        rows = pd.concat(protocol.catalogues)
        judged = protocol.groups.get("eval", protocol.groups.get("dev", rows))["species"]
        attacked = rows[rows["species"].isin(judged) & (rows["species"] != "")]
        people = _dealt(protocol.name, rows, attacked, count, 1, seed)
        return _checked(Folds(people, [_pad_fold(protocol, people, place) for place in range(count)]))
    whole = _joined(protocol)
    mated = whole.probes[whole.probes["subject_id"].isin(whole.references["subject_id"])]
    people = _dealt(protocol.name, pd.concat([whole.references, whole.probes]), mated, count, 2, seed)
    if whole.pairs is None:
        within, redrawn = _partitioned(whole, people), False
    else:
        within, redrawn = _within_folds(whole, people, protocol, seed)
    note = "The protocol lists only some non-mated trials, so as many were drawn again within each fold."
    everyone = replace(protocol, groups={"dev": within}, notes=(*protocol.notes, *[note] * redrawn))
    protocols = [
        replace(
            everyone,
            groups={"dev": _among(within, _others(people, place)), "eval": _among(within, people[place])},
            pad=protocol.pad and _pad_fold(protocol.pad, people, place),
        )
        for place in range(count)
    ]
    return _checked(Folds(people, protocols))


def everyones_trials(protocol: VerificationProtocol, seed: int) -> Trials:
    """The trials that a single fold of all the people would have."""
    whole = _joined(protocol)
    if whole.pairs is None:
        return whole
    people = sorted({*whole.references["person"], *whole.probes["person"]})
    return _within_folds(whole, [people], protocol, seed)[0]


def with_training_folds(
    protocol: VerificationProtocol, people: list[list[str]], place: int
) -> VerificationProtocol:
    """One fold's protocol for a pipeline that learns: the next fold sets the threshold, and the rest train.

    They join the protocol's own training group, if it has one. With two folds, there is no rest.
    """
    tuning, *rest = people[place + 1 :] + people[:place]
    if not rest:
        return protocol
    protocol = lists.with_training_people(protocol, [person for fold in rest for person in fold])
    groups = {**protocol.groups, "dev": _among(protocol.groups["dev"], tuning)}
    note = f"Of the {len(people)} folds, one is judged, the next sets the threshold, and the rest train."
    with_training = replace(protocol, groups=groups, notes=(*protocol.notes, note))
    return narrowed(protocol, with_training, "attacks on the people who train")


def _dealt(
    name: str, rows: pd.DataFrame, needed: pd.DataFrame, count: int, each: int, seed: int
) -> list[list[str]]:
    """Every fold gets `each` of the people in `needed`, and its share of each species' targets."""
    first = set(needed["person"])
    if len(first) < each * count:
        who = "people with mated trials" if each == 2 else "people whom the judged attacks copy"
        advice = f"give at most {len(first) // each}" if len(first) >= 2 * each else "leave --folds out"
        raise InputError(f"{name} has {len(first)} {who}, and {count} folds need {each * count}; {advice}")
    attacks = rows[rows["species"] != ""] if "species" in rows else rows[:0].assign(species="")
    species = {person: sorted(set(own)) for person, own in attacks.groupby("person")["species"]}
    order = sorted(
        lists.shuffled(set(rows["person"]), seed, "fold"),
        key=lambda person: (person not in first, person not in species, species.get(person, [])),
    )
    return [order[place::count] for place in range(count)]


def _others(people: Sequence[Sequence[str]], place: int) -> list[str]:
    return [person for other, fold in enumerate(people) if other != place for person in fold]


def _checked(folds: Folds) -> Folds:
    for number, protocol in enumerate(folds.protocols, 1):
        try:
            checked(protocol)
        except InputError as error:
            raise InputError(f"fold {number} of {len(folds.people)}: {error}. Give fewer --folds") from None
    return folds


def _pad_fold(protocol: PadProtocol, people: list[list[str]], place: int) -> PadProtocol:
    """If the protocol sets its threshold on a dev group, the next fold is that."""
    rows = pd.concat(protocol.catalogues, ignore_index=True)
    members = {"eval": rows["person"].isin(people[place])}
    if "dev" in protocol.groups and len(people) > 2:
        members = {"dev": rows["person"].isin(people[(place + 1) % len(people)]), **members}
    members = {"train": ~pd.concat(members, axis=1).any(axis=1), **members}
    groups = {}
    for group, kept in members.items():
        own = protocol.groups[group if group in protocol.groups else "dev"]
        for field in rows.columns.intersection(_CONDITIONS):
            kept = kept & rows[field].isin(own[field])
        groups[group] = rows[kept].reset_index(drop=True)
    return narrowed(
        protocol, replace(protocol, groups=groups), "of a condition that their group does not have"
    )


def _joined(protocol: VerificationProtocol) -> Trials:
    """The templates of all groups, and their trials."""
    groups = protocol.groups
    ids = [set(pd.concat([one.references, one.probes])["template_id"].astype(str)) for one in groups.values()]
    clash = len(ids) > 1 and bool(set.intersection(*ids))
    # Groups can stay without a list only if one rule gives all of their trials.
    rules = {(one.pairs is None and one.partition is None, one.each_pair_once) for one in groups.values()}
    unlisted = len(rules) == 1 and next(iter(rules))[0]
    references, probes, pairs, left_out = (list[pd.DataFrame]() for _ in range(4))
    for name, one in groups.items():
        prefix = f"{name}/" * clash
        for joined, rows in ((references, one.references), (probes, one.probes)):
            joined.append(rows.assign(template_id=prefix + rows["template_id"].astype(str)))
        if not unlisted:
            pairs.append(prefix + listed_pairs(one)[["reference", "probe"]].astype(str))
        elif one.left_out is not None:
            left_out.append(prefix + one.left_out.astype(str))
    enrolled, probing, listed, omitted = (
        pd.concat(tables, ignore_index=True) if tables else None
        for tables in (references, probes, pairs, left_out)
    )
    once = unlisted and groups["dev"].each_pair_once
    return Trials(enrolled, probing, listed, each_pair_once=once, left_out=omitted)


def _partitioned(whole: Trials, people: list[list[str]]) -> Trials:
    """All against all within each fold. Its rows stand together, so that it is one block of trials."""
    references, probes = (
        pd.concat([lists.among(side, fold) for fold in people], ignore_index=True)
        for side in (whole.references, whole.probes)
    )
    return replace(whole, references=references, probes=probes, partition=people)


def _within_folds(
    whole: Trials, people: list[list[str]], protocol: VerificationProtocol, seed: int
) -> tuple[Trials, bool]:
    """Trials that never join two folds, and whether any were drawn.

    A person's own trials stay as listed. A probe meets as many others as it did, or all if it met all. If the
    list only ever compares namesake hands or fingers, so do the folds.
    """
    references, probes = (
        side.drop_duplicates("template_id").set_index("template_id", drop=False)
        for side in (whole.references, whole.probes)
    )
    listed = listed_pairs(whole)
    left, right = references.loc[listed["reference"]], probes.loc[listed["probe"]]
    own = left["person"].to_numpy() == right["person"].to_numpy()
    shared = [name for name in ("hand", "finger") if name in left and name in right and len(listed)]
    alike = [name for name in shared if (left[name].to_numpy() == right[name].to_numpy()).all()]

    def strangers(enrolled: pd.DataFrame, probing: pd.DataFrame) -> Any:
        agree = [lists.same(enrolled, probing, name) for name in alike]
        return np.all([~lists.same(enrolled, probing, "person"), *agree], axis=0)

    wanted = pd.Series(np.inf, probes.index)
    for group in protocol.groups.values():
        members = {*group.references["person"], *group.probes["person"]}
        enrolled, probing = (side[side["person"].isin(members)] for side in (references, probes))
        met = listed["probe"][~own].value_counts().reindex(probing.index, fill_value=0)
        wanted[probing.index] = met.where(
            (met < strangers(enrolled, probing).sum(axis=1)) | (met == 0), np.inf
        )
    pairs = [listed[own]]
    for fold in people:
        enrolled, probing = (side[side["person"].isin(fold)] for side in (references, probes))
        keep = lists.drawn(enrolled, probing, strangers(enrolled, probing), wanted[probing.index], seed)
        pairs.append(lists.pairs_where(enrolled, probing, keep))
    within = replace(whole, pairs=pd.concat(pairs, ignore_index=True).astype(str), partition=people)
    return within, bool(wanted.between(0, np.inf, "neither").any())


def _among(group: Trials, people: Collection[str]) -> Trials:
    references, probes = (lists.among(side, people) for side in (group.references, group.probes))
    pairs = None if group.pairs is None else group.pairs[group.pairs["probe"].isin(probes["template_id"])]
    return replace(group, references=references, probes=probes, pairs=pairs)
