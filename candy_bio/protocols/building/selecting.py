"""Choosing the samples of a new protocol: which are used, whose they are, and which may enrol or probe.

While a protocol is built, its rows carry the boolean columns `MAY_ENROL` and `MAY_PROBE`. A row with neither
can still train. The names of such working columns have a space, so that they cannot clash with a user's
field.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pandas as pd

from candy_bio.core.anatomies import ANATOMY_CHOICES, Anatomy, checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.labels import spelling_key
from candy_bio.database.dataset import Dataset
from candy_bio.database.readers.patterns import USUAL_WORDS, field_name
from candy_bio.database.readers.tree import listed, select
from candy_bio.protocols import trials
from candy_bio.protocols.model import without_attacks

Where: TypeAlias = Mapping[str, object] | None
"""A value, or a list of values, for each of some fields."""
Conditions: TypeAlias = dict[str, list[Any]]
"""The wanted values of each of some columns."""

MAY_ENROL, MAY_PROBE = "may enrol", "may probe"
NUMBERING = ("visit", "capture", "shot")
"""The fields that number a subject's images."""
CHANNEL = ("camera", "wavelength")
"""The fields in which the frames of one presentation may differ."""
SUBJECT = ("person", "hand", "finger")
"""The fields that usually tell one finger or hand from another."""

# Reasons for the account of files.
WHERE = "left out by --where"
NEITHER_SIDE = "they meet neither --enrol-where nor --probe-where"


def chosen_anatomy(given: str | None, dataset: Dataset) -> Anatomy:
    """Return the anatomy that the user gave, or else the dataset's own."""
    if given:
        return checked_anatomy(given)
    if dataset.anatomy is None:
        raise InputError(f"what do the images show? Give --anatomy, one of {ANATOMY_CHOICES}")
    return dataset.anatomy


def _column(name: str, rows: pd.DataFrame) -> str:
    """Return the column of a field that a user names as in the pattern, such as hand for {side}."""
    return name if name in rows else field_name(name)


def _conditions_of(where: Where, dataset: Dataset) -> Conditions:
    """Return the wanted values of each column. Two names of one field, such as side and hand, add up."""
    conditions: Conditions = {}
    for name, values in (where or {}).items():
        column = _column(name, dataset.catalogue)
        wanted = [_as_catalogued(value, column, dataset.catalogue) for value in listed(values)]
        conditions.setdefault(column, []).extend(wanted)
    return conditions


