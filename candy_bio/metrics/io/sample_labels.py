"""Reading whose each sample is, from a list of subjects or from a table with a `subject` column."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.labels import require_one_spelling, spelling_key
from candy_bio.core.tables import column_name, excerpt
from candy_bio.metrics.io.stored_arrays import frame_arrays, holds_arrays, load_arrays
from candy_bio.metrics.io.tables import ArrayTable, Table, leaving_out, open_table
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.roles import BODY_PART_ENDINGS, role_of

Samples = dict[str, Labels]
"""A column for each thing that is known of the samples, under Bob's names without `probe_`."""
_SAMPLE_COLUMNS = {
    "claimed_id": "subject_id",
    "test_label": "name",
    "key": "name",
    "person": "person",
    "attack_type": "attack_type",
    "is_bonafide": "is_bonafide",
    "is_attack": "is_attack",
}
"""From the score table's names for columns to their names in `Samples`."""
_CLASS_NAMES = ("label", "labels", "class", "classes", "id", "ids", "y", "target", "targets", "identities")
"""What machine learning calls the subject."""
_BODY_PARTS = ("hand", "finger")
_BODY_PART_NAME = re.compile(f"(hand|finger)_?({BODY_PART_ENDINGS})")


class SampleLabels(NamedTuple):
    """The labels of some samples, with the name and the accounts of their source."""

    name: str
    samples: Samples
    accounts: tuple[Account, ...] = ()

    @property
    def size(self) -> int:
        """The number of samples."""
        return next(iter(self.samples.values())).size


def _name_in_samples(title: str) -> str:
    """The name in `Samples` of the column that has this title, which may be a plural."""
    for role in (role_of(title), role_of(title.removesuffix("s"))):
        if role in _SAMPLE_COLUMNS:
            return _SAMPLE_COLUMNS[role]
    if column_name(title) == "side":  # left or right
        return "hand"
    body_part = _BODY_PART_NAME.fullmatch(column_name(title))
    return body_part[1] if body_part else column_name(title)


def is_label_column(title: str) -> bool:
    """Whether a column's title says that it names the samples or says whose they are."""
    return _name_in_samples(title) in (*_SAMPLE_COLUMNS.values(), *_CLASS_NAMES)


def sample_columns(table: Table, text: Mapping[int, Labels]) -> dict[str, int]:
    """The place of each column of `text`, by its name in `Samples`.

    If no column is called the subject, it is the one with a name such as `label`, or else with no name. A
    column in which no cell repeats names the samples, and so is the last choice for the subject.
    """
    places: dict[str, int] = {}
    for place in text:
        places.setdefault(_name_in_samples(table.title(place)), place)
    unnamed = [name for name, place in places.items() if not table.is_named(place)]
    repeating = [name for name, place in places.items() if not text[place].is_unique]

    if "subject_id" not in places:
        classes = [name for name in _CLASS_NAMES if name in places]
        possible = classes if classes or "person" in places else [*unnamed, "name"]
        choices = [name for name in possible if name in repeating] or classes
        if len(choices) > 1:
            first, second = (excerpt(table.title(places[name])) for name in choices[:2])
            raise InputError(f'{table.name}: {first} or {second} could be the subject; call one "subject"')
        if choices:
            places["subject_id"] = places.pop(choices[0])

    unnamed_and_unique = [name for name in unnamed if name not in repeating]
    if len(unnamed_and_unique) == 1 and "name" not in places:
        places["name"] = places.pop(unnamed_and_unique[0])
    return places


def name_column(table: Table, text: Mapping[int, Labels], labels: SampleLabels) -> int | None:
    """The place of the column of `text` by which a table's rows are joined to their `labels`, if any."""
    shared = [place for place, cells in text.items() if _column_listing(cells, labels)]
    named = [place for place in text if _name_in_samples(table.title(place)) == "name"]
    unnamed = [place for place in text if not table.is_named(place) and text[place].is_unique]
    return next(iter(shared + named + unnamed), None)


def _column_listing(names: Labels, labels: SampleLabels) -> Labels | None:
    """The column of the labels that lists exactly these names once each, whatever it is called."""
    for column, cells in labels.samples.items():
        if column != "subject_id" and cells.is_unique and set(cells.names) == set(names.names):
            return cells
    return None


