"""Dividing the samples of a new protocol into the groups train, dev and eval.

There are three ways. The data may have a split of its own, in a field `group` or `split`. Otherwise the
people are divided, so that nobody is in two groups. In a closed-set protocol, each subject's images are
divided instead.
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
SPLIT_FIELDS = ("split", "group")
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
        """Return the group of each row.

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
        if folders := _folders_named_as_groups(rows):
            self.notes.append(
                f"The folders {first_few(folders)} look like a split, but the groups do not follow them. "
                "To keep that split, write {split} for those folders in the pattern."
            )
        return groups

    def all_notes(self, *, other_random_choices: bool = False) -> tuple[str, ...]:
        """Return the notes, with one more if a seed was given and has chosen nothing."""
        if self.seed and not (self.is_random or other_random_choices):
            return (*self.notes, "--seed has no effect, since nothing in this protocol is random.")
        return tuple(self.notes)

    def with_dev(self, rows: pd.DataFrame, subject: Sequence[str], groups: pd.Series) -> pd.Series:
        """Return the groups, with a development group of held-out training people if there is none.

        In a closed-set protocol, those people give only half of their training images, and stay in training.
        """
        training = rows[groups == "train"]
        if (groups == "dev").any():
            return groups
        if training.empty:
            raise InputError(
                "everyone is in eval, so nobody is left to set the threshold; give dev a share, as "
                "--split 0,50,50 does. With --split 0,100,0, one group sets the threshold and is reported"
            )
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
        """Return the group that the field `name` gives each row. Only a closed set's may share people."""
        groups = rows[name].map({word: group_named(str(word)) for word in rows[name].unique()})
        counts = groups.groupby(rows["person"]).nunique()
        shared = people_of(rows[rows["person"].isin(counts.index[counts > 1])])
        if shared and not self.closed_set:
            raise InputError(
                f"the groups of the field {name} share {len(shared)} of the {len(counts)} people "
                f"({first_few(shared, 3)}), so the people in eval would have been seen in training; give "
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
        """Return the group of each row when the people are divided."""
        targets, others = _targets_and_others(rows, self.seed)
        people = targets + others  # in this order, each group gets its share of the attacks' targets
        members = trials.dev_and_eval(people) if split is None else _divided_people(people, _shares_of(split))
        group_of = {person: group for group, its_people in members.items() for person in its_people}
        return rows["person"].map(group_of)

    def _by_image(self, rows: pd.DataFrame, subject: Sequence[str], shares: Mapping[str, float]) -> pd.Series:
        """Return the group of each row when each subject's images are divided, for a closed set."""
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
    """Return the field whose words divide these rows of the dataset into groups, if there is one.

    A field does not if it has only one word, or if it is among the `conditions` of enrolment or probing.
    """
    patterns = " ".join(dataset.description.pattern) if dataset.description else ""
    naming_groups = []
    naming_no_group = {}
    for name in SPLIT_FIELDS:
        if name not in rows or name in conditions or rows[name].nunique() < 2:
            continue
        words = sorted(map(str, rows[name].unique()))
        if any(map(group_named, words)):
            _require_clear_words(name, words)
            naming_groups.append(name)
        elif re.search(rf"\{{\s*{name}\b", patterns, re.IGNORECASE):
            # A field from elsewhere, such as the people file, may well be an age group.
            naming_no_group[name] = words

    if len(naming_groups) > 1:
        raise InputError("the fields split and group both name groups; rename the one that is not meant")
    if naming_groups:
        (name,) = naming_groups
        if split:
            raise InputError(
                f"the field {name} gives the groups, and --split would overrule it; leave out --split, "
                f"or rename {{{name}}} in the pattern to have the people divided again"
            )
        return name
    if not split:
        for name, words in naming_no_group.items():
            _require_clear_words(name, words)
    return None


def _folders_named_as_groups(rows: pd.DataFrame) -> list[str]:
    """Return the folders in the samples' paths that have names such as train and test, if there are two."""
    parents = {str(key).rpartition("/")[0] for key in rows["key"].tolist()}
    names = {name for parent in parents for name in parent.split("/")}
    group_of = {name: group for name in sorted(names) if (group := group_named(name))}
    return list(group_of) if len(set(group_of.values())) > 1 else []


def _require_clear_words(name: str, words: Sequence[str]) -> None:
    """Refuse a word that names no group. Refuse two words for one group, since one must mean another."""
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
    """Return the share of each group that has one. The shares add up to 1."""
    is_valid = len(split) == len(GROUPS) and all(0 <= share < math.inf for share in split) and sum(split) > 0
    if not is_valid:
        written = ",".join(f"{share:g}" for share in split)
        raise InputError(
            f"--split is {written}, but must be three shares: train, dev and eval, as in 70,0,30"
        )
    return {group: share / sum(split) for group, share in zip(GROUPS, split, strict=True) if share}


def _targets_and_others(rows: pd.DataFrame, seed: int) -> tuple[list[str], list[str]]:
    """Return the people whom attacks copy, and the other people, each in a seeded order."""
    targets = set(rows["person"][rows["species"] != ""]) if "species" in rows else set()
    return trials.shuffled(targets, seed), trials.shuffled(set(rows["person"]) - targets, seed)


def _divided_people(people: Sequence[str], shares: Mapping[str, float]) -> dict[str, list[str]]:
    """Return the people of each group.

    Each person in turn joins a group that is still empty, or else the one that is furthest below its share.
    """
    members: dict[str, list[str]] = {group: [] for group in shares}
    for count, person in enumerate(people, 1):
        shortfall = {group: shares[group] * count - len(members[group]) for group in shares}
        empty = [group for group in shares if not members[group]]
        chosen = max(empty or shares, key=shortfall.__getitem__)
        members[chosen].append(person)
    if not all(members.values()):
        raise InputError(f"{len(people)} people are too few for {' and '.join(members)}; change --split")
    return members


def _held_out_people(training: pd.DataFrame, seed: int) -> list[str]:
    """Return a fifth of the training people, and at least the two that a non-mated trial needs.

    If attacks copy some of the training people, some of those are held out and some stay.
    """
    targets, others = _targets_and_others(training, seed)
    total = len(targets) + len(others)
    count = max(2, round(_HELD_OUT_SHARE * total))
    target_count = max(1, round(_HELD_OUT_SHARE * len(targets))) if targets else 0
    target_count = max(target_count, count - len(others))  # there may be too few others to fill the group
    leaves_no_target = 0 < len(targets) <= target_count
    if total <= count or leaves_no_target:
        raise InputError(
            f"there is no dev group, and {total} training people are too few to hold some out for the "
            "threshold; give dev a share, or train more people"
        )
    return targets[:target_count] + others[: count - target_count]


def _divided_images(
    rows: pd.DataFrame,
    subject: Sequence[str],
    shares: Mapping[str, float],
    required: Sequence[str],
    seed: int,
) -> tuple[pd.Series, bool]:
    """Divide each subject's captures among the groups.

    Returns the group of each row, and whether some subject had to depart from the shares. That happens
    because each of the `required` groups first gets a minimum (see `_minimum_places`).

    Each species is divided by itself. So are the captures that may only enrol, and those that may only probe.
    """
    rows = with_defaults(rows, **{"species": "", MAY_ENROL: False, MAY_PROBE: False})
    capture_of_row = trials.joined(rows, dict.fromkeys([*subject, *_capture_fields(rows)]))
    captures = (
        rows.assign(owner=trials.joined(rows, subject))
        .groupby(capture_of_row)
        .agg({"owner": "first", "species": "first", MAY_ENROL: "any", MAY_PROBE: "any"})
    )

    group_of_capture: dict[str, str] = {}
    is_uneven = False
    # The counts run on from subject to subject, so that rounding favours no group.
    counts_by_kind: defaultdict[tuple[str, bool, bool], Counter[str]] = defaultdict(Counter)
    for (_, species, may_enrol, may_probe), alike in captures.groupby(list(captures.columns)):
        is_both_sides = may_enrol and may_probe and not species
        places = _minimum_places(required, len(alike), for_trials=2 if is_both_sides else 1)
        is_uneven |= any(places.count(group) > shares[group] * len(alike) + 0.5 for group in places)

        counts = counts_by_kind[species, may_enrol, may_probe]
        counts.update(places)
        final_total = counts.total() + len(alike) - len(places)
        while len(places) < len(alike):
            furthest_below_share = max(shares, key=lambda group: shares[group] * final_total - counts[group])
            places.append(furthest_below_share)
            counts[furthest_below_share] += 1
        group_of_capture |= zip(trials.shuffled(alike.index, seed, "capture"), places, strict=True)
    return capture_of_row.map(group_of_capture), is_uneven


def _minimum_places(groups: Sequence[str], available: int, for_trials: int) -> list[str]:
    """Return a group's name for each capture that it must get: one for train, and `for_trials` for others.

    If that is more than the `available` captures, there is no minimum.
    """
    places = []
    for group in groups:
        places += [group] * (1 if group == "train" else for_trials)
    return places if len(places) <= available else []


def _capture_fields(rows: pd.DataFrame) -> list[str]:
    """Return the fields that tell captures apart. The frames of one are near copies, and stay together."""
    has_sets = "role" in rows and (rows["role"] == "photometric").any()
    if "capture" in rows or has_sets:
        return capture_columns(rows)
    return [*capture_columns(rows), "shot" if "shot" in rows else "key"]
