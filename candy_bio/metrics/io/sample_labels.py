"""Whose each sample is: a list of subjects, or a table with `subject`, `person` and metadata."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.labels import require_one_spelling, spelling_key
from candy_bio.core.tables import column_name, excerpt
from candy_bio.metrics.io.stored_arrays import holds_arrays, load_arrays
from candy_bio.metrics.io.tables import ArrayTable, Table, leaving_out, open_table
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.roles import role_of

Samples = dict[str, Labels]
"""A column for each thing that is known of the samples, under Bob's names without `probe_`."""
_NAMES = {
    "claimed_id": "subject_id",
    "test_label": "name",
    "key": "name",
    "person": "person",
    "attack_type": "attack_type",
    "is_bonafide": "is_bonafide",
    "is_attack": "is_attack",
}
"""For the roles of a score file's columns, their names in `Samples`."""
_CLASSES = ("label", "labels", "class", "classes", "id", "ids", "y", "target", "targets", "identities")
"""What machine learning calls the subject."""


class SampleLabels(NamedTuple):
    name: str
    samples: Samples
    accounts: tuple[Account, ...] = ()

    @property
    def size(self) -> int:
        return next(iter(self.samples.values())).size


def _name_of(column: str) -> str:
    """The name in `Samples` of a column, which may be called by a plural."""
    roles = role_of(column), role_of(column.removesuffix("s"))
    return next((_NAMES[role] for role in roles if role in _NAMES), column_name(column))


def is_label_column(name: str) -> bool:
    return _name_of(name) in (*_NAMES.values(), *_CLASSES)


def sample_columns(table: Table, text: Mapping[int, Labels]) -> dict[str, int]:
    """The place of each column of `text` that says something of the samples, by its name in `Samples`.

    With no header, one column names the samples. Of two, the one whose cells repeat is the subject.
    """
    repeating = [place for place, labels in text.items() if len(labels.distinct) < labels.size]
    if table.header is None:
        unique = [place for place in text if place not in repeating]
        if len(unique) == len(repeating) == 1:
            return {"name": unique[0], "subject_id": repeating[0]}
        return {"name": next(iter(text))} if len(text) == 1 else {}

    places: dict[str, int] = {}
    for place in text:
        if table.header[place]:
            places.setdefault(_name_of(table.header[place]), place)
    classes = [name for name in _CLASSES if name in places]
    if classes and "subject_id" not in places:
        classes = [name for name in classes if places[name] in repeating] or classes
        if len(classes) > 1:
            raise InputError(
                f'{table.name}: "{classes[0]}" or "{classes[1]}" could be the subject; call one "subject"'
            )
        places["subject_id"] = places.pop(classes[0])
    return places


def column_uses(places: Mapping[str, int]) -> dict[str, list[int]]:
    """What the columns of `sample_columns` are for, as an account says it."""
    labels = [place for name, place in places.items() if name in (*_NAMES.values(), "hand", "finger")]
    return {
        "for labels": labels,
        "kept as metadata": [place for place in places.values() if place not in labels],
    }


def read_labels(source: Any) -> SampleLabels:
    """The labels in a path, a list, an array, a mapping or a pandas table."""
    table = _labels_table(source)
    places = table.places()
    cells = table.read(places, [])
    if len(places) == 1 and not (table.header and is_label_column(table.header[places[0]])):
        columns = {"subject_id": places[0]}
    else:
        columns = sample_columns(table, cells.text)
    if not columns:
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
    if hasattr(source, "keys") and getattr(source, "ndim", 2) == 2:
        return ArrayTable.of("the labels", {str(name): source[name] for name in source})
    return ArrayTable.of("the labels", {"subject": source})


def with_subjects(labels: SampleLabels) -> Samples:
    """The samples, with `subject_id` for what must match."""
    where, samples = labels.name, labels.samples
    owners = samples.get("subject_id") or samples.get("person")
    if owners is None:
        raise InputError(f'{where} has no column "subject" or "person"; it has {excerpt(", ".join(samples))}')
    empty = owners.where(lambda name: spelling_key(name) in ("", "nan", "none"))
    if empty.any():
        raise InputError(f"{where}: sample {empty.argmax() + 1} has no subject; label it, or with -1 skip it")
    require_one_spelling(owners.names, "subject", where)
    return samples | {"subject_id": owners}


def rows_of(samples: Samples, rows: Any) -> Samples:
    """The samples that a mask or their numbers pick."""
    return {column: labels[rows] for column, labels in samples.items()}


def in_order_of(labels: SampleLabels, names: Labels | None) -> SampleLabels:
    """The labels of the samples that have these `names`, if the labels name each sample once."""
    listed = labels.samples.get("name")
    if names is None or listed is None or len(listed.distinct) < listed.size:
        return labels
    rows = {listed.names[code]: row for row, code in enumerate(listed.codes.tolist())}
    if missing := [name for name in names.names if name not in rows]:
        raise InputError(
            f"{labels.name} does not list the sample {excerpt(missing[0])}; name the samples alike in both"
        )
    order = names.per_row(np.array([rows[name] for name in names.names]))
    accounts = leaving_out(labels.accounts, listed.size, len(names.names), "names no sample that was scored")
    return SampleLabels(labels.name, rows_of(labels.samples, order), accounts)


def finger_parts(*sides: Samples) -> list[str]:
    """Those of the columns `hand` and `finger` that vary within a subject, which is then a whole person."""
    subjects = Labels.concatenate([side["subject_id"] for side in sides])
    return [
        part
        for part in ("hand", "finger")
        if all(part in side for side in sides)
        and len(Labels.joined([subjects, Labels.concatenate([side[part] for side in sides])]).names)
        > len(subjects.used())
    ]


def with_fingers(samples: Samples, parts: list[str]) -> Samples:
    """A person's two fingers are two subjects."""
    subjects = Labels.joined([samples[column] for column in ("subject_id", *parts)])
    return {"person": samples["subject_id"], **samples, "subject_id": subjects}
