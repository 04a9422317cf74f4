"""Which samples a new protocol uses, whose they are, and which of them may enrol and may probe."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

from candy_bio.core.anatomies import ANATOMY_CHOICES, Anatomy, checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.database.dataset import Dataset
from candy_bio.database.readers.patterns import field_name
from candy_bio.database.readers.tree import listed, select
from candy_bio.protocols import trials

Where: TypeAlias = Mapping[str, object] | None
"""A value, or a list of values, for each of some fields."""
Conditions: TypeAlias = dict[str, list[Any]]

MAY_ENROL, MAY_PROBE = "may enrol", "may probe"  # no field can have a space in its name
NUMBERING = ("visit", "capture", "shot")
CHANNEL = ("camera", "wavelength")


def chosen_anatomy(given: str | None, dataset: Dataset) -> Anatomy:
    if given:
        return checked_anatomy(given)
    if dataset.anatomy is None:
        raise InputError(f"what do the images show? Give --anatomy, one of {ANATOMY_CHOICES}")
    return dataset.anatomy


def _column(name: str, rows: pd.DataFrame) -> str:
    """The column of a field that a user names as in the pattern, such as hand for {side}."""
    return name if name in rows else field_name(name)


def conditions_of(where: Where, dataset: Dataset) -> Conditions:
    """The wanted values of each column. Two names of one field, such as side and hand, add up."""
    conditions: Conditions = {}
    for name, values in (where or {}).items():
        conditions.setdefault(_column(name, dataset.catalogue), []).extend(listed(values))
    return conditions


def vein_images(
    dataset: Dataset, where: Conditions, enrolling: Conditions, probing: Conditions, *, attacks: bool = False
) -> pd.DataFrame:
    """The frames to match, each marked as one that may enrol, may probe, or both.

    If only one side has conditions, the other takes the frames that do not meet them.
    """
    origin = dataset.origin.description
    usual = {"role": "vein"} if attacks else {"species": "", "role": "vein"}
    usual = {name: value for name, value in usual.items() if name in dataset.catalogue}
    rows = select(dataset.catalogue, usual | where, origin).reset_index(drop=True)
    enrols = rows.index.isin(select(rows, enrolling, f"{origin}, for --enrol-where").index)
    probes = rows.index.isin(select(rows, probing, f"{origin}, for --probe-where").index)
    if bool(enrolling) != bool(probing):
        enrols, probes = (enrols, ~enrols) if enrolling else (~probes, probes)
        if not (enrols.any() and probes.any()):
            given, other = ("enrol", "probe") if enrolling else ("probe", "enrol")
            raise InputError(f"{origin}: every sample meets --{given}-where, so none is left to {other}")
    # Frames of one presentation through another camera or light are not further samples of it.
    for name in rows.columns.intersection(CHANNEL).difference([*where, *enrolling, *probing]):
        shared = set(rows[name][enrols]) & set(rows[name][probes])
        enrols, probes = (side & (rows[name] == min(shared or rows[name][side])) for side in (enrols, probes))
    return rows.assign(**{MAY_ENROL: enrols, MAY_PROBE: probes})[enrols | probes]


def numbered(
    rows: pd.DataFrame, subject: Sequence[str] | None, conditions: Sequence[str], origin: str
) -> pd.DataFrame:
    """A template for each image, numbered within its subject. `conditions` are fields that name no finger."""
    numbering = [name for name in NUMBERING if name in rows]
    attacks = ["species"] if "species" in rows and rows["species"].nunique() > 1 else []
    if subject is None:
        subject = [name for name in ("person", "hand", "finger") if name in rows]
        _require_clear_subjects(rows, subject, numbering, [*attacks, *conditions])
    subject = [_column(name, rows) for name in subject]
    if unknown := [name for name in subject if name not in rows]:
        raise InputError(f"{origin}: there is no field {unknown[0]} to tell subjects by")
    subject = list(dict.fromkeys(["person", *subject]))
    rows = trials.in_order(rows, dict.fromkeys([*subject, *attacks, *numbering, "key"]))
    rows = rows.assign(**{"image number": rows.groupby(subject).cumcount() + 1})
    return trials.as_templates(rows, subject, ["image number"]).drop(columns="image number")


def _require_clear_subjects(
    rows: pd.DataFrame, subject: list[str], numbering: list[str], conditions: list[str]
) -> None:
    """A field that we do not know may name the finger, and then different fingers would count as mated."""
    known = list(dict.fromkeys([*subject, *conditions, *numbering]))
    if numbering:
        advice = "if they are different fingers name that field with --subject, or keep one kind with --where"
        trials.require_distinct(rows, known, advice)
        return
    kinds = len(rows.drop_duplicates(known))
    for name in rows.columns.difference([*known, "source", MAY_ENROL, MAY_PROBE]):
        if kinds < len(rows.drop_duplicates([*known, name])) < len(rows):
            fields = ",".join(subject)
            raise InputError(
                f"does {name} tell one finger or hand from another? "
                f"If so give --subject {fields},{name}, and if not --subject {fields}"
            )
