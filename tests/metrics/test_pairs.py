"""Spans of trials, and arrays in blocks, against plain lists and numpy."""

from dataclasses import replace

import numpy as np
import pytest

from candy_bio.metrics.table import arrays, blocks
from candy_bio.metrics.table.pairs import Pairs, PairSide

pytestmark = pytest.mark.usefixtures("small_blocks")


def listed(pairs):
    sides = zip(("probe", "reference"), pairs.shape, strict=True)
    return np.array([PairSide(pairs, side)(np.arange(count * pairs.parts)) for side, count in sides])


@pytest.mark.parametrize("seed", range(30))
def test_spans_are_the_list_that_they_stand_for(seed):
    rng, parts = np.random.default_rng(seed), 1 + seed % 3
    cells = rng.random((7, 150)) < [0.05, 0.7, 0.999][seed // 10]
    order = rng.permutation(7)
    probes, references = np.nonzero(cells[order])
    pairs = Pairs.of_list(cells.shape, [(order[probes], references)])
    found = np.full(cells.shape, -1)
    found[order[probes], references] = np.arange(probes.size)
    assert np.array_equal(pairs.find(*np.indices(cells.shape).reshape(2, -1)), found.ravel())
    gone = rng.choice(probes.size, 5, replace=False)
    assert np.array_equal(listed(pairs.without(gone)), np.delete([order[probes], references], gone, axis=1))

    pairs = replace(pairs, parts=parts)
    rows = (np.array([order[probes], references])[..., None] * parts + np.arange(parts)).reshape(2, -1)
    assert np.array_equal(listed(pairs), rows) and np.array_equal(pairs.places(np.arange(len(pairs))), rows)
    for mask in (rng.random(len(pairs)) < 0.6, np.repeat(rng.random(probes.size) < 0.9, parts), rows[0] < 0):
        assert np.array_equal(listed(pairs[mask]), rows[:, mask])
    for side, places in zip(("probe", "reference"), rows, strict=True):
        examples = PairSide(pairs, side).example_rows()
        assert np.array_equal(places[examples[examples >= 0]], np.unique(places))
        assert np.array_equal(np.flatnonzero(examples >= 0), np.unique(places))


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [("all", np.ones((5, 5))), ("off diagonal", 1 - np.eye(5)), ("above diagonal", 1 - np.tri(5))],
)
def test_the_cells_of_a_matrix(cells, wanted):
    assert np.array_equal(listed(Pairs.of_matrix(5, 5, cells)), np.nonzero(wanted))


@pytest.mark.parametrize("distinct", [1, 3, 10**6])
def test_an_array_in_a_file_is_sorted_whatever_its_ties(distinct):
    values = np.r_[np.random.default_rng(0).integers(distinct, size=5000), np.inf, -np.inf]
    found = blocks.sorted_array(np.array_split(values, 40), values.size)
    assert np.array_equal(found, np.sort(values)) and not found.flags.owndata


def test_operations_on_large_arrays_give_what_numpy_gives():
    values = np.r_[np.random.default_rng(0).normal(size=900), np.nan, np.inf]
    kept, rows = arrays.concatenate([values[:700], values[700:]]), np.arange(3, 900, 7)
    assert np.array_equal(arrays.apply(np.add, kept, kept), 2 * values, equal_nan=True)
    assert np.array_equal(arrays.take(kept, rows), values[rows])
    assert arrays.count(np.greater, kept, -kept) == np.count_nonzero(values > 0)
    assert arrays.largest(np.abs, kept) == np.abs(values[:900]).max()
