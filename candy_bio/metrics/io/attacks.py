"""Adding to a matcher's score table its scores of attacks, and a detector's scores of its probes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.tables import excerpt
from candy_bio.metrics.io.lists import is_plain_list, read_list, table_of_lists
from candy_bio.metrics.io.reading import File, read_scores
from candy_bio.metrics.io.tables import leaving_out
from candy_bio.metrics.table import ATTACK, ROLES, ScoreTable
from candy_bio.metrics.table.labels import Labels, shared_codes
from candy_bio.metrics.table.roles import UnclearColumnsError, role_of


@contextmanager
def through_convert(path: File) -> Iterator[None]:
    """Add to a refusal how its advice is followed for a file that has no `--columns` of its own."""
    try:
        yield
    except UnclearColumnsError as error:
        raise InputError(
            f"{error}\nHere --columns is for the main score file. Give such options to "
            f"`candy-bio convert {path} -o new.csv`, with --pad for a detector's scores, and use new.csv."
        ) from None


def add_attacks(table: ScoreTable, path: File, *, other_group: ScoreTable | None = None) -> ScoreTable:
    """Add a matcher's scores of attacks to its table.

    Parameters
    ----------
    table : ScoreTable
        The matcher's mated and non-mated scores.
    path : path
        A plain list, or a score file: the rows that it marks as attacks, or all of them if it marks none.
    other_group : ScoreTable, optional
        The matcher's table of other people, such as dev's beside eval's. Attacks on subjects that only this
        group has are left out and counted.
    """
    if table.task == "pad":
        raise InputError(f"{table.name} holds PAD scores, which have their own attacks; leave out {path}")
    if is_plain_list(Path(path)):
        lists = {ATTACK: read_list(Path(path))}
        attacks = table_of_lists(lists, str(path), pad=False, distance=table.distance)
    else:
        with through_convert(path):
            attacks = read_scores(path, distance=table.distance, keep=table.columns.keys())
    if attacks.distance != table.distance:
        raise InputError(
            f"{path} holds distances and {table.name} does not; give scores of one matcher. If candy-bio "
            f"wrote {table.name}, it negated the distances, and `candy-bio convert` does that to the attacks"
        )
    if (_heading_of_numbers(table), _heading_of_numbers(attacks)) == ("distance", "score"):
        raise InputError(
            f"{table.name} holds distances, and {path} calls its numbers scores; if they are distances too, "
            "call that column distance"
        )
    if attacks.task == "pad":
        raise InputError(f"{path} holds a detector's scores, not the matcher's scores of attacks")
    marked = attacks.kinds == ATTACK
    if marked.any():
        accounts = leaving_out(attacks.accounts, len(attacks), int(marked.sum()), "not an attack")
        attacks = replace(attacks[marked], accounts=accounts)
    elif np.ptp(attacks.kinds):
        raise InputError(
            f"{path} has mated and non-mated rows and marks none as an attack; keep only the attacks"
        )
    attacks = replace(attacks, kinds=np.full(len(attacks), ATTACK, dtype=np.int8))
    if other_group is not None:
        attacks = _without_other_group(attacks, table, other_group)
    return _joined(table, _with_people_of(table, attacks))


def _without_other_group(attacks: ScoreTable, own: ScoreTable, other: ScoreTable) -> ScoreTable:
    """The attacks, without those on subjects who are in the other group and not in their own."""
    targets, own_subjects, other_subjects = (one.role("reference_subject") for one in (attacks, own, other))
    if targets is None or own_subjects is None or other_subjects is None:
        return attacks
    elsewhere = other_subjects.used().keys() - own_subjects.used().keys()
    kept = targets.where(lambda subject: subject not in elsewhere)
    if not kept.any():
        raise InputError(
            f"{attacks.name} attacks only the subjects of {other.name}, but goes with {own.name}; give "
            "--attacks once for eval, or twice with dev's first"
        )
    accounts = leaving_out(attacks.accounts, len(attacks), int(kept.sum()), "on a subject of the other group")
    return replace(attacks[kept], accounts=accounts)


def _heading_of_numbers(table: ScoreTable) -> str | None:
    """What the file's own header calls its numbers: "score", "distance", or None if it says neither."""
    headings = [phrase.partition(" as ")[0] for phrase in table.reading.split(", ")]
    return next((role for role in map(role_of, headings) if role in ("score", "distance")), None)


