"""scikit-learn's rules, as far as they apply to steps that take pictures and not rows of numbers."""

import pickle

import numpy as np
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from candy_bio import baselines
from candy_bio.baselines import Cnn, CnnClassifier, load_pipeline
from candy_bio.baselines.named import BUILT_IN
from candy_bio.baselines.pad.classifiers import GaussianMixtures, LinearVote, OpenSet

CHECKS = (
    estimator_checks.check_no_attributes_set_in_init,
    estimator_checks.check_parameters_default_constructible,
    estimator_checks.check_get_params_invariance,
    estimator_checks.check_set_params,
    estimator_checks.check_estimator_cloneable,
    estimator_checks.check_estimator_repr,
    estimator_checks.check_estimator_tags_renamed,
    estimator_checks.check_valid_tag_types,
    estimator_checks.check_mixin_order,
)


def estimator_classes():
    """Those that are exported or in a built-in pipeline, and can be made without arguments."""
    pipelines = [
        (task, name)
        for task in BUILT_IN
        for name in BUILT_IN[task]
        if name not in ("cnn", "resnet", "dinov2")
    ]
    found = {type(step) for task, name in pipelines for step in load_pipeline(name, "hand", task)}
    exported = (getattr(baselines, name) for name in baselines.__all__)
    found |= {one for one in exported if isinstance(one, type) and issubclass(one, BaseEstimator)}
    return sorted(found - {baselines.TorchStep, baselines.FunctionMatcher}, key=lambda kind: kind.__name__)


@pytest.mark.parametrize("kind", estimator_classes())
def test_estimators_follow_the_rules(kind):
    for check in CHECKS:
        check(kind.__name__, kind())
    assert repr(pickle.loads(pickle.dumps(clone(kind())))) == f"{kind.__name__}()"


@pytest.mark.parametrize(
    "use",
    [
        GaussianMixtures().predict,
        OpenSet().decision_function,
        LinearVote().predict,
        Cnn().transform,
        CnnClassifier().predict,
    ],
)
def test_use_before_fitting_says_so(use):
    with pytest.raises(NotFittedError):
        use(np.ones((2, 3)))
