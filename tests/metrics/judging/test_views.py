"""Pooling, discarding, ratios, ranking and open-set curves, against answers found by other means."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from candy_bio import metrics
from candy_bio.core.errors import InputError
from candy_bio.metrics import Classes, Rate, ScoreTable
from candy_bio.metrics.judging.chosen_figures import ChosenFigure
from candy_bio.metrics.judging.comparison import above_zero
from candy_bio.metrics.judging.discarding import discard_figures
from candy_bio.metrics.judging.figures import Decisions
from candy_bio.metrics.rates import combine
from candy_bio.metrics.table.pooling import pooled_table


def comparisons(seed, separation=1.5, people=12, enrolled=None, shots=4):
    rows = [
        (f"{p}/{n}", str(p), str(r))
        for p in range(people)
        for n in range(shots)
        for r in range(enrolled or people)
    ]
    table = pd.DataFrame(rows, columns=["probe_template_id", "probe_subject_id", "bio_ref_subject_id"])
    mated = table.probe_subject_id == table.bio_ref_subject_id
    return table.assign(
        score=(np.random.default_rng(seed).normal(size=len(table)) + separation * mated).round(1)
    )


def test_errors_against_discard_by_hand():
    frame = pd.DataFrame(
        {
            "label": [1] * 10 + [1, 0],
            "score": [0, 9, 0, 9, 9, 9, 9, 9, 9, 0, np.nan, 9],
            "probe_q": [9, 2, 2, 4, 5, 6, 7, 8, 9, 10, 0, 0],
            "bio_ref_q": [np.nan] + [9] * 11,
        }
    )
    curve = metrics.discard_curve(frame, threshold=5, quality="q")
    assert curve.discarded[:4].tolist() == [0, 0.1, 0.3, 0.4]  # the empty cell first, and the two 2s together
    assert curve.rate[:4] == pytest.approx([3 / 10, 2 / 9, 1 / 7, 1 / 6])
    assert discard_figures(ScoreTable.of(frame), 5, "q") == pytest.approx(
        {"limit": 0.2, "partial_area": 0.03 + 0.2 / 9, "random_area": 0.06, "ideal_area": 0.03 + 0.2 / 9}
    )
    assert curve.partial_area(0.35) == pytest.approx(0.03 + 0.4 / 9 + 0.05 / 7)
    with pytest.raises(InputError, match='q "good" is not a number'):
        metrics.discard_curve(frame.assign(probe_q="good"), threshold=5, quality="q")


def test_the_ratio_interval_is_where_a_scaled_difference_reaches_zero():
    worst, best = Rate(30, 200), Rate(12, 300)
    found = metrics.worst_to_best({"young": best, "old": worst, "nobody": Rate(0, 0)})
    assert (found["worst"], found["best"], found["ratio"]) == ("old", "young", pytest.approx(3.75))
    (low, high), (its_low, its_high) = worst.interval, best.interval
    ends = [
        brentq(lambda r: 0.15 - r * 0.04 - np.hypot(0.15 - low, r * (its_high - 0.04)), 1, 4),
        brentq(lambda r: 0.15 - r * 0.04 + np.hypot(high - 0.15, r * (0.04 - its_low)), 4, 99),
    ]
    assert found["ratio"].interval == pytest.approx(ends)
    perfect = metrics.worst_to_best({"a": worst, "b": Rate(0, 300)})["ratio"]
    assert perfect == perfect.interval[1] == np.inf and 1 < perfect.interval[0] < 20
    assert metrics.worst_to_best({"a": Rate(0, 9), "b": Rate(0, 9)})["ratio"] is None


@pytest.mark.parametrize("true", [(0.1, 0.1, 0.1, 0.1), (0.05, 0.1, 0.2)])
def test_the_ratio_interval_covers_the_true_ratio(true):
    counts = np.random.default_rng(0).binomial(300, true, (200, len(true)))
    found = [metrics.worst_to_best({str(g): Rate(int(n), 300) for g, n in enumerate(row)}) for row in counts]
    assert (
        np.mean(
            [one["ratio"].interval[0] <= max(true) / min(true) <= one["ratio"].interval[1] for one in found]
        )
        > 0.94
    )


def test_pooled_counts_add_up_and_repeats_narrow_no_interval():
    tables, cuts = [ScoreTable.of(comparisons(seed)) for seed in (0, 1)], [0.7, 1.2]

    def figures(table, cut):
        return metrics.evaluate({"eval": table}, f"threshold={cut}").groups["eval"]

    each, pooled = list(map(figures, tables, cuts)), figures(pooled_table(tables, cuts, repeats=2), 0)
    thrice = figures(pooled_table(tables[:1] * 3, [0.7] * 3, repeats=3), 0)
    for key in ("fmr", "fnmr", "fta"):
        assert pooled[key] == Rate(sum(one[key].errors for one in each), sum(one[key].trials for one in each))
        assert thrice[key].interval == pytest.approx(each[0][key].interval)


@pytest.mark.parametrize("repeats", [2, 3, 5])
@pytest.mark.parametrize("seed", range(4))
def test_identical_repeats_leave_the_eers_interval_as_it_is(seed, repeats):
    table = ScoreTable.of(comparisons(seed))
    repeated = pooled_table([table] * repeats, [0.7] * repeats, repeats=repeats)
    once, pooled = (metrics.evaluate({"dev": one}).groups["dev"]["eer"] for one in (table, repeated))
    assert pooled.interval == pytest.approx(once.interval)


@pytest.mark.parametrize("rank", [1, 3])
def test_fnir_against_fpir_by_brute_force(rank):
    frame = comparisons(0, enrolled=8)
    frame.loc[frame.probe_template_id.isin(["0/0", "11/0"]), "score"] = np.nan
    scores, mates = frame.score.to_numpy().reshape(48, 8), np.repeat(range(12), 4)
    points = set()
    for cut in [*np.unique(frame.score.dropna()), 99]:
        found = [
            row[mate] >= cut and (row >= row[mate]).sum() <= rank
            for row, mate in zip(scores[:32], mates, strict=False)
        ]
        points.add(((scores[32:] >= cut).any(axis=1).mean(), 1 - np.mean(found)))
    corners = np.transpose(metrics.open_set_curve(frame, rank=rank))
    points = np.array(sorted(points))
    assert all(np.isclose(points, corner).all(axis=1).any() for corner in corners)
    assert all((corners <= point + 1e-9).all(axis=1).any() for point in points)
    with pytest.raises(InputError, match="--unenrolled"):
        metrics.open_set_curve(comparisons(0))


def test_a_finger_that_only_meets_its_namesakes_is_searched_among_them():
    parts = [
        comparisons(seed).assign(probe_finger=finger, bio_ref_finger=finger)
        for seed, finger in enumerate(("index", "ring"))
    ]
    both = pd.concat(parts, ignore_index=True)
    for name in ("probe_template_id", "probe_subject_id", "bio_ref_subject_id"):
        both[name] += both.probe_finger
    together, *apart = (metrics.identification_figures(one, threshold=0) for one in (both, *parts))
    assert (together["gallery"], together["misses"]) == (
        12,
        Rate(sum(one["misses"].errors for one in apart), 96),
    )


@pytest.mark.parametrize("beta", [0.5, 0.8])
def test_the_epsc_by_brute_force(beta):
    rng = np.random.default_rng(0)
    dev, evaluated = (
        [rng.normal(mean, size=size) for mean, size in ((2, 37), (0, 101), (1.5, 23))] for _ in "12"
    )
    evaluated[2][0] = np.nan

    def parts(group, cut, w):
        mated, non_mated, attacks = group
        far = w * np.mean(attacks >= cut) + (1 - w) * np.mean(non_mated >= cut)
        return beta * far, (1 - beta) * np.mean(mated < cut)

    scores, weights, expected = np.sort(np.concatenate(dev)), [0.1, 0.45, 0.9], []
    for w in weights:
        cut = min((scores[1:] + scores[:-1]) / 2, key=lambda cut: abs(np.subtract(*parts(dev, cut, w))))
        expected.append((sum(parts(evaluated, cut, w)), np.mean(evaluated[2] >= cut)))
    found = metrics.epsc_curve(
        *((Classes(*group[:2]), group[2]) for group in (dev, evaluated)), weights, beta
    )
    np.testing.assert_allclose(np.transpose(found), expected)


def test_each_chosen_figure_is_what_counting_gives():
    frame = comparisons(0)
    table, mated = ScoreTable.of(frame), (frame.probe_subject_id == frame.bio_ref_subject_id).to_numpy()
    genuine, impostors = frame.score[mated], frame.score[~mated]
    cut = min(score for score in frame.score if (impostors >= score).mean() <= 0.05)
    expected = {
        "EER": metrics.eer(genuine, impostors),
        "fmr": (impostors >= 1).mean(),
        "hter": ((impostors >= 1).mean() + (genuine < 1).mean()) / 2,
        "fnmr @ fmr=5%": (genuine < cut).mean(),
        "rank-1": np.mean(
            (frame.score.to_numpy().reshape(48, 12) >= genuine.to_numpy()[:, None]).sum(axis=1) == 1
        ),
        "d'": metrics.d_prime(genuine, impostors),
        "auc": metrics.auc(genuine, impostors),
        "tar": (genuine >= 1).mean(),
    }
    found = {text: ChosenFigure.parse(text, "verification").value(Decisions(table, 1.0)) for text in expected}
    assert found == pytest.approx(expected)
    pad = pd.DataFrame({"attack_type": [*"aabbbb", "", ""], "score": [1, 0, 1, 0, 0, 0, 1, 0]})
    pad = ScoreTable.of(pad.assign(is_bonafide=pad.attack_type == ""))
    assert [ChosenFigure.parse(text, "pad").value(Decisions(pad, 1)) for text in ("apcer", "acer")] == [
        0.5,
        0.5,
    ]
    for text in ("apcer", "rank-0", "eer@fmr=1%", "rank-1@fmr=1%", "auc-with-pad"):
        with pytest.raises(InputError, match="is not a figure"):
            ChosenFigure.parse(text, "verification")


@pytest.mark.parametrize("seed", range(6))
def test_a_point_of_the_curve_is_the_best_that_any_threshold_gives(seed):
    frame = comparisons(seed, people=8, enrolled=6, shots=3)
    frame.loc[frame.probe_template_id == "0/0", "score"] = np.nan
    table = ScoreTable.of(frame)
    curve = []
    for cut in [*np.unique(frame.score.dropna()), 99]:
        figures = metrics.evaluate({"dev": table}, f"threshold={cut}", rank=1).groups["dev"]
        curve.append(figures | figures["identification"])
    for accepts, rejects in (("fmr", "fnmr"), ("far", "frr"), ("fpir", "fnir")):
        for limited, other in ((accepts, rejects), (rejects, accepts)):
            for target in (0, 0.011, 0.21, 0.51):
                within = [point[other].rate for point in curve if point[limited].rate <= target]
                figure = ChosenFigure.parse(f"{other}@{limited}={target}", "verification")
                assert figure.value(Decisions(table, 0)) == min(within, default=None)


def test_a_point_of_the_curve_accepts_mated_scores_that_bobs_threshold_leaves_below_it():
    evaluated = Decisions(ScoreTable.from_arrays([4, 5], [1, 2, 3, 10]), 0)
    texts = ("fnmr@fmr=25%", "tar@far=25%", "fnmr@fmr=25%:bob")
    assert [ChosenFigure.parse(text, "verification").value(evaluated) for text in texts] == [0, 1, 1]
    pad = pd.DataFrame({"attack_type": [*"aabbbb", "", ""], "score": [4, 9, 1, 1, 1, 1, 3, 5]})
    evaluated = Decisions(ScoreTable.of(pad.assign(is_bonafide=pad.attack_type == "")), 0)
    texts = ("bpcer@apcer=50%", "bpcer@apcer-pooled=50%", "apcer@bpcer=50%")
    assert [ChosenFigure.parse(text, "pad").value(evaluated) for text in texts] == [0.5, 0, 0.5]


def test_every_figure_of_a_result_can_be_chosen_by_its_name():
    table = ScoreTable.from_arrays([0, 7, 8, 9, np.nan], [1, 2, 6], attacks=[3, 9, 9])
    table = replace(table, pad_scores=np.array([1, 1, -1, 1, 1, 1, 1, 1, -1, -1, 1.0]))
    pad = pd.DataFrame({"attack_type": [*"aabbb", "", ""], "score": [4, 9, 1, 1, np.nan, 3, 7]})
    for scores, gate in ((table, 0), (ScoreTable.of(pad.assign(is_bonafide=pad.attack_type == "")), None)):
        figures = metrics.evaluate({"dev": scores}, "threshold=5", pad_threshold=gate).groups["dev"]
        figures |= {f"{name}-with-pad": one for name, one in figures.get("with_pad", {}).items()}
        expected = {name: getattr(one, "rate", one) for name, one in figures.items() if type(one) is not dict}
        evaluated = Decisions(scores, 5, gate)
        assert {name: ChosenFigure.parse(name, scores.task).value(evaluated) for name in expected} == expected


def test_a_gap_is_the_paired_difference_in_any_row_order():
    strong, weak = comparisons(0, 3), comparisons(1, 1).sample(frac=1, random_state=0)
    gap = ChosenFigure("hter", "verification").gap(
        [Decisions(ScoreTable.of(strong), 1.5)], [Decisions(ScoreTable.of(weak), 0.5)]
    )
    expected = metrics.paired_difference(strong, weak, thresholds=(1.5, 0.5)).half_total
    total = combine(*zip(*gap, strict=True))
    assert (total, *total.interval) == pytest.approx((expected, *expected.interval))


def test_holm_steps_down_from_the_clearest_gap():
    def gap(worse):
        return [(Rate(worse, 500), 1), (Rate(10, 500), -1)]

    def p_value(worse):
        return 2 * brentq(lambda tail: combine(*zip(*gap(worse), strict=True), tail).interval[0], 1e-9, 0.4)

    assert p_value(40) < 0.05 / 3 < p_value(24) < 0.05 / 2 < p_value(23) < 0.05
    assert above_zero([gap(23)], 1) == [True]
    assert above_zero([gap(23), gap(24), gap(40)], 3) == [True, True, True]  # Bonferroni would find one
    assert above_zero([gap(23), gap(24), gap(12)], 3) == [False, False, False]


def test_riapar_is_a_sum_of_two_rates_and_may_pass_one():
    table = ScoreTable.from_arrays([0, 9, 9, 9], [1, 1], attacks=[9] * 5)
    figures = metrics.evaluate({"dev": table}, "threshold=5").groups["dev"]
    assert figures["riapar"] == 1.25
    assert figures["riapar"].interval[1] == pytest.approx(1 + figures["frr"].interval[1])