def _as_catalogued(value: Any, column: str, catalogue: pd.DataFrame) -> Any:
    """Return a value as the catalogue has it. A user may write what the paths say, such as L for left."""
    meaning = USUAL_WORDS.get(column, {}).get(spelling_key(str(value)))
    is_translated = meaning is not None and column in catalogue and not (catalogue[column] == value).any()
    return meaning if is_translated and (catalogue[column] == meaning).any() else value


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
        """Make the selection from the options as a user wrote them."""
        return cls(
            dataset,
            where=_conditions_of(where, dataset),
            enrolling=_conditions_of(enrol_where, dataset),
            probing=_conditions_of(probe_where, dataset),
        )

    @property
    def side_fields(self) -> list[str]:
        """The fields that choose the images which enrol or those which probe."""
        return list(self.enrolling | self.probing)

    def kept(self, **defaults: str) -> pd.DataFrame:
        """Return the frames that meet --where, and the `defaults` for other fields that the data has."""
        catalogue = self.dataset.catalogue.reset_index(drop=True)
        applicable = {name: value for name, value in defaults.items() if name in catalogue}
        return select(catalogue, applicable | self.where, self.dataset.origin.description)

    def vein_images(self, *, attacks: bool = False) -> pd.DataFrame:
        """Return the frames to match or to train on, with the columns `MAY_ENROL` and `MAY_PROBE`.

        Frames of one presentation through another camera or light are not further samples of it. So unless an
        option names the camera or the wavelength, only the first one is kept.
        """
        rows = self.kept(role="vein") if attacks else self.kept(species="", role="vein")
        may_enrol, may_probe = self._sides(rows)
        only_trains = ~(may_enrol | may_probe)
        for name in rows.columns.intersection(CHANNEL).difference([*self.where, *self.side_fields]):
            values = rows[name]
            on_both_sides = set(values[may_enrol]) & set(values[may_probe])
            may_enrol = may_enrol & (values == min(on_both_sides or values[may_enrol]))
            may_probe = may_probe & (values == min(on_both_sides or values[may_probe]))
            only_trains = only_trains & values.isin(values[may_enrol | may_probe].unique())
        marked = rows.assign(**{MAY_ENROL: may_enrol, MAY_PROBE: may_probe})
        return marked[may_enrol | may_probe | only_trains]

    def _sides(self, rows: pd.DataFrame) -> tuple[Any, Any]:
        """Return which rows may enrol, and which may probe.

        If only one side has conditions, the other side takes the rows that do not meet them.
        """
        origin = self.dataset.origin.description
        may_enrol = rows.index.isin(select(rows, self.enrolling, f"{origin}, for --enrol-where").index)
        may_probe = rows.index.isin(select(rows, self.probing, f"{origin}, for --probe-where").index)
        if self.enrolling and not self.probing:
            if may_enrol.all():
                raise InputError(f"{origin}: every sample meets --enrol-where, so none is left to probe")
            return may_enrol, ~may_enrol
        if self.probing and not self.enrolling:
            if may_probe.all():
                raise InputError(f"{origin}: every sample meets --probe-where, so none is left to enrol")
            return ~may_probe, may_probe
        return may_enrol, may_probe

    def subject_fields(
        self, rows: pd.DataFrame, given: Sequence[str] | None, split_field: str | None = None
    ) -> list[str]:
        """Return the fields that tell one finger or hand from another: the `given` or the usual ones."""
        if given is None:
            subject = [name for name in SUBJECT if name in rows]
            channels = [name for name in CHANNEL if name in self.where]
            # The user has said that two images of one finger may differ in these.
            conditions = [*_attack_fields(rows), *self.side_fields, *channels]
            if split_field:
                conditions.append(split_field)
            _require_clear_subjects(rows, subject, conditions)
            return subject
        subject = [_column(name, rows) for name in given]
        if unknown := [name for name in subject if name not in rows]:
            origin = self.dataset.origin.description
            raise InputError(f"{origin}: there is no field {unknown[0]}, which --subject names")
        return list(dict.fromkeys(["person", *subject]))

    def reasons(self, images: pd.DataFrame, *, attacks: bool = False) -> list[tuple[str, pd.DataFrame]]:
        """Return the reasons for which frames are in no trial, in the form that `with_reasons` takes.

        `images` are those that `vein_images` chose. Each reason's frames include those of the reasons before
        it.
        """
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
    """Return the rows as templates whose ids count from 1 within each subject, as "001_left_1" does."""
    only_trains, image_number = "only trains", "image number"
    rows = rows.assign(**{only_trains: ~(rows[MAY_ENROL] | rows[MAY_PROBE])})
    order = [*subject, only_trains, *_attack_fields(rows), *NUMBERING, "key"]
    rows = trials.in_order(rows, dict.fromkeys(order))
    rows[image_number] = rows.groupby(list(subject)).cumcount() + 1
    return trials.as_templates(rows, subject, [image_number]).drop(columns=[image_number, only_trains])


def _attack_fields(rows: pd.DataFrame) -> list[str]:
    """Return ["species"] if the rows differ in that field, and otherwise no field."""
    return ["species"] if "species" in rows and rows["species"].nunique() > 1 else []


def _require_clear_subjects(rows: pd.DataFrame, subject: list[str], conditions: list[str]) -> None:
    """Refuse data in which a field that candy-bio does not know may tell one finger from another.

    If that field were ignored, trials between different fingers would count as mated.
    """
    numbering = [name for name in NUMBERING if name in rows]
    known = list(dict.fromkeys([*subject, *conditions, *numbering]))
    if numbering:
        advice = (
            "if they are different fingers name that field with --subject, if they are repeated images of "
            "one call it {shot}, {capture} or {visit} in the pattern, or keep one kind with --where"
        )
        trials.require_distinct(rows, known, advice)
        return
    # With no numbering, a field is harmless if it adds nothing, or if it only counts the images.
    known_count = len(rows.drop_duplicates(known))
    for name in rows.columns.difference([*known, "source", MAY_ENROL, MAY_PROBE]):
        if known_count < len(rows.drop_duplicates([*known, name])) < len(rows):
            fields = ",".join(subject)
            raise InputError(
                f"does {name} tell one finger or hand from another? "
                f"If so give --subject {fields},{name}, and if not --subject {fields}"
            )
