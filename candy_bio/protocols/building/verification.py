"""Verification protocols for any data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.database.dataset import Data, as_dataset
from candy_bio.database.readers.tree import people_of
from candy_bio.protocols import trials
from candy_bio.protocols.accounting import with_reasons
from candy_bio.protocols.building import selecting
from candy_bio.protocols.building.groups import GROUP, Division, own_split_field, unenrolled_people
from candy_bio.protocols.building.selecting import CHANNEL, MAY_ENROL, MAY_PROBE, NUMBERING, Selection, Where
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import Trials, VerificationProtocol


def make_verification_protocol(
    data: Data,
    *,
    anatomy: str | None = None,
    name: str = "protocol",
    split: Sequence[float] | None = None,
    closed_set: bool = False,
    where: Where = None,
    enrol_where: Where = None,
    probe_where: Where = None,
    unenrolled: float = 0,
    subject: Sequence[str] | None = None,
    enrol: int | str | None = None,
    impostors: int | str = "all",
    all_pairs: bool = False,
    seed: int = 0,
) -> VerificationProtocol:
    """Make a protocol in which each subject's first images enrol, and its other bona fide images probe.

    Images from the visit or capture that enrolled do not probe, where the data has others. If the data has a
    field `group` or `split`, with words such as train, val and test, that field gives the groups.

    Parameters
    ----------
    data : path, Dataset, catalogue or sampleset
        The samples.
    anatomy : str, optional
        What they show, if the data does not say.
    name : str
        For reports.
    split : three numbers, optional
        The shares of people in train, dev and eval. By default half are dev and half eval, or under four
        people all are dev. If dev has no share, a fifth of the training people are held out for it.
    closed_set : bool
        Divide each subject's images, and not the people, so that those who are judged also train. The shares
        are then of images, and by default half train and half are judged.
    where : mapping, optional
        Keeps the samples whose fields have these values. A list stands for any of its values.
    enrol_where, probe_where : mapping, optional
        Likewise, the samples that may enrol and those that may probe. If only one is given, the other side
        takes the rest.
    unenrolled : float
        The share, from 0 to under 1, of each judged group's people who probe but have no reference.
    subject : sequence of str, optional
        The fields that tell one finger or hand from another. By default person, hand and finger.
    enrol : int or "each", optional
        The number of images in a subject's one reference, or "each" for a reference of each enrolment image.
        By default "each" with `enrol_where` or `probe_where`, and otherwise 1.
    impostors : int or "all"
        Non-mated trials for each probe.
    all_pairs : bool
        Compare every image with every other, each pair once. By default everyone is then in dev.
    seed : int
        Fixes the groups, the unenrolled people and the non-mated trials.

    Returns
    -------
    VerificationProtocol
        Checked for leaks. No person is in two groups, unless it is closed-set. `account_of` counts its files.

    Examples
    --------
    >>> from candy_bio.database import Candy
    >>> protocol = make_verification_protocol(Candy(subjects=4), enrol_where={"wavelength": 850})
    >>> protocol.groups["eval"].probes["wavelength"].unique().tolist()
    [950]
    """
    chooses_sides = enrol_where or probe_where or unenrolled or enrol is not None
    if all_pairs and (chooses_sides or trials.impostor_count(impostors) != "all"):
        raise InputError(
            "--all-pairs compares every image with every other; leave out --enrol, --enrol-where, "
            "--probe-where, --unenrolled and --impostors"
        )
    dataset = as_dataset(data)
    selection = Selection.of(dataset, where, enrol_where, probe_where)
    rows = selection.vein_images()
    division = Division(split, closed_set, seed, own_split_field(dataset, rows, split, selection.side_fields))
    fields = selection.subject_fields(rows, subject, division.own_field)
    rows = selecting.numbered(rows, fields)

    # Someone whose images may neither enrol nor probe would take a place in a group and have no trial.
    may_be_judged = rows["person"].isin(rows["person"][rows[MAY_ENROL] | rows[MAY_PROBE]])
    candidates = rows if division.own_field else rows[may_be_judged]
    usual = (0, 1, 0) if all_pairs and not closed_set else None
    rows[GROUP] = division.with_dev(candidates, fields, division.groups(candidates, fields, usual))

    enrolment = Enrolment(selection, enrol, trials.impostor_count(impostors), unenrolled, seed)
    groups = {}
    for group in ("dev", "eval"):
        own = rows[rows[GROUP] == group].reset_index(drop=True)
        if not own.empty:
            groups[group] = _all_pairs(own) if all_pairs else enrolment.trials_among(own)
    protocol = VerificationProtocol(
        name,
        selecting.chosen_anatomy(anatomy, dataset),
        dataset.origin,
        groups,
        training_rows(rows[rows[GROUP] == "train"]),
        notes=enrolment.notes_with(division),
        spare=enrolment.spare_rows(),
        closed_set=closed_set,
    )
    return with_reasons(checked(protocol), [*enrolment.unused, *selection.reasons(rows)], dataset)


def training_rows(rows: pd.DataFrame) -> pd.DataFrame | None:
    """The rows as a training list, or None if there are none."""
    return None if rows.empty else without_marks(rows).drop(columns="template_id")


def without_marks(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows without the columns that only serve to build a protocol."""
    return rows.drop(columns=[MAY_ENROL, MAY_PROBE, GROUP]).reset_index(drop=True)


def _all_pairs(rows: pd.DataFrame) -> Trials:
    images = without_marks(rows)
    return Trials(images, images, each_pair_once=True)