def _with_people_of(table: ScoreTable, attacks: ScoreTable) -> ScoreTable:
    """The attacks with the person whom each copies, if they name only a subject and the table knows whose.

    A subject that the table lacks counts as a person of its own.
    """
    people, subjects = table.columns.get("bio_ref_person"), table.role("reference_subject")
    targets = attacks.role("reference_subject")
    if people is None or subjects is None or targets is None or "bio_ref_person" in attacks.columns:
        return attacks
    rows = zip(subjects.names, subjects.example_rows().tolist(), strict=True)
    person_of = {subject: people.at(row) for subject, row in rows if row >= 0}
    copied = targets.renamed(lambda subject: person_of.get(subject, subject))
    return replace(attacks, columns={**attacks.columns, "bio_ref_person": copied})


def add_pad_scores(table: ScoreTable, detector: ScoreTable) -> ScoreTable:
    """Give each row the detector's score of its probe, found by the sample's key.

    Parameters
    ----------
    table : ScoreTable
        A matcher's scores.
    detector : ScoreTable
        A detector's scores, with one for each of those probes.
    """
    if table.task == "pad" or table.pad_scores is not None:
        raise InputError(f"{table.name} has a detector's scores already; leave out {detector.name}")
    probes, keys = table.role("probe_key"), detector.role("probe_key")
    if probes is None or keys is None:
        unnamed = detector if probes else table
        raise InputError(f"{unnamed.name} does not name its samples, so no PAD score can be paired")
    (wanted, given), names = shared_codes([probes, keys])
    counts = np.bincount(given, minlength=len(names))
    if (wrong := counts[wanted] != 1).any():
        code = wanted[wrong.argmax()]
        raise InputError(
            f"{detector.name} has {counts[code]} scores for probe {excerpt(names[code])}; it needs one"
        )
    scores = np.empty(len(names))
    scores[given] = detector.scores
    paired = np.unique(wanted).size
    accounts = leaving_out(detector.accounts, len(detector), paired, "not one of the matcher's probes")
    return replace(
        table, pad_scores=scores[wanted], pad_distance=detector.distance, accounts=table.accounts + accounts
    )


def _joined(table: ScoreTable, attacks: ScoreTable) -> ScoreTable:
    """The rows of both, in the table's columns. A column that the attacks lack is empty for them."""
    if (table.pad_scores is None) != (attacks.pad_scores is None):
        raise InputError(f"only one of {table.name} and {attacks.name} has a pad_score column; both need it")
    halves: dict[str, tuple[Labels | None, Labels | None]] = {
        name: (labels, attacks.columns.get(name)) for name, labels in table.columns.items()
    }
    if attacks.role("species"):
        halves[ROLES["species"][0]] = table.role("species"), attacks.role("species")
    columns = {}
    for name, (upper, lower) in halves.items():
        upper = upper or Labels.repeat("", len(table))
        lower = lower or Labels.repeat("", len(attacks))
        columns[name] = Labels.concatenate([upper, lower])
    scale = "distances" if table.distance else "scores"
    return replace(
        table,
        reading=f"{table.reading}; with the attacks' {scale} from {attacks.name} ({attacks.reading})",
        scores=np.r_[table.scores, attacks.scores],
        pairs=None,
        accounts=table.accounts + attacks.accounts,
        kinds=np.r_[table.kinds, attacks.kinds],
        columns=columns,
        pad_scores=None if table.pad_scores is None else np.r_[table.pad_scores, attacks.pad_scores],
    )
