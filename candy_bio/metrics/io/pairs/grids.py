"""A matrix of scores or of embeddings, with the names that its file gives its rows and columns."""

import re
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import chosen_part, column_name, excerpt, read_head, split_cells
from candy_bio.metrics.io.cells.columns import read_cells
from candy_bio.metrics.io.cells.layouts import Head, TextRow, read_start
from candy_bio.metrics.io.cells.numbers import is_fraction, is_number, is_score
from candy_bio.metrics.io.cells.stored_arrays import holds_arrays, load_arrays
from candy_bio.metrics.io.pairs.sample_labels import Samples, is_label_column, named_samples
from candy_bio.metrics.labels import Labels, as_text

_SUMMARIES = ("total", "grand total", "sum", "mean", "average")


class Grid(NamedTuple):
    name: str
    values: NDArray[Any]
    samples: Samples | None = None
    """What the file says of each row."""
    references: Labels | None = None
    """The names across the top."""


def read_grid(source: Any, kind: str) -> Grid:
    """From a path, an array or a pandas table. `kind` is "matrix" or "embeddings"."""
    if not isinstance(source, str | PathLike):
        grid = (
            _from_frame(source, kind) if hasattr(source, "iloc") else Grid(f"the {kind}", np.asarray(source))
        )
    elif holds_arrays(path := Path(source)):
        grid = _from_arrays(load_arrays(path), path, kind)
    else:
        grid = _text_matrix(read_start(path)) if kind == "matrix" else _text_embeddings(read_start(path))
    if grid.values.ndim != 2 or grid.values.dtype.kind not in "fiub" or not grid.values.size:
        wanted = "probes, references" if kind == "matrix" else "samples, features"
        raise InputError(
            f"{grid.name} must be numbers of shape ({wanted}), not {grid.values.dtype} of {grid.values.shape}"
        )
    return grid


def _from_frame(frame: Any, kind: str) -> Grid:
    name = f"the {kind}"
    if kind == "matrix":
        rows, columns = ([as_text(label) for label in axis] for axis in (frame.index, frame.columns))
        return _labelled(name, frame.to_numpy(), rows, columns)
    return _from_arrays({str(column): frame[column] for column in frame}, name, kind)


def _from_arrays(arrays: dict[str, Any], path: Any, kind: str) -> Grid:
    """The file's only matrix, or its columns of numbers. Vectors as long as that may label its rows."""
    tables = [name for name, array in arrays.items() if np.ndim(array) > 1 and min(np.shape(array)) > 1]
    if tables or len(arrays) == 1:
        features = [chosen_part(path, "", tables or list(arrays), "array")]
        values = np.asarray(arrays[features[0]])
    else:
        features = [
            name
            for name, array in arrays.items()
            if np.ndim(array) == 1 and np.asarray(array).dtype.kind in "fiub"
        ]
        features = _features(features) if kind == "embeddings" else features
        values = np.array([arrays[name] for name in features]).T
    vectors = {
        name: array
        for name, array in arrays.items()
        if name not in features and np.size(array) == len(np.atleast_1d(values))
    }
    return Grid(
        str(path), values, named_samples(vectors, str(path)) if any(map(is_label_column, vectors)) else None
    )


def _features(names: list[str]) -> list[str]:
    """Of the columns of numbers, those that are numbered alike, as f0 and f1 are; else all but the labels."""
    names = [name for name in names if name and not is_label_column(name) and not name.startswith("Unnamed")]
    stems = Counter(found[1] for name in names if (found := re.fullmatch(r"(.*?)\d+", name)))
    stem, count = stems.most_common(1)[0] if stems else ("", 0)
    return [name for name in names if count < 2 or re.fullmatch(re.escape(stem) + r"\d+", name)]


