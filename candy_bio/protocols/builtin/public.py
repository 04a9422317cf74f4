"""Protocols of the public datasets: the published ones, and for the rest a plain split of our own."""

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
    about: str
    where: Mapping[str, object] = field(default_factory=dict)
    people: Mapping[str, range] | Callable[[pd.DataFrame], pd.Series] | str = "all"
    """The numbers of each group's people; or which rows are dev; or "all" as dev; or "halves"; or a field."""
    enrol: tuple[str, int] | None = ("capture", 1)
    """The field and value of the references. None compares each image with every other."""
    once: bool = False
    """Whether those comparisons take each pair once, and not in both orders."""
    pad: bool = False
    detector: str = ""
    """Adds the attacks as probes, and names the PAD protocol that goes with them."""


def _ours(name: str, enrol: tuple[str, int] = ("capture", 1), **where: object) -> dict[str, Plan]:
    first = "visit" if enrol[0] == "visit" else "image"
    return {
        f"{name}all": Plan(f"the first {first} enrols; everyone is in dev", where, "all", enrol),
        f"{name}split": Plan(
            f"the first {first} enrols; half of the people are dev, half eval", where, "halves", enrol
        ),
        f"{name}pairs": Plan("each image against every other, each pair once", where, "all", None, once=True),
    }


def _rank(rows: pd.DataFrame) -> pd.Series:
    """Each row's person, counted from 1. VERA's numbers have gaps."""
    return rows["person"].map({person: rank for rank, person in enumerate(people_of(rows), 1)})


def _vera_fifty(rows: pd.DataFrame) -> pd.Series:
    return _rank(rows) <= 50


def _vera_b(rows: pd.DataFrame) -> pd.Series:
    """Both fingers of 48 people, the left of the next six, and the right of the six after those."""
    rank, left = _rank(rows), rows["hand"] == "left"
    return (rank <= 48) | (rank.between(49, 54) & left) | (rank.between(55, 60) & ~left)


def _utfvp_1vsall(rows: pd.DataFrame) -> pd.Series:
    """All but finger 1 of person 1, finger 2 of person 2, and so on round the six, up to person 35."""
    person = rows["person"].astype(int)
    finger = trials.joined(rows, ["hand", "finger"]).map(
        {"_".join(name): n for n, name in enumerate(_FINGERS)}
    )
    return (person > 35) | (finger != (person - 1) % 6)


def _utfvp(suffix: str, **where: str) -> dict[str, Plan]:
    only = f", {' '.join(where.values())} finger" if where else ""
    return {
        f"utfvp/nom{suffix}": Plan(
            f"published: the first visit enrols and the second probes{only}", where, _UTFVP_NOM, ("visit", 1)
        ),
        f"utfvp/full{suffix}": Plan(f"{_NO_SELF}{only}", where, enrol=None),
    }


def _vera(prefix: str, crop: str) -> dict[str, Plan]:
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
    **_ours("sdumla/"),
    **_ours("mmcbnu/"),
    **_ours("fv-usm/", ("visit", 1)),
    **{
        name: plan
        for light in ("laser", "led")
        for view in ("palmar", "dorsal")
        for name, plan in _ours(f"plusvein/{light}-{view}-", illumination=light, view=view).items()
    },
    **_ours("wilches/", release="1"),
    **_ours("wilches/db2-", release="2"),
    **_ours("wilches/db1-to-db2-", ("visit", 1)),
}


def pad(dataset: Dataset, name: str) -> PadProtocol:
    groups, notes = _groups(trials.in_order(_rows(dataset, name), (*SUBJECT, *SAMPLE)), dataset, name)
    protocol = PadProtocol(name, dataset.anatomy or "finger", dataset.origin, groups, "hog-svm", notes=notes)
    return _with_reasons(protocol, dataset)


def verification(dataset: Dataset, name: str) -> VerificationProtocol:
    plan, rows = PLANS[name], _rows(dataset, name)
    if not plan.detector and "species" in rows:
        rows = rows[rows["species"] == ""]
    groups, notes = _groups(trials.as_templates(rows, SUBJECT, SAMPLE), dataset, name)
    train = groups.pop("train", None)
    detector = pad(dataset, plan.detector) if plan.detector else None
    judged = {group: _trials(samples, plan) for group, samples in groups.items()}
    anatomy = dataset.anatomy or "finger"
    protocol = VerificationProtocol(
        name,
        anatomy,
        dataset.origin,
        judged,
        None if detector else train,
        criteria=("eer", "fmr=0.1%"),
        pad=detector,
        notes=notes,
    )
    return _with_reasons(protocol, dataset)


def _with_reasons(protocol: SomeProtocol, dataset: Dataset) -> SomeProtocol:
    """The protocol, with a reason for each file of the dataset that it does not use."""
    rows, plan = _rows(dataset, protocol.name), PLANS[protocol.name]
    reasons = [("in none of the protocol's groups", rows)]
    if "species" in rows and not plan.pad:
        reasons.insert(0, ("attacks", rows[rows["species"] != ""]))
    reasons.append((f"of another {' or '.join(plan.where)}", dataset.catalogue))
    return with_reasons(protocol, reasons, dataset)


def _rows(dataset: Dataset, name: str) -> pd.DataFrame:
    return select(dataset.catalogue, PLANS[name].where, f"{dataset.origin.description}, for {name}")


def _groups(rows: pd.DataFrame, dataset: Dataset, name: str) -> tuple[Groups, tuple[str, ...]]:
    """The rows of each group, and notes on how they differ from the published ones."""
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
    elif rule in ("all", "halves"):
        members = {"dev": people} if rule == "all" else trials.dev_and_eval(people)
    else:
        return {
            group: select(rows, {rule: group}, f"{where}, for {name}")
            .drop(columns=rule)
            .reset_index(drop=True)
            for group in ("train", "dev", "eval")
        }, notes
    for group, found in members.items():
        if not found:
            raise InputError(f"{where} has none of the people in {group} of {name}; is it complete?")
    return {group: trials.among(rows, found) for group, found in members.items()}, notes


def _dev_and_other_people(rows: pd.DataFrame, judged: pd.Series) -> tuple[Groups, tuple[str, ...]]:
    """The published protocols train on every other image, even of people who are judged. We do not."""
    dev, rest = rows[judged].reset_index(drop=True), rows[~judged]
    train = rest[~rest["person"].isin(dev["person"])].reset_index(drop=True)
    note = f"{len(rest) - len(train):,} published training images are not used: their people are in dev."
    return {"dev": dev} | ({"train": train} if len(train) else {}), (note,) * (len(train) < len(rest))


def _trials(rows: pd.DataFrame, plan: Plan) -> Trials:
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
