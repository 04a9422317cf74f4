import numpy as np
import pytest

from candy_bio.core.errors import InputError
from candy_bio.imaging.veins.curvature import connect_centres, maximum_curvature
from candy_bio.imaging.veins.filters import (
    count_similar_in_numpy,
    gabor_veins,
    principal_curvature,
    wide_lines,
)
from candy_bio.imaging.veins.tracking import repeated_line_tracking
from candy_bio.imaging.veins.vein_maps import above_median

EXTRACTORS = {
    "mc": lambda image, mask: maximum_curvature(image, mask, 2),
    "wld": wide_lines,
    "rlt": lambda image, mask: repeated_line_tracking(image, mask, profile_width=9),
    "pc": lambda image, mask: principal_curvature(image, mask, 2, level="otsu"),
    "gabor": gabor_veins,
}
every_extractor = pytest.mark.parametrize("extract", EXTRACTORS.values(), ids=EXTRACTORS)


def dark_line(degrees, shape=(61, 91)):
    """A picture of a line through the centre, and each pixel's distance from it."""
    y, x = np.indices(shape) - (np.array(shape) // 2)[:, None, None]
    distance = np.abs(y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees)))
    noise = np.random.default_rng(0).normal(0, 0.01, shape)
    return 150 - 30 * np.exp(-(distance**2) / 8) + noise, distance


@every_extractor
@pytest.mark.parametrize("degrees", [0, 30, 45, 90, 135])
def test_a_dark_line_is_found_at_any_angle_and_only_inside_the_mask(extract, degrees):
    image, distance = dark_line(degrees)
    mask = np.zeros(image.shape, bool)
    mask[8:-8, 8:-8] = True
    veins = extract(image, mask)
    assert veins.dtype == bool
    assert not veins[~mask].any()
    assert veins[mask & (distance < 0.4)].mean() > 0.4
    assert veins[mask & (distance < 2)].mean() > 2 * veins[mask & (distance > 8)].mean()


@every_extractor
def test_an_empty_mask_or_a_tiny_image_is_no_error(extract):
    image, _ = dark_line(0)
    assert not extract(image, np.zeros(image.shape)).any()
    for shape in (1, 1), (1, 7), (7, 1), (3, 2):
        assert extract(image[: shape[0], : shape[1]], np.ones(shape)).shape == shape


@every_extractor
def test_the_type_and_layout_of_the_input_do_not_matter(extract):
    image = dark_line(30)[0].round().astype(np.float32)
    kept, mask = image.copy(), np.ones(image.shape, bool)
    stored = np.asfortranarray(image, np.uint16), np.asfortranarray(mask * 255)
    np.testing.assert_array_equal(extract(*stored), extract(image, mask))
    np.testing.assert_array_equal(image, kept)


@every_extractor
@pytest.mark.parametrize(
    ("image", "message"),
    [(np.ones((9, 9, 3)), "one grey image"), (np.ones((9, 8)), "mask"), (np.full((9, 9), np.nan), "NaN")],
)
def test_unusable_images_are_refused(extract, image, message):
    with pytest.raises(InputError, match=message):
        extract(image, np.ones((9, 9)))


@pytest.mark.parametrize(
    ("extract", "name", "value"),
    [
        (maximum_curvature, "sigma", 0),
        (maximum_curvature, "sigma", np.nan),
        (maximum_curvature, "sigma", "wide"),
        (wide_lines, "radius", 1e9),
        (principal_curvature, "level", "mean"),
        (repeated_line_tracking, "iterations", 0),
        (gabor_veins, "orientations", 0),
    ],
)
def test_unusable_settings_are_named(extract, name, value):
    with pytest.raises(InputError, match=name):
        extract(np.eye(9), np.ones((9, 9)), **{name: value})


def test_centres_are_connected_from_the_unmodified_map():
    assert connect_centres(np.float32([[0, 1, 0, 1, 0]])).tolist() == [[0, 0, 1, 0, 0]]
    assert not connect_centres(np.float32([[0, 1, 0, 0, 0]])).any()


def test_the_median_is_of_the_positive_values():
    assert above_median(np.float32([[0, 0, -5, 1, 2, 3, 4]])).tolist() == [[0, 0, 0, 0, 0, 1, 1]]
    assert above_median(np.float32([[0, 0, 0, 0, 1, 2, 3]])).tolist() == [[0, 0, 0, 0, 0, 0, 1]]


def test_wide_lines_equal_brute_force():
    image = np.random.default_rng(0).integers(0, 9, (50, 60))
    expected = count_similar_in_numpy(image, 5, 1) <= 41
    np.testing.assert_array_equal(wide_lines(image, np.ones(image.shape)), np.pad(expected, 5))


def test_a_track_ends_where_there_is_no_valley():
    flat = np.ones((40, 40))
    assert not repeated_line_tracking(flat, flat, iterations=flat.size).any()


def test_tracking_follows_its_seed():
    image, _ = dark_line(30)
    first, again, other = (repeated_line_tracking(image, image > 0, seed=seed) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_maps_agree_with_bob(real_data):
    peer = dict(np.load(real_data / "peer_outputs.npz"))
    for i, (image, mask) in enumerate(zip(peer["image"], peer["mask"], strict=True)):
        for name, scale, sigma in ("mc_sigma5_scale255", 1, 5), ("mc_sigma3_scale1", 255, 3):
            differing = maximum_curvature(image / scale, mask, sigma) != peer[name][i]
            assert differing.sum() <= 0.002 * peer[name][i].sum()
        np.testing.assert_array_equal(wide_lines(image, mask), peer["wld_r5_t1_g41_no_rescale"][i])
        assert (principal_curvature(image, mask) == peer["pc_sigma3_t4"][i])[mask].mean() >= 0.995
