"""What is refused before any work: protocols that leak, and those that could give no figure."""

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
    """The protocol, less any planned self-comparisons. Raises `InputError` for its first fault."""
    if isinstance(protocol, PadProtocol):
        _check_pad(protocol)
        return protocol
    return _checked_verification(protocol)


def _checked_verification(protocol: VerificationProtocol) -> VerificationProtocol:
    if "dev" not in protocol.groups:
        raise InputError(f"{protocol.name} has no dev group, from which the threshold must come")
    groups = {} if protocol.train is None else {"train": _identities(protocol.train)}
    lists = {name: (_identities(t.references), _identities(t.probes)) for name, t in protocol.groups.items()}
    groups |= {name: pd.concat(both) for name, both in lists.items()}
    _require_disjoint(groups, protocol)
    _require_one_spelling(groups, protocol.name)
    judged, notes = dict(protocol.groups), protocol.notes
    for name, trials in protocol.groups.items():
        where = f"{name} of {protocol.name}"
        references, probes = lists[name]
        _require_one(groups[name], "subject_id", "person", where)
        _require_one(groups[name], "image", "subject_id", where)
        for table in (references, probes):
            _require_one(table, "template_id", "subject_id", where)
            _require_one(table, "template_id", "species", where)
            _require_once(table, ["template_id", "image"], where)
        if (attacks := references[references["species"] != ""]).size:
            raise InputError(
                f"attack {attacks['key'].iloc[0]} is enrolled in {where}; attacks can only probe"
            )
        _require_plannable(references, probes, trials, where)
        judged[name] = _without_self_comparisons(references, probes, trials, where)
        if left_out := judged[name].self_comparisons - trials.self_comparisons:
            notes += (
                f"{name} enrols and probes the same images: "
                f"{left_out:,} comparisons of an image with itself are left out.",
            )
        _require_both_kinds(judged[name], where)
    if protocol.pad is not None:
        _check_pad(protocol.pad)
        taught = {f"PAD {n}": _identities(rows) for n, rows in protocol.pad.groups.items() if n != "eval"}
        _require_disjoint(taught | {"eval": groups.get("eval", groups["dev"])}, protocol)
    return protocol if notes == protocol.notes else replace(protocol, groups=judged, notes=notes)


def _check_pad(protocol: PadProtocol) -> None:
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
    """Who and what each row is. A file is known by its path, since the keys of a list may repeat."""
    images = [
        s.path if isinstance(s, ImageFile) else key
        for s, key in zip(rows["source"], rows["key"].tolist(), strict=True)
    ]
    columns = rows.columns.intersection(["key", "person", "subject_id", "template_id", "species"])
    table = rows[columns].assign(image=pd.array(images, dtype=object))
    return table if "species" in table else table.assign(species="")


def _require_disjoint(groups: Mapping[str, pd.DataFrame], protocol: AnyProtocol) -> None:
    """Refuse an image in two groups, and unless the protocol is closed-set, a person or a subject."""
    everything = pd.concat([rows.assign(group=name) for name, rows in groups.items()])
    # A spreadsheet may have saved person 007 as 7 in the lists of one group.
    everything["person"] = spelt_alike(everything["person"].astype(str))
    apart = {} if protocol.closed_set else {"person": "people", "subject_id": "subjects"}
    for column, plural in (apart | {"image": "images"}).items():
        if column in everything and (clash := _clash(everything.dropna(subset=column), column, "group")):
            unless = ", unless protocol.toml has closed_set = true" if column in apart else ""
            raise InputError(
                f"{column.removesuffix('_id')} {clash[0]} is in both {clash[1]} and {clash[2]} "
                f"of {protocol.name}; the groups must not share {plural}{unless}"
            )


def _clash(table: pd.DataFrame, column: str, other: str) -> tuple[str, str, str] | None:
    """A value of `column` that comes with two values of `other`, and those two."""
    firsts: dict[str, str] = {}
    for value, second in zip(table[column].tolist(), table[other].tolist(), strict=True):
        if (first := firsts.setdefault(value, second)) != second and not (pd.isna(first) and pd.isna(second)):
            return value, first, second
    return None


