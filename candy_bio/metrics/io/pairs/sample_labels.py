"""Whose each sample is: a list of subjects, or a table with `subject`, `person` and metadata."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from candy_bio.core.errors import InputError
from candy_bio.core.labels import require_one_spelling, spelling_key
from candy_bio.core.tables import chosen_part, column_name, excerpt
from candy_bio.metrics.io.cells.columns import read_cells
from candy_bio.metrics.io.cells.layouts import read_start
from candy_bio.metrics.io.cells.stored_arrays import holds_arrays, load_arrays
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.table.roles import role_of

Samples = dict[str, Labels]
"""A column for each thing that is known of the samples, under Bob's names without `probe_`."""
_NAMES = {
    "claimed_id": "subject_id",
    "test_label": "name",
    "key": "name",
    "person": "person",
    "attack_type": "attack_type",
}
_NAMES |= {"is_bonafide": "is_bonafide", "is_attack": "is_attack"}
_CLASSES = (
    "label",
    "labels",
    "class",
    "classes",
    "id",
    "ids",
    "y",
    "target",
    "targets",
    "subjects",
    "identities",
)


def _name_of(column: str) -> str:
    return (
        _NAMES.get(role_of(column) or "")
        or _NAMES.get(role_of(column.removesuffix("s")) or "")
        or column_name(column)
    )


def is_label_column(name: str) -> bool:
    return _name_of(name) in (*_NAMES.values(), *_CLASSES)


def named_samples(columns: dict[str, Any], where: str) -> Samples:
    """Columns of any kind as `Samples`. What machine learning calls a label or class is the subject."""
    samples: Samples = {}
    for column, values in columns.items():
        labels = (
            values
            if isinstance(values, Labels)
            else Labels.from_series(values)
            if hasattr(values, "iloc")
            else Labels.of(np.ravel(values))
        )
        samples.setdefault(_name_of(column), labels)
    if "subject_id" not in samples and (found := [name for name in _CLASSES if name in samples]):
        found = [name for name in found if len(samples[name].distinct) < samples[name].codes.size] or found
        if len(found) > 1:
            raise InputError(
                f'{where}: "{found[0]}" or "{found[1]}" could be the subject; call one "subject"'
            )
        samples["subject_id"] = samples.pop(found[0])
    return samples


def read_samples(source: Any) -> tuple[Samples, str]:
    """The samples of a path, a list, an array or a pandas table, and what messages call them."""
    where = str(source) if isinstance(source, str | PathLike) else "the labels"
    if isinstance(source, str | PathLike):
        columns = _stored(Path(source)) if holds_arrays(Path(source)) else _written(Path(source))
    elif hasattr(source, "keys") and getattr(source, "ndim", 2) == 2:
        columns = {str(name): source[name] for name in source}
    else:
        columns = {"subject": source}
    if odd := [
        np.shape(one) for one in columns.values() if not isinstance(one, Labels) and np.squeeze(one).ndim > 1
    ]:
        raise InputError(f"{where} has shape {odd[0]}; give one label for each sample")
    samples = named_samples(columns, where)
    if len({labels.codes.size for labels in samples.values()}) > 1:
        raise InputError(f"the columns of {where} differ in length; give one label for each sample")
    return samples, where


def _stored(path: Path) -> dict[str, Any]:
    arrays = load_arrays(path)
    vectors = {name: array for name, array in arrays.items() if np.squeeze(array).ndim == 1} or arrays
    if len(vectors) > 1 and any(map(is_label_column, vectors)):
        return vectors
    return {"subject": vectors[chosen_part(path, "", list(vectors), "array")]}


def _written(path: Path) -> dict[str, Any]:
    head = read_start(path)
    header = head.header.cells if head.header else None
    places = [
        place for place in range(head.width) if any(head.column(place)) and (not header or header[place])
    ]
    text = read_cells(head, places, []).text
    if header and (len(places) > 1 or is_label_column(header[places[0]])):
        return {header[place]: labels for place, labels in text.items()}
    if len(places) == 1:
        return {"subject": text[places[0]]}
    if len(head.rows) == 1:
        return {"subject": [labels.at(0) for labels in text.values()]}
    unique = {len(labels.distinct) == labels.codes.size: labels for labels in text.values()}
    if len(places) == len(unique) == 2:
        return {"sample": unique[True], "subject": unique[False]}
    raise InputError(f'{path} starts {head.shown()}; add a header that says which column is the "subject"')


def with_subjects(samples: Samples, where: str) -> Samples:
    """With `subject_id` for what must match."""
    owners = samples.get("subject_id") or samples.get("person")
    if owners is None:
        raise InputError(f'{where} has no column "subject" or "person"; it has {excerpt(", ".join(samples))}')
    if (empty := owners.where(lambda name: spelling_key(name) in ("", "nan", "none"))).any():
        raise InputError(f"{where}: sample {empty.argmax() + 1} has no subject; label it or leave it out")
    require_one_spelling(owners.names, "subject", where)
    return samples | {"subject_id": owners}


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


def in_order_of(samples: Samples, names: Labels | None, where: str) -> Samples:
    """Where the labels and the scores both name the samples, they are joined by those names."""
    if names is None or "name" not in samples or len(samples["name"].distinct) < samples["name"].codes.size:
        return samples
    rows = {samples["name"].names[code]: row for row, code in enumerate(samples["name"].codes.tolist())}
    if missing := [name for name in names.names if name not in rows]:
        raise InputError(
            f"{where} does not list the sample {excerpt(missing[0])}; name the samples alike in both"
        )
    order = names.per_row(np.array([rows[name] for name in names.names]))
    return {column: labels[order] for column, labels in samples.items()}
