"""Cross-validation by person: a protocol for each fold, in which that fold is the evaluation group.

The other folds set the threshold and train. People are assigned to folds by the seed and their names alone,
so every pipeline gets the same folds. A `place` is a fold's position, counted from 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.experiments.fold_trials import all_groups_as_one, trials_among, trials_within_folds
from candy_bio.protocols import trials as lists
from candy_bio.protocols.accounting import narrowed
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import AnyProtocol, PadProtocol, VerificationProtocol

_CONDITIONS = ("species", "sensor", "camera", "wavelength")
"""Each group of a PAD fold keeps to the values of these that it had, so that what was unseen stays unseen."""
_REDRAWN = "The protocol lists only some non-mated trials, so as many were drawn again within each fold."


@dataclass(frozen=True)
class Folds:
    """The people of each fold, and the protocol that evaluates them."""

    people: list[list[str]]
    protocols: Sequence[AnyProtocol]


def make_folds(protocol: AnyProtocol, count: int, seed: int) -> Folds:
    """Divide the people into `count` folds. A verification protocol's own training group is in none."""
    if protocol.closed_set:
        raise InputError(
            f"--folds divides people, and {protocol.name} is closed-set; make protocols with several seeds "
            "to divide its images in several ways, or one without --closed-set"
        )
    if isinstance(protocol, PadProtocol):
        folds = _pad_folds(protocol, count, seed)
    else:
        folds = _verification_folds(protocol, count, seed)

    for number, fold in enumerate(folds.protocols, 1):
        try:
            checked(fold)  # type: ignore[type-var]
        except InputError as error:
            raise InputError(f"fold {number} of {count}: {error}. Give fewer --folds") from None
    return folds


def with_training_folds(
    protocol: VerificationProtocol, people: list[list[str]], place: int
) -> VerificationProtocol:
    """One fold's protocol for a pipeline that learns: the next fold sets the threshold, and the rest train.

    The rest join the protocol's own training group, if it has one. With two folds, there is no rest.
    """
    next_fold, *rest = people[place + 1 :] + people[:place]
    if not rest:
        return protocol
    protocol = lists.with_training_people(protocol, [person for fold in rest for person in fold])
    groups = {**protocol.groups, "dev": trials_among(protocol.groups["dev"], next_fold)}
    note = f"Of the {len(people)} folds, one is evaluated, the next sets the threshold, and the rest train."
    with_training = replace(protocol, groups=groups, notes=(*protocol.notes, note))
    return narrowed(protocol, with_training, "attacks on the people who train")


def _verification_folds(protocol: VerificationProtocol, count: int, seed: int) -> Folds:
    """Folds in which everyone who is not evaluated is in the development group."""
    whole = all_groups_as_one(protocol)
    is_enrolled = whole.probes["subject_id"].isin(whole.references["subject_id"])
    with_mated_trials = set(whole.probes.loc[is_enrolled, "person"])
    # A fold needs two people, or it has no non-mated trial.
    _require_people(protocol.name, len(with_mated_trials), "people with mated trials", count, in_each=2)
    people = _assign_people(pd.concat([whole.references, whole.probes]), with_mated_trials, count, seed)

    trials, were_redrawn = trials_within_folds(whole, people, protocol, seed)
    notes = (*protocol.notes, _REDRAWN) if were_redrawn else protocol.notes
    protocols = []
    for place, evaluated in enumerate(people):
        others = [person for fold in people if fold is not evaluated for person in fold]
        groups = {"dev": trials_among(trials, others), "eval": trials_among(trials, evaluated)}
        detector_protocol = _pad_fold(protocol.pad, people, place) if protocol.pad else None
        protocols.append(replace(protocol, groups=groups, pad=detector_protocol, notes=notes))
    return Folds(people, protocols)


def _pad_folds(protocol: PadProtocol, count: int, seed: int) -> Folds:
    """Folds that each hold some attacks of the species that the protocol evaluates."""
    rows = protocol.with_spare()
    evaluated = protocol.groups.get("eval", protocol.groups.get("dev", rows))
    evaluated_species = set(evaluated["species"]) - {""}
    targets = set(rows.loc[rows["species"].isin(evaluated_species), "person"])
    _require_people(protocol.name, len(targets), "people whom the evaluated attacks copy", count, in_each=1)
    people = _assign_people(rows, targets, count, seed)
    return Folds(people, [_pad_fold(protocol, people, place) for place in range(count)])


def _pad_fold(protocol: PadProtocol, people: list[list[str]], place: int) -> PadProtocol:
    """The protocol that evaluates one fold. If it has a development group, the next fold becomes that."""
    rows = protocol.with_spare()
    in_eval = rows["person"].isin(people[place])
    if "dev" in protocol.groups and len(people) > 2:
        in_dev = rows["person"].isin(people[(place + 1) % len(people)])
        membership = {"train": ~(in_dev | in_eval), "dev": in_dev, "eval": in_eval}
    else:
        membership = {"train": ~in_eval, "eval": in_eval}

    groups, restricted = {}, set()
    for name, is_member in membership.items():
        original = protocol.groups[name if name in protocol.groups else "dev"]
        for column in rows.columns.intersection(_CONDITIONS):
            is_allowed = rows[column].isin(original[column])
            if not is_allowed[is_member].all():
                restricted.add(column)
            is_member = is_member & is_allowed
        groups[name] = rows[is_member].reset_index(drop=True)

    everything = replace(protocol, groups={"train": rows})
    fold = replace(protocol, groups=groups, spare=None)
    reason = f"their {' or '.join(sorted(restricted))} is kept out of their person's group in this fold"
    return narrowed(everything, fold, reason)


def _require_people(protocol: str, available: int, who: str, count: int, in_each: int) -> None:
    """Refuse `count` folds unless each of them can have `in_each` of the people whom it needs."""
    needed = in_each * count
    if available >= needed:
        return
    most_folds = available // in_each
    advice = f"give at most {most_folds}" if most_folds >= 2 else "leave --folds out"
    raise InputError(f"{protocol} has {available} {who}, and {count} folds need {needed}; {advice}")


def _assign_people(rows: pd.DataFrame, needed: set[str], count: int, seed: int) -> list[list[str]]:
    """Assign the people of `rows` to folds, which share out the `needed` people and each species' targets.

    People who are alike in these ways stand together in one list, and the folds take from it in turn.
    """
    species_of: dict[str, list[str]] = {}
    if "species" in rows:
        attacks = rows[rows["species"] != ""]
        species_of = {person: sorted(set(own)) for person, own in attacks.groupby("person")["species"]}

    def kind(person: str) -> tuple[bool, bool, list[str]]:
        return person not in needed, person not in species_of, species_of.get(person, [])

    shuffled = lists.shuffled(set(rows["person"]), seed, "fold")
    ordered = sorted(shuffled, key=kind)
    return [ordered[place::count] for place in range(count)]
