import pickle

import cv2
import numpy as np
import pytest
from sklearn.base import clone

from candy_bio.baselines.verification.classical import gabor, mc, pc, rlt, wld
from candy_bio.baselines.verification.contrast import Clahe, HistogramEqualisation
from candy_bio.baselines.verification.extractors import MaximumCurvature, WideLineDetector
from candy_bio.baselines.verification.learned import candy
from candy_bio.baselines.verification.matchers import CosineMatcher, FunctionMatcher, MiuraMatcher
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import Region
from candy_bio.simulation import DorsalPresentation

every_pipeline = pytest.mark.parametrize("named", [mc, wld, rlt, pc, gabor, candy])


@pytest.fixture(scope="module")
def hands():
    """Two pictures each of three people."""
    scenes = [DorsalPresentation(person, capture=capture) for capture in (1, 2) for person in (1, 2, 3)]
    return [scene.render(scene.rig.cameras[0], scene.rig.sequence[0]) for scene in scenes]


@every_pipeline
def test_each_hand_is_most_like_itself(named, hands):
    pipeline = pickle.loads(pickle.dumps(clone(named("dorsal"))))
    templates = pipeline[:-1].transform(hands)
    assert pipeline[-1].compare(templates[:3], templates[3:]).argmax(axis=0).tolist() == [0, 1, 2]


@every_pipeline
def test_bit_depth_does_not_change_a_template(named, hands):
    picture = hands[0]
    saved = [picture, picture * np.uint16(4), picture * np.uint16(257), np.dstack([picture] * 3)]
    first, *others = named("dorsal")[1:-1].transform(saved)
    for other in others:
        np.testing.assert_array_equal(other, first)


@every_pipeline
def test_a_mistyped_setting_is_named(named, hands):
    settings = [name for name in named("dorsal")[1:].get_params() if "__" in name]
    for setting in settings:
        pipeline = named("dorsal").set_params(**{setting: "nonsense"})
        with pytest.raises(InputError, match="nonsense"):
            pipeline[-1].compare(*[pipeline[:-1].transform(hands[:1])] * 2)


def test_mc_tells_real_fingers_apart(real_data):
    files = sorted((real_data / "finger_cluttered/images").glob("*.png"))
    pipeline = mc("finger")
    templates = pipeline[:-1].transform([cv2.imread(file, cv2.IMREAD_GRAYSCALE) for file in files])
    scores = pipeline[-1].compare(templates, templates)
    fingers = np.array([file.name.partition("_")[0] for file in files])
    pairs, mated = np.triu(np.ones(scores.shape, bool), 1), fingers[:, None] == fingers
    assert scores[pairs & mated].min() > scores[pairs & ~mated].max()


def test_defaults_follow_the_size_of_the_region(hands):
    (region,) = mc("dorsal")[0].transform(hands[:1])
    doubled = Region(cv2.resize(np.asarray(region), None, fx=2, fy=2), region.mask.repeat(2, 0).repeat(2, 1))
    small, large = MaximumCurvature().transform([region, doubled])
    near_small = cv2.dilate(small.view(np.uint8), None).repeat(2, 0).repeat(2, 1)
    assert near_small[large].mean() > 0.8


def test_a_region_without_veins_is_a_failure_to_acquire():
    ramp = np.tile(np.linspace(0.9, 1, 200), (60, 1))
    with pytest.raises(AcquisitionError, match="no veins"):
        WideLineDetector().apply(ramp)


def test_the_matcher_finds_a_turn_and_a_shift():
    reference = cv2.GaussianBlur(np.random.default_rng(0).random((90, 120)), None, 1.5) > 0.55
    pose = cv2.getRotationMatrix2D((59.5, 44.5), 8, 1) + np.array([[0, 0, 5], [0, 0, -3]])
    probe = cv2.warpAffine(reference.view(np.uint8), pose, (120, 90), flags=cv2.INTER_NEAREST)
    turning = MiuraMatcher(max_angle=12)
    assert turning.compare([reference], [probe]).item() > 0.49
    assert MiuraMatcher().compare([reference], [probe]).item() < 0.25
    np.testing.assert_allclose(turning.align(reference, probe), cv2.invertAffineTransform(pose), atol=1e-9)


def test_a_score_depends_on_neither_the_other_templates_nor_the_device():
    maps = list(np.random.default_rng(0).random((5, 30, 40)) < 0.2)
    matcher = MiuraMatcher(max_angle=4)
    together = matcher.compare(maps[:2], maps)
    assert together.tolist() == [[matcher.compare([a], [b]).item() for b in maps] for a in maps[:2]]
    np.testing.assert_array_equal(MiuraMatcher(max_angle=4, device="cpu").compare(maps[:2], maps), together)


def test_cosines():
    scores = CosineMatcher().compare([np.uint8([200, 0]), np.uint8([0, 0])], [[3, 4], [-1, 0]])
    np.testing.assert_allclose(scores, [[0.6, -1], [0, 0]])
    with pytest.raises(InputError, match="one shape"):
        CosineMatcher().compare([np.ones(2)], [np.ones(3)])


def test_a_function_gets_the_reference_first():
    assert FunctionMatcher(lambda a, b: a - b).compare([10, 20], [1, 2, 3]).tolist() == [
        [9, 8, 7],
        [19, 18, 17],
    ]


def test_equalisation_ranks_the_pixels_of_the_mask():
    mask = np.array([[True, True, True, True, False]])
    equalised = HistogramEqualisation().apply(Region(np.array([[10, 12, 11, 90, 200]]), mask))
    assert equalised.tolist() == [[0.25, 0.75, 0.5, 1, 1]]
    assert equalised.mask is mask


def test_clahe_raises_local_contrast_up_to_its_limit():
    faint = np.random.default_rng(0).normal(200, 4, (80, 256))
    gentle, strong = (Clahe(limit).apply(faint).std() for limit in (2, 8))
    assert 1.5 * faint.std() / faint.max() < gentle < strong / 1.5
