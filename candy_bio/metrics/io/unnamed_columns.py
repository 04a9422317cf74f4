"""Roles for columns whose names do not give them, judged by what the columns hold.

Roles are the words that `--columns` takes. `only_reading` gives them where nothing else fits, and the file is
then read. Otherwise `possible_readings` lists what the user may choose from.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from candy_bio.core.labels import ATTACK, MATED, is_class_word, kind_of, names_attack, truth_of
from candy_bio.metrics.io.numbers import is_score
from candy_bio.metrics.labels import Labels, same_names

Roles = dict[int, str]
"""By the column's place in a row."""
_BOBS = {
    4: ["reference_subject", "probe_subject", "probe_sample", "score"],
    5: ["reference_subject", "reference_sample", "probe_subject", "probe_sample", "score"],
}
_MOST_LABELS = 16
_CLASS_ROLES = ("label", "is_impostor", "reference", "probe", "reference_subject", "probe_subject")


class Contents:
    """What a table's columns hold.

    `fractions` are the places of the columns of numbers that are not whole, and `text` has all others. A key
    is not `scored`, and a score file that has a key is not `labelled`.
    """

    def __init__(
        self, text: Mapping[int, Labels], fractions: Sequence[int], *, scored: bool, labelled: bool
    ) -> None:
        self.text, self.fractions = text, list(fractions)
        self.scored, self.labelled = scored, labelled
        self.places = sorted([*text, *fractions])

        alone = len(self.places) <= 2
        labels = [place for place in text if labelled and _holds_labels(text[place], alone)]
        worded = [place for place in labels if any(map(is_class_word, text[place].names))]
        self.labels, self.labels_are_words = worded or labels, bool(worded)
        """The columns that could be the label."""
        whole = [place for place in text if place not in self.labels and _holds_numbers(text[place])]
        self.scores = [*fractions, *reversed(whole)] if scored else []
        """The columns that could be the score, the likeliest first."""

    def bobs_roles(self) -> Roles | None:
        """The roles of Bob's 4 or 5 columns, if the table has that many and only the last has fractions."""
        if not (self.scored and self.labelled and len(self.places) in _BOBS):
            return None
        *ids, last = self.places
        if any(place in self.fractions for place in ids):
            return None
        if last not in self.fractions and not _holds_numbers(self.text[last]):
            return None
        return dict(zip(self.places, _BOBS[len(self.places)], strict=True))

    def with_names(self, roles: Roles) -> Roles:
        """The roles with those of the columns of names: two are a pair, and one is a probe.

        Beside labels of attacks, a column that is filled in just the attacks' rows is their species.
        """
        roles = dict(roles)
        free = [place for place in self.text if place not in roles]
        labels = next((self.text[place] for place, role in roles.items() if role == "label"), None)
        kinds = set(map(kind_of, labels.names)) if labels else set()
        if labels and ATTACK in kinds:
            attacks = labels.where(lambda cell: kind_of(cell) == ATTACK)
            species = [
                place for place in free if np.array_equal(self.text[place].where(names_attack), attacks)
            ]
            roles |= dict.fromkeys(species[:1], "species")
            free = [place for place in free if place not in roles]
            if kinds <= {MATED, ATTACK}:  # a detector's, with one sample in each row
                free = [place for place in free if len(self.text[place].distinct) == attacks.size][:1]
        if len(free) <= 2:
            roles |= dict(zip(reversed(free), ("probe", "reference"), strict=False))
        return roles


def only_reading(contents: Contents) -> Roles | None:
    """The roles of a table with no header, if it is Bob's or has just one label and one score."""
    scores, labels = contents.scores, contents.labels
    if not contents.labelled:  # whole numbers are then names, which the key will bear out or not
        scores = contents.fractions or scores
    plain = None
    if len(scores) == contents.scored and len(labels) == contents.labelled:
        plain = contents.with_names(dict.fromkeys(scores, "score") | dict.fromkeys(labels, "label"))
    if (bobs := contents.bobs_roles()) is None:
        return plain

    *id_places, last = contents.places
    ids = [contents.text[place] for place in id_places]
    claimed, real = ids[0], ids[-2]
    mated = same_names(claimed, real)
    attacks_in_ids = any(name.lower().startswith("attack") for name in real.names)
    if labels and not (attacks_in_ids and labels[0] == id_places[-2]):
        if np.array_equal(mated, contents.text[labels[0]].where(truth_of)):
            if plain is None and labels == id_places[2:]:  # numbered subjects, which the labels bear out
                return bobs | {labels[0]: "label"}
            return plain
        if contents.labels_are_words or not mated.any():
            return plain
        if labels != [last] or any(map(_holds_numbers, ids)):
            return None
        # What is left is Bob's file with decisions of 0 and 1 in place of scores.
    return bobs if _only_bobs_fits(ids, contents.text.get(last)) else None


