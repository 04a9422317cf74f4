import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import map_coordinates

from candy_bio.core.errors import InputError
from candy_bio.metrics import Fusion, cllr, eer, fit_fusion, min_cllr, t_norm, z_norm


def three_systems(seed, trials=8000):
    mated = np.arange(trials) % 4 == 0
    scores = np.random.default_rng(seed).normal(size=(trials, 3)) + 2.5 * mated[:, None]
    return scores * [0.01, 1, 100] + [0.2, 0, -50], mated


@pytest.mark.parametrize("method", ["sum", "logistic", "svm"])
def test_fusion_comes_near_the_best_possible_and_keeps_failures(method):
    fusion, (scores, mated) = fit_fusion(*three_systems(0), method), three_systems(1)
    fused, ideal = fusion(scores), (scores / [0.01, 1, 100]).sum(axis=1)
    assert eer(fused[mated], fused[~mated]) < 1.3 * eer(ideal[mated], ideal[~mated]) < 0.03
    np.testing.assert_array_equal(fit_fusion(*three_systems(0), method)(scores), fused)
    assert np.isnan(fusion([[np.nan, 1, 1], [np.inf, -np.inf, 1]])).tolist() == [True, False]


def test_logistic_fusion_is_calibrated():
    scores, mated = three_systems(1)
    fused = fit_fusion(*three_systems(0), "logistic")(scores)
    assert cllr(fused[mated], fused[~mated]) < 1.2 * min_cllr(fused[mated], fused[~mated])


def test_a_higher_score_never_lowers_the_svm_even_far_from_its_data():
    scores, mated = three_systems(0)
    fusion, rng = fit_fusion(scores, mated), np.random.default_rng(0)
    points = scores.mean(axis=0) + rng.standard_cauchy((5000, 3)) * scores.std(axis=0)
    for step in np.diag(scores.std(axis=0)):
        assert (fusion(points + rng.uniform(0.01, 3, (5000, 1)) * step) > fusion(points)).all()
    assert fusion([[10, 1e3, 1e5]])[0] > fusion(scores).max()


@pytest.mark.parametrize("method", ["sum", "logistic", "svm"])
def test_fusion_of_very_few_or_constant_scores(method):
    first, second = fit_fusion([[1, 5], [0, 5], [np.nan, 5]], [True, False, True], method)([[1, 5], [0, 5]])
    assert first > second
    with pytest.raises(InputError, match="0 mated and 1 non-mated"):
        fit_fusion([[np.nan, 1], [0, 1]], [True, False], method)


def trials(*rows):
    return pd.DataFrame(
        rows, columns=["probe_template_id", "probe_subject_id", "bio_ref_subject_id", "score"]
    )


def test_z_and_t_norm_by_hand():
    table = trials(("a2", "a", "a", 7), ("a2", "a", "b", 10))
    strangers = [
        (p, p, r, s)
        for r, row in (("a", (1, 2, 3)), ("b", (0, 10, 20)))
        for p, s in zip("xyz", row, strict=True)
    ]
    assert z_norm(table, trials(*strangers)).scores.tolist() == [5, 0]
    cohort = trials(("a2", "a", "x", 1), ("a2", "a", "y", 4), ("a2", "a", "z", 7))
    assert t_norm(table, cohort).scores.tolist() == [1, 2]
    with pytest.raises(InputError, match='two different non-mated scores for reference "b"'):
        z_norm(table, trials(*strangers[:4]))
    with pytest.raises(InputError, match="must be other people"):
        z_norm(table, table)


@pytest.mark.parametrize("systems", [1, 2, 3, 5])
def test_a_grid_is_interpolated_as_scipy_does(systems):
    rng = np.random.default_rng(systems)
    grid, scores = rng.random((4,) * systems), rng.uniform(-0.2, 1.2, (200, systems))
    fusion = Fusion("svm", np.zeros(systems), np.ones(systems), np.zeros(systems), grid=grid)
    np.testing.assert_allclose(fusion(scores), map_coordinates(grid, 3 * scores.T, order=1, mode="nearest"))
