"""Reading a grid of numbers, with the names that its file gives the rows and the columns.

A grid is either a matrix of scores, or embeddings with a row for each sample.
"""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.tables import chosen_part, excerpt
from candy_bio.metrics.io.features import (
    could_be_labels,
    find_features,
    listed_features,
    number_places,
    refuse_labels_among_features,
)
from candy_bio.metrics.io.layouts import TextRow
from candy_bio.metrics.io.numbers import is_fraction, is_number, is_score
from candy_bio.metrics.io.sample_labels import (
    SampleLabels,
    Samples,
    column_uses,
    is_label_column,
    name_column,
    sample_columns,
)
from candy_bio.metrics.io.stored_arrays import StoredArrays, frame_arrays, holds_arrays, load_arrays
from candy_bio.metrics.io.tables import ArrayTable, Table, TextTable, open_table, stored_table
from candy_bio.metrics.table.labels import Labels, as_text

_SUMMARIES = ("total", "grand total", "sum", "mean", "average")
_FROM_PYTHON = (
    "For any other layout, load the arrays in Python, and write a file that is read:\n"
    "  import numpy\n"
    '  numpy.savez("new.npz", features=features, subject=subjects)'
)


class Grid(NamedTuple):
    """The numbers of a matrix or of embeddings, and what their source says of the rows and columns."""

    name: str
    values: NDArray[Any]
    accounts: tuple[Account, ...]
    samples: Samples
    """What the source says of each row."""
    references: Labels | None = None
    """The names across the top of a matrix."""
    feature_names: Sequence[str] = ()


class _Request(NamedTuple):
    """The arguments of `read_grid` that say how to read its source."""

    kind: Literal["matrix", "embeddings"]
    labels: SampleLabels | None
    features: str | None


def read_grid(
    source: Any,
    kind: Literal["matrix", "embeddings"],
    labels: SampleLabels | None,
    features: str | None = None,
) -> Grid:
    """Read the numbers in a path, an array or a pandas table.

    If the rows have `labels` from elsewhere, only the samples' names are taken from the source itself.
    `features` lists the columns that are features, as `--features` does.
    """
    request = _Request(kind, labels, features)
    if isinstance(source, str | PathLike):
        grid = _grid_in_file(Path(source), request)
    elif not hasattr(source, "iloc"):
        grid = _grid_of_array(f"the {kind}", np.asarray(source), request, may_ask=False)
    elif kind == "matrix":
        rows = [as_text(label) for label in source.index]
        columns = [as_text(label) for label in source.columns]
        grid = _labelled_matrix("the matrix", source.to_numpy(), (), rows, columns)
    else:
        arrays = frame_arrays(source)
        stored = StoredArrays(Path("the embeddings"), arrays, list(arrays))
        grid = _grid_of_arrays("the embeddings", stored, request)

    if not _is_grid(grid.values):
        wanted = "probes, references" if kind == "matrix" else "samples, features"
        raise InputError(
            f"{grid.name} must be numbers of shape ({wanted}), not {grid.values.dtype} of {grid.values.shape}"
        )
    return grid


def _is_grid(values: NDArray[Any]) -> bool:
    return values.ndim == 2 and values.dtype.kind in "fiub" and values.size > 0


def _grid_in_file(path: Path, request: _Request) -> Grid:
    if holds_arrays(path):
        return _grid_of_arrays(str(path), load_arrays(path), request)
    table = open_table(path)
    assert isinstance(table, TextTable)
    return _text_matrix(table) if request.kind == "matrix" else _grid_of_columns(table, request)


