"""Which steps are fitted, and what a list of steps may look like."""

import numpy as np
import pytest
from sklearn.preprocessing import FunctionTransformer, Normalizer

from candy_bio.baselines import Clahe, CosineMatcher, Step, WholePicture, load_pipeline
from candy_bio.pipelines.fitting import learns


def with_fit_and_tags(base, requires_fit=None):
    class Own(base):
        def fit(self, X, y=None):
            self.mean_ = np.mean(X, axis=0)
            return self

        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.input_tags.allow_nan = True
            return tags

    class Declaring(Own):
        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.requires_fit = requires_fit
            return tags

    return Own() if requires_fit is None else Declaring()


@pytest.mark.parametrize("base", [Step, CosineMatcher, WholePicture, Normalizer, FunctionTransformer])
def test_a_fit_of_ones_own_is_called_unless_its_class_says_that_it_needs_none(base):
    assert not learns(base())
    assert learns(with_fit_and_tags(base))
    assert learns(with_fit_and_tags(base, requires_fit=True))
    assert not learns(with_fit_and_tags(base, requires_fit=False))


@pytest.mark.parametrize(
    ("steps", "names"),
    [
        ([("contrast", Clahe()), ("matcher", CosineMatcher())], ["region", "contrast", "matcher"]),
        ([Clahe(), ("matcher", CosineMatcher())], ["region", "clahe", "matcher"]),
        ((Clahe(), Clahe(), CosineMatcher()), ["region", "clahe-1", "clahe-2", "cosinematcher"]),
    ],
)
def test_a_list_may_name_its_steps(steps, names):
    assert list(load_pipeline(steps, "finger").named_steps) == names


def test_a_list_of_pairs_can_turn_the_region_step_off():
    pipeline = load_pipeline([("region", "passthrough"), ("matcher", CosineMatcher())], "finger")
    assert isinstance(pipeline["region"], WholePicture)
