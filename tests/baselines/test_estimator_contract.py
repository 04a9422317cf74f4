"""scikit-learn's rules, as far as they apply to steps that take pictures and not rows of numbers."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from candy_bio.baselines import Cnn, load_pipeline
from candy_bio.baselines.named import BUILT_IN
from candy_bio.baselines.pad.classifiers import GaussianMixtures, LinearVote, OpenSet


@pytest.mark.parametrize(("task", "name"), [(task, name) for task in BUILT_IN for name in BUILT_IN[task]])
def test_parameters_follow_the_rules(task, name):
    if name in ("cnn", "resnet"):
        pytest.importorskip("torch")
    for step in load_pipeline(name, "hand", task):
        for check in (
            estimator_checks.check_no_attributes_set_in_init,
            estimator_checks.check_get_params_invariance,
            estimator_checks.check_set_params,
        ):
            check(type(step).__name__, step)


@pytest.mark.parametrize(
    "use", [GaussianMixtures().predict, OpenSet().decision_function, LinearVote().predict, Cnn().transform]
)
def test_use_before_fitting_says_so(use):
    with pytest.raises(NotFittedError):
        use(np.ones((2, 3)))
