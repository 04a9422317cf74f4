"""Reading a protocol folder's CSV lists.

In a list of required columns, "path|key" means that either of the two will do. Each table is indexed by line
number while it is checked, so that a message can name the line.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from candy_bio.core.anatomies import ANATOMY_CHOICES, Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.labels import GROUPS, names_attack, says_something, spelling_key
from candy_bio.core.tables import read_table
from candy_bio.database.dataset import Data
from candy_bio.protocols.accounting import file_uses, listed_files
from candy_bio.protocols.folders.layout import (
    PAD_FOLDER,
    PAIR_COLUMNS,
    PAIRS,
    PROBES,
    REFERENCES,
    SPARE,
    TRAIN,
    UNUSED,
    is_pad_folder,
    unread_lists,
)
from candy_bio.protocols.folders.listed import ListedData
from candy_bio.protocols.folders.settings import read_settings
from candy_bio.protocols.model import PadProtocol, SomeProtocol, Trials, VerificationProtocol

_LINE = "line number"  # no column can have a space in its name
_NAME_COLUMNS = ["person", "subject", "subject_id", "template_id", *PAIR_COLUMNS]


def read_verification(folder: Path, data: Data | None, anatomy: Anatomy | None) -> VerificationProtocol:
    """Read a verification protocol. `data` and `anatomy`, if given, replace what the folder records."""
    notes = unread_lists(folder)
    settings = read_settings(folder)
    listed = ListedData(folder, settings, data)
    has_eval = any((folder / "eval").glob("*.csv"))
    groups = {}
    for group in ("dev", "eval") if has_eval else ("dev",):
        trials = _read_trials(folder / group, listed)
        groups[group] = replace(trials, each_pair_once=group in settings.each_pair_once)
    train = _read_training_list(folder / TRAIN, listed)
    spare = _read_training_list(folder / SPARE, listed) if settings.lists_other_files else None
    origin = listed.origin()
    anatomy = _required_anatomy(anatomy or settings.anatomy or listed.anatomy(), folder)
    pad = None
    if is_pad_folder(folder / PAD_FOLDER):
        pad = _read_pad_lists(folder / PAD_FOLDER, anatomy, listed, settings.closed_set)
        groups = {
            name: _with_pad_sources(trials, listed, folder / name / PROBES) for name, trials in groups.items()
        }
    protocol = VerificationProtocol(
        folder.resolve().name,
        anatomy,
        origin,
        groups,
        train,
        pipeline=settings.pipeline or "ridge",
        criteria=settings.criteria or ("fmr=0.1%",),
        pad=pad,
        notes=notes,
        spare=spare,
        closed_set=settings.closed_set,
    )
    return _with_other_files(protocol, folder, listed)


def read_pad(folder: Path, data: Data | None, anatomy: Anatomy | None) -> PadProtocol:
    """Read an attack detection protocol. `data` and `anatomy`, if given, replace what the folder records."""
    settings = read_settings(folder)
    listed = ListedData(folder, settings, data)
    return _with_other_files(_read_pad_lists(folder, anatomy, listed, settings.closed_set), folder, listed)


def _read_pad_lists(
    folder: Path, anatomy: Anatomy | None, listed: ListedData, closed_set: bool
) -> PadProtocol:
    """Read train.csv, and dev.csv, eval.csv and spare.csv if they exist."""
    notes, settings = unread_lists(folder), read_settings(folder)
    columns = ["filename|key|path", "subject|person", "attack_type"]
    groups = {
        group: _read_samples(path, columns, listed)
        for group in GROUPS
        if (path := folder / f"{group}.csv").exists() or group == "train"
    }
    has_spare = settings.lists_other_files and (folder / SPARE).exists()
    spare = _read_samples(folder / SPARE, columns, listed) if has_spare else None
    origin = listed.origin()
    anatomy = _required_anatomy(anatomy or settings.anatomy or listed.anatomy(), folder)
    pipeline = settings.pipeline or ("normals-gmm" if listed.photometric else "texture")
    levels = dict(settings.levels)
    for rows in groups.values():
        if "level" in rows:
            given = zip(rows["species"], rows.pop("level"), strict=True)
            levels |= {species: level for species, level in given if species and level}
    criteria = settings.criteria or ("eer",)
    name = folder.resolve().name
    return PadProtocol(
        name, anatomy, origin, groups, pipeline, criteria, levels, notes, closed_set, spare=spare
    )


def _read_training_list(path: Path, listed: ListedData) -> pd.DataFrame | None:
    """Read a list of images and their subjects, or return None if there is no such file."""
    return _read_samples(path, ["path|key", "subject_id"], listed) if path.exists() else None


def _with_other_files(protocol: SomeProtocol, folder: Path, listed: ListedData) -> SomeProtocol:
    """Return the protocol with a reason for each file of its data that it does not use.

    The data folder is listed again, so a file that was added to it, or taken off a list, is counted too.
    """
    recorded = {}
    if listed.settings.lists_other_files and (folder / UNUSED).exists():
        table = _read_list(folder / UNUSED, ["path", "reason"])
        recorded = dict(zip(table["path"], table["reason"], strict=True))
    used, named = file_uses(protocol), set(listed_files(protocol))
    try:
        files = listed.all_files(named)
    except (OSError, InputError) as error:  # the lists may use a corner of a vast or partly private folder
        return replace(protocol, notes=(*protocol.notes, f"Files in no list are not counted: {error}"))
    left_out = {
        name: recorded.get(name, "in no list")
        for name in files
        if name not in used and (name in recorded or name not in named)
    }
    return replace(protocol, left_out=left_out)


def _required_anatomy(anatomy: Anatomy | None, folder: Path) -> Anatomy:
    """Return the anatomy, or ask for it if nothing has given one."""
    if anatomy is None:
        raise InputError(
            f"{folder} does not say what its images show; give --anatomy, one of {ANATOMY_CHOICES}"
        )
    return anatomy


def _read_list(path: Path, required: list[str]) -> pd.DataFrame:
    """Read a list as text, indexed by line. Of the required columns, only attack_type may be empty."""
    rows = read_table(path, required, line_column=_LINE).to_pandas().set_index(_LINE)
    for name in rows.columns.intersection(_NAME_COLUMNS):  # macOS writes an accent apart from its letter
        rows[name] = rows[name].str.normalize("NFC")
    for choices in required:
        present = [name for name in choices.split("|") if name in rows]
        empty = (rows[present] == "").all(axis="columns")
        if choices != "attack_type" and empty.any():
            raise InputError(f"{path}, line {empty.idxmax()}: {present[0]} is empty")
    return rows


def _read_samples(path: Path, required: list[str], listed: ListedData) -> pd.DataFrame:
    """Read a list of samples as a catalogue."""
    rows = _read_list(path, required)
    rows = rows.rename(columns={"source": "source_name", "pad_source": "pad_source_name"})
    # A list may have both a path, which finds the file, and a key, which labels it in the score files.
    paths = _first_of(rows, "path", "filename", "key")
    labels = _first_of(rows, "key", "filename", "path")
    has_own_labels = "path" in rows and (labels != paths).any()

    rows = _with_owners(rows, "subject_id" if "subject_id" in required else "subject", path)
    if "attack_type" in rows or "species" in rows:
        written_species = rows.pop("attack_type" if "attack_type" in rows else "species")
        rows["species"] = _species(written_species, path, listed.spellings)
    keys, sources = listed.resolve(paths, rows, path)
    rows = rows.drop(columns=["path", "filename"], errors="ignore").assign(source=sources, key=keys)
    if has_own_labels and not listed.by_key:
        rows = rows.assign(path=keys, key=labels)
    return rows.reset_index(drop=True)


def _with_owners(rows: pd.DataFrame, subject: str, path: Path) -> pd.DataFrame:
    """Return the rows with a `person`, who is the subject if the list names no people.

    `subject` is the list's column of subjects. An attack detection list's is renamed to `subject_id`.
    """
    if "person" in rows and (blank := rows["person"] == "").any() and not blank.all():
        raise InputError(f"{path}, line {blank.idxmax()}: person is empty; give it in every row or in none")
    rows = rows.assign(person=_first_of(rows, "person", subject))
    if subject == "subject" and subject in rows:
        return rows.assign(subject_id=_first_of(rows, "subject", "person")).drop(columns="subject")
    return rows


def _first_of(rows: pd.DataFrame, *names: str) -> pd.Series:
    """Return, for each row, the first of these columns that is not empty."""
    first, *others = (rows[name] for name in names if name in rows)
    for other in others:
        first = first.where(first != "", other)
    return first


def _species(attack_types: pd.Series, path: Path, spellings: dict[str, str]) -> pd.Series:
    """Return the species of each row, which is empty for bona fide.

    "Print" and "print" are one species. `spellings` keeps the first spelling that any list has used.
    """
    written = attack_types.unique().tolist()
    unclear = attack_types.isin([text for text in written if text and not says_something(text)])
    if unclear.any() and "" in written:
        line = unclear.idxmax()
        raise InputError(
            f'{path}, line {line}: attack_type "{attack_types[line]}" could mean no attack; '
            "leave it empty for bona fide, or name the species"
        )
    species = {
        text: spellings.setdefault(spelling_key(text), text) if names_attack(text) else "" for text in written
    }
    return attack_types.map(species)


def _read_trials(folder: Path, listed: ListedData) -> Trials:
    """Read the references, the probes and any list of pairs in one group's folder."""
    required = ["path|key", "subject_id", "template_id"]
    references, probes = (_read_samples(folder / name, required, listed) for name in (REFERENCES, PROBES))
    references, probes = _with_people_from(references, probes), _with_people_from(probes, references)
    if not (folder / PAIRS).exists():
        return Trials(references, probes)
    pairs = _read_list(folder / PAIRS, list(PAIR_COLUMNS))[list(PAIR_COLUMNS)]
    for column, rows, name in zip(PAIR_COLUMNS, (references, probes), (REFERENCES, PROBES), strict=True):
        if (unknown := ~pairs[column].isin(rows["template_id"])).any():
            line = unknown.idxmax()
            raise InputError(
                f'{folder / PAIRS}, line {line}: {column} "{pairs[column][line]}" is not in {name}'
            )
    if (twice := pairs.duplicated()).any():
        raise InputError(f"{folder / PAIRS}, line {twice.idxmax()}: this trial is listed twice; remove one")
    return Trials(references, probes, pairs.rename(columns=PAIR_COLUMNS).reset_index(drop=True))


def _with_people_from(rows: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with the people that the group's other list names, if this list names none."""
    if (rows["person"] != rows["subject_id"]).any():
        return rows
    people = others.drop_duplicates("subject_id").set_index("subject_id")["person"]
    return rows.assign(person=rows["subject_id"].map(people).fillna(rows["person"]))


def _with_pad_sources(trials: Trials, listed: ListedData, path: Path) -> Trials:
    """Return the trials with a `pad_source` for each probe, which is what the detector reads of it."""
    probes = trials.probes
    sources = listed.resolve(probes["pad_key"], probes, path)[1] if "pad_key" in probes else probes["source"]
    return replace(trials, probes=probes.assign(pad_source=sources))