def _text_embeddings(head: Head) -> Grid:
    filled = [place for place in range(head.width) if any(head.column(place))]
    numbers = [place for place in filled if head.holds_numbers(place)]
    if head.header:
        header = head.header.cells
        features = set(_features([header[place] for place in numbers]))
        numbers = [place for place in numbers if header[place] in features]
    else:
        header = ["name"] * head.width
        whole = [
            place for place in numbers if not head.holds_fractions(place) and len(set(head.column(place))) > 1
        ]
        if odd := [
            place
            for place in whole
            if place in (filled[0], filled[-1]) and len(whole) < 3 and 2 * len(whole) < len(numbers)
        ]:
            raise InputError(
                f"{head.path}: column {odd[0] + 1} has only whole numbers, so it could hold labels; "
                'add a header that calls it "subject", or that numbers it with the other features'
            )
    cells = read_cells(
        head, [place for place in filled if place not in numbers and header[place]], numbers, "feature"
    )
    columns = {header[place]: labels for place, labels in cells.text.items()}
    return Grid(str(head.path), cells.numbers.T, named_samples(columns, str(head.path)) if columns else None)


def _top_row(head: Head) -> TextRow | None:
    """The labels across the top, as wide as the rows. The corner cell may be anything, or absent."""
    if head.header:
        return head.header
    first = head.rows[0]
    lines = read_head(head.path)[: first.line - 1]
    above = [
        TextRow(number, split_cells(line, head.delimiter))
        for number, line in enumerate(lines, 1)
        if line.strip()
    ]
    for line, cells in [*above[-1:], first]:
        if len(cells) == head.width - 1 and set(cells) & set(head.column(0)):
            return TextRow(line, ["", *cells])
    named = not is_number(first.cells[0]) and not any(map(is_fraction, first.cells))
    alike = set(first.cells[1:]) & set(head.column(0)[1:]) and first.cells[0] not in head.column(0)[1:]
    return first if len(first.cells) == head.width and named and (alike or not first.cells[0]) else None


def looks_like_matrix(head: Head) -> bool:
    """Whether names across the top also start the rows below, which are otherwise numbers."""
    if head.width < 3 or (top := _top_row(head)) is None or "score" in map(column_name, top.cells):
        return False
    cells = [cell for row in head.rows[-3:] for cell in row.cells[1:]]
    return bool(set(top.cells[1:]) & set(head.column(0)) - {""}) and 2 * sum(map(is_score, cells)) > len(
        cells
    )


def _text_matrix(head: Head) -> Grid:
    if top := _top_row(head):
        head = head._replace(header=top, rows=[row for row in head.rows if row.line > top.line])
    places = [place for place in range(head.width) if (top and top.cells[place]) or any(head.column(place))]
    shared = (
        top
        and set(top.cells[1:]) & set(head.column(0))
        and top.cells[0] not in top.cells[1:]
        and not is_number(top.cells[0])
    )
    side = not head.holds_numbers(0) or bool(
        top and (not top.cells[0] or (shared and not head.holds_fractions(0)))
    )
    cells = read_cells(head, places[:side], places[side:])
    rows = [cells.text[0].names[code] for code in cells.text[0].codes] if side else None
    columns = [as_text(top.cells[place]) for place in places[side:]] if top else None
    return _labelled(str(head.path), cells.numbers.T, rows, columns)


def _labelled(name: str, values: NDArray[Any], rows: list[str] | None, columns: list[str] | None) -> Grid:
    """The numbers from 0 that pandas gives the rows and the columns of an unlabelled table are no labels."""
    if all(
        names is None or names == [str(count) for count in range(len(names))] for names in (rows, columns)
    ):
        return Grid(name, values)
    for kind, names, others in (("row", rows, columns), ("column", columns, rows)):
        if totals := [
            one for one in set(names or ()) - set(others or ()) if one.lower().rstrip("s:") in _SUMMARIES
        ]:
            raise InputError(f"{name}: {kind} {excerpt(totals[0])} is a summary, not a sample; delete it")
    return Grid(
        name, values, {"name": Labels.of(rows)} if rows else None, Labels.of(columns) if columns else None
    )
