"""The pieces that protocols are built from.

Seeded choices hash names, so they depend neither on the order of rows nor on a library's random numbers.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Literal

import numpy as np
import pandas as pd
import xxhash

from candy_bio.core.errors import InputError
from candy_bio.core.names import natural_order
from candy_bio.database.presentations import capture_columns
from candy_bio.database.readers.tree import LIGHT_COLUMNS
from candy_bio.protocols.model import Trials, VerificationProtocol, templates_of, without_attacks

Impostors = int | Literal["all"]
MAX_PAIRS = 50_000_000
MAX_LISTED = 10_000_000


def _draw(seed: int, *names: object) -> int:
    return xxhash.xxh3_64_intdigest("/".join(map(str, (seed, *names))).encode())


def shuffled(people: Iterable[str], seed: int, purpose: str = "person") -> list[str]:
    return sorted(people, key=lambda person: _draw(seed, purpose, person))


def halves(people: Sequence[str]) -> tuple[list[str], list[str]]:
    middle = (len(people) + 1) // 2
    return list(people[:middle]), list(people[middle:])


def dev_and_eval(people: Sequence[str]) -> dict[str, list[str]]:
    """Halves, if each can have the two people that a non-mated trial needs."""
    return (
        dict(zip(("dev", "eval"), halves(people), strict=True)) if len(people) >= 4 else {"dev": list(people)}
    )


def among(rows: pd.DataFrame, people: Iterable[str]) -> pd.DataFrame:
    return rows[rows["person"].isin(list(people))].reset_index(drop=True)


def in_order(rows: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Sorted by those of `columns` that exist, with the numbers within text in numerical order."""

    def key(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column):
            return column
        ranked = sorted(column.unique(), key=natural_order)
        return column.map(dict(zip(ranked, count())))

    return rows.sort_values(
        [name for name in columns if name in rows], key=key, kind="stable", ignore_index=True
    )


def joined(rows: pd.DataFrame, columns: Iterable[str]) -> pd.Series:
    """The values of those of `columns` that exist, as one name for each row."""
    texts = zip(*(rows[name].tolist() for name in columns if name in rows), strict=True)
    return pd.Series(
        ["_".join(str(part) for part in parts if part != "") for parts in texts], rows.index, str
    )


def as_templates(rows: pd.DataFrame, subject: Sequence[str], sample: Sequence[str]) -> pd.DataFrame:
    """Make each row a template. Columns `subject` say whose it is, and `sample` which of theirs."""
    columns = [name for name in (*subject, *sample) if name in rows]
    rows = in_order(rows, columns).drop(columns=[*LIGHT_COLUMNS, "frame"], errors="ignore")
    require_distinct(rows, columns)
    return rows.assign(subject_id=joined(rows, subject), template_id=joined(rows, columns))


def require_distinct(rows: pd.DataFrame, columns: list[str], advice: str = "") -> None:
    twice = rows[rows.duplicated(columns, keep=False)]
    if twice.size:
        first, second = in_order(twice, columns)["key"].iloc[:2]
        advice = advice or "remove one, or give them a field that tells them apart"
        raise InputError(f"{first} and {second} have the same {', '.join(columns)}; {advice}")


def pairs_where(references: pd.DataFrame, probes: pd.DataFrame, keep: "np.ndarray") -> pd.DataFrame:
    """The trials that a boolean (probes, references) matrix marks."""
    probe, reference = np.nonzero(keep)
    return pd.DataFrame(
        {"reference": references["template_id"].array[reference], "probe": probes["template_id"].array[probe]}
    )


def without_people(group: Trials, people: Iterable[str]) -> Trials:
    """The trials in which none of these people takes part. Their samples stay in the lists."""
    gone, sides = set(people), {"reference": group.references, "probe": group.probes}
    if group.pairs is None:
        partition = group.partition or [{*group.references["person"], *group.probes["person"]}]
        return replace(group, partition=[set(own) - gone for own in partition])
    lost = [group.pairs[name].isin(among(rows, gone)["template_id"]) for name, rows in sides.items()]
    return replace(group, pairs=group.pairs[~(lost[0] | lost[1])])


def with_training_people(protocol: VerificationProtocol, people: Collection[str]) -> VerificationProtocol:
    """The protocol with every bona fide image of these people of dev added to its training group.

    The caller takes them out of dev's trials: a threshold that was set on them would be too lenient.
    """
    dev = protocol.groups["dev"]
    images = pd.concat([dev.references, dev.probes])
    if protocol.spare is not None:
        # Someone who edits the lists may have moved a spare image into them, even under another person.
        is_listed = protocol.spare["key"].isin(pd.concat(protocol.catalogues)["key"])
        images = pd.concat([images, protocol.spare[~is_listed]])
    added = without_attacks(among(images, people)).drop_duplicates(["key", "subject_id"])
    train = pd.concat([protocol.train, added], ignore_index=True)
    return replace(protocol, train=train)


