"""Seeded, person-disjoint protocols for any data."""

import math
from collections.abc import Mapping, Sequence

import pandas as pd

from candy_bio.core.anatomies import ANATOMY_CHOICES, Anatomy, checked_anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.database.dataset import Data, Dataset, as_dataset
from candy_bio.database.presentations import capture_columns, presentations
from candy_bio.database.readers.patterns import field_name
from candy_bio.database.readers.tree import people_of, select, with_defaults
from candy_bio.protocols import trials
from candy_bio.protocols.leaks import checked
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol

GROUPS = ("train", "dev", "eval")
NUMBERING = ("visit", "capture", "shot")


def make_verification_protocol(
    data: Data,
    *,
    anatomy: str | None = None,
    name: str = "protocol",
    split: Sequence[float] | None = None,
    where: Mapping[str, object] | None = None,
    subject: Sequence[str] | None = None,
    enrol: int = 1,
    impostors: int | str = "all",
    seed: int = 0,
) -> VerificationProtocol:
    """Each subject's first `enrol` images form its reference, and its other bona fide images probe.

    Images from the visit or capture that enrolled do not probe, where the data has others. `split` gives the
    shares of people in train, dev and eval: by default half dev and half eval, or under four people all dev.
    `where` keeps the samples with those values. `subject` names the fields that tell one finger or hand from
    another: by default person, hand and finger.
    """
    dataset = as_dataset(data)
    rows = _numbered(_vein_images(dataset, _by_column(where, dataset)), subject, dataset.origin.description)
    if enrol < 1:
        raise InputError(f"--enrol is {enrol}, but must be at least 1")
    people = trials.shuffled(people_of(rows), seed)
    members = trials.dev_and_eval(people) if split is None else _share([people], split)
    groups: dict[str, Trials] = {
        group: _trials(trials.among(rows, members[group]), enrol, trials.impostor_count(impostors), seed)
        for group in ("dev", "eval")
        if group in members
    }
    train = trials.among(rows, members["train"]).drop(columns="template_id") if "train" in members else None
    return checked(VerificationProtocol(name, _anatomy(anatomy, dataset), dataset.origin, groups, train))


def make_pad_protocol(
    data: Data,
    *,
    anatomy: str | None = None,
    name: str = "protocol",
    split: Sequence[float] | None = None,
    where: Mapping[str, object] | None = None,
    seed: int = 0,
) -> PadProtocol:
    """Share people, and apart from them those whom attacks copy, between train, dev and eval.

    The default is in thirds, or in halves without dev if attacks copy only two people. Photometric frames,
    if there are any, are taken a set at a time.
    """
    dataset = as_dataset(data)
    origin = dataset.origin.description
    rows = select(dataset.catalogue, _by_column(where, dataset), origin)
    if "species" not in rows or (rows["species"] == "").all():
        raise InputError(f"{origin}: no sample is an attack; give the pattern a {{species}} field")
    if (rows["species"] != "").all():
        raise InputError(
            f"{origin}: which of {first_few(rows['species'].unique())} is bona fide? Say so with --bona-fide"
        )
    if photometric := "role" in rows and (rows["role"] == "photometric").any():
        rows = with_defaults(rows, camera="", shot=1, wavelength=0)
        rows = presentations(rows, min(rows["camera"][rows["role"] == "photometric"]))
    targets = set(rows["person"][rows["species"] != ""])
    if len(targets) < 2:
        raise InputError(f"{origin}: attacks must copy at least two people, one to train on and one to judge")
    strata = [trials.shuffled(targets, seed), trials.shuffled(set(rows["person"]) - targets, seed)]
    members = _share(strata, split or (1, len(targets) > 2, 1))
    rows = trials.in_order(rows, (*capture_columns(rows), "shot", "key"))
    groups = {group: trials.among(rows, people) for group, people in members.items()}
    pipeline = "normals-gmm" if photometric else "hog-svm"
    return checked(PadProtocol(name, _anatomy(anatomy, dataset), dataset.origin, groups, pipeline))


def _anatomy(given: str | None, dataset: Dataset) -> Anatomy:
    if given:
        return checked_anatomy(given)
    if dataset.anatomy is None:
        raise InputError(f"what do the images show? Give --anatomy, one of {ANATOMY_CHOICES}")
    return dataset.anatomy


