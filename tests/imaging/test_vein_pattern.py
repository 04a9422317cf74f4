"""A region with too little vein pattern is refused, and a faint pattern is not."""

import cv2
import numpy as np
import pytest

from candy_bio.baselines import Enhancer, Gabor, MaximumCurvature, default_region
from candy_bio.baselines.ridge import RidgeField
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import Region
from candy_bio.imaging.vein_pattern import require_vein_pattern
from candy_bio.simulation import candy_catalogue

Y, X = np.indices((80, 256), np.float32)
SKIN = np.abs(Y - 40) < 30
SHADING = (0.6 + 0.3 * ((Y - 40) / 30) ** 2) * (1 + 0.15 * np.sin(X / 25))
"""A finger that is lit from behind: brighter at its edges and at its joints."""
VEINS = sum(np.exp(-((Y - row - 6 * np.sin(X / 17 + row)) ** 2) / 8) for row in (25, 38, 52))


def finger(contrast, noise=0.002):
    pixels = SHADING * (1 - contrast * VEINS) + np.random.default_rng(0).normal(0, noise, SKIN.shape)
    return Region(pixels.astype(np.float32), SKIN)


@pytest.mark.parametrize("step", [RidgeField(), MaximumCurvature(), Gabor(), Enhancer()], ids=repr)
def test_a_finger_without_veins_fails_in_every_step_that_looks_for_them(step):
    step.apply(finger(0.1))
    with pytest.raises(AcquisitionError, match="too little vein pattern"):
        step.apply(finger(0, noise=0))


@pytest.mark.parametrize("zoom", [1, 3])
def test_faint_veins_pass_and_erased_ones_do_not_at_any_size(zoom):
    def check(pixels):
        mask = cv2.resize(SKIN.view(np.uint8), None, fx=zoom, fy=zoom) > 0
        require_vein_pattern(Region(cv2.resize(pixels, None, fx=zoom, fy=zoom), mask))

    check(np.asarray(finger(0.03)))
    veined = np.asarray(finger(0.1))
    for erased in (
        cv2.GaussianBlur(veined, (0, 0), 8),
        cv2.morphologyEx(veined, cv2.MORPH_CLOSE, np.ones((41, 41))),
    ):
        with pytest.raises(AcquisitionError, match="too little vein pattern"):
            check(erased)


def test_faint_veins_on_a_dome_pass_though_they_make_no_troughs():
    """A finger that is lit from the front is brightest along its middle."""
    dome = np.sqrt(np.maximum(1 - ((Y - 40) / 32) ** 2, 0))
    require_vein_pattern(Region((dome * (1 - 0.03 * VEINS)).astype(np.float32), SKIN))


def test_a_loose_crop_is_not_refused_for_the_outline_in_it():
    narrow = np.sqrt(np.maximum(1 - ((Y - 40) / 18) ** 2, 0))
    noise = np.random.default_rng(0).normal(0, 0.002, SKIN.shape)
    require_vein_pattern(0.05 + narrow * (1 - 0.02 * VEINS) + noise)


def test_a_small_picture_is_not_refused_for_being_enlarged():
    picture = cv2.GaussianBlur(np.random.default_rng(0).random((48, 48)), (0, 0), 2) + 0.5
    require_vein_pattern(default_region("crop").transform([picture])[0])


def test_the_enhancer_does_not_make_a_good_finger_fail():
    """It doubles the detail of a faint finger, which then no longer counted as a dome."""
    frames = candy_catalogue(subjects=26).query("person == '026' and hand == 'right' and role == 'vein'")
    pictures = frames.query("capture == 4 and camera == 'left' and wavelength == 850").source
    for region in default_region("hand").transform([source.load() for source in pictures]):
        assert MaximumCurvature().apply(Enhancer().apply(region)).any()
