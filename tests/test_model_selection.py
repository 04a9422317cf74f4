import cv2
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import Pipeline

import candy_bio
from candy_bio import AcquisitionError, InputError
from candy_bio.baselines import CosineMatcher, Step, load_pipeline
from candy_bio.database import Candy, open_dataset
from candy_bio.model_selection import PersonKFold, as_estimator, verification_scorer
from candy_bio.protocols import make_verification_protocol


class Flatten(Step):
    def __init__(self, stride=4, rejects=0.0):
        self.stride, self.rejects = stride, rejects

    def apply(self, sample):
        if sample.sum() % 1 < self.rejects:
            raise AcquisitionError("too hard")
        return np.ravel(sample[:: self.stride, :: self.stride] - sample.mean())


@pytest.fixture(autouse=True)
def _no_worker_processes(monkeypatch):
    monkeypatch.setattr("candy_bio.runtime.engine.core_count", lambda: 1)


def learner():
    steps = [("region", "passthrough"), ("flat", Flatten()), ("pca", PCA(6)), ("matcher", CosineMatcher())]
    return as_estimator(Pipeline(steps), "crop")


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    """Eight people with two hands, and three noisy pictures of each hand."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("crops")
    for name in (f"{person}_{hand}" for person in "abcdefgh" for hand in "LR"):
        pattern = cv2.GaussianBlur(random.random((48, 48)), None, 2)
        for shot in (1, 2, 3):
            picture = 130 + 400 * (pattern - 0.5) + cv2.GaussianBlur(random.normal(0, 120, (48, 48)), None, 2)
            cv2.imwrite(str(folder / f"{name}_{shot}.png"), picture.clip(1, 255).astype(np.uint8))
    return open_dataset(folder, pattern="{person}_{hand}_{shot}.png", anatomy="crop")


@pytest.mark.parametrize("trials", [{}, {"enrol_where": {"shot": 1}}])
def test_a_built_in_pipeline_scores_what_a_run_on_the_same_people_does(crops, trials):
    X = crops.catalogue
    scorer = verification_scorer("auc", **trials)
    scores = cross_val_score(as_estimator("mc", "crop"), X, scoring=scorer, cv=PersonKFold(2))
    for score, (train, test) in zip(scores, PersonKFold(2).split(X), strict=True):
        assert not set(X["person"][train]) & set(X["person"][test])
        options = trials or {"all_pairs": True}
        protocol = make_verification_protocol(X.iloc[test], anatomy="crop", split=(0, 1, 0), **options)
        table = candy_bio.verify(protocol, "mc").scores()
        mated = table["probe_subject_id"].astype(str) == table["bio_ref_subject_id"].astype(str)
        assert score == pytest.approx(roc_auc_score(mated, table["score"]))


def test_a_plain_built_in_pipeline_and_a_samplesets_images_give_the_same_scores(crops):
    judging = {"scoring": verification_scorer("d'"), "cv": PersonKFold(2), "error_score": "raise"}
    plain = cross_val_score(load_pipeline("wld", "crop"), crops.samples().image, **judging)
    assert plain == pytest.approx(cross_val_score(as_estimator("wld", "crop"), crops.catalogue, **judging))


def test_a_search_fits_on_other_people_and_cannot_win_by_failing(crops):
    grid = {"flat__stride": [24, 2], "flat__rejects": [0.3, 0.0], "pca__n_components": [4]}
    search = GridSearchCV(
        learner(), grid, scoring=verification_scorer(), cv=PersonKFold(2), error_score="raise"
    )
    search.fit(crops.catalogue)
    assert search.best_params_ == {"flat__stride": 2, "flat__rejects": 0.0, "pca__n_components": 4}
    assert -0.5 < search.best_score_ <= 0
    assert search.best_estimator_["pca"].n_samples_ == 48


def test_people_who_trained_the_pipeline_are_not_scored(crops):
    mixed = KFold(2, shuffle=True, random_state=0)
    with pytest.raises(InputError, match="also trained the pipeline; split with PersonKFold"):
        cross_validate(
            learner(), crops.catalogue, scoring=verification_scorer(), cv=mixed, error_score="raise"
        )


def test_each_finger_of_a_hand_is_a_subject():
    X = Candy(subjects=2).catalogue.query("hand == 'left' and capture <= 2 and shot == 1")
    assert verification_scorer("auc")(as_estimator("wld", "hand").fit(X), X) > 0.9


def test_vectors_go_through_a_plain_pipeline():
    random = np.random.default_rng(0)
    subjects = np.repeat(np.arange(12), 3)
    X = random.normal(size=(12, 8))[subjects] + random.normal(size=(36, 8))
    pipeline = Pipeline([("pca", PCA(5)), ("matcher", CosineMatcher())])
    scorer, people = verification_scorer("auc"), subjects // 2
    scores = cross_val_score(pipeline, X, subjects, groups=people, scoring=scorer, cv=PersonKFold(2))
    train, test = next(PersonKFold(2).split(X, groups=people))
    features = PCA(5).fit(X[train]).transform(X[test])
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    pairs = np.triu_indices(len(test), 1)
    mated = np.equal.outer(subjects[test], subjects[test])
    assert scores[0] == pytest.approx(roc_auc_score(mated[pairs], (features @ features.T)[pairs]))


def test_what_cannot_work_is_refused_with_the_way_out(crops):
    with pytest.raises(InputError, match="depends on a threshold"):
        verification_scorer("fnmr")
    with pytest.raises(InputError, match=r"give a catalogue, or samples\.image"):
        cross_val_score(learner(), crops.samples(), scoring=verification_scorer(), cv=PersonKFold(2))
    with pytest.raises(InputError, match="each row's person as groups"):
        PersonKFold(2).split(np.zeros((4, 2)))
