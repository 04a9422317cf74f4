"""A matrix of scores or of embeddings, with the names that its file gives its rows and columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from os import PathLike
from pathlib import Path
from string import digits
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.accounts import Account
from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.core.tables import chosen_part, column_name, excerpt
from candy_bio.metrics.io.layouts import TextRow
from candy_bio.metrics.io.numbers import is_fraction, is_number, is_score, number_in
from candy_bio.metrics.io.sample_labels import Samples, column_uses, is_label_column, sample_columns
from candy_bio.metrics.io.stored_arrays import StoredArrays, frame_arrays, holds_arrays, load_arrays
from candy_bio.metrics.io.tables import ArrayTable, Table, TextTable, open_table, stored_table
from candy_bio.metrics.table.labels import Labels, as_text

_SUMMARIES = ("total", "grand total", "sum", "mean", "average")
_METADATA = re.compile(
    r"(session|visit|trial|rep|repetition|capture|shot|index|fold|split|hand|finger|camera|age|gender|sex)"
    r"_?(id|index|no|number)?"
)
"""Names of columns that may hold whole numbers, which are no features."""
_FROM_PYTHON = (
    "For any other layout, load the arrays in Python, and write a file that is read:\n"
    "  import numpy\n"
    '  numpy.savez("new.npz", features=features, subject=subjects)'
)


class Grid(NamedTuple):
    name: str
    values: NDArray[Any]
    accounts: tuple[Account, ...]
    samples: Samples
    """What the file says of each row."""
    references: Labels | None = None
    """The names across the top."""
    feature_names: Sequence[str] = ()


def read_grid(
    source: Any, kind: Literal["matrix", "embeddings"], *, labelled: bool, features: str | None = None
) -> Grid:
    """The numbers in a path, an array or a pandas table.

    If the rows are `labelled` elsewhere, the source's own labels are left out, but for the samples' names.
    `features` has the numbers of the columns that are features, as `--features` takes them.
    """
    name = str(source) if isinstance(source, str | PathLike) else f"the {kind}"
    if isinstance(source, str | PathLike) and not holds_arrays(Path(source)):
        table = open_table(Path(source))
        assert isinstance(table, TextTable)
        grid = _text_matrix(table) if kind == "matrix" else _grid_of_columns(table, labelled, features)
    elif kind == "matrix" and hasattr(source, "iloc"):
        rows, columns = ([as_text(label) for label in axis] for axis in (source.index, source.columns))
        grid = _labelled_matrix(name, source.to_numpy(), (), rows, columns)
    else:
        if isinstance(source, str | PathLike):
            stored = load_arrays(Path(source))
        else:
            arrays = frame_arrays(source) if hasattr(source, "iloc") else {"": np.asarray(source)}
            stored = StoredArrays(Path(name), arrays, list(arrays))
        grid = _stored_grid(name, stored, kind, labelled, features)
    if grid.values.ndim != 2 or grid.values.dtype.kind not in "fiub" or not grid.values.size:
        wanted = "probes, references" if kind == "matrix" else "samples, features"
        raise InputError(
            f"{name} must be numbers of shape ({wanted}), not {grid.values.dtype} of {grid.values.shape}"
        )
    return grid


def _stored_grid(name: str, stored: StoredArrays, kind: str, labelled: bool, features: str | None) -> Grid:
    """The only matrix among the arrays, or else their columns. Vectors as long as it may label its rows."""
    arrays = stored.arrays
    matrices = [key for key, array in arrays.items() if np.squeeze(array).ndim > 1]
    if not matrices and len(arrays) > 1:
        table = stored_table(Path(name), stored)
        return _grid_of_columns(table, labelled, features, may_ask=kind == "embeddings")

    chosen = chosen_part(stored.file, "", matrices or list(arrays), "array")
    values = np.asarray(arrays[chosen])
    if values.ndim > 2:  # a network that takes one picture at a time gives (N, 1, D)
        values = values.reshape(len(values), *(size for size in values.shape[1:] if size != 1))
    if values.ndim != 2:
        return Grid(name, values, (), {})
    count, columns = len(values), ArrayTable(name, list(values.T), None)
    places = _feature_numbers(features, columns.width, name) if features else list(range(columns.width))
    if kind == "embeddings" and not features and values.size and columns.holds_numbers(0):
        _ask_about(columns, _sorted_labels(values.T, places), places)
    accounts = Account("rows", count, {"used": count}, source=name), columns.columns_account({"used": places})

    vectors = {key: array for key, array in arrays.items() if key != chosen and np.size(array) == count}
    samples, used = {}, [chosen]
    if any(map(is_label_column, vectors)):
        table = ArrayTable(name, list(vectors.values()), list(vectors))
        text = table.read(range(table.width), []).text
        for column, place in _own_labels(table, text, labelled).items():
            samples[column] = text[place]
            used.append(list(vectors)[place])
    return Grid(name, values[:, places] if features else values, stored.accounts(used) + accounts, samples)


def _own_labels(table: Table, text: dict[int, Labels], labelled: bool) -> dict[str, int]:
    """The places of the labels that are taken from the grid's own file."""
    columns = sample_columns(table, text)
    return {column: place for column, place in columns.items() if column == "name" or not labelled}


