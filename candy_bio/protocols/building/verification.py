"""Verification protocols for any data."""

from collections.abc import Collection, Sequence

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.database.dataset import Data, as_dataset
from candy_bio.database.readers.tree import people_of
from candy_bio.protocols import trials
from candy_bio.protocols.building import selecting
from candy_bio.protocols.building.people import share_out, unenrolled_people
from candy_bio.protocols.building.selecting import CHANNEL, MAY_ENROL, MAY_PROBE, NUMBERING, Conditions, Where
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import Trials, VerificationProtocol


def make_verification_protocol(
    data: Data,
    *,
    anatomy: str | None = None,
    name: str = "protocol",
    split: Sequence[float] | None = None,
    where: Where = None,
    enrol_where: Where = None,
    probe_where: Where = None,
    unenrolled: float = 0,
    subject: Sequence[str] | None = None,
    enrol: int = 1,
    impostors: int | str = "all",
    all_pairs: bool = False,
    seed: int = 0,
) -> VerificationProtocol:
    """Make a protocol in which each subject's first images enrol, and its other bona fide images probe.

    Images from the visit or capture that enrolled do not probe, where the data has others.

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
        people all are dev.
    where : mapping, optional
        Keeps the samples whose fields have these values. A list stands for any of its values.
    enrol_where, probe_where : mapping, optional
        Likewise, the samples that may enrol and those that may probe. If only one is given, the other side
        takes the rest.
    unenrolled : float
        The share, from 0 to under 1, of each judged group's people who probe but have no reference.
    subject : sequence of str, optional
        The fields that tell one finger or hand from another. By default person, hand and finger.
    enrol : int
        Images in each reference.
    impostors : int or "all"
        Non-mated trials for each probe.
    all_pairs : bool
        Compare every image with every other, each pair once. By default everyone is then in dev.
    seed : int
        Fixes the groups, the unenrolled people and the non-mated trials.

    Returns
    -------
    VerificationProtocol
        Checked for leaks. No person is in two groups.

    Examples
    --------
    >>> from candy_bio.database import Candy
    >>> protocol = make_verification_protocol(Candy(subjects=4), enrol_where={"wavelength": 850})
    >>> protocol.groups["eval"].probes["wavelength"].unique().tolist()
    [950]
    """
    if all_pairs and (
        enrol_where or probe_where or unenrolled or enrol != 1 or trials.impostor_count(impostors) != "all"
    ):
        raise InputError(
            "--all-pairs compares every image with every other; leave out --enrol, --enrol-where, "
            "--probe-where, --unenrolled and --impostors"
        )
    dataset, split = as_dataset(data), split or ((0, 1, 0) if all_pairs else None)
    kept, enrolling, probing = (
        selecting.conditions_of(one, dataset) for one in (where, enrol_where, probe_where)
    )
    rows = selecting.vein_images(dataset, kept, enrolling, probing)
    rows = selecting.numbered(
        rows, subject, condition_fields(kept, enrolling, probing), dataset.origin.description
    )
    people = trials.shuffled(people_of(rows), seed)
    members = trials.dev_and_eval(people) if split is None else share_out([people], split)
    groups = {}
    for group in filter(members.__contains__, ("dev", "eval")):
        own = trials.among(rows, members[group])
        if all_pairs:
            own = own.drop(columns=[MAY_ENROL, MAY_PROBE])
            groups[group] = Trials(own, own, each_pair_once=True)
            continue
        references, probes = references_and_probes(own, enrol, enrolling, probing)
        strangers = unenrolled_people(people_of(references), unenrolled, seed)
        references = references[~references["person"].isin(strangers)].reset_index(drop=True)
        pairs = trials.seeded_pairs(references, probes, trials.impostor_count(impostors), seed)
        groups[group] = Trials(references, probes, pairs)
    train = training_rows(rows, members["train"]) if "train" in members else None
    anatomy = selecting.chosen_anatomy(anatomy, dataset)
    return checked(VerificationProtocol(name, anatomy, dataset.origin, groups, train))


def condition_fields(kept: Conditions, enrolling: Conditions, probing: Conditions) -> list[str]:
    """The fields in which the user has said that two images of one finger may differ."""
    return [*enrolling, *probing, *(name for name in CHANNEL if name in kept)]


def training_rows(rows: pd.DataFrame, people: Collection[str]) -> pd.DataFrame:
    return trials.among(rows, people).drop(columns=["template_id", MAY_ENROL, MAY_PROBE])


def references_and_probes(
    rows: pd.DataFrame, enrol: int, enrolling: Conditions, probing: Conditions
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One group's bona fide images as a reference for each subject, and probes."""
    if enrol < 1:
        raise InputError(f"--enrol is {enrol}, but must be at least 1")
    enrols = rows[MAY_ENROL] & (rows[MAY_ENROL].groupby(rows["subject_id"]).cumsum() <= enrol)
    probes = rows[MAY_PROBE] & ~enrols
    # Capture 1 on another sensor is another presentation. Through another camera or light it is the same one.
    setting = [name for name in enrolling | probing if name not in (*CHANNEL, *NUMBERING)]
    for columns in (["visit"], ["visit", "capture"]):
        if columns[-1] in rows and columns[-1] not in probing:
            occasion = trials.joined(rows, ["subject_id", *setting, *columns])
            later = probes & ~occasion.isin(occasion[enrols])
            probes &= later | ~later.groupby(rows["subject_id"]).transform("any")
    if not enrols.any():
        raise InputError(
            f"none of the people {first_few(people_of(rows))} has an image that may enrol; change --split"
        )
    if not probes.any():
        raise InputError(
            f"no image is left to probe once each subject has enrolled {enrol}; check the pattern's fields"
        )
    rows = rows.drop(columns=[MAY_ENROL, MAY_PROBE])
    references = rows[enrols].assign(template_id=rows["subject_id"])
    return references.reset_index(drop=True), rows[probes].reset_index(drop=True)