def column_uses(places: Mapping[str, int]) -> dict[str, list[int]]:
    """What the columns of `sample_columns` are used for, in the words of an account."""
    label_names = (*_SAMPLE_COLUMNS.values(), *_BODY_PARTS)
    return {
        "for labels": [place for name, place in places.items() if name in label_names],
        "kept as metadata": [place for name, place in places.items() if name not in label_names],
    }


def read_labels(source: Any) -> SampleLabels:
    """Read the labels in a path, a list, an array, a mapping or a pandas table."""
    table = _labels_table(source)
    places = table.places()
    cells = table.read(places, [])
    only = table.only_column()
    if only is not None and not is_label_column(table.title(only)):  # a plain list, whatever heads it
        columns = {"name": places[0]} if places[0] != only else {}
        columns["subject_id"] = only
    else:
        columns = sample_columns(table, cells.text)
    if not columns.keys() & {"subject_id", "person"}:
        raise InputError(
            f"{table.name} starts {table.shown()}; give one label on each line, or a header that says "
            'which column is the "subject"'
        )
    samples = {name: cells.text[place] for name, place in columns.items()}
    accounts = table.rows_account(cells, cells.size), table.columns_account(column_uses(columns))
    return SampleLabels(table.name, samples, table.file_accounts + accounts)


def _labels_table(source: Any) -> Table:
    if isinstance(source, str | PathLike):
        path = Path(source)
        if not holds_arrays(path):
            return open_table(path)
        stored = load_arrays(path)  # the embeddings may lie beside their labels
        vectors = {name: array for name, array in stored.arrays.items() if np.squeeze(array).ndim == 1}
        arrays = vectors or stored.arrays
        return ArrayTable.of(str(path), arrays, stored.accounts(arrays))
    if hasattr(source, "columns"):
        return ArrayTable.of("the labels", frame_arrays(source))
    if isinstance(source, Mapping):
        return ArrayTable.of("the labels", {str(name): source[name] for name in source})
    return ArrayTable.of("the labels", {"subject": source})


def with_subjects(labels: SampleLabels) -> Samples:
    """The samples with a checked column `subject_id`. Without subjects, each person is one."""
    where, samples = labels.name, labels.samples
    subjects = samples.get("subject_id") or samples.get("person")
    if subjects is None:
        raise InputError(f'{where} has no column "subject" or "person"; it has {excerpt(", ".join(samples))}')
    empty = subjects.where(lambda name: spelling_key(name) in ("", "nan", "none"))
    if empty.any():
        raise InputError(
            f"{where}: sample {empty.argmax() + 1} has no subject; label it, or leave it out with -1"
        )
    require_one_spelling(subjects.names, "subject", where)
    return samples | {"subject_id": subjects}


def rows_of(samples: Samples, rows: Any) -> Samples:
    """The samples that a mask or a list of row numbers picks."""
    return {column: labels[rows] for column, labels in samples.items()}


def in_order_of(labels: SampleLabels, names: Labels | None) -> SampleLabels:
    """The labels of the samples that have these `names`. Labels that name no samples keep their order."""
    if names is None:
        return labels
    listed = _column_listing(names, labels) or labels.samples.get("name")
    if listed is None or not listed.is_unique:
        return labels
    row_of_name = {listed.names[code]: row for row, code in enumerate(listed.codes.tolist())}
    if missing := [name for name in names.names if name not in row_of_name]:
        raise InputError(
            f"{labels.name} does not list the sample {excerpt(missing[0])}; name the samples alike in both"
        )
    order = names.per_row(np.array([row_of_name[name] for name in names.names]))
    accounts = leaving_out(labels.accounts, listed.size, len(names.names), "names no sample that was scored")
    return SampleLabels(labels.name, rows_of(labels.samples, order), accounts)


def finger_parts(*sides: Samples) -> list[str]:
    """Those of the columns `hand` and `finger` that vary within a subject, which is then a whole person."""
    subjects = Labels.concatenate([side["subject_id"] for side in sides])
    parts = []
    for part in _BODY_PARTS:
        if all(part in side for side in sides):
            values = Labels.concatenate([side[part] for side in sides])
            if len(Labels.joined([subjects, values]).names) > len(subjects.used()):
                parts.append(part)
    return parts


def with_fingers(samples: Samples, parts: list[str]) -> Samples:
    """The samples with a subject for each hand or finger. The former subjects become the people."""
    subjects = Labels.joined([samples[column] for column in ("subject_id", *parts)])
    return {"person": samples["subject_id"], **samples, "subject_id": subjects}
