"""A file with a row for each trial, as columns under the score table's names."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.tables import column_name
from candy_bio.metrics.io.cells.columns import read_cells
from candy_bio.metrics.io.cells.headerless import readings
from candy_bio.metrics.io.cells.layouts import Head, read_start
from candy_bio.metrics.io.cells.stored_arrays import holds_arrays, load_arrays
from candy_bio.metrics.labels import Labels
from candy_bio.metrics.table.frames import Columns, frame_columns
from candy_bio.metrics.table.roles import KNOWN, MEANINGS, given_names, number_columns, table_names

Roles = str | Sequence[str] | None
_WIDEST = 5
"""With more columns of numbers than this, a file that has no header is taken for a matrix."""


def read_trial_list(
    path: Path, roles: Roles, keep: Collection[str] | None, *, scored: bool = True, keyed: bool = False
) -> tuple[Columns, NDArray[np.integer] | None]:
    """The columns, and for text each row's line. A key is not `scored`, and its score file is `keyed`."""
    if holds_arrays(path):
        return _from_arrays(path, roles, scored, keyed), None
    head, cells, fractions = read_start(path), None, []
    header = head.header.cells if head.header else [f"column {place + 1}" for place in range(head.width)]
    if roles:
        trailing = not any(head.column(-1)) and len(_listed(roles)) == head.width - 1
        names = given_names([*_listed(roles), *["-"] * trailing], head.width, str(path))
    elif head.header:
        names = table_names(header, str(path))
        if twice := [name for place, name in enumerate(names) if name and name in names[:place]]:
            raise InputError(
                f'{path}, line {head.header.line}: two columns are called "{twice[0]}"; rename one'
            )
    if not roles and (not head.header or (scored and not {"score", "distance"} & set(names))):
        fractions = [place for place in range(head.width) if head.holds_fractions(place)]
        if head.width == 1 or len(fractions) > _WIDEST:
            raise _not_trials(path, head.width)
        cells = read_cells(head, [place for place in range(head.width) if place not in fractions], fractions)
        guess, fits = readings(cells.text, fractions, scored=scored, keyed=keyed)
        if head.header or not fits:
            fault = (
                "its header names no score" if head.header else "it has no header, and no single reading fits"
            )
            if head.header:
                guess = [
                    MEANINGS.get(name, "score" if role == "score" else "-") if KNOWN & set(names) else role
                    for name, role in zip(names, guess, strict=True)
                ]
            raise _unsettled(path, fault, head.shown(), guess, scored, len(fractions) > 2)
        names = given_names(guess, head.width, str(path))
    numbers = [names.index(name) for name in number_columns(names)]
    text = [place for place in _wanted(names, keep) if place not in numbers]
    if cells is None or numbers != fractions:
        cells = read_cells(head, text, numbers)
    found = Columns(
        {names[place]: cells.text[place] for place in text},
        {names[place]: values for place, values in zip(numbers, cells.numbers, strict=True)},
        {names[place]: _origin(head, header, place) for place in sorted(text + numbers)},
    )
    return found, cells.lines


def _listed(roles: str | Sequence[str]) -> Sequence[str]:
    return roles.split(",") if isinstance(roles, str) else roles


def _origin(head: Head, header: list[str], place: int) -> str:
    cell = header[place]
    return (
        column_name(cell)
        if column_name(cell) in KNOWN
        else cell
        if cell and not cell.isdigit()
        else f"column {place + 1}"
    )


def _wanted(names: list[str], keep: Collection[str] | None) -> list[int]:
    asked = [{name, f"probe_{name}"} for name in map(column_name, keep or ())]
    if keep is None or not all(either.intersection(names) for either in asked):
        needed = set(names)  # so that the error about a wrong name can list them all
    else:
        needed = set(KNOWN).union(*asked)
    return [place for place, name in enumerate(names) if name and name in needed]


def _not_trials(path: Path, width: int) -> InputError:
    if width == 1:
        return InputError(
            f"{path} has one column; give two plain lists of scores with --mated and --non-mated"
        )
    return InputError(
        f"{path} has {width} columns of numbers; give it as --matrix or --embeddings, with each sample's "
        "subject in --labels. If it has a row for each trial, give the columns' roles with --columns"
    )


def _unsettled(
    path: Path, fault: str, shown: str, guess: list[str], scored: bool, square: bool
) -> InputError:
    option = "--columns" if scored else "--key-columns"
    if square:
        return _not_trials(path, len(guess))
    unlabelled = (
        "" if "label" in guess or not scored else ". If the labels are in another file, give it with --key"
    )
    return InputError(
        f"{path}: {fault}. It starts {shown}. Give a role for each column, if this is right: "
        f"{option}{'=' if guess[0] == '-' else ' '}{','.join(guess)}{unlabelled}"
    )


def _from_arrays(path: Path, roles: Roles, scored: bool, keyed: bool) -> Columns:
    import pandas as pd

    arrays: dict[Any, Any] = {name: array for name, array in load_arrays(path).items() if np.ndim(array)}
    shapes = ", ".join(f"{name} {np.shape(array)}" for name, array in arrays.items())
    if len(arrays) == 1 and (table := next(iter(arrays.values()))).ndim <= 2:
        width = 1 if table.ndim == 1 else table.shape[1]
        if not roles and not 1 < width <= _WIDEST:
            raise _not_trials(path, width)
        arrays = {
            f"column {place + 1}": cells for place, cells in enumerate(np.reshape(table, (-1, width)).T)
        }
        if not roles:
            columns = dict(enumerate(arrays.values()))
            fractions = [
                p for p, cells in columns.items() if cells.dtype.kind == "f" and (cells % 1 > 0).any()
            ]
            text = {place: Labels.of(cells) for place, cells in columns.items() if place not in fractions}
            roles, fits = readings(text, fractions, scored=scored, keyed=keyed)
            if not fits:
                fault = "its columns have no names, and no single reading fits"
                raise _unsettled(path, fault, str(table[:2].tolist()), roles, scored, len(fractions) > 2)
    arrays = {name: array if array.ndim == 1 else np.squeeze(array) for name, array in arrays.items()}
    if len({array.shape for array in arrays.values()}) != 1 or any(one.ndim != 1 for one in arrays.values()):
        raise InputError(
            f"{path} holds {shapes or 'no arrays'}, which are not the columns of one table; give it as "
            f"--matrix or --embeddings, or name two as in --mated {path}:NAME --non-mated {path}:NAME"
        )
    return frame_columns(pd.DataFrame(arrays), str(path), roles)
