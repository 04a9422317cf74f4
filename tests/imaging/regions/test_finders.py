"""The region networks, on sensors that they have not met."""

import runpy

import cv2
import numpy as np
import pandas as pd
import pytest

from candy_bio.baselines import default_region
from candy_bio.baselines.ridge import ridge
from candy_bio.core.anatomies import ANATOMIES
from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.hand import label_fingers
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.regions import views
from candy_bio.imaging.regions.finger import finger_mask
from candy_bio.metrics import eer
from candy_bio.simulation.varied.shots import Shot


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def overlaps(shots, find, numbers):
    """Of each shot's worst part; NaN where it is refused."""
    found = []
    for shot in shots:
        try:
            ours, truth = find(normalise(shot.load())), shot.labels()
            found.append(min(overlap(ours == number, truth == number) for number in numbers))
        except AcquisitionError:
            found.append(np.nan)
    return np.array(found)


def turned(image, degrees):
    side = int(np.hypot(*image.shape))
    turn = cv2.getRotationMatrix2D(np.divide(image.shape[::-1], 2).tolist(), degrees, 1)
    return cv2.warpAffine(
        image, turn + np.c_[np.zeros((2, 2)), (side - np.array(image.shape[::-1])) / 2], (side, side)
    )


def drawn_finger(seed, background=0.05):
    """A band with wavy dark lines, and its mask."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:200, :400]
    mask = np.abs(y - 100) < 55 - x / 40
    skin = 0.5 - 0.2 * ((y - 100) / 55) ** 2
    for row, reach, period, phase in rng.uniform((65, 8, 20, 0), (135, 20, 50, 6), (5, 4)):
        skin *= 1 - 0.25 * np.exp(-((y - row - reach * np.sin(x / period + phase)) ** 2) / 18)
    return np.where(mask, skin, background).astype(np.float32), mask


@pytest.mark.parametrize("scale", [0.1, 0.3, 0.6])
@pytest.mark.parametrize("centre", [(400, 300), (790, 10), (-300, 900)])
def test_warping_only_the_part_that_is_needed_changes_nothing(monkeypatch, scale, centre):
    image = np.random.default_rng(0).random((601, 803), np.float32)
    matrix = views.similarity((30, 50), centre, scale, 0.4)
    part = views.warp(image, matrix, (30, 50), cv2.BORDER_REPLICATE)
    monkeypatch.setattr(views, "_needed_part", lambda image, matrix, *_, **__: (image, matrix))
    np.testing.assert_allclose(part, views.warp(image, matrix, (30, 50), cv2.BORDER_REPLICATE), atol=0.005)


def test_a_finger_on_a_new_sensor_is_right_or_refused():
    found = overlaps([Shot("finger", 1, sensor=sensor) for sensor in range(100)], finger_mask, [1])
    assert np.mean(found > 0.9) >= 0.9 and np.sum(found < 0.7) == 0


def test_a_whole_hand_on_a_new_sensor_is_right_or_refused():
    shots = [Shot("hand", 1, hand, sensor=sensor) for hand in ("left", "right") for sensor in range(20)]
    found = overlaps(shots, label_fingers, [1, 2, 3, 4])
    assert np.mean(found > 0.7) >= 0.8 and np.sum(found < 0.5) == 0


def test_a_saturated_backlight_is_not_taken_for_the_finger():
    picture, mask = drawn_finger(0, background=1)
    picture[:, -12:] = picture[:3] = picture[-3:] = 0.25
    assert overlap(finger_mask(picture)[:, :-12], mask[:, :-12]) > 0.95


def test_a_housing_beyond_a_gap_changes_neither_mask_nor_scale():
    alone, _ = drawn_finger(0)
    beside = alone.copy()
    beside[:22, :330] = 1
    first, second = default_region("finger").transform([alone, beside])
    assert overlap(first.mask, second.mask) > 0.97
    assert first.size_in_picture == pytest.approx(second.size_in_picture, rel=0.02)


@pytest.mark.parametrize("degrees", [30, 44, 46, 90, 137, 180, -60])
def test_a_finger_matches_itself_at_any_angle(degrees):
    pipeline, pictures = ridge("finger"), [drawn_finger(seed)[0] for seed in (0, 1)]
    reference = pipeline[:-1].transform(pictures[:1])
    ((mated, stranger),) = pipeline[-1].compare(
        reference, pipeline[:-1].transform([turned(p, degrees) for p in pictures])
    )
    assert mated > 1.8 * stranger


@pytest.mark.parametrize("anatomy", ["finger", "dorsal", "palm", "crop"])
@pytest.mark.parametrize("shape", [(120, 120), (60, 150), (300, 60)])
def test_a_ready_made_crop_is_used_whole_in_its_own_proportions(anatomy, shape):
    crop = cv2.resize(drawn_finger(2)[0][65:135, 100:240], shape[::-1])
    (region,) = default_region(anatomy).transform([crop])
    width, height = cv2.boundingRect(region.mask.view(np.uint8))[2:]
    assert region.mask.sum() == width * height
    assert max(width, height) / min(width, height) == pytest.approx(max(shape) / min(shape), rel=0.05)
    assert region.size_in_picture**2 * width * height == pytest.approx(1, abs=0.05)


def test_a_crop_is_not_taken_for_four_fingers():
    with pytest.raises(AcquisitionError, match="its anatomy is crop"):
        default_region("hand").transform([drawn_finger(2)[0][65:135, 100:240]])


@pytest.mark.parametrize("anatomy", sorted(set(ANATOMIES) - {"crop"}))
def test_pictures_without_skin_are_failures(anatomy):
    y, x = np.mgrid[:240, :320]
    page = np.ones((240, 320), np.uint8)
    for row in range(40, 240, 40):
        cv2.putText(page, "no skin here", (10, row), 0, 1.2, 0, 3)
    ball = np.sqrt(np.maximum(1 - ((x - 160) ** 2 + (y - 120) ** 2) / 80**2, 0))
    for picture in (x // 40 + y // 40) % 2, x + y, page, ball, np.abs(y - 120) > 95, np.sin(x / 9) + 1:
        with pytest.raises(AcquisitionError):
            default_region(anatomy).transform([picture.astype(np.float32)])


def test_a_whole_hand_is_not_taken_for_one_finger():
    with pytest.raises(AcquisitionError, match="not a single finger"):
        finger_mask(normalise(Shot("hand", 1, sensor=7).load()))


def test_a_palm_matches_itself_on_a_second_visit_and_at_any_angle():
    pipeline = ridge("palm")
    first = pipeline[:-1].transform([Shot("hand", person, sensor=2).load() for person in (1, 2, 3)])
    pictures = [turned(Shot("hand", person, visit=2, sensor=2).load(), 100 * person) for person in (1, 2, 3)]
    scores = pipeline[-1].compare(first, pipeline[:-1].transform(pictures))
    assert np.diag(scores).min() > 1.3 * scores[~np.eye(3, dtype=bool)].max()


def test_real_fingers_match_across_two_visits(prepared_data):
    pipeline, folder = ridge("finger"), prepared_data / "finger_two_visits" / "images"
    first, second = (
        pipeline[:-1].transform([cv2.imread(str(path), 0) for path in sorted(folder.glob(f"*_{visit}_*"))])
        for visit in (1, 2)
    )
    scores, mated = pipeline[-1].compare(first, second), np.equal(*np.indices((100, 100)) // 10)
    assert eer(scores[mated], scores[~mated]) <= 0.003


def test_the_fingers_of_a_real_hand_agree_with_its_landmarks(prepared_data, real_data):
    judge, folder = runpy.run_path(str(real_data / "judge_hand.py"))["judge"], prepared_data / "hand_frames"
    for video, frame, *points in pd.read_csv(folder / "landmarks.csv").to_numpy()[::10]:
        image = normalise(cv2.imread(str(folder / "images" / f"{video}_{frame}.png"), 0))
        assert judge(label_fingers(image), np.reshape(points, (21, 2))) == "right"
