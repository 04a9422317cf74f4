"""Which samples train, which set the threshold, and which are judged.

There are three ways to divide data into the groups train, dev and eval. The data may have a split of its own,
in a field `group` or `split`. Otherwise the people are divided, so that nobody is in two groups. In a
closed-set protocol, each subject's images are divided instead.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from candy_bio.core.errors import InputError
from candy_bio.core.labels import GROUPS, group_named
from candy_bio.core.names import first_few
from candy_bio.database.dataset import Dataset
from candy_bio.database.presentations import capture_columns
from candy_bio.database.readers.tree import people_of, with_defaults
from candy_bio.protocols import trials
from candy_bio.protocols.building.selecting import MAY_ENROL, MAY_PROBE

GROUP = "in group"
"""The column that says which group a sample is in. No field can have a space in its name."""
_SPLIT_FIELDS = ("split", "group")
_HELD_OUT_SHARE = 0.2
"""Without a development group, this share of the training people sets the threshold."""


@dataclass
class Division:
    """How one dataset's samples are divided into groups, as the options of a new protocol ask."""

    split: Sequence[float] | None
    closed_set: bool
    seed: int
    own_field: str | None
    """The field whose words give the groups, if the data has a split of its own."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told of the division."""
    is_random: bool = False
    """Whether the seed has chosen anything."""

    def groups(self, rows: pd.DataFrame, subject: Sequence[str], usual: Sequence[float] | None) -> pd.Series:
        """The group of each row.

        `subject` has the fields that tell subjects apart. The `usual` shares apply if the user gave none.
        With neither, half of the people are dev and half eval.
        """
        if self.own_field:
            return self._own_groups(rows, self.own_field)
        split = self.split or usual
        if self.closed_set:
            groups = self._by_image(rows, subject, _shares_of(split or (1, 0, 1)))
        else:
            groups = self._by_person(rows, split)
        self.is_random = groups.nunique() > 1
        return groups

    def with_dev(self, rows: pd.DataFrame, subject: Sequence[str], groups: pd.Series) -> pd.Series:
        """The groups, with a development group of held-out training people if there is none.

        In a closed-set protocol, those people give only half of their training images, and stay in training.
        """
        training = rows[groups == "train"]
        if (groups == "dev").any() or training.empty:
            return groups
        people = _held_out_people(training, self.seed)
        held_out = training[training["person"].isin(people)]
        whose = f"{len(people)} of the {training['person'].nunique()} training people"
        if self.closed_set:
            halves, _ = _divided_images(held_out, subject, {"dev": 0.5, "train": 0.5}, ["dev"], self.seed)
            held_out = held_out[halves == "dev"]
            whose = f"{len(held_out):,} training samples of {whose}"
        self.notes.append(f"No dev group was given, so {whose} are held out as dev, to set the threshold.")
        self.is_random = True
        return groups.mask(rows.index.isin(held_out.index), "dev")

    def _own_groups(self, rows: pd.DataFrame, name: str) -> pd.Series:
        groups = rows[name].map({word: group_named(str(word)) for word in rows[name].unique()})
        counts = groups.groupby(rows["person"]).nunique()
        shared = people_of(rows[rows["person"].isin(counts.index[counts > 1])])
        if shared and not self.closed_set:
            raise InputError(
                f"the groups of the field {name} share {len(shared)} of the {len(counts)} people "
                f"({first_few(shared, 3)}), so those who are judged would have been seen in training; give "
                "--closed-set if that is meant, or rename the people if they only share their names"
            )
        if self.closed_set and not shared:
            raise InputError(
                f"the groups of the field {name} share no person, so they are not a closed set; leave out "
                f"--closed-set, or rename {{{name}}} in the pattern to have each subject's images divided"
            )
        self.notes.append(f"The field {name} gives the groups.")
        return groups

    def _by_person(self, rows: pd.DataFrame, split: Sequence[float] | None) -> pd.Series:
        targets, others = _targets_and_others(rows, self.seed)
        people = targets + others
        members = trials.dev_and_eval(people) if split is None else _shared_out(people, _shares_of(split))
        return rows["person"].map({person: group for group, own in members.items() for person in own})

    def _by_image(self, rows: pd.DataFrame, subject: Sequence[str], shares: Mapping[str, float]) -> pd.Series:
        if "train" not in shares or len(shares) < 2:
            raise InputError(
                "--closed-set divides each subject's images between training and testing, so --split must "
                "give a share to train and to another group, as 50,0,50 does"
            )
        groups, is_uneven = _divided_images(rows, subject, shares, list(shares), self.seed)
        if empty := [group for group in shares if not (groups == group).any()]:
            raise InputError(f"the subjects have too few captures to give any to {empty[0]}; change --split")
        if is_uneven:
            self.notes.append(
                "The shares differ from --split, so that each subject has enough images in each group."
            )
        return groups


