"""Choosing the references and the probes of a group, and pairing them into trials.

Two images of one visit are more alike than any two that a working system meets, and two of one capture are
more alike still. A mated trial therefore joins different visits, or else different captures, wherever the
subject has them. The images that this rule leaves out are recorded for the account of files.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.labels import group_named
from candy_bio.core.names import first_few
from candy_bio.database.readers.tree import people_of
from candy_bio.protocols import trials
from candy_bio.protocols.building.groups import GROUP, SPLIT_FIELDS, Division
from candy_bio.protocols.building.selecting import (
    CHANNEL,
    MAY_ENROL,
    MAY_PROBE,
    NEITHER_SIDE,
    NUMBERING,
    Selection,
)
from candy_bio.protocols.model import Trials


@dataclass
class Enrolment:
    """Makes each group's trials from its bona fide images, and keeps a record of the images in no trial.

    `enrol`, `impostors`, `unenrolled` and `seed` are the options of `make_verification_protocol`.
    """

    selection: Selection
    enrol: int | str | None
    impostors: trials.Impostors
    unenrolled: float
    seed: int
    unused: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    """Each reason for which images are in no trial, with those images."""
    _notes: list[str] = field(default_factory=list)

    def trials_among(self, rows: pd.DataFrame) -> Trials:
        """Return the references, probes and trials of one group, given its rows in order."""
        group = rows[GROUP].iloc[0]
        size = self._reference_size(rows)
        enrolment_number = rows[MAY_ENROL].groupby(rows["subject_id"]).cumsum()
        is_first = rows[MAY_ENROL] & (enrolment_number <= (1 if size == "each" else size))
        is_probe, could_also_enrol = self._probes_and_further_references(rows, is_first)
        enrols = is_first | could_also_enrol if size == "each" else is_first
        if not enrols.any():
            raise InputError(
                f"none of the people {first_few(people_of(rows))} has an image that may enrol; change --split"
            )
        if not is_probe.any():
            most_enrolled = is_first.groupby(rows["subject_id"]).sum().max()
            raise InputError(
                f"no image of {group} is left to probe once each subject has enrolled {most_enrolled}; "
                f"{_advice_for_no_probes(rows)}"
            )

        unenrolled = _unenrolled_people(people_of(rows[enrols]), self.unenrolled, self.seed)
        is_unenrolled = rows["person"].isin(unenrolled)
        is_reference = enrols & ~is_unenrolled
        the_first = "the first" if size == 1 else f"the first {size}"
        reasons = {
            NEITHER_SIDE: ~rows[MAY_ENROL] & ~rows[MAY_PROBE],
            "their people are not enrolled": is_unenrolled,
            f"enrolment images after {the_first}; --enrol each uses them": could_also_enrol,
            "a reference and a probe would share their visit or capture": ~enrols,
        }
        is_unexplained = ~is_reference & ~is_probe
        for reason, applies in reasons.items():  # an image gets the first reason that applies to it
            self.unused.append((reason, rows[is_unexplained & applies]))
            is_unexplained &= ~applies

        references, probes = without_marks(rows[is_reference]), without_marks(rows[is_probe])
        if size != "each":
            references = references.assign(template_id=references["subject_id"])
        self._note_unmet_options(references, size, group)
        self._note_trials_within_a_visit(references, probes, group)
        return Trials(references, probes, trials.seeded_pairs(references, probes, self.impostors, self.seed))

    def note_pairs_within_a_visit(self, rows: pd.DataFrame, group: str) -> None:
        """Add a note if the data has several visits, and comparing all pairs also compares within one."""
        if "visit" in rows and rows["visit"].nunique() > 1 and rows.duplicated(["subject_id", "visit"]).any():
            self._notes.append(
                f"Some mated pairs of {group} are from the same visit, which makes matching easier. "
                "--enrol-where visit=N, in place of --all-pairs, keeps the visits apart."
            )

    def spare_rows(self) -> pd.DataFrame | None:
        """Return the images that are in no trial, as a training list. None if there are none."""
        if not self.unused:
            return None
        return training_rows(pd.concat([rows for _, rows in self.unused]))

    def notes_with(self, division: Division) -> tuple[str, ...]:
        """Return what the user should be told of the groups and of their trials."""
        is_random = bool(self.unenrolled) or self.impostors != "all"
        return (*division.all_notes(other_random_choices=is_random), *self._notes)

    def _reference_size(self, rows: pd.DataFrame) -> int | Literal["each"]:
        """Return the number of images in a subject's one reference, or "each" for a reference of each."""
        if self.enrol is None:
            sides_overlap = (rows[MAY_ENROL] & rows[MAY_PROBE]).any()
            return 1 if sides_overlap else "each"
        text = str(self.enrol).strip().lower()
        if text == "each":
            return "each"
        if not text.isdecimal() or int(text) < 1:
            raise InputError(f'--enrol is {self.enrol}, but must be a number from 1, or "each"')
        return int(text)

    def _probes_and_further_references(
        self, rows: pd.DataFrame, is_first: pd.Series
    ) -> tuple[pd.Series, pd.Series]:
        """Return which rows probe if the `is_first` rows enrol, and which of the rest could enrol too."""
        is_probe = rows[MAY_PROBE] & ~is_first
        could_enrol = rows[MAY_ENROL] & ~is_first
        occasions = self._occasions(rows)
        for occasion in occasions:
            is_later_probe = is_probe & ~occasion.isin(occasion[is_first])
            subject_has_later_probe = is_later_probe.groupby(rows["subject_id"]).transform("any")
            is_probe &= is_later_probe | ~subject_has_later_probe
        for occasion in occasions:
            could_enrol &= occasion.isin(occasion[is_first]) | ~occasion.isin(occasion[is_probe])
        return is_probe, could_enrol & ~is_probe

    def _occasions(self, rows: pd.DataFrame) -> list[pd.Series]:
        """Return a name for each row's visit, and then one for its capture.

        Either is left out if the data lacks that field, or if --probe-where has chosen the probes by it.
        """
        # Capture 1 on another sensor is another presentation. Through another camera or light it is the same.
        conditions = [name for name in self.selection.side_fields if name not in (*CHANNEL, *NUMBERING)]
        levels = {"visit": ["visit"], "capture": ["visit", "capture"]}
        return [
            trials.joined(rows, ["subject_id", *conditions, *columns])
            for level, columns in levels.items()
            if level in rows and level not in self.selection.probing
        ]

    def _note_unmet_options(self, references: pd.DataFrame, size: int | str, group: str) -> None:
        """Add a note wherever the data has fewer images or subjects than an option asks for."""
        images_per_subject = references["subject_id"].value_counts()
        if isinstance(size, int) and (short := (images_per_subject < size).sum()):
            self._notes.append(f"{short:,} subjects of {group} have fewer than {size} images to enrol.")
        if size == "each" and self.enrol is not None and images_per_subject.max() == 1:
            self._notes.append(
                f"Each subject of {group} has one enrolment image. --enrol-where chooses more, and "
                "--all-pairs compares every image with every other."
            )
        own_references = images_per_subject.max() if size == "each" else 1
        other_references = references["template_id"].nunique() - own_references
        if self.impostors != "all" and self.impostors > other_references:
            self._notes.append(
                f"A probe of {group} may meet only {other_references:,} references of other subjects."
            )

    def _note_trials_within_a_visit(self, references: pd.DataFrame, probes: pd.DataFrame, group: str) -> None:
        """Add a note if the data has several visits, but some mated trials stay within one."""
        if "visit" not in probes or self.selection.side_fields:  # with conditions, the user has chosen
            return
        if pd.concat([references["visit"], probes["visit"]]).nunique() < 2:
            return
        visit = ["subject_id", "visit"]
        shares_a_visit = trials.joined(probes, visit).isin(trials.joined(references, visit))
        if count := probes["subject_id"][shares_a_visit].nunique():
            self._notes.append(
                f"{count:,} subjects of {group} have a reference and a probe from the same visit, which "
                "makes matching easier. --enrol-where visit=N keeps the visits apart."
            )


