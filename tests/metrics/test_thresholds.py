from fractions import Fraction
from math import inf, nan, nextafter

import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import IsotonicRegression

from candy_bio import metrics
from candy_bio.core.errors import InputError
from candy_bio.metrics import (
    Classes,
    Criterion,
    Rate,
    choose_threshold,
    false_match_rate,
    false_non_match_rate,
)


def rates(mated, non_mated, threshold):
    """FMR and FNMR by counting, as exact fractions."""
    mated, non_mated = ([score for score in side if score == score] for side in (mated, non_mated))
    return (
        Fraction(sum(int(score >= threshold) for score in non_mated), len(non_mated)),
        Fraction(sum(int(score < threshold) for score in mated), len(mated)),
    )


def awkward_sets(count):
    """Small sets full of ties, NaN, infinities and neighbouring floats, with every attainable outcome."""
    rng = np.random.default_rng(0)
    pool = np.array([0, 1, nextafter(1, 2), 2, 3, 4, 5, -1.7e308, 1.7e308, nan, -inf, inf])
    for _ in range(count):
        mated, non_mated = ([*rng.choice(pool, rng.integers(8)), rng.choice(pool[:7])] for _ in range(2))
        cuts = [score for score in [*mated, *non_mated, inf] if score == score]
        yield mated, non_mated, {rates(mated, non_mated, cut) for cut in cuts}


def test_thresholds_are_the_best_that_brute_force_finds():
    for mated, non_mated, outcomes in awkward_sets(400):

        def at(criterion, mated=mated, non_mated=non_mated):
            return rates(mated, non_mated, choose_threshold(mated, non_mated, criterion))

        assert abs(np.subtract(*at("eer"))) == min(abs(fmr - fnmr) for fmr, fnmr in outcomes)
        assert sum(at("min-hter")) == min(map(sum, outcomes))
        for target in (0, 20, 25, 50):
            for side, name in enumerate(("fmr", "fnmr")):
                allowed = [outcome for outcome in outcomes if outcome[side] <= Fraction(target, 100)]
                if not allowed:
                    with pytest.raises(InputError, match="cannot be met"):
                        at(f"{name}={target}%")
                    continue
                found = at(f"{name}={target}%")
                assert found in allowed
                assert found[side] == max(outcome[side] for outcome in allowed)
                assert name == "fmr" or found[0] == min(fmr for fmr, _ in allowed)


def test_the_curve_and_its_area_agree_with_brute_force():
    for mated, non_mated, outcomes in awkward_sets(200):
        corners = set(zip(*metrics.det_curve(mated, non_mated), strict=True))
        assert corners - {(0, 1)} <= {(float(fmr), float(fnmr)) for fmr, fnmr in outcomes}
        wins = [(m > n) + (m == n) / 2 for m in mated for n in non_mated if m == m and n == n]
        assert metrics.auc(mated, non_mated) == pytest.approx(np.mean(wins))


@pytest.mark.parametrize(
    ("non_mated", "mated", "expected"),
    [
        ([0, 1, 2], [5, 6, 7], (3.5, 3.5, nextafter(2, 3), 5)),
        ([1, 2, 3, 4], [3, 4, 5, 6], (3.5, 3.5, 4, 4)),
        ([1, 1, 1], [1, 1], (1, 1, nextafter(1, 2), None)),
        ([0, 0, 1, 1], [1, 1, 1, 2], (0.5, 0.5, nextafter(1, 2), None)),
        ([1, 2, 3, 10], [4, 5], (4.5, 3.5, 10, 4)),
        ([5, 6, 7], [0, 1, 2], (3.5, 0, nextafter(7, 8), 0)),
    ],
)
def test_thresholds_are_bobs_wherever_it_is_right(non_mated, mated, expected):
    for criterion, threshold in zip(("eer", "min-hter", "fmr=25%", "fnmr=25%"), expected, strict=True):
        found = Criterion.parse(criterion).choose(Classes(mated, non_mated), bobs_rule=True)
        assert threshold is None or found == threshold


@pytest.mark.parametrize(
    ("mated", "criterion", "expected"),
    [
        ([6, 7], "fmr=1%", 4),
        ([1.5, 6, 7], "fmr=1%", 4),
        ([6, 7], "apcer=1%", 4),
        ([6, 7], "fmr=40%", 2),
        ([1.5], "fmr=1%", nextafter(2, 3)),
    ],
)
def test_a_target_that_rejects_every_stranger_takes_the_middle_of_the_gap(mated, criterion, expected):
    assert choose_threshold(mated, [0, 1, 2], criterion) == expected


