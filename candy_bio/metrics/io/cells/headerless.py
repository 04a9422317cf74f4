"""The roles of columns that have no names. They are given only where a single reading fits every row."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from candy_bio.core.labels import ATTACK, MATED, is_class_word, kind_of, names_attack, truth_of
from candy_bio.metrics.io.cells.numbers import is_score
from candy_bio.metrics.labels import Labels, same_names

_BOBS = {
    4: ["reference_subject", "probe_subject", "probe_sample", "score"],
    5: ["reference_subject", "reference_sample", "probe_subject", "probe_sample", "score"],
}
_MOST_LABELS = 16


def readings(
    text: Mapping[int, Labels], fractions: Sequence[int], *, scored: bool = True, keyed: bool = False
) -> tuple[list[str], bool]:
    """The likeliest roles, as `--columns` takes them, and whether they are the only ones that fit.

    `fractions` are the places of the columns of numbers that are not whole, and `text` has all others. A key
    is not `scored`, and a score file that has one is `keyed`.
    """
    width = len(text) + len(fractions)
    text = {
        place: labels for place, labels in text.items() if len(labels.distinct) > 1 or labels.names != [""]
    }
    places = sorted([*text, *fractions])
    labelled = (
        [] if keyed else [place for place in text if _holds_labels(text[place], alone=len(places) == 2)]
    )
    if worded := [place for place in labelled if any(map(is_class_word, text[place].names))]:
        labelled = worded
    if scored and not fractions and len(places) in _BOBS and labelled == places[-1:] and not worded:
        mated = same_names(text[places[0]], text[places[-3]])
        said = text[places[-1]].where(truth_of)
        if (
            not any(_holds_numbers(text[place]) for place in places[:-1])
            and mated.any()
            and (mated != said).any()
        ):
            labelled = []  # decisions in place of scores
    whole = [place for place in text if place not in labelled and _holds_numbers(text[place])]
    scores = [*fractions, *whole[::-1]] if scored else []
    names = [place for place in places if place not in scores[:1] and place not in labelled[:1]]
    roles = dict.fromkeys(scores[:1], "score") | dict.fromkeys(labelled[:1], "label")
    roles |= _name_roles(text, [place for place in names if place in text], labelled)
    fits = (len(labelled) == 1 or keyed) and (
        not scored or len(scores) == 1 or (keyed and len(fractions) == 1)
    )

    if scored and not keyed and len(places) in _BOBS and scores[:1] == places[-1:] and len(fractions) < 2:
        bobs = dict(zip(places, _BOBS[len(places)], strict=True))
        claimed, real = text[places[0]], text[places[-3]]
        mated = same_names(claimed, real)
        attacked = any(name.lower().startswith("attack") for name in real.names)
        if not labelled or (attacked and real is text[labelled[0]]):
            roles, fits = bobs, _only_bobs_fits([text[place] for place in places[:-1]], text.get(places[-1]))
        elif not np.array_equal(mated, text[labelled[0]].where(lambda cell: kind_of(cell) == MATED)):
            fits = fits and (bool(worded) or not mated.any())
        elif not fits and labelled == places[2:-1]:  # numbered subjects, which the labels bear out
            roles |= {place: role for place, role in bobs.items() if place not in labelled}
            fits = True
    return [roles.get(place, "-") for place in range(width)], fits


def _holds_labels(labels: Labels, alone: bool) -> bool:
    """A column that is all 1 is more likely a sample's number, unless the score is all else that there is."""
    if len(labels.distinct) > _MOST_LABELS or None in (kinds := set(map(kind_of, labels.names))):
        return False
    return len(kinds) > 1 or alone or any(map(is_class_word, labels.names))


def _holds_numbers(labels: Labels) -> bool:
    names = [str(name) for name in labels.distinct[:100]]
    return 2 * sum(map(is_score, names)) > len(names)


def _name_roles(text: Mapping[int, Labels], places: list[int], labelled: list[int]) -> dict[int, str]:
    """A species is named in just the rows of attacks. Of other names, two are a pair and one is a probe."""
    roles: dict[int, str] = {}
    if labelled and ATTACK in (kinds := set(map(kind_of, text[labelled[0]].names))):
        attacks = text[labelled[0]].where(lambda cell: kind_of(cell) == ATTACK)
        for place in places:
            if "species" not in roles.values() and np.array_equal(text[place].where(names_attack), attacks):
                roles[place] = "species"
        if kinds <= {MATED, ATTACK}:  # a detector's, with one sample in each row
            unique = [place for place in places if len(text[place].distinct) == attacks.size]
            return dict.fromkeys([place for place in unique if place not in roles][:1], "probe") | roles
    rest = [place for place in places if place not in roles]
    return roles | (dict(zip(rest[::-1], ("probe", "reference"), strict=False)) if len(rest) < 3 else {})


def _only_bobs_fits(ids: list[Labels], whole_scores: Labels | None) -> bool:
    """Whether the claimed and real ids are where Bob has them, and no other column could be the score."""
    claimed, real, probe = ids[0], ids[-2], ids[-1]
    mated, rows = same_names(claimed, real), claimed.codes.size
    varied = [labels for labels in ids if 2 * len(labels.distinct) > max(rows, 20) and _holds_numbers(labels)]
    if 2 * len(claimed.used(mated)) > len(claimed.distinct) or any(
        name.startswith("attack") for name in real.names
    ):
        varied = [labels for labels in varied if labels is probe]  # the others are shown to be ids
    if any(labels is not probe or not _counts_rows(probe) for labels in varied):
        return False
    if whole_scores and rows > 10 and _counts_rows(whole_scores):
        return False
    owners = np.zeros(len(probe.distinct), dtype=real.codes.dtype)
    owners[probe.codes] = real.codes
    one_owner_each = len(real.distinct) > 1 and np.array_equal(owners[probe.codes], real.codes)
    if one_owner_each and mated.any() and len(probe.distinct) < rows and not whole_scores:
        return True
    rivals = [
        len(first.used(same))
        for first, second in combinations([*ids, *filter(None, [whole_scores])], 2)
        if not (same := same_names(first, second)).all() and not np.array_equal(same, mated)
    ]
    return max(rivals, default=0) < max(1, len(claimed.used(mated)))


def _counts_rows(labels: Labels) -> bool:
    names = [labels.at(row) for row in range(min(10, labels.codes.size))]
    return all(map(str.isdecimal, names)) and bool((np.diff(list(map(int, names))) == 1).all())