def same(references: pd.DataFrame, probes: pd.DataFrame, column: str) -> "np.ndarray":
    """(probes, references): whether the two agree in a column."""
    if (count := len(references) * len(probes)) > MAX_PAIRS:
        raise InputError(
            f"attacks, and folds of listed trials, are planned among at most {MAX_PAIRS:,} pairs of a probe "
            f"and a reference, and these are {count:,}; use fewer people, or --impostors all without attacks"
        )
    codes, _ = pd.factorize(pd.concat([probes[column], references[column]]))
    return codes[: len(probes), None] == codes[len(probes) :]


def seeded_pairs(
    references: pd.DataFrame, probes: pd.DataFrame, impostors: Impostors, seed: int
) -> pd.DataFrame | None:
    """Each probe against its own subject's references and `impostors` others, or all that there are."""
    if impostors == "all":
        return None
    templates = references.drop_duplicates("template_id")
    names = templates["template_id"].tolist()
    if (listed := len(probes) * min(impostors + 1, len(names))) > MAX_LISTED:
        raise InputError(
            f"--impostors {impostors} would list {listed:,} trials, and a list holds at most {MAX_LISTED:,}; "
            "give fewer, or --impostors all, which needs no list"
        )
    own = templates.groupby("subject_id")["template_id"].agg(list).to_dict()
    pairs = []
    for probe, subject in zip(probes["template_id"].tolist(), probes["subject_id"].tolist(), strict=True):
        chosen = dict.fromkeys(own.get(subject, []))
        wanted = min(len(chosen) + impostors, len(names))
        draws = (names[_draw(seed, probe, attempt) % len(names)] for attempt in count())
        while len(chosen) < wanted:
            chosen.update(dict.fromkeys(islice(draws, wanted - len(chosen))))
        pairs += [(reference, probe) for reference in chosen]
    return pd.DataFrame(pairs, columns=["reference", "probe"], dtype=str)


def drawn(
    references: pd.DataFrame, probes: pd.DataFrame, allowed: "np.ndarray", counts: pd.Series, seed: int
) -> "np.ndarray":
    """(probes, references): for each probe, as many of its `allowed` trials as `counts` says, or all.

    The draw follows people's names, so that protocols for each hand compare the same people.
    """

    def lots(rows: pd.DataFrame, side: str) -> "np.ndarray":
        turns = zip(rows["person"], rows.groupby("person").cumcount(), strict=True)
        return np.array([_draw(seed, side, person, turn) for person, turn in turns], np.uint64)

    order = np.multiply.outer(lots(probes, "probe") | np.uint64(1), lots(references, "reference"))
    places = np.where(allowed, order, np.iinfo(np.uint64).max).argsort(axis=1).argsort(axis=1)
    return allowed & (places < counts.to_numpy()[:, None])


def attack_pairs(references: pd.DataFrame, probes: pd.DataFrame) -> pd.DataFrame:
    """Bona fide probes against every reference, and attacks against those of their target alone."""
    references = references.drop_duplicates("template_id")
    bona_fide = (probes["species"] == "").to_numpy()[:, None]
    return pairs_where(references, probes, bona_fide | same(references, probes, "subject_id"))


def with_detector_inputs(probes: pd.DataFrame, sets: pd.DataFrame) -> pd.DataFrame:
    """Each probe with the first of the photometric `sets` of its presentation, for an attack detector."""
    columns = capture_columns(probes)
    firsts = sets.drop_duplicates(columns)[[*columns, "source", "key"]]
    return probes.merge(firsts.rename(columns={"source": "pad_source", "key": "pad_key"}), on=columns)


def trial_counts(trials: Trials) -> tuple[int, int, int]:
    """The numbers of mated, non-mated and attack trials."""
    references, probes, plan = templates_of(trials.references), templates_of(trials.probes), trials.plan
    codes = pd.factorize(pd.concat([references["subject_id"], probes["subject_id"]]))[0].astype(np.int32)
    enrolled, probing = np.split(codes, [len(references)])
    attack = (probes["species"] != "").to_numpy() if "species" in probes else np.zeros(len(probes), bool)
    probing[attack] = -1
    mated = plan.count_equal(probing, enrolled)
    attacks = int(np.diff(plan.bounds)[attack[plan.probes]].sum())
    return mated, len(plan) - mated - attacks, attacks


def impostor_count(impostors: int | str) -> Impostors:
    text = str(impostors).strip().lower()
    if text == "all":
        return "all"
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f'--impostors is {impostors}, but must be a number from 1, or "all"')
    return int(text)
