import pickle

import cv2
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.svm import SVC

from candy_bio.baselines.pad.classifiers import (
    GaussianMixtures,
    LinearVote,
    OpenSet,
    fit_mixture,
    log_likelihoods,
)
from candy_bio.baselines.pad.detectors import hog_svm, lbp_svm, multicue, multicue_one_class, normals_gmm
from candy_bio.baselines.verification.sift import sift
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.core.samples import LitFrames
from candy_bio.metrics import choose_threshold, eer
from candy_bio.protocols import pad_protocols
from candy_bio.simulation import display_attack, dorsal_catalogue

PHOTOMETRIC = [normals_gmm, multicue, multicue_one_class]
TEXTURE = [hog_svm, lbp_svm]


def described(protocol, detectors, keep):
    """For each detector, the features and species of Train and of Test."""
    groups = {detector: [] for detector in detectors}
    for rows in protocol.groups.values():
        rows = rows[keep(rows)]
        samples = (source.load() for source in rows["source"])
        features = [[detector()[:-1].transform([sample])[0] for detector in detectors] for sample in samples]
        for detector, vectors in zip(detectors, zip(*features, strict=True), strict=True):
            groups[detector].append((vectors, rows["species"].to_numpy()))
    return groups


@pytest.fixture(scope="module")
def features():
    (candy,), (dorsal,) = pad_protocols(["candy"], subjects=30), pad_protocols(["dorsal/both"], subjects=8)

    def few(rows):
        return (rows["shot"] == 1) & (
            rows["capture"] <= rows["species"].map(lambda s: 3 if s in ("", "B3") else 1)
        )

    groups = described(candy, PHOTOMETRIC[:2], few) | described(
        dorsal, TEXTURE, lambda rows: rows["capture"] > 0
    )
    return groups | {multicue_one_class: groups[multicue]}


@pytest.fixture(scope="module")
def lit_frames():
    return pad_protocols(["candy"], subjects=2)[0].groups["train"]["source"][0].load()


def error(classifier, train, test):
    scores = classifier.fit(train[0], train[1] == "").decision_function(test[0])
    return eer(scores[test[1] == ""], scores[test[1] != ""])


@pytest.mark.parametrize("detector", PHOTOMETRIC + TEXTURE)
def test_a_detector_separates_the_classes_and_falls_to_chance_with_shuffled_labels(detector, features):
    assert error(detector()[-1], *features[detector]) < 0.25
    rng = np.random.default_rng(0)
    shuffled = ([(x, rng.permutation(y)) for x, y in features[detector]] for _ in range(10))
    assert np.mean([error(detector()[-1], *groups) for groups in shuffled]) == pytest.approx(0.5, abs=0.07)


def test_multicue_halves_the_gloves_that_pass_when_it_has_seen_none(features):
    def apcer(detector):
        (train, known), (test, species) = features[detector]
        classifier = detector()[-1].fit(np.array(train)[known != "B3"], known[known != "B3"] == "")
        scores = classifier.decision_function(test)
        return np.mean(scores[species == "B3"] >= np.quantile(scores[species == ""], 0.1))

    assert apcer(normals_gmm) > 0.3
    assert apcer(multicue) <= apcer(normals_gmm) / 2


@pytest.mark.parametrize("detector", PHOTOMETRIC + TEXTURE)
def test_fitting_is_repeatable_and_a_score_depends_on_its_sample_alone(detector, features):
    (train, species), (test, _) = features[detector]
    first, second = (clone(detector())[-1].fit(train, species == "") for _ in range(2))
    scores = first.decision_function(test)
    assert pickle.loads(pickle.dumps(second)).decision_function(test).tolist() == scores.tolist()
    assert first.decision_function(test[3:4])[0] == pytest.approx(scores[3])
    assert first.predict(test).tolist() == (scores >= 0).tolist()


@pytest.mark.parametrize("detector", PHOTOMETRIC + TEXTURE)
def test_a_training_group_with_one_class_is_refused(detector, features):
    (train, species), _ = features[detector]
    with pytest.raises(InputError, match="0 usable bona fide"):
        detector()[-1].fit(train, np.zeros(len(train)))
    with pytest.raises(InputError, match="label"):
        detector()[-1].fit(train, species)
    if detector is not multicue_one_class:
        with pytest.raises(InputError, match="0 usable attack"):
            detector()[-1].fit(train, np.ones(len(train)))


