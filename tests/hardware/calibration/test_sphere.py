import cv2
import numpy as np
import pytest

from candy_bio.core.errors import AcquisitionError
from candy_bio.hardware.calibration.sphere import light_directions


def degrees_between(found, true):
    cosines = np.sum(found * true, axis=1) / np.linalg.norm(true, axis=1)
    return np.degrees(np.arccos(cosines.clip(-1, 1)))


def traced(lights, centre, radius, focal, backdrop):
    """Ray-traced mirror sphere, seen by a pinhole camera."""
    rows, columns = np.mgrid[:240, :320]
    rays = np.dstack([columns - 159.5, 119.5 - rows, np.full(rows.shape, -focal)])
    rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    along = rays @ centre
    gap = along**2 - centre @ centre + radius**2
    normals = (rays * (along - np.sqrt(gap.clip(0)))[..., None] - centre) / radius
    mirrored = rays - 2 * np.sum(rays * normals, axis=2, keepdims=True) * normals
    return [
        np.where(gap > 0, 40 + 900 * np.exp(300 * (mirrored @ light - 1).clip(None, 0)), backdrop)
        for light in lights
    ]


def test_the_light_is_the_view_mirrored_about_the_normal():
    rows, columns = np.mgrid[:301, :301]
    image = np.exp(-((columns - 200) ** 2 + (rows - 150) ** 2) / 8)  # the normal there is (0.5, 0, 0.866)
    mask = np.hypot(columns - 150, rows - 150) <= 100
    assert light_directions([image], mask)[0] == pytest.approx([0.866, 0, 0.5], abs=0.01)


@pytest.mark.parametrize("backdrop", [10, 300])
@pytest.mark.parametrize("seed", range(3))
def test_a_near_sphere_off_the_axis_is_found_and_measured(seed, backdrop):
    random = np.random.default_rng(seed)
    lights = np.array([[1, 1, 2], [-1, 1, 2], [-1, -1, 2], [1, -1, 2]]) + random.uniform(-0.3, 0.3, (4, 3))
    lights /= np.linalg.norm(lights, axis=1, keepdims=True)
    centre = np.array([*random.uniform(-18, 18, 2), -110])
    images = np.array(traced(lights, centre, 12, 360, backdrop)) + random.normal(0, 3, (4, 240, 320))
    assert degrees_between(light_directions(images, focal_px=360), lights).max() < 1


def test_no_sphere_and_no_highlight_are_told_apart():
    noise = np.random.default_rng(0).normal(50, 3, (4, 120, 160))
    with pytest.raises(AcquisitionError, match="outline cannot be seen"):
        light_directions(noise)
    disc = cv2.circle(np.zeros((120, 160), np.uint8), (80, 60), 40, 1, -1) > 0
    with pytest.raises(AcquisitionError, match="no sharp highlight under light 1"):
        light_directions(noise, disc)
    with pytest.raises(AcquisitionError, match="not one whole disc"):
        light_directions(noise, np.roll(disc, 60, axis=1))


def test_the_real_chrome_sphere_gives_its_lights_within_2_degrees(real_data, cli, tmp_path):
    result = cli("calibrate", "--sphere", real_data / "photometric/chrome", "--out", "lights.txt")
    assert result.returncode == 0, result.stderr
    true = np.loadtxt(real_data / "photometric/lights.txt")
    assert degrees_between(np.loadtxt(tmp_path / "lights.txt"), true).max() < 2
