from itertools import combinations

import cv2
import numpy as np
import pytest

from candy_bio.core.errors import InputError
from candy_bio.imaging.photometric.stereo import photometric_stereo


def direction(tilt, azimuth):
    tilt, azimuth = np.radians(tilt), np.radians(azimuth)
    return np.stack(
        np.broadcast_arrays(np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), np.cos(tilt)), -1
    )


def degrees(a, b):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=-1), (a * b).sum(axis=-1)))


def render(normals, lights, albedo=1.0):
    return np.maximum(np.einsum("...i,ki->k...", normals, lights), 0) * albedo


def least_squares(images, lights):
    return np.einsum("ik,k...->...i", np.linalg.pinv(lights), images)


def random_normals(steepest, shape=(23, 37)):
    rng = np.random.default_rng(0)
    return direction(rng.uniform(0, steepest, shape), rng.uniform(0, 360, shape))


LIGHTS = direction(45, [0, 90, 180, 270])


@pytest.mark.parametrize("count", [3, 4, 12, 96])
def test_normals_and_albedo_are_recovered(count):
    lights = direction(35, np.arange(count) * 360 / count)
    truth, reflectance = random_normals(40), np.random.default_rng(1).uniform(20, 200, (23, 37))
    normals, albedo = photometric_stereo(render(truth, lights, reflectance), lights)
    assert degrees(normals, truth).max() < 0.01
    np.testing.assert_allclose(albedo, reflectance, rtol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(normals, axis=2), 1, rtol=1e-5)


def test_the_length_of_a_light_is_its_strength():
    lights, truth = LIGHTS * [[50], [80], [60], [100]], random_normals(30)
    normals, albedo = photometric_stereo(render(truth, lights), lights)
    assert degrees(normals, truth).max() < 0.01
    np.testing.assert_allclose(albedo, 1, rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (5, 7)])
def test_a_hidden_light_is_left_out(shape):
    truth = np.broadcast_to(direction(60, 0), (*shape, 3))
    images = render(truth, LIGHTS)
    assert degrees(least_squares(images, LIGHTS), truth).mean() == pytest.approx(11, abs=0.5)
    assert degrees(photometric_stereo(images, LIGHTS)[0], truth).max() < 0.01


def test_a_cast_shadow_is_left_out():
    truth = random_normals(15)
    images = render(truth, LIGHTS)
    images[2, 5:15] *= 0.02
    assert degrees(photometric_stereo(images, LIGHTS)[0], truth).max() < 0.01


@pytest.mark.parametrize(
    ("clip", "dtype"), [(255, np.uint8), (1023, np.uint16), (65535, np.uint16), (1.0, float)]
)
def test_saturation_is_left_out_at_any_bit_depth(clip, dtype):
    truth = direction(np.linspace(25, 35, 60).reshape(6, 10), 0)
    images = np.minimum(render(truth, LIGHTS, 1.4 * clip), clip).astype(dtype)
    assert degrees(least_squares(images, LIGHTS), truth).min() > 3
    normals, albedo = photometric_stereo(images, LIGHTS)
    assert degrees(normals, truth).max() < 0.5
    np.testing.assert_allclose(albedo, 1.4 * clip, rtol=0.01)


def test_a_pixel_with_two_lights_gets_least_squares_and_one_with_none_faces_the_camera():
    images = render(np.array([[direction(80, 45), [0, 0, 0]]]), LIGHTS)
    normals, albedo = photometric_stereo(images, LIGHTS)
    assert degrees(normals[0, 0], least_squares(images, LIGHTS)[0, 0]) < 0.01
    assert normals[0, 1].tolist() == [0, 0, 1]
    assert albedo[0, 1] == 0


@pytest.mark.parametrize(
    "lights",
    [
        direction([-40, -10, 20, 50], 30).round(3),
        direction(90, [0, 90, 180, 270]),
        LIGHTS[:2],
        np.zeros((4, 3)),
    ],
)
def test_lights_in_one_plane_are_refused(lights):
    with pytest.raises(InputError, match="one plane"):
        photometric_stereo(np.ones((len(lights), 4, 4)), lights)


@pytest.mark.parametrize(
    ("images", "lights", "message"),
    [
        (np.ones((3, 4, 4)), LIGHTS, "do not go with 4 lights"),
        (np.ones((4, 4)), LIGHTS, "one grey image per light"),
        (np.full((4, 4, 4), np.nan), LIGHTS, "finite"),
        (np.ones((4, 4, 4)), LIGHTS.T, "x, y and z"),
        (np.ones((4, 4, 4)), LIGHTS * np.nan, "not directions"),
    ],
)
def test_bad_input_is_named(images, lights, message):
    with pytest.raises(InputError, match=message):
        photometric_stereo(images, lights)


def test_the_real_sphere_is_no_worse_than_with_least_squares(real_data):
    folder = real_data / "photometric"
    lights = np.loadtxt(folder / "lights.txt")
    rows, columns = np.nonzero(cv2.imread(folder / "gray/mask.png", 0) > 127)
    x, y = np.array([columns - columns.mean(), rows.mean() - rows]) / np.sqrt(len(rows) / np.pi)
    inner = np.hypot(x, y) < 0.9
    truth = np.c_[x, y, np.sqrt(np.abs(1 - x**2 - y**2))][inner]
    images = np.array([cv2.imread(folder / f"gray/{k:02d}.png", 0) for k in range(12)])
    readings = images[:, None, rows[inner], columns[inner]]
    spread = [list(four) for four in combinations(range(12), 4) if np.linalg.cond(lights[list(four)]) < 6]
    assert [0, 2, 4, 10] in spread
    for chosen in [list(range(12)), *spread]:
        ours = degrees(photometric_stereo(readings[chosen], lights[chosen])[0], truth).mean()
        assert ours <= degrees(least_squares(readings[chosen], lights[chosen]), truth).mean() + 1e-3


@pytest.mark.parametrize("last", [np.ones((2, 3)), np.full((2, 2), -np.inf)])
def test_an_odd_frame_is_refused(last):
    with pytest.raises(InputError, match=r"differ in size|finite"):
        photometric_stereo([np.ones((2, 2)), np.ones((2, 2)), last], np.eye(3))
