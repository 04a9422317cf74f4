import pickle
from pathlib import Path

import cv2
import numpy as np
import pytest
from sklearn.base import clone

from candy_bio.baselines import load_pipeline
from candy_bio.baselines.pad.classifiers import DistanceAndMargin, KernelCascade, OpenSet
from candy_bio.baselines.pad.cues import explain_cues
from candy_bio.baselines.pad.features import MaterialCues, SkinRegion, SkinSquare, TexturePatch
from candy_bio.core.anatomies import ANATOMIES
from candy_bio.core.errors import AcquisitionError
from candy_bio.database import read_image
from candy_bio.imaging.cues import material_cues
from candy_bio.metrics import choose_threshold, eer
from candy_bio.protocols import pad_protocols
from candy_bio.simulation import display_attack, dorsal_catalogue, print_attack, retake

PICTURES = Path(__file__).parents[2] / "stored/v2/deciding/inputs"

DETECTORS = ["texture", "texture-one-class", "fourier", "bsif", "lpq", "tv-lbp", "iqm"]


@pytest.fixture(scope="module")
def hands():
    """Pictures and labels, to train on and to judge."""
    rows = dorsal_catalogue(subjects=4).query("species == ''").sort_values("person")
    pictures = [source.load() for source in rows["source"]]
    labels = np.arange(len(pictures)) % 2
    images = [
        retake(one, n) if labels[n] else print_attack(one, "copier", "office", n)
        for n, one in enumerate(pictures)
    ]
    return (images[:36], labels[:36]), (images[36:], labels[36:])


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_finds_coarse_prints_of_new_people_and_scores_each_alone(name, hands):
    train, (images, labels) = hands
    detector = load_pipeline(name, "dorsal", "pad").fit(*train)
    scores = detector.decision_function(images)
    assert eer(scores[labels == 1], scores[labels == 0]) < 0.2
    assert pickle.loads(pickle.dumps(detector)).decision_function(images[3:4]) == pytest.approx(scores[3])


@pytest.mark.parametrize("anatomy", ANATOMIES)
def test_every_anatomy_gives_one_vector_whatever_the_bit_depth(anatomy):
    picture = read_image(PICTURES / f"{anatomy}-reference.png")
    for name in ("texture", "lbp-svm", "fourier", "lpq", "tv-lbp", "iqm"):
        steps = load_pipeline(name, anatomy, "pad")[:-1]
        first, second = map(np.hstack, steps.transform([picture, picture * np.uint16(64)]))
        assert np.isfinite(first).all()
        np.testing.assert_array_equal(first, second)


def test_the_skin_keeps_the_pictures_own_pixels_and_a_bright_wall_is_not_skin():
    source = dorsal_catalogue(subjects=2).source.iloc[0]
    hand = source.truth().mask
    picture = np.where(hand, source.load() // 2, 250).astype(np.uint8)
    region = SkinRegion("dorsal").apply(picture)
    skin = np.asarray(region)[region.mask] * 250
    np.testing.assert_allclose(skin, skin.round(), atol=1e-3)
    assert np.mean(skin < 200) > 0.95
    assert len(skin) > 0.7 * hand.sum()
    assert SkinSquare("dorsal", size=64).apply(picture).shape == (64, 64)


@pytest.mark.parametrize("step", [SkinRegion, SkinSquare, TexturePatch])
def test_a_refused_region_is_a_non_response_with_its_reason(step):
    with pytest.raises(AcquisitionError, match="four fingers"):
        step("hand").apply(read_image(PICTURES / "crop-reference.png"))


def test_a_copy_of_a_patch_step_keeps_its_mask():
    assert pickle.loads(pickle.dumps(clone(TexturePatch()))).mask == "network"


def clouds(shift):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(600, 6))
    vectors[300:, 0] += shift
    return vectors, np.repeat([1, 0], 300)


def test_known_attacks_count_against_their_side_and_unknown_ones_are_still_rejected():
    both, alone = (DistanceAndMargin(one_class).fit(*clouds(3)) for one_class in (False, True))
    probes = np.array([[3.5], [-3.5]]) * np.eye(6)[0]
    assert both.predict(probes).tolist() == [0, 1]
    assert alone.predict(probes).tolist() == [1, 1]
    assert not both.predict(np.r_[8 * np.eye(6), -8 * np.eye(6)]).any()


def test_crude_training_attacks_do_not_open_the_threshold_to_a_new_kind():
    vectors, labels = clouds(500)
    classifier = DistanceAndMargin().fit(vectors, labels)
    scores = classifier.decision_function(vectors)
    threshold = choose_threshold(scores[labels == 1], scores[labels == 0])
    assert (classifier.decision_function(10 * np.eye(6)[1:]) < threshold).all()


def test_two_samples_and_a_cue_that_never_varied_can_be_fitted():
    classifier = DistanceAndMargin(one_class=True).fit([[1, 5], [2, 5]], [1, 1])
    assert classifier.predict([[1.5, 5.001], [1.5, 6]]).tolist() == [1, 0]


def test_a_cascade_rejects_what_either_stage_rejects():
    vectors, labels = clouds(6)
    cascade = KernelCascade().fit(list(zip(vectors, vectors, strict=True)), labels)
    good, bad = np.zeros(6), 6 * np.eye(6)[0]
    assert cascade.predict([(good, good), (good, bad), (bad, good)]).tolist() == [1, 0, 0]


@pytest.mark.parametrize("classifier", [DistanceAndMargin(), OpenSet()])
def test_cues_come_with_their_bona_fide_range_and_the_furthest_first(classifier):
    vectors, labels = clouds(3)
    vectors = vectors @ np.triu(np.ones((6, 6))) + 10
    means, spreads = vectors[:300].mean(axis=0), vectors[:300].std(axis=0)
    steps = [MaterialCues(), classifier.fit(vectors, labels)]
    first, second, *rest = explain_cues(steps, means + spreads * [0, 1, -5, 0, 0, 0])
    assert (first.name, second.name, len(rest)) == ("relief", "tilt_along", 4)
    assert first[1:] == pytest.approx([*(means[2] + spreads[2] * np.array([-5, -3, 3])), -5])


def test_the_names_of_the_material_cues_are_in_their_order():
    frames = pad_protocols(["candy"], subjects=2)[0].groups["train"]["source"][0].load()
    assert tuple(material_cues(frames)) == MaterialCues.cue_names


def test_a_printed_black_is_named_and_other_detectors_have_no_cues(hands):
    train, (images, _) = hands
    detector = load_pipeline("texture", "dorsal", "pad").fit(*train)
    (features,) = detector[:-1].transform([cv2.add(images[1], 15)])
    assert explain_cues(detector, features)[0].name in ("black_level", "stray_light")
    assert explain_cues(load_pipeline("lpq", "dorsal", "pad"), features) == []


def test_texture_finds_a_screen_on_real_hands_after_learning_from_prints(real_data):
    paths = sorted((real_data / "dorsal/images").glob("*1.png"))[:68]
    pictures = [cv2.imread(path, 0) for path in paths]
    train = [retake(one, n) for n, one in enumerate(pictures[:44])]
    train += [print_attack(one, seed=n) for n, one in enumerate(pictures[:44:4])]
    detector = load_pipeline("texture", "dorsal", "pad").fit(train, [1] * 44 + [0] * 11)
    bona_fide = detector.decision_function([retake(one, n) for n, one in enumerate(pictures[44:])])
    attacks = detector.decision_function(
        [display_attack(one, "laptop", n) for n, one in enumerate(pictures[44:])]
    )
    assert eer(bona_fide, attacks) < 0.05
