import numpy as np
import pytest

from candy_bio import InputError, LitFrames, Region
from candy_bio.imaging.degradations import degrade

GREY = np.full((200, 200), 100.0)
GREY[:10] = 200  # too many pixels to be specks, so this is white


def test_each_level_means_what_its_unit_says():
    point = np.zeros((41, 41))
    point[20, 20] = 7
    spread = degrade(point, "blur", 3).sum(axis=0) @ (np.arange(41) - 20) ** 2
    assert spread == pytest.approx(9, rel=0.01)
    assert degrade(GREY, "noise", 5)[10:].std() == pytest.approx(0.05, rel=0.02)
    dimmed = degrade(GREY, "dim", 4)[10:]
    assert dimmed.mean() == pytest.approx(0.125, rel=0.01)
    assert dimmed.var() == pytest.approx(0.5 * 3 / 10_000 / 16 + 1 / 255**2 / 12, rel=0.05)
    assert np.unique(degrade(np.indices((8, 8)).sum(axis=0) % 2, "shrink", 2)).tolist() == [0.5]
    texture = np.random.default_rng(0).random((32, 32))
    errors = [np.abs(degrade(texture, "jpeg", quality) - texture).mean() for quality in (100, 50, 5)]
    assert errors[0] < 0.005 < errors[1] < errors[2]


def test_a_mask_and_the_lights_turn_with_the_picture():
    image = np.arange(25.0).reshape(5, 5)
    turned = degrade(Region(image, image < 7), "turn", 90)
    np.testing.assert_allclose(turned, np.rot90(image) / 24, atol=1e-6)
    np.testing.assert_array_equal(turned.mask, np.rot90(image < 7))
    frames = degrade(LitFrames(image[None], np.array([[1.0, 0, 1]]), {850: image}), "turn", 90)
    np.testing.assert_allclose(frames.lights, [[0, 1, 1]], atol=1e-9)  # what was on the right is now above
    np.testing.assert_allclose(frames.bands[850], turned)


def test_a_shift_moves_the_picture_and_its_mask_that_far_in_any_direction():
    point, moves = np.zeros((41, 41)), []
    point[20, 20] = 1
    for seed in range(30):
        shifted = degrade(Region(point, point > 0), "shift", 10, seed)
        np.testing.assert_array_equal(shifted, shifted.mask)  # so it is not blurred either
        moves += list(np.argwhere(shifted.mask) - 20)
    assert np.hypot(*np.transpose(moves)) == pytest.approx([10] * 30, abs=0.71)
    assert {(1, 1), (1, -1), (-1, 1), (-1, -1)} <= set(map(tuple, np.sign(moves)))


@pytest.mark.parametrize("percent", [0, 10, 25, 100])
def test_an_occlusion_covers_that_share_wherever_it_falls(percent):
    covered = [degrade(np.eye(100, 300) + 1, "occlude", percent, seed) == 0 for seed in range(5)]
    assert np.mean(covered, axis=(1, 2)) == pytest.approx([percent / 100] * 5, abs=0.003)
    assert np.array_equal(covered[0], covered[1]) == (percent in (0, 100))


@pytest.mark.parametrize(("kind", "alike"), [("shift", True), ("occlude", True), ("noise", False)])
def test_a_captures_frames_move_and_are_covered_together(kind, alike):
    image = np.random.default_rng(0).random((30, 30))
    frames = degrade(LitFrames(np.stack([image, image]), np.eye(3)[:2], {}), kind, 9)
    assert np.array_equal(*frames.images) == alike


@pytest.mark.parametrize(
    ("kind", "level"), [("fog", 1), ("blur", -1), ("blur", "x"), ("dim", 0.5), ("noise", np.nan)]
)
def test_what_is_no_degradation_is_refused(kind, level):
    with pytest.raises(InputError, match=kind):
        degrade(GREY, kind, level)
