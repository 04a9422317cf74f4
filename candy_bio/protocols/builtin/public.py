"""The protocols of the public datasets. Each is a `Plan` in the table `PLANS`.

Where a dataset's authors published protocols, those are followed. The other datasets get three plain ones.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.database.dataset import Dataset
from candy_bio.database.readers.tree import people_of, select
from candy_bio.protocols import trials
from candy_bio.protocols.accounting import with_reasons
from candy_bio.protocols.model import PadProtocol, SomeProtocol, Trials, VerificationProtocol

Groups = dict[str, pd.DataFrame]
SUBJECT = ("person", "hand", "finger")
SAMPLE = ("species", "visit", "capture", "shot")


@dataclass(frozen=True)
class Plan:
    """The definition of one protocol."""

    about: str
    """Its line in `protocols list`."""
    where: Mapping[str, object] = field(default_factory=dict)
    """The values that its samples' fields have."""
    people: Mapping[str, range] | Callable[[pd.DataFrame], pd.Series] | str = "all"
    """How the groups are made. It is one of:

    - the numbers of the people in each group;
    - a function that says which rows are in dev, after which the other people train;
    - "all", for everyone in dev;
    - "halves", for half of the people in dev and half in eval;
    - the name of the field that gives each sample's group.
    """
    enrol: tuple[str, int] | None = ("capture", 1)
    """The field and the value that mark the references. None compares each image with every other."""
    once: bool = False
    """Whether those comparisons take each pair once, and not in both orders."""
    pad: bool = False
    """Whether it is for attack detection."""
    detector: str = ""
    """For a vulnerability study, the name of the attack detection protocol that goes with it."""


def _plain_plans(name: str, enrol: tuple[str, int] = ("capture", 1), **where: object) -> dict[str, Plan]:
    """Return the plans all, split and pairs, each with `name` before it, for a dataset with no protocols."""
    first = "visit" if enrol[0] == "visit" else "image"
    return {
        f"{name}all": Plan(f"the first {first} enrols; everyone is in dev", where, "all", enrol),
        f"{name}split": Plan(
            f"the first {first} enrols; half of the people are dev, half eval", where, "halves", enrol
        ),
        f"{name}pairs": Plan("each image against every other, each pair once", where, "all", None, once=True),
    }


def _person_rank(rows: pd.DataFrame) -> pd.Series:
    """Return the rank of each row's person, from 1. VERA's own numbers have gaps."""
    return rows["person"].map({person: rank for rank, person in enumerate(people_of(rows), 1)})


def _vera_fifty(rows: pd.DataFrame) -> pd.Series:
    """Mark the rows of the first 50 people."""
    return _person_rank(rows) <= 50


def _vera_b(rows: pd.DataFrame) -> pd.Series:
    """Mark both fingers of 48 people, the left of the next six, and the right of the six after those."""
    rank, left = _person_rank(rows), rows["hand"] == "left"
    return (rank <= 48) | (rank.between(49, 54) & left) | (rank.between(55, 60) & ~left)


def _utfvp_1vsall(rows: pd.DataFrame) -> pd.Series:
    """Mark all but one finger of each of the first 35 people, and every finger of the others.

    Person 1 lacks finger 1, person 2 lacks finger 2, and so on, starting again after the sixth finger.
    """
    person = rows["person"].astype(int)
    finger_numbers = {f"{hand}_{finger}": number for number, (hand, finger) in enumerate(_FINGERS)}
    finger = trials.joined(rows, ["hand", "finger"]).map(finger_numbers)
    return (person > 35) | (finger != (person - 1) % 6)


def _utfvp(suffix: str, **where: str) -> dict[str, Plan]:
    """Return UTFVP's nom and full, for all fingers or for the one that `where` names."""
    only = f", {' '.join(where.values())} finger" if where else ""
    return {
        f"utfvp/nom{suffix}": Plan(
            f"published: the first visit enrols and the second probes{only}", where, _UTFVP_NOM, ("visit", 1)
        ),
        f"utfvp/full{suffix}": Plan(f"{_NO_SELF}{only}", where, enrol=None),
    }


