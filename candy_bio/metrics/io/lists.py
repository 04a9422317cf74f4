"""A plain list of one class's scores."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import chosen_part, excerpt
from candy_bio.metrics.io.cells.columns import read_cells
from candy_bio.metrics.io.cells.layouts import Head, read_start
from candy_bio.metrics.io.cells.numbers import is_fraction
from candy_bio.metrics.io.cells.stored_arrays import holds_arrays, load_arrays
from candy_bio.metrics.table.arrays import as_scores
from candy_bio.metrics.table.roles import role_of


def is_plain_list(path: Path) -> bool:
    """As against a table of trials."""
    if holds_arrays(path):
        arrays = list(load_arrays(path).values())
        return len(arrays) == 1 and np.squeeze(arrays[0]).ndim < 2
    head = read_start(path, one_column=True)
    if head.width == 1 and not head.header and all(cell[:2] in ("0,", "1,") for cell in head.column(0)):
        raise InputError(
            f"{path}: {excerpt(head.column(0)[0])} could be a score with a decimal comma, or a label and a "
            'score; put the header "score" or "label,score" above it'
        )
    return len(_filled(head)) == 1


def _filled(head: Head) -> list[int]:
    """The places of the columns that hold something, but for the index that pandas and R write."""
    indexed = head.width > 1 and head.header is not None and not head.header.cells[0]
    return [place for place in range(indexed, head.width) if any(head.column(place))]


def read_plain_list(path: Path) -> NDArray[np.float64]:
    """A column or a row of scores, perhaps under a title or header, or a stored vector."""
    if holds_arrays(path):
        arrays = load_arrays(path)
        vector = np.squeeze(arrays[chosen_part(path, "", list(arrays), "array")])
        if vector.ndim > 1:
            raise InputError(
                f"{path} has shape {vector.shape}, and a list has one column; for a matrix use --matrix"
            )
        return as_scores(vector).copy()
    head = read_start(path, one_column=True)
    places = _filled(head)
    if head.header and len(places) > 1:
        places = [place for place in places if role_of(head.header.cells[place]) in ("score", "distance")]
    if len(places) != 1 and not (len(head.rows) == 1 and head.width > 2 and not head.header):
        raise InputError(
            f'{path} starts {head.shown()}; a list has one score on each line, or a column called "score"'
        )
    if head.width == 1 and not head.header:
        _require_no_numbering(head)
    return read_cells(head, [], places).numbers.ravel()


def _require_no_numbering(head: Head) -> None:
    """pandas heads a column with 0, and numbers the rows: `0,90` and `1,80` are then not 0.9 and 1.8."""
    cells = head.column(0)
    starts = [cell.partition(",")[0] for cell in cells if "," in cell]
    if len(starts) == len(cells) > 2 and starts in (
        [str(n + first) for n in range(len(cells))] for first in (0, 1)
    ):
        fault = "its rows could be numbered, or have decimal commas"
        advice = 'put the header "row,score" or "score" above them'
    elif cells[0] == "0" and not ("0" in cells[1:] and any(map(is_fraction, cells))):
        fault = "its first line, 0, could be a score or the header that pandas writes"
        advice = 'replace a header with "score", or put that word above a score'
    else:
        return
    raise InputError(f"{head.path} starts {head.shown()}: {fault}; {advice}")
