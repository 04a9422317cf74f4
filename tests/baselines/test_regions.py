import pickle

import cv2
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from candy_bio.baselines import CosineMatcher, load_pipeline
from candy_bio.baselines.regions import CropRegion, DorsalRegion, FingerRegion, PolygonRegion, default_region
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Region
from candy_bio.imaging.intensity import normalise
from candy_bio.imaging.regions.canvas import DORSAL_CANVAS, DORSAL_RADIUS, FINGER_CANVAS, FINGER_WIDTH
from candy_bio.imaging.regions.finger import finger_mask, lee_mask
from candy_bio.imaging.regions.foreground import otsu_mask, polygon_mask
from candy_bio.imaging.regions.grooves import best_path
from candy_bio.imaging.regions.skin import skin_mask
from candy_bio.simulation import candy_catalogue

Y, X = np.mgrid[:240, :320]
SKIN = (0.6 + 0.1 * np.sin(X / 40) - 0.08 * np.exp(-((Y - 110 - 20 * np.sin(X / 50)) ** 2) / 30)).astype("f4")


def finger(slope=0.0, tip=320):
    """A picture and its mask: a finger 100 pixels wide, with a dark spot on its midline at x = 200."""
    offset = (Y - 120 - slope * (X - 160)) / np.hypot(1, slope)
    mask = (np.abs(offset) < 50) & (tip > X)
    spot = 0.4 * np.exp(-(offset**2 + (X - 200) ** 2) / 30)
    return np.where(mask, SKIN - spot, 0.05).astype(np.float32), mask


def overlap(first, second):
    return (first & second).sum() / (first | second).sum()


def darkest(region):
    inner = cv2.erode(region.mask.view(np.uint8), np.ones((9, 9), np.uint8)) > 0
    return np.unravel_index(np.where(inner, np.asarray(region), 2).argmin(), region.shape)


def test_a_path_detours_only_for_what_pays_for_its_bends():
    gain = np.zeros((3, 5), np.float32)
    gain[0], gain[1, 2] = 1, 2
    assert best_path(gain, 0.4).tolist() == [0, 0, 1, 0, 0]
    assert best_path(gain, 0.6).tolist() == [0, 0, 0, 0, 0]


@pytest.mark.parametrize("find", [finger_mask, lee_mask])
@pytest.mark.parametrize("turn", [np.asarray, np.rot90])
def test_a_finger_is_found_across_or_down_the_picture(find, turn):
    picture, mask = map(turn, finger(slope=0.1))
    assert overlap(find(normalise(picture)), mask) > 0.96


def test_a_bright_housing_fools_lee_but_not_the_default():
    picture, mask = finger()
    picture[20:28] = picture[215:220, 60:] = 1
    assert overlap(finger_mask(picture), mask) > 0.96
    assert overlap(lee_mask(picture), mask) < 0.7


def test_a_finger_may_end_in_view_or_be_darker_than_its_background():
    picture, mask = finger(tip=240)
    assert overlap(finger_mask(picture), mask) > 0.95
    picture, mask = finger()
    assert overlap(finger_mask(np.where(mask, picture / 2, 1).astype(np.float32)), mask) > 0.96


@pytest.mark.parametrize("find", [finger_mask, otsu_mask, skin_mask])
def test_a_crop_that_is_all_skin_is_kept_whole(find):
    assert find(normalise(SKIN[80:140, 60:190])).all()


def test_a_finger_may_run_off_one_side_of_the_picture():
    picture, mask = (each[85:] for each in finger())
    assert overlap(finger_mask(normalise(picture)), mask) > 0.96


def test_an_empty_housing_is_refused():
    picture = np.full((240, 320), 0.05, np.float32)
    picture[20:34] = picture[205:220] = 1
    with pytest.raises(AcquisitionError, match="no skin found"):
        finger_mask(picture)


@pytest.mark.parametrize("slope", [-0.25, 0, 0.15])
@pytest.mark.parametrize("scale", [0.5, 1, 4])
@pytest.mark.parametrize("upright", [False, True])
def test_a_finger_is_levelled_centred_and_scaled(slope, scale, upright):
    picture = cv2.resize(finger(slope)[0], None, fx=scale, fy=scale)
    (region,) = FingerRegion().transform([np.rot90(picture) if upright else picture])
    assert (region.shape, region.dtype, region.max()) == (FINGER_CANVAS, np.float32, 1)
    assert region.mask[:, 60:200].sum(axis=0) == pytest.approx(FINGER_WIDTH, abs=2.5)
    along = 40.5 * np.hypot(1, slope) * FINGER_WIDTH / 100
    assert darkest(region) == pytest.approx((39.5, 127.5 + along), abs=2)


def test_columns_without_finger_do_not_tilt_it():
    picture, mask = (np.roll(each, 60, axis=0) for each in finger(tip=220))
    (region,) = PolygonRegion().transform([Region(picture, mask)])
    assert np.flatnonzero(region.mask.any(axis=1))[[0, -1]] == pytest.approx((10, 69), abs=1)


@pytest.mark.parametrize(("centre", "radius"), [((100, 90), 50), ((190, 130), 100)])
def test_the_back_of_a_hand_is_centred_and_scaled(centre, radius):
    picture = np.where(np.hypot(X - centre[0], Y - centre[1]) < radius, SKIN, 0.02)
    picture[2:12, 2:12] = 1
    (region,) = DorsalRegion("otsu" if radius < 60 else "network").transform([picture])
    rows, columns = np.indices(DORSAL_CANVAS) - 79.5
    assert overlap(region.mask, np.hypot(rows, columns) < DORSAL_RADIUS) > 0.93


