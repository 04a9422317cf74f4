"""Taking the columns of a pandas table, under the score table's names."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.metrics.table.labels import Labels
from candy_bio.metrics.table.roles import number_columns, table_names


class Columns(NamedTuple):
    """What was read from a source, under the table's names."""

    text: dict[str, Labels]
    numbers: dict[str, NDArray[np.floating]]
    origins: dict[str, str]
    """The source's own name for each."""


def frame_columns(frame: Any, where: str) -> Columns:
    """A pandas table's columns, with the roles that their names give."""
    if not hasattr(frame, "iloc") or not hasattr(frame, "columns"):
        raise InputError(f"{where} is not a pandas table; for plain arrays use ScoreTable.from_arrays")
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    header = [str(name) for name in frame.columns]
    names = table_names(header, where)
    found = Columns({}, {}, {})
    for place, name in enumerate(names):
        if not name:
            continue
        if name in found.origins:
            raise InputError(f'{where}: two columns are called "{name}"; rename one')
        found.origins[name] = header[place]
        cells = frame.iloc[:, place]
        if name not in number_columns(names):
            found.text[name] = Labels.from_series(cells)
            continue
        try:
            found.numbers[name] = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"{where}: column {header[place]} must hold numbers: {error}") from None
    return found
