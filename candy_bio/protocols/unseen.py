"""Protocols for unseen attacks, whose species neither trains the detector nor sets its threshold."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.labels import spelling_key
from candy_bio.core.names import WITHOUT, first_few, natural_order
from candy_bio.protocols.accounting import narrowed
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import PadProtocol

EACH_LEFT_OUT = "leave-one-out"


def leave_one_out(protocol: PadProtocol, species: str | None = None) -> list[PadProtocol]:
    """Make a protocol for each species, which is kept out of train and dev and is the only attack in eval.

    Parameters
    ----------
    protocol : PadProtocol
        With an eval group and two or more species. Its groups keep their people.
    species : str, optional
        Only this one. By default, each of those in eval.

    Returns
    -------
    list of PadProtocol
        Named ``<protocol>/without-<species>``.

    Examples
    --------
    >>> from candy_bio.protocols import pad_protocols
    >>> [one.name for one in leave_one_out(*pad_protocols("dorsal/both", subjects=2))]
    ['dorsal/both/without-artefact1', 'dorsal/both/without-artefact2']
    """
    names = _evaluated_species(protocol)
    if species is not None:
        as_the_data_spells_it = [name for name in names if spelling_key(name) == spelling_key(species)]
        names = as_the_data_spells_it or [species]  # `without_species` refuses an unknown one
    return [without_species(protocol, f"{protocol.name}/{WITHOUT}{name}", [name]) for name in names]


def without_species(whole: PadProtocol, name: str, species: Sequence[str]) -> PadProtocol:
    """Return the protocol with `species` taken out of train and dev, and as the only attacks in eval."""
    evaluated = _evaluated_species(whole)
    if not set(species) & set(evaluated):
        raise InputError(
            f"{name} has nothing to evaluate: the species in eval are {first_few(evaluated, 14)}"
        )
    seen = set(pd.concat(whole.catalogues)["species"]) - set(species)
    allowed = {group: species if group == "eval" else seen for group in whole.groups}
    protocol = checked(with_only_species(replace(whole, name=name), allowed))
    return narrowed(whole, protocol, "the unseen species outside eval, and other attacks in eval")


def with_only_species(whole: PadProtocol, allowed: Mapping[str, Collection[str]]) -> PadProtocol:
    """Return the protocol with only the `allowed` species in each named group. Other attacks become spare."""
    groups = dict(whole.groups)
    spare = [] if whole.spare is None else [whole.spare]
    for group, species in allowed.items():
        rows = groups[group]
        is_kept = rows["species"].isin(["", *species])
        groups[group] = rows[is_kept].reset_index(drop=True)
        spare.append(rows[~is_kept])
    attacks = pd.concat(spare, ignore_index=True)
    return replace(whole, groups=groups, spare=None if attacks.empty else attacks)


def _evaluated_species(protocol: PadProtocol) -> list[str]:
    """Return the species in eval. Refuse a protocol from which none could be left out."""
    if "eval" not in protocol.groups:
        raise InputError(f"{protocol.name} has no eval group, in which a species could be tested unseen")
    if len({name for rows in protocol.catalogues for name in rows["species"]} - {""}) < 2:
        raise InputError(f"{protocol.name} has one species of attack, and leaving one out needs two")
    return sorted(set(protocol.groups["eval"]["species"]) - {""}, key=natural_order)