def test_a_hand_gives_its_index_middle_and_ring_finger_with_their_tips_to_the_right():
    source = candy_catalogue(subjects=1).query("role == 'vein'").source.iloc[0]
    step, image, labels = default_region("hand"), normalise(source.load()), source.truth().labels
    assert step.parts == ("index", "middle", "ring")
    for number in (1, 2, 3):
        y, x = np.argwhere(labels == number).mean(axis=0).astype(int)
        marked = image.copy()
        marked[y - 2 : y + 3, x - 2 : x + 3] *= 0.7
        pairs = zip(step.find(marked), step.find(image), strict=True)
        changes = [np.abs(a - b)[30:50, 80:180].max() for a, b in pairs]
        assert np.argmax(changes) == number - 1
    for region in step.find(image):
        widths = region.mask.sum(axis=0)[region.mask.any(axis=0)]
        assert region.shape == FINGER_CANVAS and widths[-3] < 0.7 * widths[30]


def test_bit_depth_and_colour_change_nothing():
    grey = (255 * finger(0.1)[0]).astype(np.uint8)
    first, *others = FingerRegion().transform([grey, grey.astype(np.uint16) * 4, np.dstack([grey] * 3)])
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-5)


def test_a_crop_and_the_same_polygon_show_the_same_skin():
    picture, _ = finger()
    (crop,) = CropRegion(top=80, bottom=80, left=100, right=60).transform([picture])
    (polygon,) = PolygonRegion(polygon=[(80, 100), (80, 259), (159, 259), (159, 100)]).transform([picture])
    assert darkest(crop) == darkest(polygon) == pytest.approx((39.5, 127.5 + 20.5 * 60 / 80), abs=1)
    assert overlap(crop.mask, polygon.mask) > 0.98


def test_a_polygon_is_in_rows_and_columns():
    assert polygon_mask([(0, 0), (0, 2), (2, 0)], (3, 4)).tolist() == [
        [1, 1, 1, 0],
        [1, 1, 0, 0],
        [1, 0, 0, 0],
    ]


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (FingerRegion(mask="lees"), InputError, "mask is 'lees'; use one of network, otsu, lee"),
        (CropRegion(top=-1), InputError, "whole pixels"),
        (CropRegion(top=0.1), InputError, "whole pixels"),
        (CropRegion("hand"), InputError, "has several regions"),
        (CropRegion(top=200, bottom=40), AcquisitionError, "leaves nothing"),
        (PolygonRegion(), AcquisitionError, "no annotated region"),
        (PolygonRegion(polygon=[(1, 2), (3, 4)]), InputError, "three or more"),
        (PolygonRegion(polygon="1 2 3"), InputError, "three or more"),
        (PolygonRegion(polygon=[(500, 0), (600, 0), (600, 90)]), AcquisitionError, "no finger"),
        (PolygonRegion("dorsal", [(500, 0), (600, 0), (600, 90)]), AcquisitionError, "no hand"),
    ],
)
def test_bad_settings_are_named(step, error, message):
    with pytest.raises(error, match=message):
        pickle.loads(pickle.dumps(clone(step))).transform([finger()[0]])


@pytest.mark.parametrize("anatomy", ["hand", "finger", "dorsal"])
def test_noise_and_tiny_images_are_failures_to_acquire(anatomy):
    for shape, reason in (
        ((480, 640), "nothing in view"),
        ((60, 128), "nothing in view"),
        ((3, 500), "smaller"),
    ):
        with pytest.raises(AcquisitionError, match=reason):
            default_region(anatomy).transform([np.random.default_rng(0).random(shape)])


def test_masks_agree_with_those_of_the_synthetic_finger(real_data):
    paths = sorted((real_data / "finger_synthetic" / "images").iterdir())
    assert len(paths) == 20
    for path in paths:
        truth = cv2.imread(str(path.parents[1] / "finger_masks" / path.name), 0) > 127
        assert overlap(finger_mask(normalise(cv2.imread(str(path), 0))), truth) > 0.92


def test_the_real_housing_is_left_out(real_data):
    for path in (real_data / "finger_cluttered" / "images").iterdir():
        mask = finger_mask(normalise(cv2.imread(str(path), 0)))
        assert mask[150:330, 40:600].all() and not mask[:60].any() and not mask[425:, 100:].any()


@pytest.mark.parametrize(
    ("anatomy", "shape"), [("finger", (70, 224)), ("dorsal", (224, 224)), ("crop", (224, 224))]
)
def test_a_canvas_takes_a_size(anatomy, shape):
    picture, _ = finger()
    (usual,), (sized,) = (default_region(anatomy, size).transform([picture]) for size in (None, 224))
    assert sized.shape == shape and sized.mask.mean() == pytest.approx(usual.mask.mean(), abs=0.02)
    assert np.median(np.abs(cv2.resize(np.asarray(sized), usual.shape[::-1]) - usual)) < 0.01
    with pytest.raises(InputError, match="size is 3"):
        default_region(anatomy, 3).transform([picture])


def test_beyond_the_picture_lies_no_smeared_skin():
    (region,) = FingerRegion().transform([finger()[0]])
    assert not np.asarray(region)[:, :28].any() and np.asarray(region)[region.mask].min() > 0


def test_passthrough_gives_a_users_step_the_whole_picture():
    steps = [("region", "passthrough"), ("matcher", CosineMatcher())]
    (given,) = load_pipeline(Pipeline(steps), "hand")[:-1].transform([finger()[0]])
    np.testing.assert_array_equal(given, normalise(finger()[0]))
