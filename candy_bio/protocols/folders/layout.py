"""The names of the lists in a protocol folder, and what to say of a list that has another."""

import difflib
from pathlib import Path

from candy_bio.core.errors import InputError
from candy_bio.core.labels import GROUPS, group_named

REFERENCES, PROBES, PAIRS = "for_enrolling.csv", "for_probing.csv", "for_matching.csv"
PAIR_COLUMNS = {"enroll_template_id": "reference", "probe_template_id": "probe"}
TRAIN = "train/for_background_model.csv"
SPARE = "spare.csv"
"""Images of dev and eval people that are in no trial, and train if their people do."""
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
_TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".lst", ".xlsx", ".xls", ".ods", ".gz")


def is_pad_folder(folder: Path) -> bool:
    return any((folder / f"{group}.csv").exists() for group in GROUPS)


def is_protocol_folder(folder: Path) -> bool:
    return is_pad_folder(folder) or any(any((folder / group).glob("for_*")) for group in ("dev", "eval"))


def unread_lists(folder: Path) -> tuple[str, ...]:
    """A note on each list that is not used. One that seems to be a missing list, misnamed, is an error."""
    pad = is_pad_folder(folder)
    notes = []
    for path in sorted(folder.glob("*" if pad else "*/*")):
        if path.name.startswith((".", "~")) or path.suffix.lower() not in _TABLE_ENDINGS:
            continue
        name = path.relative_to(folder).as_posix()
        wanted = _meant_pad_list(path) if pad else _meant_list(path)
        if wanted and not (folder / wanted).exists():
            remedy = "rename it to" if path.suffix.lower() == ".csv" else "save it as CSV, under the name"
            raise InputError(f"{path} is not read under that name; {remedy} {wanted}")
        if _word(path.name) in ("for_znorm", "for_tnorm"):
            notes.append(f"{name} is not used: the scores are raw, with no Z- or T-norm.")
        elif (wanted or _word(path.name).startswith("for_")) and not (
            wanted and path.samefile(folder / wanted)
        ):
            notes.append(f"{name} is not used.")
    return tuple(notes)


def _word(name: str) -> str:
    word = name.lower().partition(".")[0].strip()
    return group_named(word) or _OTHER_WORDS.get(word, word)


def _meant_pad_list(path: Path) -> str | None:
    return f"{_word(path.name)}.csv" if _word(path.name) in GROUPS else None


def _meant_list(path: Path) -> str | None:
    group, word = _word(path.parent.name), _word(path.name)
    if word in ("train_world", "for_background_model"):
        return TRAIN
    near = difflib.get_close_matches(f"{word}.csv", _TRIAL_LISTS, n=1, cutoff=0.85)
    return f"{group}/{near[0]}" if near and group in ("dev", "eval") else None
