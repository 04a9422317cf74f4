import cv2
import numpy as np
import pytest

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.hand import label_fingers
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.regions.grooves import follow_grooves
from candy_bio.simulation import candy_catalogue

LENGTHS = {1: 170, 2: 195, 3: 175, 4: 125}


def drawn_hand(lengths=LENGTHS, spread=0.0, thumb=False, arm=60):
    """A picture and its labels. Each finger is brightest along its middle, and is 44 pixels wide."""
    labels = np.zeros((400 + arm, 520), np.uint8)
    picture = np.zeros(labels.shape, np.float32)
    for finger, length in lengths.items():
        base, lean = np.array([150 + 43 * finger, 260]), np.radians(spread * (finger - 2.5))
        tip = base + (length - 22) * np.array([np.sin(lean), -np.cos(lean)])
        inside = cv2.line(np.zeros_like(labels), base, tip.round().astype(int), 1, 44)
        picture = np.maximum(
            picture, inside * (0.6 + cv2.distanceTransform(inside, cv2.DIST_L2, 3) ** 0.5 / 12)
        )
        labels[inside > 0] = finger
    picture[260:400, 171:344] = picture[400:, 200:320] = 0.95
    labels[260:] = 0
    if thumb:
        cv2.line(picture, (190, 370), (100, 265), 0.9, 48)
    return picture, labels


def worst_overlap(picture, truth):
    found = label_fingers(normalise(picture))
    return min(
        ((found == n) & (truth == n)).sum() / ((found == n) | (truth == n)).sum() for n in (1, 2, 3, 4)
    )


def assert_refused(picture, otsus_reason):
    with pytest.raises(AcquisitionError, match=r"four fingers not found|in doubt|no hand found"):
        label_fingers(normalise(picture))
    with pytest.raises(AcquisitionError, match=otsus_reason):
        follow_grooves(normalise(picture))


def turned(picture, degrees, scale=1.0):
    height, width = picture.shape
    turn = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale)
    turn[:, 2] += (scale - 1) * np.array([width, height]) / 2
    return cv2.warpAffine(picture, turn, (int(scale * width), int(scale * height)), flags=cv2.INTER_NEAREST)


@pytest.mark.parametrize("mirror", [np.asarray, np.fliplr])
@pytest.mark.parametrize("degrees", [0, 15, -40, 90, 180])
def test_either_hand_is_named_whichever_way_it_points(mirror, degrees):
    assert worst_overlap(*(turned(mirror(each), degrees) for each in drawn_hand())) > 0.8


@pytest.mark.parametrize(
    "hand",
    [{"spread": 6}, {"spread": 16}, {"thumb": True}, {"thumb": True, "spread": 12}, {"arm": 400}],
    ids=str,
)
def test_spread_fingers_a_thumb_and_a_forearm_do_not_mislead(hand):
    assert worst_overlap(*drawn_hand(**hand)) > 0.7


@pytest.mark.parametrize("thumb", [False, True])
@pytest.mark.parametrize("missing", [1, 2, 3, 4])
def test_three_fingers_are_refused(missing, thumb):
    picture, _ = drawn_hand({n: length for n, length in LENGTHS.items() if n != missing}, thumb=thumb)
    assert_refused(picture, "four fingers not found")


def test_a_fist_is_refused():
    assert_refused(drawn_hand({1: 40, 2: 50, 3: 42, 4: 28})[0], "four fingers not found")


def test_a_symmetrical_hand_is_refused_rather_than_guessed():
    assert_refused(drawn_hand({1: 160, 2: 190, 3: 190, 4: 160})[0], "equally long")


@pytest.mark.parametrize("grain", [0.1, 2, 5, 12, 25])
def test_noise_of_any_grain_is_refused(grain):
    for noise in np.random.default_rng(0).random((5, 240, 320), np.float32):
        with pytest.raises(AcquisitionError):
            label_fingers(normalise(cv2.GaussianBlur(noise, (0, 0), grain)))


def test_simulated_hands_agree_with_their_true_masks_at_any_size():
    frames = candy_catalogue(subjects=3).query(
        "role == 'vein' and capture == 1 and shot == 1 and wavelength == 950"
    )
    assert len(frames) == 12
    for source in frames.source:
        pair = source.load(), source.truth().labels
        for view in (0, 1), (15, 0.5), (-15, 2):
            assert worst_overlap(*(turned(each, *view) for each in pair)) > 0.75
