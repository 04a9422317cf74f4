"""Verification protocols for any data."""

from collections.abc import Sequence

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.database.dataset import Data, as_dataset
from candy_bio.protocols import trials
from candy_bio.protocols.accounting import with_reasons
from candy_bio.protocols.building import selecting
from candy_bio.protocols.building.enrolment import Enrolment, training_rows, without_marks
from candy_bio.protocols.building.groups import GROUP, Division, own_split_field
from candy_bio.protocols.building.selecting import MAY_ENROL, MAY_PROBE, Selection, Where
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
        Divide each subject's images, and not the people, so that the people in eval also train. The shares
        are then of images, and by default half are in train and half in eval.
    where : mapping, optional
        Keeps the samples whose fields have these values. A list stands for any of its values.
    enrol_where, probe_where : mapping, optional
        Choose the samples that may enrol and those that may probe, in the same form as `where`. If only one
        is given, the other side takes the rest.
    unenrolled : float
        The share, from 0 to under 1, of the people in dev and in eval who probe but have no reference.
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
    split_field = own_split_field(dataset, rows, split, selection.side_fields)
    division = Division(split, closed_set, seed, split_field)
    fields = selection.subject_fields(rows, subject, split_field)
    rows = selecting.numbered(rows, fields)

    # Someone whose images may neither enrol nor probe would take a place in a group and have no trial.
    people_with_trials = rows["person"][rows[MAY_ENROL] | rows[MAY_PROBE]]
    candidates = rows if split_field else rows[rows["person"].isin(people_with_trials)]
    usual_split = (0, 1, 0) if all_pairs and not closed_set else None
    group_of_row = division.groups(candidates, fields, usual_split)
    rows[GROUP] = division.with_dev(candidates, fields, group_of_row)

    enrolment = Enrolment(selection, enrol, trials.impostor_count(impostors), unenrolled, seed)
    groups = {}
    for group in ("dev", "eval"):
        of_group = rows[rows[GROUP] == group].reset_index(drop=True)
        if not of_group.empty:
            groups[group] = _all_pairs(of_group) if all_pairs else enrolment.trials_among(of_group)
            if all_pairs:
                enrolment.note_pairs_within_a_visit(of_group, group)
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


def _all_pairs(rows: pd.DataFrame) -> Trials:
    """Return the trials of every image against every other, each pair once."""
    images = without_marks(rows)
    return Trials(images, images, each_pair_once=True)
