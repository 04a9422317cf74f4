"""Roles for columns whose names do not give them, judged by what the columns hold.

Roles are the words that `--columns` takes. `only_reading` gives them where nothing else fits, and the file is
then read. Otherwise the user is asked.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from candy_bio.core.labels import ATTACK, MATED, is_class_word, kind_of, names_attack, truth_of
from candy_bio.metrics.io.numbers import is_score, number_in
from candy_bio.metrics.table.labels import Labels, same_names

Roles = dict[int, str]
"""By the column's place in a row."""
_BOBS = {
    4: ["reference_subject", "probe_subject", "probe_sample", "score"],
    5: ["reference_subject", "reference_sample", "probe_subject", "probe_sample", "score"],
}
_MOST_LABELS = 16
_COUNTED_ROWS = 10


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
        self.labels = [place for place in text if labelled and _holds_labels(text[place], alone)]
        """The columns that could be the label."""
        whole = [place for place in text if place not in self.labels and _could_be_scores(text[place])]
        self.scores = [*fractions, *reversed(whole)] if scored else []
        """The columns that could be the score, the likeliest first."""

    def bobs_roles(self) -> Roles | None:
        """The roles of Bob's 4 or 5 columns, if the table has that many and only the last has fractions."""
        if not (self.scored and self.labelled and len(self.places) in _BOBS):
            return None
        *ids, last = self.places
        if any(place in self.fractions for place in ids):
            return None
        if last not in self.fractions and not _could_be_scores(self.text[last]):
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
    """The roles of a table with no header, if it has just one label and one score, or else is Bob's."""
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
    mated = same_names(ids[0], ids[-2])
    real_id_says_attack = labels == [id_places[-2]] and "attack" in ids[-2].names
    if labels and not real_id_says_attack:
        said = contents.text[labels[0]]
        if np.array_equal(mated, said.where(truth_of)):  # so numbered ids are ids, and not the score
            return plain or (bobs | {labels[0]: "label"} if labels == id_places[2:] else None)
        if any(map(is_class_word, said.names)) or not mated.any():
            return plain
        if scores:
            return None
    return bobs if _only_bobs_fits(ids, contents.text.get(last)) else None


def _holds_labels(labels: Labels, alone: bool) -> bool:
    """A column that is all 1 is more likely a sample's number, unless the score is all else that there is."""
    if len(labels.distinct) > _MOST_LABELS:
        return False
    kinds = set(map(kind_of, labels.names))
    return None not in kinds and (len(kinds) > 1 or alone or any(map(is_class_word, labels.names)))


def _could_be_scores(labels: Labels) -> bool:
    """Whether a column mostly holds numbers, and does not just number the rows."""
    names = [str(name) for name in labels.distinct[:100]]
    return 2 * sum(map(is_score, names)) > len(names) and not _numbers_the_rows(labels)


def _numbers_the_rows(labels: Labels) -> bool:
    """Whether no cell of a column repeats, and its first ten count upwards."""
    if not _COUNTED_ROWS <= labels.size == len(labels.distinct):
        return False
    numbers = np.array([number_in(labels.at(row)) for row in range(_COUNTED_ROWS)], dtype=float)
    return bool((np.diff(numbers) == 1).all())


def _only_bobs_fits(ids: list[Labels], whole_scores: Labels | None) -> bool:
    """Whether the claimed and real ids are where Bob has them, and no other column could be the score."""
    claimed, real, probe = ids[0], ids[-2], ids[-1]
    mated = same_names(claimed, real)
    rows, mated_subjects = claimed.size, len(claimed.used(mated))

    # Numbers that seldom repeat could be the score.
    for samples in ids[1:-2] + ids[-1:]:
        if 2 * len(samples.distinct) > max(rows, 20) and _could_be_scores(samples):
            return False

    # Where claimed ids and probes recur, a probe that always has one real id shows which column is which.
    owners = np.zeros(len(probe.distinct), dtype=real.codes.dtype)
    owners[probe.codes] = real.codes
    one_owner_each = len(real.distinct) > 1 and np.array_equal(owners[probe.codes], real.codes)
    both_recur = max(len(claimed.distinct), len(probe.distinct)) < rows
    if one_owner_each and mated_subjects and both_recur and not whole_scores:
        return True

    # Otherwise no other two columns may agree on as many names as the two ids do.
    for first, second in combinations([*ids, whole_scores] if whole_scores else ids, 2):
        same = same_names(first, second)
        is_rival = not same.all() and not np.array_equal(same, mated)
        if is_rival and len(first.used(same)) >= max(1, mated_subjects):
            return False
    return True