def _require_one(table: pd.DataFrame, column: str, other: str, where: str) -> None:
    if clash := _clash(table, column, other):
        what, kind = column.removesuffix("_id"), other.removesuffix("_id")
        raise InputError(
            f'{what} {clash[0]} in {where} has {kind} "{clash[1]}" and "{clash[2]}"; it can have only one'
        )


def _require_once(table: pd.DataFrame, columns: list[str], where: str) -> None:
    if (twice := table[table.duplicated(columns)]).size:
        raise InputError(f"image {twice['image'].iloc[0]} is listed twice in {where}; remove one of its rows")


def _require_one_spelling(groups: Mapping[str, pd.DataFrame], protocol: str) -> None:
    """As two subjects, 1_Left and 1_left, or 007 and 7, would make mated trials non-mated."""
    for column in ("subject_id", "person"):
        names = {str(name) for rows in groups.values() if column in rows for name in rows[column].unique()}
        require_one_spelling(names, column.removesuffix("_id"), protocol)


def _require_plannable(references: pd.DataFrame, probes: pd.DataFrame, trials: Trials, where: str) -> None:
    lists = [side[["template_id", "image"]].to_numpy().tolist() for side in (references, probes)]
    if trials.each_pair_once and (trials.pairs is not None or lists[0] != lists[1]):
        raise InputError(
            f"{where} has each pair once, so its references and its probes must be one list, in one order, "
            "with no list of pairs"
        )
    if (count := len(trials.plan)) > MAX_TRIALS:
        raise InputError(
            f"{where} has {count:,} trials, and the limit is {MAX_TRIALS:,}; make a protocol with "
            "--impostors N, or with fewer people in a group"
        )
    if (
        trials.pairs is not None
        and (twice := trials.pairs[trials.pairs.duplicated(["reference", "probe"])]).size
    ):
        raise InputError(f"a trial of probe {twice['probe'].iloc[0]} is listed twice in {where}; remove one")


def _without_self_comparisons(
    references: pd.DataFrame, probes: pd.DataFrame, trials: Trials, where: str
) -> Trials:
    """Where one list holds every image of the other, they are by design. Anywhere else they are a slip."""
    shared = references.rename(columns={"template_id": "reference"})[["reference", "image"]].merge(
        probes.rename(columns={"template_id": "probe"})[["probe", "image"]], on="image"
    )
    found = trials.plan.find(*template_places(trials, shared)) if shared.size else np.zeros(0, int)
    if (shared := shared[found >= 0]).empty:
        return trials
    if not (
        references["image"].isin(probes["image"]).all() or probes["image"].isin(references["image"]).all()
    ):
        reference, image, probe = shared.iloc[0][["reference", "image", "probe"]]
        raise InputError(
            f"image {image} is both enrolled (template {reference}) and probed (template {probe}) "
            f"in {where}; a trial must not compare an image with itself"
        )
    shared = shared[["reference", "probe"]].drop_duplicates()
    trials = replace(trials, self_comparisons=trials.self_comparisons + len(shared))
    if trials.pairs is None:
        return replace(trials, left_out=pd.concat([trials.left_out, shared], ignore_index=True))
    return replace(
        trials,
        pairs=trials.pairs.iloc[np.delete(np.arange(len(trials.pairs)), found[found >= 0])].reset_index(
            drop=True
        ),
    )


def _require_both_kinds(trials: Trials, where: str) -> None:
    mated, non_mated, _ = trial_counts(trials)
    if mated == 0 and trials.self_comparisons:
        raise InputError(
            f"{where} has no mated trial but those of an image with itself; a subject needs two images"
        )
    if mated == 0:
        raise InputError(f"{where} has no mated trial; some probe needs the subject_id of a reference")
    if non_mated == 0:
        raise InputError(f"{where} has no non-mated trial; it needs at least two subjects")
