"""Deciding which columns of a table of embeddings are features.

Every column of numbers is a feature, apart from labels and metadata. A column is metadata only if both its
name and its kind say so. If just one of the two says so, the user is asked, and answers with `--features`.
"""

import re
from collections import Counter
from itertools import groupby
from string import digits
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.core.tables import column_name, excerpt
from candy_bio.metrics.io.numbers import number_in
from candy_bio.metrics.io.sample_labels import is_label_column
from candy_bio.metrics.io.tables import Table

_METADATA_NAME = re.compile(
    r"(session|visit|trial|rep|repetition|capture|shot|index|fold|split|hand|side|finger|camera|age|gender|sex)"
    r"_?(id|index|no|number)?"
)


def listed_features(features: str, table: Table) -> list[int]:
    """The places of the columns that `--features` lists, as in "2-9,12"."""
    places: set[int] = set()
    for part in features.split(","):
        found = re.fullmatch(r"\s*(\d{1,9})(?:-(\d{1,9}))?\s*", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= first <= last <= table.width:
            raise InputError(
                f"--features takes column numbers such as 2-9,12, and {table.name} has columns 1 to "
                f"{table.width}; {excerpt(part)} is none of those"
            )
        places.update(range(first - 1, last))
    return sorted(places)


def number_places(table: Table) -> list[int]:
    """The places of the columns of numbers, apart from whole numbers under the name of a label."""
    return [
        place
        for place in table.places()
        if table.holds_numbers(place)
        and (not is_label_column(table.title(place)) or table.holds_fractions(place))
    ]


def find_features(table: Table) -> list[int]:
    """The places of the features. The table is refused if a column could be either a feature or metadata."""
    numbers = number_places(table)
    named = {place for place in numbers if _is_named_as_metadata(table.title(place))}
    of_another_kind = _outside_every_series(table, numbers) | _whole_beside_fractions(table, numbers)
    # A column of zeros, as a dead unit of a network gives, shows nothing by being whole.
    doubtful = {place for place in named ^ of_another_kind if not _starts_with_zeros(table, place)}
    features = [place for place in numbers if place not in named]
    _ask_about(table, doubtful, features)
    return features


def refuse_labels_among_features(table: Table, features: list[int], columns: NDArray[Any]) -> None:
    """Ask about the first or last feature if it could number the rows or their subjects.

    `columns` holds the values of the `features`, with a row for each.
    """
    _ask_about(table, {features[end] for end in (0, -1) if could_be_labels(columns[end])}, features)


def could_be_labels(values: NDArray[Any]) -> bool:
    """Whether the values are several whole numbers in rising order, and too many for that to be chance."""
    rising = values.size > 10 and (values[1:] >= values[:-1]).all()
    return bool(rising and np.unique(values).size > 2 and (values == values.round()).all())


def _is_named_as_metadata(name: str) -> bool:
    return is_label_column(name) or bool(_METADATA_NAME.fullmatch(column_name(name)))


def _outside_every_series(table: Table, places: list[int]) -> set[int]:
    """If some names form a series, as f0 and f1 do, the columns that belong to no series."""
    names = {place: table.header[place] if table.header else "" for place in places}
    stems = {place: name.rstrip(digits) for place, name in names.items() if name[-1:].isdigit()}
    sizes = Counter(stems.values())
    in_series = {place for place, stem in stems.items() if sizes[stem] > 1}
    return set(places) - in_series if in_series else set()


def _whole_beside_fractions(table: Table, places: list[int]) -> set[int]:
    """If some columns have fractions, the columns that have none."""
    with_fractions = {place for place in places if table.holds_fractions(place)}
    return set(places) - with_fractions if with_fractions else set()


def _starts_with_zeros(table: Table, place: int) -> bool:
    return set(map(number_in, table.first_cells(place))) == {0}


def _ask_about(table: Table, doubtful: set[int], features: list[int]) -> None:
    """Refuse the table if there are `doubtful` columns, and offer `--features` with and without them."""
    others = sorted(set(features) - doubtful)
    if doubtful and others:
        raise InputError(
            f"{table.name}: {first_few(map(table.title, sorted(doubtful)))} could be among the features, or "
            "be labels or metadata. Add the option that fits:\n"
            f"  if not features: --features {_as_ranges(others)}\n"
            f"  if features: --features {_as_ranges(sorted({*features, *doubtful}))}"
        )


def _as_ranges(places: list[int]) -> str:
    """Write places as `--features` takes them.

    >>> _as_ranges([0, 1, 2, 5])
    '1-3,6'
    """
    ranges = []
    for _, run in groupby(enumerate(places), key=lambda pair: pair[1] - pair[0]):
        numbers = [place + 1 for _, place in run]
        ranges.append(f"{numbers[0]}-{numbers[-1]}" if len(numbers) > 1 else str(numbers[0]))
    return ",".join(ranges)
