"""Which samples a new protocol uses, whose they are, and which of them may enrol and may probe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd

from candy_bio.core.anatomies import ANATOMY_CHOICES, Anatomy, checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.database.dataset import Dataset
from candy_bio.database.readers.patterns import field_name
from candy_bio.database.readers.tree import listed, select
from candy_bio.protocols import trials
from candy_bio.protocols.model import without_attacks

Where: TypeAlias = Mapping[str, object] | None
"""A value, or a list of values, for each of some fields."""
Conditions: TypeAlias = dict[str, list[Any]]

MAY_ENROL, MAY_PROBE = "may enrol", "may probe"  # no field can have a space in its name
NUMBERING = ("visit", "capture", "shot")
CHANNEL = ("camera", "wavelength")
SUBJECT = ("person", "hand", "finger")
WHERE = "left out by --where"
NEITHER_SIDE = "they meet neither --enrol-where nor --probe-where"


def chosen_anatomy(given: str | None, dataset: Dataset) -> Anatomy:
    if given:
        return checked_anatomy(given)
    if dataset.anatomy is None:
        raise InputError(f"what do the images show? Give --anatomy, one of {ANATOMY_CHOICES}")
    return dataset.anatomy


def _column(name: str, rows: pd.DataFrame) -> str:
    """The column of a field that a user names as in the pattern, such as hand for {side}."""
    return name if name in rows else field_name(name)


def _conditions_of(where: Where, dataset: Dataset) -> Conditions:
    """The wanted values of each column. Two names of one field, such as side and hand, add up."""
    conditions: Conditions = {}
    for name, values in (where or {}).items():
        conditions.setdefault(_column(name, dataset.catalogue), []).extend(listed(values))
    return conditions


@dataclass(frozen=True)
class Selection:
    """A dataset, with the conditions of --where, --enrol-where and --probe-where."""

    dataset: Dataset
    where: Conditions
    enrolling: Conditions
    probing: Conditions

    @classmethod
    def of(
        cls, dataset: Dataset, where: Where = None, enrol_where: Where = None, probe_where: Where = None
    ) -> "Selection":
        return cls(dataset, *(_conditions_of(one, dataset) for one in (where, enrol_where, probe_where)))

    @property
    def side_fields(self) -> list[str]:
        """The fields that choose the images which enrol or those which probe."""
        return list(self.enrolling | self.probing)

    def kept(self, **more: str) -> pd.DataFrame:
        """The frames that meet --where, and have these values in those other fields that the data has."""
        catalogue = self.dataset.catalogue.reset_index(drop=True)
        usual = {name: value for name, value in more.items() if name in catalogue}
        return select(catalogue, usual | self.where, self.dataset.origin.description)

    def vein_images(self, *, attacks: bool = False) -> pd.DataFrame:
        """The frames to match or train on, each marked as one that may enrol, may probe, both or neither.

        If only one side has conditions, the other takes the frames that do not meet them.
        """
        origin = self.dataset.origin.description
        rows = self.kept(role="vein") if attacks else self.kept(species="", role="vein")
        enrols = rows.index.isin(select(rows, self.enrolling, f"{origin}, for --enrol-where").index)
        probes = rows.index.isin(select(rows, self.probing, f"{origin}, for --probe-where").index)
        if bool(self.enrolling) != bool(self.probing):
            enrols, probes = (enrols, ~enrols) if self.enrolling else (~probes, probes)
            if not (enrols.any() and probes.any()):
                given, other = ("enrol", "probe") if self.enrolling else ("probe", "enrol")
                raise InputError(f"{origin}: every sample meets --{given}-where, so none is left to {other}")
        neither = ~(enrols | probes)
        # Frames of one presentation through another camera or light are not further samples of it.
        for name in rows.columns.intersection(CHANNEL).difference([*self.where, *self.side_fields]):
            values = rows[name]
            shared = set(values[enrols]) & set(values[probes])
            enrols, probes = (side & (values == min(shared or values[side])) for side in (enrols, probes))
            neither = neither & values.isin(values[enrols | probes].unique())
        return rows.assign(**{MAY_ENROL: enrols, MAY_PROBE: probes})[enrols | probes | neither]

    def subject_fields(
        self, rows: pd.DataFrame, given: Sequence[str] | None, split_field: str | None = None
    ) -> list[str]:
        """The fields that tell one finger or hand from another: the user's, or else the usual ones."""
        if given is None:
            subject = [name for name in SUBJECT if name in rows]
            channels = [name for name in CHANNEL if name in self.where]
            # The user has said that two images of one finger may differ in these.
            conditions = [*_attack_fields(rows), *self.side_fields, *channels, *filter(None, [split_field])]
            _require_clear_subjects(rows, subject, [name for name in NUMBERING if name in rows], conditions)
            return subject
        subject = [_column(name, rows) for name in given]
        if unknown := [name for name in subject if name not in rows]:
            origin = self.dataset.origin.description
            raise InputError(f"{origin}: there is no field {unknown[0]} to tell subjects by")
        return list(dict.fromkeys(["person", *subject]))

    def reasons(self, images: pd.DataFrame, *, attacks: bool = False) -> list[tuple[str, pd.DataFrame]]:
        """For `with_reasons`: why frames are not matched, given the `images` that `vein_images` chose."""
        kept = self.kept()
        of_any_class = kept if attacks else without_attacks(kept)
        veins = of_any_class[of_any_class["role"] == "vein"] if "role" in kept else of_any_class
        return [
            (NEITHER_SIDE, images),
            ("of another camera or wavelength; --where chooses those", veins),
            ("not vein images", of_any_class),
            ("attacks; --pad and --vulnerability use them", kept),
            (WHERE, self.dataset.catalogue),
        ]


def numbered(rows: pd.DataFrame, subject: Sequence[str]) -> pd.DataFrame:
    """A template for each image, numbered within its subject."""
    rows = rows.assign(**{"only trains": ~(rows[MAY_ENROL] | rows[MAY_PROBE])})
    order = [*subject, "only trains", *_attack_fields(rows), *NUMBERING, "key"]
    rows = trials.in_order(rows, dict.fromkeys(order))
    rows = rows.assign(**{"image number": rows.groupby(list(subject)).cumcount() + 1})
    return trials.as_templates(rows, subject, ["image number"]).drop(columns=["image number", "only trains"])


def _attack_fields(rows: pd.DataFrame) -> list[str]:
    return ["species"] if "species" in rows and rows["species"].nunique() > 1 else []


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