def _grid_of_columns(table: Table, labelled: bool, features: str | None, *, may_ask: bool = True) -> Grid:
    """A table with a column for each feature, and others for labels and metadata."""
    places = table.places()
    if features:
        numbers = _feature_numbers(features, table.width, table.name)
    else:
        numbers = [place for place in places if table.holds_numbers(place) and not _is_metadata(table, place)]
        if not numbers:
            raise InputError(
                f"{table.name} has no column of features; it starts {table.shown()}.\n{_FROM_PYTHON}"
            )
    others = sorted(set(places) - set(numbers))
    cells = table.read(others, numbers, "feature")
    if may_ask and not features:
        _ask_about(table, _unlike_the_rest(table, numbers) | _sorted_labels(cells.numbers, numbers), numbers)
    for labels in cells.text.values():
        _refuse_summaries(table.name, "row", [labels.at(cells.size - 1)])
    columns = _own_labels(table, cells.text, labelled)
    uses = {"features": numbers, **column_uses(columns)}
    accounts = table.rows_account(cells, cells.size), table.columns_account(uses)
    samples = {column: cells.text[place] for column, place in columns.items()}
    names = [table.title(place) for place in numbers]
    return Grid(table.name, cells.numbers.T, table.file_accounts + accounts, samples, feature_names=names)


def _is_metadata(table: Table, place: int) -> bool:
    """Whether a column is named as metadata, and has no fractions. `y` or `index` may be a measurement."""
    return _named_as_metadata(table.title(place)) and not table.holds_fractions(place)


def _named_as_metadata(name: str) -> bool:
    return is_label_column(name) or bool(_METADATA.fullmatch(column_name(name)))


def _unlike_the_rest(table: Table, numbers: list[int]) -> set[int]:
    """Those columns of `numbers` that differ from the others as labels or metadata would.

    Beside a series of names such as f0 and f1, they are the columns that belong to no series. Otherwise they
    are named as metadata, or have whole numbers beside fractions.
    """
    header = table.header or [""] * table.width
    stems = {place: header[place].rstrip(digits) for place in numbers}
    series = Counter(stem for place, stem in stems.items() if stem != header[place])
    in_series = {place for place in numbers if series[stems[place]] > 1}
    if in_series and any(stems.values()):
        return set(numbers) - in_series
    if not any(map(table.holds_fractions, numbers)):
        return set()
    whole = [place for place in numbers if not table.holds_fractions(place)]
    odd = {place for place in whole if set(map(number_in, table.first_cells(place))) != {0}}
    return odd | {place for place in numbers if _named_as_metadata(header[place])}


def _sorted_labels(columns: NDArray[Any], places: list[int]) -> set[int]:
    """The first or the last of the `places`, if its column could number the rows or their subjects."""
    return {places[end] for end in (0, -1) if _could_be_labels(columns[end])}


def _could_be_labels(values: NDArray[Any]) -> bool:
    """Whether there are several whole numbers in rising order, and too many for that to be chance."""
    rising = values.size > 10 and (values[1:] >= values[:-1]).all()
    return bool(rising and np.unique(values).size > 2 and (values == values.round()).all())


def _ask_about(table: Table, odd: set[int], numbers: list[int]) -> None:
    """Ask whether the `odd` ones of the columns of `numbers` are features, if there are any."""
    others = sorted(set(numbers) - odd)
    if odd and others:
        raise InputError(
            f"{table.name}: {first_few(map(table.title, sorted(odd)))} could be among the features, or be "
            "labels or metadata. Add the option that fits:\n"
            f"  if not features: --features {_as_ranges(others)}\n"
            f"  if features: --features {_as_ranges(numbers)}"
        )


def _as_ranges(places: list[int]) -> str:
    """Places as `--features` takes them.

    >>> _as_ranges([0, 1, 2, 5])
    '1-3,6'
    """
    ranges = []
    for _, run in groupby(enumerate(places), key=lambda pair: pair[1] - pair[0]):
        numbers = [place + 1 for _, place in run]
        ranges.append(f"{numbers[0]}-{numbers[-1]}" if len(numbers) > 1 else str(numbers[0]))
    return ",".join(ranges)