def test_the_one_class_variant_ignores_attacks(features):
    (train, species), (test, _) = features[multicue]
    alone = OpenSet(one_class=True).fit(np.array(train)[species == ""], np.ones((species == "").sum()))
    mixed = OpenSet(one_class=True).fit(train, species == "")
    assert alone.decision_function(test).tolist() == mixed.decision_function(test).tolist()


@pytest.mark.parametrize("detector", PHOTOMETRIC)
def test_a_photometric_detector_refuses_single_images_and_coplanar_lights(detector, lit_frames):
    with pytest.raises(InputError, match="hog-svm"):
        detector()[:-1].transform([lit_frames.images[0]])
    with pytest.raises(InputError, match="one plane"):
        detector()[:-1].transform(
            [LitFrames(lit_frames.images, lit_frames.lights * [1, 0, 1], lit_frames.bands)]
        )


def test_a_mixture_is_fitted_in_double_precision():
    points = np.repeat(np.float32([[9999], [0]]), 50, axis=0)
    mixture = fit_mixture(points, max_components=2, reg_covar=0.1)
    assert mixture.covariances_.ravel() == pytest.approx([0.1, 0.1])


def test_a_mixture_is_no_larger_than_its_sample_supports():
    rng = np.random.default_rng(0)
    assert fit_mixture(rng.normal(size=(100, 10)), 26, 1e-6).n_components <= 2
    three = rng.normal(size=(900, 2)) + np.repeat([[0, 0], [20, 0], [0, 20]], 300, axis=0)
    assert fit_mixture(three, 5, 1e-6).n_components == 3


def test_the_gmm_score_is_the_log_likelihood_difference_at_any_scale():
    unit = np.tile([-1.0, 1.0], 20)
    labels, probes = np.repeat([1, 0], 40), np.array([[0.0, 7], [2, 7], [4, 7]])
    vectors = np.c_[np.r_[unit, unit + 4], np.full(80, 7)]
    for scale in (1, 1e-5):
        scores = GaussianMixtures().fit(vectors * scale, labels).decision_function(probes * scale)
        assert scores == pytest.approx([8, 0, -8], abs=0.01)


def test_log_likelihoods_are_scikit_learns():
    points = np.random.default_rng(0).normal(size=(400, 3)) + 9 * (np.arange(400) % 2)[:, None]
    mixture = fit_mixture(points, 3, 1e-6)
    ours = log_likelihoods(points * 3, mixture.weights_, mixture.means_, mixture.precisions_cholesky_)
    assert mixture.n_components > 1
    np.testing.assert_allclose(ours, mixture.score_samples(points * 3))


def test_pca_keeps_99_percent_of_the_variance():
    vectors = np.random.default_rng(0).normal(size=(90, 4)) * [10, 3, 0.1, 0.1]
    assert GaussianMixtures().fit(vectors, np.arange(90) % 2).axes_.shape[0] == 2


def test_the_score_agrees_with_the_vote_of_three_linear_svms():
    rng = np.random.default_rng(0)
    labels = np.arange(80) % 2
    views = [rng.normal(size=(80, size)) + 0.4 * labels[:, None] for size in (30, 6, 2)]
    samples = list(zip(*views, strict=True))
    classifier = LinearVote().fit(samples, labels)
    svms = [SVC(kernel="linear", C=classifier.C / view.var(axis=0).sum()).fit(view, labels) for view in views]
    margins = np.column_stack([svm.decision_function(view) for svm, view in zip(svms, views, strict=True)])
    np.testing.assert_allclose(classifier.margins(samples), margins, atol=0.01)
    votes = (classifier.margins(samples) >= 0).sum(axis=1)
    assert set(votes) == {0, 1, 2, 3}
    assert (classifier.predict(samples) == (votes >= 2)).all()