def _grid_of_arrays(name: str, stored: StoredArrays, request: _Request) -> Grid:
    """The only 2-D array of a file, with the vectors that label its rows. Without one, the file's columns."""
    arrays = stored.arrays
    matrices = [key for key, array in arrays.items() if np.squeeze(array).ndim > 1]
    if not matrices and len(arrays) > 1:
        return _grid_of_columns(stored_table(Path(name), stored), request)

    chosen = chosen_part(stored.file, "", matrices or list(arrays), "array")
    grid = _grid_of_array(name, np.asarray(arrays[chosen]), request, may_ask=request.kind == "embeddings")
    if not _is_grid(grid.values):
        return grid

    vectors = {key: array for key, array in arrays.items() if np.size(array) == len(grid.values)}
    vectors.pop(chosen, None)
    samples, used = {}, [chosen]
    if request.labels or any(map(is_label_column, vectors)):
        table = ArrayTable(name, list(vectors.values()), list(vectors))
        text = table.read(range(table.width), []).text if vectors else {}
        for column, place in _own_labels(table, text, request.labels).items():
            samples[column] = text[place]
            used.append(list(vectors)[place])
    return grid._replace(accounts=stored.accounts(used) + grid.accounts, samples=samples)


def _grid_of_array(name: str, values: NDArray[Any], request: _Request, *, may_ask: bool) -> Grid:
    """The grid of one array. With `may_ask`, it is refused if a column might not be a feature."""
    if values.ndim > 2:  # a network that takes one picture at a time gives (N, 1, D)
        values = values.reshape(len(values), *(size for size in values.shape[1:] if size != 1))
    if not _is_grid(values):
        return Grid(name, values, (), {})

    table = ArrayTable(name, list(values.T), None)
    places = list(range(table.width))
    if request.features:
        places = listed_features(request.features, table)
        values = values[:, places]
    elif may_ask:
        refuse_labels_among_features(table, find_features(table), values.T)
    rows_account = Account("rows", len(values), {"used": len(values)}, source=name)
    return Grid(name, values, (rows_account, table.columns_account({"used": places})), {})


def _own_labels(table: Table, text: dict[int, Labels], given: SampleLabels | None) -> dict[str, int]:
    """The places of the labels to take from the grid's own file. Beside `given` labels, only the names."""
    if given is None:
        return sample_columns(table, text)
    place = name_column(table, text, given)
    return {} if place is None else {"name": place}


def _grid_of_columns(table: Table, request: _Request) -> Grid:
    """The grid of a table that has a column for each feature, and perhaps others for labels and metadata."""
    may_ask = request.kind == "embeddings" and not request.features
    if request.features:
        features = listed_features(request.features, table)
    else:
        features = find_features(table) if may_ask else number_places(table)
    if not features:
        raise InputError(
            f"{table.name} has no column of features; it starts {table.shown()}.\n{_FROM_PYTHON}"
        )

    others = sorted(set(table.places()) - set(features))
    cells = table.read(others, features, "feature")
    if may_ask:
        refuse_labels_among_features(table, features, cells.numbers)
    last_row = [labels.at(cells.size - 1) for labels in cells.text.values()]
    _refuse_summaries(table.name, "row", last_row)

    label_places = _own_labels(table, cells.text, request.labels)
    samples = {column: cells.text[place] for column, place in label_places.items()}
    columns_account = table.columns_account({"features": features, **column_uses(label_places)})
    accounts = (*table.file_accounts, table.rows_account(cells, cells.size), columns_account)
    names = [table.title(place) for place in features]
    return Grid(table.name, cells.numbers.T, accounts, samples, feature_names=names)


def _top_row(table: TextTable) -> TextRow | None:
    """The labels across the top of a matrix, with a cell for its corner; None if there are none.

    Labels that are numbers, or that have no corner cell, are not found as a header.
    """
    layout = table.layout
    if layout.header:
        return layout.header
    for line, cells in [*layout.above[-1:], layout.rows[0]]:
        side = [row.cells[0] for row in layout.rows if row.line > line]
        if len(cells) == layout.width and _labels_both_ways(cells, side):
            return TextRow(line, cells)
        if len(cells) == layout.width - 1 and _shares_names(["", *cells], side):
            return TextRow(line, ["", *cells])
    return None


def _shares_names(top: list[str], side: list[str]) -> bool:
    """Whether a line is a corner cell followed by names, some of which also start the rows below it."""
    corner, *names = top
    row_names = set(side) - {""}
    is_corner = not is_number(corner) and corner not in row_names
    return is_corner and bool(row_names.intersection(names)) and not any(map(is_fraction, names))


