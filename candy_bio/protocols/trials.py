"""The pieces that protocols are built from.

Seeded choices hash names, so they depend neither on the order of rows nor on a library's random numbers.
"""

from collections.abc import Iterable, Sequence
from itertools import count, islice
from typing import Literal

import numpy as np
import pandas as pd
import xxhash

from candy_bio.core.errors import InputError
from candy_bio.core.names import natural_order
from candy_bio.database.presentations import capture_columns
from candy_bio.database.readers.tree import LIGHT_COLUMNS
from candy_bio.protocols.model import Trials

Impostors = int | Literal["all"]
MAX_PAIRS = 50_000_000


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


def pairs_without(trials: Trials, unwanted: pd.DataFrame) -> pd.DataFrame:
    """A group's trials, less those in the columns `reference` and `probe` of `unwanted`."""
    columns = ["reference", "probe"]
    if trials.pairs is not None:
        listed, dropped = (pd.MultiIndex.from_frame(t[columns].astype(str)) for t in (trials.pairs, unwanted))
        return trials.pairs[~listed.isin(dropped)].reset_index(drop=True)
    references, probes = (rows.drop_duplicates("template_id") for rows in (trials.references, trials.probes))
    _require_listable(references, probes)
    keep = np.ones((len(probes), len(references)), bool)
    keep[
        pd.Index(probes["template_id"]).get_indexer(unwanted["probe"]),
        pd.Index(references["template_id"]).get_indexer(unwanted["reference"]),
    ] = False
    return pairs_where(references, probes, keep)


def _require_listable(references: pd.DataFrame, probes: pd.DataFrame) -> None:
    if len(references) * len(probes) > MAX_PAIRS:
        raise InputError(f"a list of trials may hold {MAX_PAIRS:,} pairs, and this one would need more")


def same(references: pd.DataFrame, probes: pd.DataFrame, column: str) -> "np.ndarray":
    """(probes, references): whether the two agree in a column."""
    _require_listable(references, probes)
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
    references, probes = (
        rows.drop_duplicates("template_id").set_index("template_id")
        for rows in (trials.references, trials.probes)
    )
    enrolled = references["subject_id"]
    probing = probes["subject_id"][probes["species"] == ""] if "species" in probes else probes["subject_id"]
    if trials.pairs is None:
        every, bona_fide = len(enrolled) * len(probes), len(enrolled) * len(probing)
        mated = enrolled.value_counts().mul(probing.value_counts()).sum()
    else:
        pairs = trials.pairs[trials.pairs["probe"].isin(probing.index)]
        every, bona_fide = len(trials.pairs), len(pairs)
        mated = (pairs["reference"].map(enrolled) == pairs["probe"].map(probing)).sum()
    return int(mated), bona_fide - int(mated), every - bona_fide


def impostor_count(impostors: int | str) -> Impostors:
    text = str(impostors).strip().lower()
    if text == "all":
        return "all"
    if not text.isdecimal() or int(text) < 1:
        raise InputError(f'--impostors is {impostors}, but must be a number from 1, or "all"')
    return int(text)
