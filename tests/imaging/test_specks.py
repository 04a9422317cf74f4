"""Stuck pixels and glints: they are filled in, they set no scale, and nothing else is touched."""

import cv2
import numpy as np
import pytest

from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames
from candy_bio.imaging import normalise, photometric_stereo
from candy_bio.imaging.intensity import divided_by_peak, for_display, normalise_frames, with_highlights
from candy_bio.imaging.quality import vein_quality


def skin(seed=0, peak=900):
    """A dim, smooth 16-bit picture with a little noise."""
    rng = np.random.default_rng(seed)
    smooth = cv2.normalize(cv2.GaussianBlur(rng.random((120, 160)), (0, 0), 6), None, 0.5, 1, cv2.NORM_MINMAX)
    return (peak * (smooth + rng.normal(0, 0.004, smooth.shape))).astype(np.uint16)


def stuck(picture, share, value, seed=0):
    return np.where(np.random.default_rng(seed).random(picture.shape) < share, value, picture).astype(
        picture.dtype
    )


def test_a_clean_picture_is_only_divided_by_its_peak():
    picture = skin()
    np.testing.assert_array_equal(normalise(picture), picture.astype(np.float32) / picture.max())


@pytest.mark.parametrize("share", [0.0001, 0.002, 0.015])
@pytest.mark.parametrize("value", [65535, 1400])
def test_bright_stuck_pixels_leave_the_clean_picture(share, value):
    np.testing.assert_allclose(normalise(stuck(skin(), share, value)), normalise(skin()), atol=0.03)


def test_dead_pixels_and_specks_no_brighter_than_the_scene_are_filled_in():
    picture = skin()
    picture[:, 80:] //= 2
    spoilt = picture.copy()
    spoilt[[0, 30, 31], [0, 40, 40]] = 0
    spoilt[60, 120] = picture.max()
    np.testing.assert_allclose(normalise(spoilt), normalise(picture), atol=0.03)


@pytest.mark.parametrize("patch", [np.s_[:, 32], np.s_[50], np.s_[20:25, 20:25], np.s_[20:36, 20:36]])
def test_a_stuck_line_or_a_glint_does_not_set_the_scale(patch):
    spoilt, elsewhere = skin(), np.ones((120, 160), bool)
    spoilt[patch], elsewhere[patch] = 65535, False
    scaled = normalise(spoilt)
    assert scaled.max() == 1
    np.testing.assert_allclose(scaled[elsewhere], normalise(skin())[elsewhere], rtol=0.02)


def test_a_glint_with_a_halo_darkens_the_picture_by_a_third_at_most():
    y, x = np.indices((120, 160))
    glint = 60000 * np.exp(-(np.hypot(x - 50, y - 50) ** 2) / 8)
    assert np.median(normalise(skin() + glint) / normalise(skin())) > 2 / 3


def test_lines_corners_noise_and_a_prints_dots_are_kept():
    lines = np.full((60, 60), 200.0)
    lines[10], lines[30:50, 30:50] = 20, 100
    dots = np.full((60, 60), 200.0)
    dots[::4, ::4] = 50
    noise = np.random.default_rng(0).normal(200, 20, (200, 200))
    for picture in (lines, dots, noise):
        np.testing.assert_allclose(normalise(picture), picture / picture.max(), rtol=1e-6)


def test_specks_are_found_alike_at_any_bit_depth_and_the_input_is_not_changed():
    picture = stuck(stuck(skin(peak=90).astype(np.uint8), 0.002, 255), 0.002, 0, seed=1)
    before = picture.copy()
    np.testing.assert_array_equal(normalise(picture.astype(np.uint16) * 257), normalise(picture))
    np.testing.assert_array_equal(normalise(np.asfortranarray(picture)), normalise(picture))
    np.testing.assert_array_equal(picture, before)


def test_a_picture_of_nothing_but_specks_is_blank():
    with pytest.raises(AcquisitionError, match="blank"):
        normalise(stuck(np.full((80, 80), 40, np.uint16), 0.002, 65535))


def test_a_picture_for_display_shows_the_specks_and_the_scene():
    spoilt = stuck(skin(), 0.002, 65535)
    shown = for_display(spoilt)
    assert (shown[spoilt == 65535] == 1).all() and np.median(shown) > 0.6
    assert not for_display(np.full((4, 4), np.nan)).any()


def test_a_mirror_spheres_highlight_is_kept_and_a_stuck_pixel_is_not():
    picture = skin()
    picture[40:46, 40:46], picture[90, 90] = 20000, 65535
    scaled = with_highlights(picture)
    assert scaled[42, 42] == 1 and scaled[90, 90] < 0.05


def test_frames_keep_their_saturated_readings_and_lose_their_stuck_pixels():
    lights = np.array([[0.5, 0, 0.87], [-0.5, 0, 0.87], [0, 0.5, 0.87], [0, -0.5, 0.87], [0, 0, 1]])
    normal = np.array([0.2, -0.1, 0.97]) / np.linalg.norm([0.2, -0.1, 0.97])
    clean = (lights @ normal)[:, None, None] * skin()
    images = clean.copy()
    images[0, 10:14, 10:14] = images[2, 70, 70] = 4095  # glints under one light
    images[:, 50, 50] = 4095  # a stuck pixel
    frames = normalise_frames(LitFrames(images, lights, {850: stuck(skin(), 0.002, 4095)}))

    np.testing.assert_allclose(frames.images[1], clean[1] / skin().max(), atol=0.02)
    assert frames.bands[850].max() <= 1
    saturated = images == 4095
    saturated[:, 50, 50] = False
    np.testing.assert_array_equal(frames.images == frames.images.max(), saturated)
    normals, _ = photometric_stereo(frames.images, lights)
    assert np.degrees(np.arccos((normals @ normal).clip(max=1))).max() < 0.1


def test_saturated_readings_far_above_a_dim_scene_are_left_out_of_the_fit():
    lights = np.array([[0.5, 0, 0.87], [-0.5, 0, 0.87], [0, 0.5, 0.87], [0, -0.5, 0.87], [0, 0, 1]])
    images = lights[:, 2, None, None] * skin()
    images[0] = stuck(images[0], 0.002, 65535)
    normals, albedo = photometric_stereo(images, lights)
    assert normals[..., 2].min() > 0.9999
    np.testing.assert_allclose(albedo, skin(), rtol=1e-4)


def test_quality_is_that_of_the_clean_picture():
    assert vein_quality(stuck(skin(), 0.002, 65535)) == pytest.approx(vein_quality(skin()), rel=0.05)


def test_a_runs_digest_of_a_picture_does_not_depend_on_how_specks_are_filled():
    """Kept models hold the digests of their training pictures."""
    spoilt = stuck(skin(), 0.002, 65535)
    np.testing.assert_array_equal(divided_by_peak(spoilt), spoilt / np.float32(65535))
