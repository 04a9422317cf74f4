"""The checks that every protocol passes before any work is done.

A protocol leaks if one person or image is in two groups, or if a trial compares an image with itself. Its
error rates would be too good. A protocol is also refused if its lists contradict each other, or if a group
lacks the trials that a rate needs.

The checks work on *identity tables* (see `_identities`). In their messages, `where` names a group and its
protocol, as in "dev of P5".
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.labels import require_one_spelling
from candy_bio.database.readers.images import ImageFile
from candy_bio.database.readers.tree import spelt_alike
from candy_bio.metrics.table.pairs import MAX_TRIALS
from candy_bio.protocols.model import (
    AnyProtocol,
    PadProtocol,
    SomeProtocol,
    Trials,
    VerificationProtocol,
    template_places,
)
from candy_bio.protocols.trials import trial_counts


def checked(protocol: SomeProtocol) -> SomeProtocol:
    """Check a protocol, and return it without any comparisons of an image with itself.

    Raises `InputError` for the first fault that is found.
    """
    if isinstance(protocol, PadProtocol):
        _check_pad(protocol)
        return protocol
    return _checked_verification(protocol)


def _checked_verification(protocol: VerificationProtocol) -> VerificationProtocol:
    """Do what `checked` does, for a verification protocol."""
    if "dev" not in protocol.groups:
        raise InputError(f"{protocol.name} has no dev group, from which the threshold must come")
    sides = {
        name: (_identities(trials.references), _identities(trials.probes))
        for name, trials in protocol.groups.items()
    }
    identities = {} if protocol.train is None else {"train": _identities(protocol.train)}
    identities |= {name: pd.concat(both_sides) for name, both_sides in sides.items()}
    _require_disjoint(identities, protocol)
    _require_one_spelling(identities, protocol.name)

    groups, notes = {}, protocol.notes
    for name, trials in protocol.groups.items():
        where = f"{name} of {protocol.name}"
        references, probes = sides[name]
        _require_consistent_lists(references, probes, where)
        _require_plannable(references, probes, trials, where)
        groups[name] = _without_self_comparisons(references, probes, trials, where)
        if removed := groups[name].self_comparisons - trials.self_comparisons:
            notes += (
                f"{name} enrols and probes the same images: "
                f"{removed:,} comparisons of an image with itself are left out.",
            )
        _require_both_kinds(groups[name], where)

    if protocol.pad is not None:
        _check_pad(protocol.pad)
        seen_by_detector = {
            f"PAD {name}": _identities(rows) for name, rows in protocol.pad.groups.items() if name != "eval"
        }
        evaluated = identities.get("eval", identities["dev"])
        _require_disjoint(seen_by_detector | {"eval": evaluated}, protocol)
    has_lost_trials = notes != protocol.notes
    return replace(protocol, groups=groups, notes=notes) if has_lost_trials else protocol


def _require_consistent_lists(references: pd.DataFrame, probes: pd.DataFrame, where: str) -> None:
    """Refuse a group whose rows contradict each other, repeat each other, or enrol an attack."""
    both_sides = pd.concat([references, probes])
    _require_one(both_sides, "subject_id", "person", where)
    _require_one(both_sides, "image", "subject_id", where)
    for side in (references, probes):
        _require_one(side, "template_id", "subject_id", where)
        _require_one(side, "template_id", "species", where)
        _require_once(side, ["template_id", "image"], where)
    attacks = references[references["species"] != ""]
    if not attacks.empty:
        raise InputError(f"attack {attacks['key'].iloc[0]} is enrolled in {where}; attacks can only probe")


def _check_pad(protocol: PadProtocol) -> None:
    """Refuse an attack detection protocol that leaks, or that has a group with only one class."""
    if "train" not in protocol.groups or len(protocol.groups) < 2:
        raise InputError(f"{protocol.name} needs a train group, and dev or eval or both")
    groups = {name: _identities(rows) for name, rows in protocol.groups.items()}
    _require_disjoint(groups, protocol)
    _require_one_spelling(groups, protocol.name)
    for name, rows in groups.items():
        where = f"{name} of {protocol.name}"
        _require_once(rows, ["image"], where)
        bona_fide = rows["species"] == ""
        if not bona_fide.any():
            raise InputError(
                f"{where} has no bona fide presentation (one with no attack_type); it needs both classes"
            )
        # With a dev group to set the threshold, a one-class detector needs no attacks to train on.
        if bona_fide.all() and not (name == "train" and "dev" in groups):
            raise InputError(f"{where} has no attack, only bona fide presentations; it needs both classes")


def _identities(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a table of whose sample each row is, with a column `image` that identifies the picture.

    An image file is identified by its path, since a hand-written list may give two files the same key.
    """
    images = [
        source.path if isinstance(source, ImageFile) else key
        for source, key in zip(rows["source"], rows["key"].tolist(), strict=True)
    ]
    columns = rows.columns.intersection(["key", "person", "subject_id", "template_id", "species"])
    table = rows[columns].assign(image=pd.array(images, dtype=object))
    return table if "species" in table else table.assign(species="")


