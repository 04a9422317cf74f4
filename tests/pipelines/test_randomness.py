import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from candy_bio.baselines import RepeatedLineTracking, Step
from candy_bio.baselines.pad.classifiers import GaussianMixtures
from candy_bio.pipelines import fitting


class Centre(Step):
    def fit(self, X, y):
        self.mean_ = np.mean(X, axis=0)
        return self


class Projection(Step):
    def fit(self, X, y):
        self.axes_ = np.random.normal(size=(3, 2))  # noqa: NPY002
        return self


@pytest.mark.parametrize(
    ("step", "seed"),
    [
        (Centre(), None),
        (PCA(2), None),
        (SVC(), None),
        (RepeatedLineTracking(seed=7), None),
        (Projection(), 7),
        (RandomForestClassifier(2), 7),
        (GridSearchCV(RandomForestClassifier(2), {"max_depth": [1]}, cv=2), 7),
        (RandomForestClassifier(2, random_state=3), 3),
        (GaussianMixtures(seed=5), 5),
    ],
)
def test_a_step_depends_on_a_seed_only_if_its_training_is_random(step, seed):
    values, labels = list(np.random.default_rng(0).normal(size=(12, 3))), [0, 1] * 6
    if fitting.learns(step):
        ready = fitting.fit_copy("step", step, values, labels, 7)
    else:
        ready = fitting.untrained("step", step, 7)
    assert fitting.training_seeds([("step", ready)], 7).get("step") == seed
