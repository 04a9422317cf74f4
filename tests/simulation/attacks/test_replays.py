from functools import partial

import cv2
import numpy as np
import pytest

from candy_bio.core.errors import InputError
from candy_bio.simulation import DISPLAYS, PAPERS, PRINTERS, display_attack, print_attack, retake
from candy_bio.simulation.attacks import replays

SKIN, SHADE = np.s_[40:200, 30:130], np.s_[40:200, 200:290]
STRIPES = np.random.default_rng(1).normal(0, 1.5, 320)
ATTACKS = {name: partial(display_attack, artefact=name) for name in DISPLAYS}
ATTACKS |= {name: partial(print_attack, printer=name) for name in PRINTERS}
ATTACKS |= {name: partial(print_attack, printer="photo-lab", paper=name) for name in PAPERS}


def picture(stripes=0.0, smoothing=0.0):
    """A bright half with noise of deviation 3, beside a dim half with 1.5."""
    level = cv2.GaussianBlur(np.where(np.arange(320) < 160, 180.0, 45.0) * np.ones((240, 1)), (0, 0), 4)
    noise = np.random.default_rng(0).normal(size=level.shape)
    if smoothing:
        noise = cv2.GaussianBlur(noise, (0, 0), smoothing)
    return np.round(level + np.sqrt(level / 180) * (3 * noise / noise.std() + stripes)).astype(np.uint8)


def finest(image):
    """The deviation of white noise, from second differences that neither shading nor stripes reach."""
    return np.diff(np.diff(image.astype(float), 2, axis=0), 2, axis=1).std() / 6


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_keeps_the_picture_and_the_sensors_stripes_and_depends_only_on_its_seed(name):
    image = picture(STRIPES)
    attack = ATTACKS[name](image, seed=1)
    assert (attack.shape, attack.dtype) == (image.shape, image.dtype)
    assert np.corrcoef(image.ravel(), attack.ravel())[0, 1] > 0.97
    assert attack[SKIN].mean() == pytest.approx(180, rel=0.05)
    columns = attack[SKIN].mean(axis=0)
    assert np.corrcoef(np.diff(columns), np.diff(STRIPES[SKIN[1]]))[0, 1] > 0.8
    np.testing.assert_array_equal(attack, ATTACKS[name](image, seed=1))
    assert (attack != ATTACKS[name](image, seed=2)).any()


@pytest.mark.parametrize("name", ["oled", "dye-sublimation", "retake"])
def test_the_noise_is_the_sensors_own_at_each_brightness(name):
    attack = (ATTACKS | {"retake": retake})[name](picture())
    assert finest(attack[SKIN]) == pytest.approx(3, rel=0.15)
    assert finest(attack[SHADE]) == pytest.approx(1.5, rel=0.25)


def test_a_sensor_that_smooths_its_noise_does_so_for_an_attack_too():
    image = picture(smoothing=0.7)
    attack = print_attack(image, "dye-sublimation", "film")
    for order in (1, 3):
        before, after = (np.diff(one[SKIN].astype(float), order).std() for one in (image, attack))
        assert after == pytest.approx(before, rel=0.2)


def test_a_sensor_without_stripes_gets_none():
    columns = retake(picture())[SKIN].mean(axis=0)
    assert np.diff(columns).std() < 1.3 * 3 * (2 / 160) ** 0.5


def test_a_grid_finer_than_the_pixels_shows_at_its_alias():
    waves = replays._grid((100, 100), 1 / 0.8, 0, np.random.default_rng(0))
    assert np.abs(np.fft.rfft(waves[0] - waves[0].mean())).argmax() == 20  # 1 - 0.8 cycles a pixel


def test_a_halftone_shows_from_near_and_not_from_far():
    def peak(view_mm):
        skin = print_attack(picture(), "laser", "film", view_mm=view_mm)[SKIN].astype(float)
        spectrum = np.abs(np.fft.rfft2(skin - cv2.GaussianBlur(skin, (0, 0), 2)))
        return spectrum.max() / np.median(spectrum)

    assert peak(30) > 20
    assert peak(400) < 10


@pytest.mark.parametrize("shape", [(16, 16), (17, 200), (90, 31, 3)])
def test_any_small_picture_can_be_copied(shape):
    image = np.random.default_rng(0).integers(0, 1024, shape).astype(np.uint16)
    for attack in ATTACKS.values():
        copy = attack(image)
        assert copy.shape == shape[:2]
        assert 0 < copy.max() <= 1023


def test_unknown_instruments_are_refused_with_the_choices():
    with pytest.raises(InputError, match="laser, copier"):
        print_attack(picture(), "quill")
    with pytest.raises(InputError, match="office, matte"):
        print_attack(picture(), paper="vellum")
    with pytest.raises(InputError, match="view_mm"):
        print_attack(picture(), view_mm=0)
