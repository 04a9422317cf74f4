"""Giving roles to the columns of a table that has no header, from what the columns hold.

A role is a word that `--columns` takes. Two forms are known: a label with a score, and Bob's four or five
columns. `only_reading` returns the roles if exactly one reading fits. Otherwise the user is asked.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from candy_bio.core.labels import ATTACK, MATED, kind_of, names_attack, truth_of
from candy_bio.metrics.io.numbers import is_score
from candy_bio.metrics.table.labels import Labels, same_names

Roles = dict[int, str]
"""The role of each column that has one, by the column's place."""
_BOBS_ROLES = {
    4: ["reference_subject", "probe_subject", "probe_sample", "score"],
    5: ["reference_subject", "reference_sample", "probe_subject", "probe_sample", "score"],
}
_MOST_LABELS = 16
"""A column with more different cells than this is not searched for labels."""


class Contents:
    """What each column of a table could be.

    Parameters
    ----------
    text : mapping of int to Labels
        The columns of text or of whole numbers, by their places.
    fractions : list of int
        The places of the other columns, which hold numbers that are not whole.
    scored, labelled : bool
        Whether the table should have scores, and whether it should give the classes. A key has no scores, and
        a score file that comes with a key need not give the classes.

    Attributes
    ----------
    labels, scores : list of int
        The places of the columns that could be the label, and of those that could be the score.
    """

    def __init__(
        self, text: Mapping[int, Labels], fractions: Sequence[int], *, scored: bool, labelled: bool
    ) -> None:
        self.text, self.fractions = text, list(fractions)
        self.scored, self.labelled = scored, labelled
        self.places = sorted([*text, *fractions])

        class_counts = {place: _class_count(cells) for place, cells in text.items() if labelled}
        self.labels = [place for place, count in class_counts.items() if count > 1]
        if not self.labels and not self.bobs_roles():  # a file may hold a single class, such as its attacks
            self.labels = [place for place, count in class_counts.items() if count == 1]

        whole = [place for place in text if place not in self.labels and _holds_numbers(text[place])]
        self.scores = [*fractions, *reversed(whole)] if scored else []

    def bobs_roles(self) -> Roles | None:
        """The roles of Bob's columns, if the table has four or five, and only the last has fractions."""
        if not (self.scored and self.labelled and len(self.places) in _BOBS_ROLES):
            return None
        *ids, last = self.places
        if any(place in self.fractions for place in ids):
            return None
        if last not in self.fractions and not _holds_numbers(self.text[last]):
            return None
        return dict(zip(self.places, _BOBS_ROLES[len(self.places)], strict=True))

    def with_names(self, roles: Roles) -> Roles:
        """The roles, with those of the remaining text columns added.

        Two such columns are a reference and a probe, and a single one is a probe. Beside labels of attacks, a
        column that is filled only in the attacks' rows is their species.
        """
        roles = dict(roles)
        free = [place for place in self.text if place not in roles]
        labels = next((self.text[place] for place, role in roles.items() if role == "label"), None)
        kinds = set(map(kind_of, labels.names)) if labels else set()
        if labels and ATTACK in kinds:
            attacks = labels.where(lambda cell: kind_of(cell) == ATTACK)
            for place in free:
                if np.array_equal(self.text[place].where(names_attack), attacks):
                    roles[place] = "species"
                    free.remove(place)
                    break
            if kinds <= {MATED, ATTACK}:  # a detector's file, which has one row for each sample
                free = [place for place in free if self.text[place].is_unique][:1]
        if len(free) <= 2:
            roles |= dict(zip(reversed(free), ("probe", "reference"), strict=False))
        return roles


def only_reading(contents: Contents) -> Roles | None:
    """The roles of a table that has no header; None unless exactly one reading fits."""
    bobs = contents.bobs_roles()
    if bobs is None:
        return _label_and_score(contents)

    *id_places, score_place = contents.places
    ids = [contents.text[place] for place in id_places]
    mated_by_ids = same_names(ids[0], ids[-2])
    if contents.labels:  # so the ids and the labels could both give the classes
        label_place = contents.labels[0]
        they_agree = np.array_equal(mated_by_ids, contents.text[label_place].where(truth_of))
        if they_agree and contents.labels == id_places[2:]:  # which shows that numbered ids are not the score
            return bobs | {label_place: "label"}
        if they_agree or not mated_by_ids.any():
            return _label_and_score(contents)
        if contents.scores:  # otherwise the seeming labels are the only numbers, and must be the scores
            return None
    return bobs if _only_bobs_fits(ids, contents.text.get(score_place)) else None


def _label_and_score(contents: Contents) -> Roles | None:
    """The roles if only one column could be the score, and only one the label, where those are needed."""
    scores = contents.scores
    if not contents.labelled:
        scores = contents.fractions or scores  # whole numbers are then names, which must match the key's
    if len(scores) != contents.scored or len(contents.labels) != contents.labelled:
        return None
    return contents.with_names(dict.fromkeys(scores, "score") | dict.fromkeys(contents.labels, "label"))


def _class_count(column: Labels) -> int:
    """The number of classes that a column's cells name, or 0 if any cell is not a label."""
    if len(column.distinct) > _MOST_LABELS:
        return 0
    kinds = set(map(kind_of, column.names))
    return 0 if None in kinds else len(kinds)


def _holds_numbers(column: Labels) -> bool:
    """Whether most of a column's different cells are numbers."""
    cells = [str(cell) for cell in column.distinct[:100]]
    return 2 * sum(map(is_score, cells)) > len(cells)


def _only_bobs_fits(ids: list[Labels], whole_scores: Labels | None) -> bool:
    """Whether the claimed and real ids must be where Bob has them, and the score must be the last column.

    `ids` are all columns but the last. `whole_scores` is the last column, if it holds whole numbers.
    """
    claimed, real, probe = ids[0], ids[-2], ids[-1]
    mated = same_names(claimed, real)
    row_count, mated_subject_count = claimed.size, len(claimed.used(mated))

    # Numbers that seldom repeat could be the score.
    others = ids[1:-2] + ids[-1:]
    if any(2 * len(column.distinct) > max(row_count, 20) and _holds_numbers(column) for column in others):
        return False

    # If claimed ids and probes recur, and each probe always has one real id, that shows which is which.
    owners = np.zeros(len(probe.distinct), dtype=real.codes.dtype)
    owners[probe.codes] = real.codes
    one_owner_each = len(real.distinct) > 1 and np.array_equal(owners[probe.codes], real.codes)
    both_recur = not claimed.is_unique and not probe.is_unique
    if one_owner_each and both_recur and mated_subject_count and not whole_scores:
        return True

    # Otherwise no other two columns may agree on as many names as the two ids do.
    for first, second in combinations([*ids, whole_scores] if whole_scores else ids, 2):
        same = same_names(first, second)
        gives_other_classes = not same.all() and not np.array_equal(same, mated)
        if gives_other_classes and len(first.used(same)) >= max(1, mated_subject_count):
            return False
    return True
