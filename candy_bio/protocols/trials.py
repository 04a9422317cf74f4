"""What every kind of protocol is built with: ordering people, naming templates, choosing pairs.

A *pair table* has a row for each trial, with template ids in the columns `reference` and `probe`. A *pair
matrix* is boolean, with a row for each probe and a column for each reference.

Random choices are made by hashing names with the seed. They therefore depend neither on the order of the rows
nor on a library's random numbers, and a protocol stays the same from one release to the next.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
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
"""The number of non-mated trials for each probe."""
MAX_PAIRS = 50_000_000
"""The most cells in a pair matrix."""
MAX_LISTED = 10_000_000
"""The most rows in a pair table that candy-bio makes."""


def _random_number(seed: int, *names: object) -> int:
    """Return a 64-bit random number that only the seed and these names decide."""
    return xxhash.xxh3_64_intdigest("/".join(map(str, (seed, *names))).encode())


def shuffled(people: Iterable[str], seed: int, purpose: str = "person") -> list[str]:
    """Return the names in a seeded order. Each `purpose` gives an order that is independent of the others."""
    return sorted(people, key=lambda person: _random_number(seed, purpose, person))


def halves(people: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the first and the second half of the people. If their number is odd, the first is larger."""
    middle = (len(people) + 1) // 2
    return list(people[:middle]), list(people[middle:])


def dev_and_eval(people: Sequence[str]) -> dict[str, list[str]]:
    """Return the first half of the people as dev, and the second as eval.

    A group needs two people for a non-mated trial, so fewer than four people are all in dev.
    """
    if len(people) < 4:
        return {"dev": list(people)}
    first, second = halves(people)
    return {"dev": first, "eval": second}


def among(rows: pd.DataFrame, people: Iterable[str]) -> pd.DataFrame:
    """Return the rows of these people, numbered again from 0."""
    return rows[rows["person"].isin(list(people))].reset_index(drop=True)


def in_order(rows: pd.DataFrame, columns: Iterable[str]) -> pd.DataFrame:
    """Return the rows sorted by those of `columns` that exist. Within text, B2 comes before B10."""

    def sort_key(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column):
            return column
        ranked = sorted(column.unique(), key=natural_order)
        return column.map({value: rank for rank, value in enumerate(ranked)})

    present = [name for name in columns if name in rows]
    return rows.sort_values(present, key=sort_key, kind="stable", ignore_index=True)


def joined(rows: pd.DataFrame, columns: Iterable[str]) -> pd.Series:
    """Return a name for each row, such as "001_left", from its values in those of `columns` that exist."""
    values_by_row = zip(*(rows[name].tolist() for name in columns if name in rows), strict=True)
    names = ["_".join(str(value) for value in values if value != "") for values in values_by_row]
    return pd.Series(names, index=rows.index, dtype=str)


def as_templates(rows: pd.DataFrame, subject: Sequence[str], sample: Sequence[str]) -> pd.DataFrame:
    """Return the rows in order, each as a template of its own, with a `subject_id` and a `template_id`.

    The columns in `subject` say whose sample a row is. Those in `sample` tell that subject's samples apart.
    """
    columns = [name for name in (*subject, *sample) if name in rows]
    rows = in_order(rows, columns).drop(columns=[*LIGHT_COLUMNS, "frame"], errors="ignore")
    require_distinct(rows, columns)
    return rows.assign(subject_id=joined(rows, subject), template_id=joined(rows, columns))


def require_distinct(rows: pd.DataFrame, columns: list[str], advice: str = "") -> None:
    """Refuse two rows that have the same values in all of these columns."""
    repeated = rows[rows.duplicated(columns, keep=False)]
    if not repeated.empty:
        first, second = in_order(repeated, columns)["key"].iloc[:2]
        advice = advice or "remove one, or give them a field that tells them apart"
        raise InputError(f"{first} and {second} have the same {', '.join(columns)}; {advice}")


def pairs_where(references: pd.DataFrame, probes: pd.DataFrame, keep: "np.ndarray") -> pd.DataFrame:
    """Return the pair table of the trials that are true in the pair matrix `keep`."""
    probe, reference = np.nonzero(keep)
    return pd.DataFrame(
        {"reference": references["template_id"].array[reference], "probe": probes["template_id"].array[probe]}
    )


def without_people(group: Trials, people: Iterable[str]) -> Trials:
    """Return the trials in which none of these people takes part. Their samples stay in the lists."""
    removed = set(people)
    if group.pairs is None:
        partition = group.partition or [{*group.references["person"], *group.probes["person"]}]
        return replace(group, partition=[set(members) - removed for members in partition])
    has_their_reference = group.pairs["reference"].isin(among(group.references, removed)["template_id"])
    has_their_probe = group.pairs["probe"].isin(among(group.probes, removed)["template_id"])
    return replace(group, pairs=group.pairs[~(has_their_reference | has_their_probe)])