def _feature_numbers(features: str, width: int, where: str) -> list[int]:
    """The places of the columns that `--features` lists."""
    places: set[int] = set()
    for part in features.split(","):
        found = re.fullmatch(r"\s*(\d{1,9})(?:-(\d{1,9}))?\s*", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= first <= last <= width:
            raise InputError(
                f"--features takes column numbers such as 2-9,12, and {where} has columns 1 to {width}; "
                f"{excerpt(part)} is none of those"
            )
        places.update(range(first - 1, last))
    return sorted(places)


def _top_row(table: TextTable) -> TextRow | None:
    """The labels across the top, as wide as the rows. The corner cell may be anything, or absent."""
    layout = table.layout
    if layout.header:
        return layout.header
    first, side = layout.rows[0], layout.column(0)
    for line, cells in [*layout.above[-1:], first]:
        if len(cells) == layout.width - 1 and set(cells) & set(side) and not any(map(is_fraction, cells)):
            return TextRow(line, ["", *cells])
    corner, *names = first.cells
    if len(first.cells) != layout.width or is_number(corner) or any(map(is_fraction, names)):
        return None
    names_the_rows = set(names) & set(side[1:]) and corner not in side[1:]
    return first if names_the_rows or not corner else None


def has_matrix_labels(table: Table) -> bool:
    """Whether names across the top also start the rows below, which are otherwise numbers."""
    if not isinstance(table, TextTable) or table.width < 3:
        return False
    top = _top_row(table)
    if top is None or "score" in map(column_name, top.cells):
        return False
    side = table.first_cells(0)
    numbered = [cell for cell in top.cells if cell.isdigit()]
    if numbered[:2] == ["0", "1"] and len(set(side)) == len(side):
        return False  # pandas numbers the rows and the columns of any table
    shared_names = set(top.cells[1:]) & set(side) - {""}
    cells = [cell for row in table.layout.rows[-3:] for cell in row.cells[1:]]
    return bool(shared_names) and 2 * sum(map(is_score, cells)) > len(cells)


def _text_matrix(table: TextTable) -> Grid:
    if top := _top_row(table):
        layout = table.layout
        above = [row for row in layout.above if row.line < top.line]
        below = [row for row in layout.rows if row.line > top.line]
        table = TextTable(table.file, layout._replace(header=top, rows=below, above=[*above, top]))
    side = [0] if _names_its_rows(table) else []
    places = list(range(len(side), table.width))
    if not places:
        raise InputError(f"{table.name} starts {table.shown()}; a matrix has equally many scores in each row")
    cells = table.read(side, places)

    # Delimiters before or after every row make columns that are no part of the matrix.
    filled = ~np.isnan(cells.numbers).all(axis=1) | np.isin(places, table.places())
    first = 0 if side else int(filled.argmax())
    inside = slice(first, filled.size - int(filled[::-1].argmax()))
    values, places = cells.numbers[inside], places[inside]
    for edge, names, scores in (("row", top, values[:, 0]), ("column", side, values[0])):
        if not names and _could_be_labels(scores):
            raise InputError(
                f"{table.name}: its first {edge} looks like labels; delete it, and give --labels"
            )

    rows = [cells.text[0].names[code] for code in cells.text[0].codes] if side else None
    columns = [as_text(top.cells[place]) for place in places] if top else None
    columns_account = table.columns_account({"used": places, "for labels": side})
    accounts = (*table.file_accounts, table.rows_account(cells, cells.size), columns_account)
    return _labelled_matrix(table.name, values.T, accounts, rows, columns)


def _names_its_rows(table: Table) -> bool:
    """Whether the first column has labels: text, anything under an empty corner, or the top row's numbers."""
    cells = table.first_cells(0)
    if table.header is None or not table.holds_numbers(0):
        return any(cells) and not table.holds_numbers(0)
    corner, *names = table.header
    names_the_side = corner not in names and not is_number(corner) and bool(set(names) & set(cells))
    return not corner or (names_the_side and not table.holds_fractions(0))


def _labelled_matrix(
    name: str,
    values: NDArray[Any],
    accounts: tuple[Account, ...],
    rows: list[str] | None,
    columns: list[str] | None,
) -> Grid:
    """The numbers from 0 that pandas gives the rows and the columns of an unlabelled table are no labels."""
    if all(names is None or names == list(map(str, range(len(names)))) for names in (rows, columns)):
        return Grid(name, values, accounts, {})
    for kind, names, others in (("row", rows, columns), ("column", columns, rows)):
        _refuse_summaries(name, kind, set(names or ()) - set(others or ()))
    samples = {"name": Labels.of(rows)} if rows else {}
    return Grid(name, values, accounts, samples, Labels.of(columns) if columns else None)


def _refuse_summaries(name: str, kind: str, labels: Iterable[str]) -> None:
    """Refuse the row or column of totals that a spreadsheet adds."""
    for label in labels:
        if label.lower().rstrip("s:") in _SUMMARIES:
            raise InputError(f"{name}: {kind} {excerpt(label)} is a summary, not a sample; delete it")