def training_rows(rows: pd.DataFrame) -> pd.DataFrame | None:
    """Return the rows as a training list, or None if there are none."""
    return None if rows.empty else without_marks(rows).drop(columns="template_id")


def without_marks(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows without the columns that only serve to build a protocol."""
    return rows.drop(columns=[MAY_ENROL, MAY_PROBE, GROUP]).reset_index(drop=True)


def _advice_for_no_probes(rows: pd.DataFrame) -> str:
    """Return what to do about a group in which every image enrols."""
    for name in SPLIT_FIELDS:
        if name in rows and group_named(str(rows[name].iloc[0])):
            return (
                f"to compare these images with those of the other folders, give --probe-where "
                f"{name}={rows[name].iloc[0]} and leave out --closed-set"
            )
    return "check that its people have other images that may probe, and check any pattern and --split"


def _unenrolled_people(people: Sequence[str], share: float, seed: int) -> list[str]:
    """Return about that share of a group's people. A share above 0 gives at least one, and never all."""
    if not 0 <= share < 1:
        raise InputError(f"--unenrolled is {share:g}, but must be a share under 1, such as 0.2 or 20%")
    if not share:
        return []
    if len(people) < 2:
        raise InputError("--unenrolled needs two people in each of dev and eval; change --split")
    count = min(max(round(share * len(people)), 1), len(people) - 1)
    return trials.shuffled(people, seed, "unenrolled")[:count]
