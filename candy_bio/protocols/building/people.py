"""Which people train, set the threshold, are judged, and stay unenrolled."""

import math
from collections.abc import Sequence

from candy_bio.core.errors import InputError
from candy_bio.protocols.trials import shuffled

GROUPS = ("train", "dev", "eval")


def checked_split(split: Sequence[float]) -> Sequence[float]:
    if len(split) != len(GROUPS) or not all(0 <= share < math.inf for share in split) or not sum(split):
        raise InputError(
            f"--split is {', '.join(map(str, split))}, but must be three shares: train, dev and eval"
        )
    return split


def share_out(strata: list[list[str]], split: Sequence[float]) -> dict[str, list[str]]:
    """Deal out each list of people, each person to the group that is furthest short of its share."""
    shares = {
        group: share / sum(split) for group, share in zip(GROUPS, checked_split(split), strict=True) if share
    }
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


def unenrolled_people(people: Sequence[str], share: float, seed: int) -> list[str]:
    """About that share of a group's people: at least one, if any is asked for, and never all."""
    if not 0 <= share < 1:
        raise InputError(f"--unenrolled is {share:g}, but must be a share under 1, such as 0.2 or 20%")
    if share and len(people) < 2:
        raise InputError("--unenrolled needs two people in each of dev and eval; change --split")
    count = min(max(round(share * len(people)), 1), len(people) - 1) if share else 0
    return shuffled(people, seed, "unenrolled")[:count]