def _vera(prefix: str, crop: str) -> dict[str, Plan]:
    """Return VERA's verification protocols, on its full images or on its cropped ones."""
    where, only = {"crop": crop}, ", cropped" if prefix else ""
    return {
        f"vera/{prefix}nom": Plan(f"published: trial 1 enrols and trial 2 probes{only}", where),
        f"vera/{prefix}fifty": Plan(
            f"published: nom for 50 people, and the rest train{only}", where, _vera_fifty
        ),
        f"vera/{prefix}b": Plan(f"{_NO_SELF}, 108 fingers{only}", where, _vera_b, None),
        f"vera/{prefix}full": Plan(f"{_NO_SELF}{only}", where, enrol=None),
    }


_FINGERS = [("left", name) for name in ("ring", "middle", "index")]
_FINGERS += [("right", name) for name in ("index", "middle", "ring")]
"""In the order of UTFVP's numbers."""
_NO_SELF = "published, less self-comparisons: all against all"
_UTFVP_NOM = {"train": range(1, 11), "dev": range(11, 29), "eval": range(29, 61)}
_VERA_PAD = {"train": range(1, 32), "dev": range(32, 73), "eval": range(73, 125)}
_FULL, _CROPPED = {"crop": "full"}, {"crop": "cropped"}
PLANS = {
    **_utfvp(""),
    "utfvp/1vsall": Plan("published: each image against every other, 325 fingers", {}, _utfvp_1vsall, None),
    **{
        name: plan
        for hand, finger in _FINGERS
        for name, plan in _utfvp(hand.title() + finger.title(), hand=hand, finger=finger).items()
    },
    **_vera("", "full"),
    **_vera("cropped-", "cropped"),
    "vera/vulnerability": Plan(
        "nom with attack probes, in the groups of vera/pad", _FULL, _VERA_PAD, detector="vera/pad"
    ),
    "vera/pad": Plan("published: laser prints", _FULL, _VERA_PAD, pad=True),
    "vera/cropped-pad": Plan("published: laser prints, cropped", _CROPPED, _VERA_PAD, pad=True),
    "scut/pad": Plan("published: the groups of its folders", people="group", pad=True),
    **_plain_plans("sdumla/"),
    **_plain_plans("mmcbnu/"),
    **_plain_plans("fv-usm/", ("visit", 1)),
    **{
        name: plan
        for light in ("laser", "led")
        for view in ("palmar", "dorsal")
        for name, plan in _plain_plans(f"plusvein/{light}-{view}-", illumination=light, view=view).items()
    },
    **_plain_plans("wilches/", release="1"),
    **_plain_plans("wilches/db2-", release="2"),
    **_plain_plans("wilches/db1-to-db2-", ("visit", 1)),
}


def pad(dataset: Dataset, name: str) -> PadProtocol:
    """Return the attack detection protocol of this name."""
    groups, notes = _groups(trials.in_order(_rows(dataset, name), (*SUBJECT, *SAMPLE)), dataset, name)
    protocol = PadProtocol(name, dataset.anatomy or "finger", dataset.origin, groups, "hog-svm", notes=notes)
    return _with_reasons(protocol, dataset)


def verification(dataset: Dataset, name: str) -> VerificationProtocol:
    """Return the verification protocol of this name."""
    plan, rows = PLANS[name], _rows(dataset, name)
    if not plan.detector and "species" in rows:
        rows = rows[rows["species"] == ""]
    groups, notes = _groups(trials.as_templates(rows, SUBJECT, SAMPLE), dataset, name)
    train = groups.pop("train", None)
    detector = pad(dataset, plan.detector) if plan.detector else None
    trials_by_group = {group: _trials(samples, plan) for group, samples in groups.items()}
    anatomy = dataset.anatomy or "finger"
    protocol = VerificationProtocol(
        name,
        anatomy,
        dataset.origin,
        trials_by_group,
        None if detector else train,
        criteria=("eer", "fmr=0.1%"),
        pad=detector,
        notes=notes,
    )
    return _with_reasons(protocol, dataset)