@dataclass
class Enrolment:
    """Makes each group's trials from its bona fide images, and keeps a record of the images in no trial."""

    selection: Selection
    enrol: int | str | None
    impostors: trials.Impostors
    unenrolled: float
    seed: int
    unused: list[tuple[str, pd.DataFrame]] = field(default_factory=list)
    """Each reason for which images are in no trial, with those images."""
    _notes: list[str] = field(default_factory=list)

    def trials_among(self, rows: pd.DataFrame) -> Trials:
        """The references, probes and trials of one group."""
        size = self._reference_size(rows)
        turns = rows[MAY_ENROL].groupby(rows["subject_id"]).cumsum()
        first = rows[MAY_ENROL] & (turns <= (1 if size == "each" else size))
        probes, others = self._probes_and_other_references(rows, first)
        enrols = first | others if size == "each" else first
        if not enrols.any():
            raise InputError(
                f"none of the people {first_few(people_of(rows))} has an image that may enrol; change --split"
            )
        if not probes.any():
            raise InputError(
                f"no image of {rows[GROUP].iloc[0]} is left to probe once each subject has enrolled "
                f"{first.groupby(rows['subject_id']).sum().max()}; check the pattern's fields and --split"
            )

        strangers = rows["person"].isin(
            unenrolled_people(people_of(rows[enrols]), self.unenrolled, self.seed)
        )
        left = ~probes & (strangers | ~enrols)
        after = "the first" if size == 1 else f"the first {size}"
        for reason, fits in (
            (selecting.NEITHER_SIDE, ~rows[MAY_ENROL] & ~rows[MAY_PROBE]),
            ("their people are not enrolled", strangers),
            (f"enrolment images after {after}; --enrol each uses them", others),
            ("a reference and a probe would share their visit or capture", left),
        ):
            self.unused.append((reason, rows[left & fits]))
            left = left & ~fits

        references, probing = without_marks(rows[enrols & ~strangers]), without_marks(rows[probes])
        if size != "each":
            references = references.assign(template_id=references["subject_id"])
        pairs = trials.seeded_pairs(references, probing, self.impostors, self.seed)
        self._note_unmet_options(references, size, rows[GROUP].iloc[0])
        return Trials(references, probing, pairs)

    def spare_rows(self) -> pd.DataFrame | None:
        """The images that are in no trial, as a training list."""
        return training_rows(pd.concat([rows for _, rows in self.unused])) if self.unused else None

    def notes_with(self, division: Division) -> tuple[str, ...]:
        """What the user should be told of the groups and of their trials."""
        is_random = division.is_random or self.unenrolled or self.impostors != "all"
        return (*division.notes, *self._notes, *seed_notes(self.seed, bool(is_random)))

    def _reference_size(self, rows: pd.DataFrame) -> int | Literal["each"]:
        if self.enrol is None:
            sides_overlap = (rows[MAY_ENROL] & rows[MAY_PROBE]).any()
            return 1 if sides_overlap else "each"
        text = str(self.enrol).strip().lower()
        if text == "each":
            return "each"
        if not text.isdecimal() or int(text) < 1:
            raise InputError(f'--enrol is {self.enrol}, but must be a number from 1, or "each"')
        return int(text)

    def _probes_and_other_references(
        self, rows: pd.DataFrame, first: pd.Series
    ) -> tuple[pd.Series, pd.Series]:
        """Which rows probe if the `first` ones enrol, and which of the rest could be references too.

        Two images of one visit are more alike than any that a system meets, and two of one capture more so.
        A mated trial therefore joins different visits, or else different captures, if the subject has them.
        """
        probes = rows[MAY_PROBE] & ~first
        others = rows[MAY_ENROL] & ~first
        # Capture 1 on another sensor is another presentation. Through another camera or light it is the same.
        setting = [name for name in self.selection.side_fields if name not in (*CHANNEL, *NUMBERING)]
        occasions = [
            trials.joined(rows, ["subject_id", *setting, *columns])
            for columns in (["visit"], ["visit", "capture"])
            if columns[-1] in rows and columns[-1] not in self.selection.probing
        ]
        for occasion in occasions:
            later = probes & ~occasion.isin(occasion[first])
            probes &= later | ~later.groupby(rows["subject_id"]).transform("any")
        for occasion in occasions:
            others &= occasion.isin(occasion[first]) | ~occasion.isin(occasion[probes])
        return probes, others & ~probes

    def _note_unmet_options(self, references: pd.DataFrame, size: int | str, group: str) -> None:
        """Say where the data has fewer images or subjects than an option asks for."""
        counts = references["subject_id"].value_counts()
        if isinstance(size, int) and (short := (counts < size).sum()):
            self._notes.append(f"{short:,} subjects of {group} have fewer than {size} images to enrol.")
        if size == "each" and self.enrol is not None and counts.max() == 1:
            self._notes.append(
                f"Each subject of {group} has one enrolment image. --enrol-where chooses more, and "
                "--all-pairs compares every image with every other."
            )
        others = references["template_id"].nunique() - (counts.max() if size == "each" else 1)
        if self.impostors != "all" and self.impostors > others:
            self._notes.append(f"A probe of {group} may meet only {others:,} references of other subjects.")


def seed_notes(seed: int, is_random: bool) -> list[str]:
    """A note if a seed was given and has chosen nothing."""
    return (
        ["--seed has no effect, since nothing in this protocol is random."] if seed and not is_random else []
    )