def _column(name: str, rows: pd.DataFrame) -> str:
    """The column of a field that a user names as in the pattern, such as hand for {side}."""
    return name if name in rows else field_name(name)


def _by_column(where: Mapping[str, object] | None, dataset: Dataset) -> dict[str, object]:
    return {_column(name, dataset.catalogue): value for name, value in (where or {}).items()}


def _vein_images(dataset: Dataset, where: Mapping[str, object]) -> pd.DataFrame:
    usual = {name: value for name, value in (("species", ""), ("role", "vein")) if name in dataset.catalogue}
    rows = select(dataset.catalogue, usual | dict(where), dataset.origin.description)
    # Frames of one presentation through another camera or light are not further samples of it.
    for name in ("camera", "wavelength"):
        if name in rows:
            rows = rows[rows[name] == min(rows[name])]
    return rows


def _numbered(rows: pd.DataFrame, subject: Sequence[str] | None, origin: str) -> pd.DataFrame:
    """A template for each image, numbered within its subject."""
    numbering = [name for name in NUMBERING if name in rows]
    if subject is None:
        subject = [name for name in ("person", "hand", "finger") if name in rows]
        _require_clear_subjects(rows, subject, numbering)
    subject = [_column(name, rows) for name in subject]
    if unknown := [name for name in subject if name not in rows]:
        raise InputError(f"{origin}: there is no field {unknown[0]} to tell subjects by")
    subject = list(dict.fromkeys(["person", *subject]))
    rows = trials.in_order(rows, [*subject, *numbering, "key"])
    numbered = rows.assign(**{"image number": rows.groupby(subject).cumcount() + 1})
    return trials.as_templates(numbered, subject, ["image number"]).drop(columns="image number")


def _require_clear_subjects(rows: pd.DataFrame, subject: list[str], numbering: list[str]) -> None:
    """A field that we do not know may name the finger, and then different fingers would count as mated."""
    if numbering:
        advice = "if they are different fingers name that field with --subject, or keep one kind with --where"
        trials.require_distinct(rows, [*subject, *numbering], advice)
        return
    subjects = len(rows.drop_duplicates(subject))
    for name in rows.columns.difference([*subject, "source"]):
        if subjects < len(rows.drop_duplicates([*subject, name])) < len(rows):
            known = ",".join(subject)
            raise InputError(
                f"does {name} tell one finger or hand from another? "
                f"If so give --subject {known},{name}, and if not --subject {known}"
            )


def _share(strata: list[list[str]], split: Sequence[float]) -> dict[str, list[str]]:
    """Deal out each list of people, each person to the group that is furthest short of its share."""
    if len(split) != len(GROUPS) or not all(0 <= share < math.inf for share in split) or not sum(split):
        raise InputError(
            f"--split is {', '.join(map(str, split))}, but must be three shares: train, dev and eval"
        )
    shares = {group: share / sum(split) for group, share in zip(GROUPS, split, strict=True) if share}
    members: dict[str, list[str]] = {group: [] for group in shares}
    for dealt, person in enumerate((person for people in strata for person in people), 1):
        neediest = max(
            shares, key=lambda group: (not members[group], shares[group] * dealt - len(members[group]))
        )
        members[neediest].append(person)
    if not all(members.values()):
        raise InputError(
            f"{sum(map(len, strata))} people are too few for {' and '.join(members)}; change --split"
        )
    return members


def _trials(rows: pd.DataFrame, enrol: int, impostors: trials.Impostors, seed: int) -> Trials:
    enrols = rows.groupby("subject_id").cumcount() < enrol
    probes = ~enrols
    for columns in (["subject_id", "visit"], ["subject_id", "visit", "capture"]):
        if columns[-1] in rows:
            occasion = trials.joined(rows, columns)
            later = ~occasion.isin(occasion[enrols])
            probes &= later | ~later.groupby(rows["subject_id"]).transform("any")
    if not probes.any():
        raise InputError(
            f"no image is left to probe once each subject has enrolled {enrol}; check the pattern's fields"
        )
    references = rows[enrols].assign(template_id=rows["subject_id"]).reset_index(drop=True)
    probing = rows[probes].reset_index(drop=True)
    return Trials(references, probing, trials.seeded_pairs(references, probing, impostors, seed))