def _with_reasons(protocol: SomeProtocol, dataset: Dataset) -> SomeProtocol:
    """Return the protocol with a reason for each file of the dataset that it does not use."""
    rows, plan = _rows(dataset, protocol.name), PLANS[protocol.name]
    reasons = [("in none of the protocol's groups", rows)]
    if "species" in rows and not plan.pad:
        reasons.insert(0, ("attacks", rows[rows["species"] != ""]))
    reasons.append((f"of another {' or '.join(plan.where)}", dataset.catalogue))
    return with_reasons(protocol, reasons, dataset)


def _rows(dataset: Dataset, name: str) -> pd.DataFrame:
    """Return the samples that the named protocol draws on."""
    return select(dataset.catalogue, PLANS[name].where, f"{dataset.origin.description}, for {name}")


def _groups(rows: pd.DataFrame, dataset: Dataset, name: str) -> tuple[Groups, tuple[str, ...]]:
    """Return the rows of each group, and notes on how the groups differ from the published ones."""
    rule, people, where = PLANS[name].people, people_of(rows), dataset.origin.description
    if callable(rule):
        return _dev_and_other_people(rows, rule(rows))
    notes: tuple[str, ...] = ()
    if isinstance(rule, Mapping):
        members = {
            group: [person for person in people if int(person) in numbers] for group, numbers in rule.items()
        }
        if rule is _VERA_PAD and not members["eval"]:  # one release names only the files of train and dev
            del members["eval"]
            notes = (f"The data has none of the people in eval, so {name} has only its dev figures.",)
    elif rule == "all":
        members = {"dev": people}
    elif rule == "halves":
        members = trials.dev_and_eval(people)
    else:
        return _groups_by_field(rows, rule, f"{where}, for {name}"), notes
    for group, found in members.items():
        if not found:
            raise InputError(f"{where} has none of the people in {group} of {name}; is it complete?")
    return {group: trials.among(rows, found) for group, found in members.items()}, notes


def _groups_by_field(rows: pd.DataFrame, name: str, where: str) -> Groups:
    """Return the rows of each group, as the field `name` gives them."""
    return {
        group: select(rows, {name: group}, where).drop(columns=name).reset_index(drop=True)
        for group in ("train", "dev", "eval")
    }


def _dev_and_other_people(rows: pd.DataFrame, is_dev: pd.Series) -> tuple[Groups, tuple[str, ...]]:
    """Return the marked rows as dev and the other people's rows as train, with a note on the rest.

    The published protocols train on every unmarked image, even of people in dev. That would leak.
    """
    dev, rest = rows[is_dev].reset_index(drop=True), rows[~is_dev]
    train = rest[~rest["person"].isin(dev["person"])].reset_index(drop=True)
    groups = {"dev": dev} if train.empty else {"dev": dev, "train": train}
    if unused := len(rest) - len(train):
        return groups, (f"{unused:,} published training images are not used: their people are in dev.",)
    return groups, ()


def _trials(rows: pd.DataFrame, plan: Plan) -> Trials:
    """Return the trials of one group's rows."""
    if plan.enrol is None:
        return Trials(rows, rows, each_pair_once=plan.once)
    first = rows[plan.enrol[0]] == plan.enrol[1]
    references, probes = rows[first].reset_index(drop=True), rows[~first].reset_index(drop=True)
    if not plan.detector:
        return Trials(references, probes)
    references = references[references["species"] == ""].reset_index(drop=True)
    return Trials(
        references, probes.assign(pad_source=probes["source"]), trials.attack_pairs(references, probes)
    )
