import numpy as np
import pytest

from candy_bio.hardware.live.evidence import doubt_about_detector, doubt_about_matcher
from candy_bio.metrics import ScoreTable


def impostors(count):
    return ScoreTable.from_arrays([9.0], np.linspace(-1, 1, count))


@pytest.mark.parametrize(
    ("count", "threshold", "doubt"),
    [
        (24, 4, ""),
        (24, 1.1, "too few to measure an FMR of 0.1%"),
        (1000, 1.1, ""),
        (1000, 0.8, "accepts 100 of"),
    ],
)
def test_a_threshold_needs_enough_impostors_or_a_clear_gap(count, threshold, doubt):
    found = doubt_about_matcher({"dev": impostors(count), "eval": impostors(count)}, "fmr=0.1%", threshold)
    assert doubt in found and bool(found) == bool(doubt)


def test_a_detector_must_have_stopped_attacks_that_it_did_not_train_on():
    with_attacks, without = (
        ScoreTable.from_arrays([9.0], [], np.arange(10.0)),
        ScoreTable.from_arrays([9.0], []),
    )
    assert not doubt_about_detector({"train": with_attacks, "eval": with_attacks}, "eer", 8)
    assert "accepts 3 of the 10" in doubt_about_detector(
        {"train": with_attacks, "eval": with_attacks}, "eer", 7
    )
    assert "no attack outside" in doubt_about_detector({"train": with_attacks, "eval": without}, "eer", 8)
