import numpy as np
import pytest

from candy_bio import Region
from candy_bio.imaging.degradations import degrade
from candy_bio.imaging.quality import vein_quality


def test_quality_falls_with_faint_noisy_blurred_missing_or_unevenly_lit_veins():
    waves = np.cos(np.arange(120) / 3) ** 9

    def skin(depth, where=slice(None)):
        image = np.random.default_rng(0).normal(150, 1, (120, 120))
        image[where] -= depth * np.maximum(waves, 0)
        return image

    good = vein_quality(skin(40))
    worse = [skin(10), skin(40, slice(50)), degrade(skin(40), "noise", 5), degrade(skin(40), "blur", 4)]
    worse.append(skin(40) * np.linspace(0.7, 1, 120))
    assert all(vein_quality(image) < 0.6 * good for image in worse)
    assert vein_quality(skin(40) * 257) == pytest.approx(good, rel=1e-3)
    assert vein_quality(np.ones((8, 8))) == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (19, 19), (20, 21), (3, 30_000), (301, 403)])
def test_any_size_and_mask_give_a_finite_quality(shape):
    image = np.random.default_rng(0).uniform(0.5, 1, shape)
    for region in (image, Region(image, image > 0), Region(image, image > 0.9), np.asfortranarray(image)):
        assert 0 <= vein_quality(region) < 1