def own_split_field(
    dataset: Dataset, rows: pd.DataFrame, split: Sequence[float] | None, conditions: Collection[str]
) -> str | None:
    """The field whose words divide these rows of the dataset into groups, if there is one.

    A field among the `conditions` of enrolment or probing does not, and nor does one with a single word.
    """
    patterns = " ".join(dataset.description.pattern) if dataset.description else ""
    found, unclear = [], []
    for name in _SPLIT_FIELDS:
        if name not in rows or name in conditions or rows[name].nunique() < 2:
            continue
        words = sorted(map(str, rows[name].unique()))
        if any(map(group_named, words)):
            found.append(name)
            _require_clear_words(name, words)
        elif re.search(rf"\{{\s*{name}\b", patterns, re.IGNORECASE):  # elsewhere it may be an age group, say
            unclear.append((name, words))
    if len(found) > 1:
        raise InputError("the fields split and group both name groups; rename the one that is not meant")
    if found and split:
        raise InputError(
            f"the field {found[0]} gives the groups, and --split would overrule it; leave out --split, "
            f"or rename {{{found[0]}}} in the pattern to have the people divided again"
        )
    if unclear and not found and not split:
        _require_clear_words(*unclear[0])
    return found[0] if found else None


def _require_clear_words(name: str, words: Sequence[str]) -> None:
    """Refuse a word that names no group, and two words for one group, of which one must mean another."""
    advice = f'say what it means in a dataset.toml, as in values.{name}.{{}} = "dev"'
    spellings: dict[str, str] = {}
    for word in words:
        group = group_named(word)
        if group is None:
            raise InputError(
                f'{name} "{word}" is none of train, val, dev, test and eval; keep only the others with '
                f"--where, rename {{{name}}} if it is no split, or {advice.format(word or 'WORD')}"
            )
        other = spellings.setdefault(group, word)
        if other.casefold() != word.casefold():
            raise InputError(
                f'{name} "{other}" and "{word}" would both be the {group} group; if one of them is not, '
                + advice.format(other)
            )


def _shares_of(split: Sequence[float]) -> dict[str, float]:
    """The share of each group that has one. They add up to 1."""
    if len(split) != len(GROUPS) or not all(0 <= share < math.inf for share in split) or not sum(split):
        raise InputError(
            f"--split is {', '.join(map(str, split))}, but must be three shares: train, dev and eval"
        )
    return {group: share / sum(split) for group, share in zip(GROUPS, split, strict=True) if share}


def _targets_and_others(rows: pd.DataFrame, seed: int) -> tuple[list[str], list[str]]:
    """The people whom attacks copy, and the others, each in a seeded order."""
    targets = set(rows["person"][rows["species"] != ""]) if "species" in rows else set()
    return trials.shuffled(targets, seed), trials.shuffled(set(rows["person"]) - targets, seed)