def _labels_both_ways(top: list[str], side: list[str]) -> bool:
    """Whether a line and the first column are a matrix's labels: they share names, or the corner is empty."""
    return _shares_names(top, side) or not (top[0] or any(map(is_fraction, top)))


def has_matrix_labels(table: Table) -> bool:
    """Whether names across the top of a table also start its rows, which otherwise hold numbers."""
    if not isinstance(table, TextTable) or table.width < 3:
        return False
    top, side = _top_row(table), table.first_cells(0)
    if top is None:
        return False
    if "0" in top.cells and len(set(side)) == len(side):
        return False  # pandas numbers the rows and the columns of any table from 0
    rows_below = [row.cells for row in table.layout.rows if row.line > top.line]
    last_cells = [cell for cells in rows_below[-3:] for cell in cells[1:]]
    holds_scores = 2 * sum(map(is_score, last_cells)) > len(last_cells)
    return holds_scores and _shares_names(top.cells, [cells[0] for cells in rows_below])


def _text_matrix(table: TextTable) -> Grid:
    """The matrix of scores in a text file, with any labels that it has across the top and down the side."""
    top = _top_row(table)
    if top:
        layout = table.layout
        above = [row for row in layout.above if row.line < top.line]
        below = [row for row in layout.rows if row.line > top.line]
        table = TextTable(table.file, layout._replace(header=top, rows=below, above=[*above, top]))
    side = [0] if _names_its_rows(table) else []
    places = list(range(len(side), table.width))
    if not places:
        raise InputError(f"{table.name} starts {table.shown()}; a matrix has equally many scores in each row")
    cells = table.read(side, places)

    # Delimiters before or after every row make empty columns that are no part of the matrix.
    is_filled = ~np.isnan(cells.numbers).all(axis=1) | np.isin(places, table.places())
    start = 0 if side else int(is_filled.argmax())
    stop = is_filled.size - int(is_filled[::-1].argmax())
    values, places = cells.numbers[start:stop].T, places[start:stop]

    for edge, has_labels, scores in (("row", top, values[0]), ("column", side, values[:, 0])):
        if not has_labels and could_be_labels(scores):
            raise InputError(
                f"{table.name}: its first {edge} looks like labels; delete it, and give --labels"
            )

    rows = [cells.text[0].names[code] for code in cells.text[0].codes] if side else None
    columns = [as_text(top.cells[place]) for place in places] if top else None
    columns_account = table.columns_account({"used": places, "for labels": side})
    accounts = (*table.file_accounts, table.rows_account(cells, cells.size), columns_account)
    return _labelled_matrix(table.name, values, accounts, rows, columns)


def _names_its_rows(table: Table) -> bool:
    """Whether the first column of a matrix holds labels, and not scores."""
    side = table.first_cells(0)
    if not table.holds_numbers(0):
        return any(side)
    return table.header is not None and _labels_both_ways(table.header, side)


def _labelled_matrix(
    name: str,
    values: NDArray[Any],
    accounts: tuple[Account, ...],
    rows: list[str] | None,
    columns: list[str] | None,
) -> Grid:
    """The grid of a matrix. The numbers from 0 that pandas gives unlabelled rows and columns are dropped."""
    if all(names is None or names == list(map(str, range(len(names)))) for names in (rows, columns)):
        return Grid(name, values, accounts, {})
    row_names, column_names = set(rows or ()), set(columns or ())
    _refuse_summaries(name, "row", row_names - column_names)
    _refuse_summaries(name, "column", column_names - row_names)
    samples = {"name": Labels.of(rows)} if rows else {}
    return Grid(name, values, accounts, samples, Labels.of(columns) if columns else None)


def _refuse_summaries(name: str, kind: str, labels: Iterable[str]) -> None:
    """Refuse the row or column of totals that a spreadsheet adds."""
    for label in labels:
        if label.lower().rstrip("s:") in _SUMMARIES:
            raise InputError(f"{name}: {kind} {excerpt(label)} is a summary, not a sample; delete it")
