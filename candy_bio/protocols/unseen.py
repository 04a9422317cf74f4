"""Attack detection protocols that judge species which neither the detector nor its threshold has met."""

from collections.abc import Sequence
from dataclasses import replace

from candy_bio.core.errors import InputError
from candy_bio.core.labels import spelling_key
from candy_bio.core.names import WITHOUT, first_few, natural_order
from candy_bio.protocols.accounting import narrowed
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import PadProtocol

EACH_LEFT_OUT = "leave-one-out"


def leave_one_out(protocol: PadProtocol, species: str | None = None) -> list[PadProtocol]:
    """Make a protocol for each species, which is kept out of train and dev and is the only one judged.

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
    each = _judged_species(protocol)
    if species is not None:
        each = [name for name in each if spelling_key(name) == spelling_key(species)] or [species]
    return [without_species(protocol, f"{protocol.name}/{WITHOUT}{name}", [name]) for name in each]


def without_species(known: PadProtocol, name: str, species: Sequence[str]) -> PadProtocol:
    """The same people, with `species` kept out of train and dev, and only they judged."""
    judged = _judged_species(known)
    if not set(species) & set(judged):
        raise InputError(f"{name} has nothing to judge: the species in eval are {first_few(judged, 14)}")
    groups = {}
    for group, rows in known.groups.items():
        kept = rows["species"].isin(["", *species]) if group == "eval" else ~rows["species"].isin(species)
        groups[group] = rows[kept].reset_index(drop=True)
    unseen = checked(replace(known, name=name, groups=groups))
    return narrowed(known, unseen, "the unseen species outside eval, and other attacks in eval")


def _judged_species(protocol: PadProtocol) -> list[str]:
    if "eval" not in protocol.groups:
        raise InputError(f"{protocol.name} has no eval group, in which a species could be judged unseen")
    if len({name for rows in protocol.catalogues for name in rows["species"]} - {""}) < 2:
        raise InputError(f"{protocol.name} has one species of attack, and leaving one out needs two")
    return sorted(set(protocol.groups["eval"]["species"]) - {""}, key=natural_order)