def _shared_out(people: Sequence[str], shares: Mapping[str, float]) -> dict[str, list[str]]:
    """The people of each group. Each person in turn joins the group that is furthest short of its share."""
    members: dict[str, list[str]] = {group: [] for group in shares}
    for count, person in enumerate(people, 1):
        neediest = max(
            shares, key=lambda group: (not members[group], shares[group] * count - len(members[group]))
        )
        members[neediest].append(person)
    if not all(members.values()):
        raise InputError(f"{len(people)} people are too few for {' and '.join(members)}; change --split")
    return members


def _held_out_people(training: pd.DataFrame, seed: int) -> list[str]:
    """A fifth of the training people, and at least the two that a non-mated trial needs.

    If attacks copy some of the training people, some of those are held out and some stay.
    """
    targets, others = _targets_and_others(training, seed)
    total = len(targets) + len(others)
    count = max(2, round(_HELD_OUT_SHARE * total))
    target_count = max(round(_HELD_OUT_SHARE * len(targets)), min(len(targets), 1), count - len(others))
    if total <= count or 0 < len(targets) <= target_count:
        raise InputError(
            f"there is no dev group, and {total} training people are too few to hold some out for the "
            "threshold; give dev a share, or train more people"
        )
    return targets[:target_count] + others[: count - target_count]


def _divided_images(
    rows: pd.DataFrame, subject: Sequence[str], shares: Mapping[str, float], needy: Sequence[str], seed: int
) -> tuple[pd.Series, bool]:
    """The group of each row when each subject's captures are divided, and whether the shares had to give way.

    Each species is divided apart, and so are the captures that may only enrol and those that may only probe.
    If a subject has enough captures, each of the `needy` groups gets one, or two for a mated trial.
    """
    rows = with_defaults(rows, **{"species": "", MAY_ENROL: False, MAY_PROBE: False})
    capture_of_row = trials.joined(rows, dict.fromkeys([*subject, *_capture_fields(rows)]))
    captures = rows.assign(owner=trials.joined(rows, subject)).groupby(capture_of_row)
    kinds = captures.agg({"owner": "first", "species": "first", MAY_ENROL: "any", MAY_PROBE: "any"})

    group_of: dict[str, str] = {}
    is_uneven = False
    # The totals run on from subject to subject, so that rounding favours no group.
    totals: defaultdict[tuple[str, bool, bool], Counter[str]] = defaultdict(Counter)
    for (_, species, enrols, probes), own in kinds.groupby(list(kinds.columns)):
        for_testing = 2 if enrols and probes and not species else 1
        places = [group for group in needy for _ in range(1 if group == "train" else for_testing)]
        if len(places) > len(own):
            places = []
        is_uneven |= any(places.count(group) > shares[group] * len(own) + 0.5 for group in places)
        total = totals[species, enrols, probes]
        total.update(places)
        wanted = total.total() + len(own) - len(places)
        while len(places) < len(own):
            places.append(max(shares, key=lambda group: shares[group] * wanted - total[group]))
            total[places[-1]] += 1
        group_of |= zip(trials.shuffled(own.index, seed, "capture"), places, strict=True)
    return capture_of_row.map(group_of), is_uneven


def _capture_fields(rows: pd.DataFrame) -> list[str]:
    """The fields that tell presentations apart. The frames of one are near copies, so they stay together."""
    has_sets = "role" in rows and (rows["role"] == "photometric").any()
    if "capture" in rows or has_sets:
        return capture_columns(rows)
    return [*capture_columns(rows), "shot" if "shot" in rows else "key"]


def unenrolled_people(people: Sequence[str], share: float, seed: int) -> list[str]:
    """About that share of a group's people: at least one, if any is asked for, and never all."""
    if not 0 <= share < 1:
        raise InputError(f"--unenrolled is {share:g}, but must be a share under 1, such as 0.2 or 20%")
    if share and len(people) < 2:
        raise InputError("--unenrolled needs two people in each of dev and eval; change --split")
    count = min(max(round(share * len(people)), 1), len(people) - 1) if share else 0
    return trials.shuffled(people, seed, "unenrolled")[:count]
