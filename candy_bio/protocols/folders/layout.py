"""The names of the lists in a protocol folder, and what to say about a list that has another name."""

import difflib
from pathlib import Path

from candy_bio.core.errors import InputError
from candy_bio.core.labels import GROUPS, group_named

REFERENCES, PROBES, PAIRS = "for_enrolling.csv", "for_probing.csv", "for_matching.csv"
PAIR_COLUMNS = {"enroll_template_id": "reference", "probe_template_id": "probe"}
TRAIN = "train/for_background_model.csv"
SPARE = "spare.csv"
"""Images of dev and eval people that are in no trial, and train if their people do.

For attack detection, the attacks whose species is kept out of their person's group.
"""
UNUSED = "unused.csv"
"""Why each of the data's other files is not used."""
PAD_FOLDER = "pad"
"""Within a vulnerability protocol, the protocol of its detector."""

_TRIAL_LISTS = (REFERENCES, PROBES, PAIRS)
_OTHER_WORDS = {
    "for_models": "for_enrolling",
    "for_probes": "for_probing",
    "for_scores": "for_matching",
}
"""The names that older releases of Bob gave the lists."""
_TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".lst", ".xlsx", ".xls", ".ods", ".gz")


def is_pad_folder(folder: Path) -> bool:
    """Say whether a folder holds the lists of an attack detection protocol."""
    return any((folder / f"{group}.csv").exists() for group in GROUPS)


def is_protocol_folder(folder: Path) -> bool:
    """Say whether a folder holds the lists of either kind of protocol."""
    return is_pad_folder(folder) or any(any((folder / group).glob("for_*")) for group in ("dev", "eval"))


def unread_lists(folder: Path) -> tuple[str, ...]:
    """Return a note on each list that is not used. Refuse one that seems to be a missing list, misnamed."""
    is_pad = is_pad_folder(folder)
    notes = []
    for path in sorted(folder.glob("*" if is_pad else "*/*")):
        if path.name.startswith((".", "~")) or path.suffix.lower() not in _TABLE_ENDINGS:
            continue
        name, word = path.relative_to(folder).as_posix(), _usual_word(path.name)
        intended = _intended_pad_list(path) if is_pad else _intended_list(path)
        if intended and not (folder / intended).exists():
            remedy = "rename it to" if path.suffix.lower() == ".csv" else "save it as CSV, under the name"
            raise InputError(f"{path} is not read under that name; {remedy} {intended}")
        if intended and path.samefile(folder / intended):
            continue  # it is read
        if word in ("for_znorm", "for_tnorm"):
            notes.append(f"{name} is not used: the scores are raw, with no Z- or T-norm.")
        elif intended or word.startswith("for_"):
            notes.append(f"{name} is not used.")
    return tuple(notes)


def _usual_word(name: str) -> str:
    """Return what a file or a folder should be called, without its ending: "eval" for Test.csv, say."""
    word = name.lower().partition(".")[0].strip()
    return group_named(word) or _OTHER_WORDS.get(word, word)


def _intended_pad_list(path: Path) -> str | None:
    """Return the attack detection list that this file seems meant to be, if any."""
    return f"{_usual_word(path.name)}.csv" if _usual_word(path.name) in GROUPS else None


def _intended_list(path: Path) -> str | None:
    """Return the verification list that this file seems meant to be, if any."""
    group, word = _usual_word(path.parent.name), _usual_word(path.name)
    if word in ("train_world", "for_background_model"):
        return TRAIN
    near = difflib.get_close_matches(f"{word}.csv", _TRIAL_LISTS, n=1, cutoff=0.85)
    return f"{group}/{near[0]}" if near and group in ("dev", "eval") else None
