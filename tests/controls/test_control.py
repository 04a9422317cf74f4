from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from candy_bio.controls.control import Control, pooled
from candy_bio.controls.judging import detect_attacks
from candy_bio.controls.measuring import background_properties, jpeg_trace, layout_of, pixel_properties


def control(positives, negatives, first_negative=0):
    return Control(
        "file",
        0.1,
        positives=dict(enumerate(positives)),
        negatives=dict(enumerate(negatives, first_negative)),
    )


def test_it_is_the_paired_test_if_everyone_has_both_classes_and_welchs_if_nobody_has():
    first, second = np.random.default_rng(0).normal([[1], [0]], size=(2, 7))
    paired = stats.ttest_rel(first, second, alternative="greater")
    assert control(first, second).p_value == pytest.approx(paired.pvalue)
    welch = stats.ttest_ind(first, second[:4], equal_var=False)
    assert control(first, second[:4], 7).p_value == pytest.approx(stats.t.sf(welch.statistic, 3))


def test_two_people_prove_nothing_and_nor_do_equal_scores():
    assert control([1, 1], [0, 0]).verdict == "too few people to tell"
    assert control([1, 1, 1], [0, 0, 0]).beats_chance
    assert not control([0.1 + 0.2] * 5, [0.3] * 5).beats_chance


def test_repeats_of_the_same_people_add_no_evidence():
    once = control([0.9, 0.6, 0.7], [0.5, 0.55, 0.2])
    assert pooled([once] * 10, are_folds=False).p_value == pytest.approx(once.p_value)
    assert pooled([once] * 10, are_folds=True).p_value > once.p_value


@pytest.mark.parametrize("attacked", [12, 8])
def test_sets_with_no_difference_are_seldom_flagged_though_each_sitting_is_alike(attacked):
    """Five pictures of a sitting are nearly one. Counted as five, they would be flagged in about a third."""
    flagged = 0
    for seed in range(50):
        rng = np.random.default_rng(seed)
        sittings = [(person, "") for person in range(12)] + [(person, "print") for person in range(attacked)]
        rows = pd.DataFrame(np.repeat(sittings, 5, axis=0), columns=["person", "species"])
        rows["trains"] = rows["person"].astype(int) % 2 == 0
        values = np.repeat(rng.normal(size=(len(sittings), 3)), 5, axis=0)
        values[:, 0] = values[:, 0] > 0  # such as one of two sizes
        values[:, 1:] += rng.normal(0, 0.05, (len(rows), 2))
        properties = pd.DataFrame(values).to_dict("records")
        flagged += detect_attacks("file", rows, properties).beats_chance
    assert flagged <= 1  # three such controls must stay within 5%


@pytest.mark.parametrize("quality", [30, 75, 95])
def test_a_jpeg_leaves_a_trace_that_outlasts_cropping_and_a_deeper_file(hands, quality):
    picture = hands.picture(0, np.random.default_rng(quality))
    saved = cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 0)
    for again in (saved, saved[3:, 5:], saved.astype(np.uint16) * 257):
        assert pixel_properties(again)["traces of JPEG"]
    doubled = picture.repeat(2, axis=0).repeat(2, axis=1)
    for never in (picture, cv2.GaussianBlur(picture, (0, 0), 2), doubled, picture[:20], picture * 0):
        assert jpeg_trace(never) < 0.05


@pytest.mark.parametrize("turns", [0, 1])
def test_the_background_owes_nothing_to_the_skin(hands, turns):
    picture = np.rot90(hands.picture(0, np.random.default_rng(0)), turns).copy()
    picture[:6, -6:] = 90
    seen = background_properties(layout_of(picture))
    assert seen.pop("top right: bright spot") == pytest.approx((90 - 20) / 255, abs=0.01)
    assert max(seen.values()) < 30 / 255


def test_a_control_is_cleared_only_by_enough_people_and_a_poor_rate():
    assert replace(control([1, 0] * 4, [0, 1] * 4), eer=0.5).verdict == "does not beat chance"
    no_errors_on_three = replace(control([0.9, 0.6, 0.55], [0.1, 0.5, 0.4]), eer=0.0)
    no_skill_on_seven = replace(control([0.5] * 7, [0.5] * 7), eer=0.5)
    few_errors_on_eight = replace(control([1] * 7 + [0], [0] * 7 + [1]), eer=0.125)
    for one in (no_errors_on_three, no_skill_on_seven, few_errors_on_eight):
        assert (one.beats_chance, one.is_conclusive, one.verdict) == (False, False, "too few people to tell")
