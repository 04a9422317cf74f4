"""Each vector kernel against the numpy version beside it.

Those of ridge's search and of the wide line detector are tested with their modules.
"""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from candy_bio.imaging.miura import counters, overlap
from candy_bio.imaging.photometric import stereo
from candy_bio.imaging.ridge.fields import lines
from candy_bio.imaging.ridge.fields.field import ZERO, mask_box
from candy_bio.imaging.ridge.stretch import blocks, refinement
from candy_bio.imaging.ridge.stretch.moves import Blocks
from candy_bio.imaging.ridge.stretch.turning import Turned, turn_field
from candy_bio.imaging.vectors import LANES, WORDS
from candy_bio.imaging.veins import curvature, derivatives


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def noise(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("border", ["edge", "symmetric"])
def test_gaussian_derivatives(rng, border):
    image, orders = noise(rng, *rng.integers(1, 90, 2)), [(1, 0), (2, 0), (0, 1), (1, 1), (0, 2)]
    expected = [derivatives.gaussian_derivative_in_numpy(image, 1.5, 6, border, order) for order in orders]
    assert_allclose(derivatives.gaussian_derivatives(image, 1.5, 6, border, orders), expected, atol=1e-6)


def test_curvatures(rng):
    planes, keep = noise(rng, 5, 3 * LANES), rng.integers(2, size=3 * LANES).astype(np.float32)
    expected = keep * curvature.curvatures_in_numpy(*planes)
    curvature._curvatures(planes, keep)
    assert_allclose(planes[[0, 1, 2, 4]], expected, atol=1e-5)


@pytest.mark.parametrize(("dx", "dy"), [(0, 1), (1, 1), (1, -1)])
def test_centres(rng, dx, dy):
    plane = rng.integers(-1, 4, (LANES, 3 * LANES)).astype(np.float32)  # with many ties
    centres, runs = np.zeros_like(plane), np.zeros((4, sum(plane.shape)), np.float32)
    curvature._add_centres(plane, dx, dy, runs, np.empty_like(plane), centres)
    plane, centres = plane[::dy], centres[::dy]
    y, x = np.indices(plane.shape)
    for line in np.unique(x - dx * y):
        on_line = x - dx * y == line
        assert_array_equal(centres[on_line], curvature.centres_in_numpy(plane[on_line]))


def test_connecting_centres(rng):
    centres = np.maximum(noise(rng, *rng.integers(1, 40, 2)), 0)
    assert_array_equal(curvature.connect_centres(centres), curvature.connect_centres_in_numpy(centres))


def test_photometric_fit(rng):
    count, peak = rng.integers(3, 9), 0.8
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False) + rng.normal(0, 0.2, count)
    lights = np.column_stack([0.7 * np.cos(angles), 0.7 * np.sin(angles), np.full(count, 0.7)])
    scaled_normals = rng.normal((0, 0, 0.7), 0.4, (5 * LANES + 3, 3))
    readings = np.clip(lights @ scaled_normals.T + 0.02 * noise(rng, count, len(scaled_normals)), 0, peak)
    readings *= rng.random(readings.shape) > 0.1  # cast shadows
    expected = [stereo.fit_in_numpy(pixel, lights, peak) for pixel in readings.T]
    assert_allclose(stereo.fit_surface(readings[:, None], lights, peak)[:, 0].T, expected, atol=1e-3)


def test_best_overlaps(rng):
    cores, probes = rng.random((2, 9, 14)) < 0.4, rng.random((rng.integers(1, 80), 15, 30)) < 0.4
    expected = overlap.best_overlaps_in_numpy(cores, probes)
    np.testing.assert_equal(overlap.best_overlaps(cores, probes), expected)


def test_counters(rng):
    words = rng.integers(2**64, size=(9, 3 * WORDS), dtype=np.uint64)
    corners = rng.integers((6, 2 * WORDS), size=(3 * counters.GROUP, 2))
    bits, planes = counters.counts_in_numpy(words[:, None]), np.zeros((4, 8, WORDS), np.uint64)
    counters.add_windows(words, corners @ (3 * WORDS, 1), False, 0, planes)
    expected = sum(bits[x : x + 4, y : y + WORDS] for x, y in corners)
    assert_array_equal(counters.counts_in_numpy(planes), expected)

    counters.accumulate(planes)
    expected = expected.cumsum(axis=0)
    assert_array_equal(counters.counts_in_numpy(planes), expected)

    found = np.zeros((3, 64), np.int64)
    counters.first_maxima(planes, ~np.zeros((5, WORDS), np.uint64), found)
    by_row = expected.swapaxes(0, 1).reshape(-1, 64)
    assert_array_equal(found, [by_row.max(axis=0), *np.divmod(by_row.argmax(axis=0), 4)])


def test_lines(rng):
    shape = rng.integers(20, 50, 2)
    flat, smooth, depth = noise(rng, 3, *shape)
    planes = np.zeros((6, *shape), np.float32)
    planes[0, 1:-1, 1:-1] = mask = rng.random(shape - 2) < 0.8
    lines.differentiate(flat, smooth, 0.7, planes)
    assert_allclose(planes[1:, 1:-1, 1:-1], mask * lines.differentiate_in_numpy(flat, smooth, 0.7), atol=1e-5)

    steady, raw = noise(rng, 5, *shape), np.empty((4, *shape), np.float32)
    lines.line_strength(planes, steady, 0.3, raw)
    assert_allclose(raw, lines.line_strength_in_numpy(planes, steady, 0.3), atol=1e-5)

    usual, saturated = np.abs(smooth) + 1, np.empty((3, *shape), np.float32)
    energies = lines.saturate(raw, usual, 0.6, depth, saturated)
    expected, *expected_energies = lines.saturate_in_numpy(raw, usual, 0.6, depth)
    assert_allclose(saturated, expected, atol=1e-5)
    assert_allclose(energies, expected_energies, rtol=1e-5)


def test_the_refinement(rng):
    height, width = rng.integers(30, 60, 2).tolist()
    skin = np.s_[rng.integers(1, 9) : -rng.integers(1, 9), rng.integers(1, 20) : -1]
    field = np.full((height, width, 4), (ZERO, ZERO, ZERO, 0), np.uint8)
    field[skin] = np.clip(ZERO + 120 * cv2.GaussianBlur(noise(rng, height, width, 4), (0, 0), 1.2), 0, 255)[
        skin
    ]
    probe, words = Turned.allocate(height + 80, width + 80), field.astype(np.uint16).view(np.uint64).ravel()
    area = turn_field(words, np.array(mask_box(field)), width, 1.03 + 0.05j, probe)
    corners = 40 + 40j + np.r_[rng.uniform(-2, 2, (3, 2)), rng.uniform(-12, 12, (3, 2))] @ (1, 1j)

    stack, found = blocks.sampled([field]), np.empty(6)
    refinement.correlate_stretched(
        stack, np.zeros(6, np.intp), corners, probe, area, Blocks.allocate(stack), found
    )
    expected = [refinement.correlate_stretched_in_numpy(field, corner, probe) for corner in corners]
    assert_allclose(found, expected, atol=1e-5)
    assert found[:3].min() > 0.7