def with_training_people(protocol: VerificationProtocol, people: Collection[str]) -> VerificationProtocol:
    """Return the protocol with every bona fide image of these people of dev added to its training group.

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


def pairs_with_same(references: pd.DataFrame, probes: pd.DataFrame, column: str) -> "np.ndarray":
    """Return the pair matrix that is true where the probe and the reference have one value in `column`."""
    pair_count = len(references) * len(probes)
    if pair_count > MAX_PAIRS:
        raise InputError(
            f"this group has {pair_count:,} pairs of a probe and a reference, and the limit is {MAX_PAIRS:,} "
            "for a vulnerability study, or for --folds on listed trials; use fewer people, or a protocol "
            "with --impostors all and no attacks"
        )
    codes, _ = pd.factorize(pd.concat([probes[column], references[column]]))
    probe_codes, reference_codes = np.split(codes, [len(probes)])
    return probe_codes[:, None] == reference_codes


def seeded_pairs(
    references: pd.DataFrame, probes: pd.DataFrame, impostors: Impostors, seed: int
) -> pd.DataFrame | None:
    """Return the pair table of each probe against its own subject's references and `impostors` random others.

    With "all" the result is None, which means all against all.
    """
    if impostors == "all":
        return None
    templates = templates_of(references)
    reference_ids = templates["template_id"].tolist()
    trial_count = len(probes) * min(impostors + 1, len(reference_ids))
    if trial_count > MAX_LISTED:
        raise InputError(
            f"--impostors {impostors} would list {trial_count:,} trials, and a list holds at most "
            f"{MAX_LISTED:,}; give fewer, or --impostors all, which needs no list"
        )
    references_of = templates.groupby("subject_id")["template_id"].agg(list).to_dict()
    pairs = []
    for probe, subject in zip(probes["template_id"].tolist(), probes["subject_id"].tolist(), strict=True):
        chosen = dict.fromkeys(references_of.get(subject, []))  # a set that keeps its order
        wanted = min(len(chosen) + impostors, len(reference_ids))
        attempt = 0
        while len(chosen) < wanted:
            position = _random_number(seed, probe, attempt) % len(reference_ids)
            chosen[reference_ids[position]] = None
            attempt += 1
        pairs += [(reference, probe) for reference in chosen]
    return pd.DataFrame(pairs, columns=["reference", "probe"], dtype=str)


def sampled_pairs(
    references: pd.DataFrame, probes: pd.DataFrame, allowed: "np.ndarray", counts: pd.Series, seed: int
) -> "np.ndarray":
    """Return a pair matrix with, for each probe, a random `counts` of the trials that are `allowed`.

    A probe with fewer allowed trials gets them all. The choice follows people's names and not template ids,
    so that the protocols for the left and the right hand compare the same people.
    """

    def random_numbers(rows: pd.DataFrame, side: str) -> "np.ndarray":
        samples = zip(rows["person"], rows.groupby("person").cumcount(), strict=True)
        return np.array([_random_number(seed, side, person, nth) for person, nth in samples], np.uint64)

    # Multiplying by an odd number, with overflow, puts the references in another order for each probe.
    odd_factors = random_numbers(probes, "probe") | np.uint64(1)
    priorities = np.multiply.outer(odd_factors, random_numbers(references, "reference"))
    priorities = np.where(allowed, priorities, np.iinfo(np.uint64).max)
    ranks = priorities.argsort(axis=1).argsort(axis=1)
    return allowed & (ranks < counts.to_numpy()[:, None])


def attack_pairs(references: pd.DataFrame, probes: pd.DataFrame) -> pd.DataFrame:
    """Return the pair table of bona fide probes against every reference, and attacks against their target."""
    references = references.drop_duplicates("template_id")
    bona_fide = (probes["species"] == "").to_numpy()[:, None]
    return pairs_where(references, probes, bona_fide | pairs_with_same(references, probes, "subject_id"))


def with_detector_inputs(probes: pd.DataFrame, sets: pd.DataFrame) -> pd.DataFrame:
    """Return the probes with `pad_source` and `pad_key`: the first photometric set of each one's capture."""
    columns = capture_columns(probes)
    firsts = sets.drop_duplicates(columns)[[*columns, "source", "key"]]
    return probes.merge(firsts.rename(columns={"source": "pad_source", "key": "pad_key"}), on=columns)


def trial_counts(trials: Trials) -> tuple[int, int, int]:
    """Return the numbers of mated, non-mated and attack trials, without listing them."""
    references, probes, plan = templates_of(trials.references), templates_of(trials.probes), trials.plan
    subjects, _ = pd.factorize(pd.concat([references["subject_id"], probes["subject_id"]]))
    reference_subjects, probe_subjects = np.split(subjects.astype(np.int32), [len(references)])
    is_attack = (probes["species"] != "").to_numpy() if "species" in probes else np.zeros(len(probes), bool)
    probe_subjects[is_attack] = -1  # an attack is never mated
    mated = plan.count_equal(probe_subjects, reference_subjects)
    span_sizes = np.diff(plan.bounds)
    attacks = int(span_sizes[is_attack[plan.probes]].sum())
    return mated, len(plan) - mated - attacks, attacks


def impostor_count(impostors: int | str) -> Impostors:
    """Return the value of --impostors as a number or "all", or refuse it."""
    text = str(impostors).strip().lower()
    if text == "all":
        return "all"
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f'--impostors is {impostors}, but must be a number from 1, or "all"')
    return int(text)
