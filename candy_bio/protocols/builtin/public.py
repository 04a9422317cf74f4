"""Protocols of the public datasets: the published ones, and for the rest a plain split of our own."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.database.dataset import Dataset
from candy_bio.database.readers.tree import people_of, select
from candy_bio.protocols import trials
from candy_bio.protocols.model import PadProtocol, Trials, VerificationProtocol

SUBJECT = ("person", "hand", "finger")
SAMPLE = ("species", "visit", "capture", "shot")


@dataclass(frozen=True)
class Plan:
    about: str
    where: Mapping[str, object] = field(default_factory=dict)
    people: Mapping[str, range] | int | str = "all"
    """The numbers of each group's people; or, as dev, the first so many or "all"; or "halves"; or a field."""
    enrol: tuple[str, int] | None = ("capture", 1)
    """The field and value of the references. None compares each image with every other."""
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
    }


_UTFVP_NOM = {"train": range(1, 11), "dev": range(11, 29), "eval": range(29, 61)}
_VERA_PAD = {"train": range(1, 32), "dev": range(32, 73), "eval": range(73, 125)}
_FULL, _CROPPED = {"crop": "full"}, {"crop": "cropped"}
PLANS = {
    "utfvp/nom": Plan(
        "published: the first visit enrols and the second probes", {}, _UTFVP_NOM, ("visit", 1)
    ),
    "utfvp/full": Plan("published: each image against every other", enrol=None),
    "vera/nom": Plan("published: trial 1 enrols and trial 2 probes", _FULL),
    "vera/fifty": Plan("published: nom for the first 50 people", _FULL, 50),
    "vera/full": Plan("published, less its comparisons of an image with itself", _FULL, enrol=None),
    "vera/cropped-nom": Plan("published: nom on the cropped images", _CROPPED),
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
}


def pad(dataset: Dataset, name: str) -> PadProtocol:
    rows = trials.in_order(_rows(dataset, name), (*SUBJECT, *SAMPLE))
    return PadProtocol(
        name, dataset.anatomy or "finger", dataset.origin, _groups(rows, dataset, name), "hog-svm"
    )


def verification(dataset: Dataset, name: str) -> VerificationProtocol:
    plan, rows = PLANS[name], _rows(dataset, name)
    if not plan.detector and "species" in rows:
        rows = rows[rows["species"] == ""]
    groups = _groups(trials.as_templates(rows, SUBJECT, SAMPLE), dataset, name)
    train = groups.pop("train", None)
    detector = pad(dataset, plan.detector) if plan.detector else None
    judged = {group: _trials(samples, plan) for group, samples in groups.items()}
    anatomy = dataset.anatomy or "finger"
    return VerificationProtocol(
        name,
        anatomy,
        dataset.origin,
        judged,
        None if detector else train,
        criteria=("eer", "fmr=0.1%"),
        pad=detector,
    )


def _rows(dataset: Dataset, name: str) -> pd.DataFrame:
    return select(dataset.catalogue, PLANS[name].where, f"{dataset.origin.description}, for {name}")


def _groups(rows: pd.DataFrame, dataset: Dataset, name: str) -> dict[str, pd.DataFrame]:
    rule, people = PLANS[name].people, people_of(rows)
    if isinstance(rule, Mapping):
        members = {
            group: [person for person in people if int(person) in numbers] for group, numbers in rule.items()
        }
    elif isinstance(rule, int) or rule == "all":
        members = {"dev": people[: rule if isinstance(rule, int) else None]}
    elif rule == "halves":
        members = trials.dev_and_eval(people)
    else:
        where = f"{dataset.origin.description}, for {name}"
        return {
            group: select(rows, {rule: group}, where).drop(columns=rule).reset_index(drop=True)
            for group in ("train", "dev", "eval")
        }
    for group, found in members.items():
        if not found:
            raise InputError(
                f"{dataset.origin.description} has none of the people in {group} of {name}; is it complete?"
            )
    return {group: trials.among(rows, found) for group, found in members.items()}


def _trials(rows: pd.DataFrame, plan: Plan) -> Trials:
    if plan.enrol is None:
        return Trials(rows, rows, trials.pairs_where(rows, rows, ~trials.same(rows, rows, "template_id")))
    first = rows[plan.enrol[0]] == plan.enrol[1]
    references, probes = rows[first].reset_index(drop=True), rows[~first].reset_index(drop=True)
    if not plan.detector:
        return Trials(references, probes)
    references = references[references["species"] == ""].reset_index(drop=True)
    return Trials(
        references, probes.assign(pad_source=probes["source"]), trials.attack_pairs(references, probes)
    )
