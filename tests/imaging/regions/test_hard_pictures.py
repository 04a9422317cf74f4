"""Small hands, spread fingers, shadows and palms without fingers, which can all mislead a finder."""

import runpy

import cv2
import numpy as np
import pandas as pd
import pytest

from candy_bio.baselines import DorsalRegion, default_region
from candy_bio.core.errors import AcquisitionError
from candy_bio.database import read_image
from candy_bio.imaging.hand import label_fingers
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.regions.closing_in import first_success
from candy_bio.imaging.regions.skin import skin_mask
from candy_bio.simulation import dorsal_catalogue
from candy_bio.simulation.people.hands import palmar_skin
from candy_bio.simulation.people.persons import Person
from candy_bio.simulation.truth import HAND
from candy_bio.simulation.varied.draws import Draws
from candy_bio.simulation.varied.hands.hard_scenes import closed_gesture
from candy_bio.simulation.varied.hands.skeleton import Gesture
from candy_bio.simulation.varied.hands.whole_hand import hand_layer

SHAPE = (240, 320)


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def hand(seed, zoom=0.85, **gesture):
    skin = palmar_skin(Person(1, 0, "dataset"), "right", 0)
    draws = Draws(*np.random.default_rng(seed).spawn(4))
    return hand_layer(draws, skin, SHAPE, seed % 2, gesture=Gesture(**gesture), zoom=zoom)


def worst_finger(sketch):
    """The least overlap of a finger with its truth, or NaN if the hand is refused."""
    try:
        found = label_fingers(normalise(sketch.light))
    except AcquisitionError:
        return np.nan
    return min(overlap(found == number, sketch.labels == number) for number in (1, 2, 3, 4))


def palm_in_picture(picture):
    """The mask of the pixels that the palm's region shows."""
    ((to_canvas, inside),) = default_region("palm").placements(normalise(picture))
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(inside.view(np.uint8), to_canvas[:2], picture.shape[::-1], flags=flags) > 0


def test_attempts_stop_at_the_first_success_and_the_last_failure_is_raised():
    def fail(reason):
        raise AcquisitionError(reason)

    assert first_success([lambda: fail("a"), lambda: 2, lambda: 1 / 0]) == 2
    with pytest.raises(AcquisitionError, match="b"):
        first_success([lambda: fail("a"), lambda: fail("b")])


@pytest.mark.parametrize("frame", [(400, 400), (300, 700), (900, 600)])
def test_a_small_hand_in_a_large_frame_has_the_outline_that_it_has_close_up(frame):
    close = cv2.resize(normalise(dorsal_catalogue(1).source[0].load()), (160, 120))
    margins = (0, frame[0] - 120), (90, frame[1] - 250)
    far = np.pad(close, margins, constant_values=np.quantile(close, 0.05))
    assert overlap(skin_mask(far), np.pad(skin_mask(close), margins)) > 0.9


def test_widely_spread_fingers_are_found():
    worst = np.array([worst_finger(hand(seed, spread=(20, 15, 30)).before(0.05)) for seed in range(20)])
    assert np.sum(worst > 0.7) >= 19 and not np.any(worst < 0.5)


def test_a_cast_shadow_is_not_taken_for_fingers():
    def before_a_wall(layer, shift):
        shadow = cv2.GaussianBlur(np.roll(layer.cover, shift, axis=(0, 1)), (0, 0), 1.5)
        return layer.before(1.4 * (1 - 0.6 * shadow))

    scenes = [before_a_wall(hand(seed, spread=(8, 8, 8)), (9 * (-1) ** (seed // 2), 5)) for seed in range(20)]
    worst = np.array([worst_finger(scene) for scene in scenes])  # the shadow is about as bright as the skin
    assert np.sum(worst > 0.7) >= 16 and np.all(worst > 0.5)


def test_hands_with_rolled_up_fingers_have_no_four_fingers():
    rng = np.random.default_rng(5)
    for seed in range(12):
        with pytest.raises(AcquisitionError):
            label_fingers(normalise(hand(seed, **closed_gesture(rng)._asdict()).before(0.05).light))


def test_real_closed_hands_have_no_four_fingers(real_data):
    for file in (real_data / "hand_photographs" / "closed").iterdir():
        with pytest.raises(AcquisitionError):
            label_fingers(normalise(read_image(file)))


@pytest.mark.parametrize("background", [0.05, 1.5])
@pytest.mark.parametrize("seed", range(5))
def test_cutting_off_the_fingers_leaves_the_palms_square_in_its_place(seed, background):
    scene = hand(seed, spread=(4, 4, 4)).before(background)
    left, top, width, height = cv2.boundingRect((scene.labels == HAND).view(np.uint8))
    margin = max(width, height) // 9
    frame = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    assert overlap(palm_in_picture(scene.light[frame]), palm_in_picture(scene.light)[frame]) > 0.75


def test_real_palms_with_only_the_bases_of_their_fingers_are_right_or_refused(real_data):
    judge, folder = runpy.run_path(str(real_data / "judge_hand.py")), real_data / "hand_photographs"
    rows = pd.read_csv(folder / "landmarks.csv", dtype={"name": str}).to_numpy()
    held_out = [row for row in rows if int(row[0][2:]) // 100 % 3 == 0]
    verdicts = []
    for name, *points in held_out:
        whole = read_image(folder / "open" / f"{name}.jpg")
        picture, points = judge["with_finger_bases"](whole, np.reshape(points, (21, 2)))
        try:
            (region,) = default_region("palm").transform([picture])
            verdicts.append(judge["judge_palm"](region.to_picture, points).partition(":")[0])
        except AcquisitionError:
            verdicts.append("refused")
    assert verdicts.count("right") >= 0.9 * len(held_out) and verdicts.count("wrong") <= 0.02 * len(held_out)


def test_a_hand_of_few_pixels_is_not_enlarged_in_full():
    rows, columns = np.indices((100, 100)) - 50
    picture = np.where(np.hypot(rows, columns) < 20, 0.8 + 0.1 * np.sin(rows / 3), 0.02)
    for full_zoom, expected in (None, 48 / 20), (3, 48 / 20), (1.4, (1.4 * 48 / 20) ** 0.5):
        (region,) = DorsalRegion("otsu", full_zoom=full_zoom).transform([picture])
        assert 1 / region.to_picture[0, 0] == pytest.approx(expected, rel=0.05)


def test_real_fists_are_found_among_knees_and_sleeves(real_data):
    for file in sorted((real_data / "fists" / "images").glob("*_1.png")):
        mask = skin_mask(normalise(read_image(file)))
        assert 0.06 < mask.mean() < 0.25 and not mask[125:].any()  # the floor is below