@pytest.mark.parametrize(
    ("mated", "non_mated", "criterion", "expected"),
    [
        pytest.param(
            [0.5, 0.9], [0.1, 0.2, 0.3, 0.4, 0.6], "fmr<=15%", (0, 0.5), id="never above the target"
        ),
        pytest.param([1, 1, 1, 2], [0, 0, 1, 1], "fnmr=25%", (0.5, 0), id="tied mated scores"),
        pytest.param([2, 3, 4, 8, 9, 9], [7, 9], "min-hter", (0.5, 0.5), id="both end on one score"),
        pytest.param([inf, inf], [-inf, -inf], "eer", (0, 0), id="infinities"),
        pytest.param([0.8, 0.9], [0.1, nan, 0.2], "eer", (0, 0), id="NaN"),
        pytest.param([1, 2], [0, 3], "fmr=100%", (1, 0), id="no limit"),
    ],
)
def test_known_traps(mated, non_mated, criterion, expected):
    assert rates(mated, non_mated, choose_threshold(mated, non_mated, criterion)) == expected


def test_a_target_is_exact_where_floats_are_not():
    assert 0.29 * 100 < 29
    assert rates([200], range(100), choose_threshold([200], range(100), "fmr=29%"))[0] == Fraction(29, 100)


def test_no_cut_falls_inside_tied_scores():
    assert metrics.eer([0.5], [0.5]) == 0.5
    assert np.array(metrics.det_curve([0.5, 0.5], [0.5, 0.5])).T.tolist() == [[1, 0], [0, 1]]


def test_each_rate_has_its_own_denominator_and_nan_is_in_neither():
    assert false_non_match_rate([1] * 90 + [0] * 10, threshold=1) == Rate(10, 100)
    assert false_match_rate([1] + [0] * 9, threshold=1) == Rate(1, 10)
    assert false_non_match_rate([nan, 0.9], threshold=0.5) == Rate(0, 1)
    assert false_match_rate([], threshold=0.5).rate is None
    with pytest.raises(InputError, match="no non-mated scores"):
        metrics.eer([1], [nan])


@pytest.mark.parametrize(
    "text", ["", "far", "fmr", "fmr=1", "fmr=-1%", "fmr=101%", "apcer=1%", "threshold=nan"]
)
def test_a_bad_criterion_is_refused(text):
    with pytest.raises(InputError, match="criterion"):
        Criterion.parse(text, "verification")


def test_separation_figures_by_hand():
    assert metrics.d_prime([3, 5], [-1, 1]) == 4
    assert metrics.d_prime([inf], [0]) is None
    assert metrics.cllr([0, 0], [0]) == pytest.approx(1)
    assert metrics.cllr([np.log(3), inf], [-np.log(3), -inf]) == pytest.approx(np.log2(4 / 3) / 2)
    assert metrics.min_cllr([3, 4], [1, 2]) == 0
    assert metrics.min_cllr([1, 2], [3, 4]) == pytest.approx(1)


def test_min_cllr_is_cllr_after_isotonic_regression():
    rng = np.random.default_rng(0)
    for decimals in (0, 1, 5):
        mated, non_mated = rng.normal(1.5, size=200).round(decimals), rng.normal(size=900).round(decimals)
        fit = IsotonicRegression().fit(np.r_[mated, non_mated], np.r_[np.ones(200), np.zeros(900)])
        with np.errstate(divide="ignore"):
            ratios = [
                np.log(p) - np.log1p(-p) - np.log(200 / 900) for p in map(fit.predict, (mated, non_mated))
            ]
        assert metrics.min_cllr(mated, non_mated) == pytest.approx(metrics.cllr(*ratios))


def test_the_epc_takes_its_thresholds_from_dev():
    dev, evaluation = Classes([2, 4], [1, 3]), Classes([2, 2], [0, 0])
    assert metrics.epc_curve(dev, evaluation, [0.1, 0.9]).tolist() == [0, 0.5]


def test_equally_good_thresholds_are_settled_as_bob_settles_them():
    assert choose_threshold([10], [7, 10, 11], "eer") == 10.5
    assert choose_threshold([4, 6, 8, 11, 13, 14], [0, 1, 5, 7, 10, 11], "min-hter") == 7.5


def test_published_pad_files_keep_bobs_counts_where_dev_has_a_gap(real_data):
    files = {group: real_data / f"scores/vera_pad/idiap-full-{group}.txt" for group in ("dev", "eval")}
    tables = {group: metrics.read_scores(file, pad=True) for group, file in files.items()}
    assert metrics.evaluate(tables, "apcer=0.1%:bob").groups["eval"]["apcer"].errors == 5


@pytest.mark.parametrize("columns", [{}, {"failure": ""}, {"person": "a"}])
def test_the_rule_does_not_depend_on_a_files_columns(columns):
    scores = pd.DataFrame({"is_bonafide": [True, True, False, False], "score": [6, 7, 1, 2], **columns})
    assert metrics.evaluate({"dev": scores}, "apcer=1%").threshold == 4
    assert metrics.evaluate({"dev": scores}, "apcer=1%:Bob").threshold == nextafter(2, 3)


@pytest.mark.parametrize("criterion", ["fmr=1%:alice", "fmr=1%:", "bpcer=1%:bob"])
def test_only_a_target_on_acceptances_takes_a_rule(criterion):
    with pytest.raises(InputError, match="as in apcer=1%:bob"):
        Criterion.parse(criterion)
