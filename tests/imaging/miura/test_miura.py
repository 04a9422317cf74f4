import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from candy_bio.core.errors import InputError
from candy_bio.imaging.miura.overlap import best_overlaps
from candy_bio.imaging.miura.overlap_torch import best_overlaps_on
from candy_bio.imaging.miura.scores import miura_match, miura_scores


def random_maps(count, shape, density=0.2, seed=0):
    return np.random.default_rng(seed).random((count, *shape)) < density


def brute_force(reference, probe, rows, columns):
    core = reference[rows : len(reference) - rows, columns : reference.shape[1] - columns]
    windows = sliding_window_view(probe, core.shape)
    shared = (windows & core).sum(axis=(2, 3))
    top, left = np.unravel_index(shared.argmax(), shared.shape)
    return shared.max() / max(core.sum() + windows[top, left].sum(), 1), top - rows, left - columns


@pytest.mark.parametrize("search", [best_overlaps, partial(best_overlaps_on, "cpu")], ids=["bits", "torch"])
@pytest.mark.parametrize(
    ("probes", "shape", "shift", "density"),
    [
        (1, (30, 50), (9, 11), 0.3),
        (3, (21, 17), (10, 8), 0.5),  # a core of one pixel
        (7, (12, 40), (0, 0), 0.2),
        (20, (25, 33), (4, 3), 0.02),  # ties nearly everywhere
        (64, (16, 24), (2, 4), 0.9),
        (67, (16, 24), (3, 7), 0.3),
        (33, (60, 90), (14, 20), 0.3),  # several tiles and batches
        (5, (1, 40), (0, 9), 0.7),
        (2, (40, 1), (9, 0), 0.7),
        (1, (20, 150), (2, 70), 0.8),  # long runs, and a last band that reaches past the last column
        (2, (70, 70), (3, 3), 1.0),  # a count of exactly 2**12
    ],
)
def test_scores_and_shifts_equal_brute_force(search, probes, shape, shift, density):
    references, probes = random_maps(2, shape, density), random_maps(probes, shape, density, seed=1)
    scores, shifts = miura_match(references, probes, shift, search)
    expected = [[brute_force(reference, probe, *shift) for probe in probes] for reference in references]
    np.testing.assert_array_equal(np.dstack([scores, shifts]), expected)


def test_maps_of_any_size_and_number_equal_brute_force():
    rng = np.random.default_rng(0)
    for seed in range(60):
        shape, count, density = rng.integers(1, 40, 2), int(rng.integers(1, 9) ** 2 + seed % 3), rng.random()
        shift = rng.integers((shape + 1) // 2)
        reference, *probes = random_maps(1 + count, shape, density, seed)
        scores, shifts = miura_match([reference], probes, shift)
        expected = [brute_force(reference, probe, *shift) for probe in probes]
        np.testing.assert_array_equal(np.dstack([scores, shifts])[0], expected)


def test_a_processor_without_wide_vectors_gets_the_same_scores(tmp_path):
    maps = random_maps(3, (30, 50))
    np.save(tmp_path / "maps.npy", maps)
    code = "import numpy as n, candy_bio.imaging.miura.scores as m; a = n.load('maps.npy'); "
    code += "n.save('scores.npy', m.miura_scores(a, a, (4, 9)))"
    generic = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=generic, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npy"), miura_scores(maps, maps, (4, 9)))


def test_a_shifted_copy_scores_a_half_only_within_reach():
    (pattern,) = random_maps(1, (40, 60))
    near, far = np.roll(pattern, (3, -5), (0, 1)), np.roll(pattern, (4, -5), (0, 1))
    ((found, missed),) = miura_scores([pattern], [near, far], (3, 5))
    assert found == 0.5
    assert missed < 0.2


def test_empty_maps_score_zero_and_no_maps_give_no_scores():
    maps = [np.zeros((9, 9), bool), np.eye(9, dtype=bool)]
    assert miura_scores(maps, maps, (1, 1)).tolist() == [[0, 0], [0, 0.5]]
    assert miura_scores([], maps).shape == (0, 2)


@pytest.mark.parametrize("value", [np.uint8(1), np.uint8(255), np.int64(1), np.float32(1), np.float64(255)])
def test_the_type_and_layout_of_a_binary_map_do_not_matter(value):
    maps = random_maps(3, (20, 30))
    stored = np.asfortranarray(maps * value)
    stored.flags.writeable = False
    np.testing.assert_array_equal(miura_scores(stored, stored, (2, 3)), miura_scores(maps, maps, (2, 3)))


@pytest.mark.parametrize(
    ("probes", "shift", "message"),
    [
        (np.ones((1, 20, 31)), (1, 1), "20x30 but probes are 20x31"),
        ([np.ones((20, 30)), np.ones((5, 5))], (1, 1), "differ in size"),
        (np.ones((20, 30)), (1, 1), r"shape \(N, H, W\)"),
        (np.arange(600).reshape(1, 20, 30), (1, 1), "binary"),
        (np.full((1, 20, 30), np.nan), (1, 1), "binary"),
        (-np.ones((1, 20, 30)), (1, 1), "binary"),
        (np.ones((1, 20, 30)), (10, 1), r"to \(9, 14\)"),
        (np.ones((1, 20, 30)), (-1, 1), "max_shift"),
        (np.ones((1, 20, 30)), (1.5, 1), "max_shift"),
        (np.ones((1, 20, 30)), 3, "max_shift"),
    ],
)
def test_unusable_input_is_refused(probes, shift, message):
    with pytest.raises(InputError, match=message):
        miura_scores(np.ones((1, 20, 30)), probes, shift)


def test_scores_agree_with_bob(real_data):
    peer = np.load(real_data / "peer_outputs.npz")
    maps = peer["mc_sigma5_scale255"]
    np.testing.assert_allclose(miura_scores(maps, maps), peer["miura_80_90"], atol=1e-12)
