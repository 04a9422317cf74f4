import cv2
import numpy as np
import pytest

from candy_bio.core.errors import AcquisitionError
from candy_bio.hardware import Presentation, SimulatedStation
from candy_bio.hardware.quality import assess, blur_px, check_quality, movement_px
from candy_bio.rigs import load_rig
from candy_bio.simulation.varied.shots import Shot

RIG = load_rig()


def recorded(subject):
    station = SimulatedStation(RIG)
    station.expect(subject)
    return station.record()


@pytest.fixture(scope="module")
def hand():
    return recorded(Presentation("001"))


def changed(frames, change, only=range(14)):
    return frames | {"left": [change(f) if i in only else f for i, f in enumerate(frames["left"])]}


def mitten(frame):
    return cv2.morphologyEx(frame, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (91, 91)))


@pytest.mark.parametrize(
    ("change", "only", "problem"),
    [
        (np.zeros_like, range(14), "no hand in view"),
        (lambda frame: frame // 12, range(14), "too dark"),
        (lambda frame: frame // 12, [11], "too dark"),
        (lambda frame: (frame * 3).clip(0, 1023), range(14), "overexposed"),
        (lambda frame: np.full_like(frame, 1023), range(14), "overexposed"),
        (lambda frame: cv2.GaussianBlur(frame, (0, 0), 5), range(14), "out of focus"),
        (mitten, [0], "show four fingers"),
        (lambda frame: np.roll(frame, 9, axis=0), [7], r"moved by [23]\.\d mm"),
        (lambda frame: np.roll(frame, 9, axis=1), [13], r"moved by [23]\.\d mm"),
    ],
)
def test_each_fault_is_named_with_its_camera(hand, change, only, problem):
    with pytest.raises(AcquisitionError, match=rf"{problem}.*\[camera left\]"):
        check_quality(RIG, changed(hand, change, only))


def test_a_good_hand_passes_and_an_empty_rig_does_not(hand):
    check_quality(RIG, hand)
    with pytest.raises(AcquisitionError, match=r"^no hand in view \[camera left, right\]$"):
        check_quality(RIG, recorded("nothing"))


@pytest.mark.parametrize("anatomy", ["finger", "dorsal", "palm"])
def test_each_anatomy_is_checked_without_a_stated_scale(anatomy):
    rig = load_rig(anatomy)
    station = SimulatedStation(rig)
    station.expect(Presentation("001"))
    (frame,) = station.record()["main"]
    check_quality(rig, {"main": [frame]})
    faults = {
        "overexposed": cv2.multiply(frame, 5),
        "too dark": frame // 12,
        "out of focus": cv2.GaussianBlur(frame, (0, 0), 12),
        "in view": np.zeros_like(frame),
    }
    for problem, spoilt in faults.items():
        with pytest.raises(AcquisitionError, match=problem):
            check_quality(rig, {"main": [spoilt]})


def test_a_dark_palm_is_measured_and_not_the_bright_wall_behind_it():
    shot, rig = Shot("hand", 1, sensor=3), load_rig("palm")
    frame = cv2.multiply(shot.load(), 1.5)
    assert np.mean(frame == 255) > 0.2
    found = assess(rig, rig.cameras[0], rig.sequence, [frame])
    assert found.level == pytest.approx(np.median(frame[shot.labels() > 0]) / 255, abs=0.05)
    assert not any("overexposed" in problem for problem in found.problems)


@pytest.mark.parametrize("sigma", [1.5, 3, 5])
def test_the_blur_of_a_step_edge_is_measured(sigma):
    disc = cv2.circle(np.zeros((240, 320), np.float32), (160, 120), 80, 1, -1)
    assert blur_px(cv2.GaussianBlur(disc, (0, 0), sigma), disc > 0) == pytest.approx(sigma, rel=0.15)


def test_movement_is_measured_against_a_background_that_stays():
    room = np.random.default_rng(0).uniform(5, 40, (30, 40)).repeat(8, axis=0).repeat(8, axis=1)
    still, moved = (cv2.circle(room.copy(), centre, 60, 600, -1) for centre in ((160, 120), (166, 128)))
    assert movement_px([still, moved * 0.6, still], still > 100) == pytest.approx(10, abs=0.5)


def test_moving_the_light_round_a_real_figurine_is_not_movement(real_data):
    folder = real_data / "photometric/cat"
    frames = [cv2.imread(str(folder / f"{n:02}.png"), cv2.IMREAD_GRAYSCALE) for n in (0, 2, 4, 10)]
    assert movement_px(frames, frames[1] > 20) < 3