def _require_disjoint(groups: Mapping[str, pd.DataFrame], protocol: AnyProtocol) -> None:
    """Refuse an image in two groups, and unless the protocol is closed-set, a person or a subject."""
    everything = pd.concat([rows.assign(group=name) for name, rows in groups.items()])
    # A spreadsheet may have saved person 007 as 7 in the lists of one group.
    everything["person"] = spelt_alike(everything["person"].astype(str))
    plurals = {"person": "people", "subject_id": "subjects", "image": "images"}
    for column, plural in plurals.items():
        if column not in everything or (protocol.closed_set and column != "image"):
            continue
        if clash := _clash(everything.dropna(subset=column), column, "group"):
            shared, first_group, second_group = clash
            unless = "" if column == "image" else ", unless protocol.toml has closed_set = true"
            raise InputError(
                f"{column.removesuffix('_id')} {shared} is in both {first_group} and {second_group} "
                f"of {protocol.name}; the groups must not share {plural}{unless}"
            )


def _clash(table: pd.DataFrame, column: str, other: str) -> tuple[str, str, str] | None:
    """Return a value of `column` that has two values of `other`, followed by those two. None if none has."""
    first_seen: dict[str, str] = {}
    for value, second in zip(table[column].tolist(), table[other].tolist(), strict=True):
        first = first_seen.setdefault(value, second)
        if first != second and not (pd.isna(first) and pd.isna(second)):
            return value, first, second
    return None


def _require_one(table: pd.DataFrame, column: str, other: str, where: str) -> None:
    """Refuse a value of `column` that has two values of `other`, such as a subject with two people."""
    if clash := _clash(table, column, other):
        value, first, second = clash
        what, kind = column.removesuffix("_id"), other.removesuffix("_id")
        raise InputError(
            f'{what} {value} in {where} has {kind} "{first}" and "{second}"; it can have only one'
        )


def _require_once(table: pd.DataFrame, columns: list[str], where: str) -> None:
    """Refuse a row that repeats another in these columns."""
    repeats = table[table.duplicated(columns)]
    if not repeats.empty:
        raise InputError(
            f"image {repeats['image'].iloc[0]} is listed twice in {where}; remove one of its rows"
        )


def _require_one_spelling(groups: Mapping[str, pd.DataFrame], protocol: str) -> None:
    """Refuse a subject or a person in two spellings, such as 1_Left and 1_left, or 007 and 7.

    Taken as two subjects, they would turn mated trials into non-mated ones.
    """
    for column in ("subject_id", "person"):
        names = {str(name) for rows in groups.values() if column in rows for name in rows[column].unique()}
        require_one_spelling(names, column.removesuffix("_id"), protocol)


def _require_plannable(references: pd.DataFrame, probes: pd.DataFrame, trials: Trials, where: str) -> None:
    """Refuse too many trials, a trial that is listed twice, and `each_pair_once` where it has no meaning."""
    if trials.each_pair_once:
        columns = ["template_id", "image"]
        is_one_list = references[columns].to_numpy().tolist() == probes[columns].to_numpy().tolist()
        if trials.pairs is not None or not is_one_list:
            raise InputError(
                f"{where} has each pair once, so its references and its probes must be one list, in one "
                "order, with no list of pairs"
            )
    if len(trials.plan) > MAX_TRIALS:
        raise InputError(
            f"{where} has {len(trials.plan):,} trials, and the limit is {MAX_TRIALS:,}; make a protocol with "
            "--impostors N, or with fewer people in a group"
        )
    if trials.pairs is not None:
        repeats = trials.pairs[trials.pairs.duplicated(["reference", "probe"])]
        if not repeats.empty:
            probe = repeats["probe"].iloc[0]
            raise InputError(f"a trial of probe {probe} is listed twice in {where}; remove one")


def _without_self_comparisons(
    references: pd.DataFrame, probes: pd.DataFrame, trials: Trials, where: str
) -> Trials:
    """Return the trials without those that compare an image with itself.

    If one list holds every image of the other, the protocol is all against all by design, and such trials are
    left out and counted. In any other protocol they are a mistake, and it is refused.
    """
    enrolled = references.rename(columns={"template_id": "reference"})[["reference", "image"]]
    probed = probes.rename(columns={"template_id": "probe"})[["probe", "image"]]
    sharing_an_image = enrolled.merge(probed, on="image")
    if sharing_an_image.empty:
        return trials
    positions = trials.plan.find(*template_places(trials, sharing_an_image))
    is_planned = positions >= 0
    if not is_planned.any():
        return trials

    self_comparisons = sharing_an_image[is_planned]
    by_design = enrolled["image"].isin(probed["image"]).all() or probed["image"].isin(enrolled["image"]).all()
    if not by_design:
        reference, image, probe = self_comparisons.iloc[0][["reference", "image", "probe"]]
        raise InputError(
            f"image {image} is both enrolled (template {reference}) and probed (template {probe}) "
            f"in {where}; a trial must not compare an image with itself"
        )
    removed = self_comparisons[["reference", "probe"]].drop_duplicates()
    trials = replace(trials, self_comparisons=trials.self_comparisons + len(removed))
    if trials.pairs is None:
        return replace(trials, left_out=pd.concat([trials.left_out, removed], ignore_index=True))
    kept = np.delete(np.arange(len(trials.pairs)), positions[is_planned])
    return replace(trials, pairs=trials.pairs.iloc[kept].reset_index(drop=True))


def _require_both_kinds(trials: Trials, where: str) -> None:
    """Refuse a group that has no mated trial, or no non-mated trial."""
    mated, non_mated, _ = trial_counts(trials)
    if mated == 0 and trials.self_comparisons:
        raise InputError(
            f"{where} has no mated trial but those of an image with itself; a subject needs two images"
        )
    if mated == 0:
        raise InputError(f"{where} has no mated trial; some probe needs the subject_id of a reference")
    if non_mated == 0:
        raise InputError(f"{where} has no non-mated trial; it needs at least two subjects")