def test_crude_training_attacks_do_not_open_the_threshold_to_a_subtle_one():
    rng = np.random.default_rng(0)
    bona_fide, crude = rng.normal(size=(200, 5)), rng.normal(size=(200, 5)) + np.array([40, 0, 0, 0, 0])
    classifier = OpenSet().fit(np.r_[bona_fide, crude], np.repeat([1, 0], 200))
    threshold = choose_threshold(*map(classifier.decision_function, (bona_fide, crude)))
    assert (classifier.decision_function([[0, 7, 0, 0, 0], [-7, 0, 0, 0, 0]]) < threshold).all()


def test_training_attacks_score_like_new_ones_so_that_a_threshold_carries_over():
    rng = np.random.default_rng(0)
    bona_fide, (known, new) = rng.normal(size=(200, 13)), rng.normal(1, 2, (2, 200, 13))
    classifier = OpenSet().fit(np.r_[bona_fide, known], np.repeat([1, 0], 200))
    threshold = np.quantile(classifier.decision_function(known), 0.9)
    assert np.mean(classifier.decision_function(new) >= threshold) < 0.17


def test_known_attacks_tighten_the_boundary_on_their_side():
    rng = np.random.default_rng(0)
    vectors, labels = (
        np.r_[rng.normal(size=(200, 2)), rng.normal((4, 0), 0.3, (50, 2))],
        np.repeat([1, 0], [200, 50]),
    )
    assert OpenSet().fit(vectors, labels).predict([[3, 0], [-3, 0]]).tolist() == [0, 1]
    assert OpenSet(one_class=True).fit(vectors, labels).predict([[3, 0], [-3, 0]]).tolist() == [1, 1]


@pytest.mark.parametrize("anatomy", ["dorsal", "finger", "hand"])
def test_the_descriptors_have_the_papers_lengths_for_any_picture(anatomy, lit_frames):
    band = lit_frames.bands[850]
    for picture in (band, cv2.resize(band, (100, 99)), lit_frames):
        assert [len(v) for v in hog_svm(anatomy)[:-1].transform([picture])[0]] == [27648, 432, 48]
        assert [len(v) for v in lbp_svm(anatomy)[:-1].transform([picture])[0]] == [59]


def test_the_patch_is_the_same_however_the_picture_was_saved(lit_frames):
    band = lit_frames.bands[850]
    first, *others = hog_svm("hand")["region"].transform([band, band * 64, np.dstack([band] * 3), lit_frames])
    assert all((patch == first).all() for patch in others)


@pytest.mark.parametrize("anatomy", ["dorsal", "finger", "hand"])
def test_a_picture_of_nothing_is_a_non_response(anatomy, lit_frames):
    noise = np.random.default_rng(0).integers(10, 20, (120, 160))
    for picture in (noise, 0 * noise, LitFrames(lit_frames.images, lit_frames.lights)):
        with pytest.raises(AcquisitionError):
            hog_svm(anatomy)[:-1].transform([picture])


def sift_error(images, per_hand):
    pipeline = sift("dorsal")
    templates = pipeline[:-1].transform(images)
    probes = [template for index, template in enumerate(templates) if index % per_hand]
    scores = pipeline["matcher"].compare(templates[::per_hand], probes)
    mated = np.arange(len(scores))[:, None] == np.arange(len(probes)) // (per_hand - 1)
    return eer(scores[mated], scores[~mated])


def test_sift_tells_simulated_hands_apart():
    rows = dorsal_catalogue(subjects=3).query("species == ''").sort_values(["person", "hand"])
    assert sift_error([source.load() for source in rows["source"]], 6) < 0.2


@pytest.fixture(scope="module")
def real_hands(real_data):
    return [cv2.imread(path, 0) for path in sorted((real_data / "dorsal/images").glob("*.png"))[-160:]]


def test_sift_tells_real_hands_apart(real_hands):
    assert sift_error(real_hands, 4) < 0.02


@pytest.mark.parametrize("detector", TEXTURE)
def test_real_hands_are_told_from_their_simulated_displays(detector, real_hands):
    labels = np.arange(160) % 2
    images = [
        image if labels[n] else display_attack(image, "artefact1", n) for n, image in enumerate(real_hands)
    ]
    assert detector().fit(images[:96], labels[:96]).score(images[96:], labels[96:]) > 0.75