def _holds_labels(labels: Labels, alone: bool) -> bool:
    """A column that is all 1 is more likely a sample's number, unless the score is all else that there is."""
    if len(labels.distinct) > _MOST_LABELS:
        return False
    kinds = set(map(kind_of, labels.names))
    return None not in kinds and (len(kinds) > 1 or alone or any(map(is_class_word, labels.names)))


def _holds_numbers(labels: Labels) -> bool:
    names = [str(name) for name in labels.distinct[:100]]
    return 2 * sum(map(is_score, names)) > len(names)


def _counts_rows(labels: Labels) -> bool:
    names = [labels.at(row) for row in range(min(10, labels.size))]
    return all(map(str.isdecimal, names)) and bool((np.diff(list(map(int, names))) == 1).all())


def _only_bobs_fits(ids: list[Labels], whole_scores: Labels | None) -> bool:
    """Whether the claimed and real ids are where Bob has them, and no other column could be the score."""
    claimed, real, probe = ids[0], ids[-2], ids[-1]
    mated = same_names(claimed, real)
    rows, mated_subjects = claimed.size, len(claimed.used(mated))

    # Numbers that seldom repeat could be the score, unless they count the probes.
    ids_are_proven = 2 * mated_subjects > len(claimed.distinct)
    ids_are_proven |= any(name.startswith("attack") for name in real.names)
    for labels in [probe] if ids_are_proven else ids:
        varied = 2 * len(labels.distinct) > max(rows, 20) and _holds_numbers(labels)
        if varied and not (labels is probe and _counts_rows(probe)):
            return False
    if whole_scores and rows > 10 and _counts_rows(whole_scores):
        return False

    # A probe that recurs, always with one real id, shows that those two columns belong together.
    owners = np.zeros(len(probe.distinct), dtype=real.codes.dtype)
    owners[probe.codes] = real.codes
    one_owner_each = len(real.distinct) > 1 and np.array_equal(owners[probe.codes], real.codes)
    if one_owner_each and mated_subjects and len(probe.distinct) < rows and not whole_scores:
        return True

    # Otherwise no other two columns may agree on as many names as the two ids do.
    for first, second in combinations([*ids, whole_scores] if whole_scores else ids, 2):
        same = same_names(first, second)
        is_rival = not same.all() and not np.array_equal(same, mated)
        if is_rival and len(first.used(same)) >= max(1, mated_subjects):
            return False
    return True


class Possibility(NamedTuple):
    roles: Roles
    conditions: list[str]
    """What must be true of the columns for these roles to be right."""


def possible_readings(contents: Contents, known: Roles, titles: Sequence[str]) -> Iterator[Possibility]:
    """Every choice of a score and of what gives the classes, the likeliest first. Some may not work.

    `known` has the roles that the header or the user gave, and `titles` what messages call each column.
    """
    if not contents.scored or {"score", "distance"} & set(known.values()):
        scores = [Possibility({}, [])]
    else:
        free = [place for place in contents.scores if place not in known]
        varied = [
            place for place in free if place in contents.fractions or not _counts_rows(contents.text[place])
        ]
        scores = [
            Possibility({place: "score"}, [f"{titles[place]} is the score"]) for place in varied or free
        ]

    for score in scores:
        for roles, conditions in _class_choices(contents, known | score.roles, titles):
            yield Possibility(roles, score.conditions + conditions)


def _class_choices(contents: Contents, known: Roles, titles: Sequence[str]) -> Iterator[Possibility]:
    """The roles as they are `known`, and then with each column of labels and each two of subjects."""
    if not contents.labelled:
        yield Possibility(contents.with_names(known), [])
    yield Possibility(known, [])
    if not contents.labelled:
        return
    others = {place: role for place, role in known.items() if role not in _CLASS_ROLES}
    for place in contents.labels:
        if place not in others:
            roles = others | {place: "label"}
            conditions = [f"{titles[place]} is the label"]
            yield Possibility(contents.with_names(roles), conditions)
            yield Possibility(roles, conditions)

    def subjects(roles: Roles, first: int, second: int) -> Possibility:
        return Possibility(roles, [f"a row is mated where {titles[first]} equals {titles[second]}"])

    if (bobs := contents.bobs_roles()) and others.items() <= bobs.items():
        yield subjects(bobs, contents.places[0], contents.places[-3])
    free = [place for place in contents.text if place not in others and place not in contents.labels]
    for first, second in combinations(free[:8], 2):
        same = same_names(contents.text[first], contents.text[second])
        if same.any() and not same.all():
            yield subjects(others | {first: "reference", second: "probe"}, first, second)
