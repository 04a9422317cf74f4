"""The map against answers that are known by construction."""

import numpy as np
import pytest

from candy_bio.baselines.pad.classifiers import DistanceAndMargin
from candy_bio.baselines.pad.features import TextureCues
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import LitFrames, Region
from candy_bio.inspection.saliency import saliency


def skin(seed, shape=(120, 120)):
    """Even shading with a sensor's noise."""
    rows, columns = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    noise = np.random.default_rng(seed).normal(0, 0.02, shape)
    return (0.5 + 0.1 * np.sin(3 * rows + 2 * columns) + noise).astype(np.float32)


def with_halftone(picture, box):
    rows, columns = np.indices(picture.shape)
    marked = picture.copy()
    marked[box] += 0.04 * (np.sin(1.3 * rows) * np.sin(1.3 * columns))[box]
    return marked


def share_in(effects, box):
    return np.abs(effects[box]).sum() / np.abs(effects).sum()


BONA_FIDE = [skin(seed) for seed in range(1, 9)]


@pytest.mark.parametrize("donors", [BONA_FIDE, []], ids=["bona fide", "own"])
@pytest.mark.parametrize("sign", [1, -1])
def test_only_the_part_that_a_detector_reads_is_marked_and_in_its_direction(donors, sign):
    picture = skin(0)
    picture[10:30, 90:110] += 0.2
    picture[90:110, 10:30] += 0.2  # just as odd, but not read
    effects = saliency(lambda image: sign * image[10:30, 90:110].mean(), picture, donors).effects
    row, column = np.unravel_index(np.abs(effects).argmax(), effects.shape)
    assert 10 <= row < 30
    assert 90 <= column < 110
    assert np.sign(effects[row, column]) == sign
    assert np.abs(effects[70:]).max() < 1e-9
    assert np.abs(effects[:, :50]).max() < 1e-9


def test_one_frame_of_a_photometric_set_is_followed():
    def frames(seed):
        images = np.array([skin(10 * seed + light) for light in range(3)])
        return LitFrames(images, np.eye(3), {950: skin(10 * seed + 4), 850: skin(10 * seed + 5)})

    sample = frames(0)
    sample.bands[950][80:100, 20:40] += 0.2
    found = saliency(lambda lit: -(lit.bands[950] - lit.bands[850]).mean(), sample, [frames(1), frames(2)])
    assert share_in(found.effects, np.s_[60:, :60]) > 0.8
    assert found.effects[90, 30] < 0


@pytest.fixture(scope="module")
def texture():
    cues = TextureCues()
    training = cues.transform([skin(seed) for seed in range(100, 160)])
    classifier = DistanceAndMargin(one_class=True).fit(training, np.ones(60, int))
    return lambda image: classifier.decision_function(cues.transform([image]))[0]


@pytest.mark.parametrize("donors", [BONA_FIDE, []], ids=["bona fide", "own"])
def test_texture_is_shown_to_reject_the_one_part_that_has_an_attacks_texture(texture, donors):
    attack = with_halftone(skin(0), np.s_[25:55, 65:95])
    assert texture(attack) < 0 < texture(skin(0))
    effects = saliency(texture, attack, donors).effects
    row, column = np.unravel_index(effects.argmin(), effects.shape)
    assert 25 <= row < 55
    assert 65 <= column < 95
    assert share_in(np.minimum(effects, 0), np.s_[10:70, 50:110]) > 0.8


def test_the_replacements_themselves_are_no_attack_to_texture(texture):
    covered = skin(0)
    covered[48:72, 48:72] = 0.5
    assert texture(covered) < 0  # the usual probe would be
    assert saliency(texture, skin(0), BONA_FIDE).replaced_score > 0
    assert saliency(texture, with_halftone(skin(0), np.s_[:, :]), BONA_FIDE).replaced_score > 0


@pytest.mark.parametrize("seed", range(8))
def test_a_picture_of_any_shape_and_type_is_given_in_its_own_form_and_left_as_it_was(seed):
    rng = np.random.default_rng(seed)
    shapes = [tuple(rng.choice([8, 9, 23, 150], 2)) for _ in range(3)]
    image, *donors = (rng.integers(0, 256, shape, np.uint8) for shape in shapes)
    picture = Region(image.copy(), image > 50)

    def score(given):
        assert (given.shape, given.dtype) == (image.shape, image.dtype)
        assert np.array_equal(given.mask, picture.mask)
        return float(given.mean())

    effects = saliency(score, picture, donors[: seed % 3]).effects
    assert effects.shape == image.shape
    assert np.isfinite(effects).all()
    assert np.array_equal(picture, image)


def test_refused_replacements_are_counted_and_leave_no_mark():
    picture = skin(0)

    def score(image):
        if image[60, 60] != picture[60, 60]:
            raise AcquisitionError("no hand")
        return 1.0

    found = saliency(score, picture, BONA_FIDE)
    assert found.refused >= 8
    assert not found.effects.any()
