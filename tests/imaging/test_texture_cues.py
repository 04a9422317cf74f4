import cv2
import numpy as np
import pytest

from candy_bio.core.errors import AcquisitionError
from candy_bio.imaging.texture_cues import TEXTURE_CUES, texture_cues

Y, X = np.indices((240, 280))
MASK = np.hypot(X - 140, Y - 120) < 100
NOISE, GRAIN = np.random.default_rng(0).normal(size=(2, *X.shape))


def cues(blur=1.0, noise=0.01, black=0.02, marks=0.0):
    """Of a disc with a brightness of 1."""
    disc = cv2.GaussianBlur(np.where(MASK, 1, black), (0, 0), blur)
    return texture_cues(disc + MASK * (noise * NOISE + marks), MASK)


def test_white_noise_has_its_own_variance_and_a_flat_spectrum():
    found = cues()
    assert tuple(found) == TEXTURE_CUES
    assert found["noise_floor"] == pytest.approx(np.log(np.log(2) * 0.01**2), abs=0.1)  # a median
    for name in ("spectral_slope_4px", "spectral_slope_3px", "spectral_slope_2px", "vertical_stripes"):
        assert found[name] == pytest.approx(0, abs=0.15)
    assert found["kurtosis"] == pytest.approx(np.log(3), abs=0.05)
    assert found["black_level"] == pytest.approx(np.log(0.02 + 0.01), abs=0.01)


@pytest.mark.parametrize(
    ("change", "name", "least"),
    [
        ({"marks": 0.002 * np.cos(1.1 * X + 0.7 * Y)}, "moire", 2),
        ({"marks": 0.002 * np.cos(0.9 * Y)}, "line_pattern", 2),
        ({"marks": 0.005 * GRAIN[0]}, "vertical_stripes", 1),
        ({"marks": 0.005 * GRAIN[:, :1]}, "horizontal_stripes", 1),
        ({"marks": 0.03 * cv2.GaussianBlur(GRAIN, (0, 0), 1.2)}, "spectral_slope_6px", 0.4),
        ({"marks": -0.1 * (GRAIN > 2.5)}, "kurtosis", 0.5),
        ({"marks": X / 1000}, "shading", 1),
        ({"blur": 0.5}, "edge_sharpness", 0.3),
        ({"blur": 0.5}, "edge_steepness", 0.1),
        ({"black": 0.1}, "black_level", 1),
        ({"black": 0.1}, "stray_light", 0.5),
    ],
)
def test_each_mark_raises_the_cue_that_is_named_for_it(change, name, least):
    assert cues(**change)[name] > cues()[name] + least


def test_the_cues_do_not_depend_on_the_scale_of_the_values():
    picture = np.where(MASK, 1, 0.1) + 0.01 * NOISE
    assert texture_cues(900 * picture, MASK) == pytest.approx(texture_cues(picture, MASK), abs=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_any_picture_and_mask_give_finite_cues(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(32, 300, 2)
    picture = 1 + (seed % 3) * rng.random(shape).round(seed % 2)
    mask = np.zeros(shape, bool)
    top, left = rng.integers(shape)
    mask[top : top + rng.integers(1, 200), left : left + rng.integers(1, 200)] = True
    assert np.isfinite(list(texture_cues(picture, mask).values())).all()


def test_a_tiny_or_black_region_is_refused():
    with pytest.raises(AcquisitionError, match="smaller than 32"):
        texture_cues(np.ones((31, 99)), np.ones((31, 99), bool))
    with pytest.raises(AcquisitionError, match="blank"):
        texture_cues(np.where(MASK, 0.0, 1), MASK)
