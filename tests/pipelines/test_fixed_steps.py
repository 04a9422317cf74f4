"""A step whose results change from call to call, or with its batch, is refused by name."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import candy_bio
from candy_bio import InputError
from candy_bio.runtime.repeatability import require_fixed

ENDING = '\npipeline = Pipeline([("region", Whole()), ("mine", mine), ("matcher", CosineMatcher())])'
NETWORK = """
import torch
from candy_bio.baselines import TorchStep
class Net(torch.nn.Module):
    def forward(self, x):
        x = x.flatten(1)
        return {}
mine = TorchStep(Net())
"""
EACH_TIME, BATCH = "gives another result each time", "uses the rest of its batch"
NOT_FIXED = {
    "dropout": (NETWORK.format("torch.nn.functional.dropout(x, 0.5)"), f"{EACH_TIME}.*dropout"),
    "a network that is never put in eval mode": (
        "import torch\nnet = torch.nn.Dropout(0.1)\n"
        "mine = FunctionTransformer(lambda X: net(torch.tensor(X)))",
        f"{EACH_TIME}.*dropout",
    ),
    "the batch's mean": (NETWORK.format("x - x.mean(0)"), BATCH),
    "the samples before it": (NETWORK.format("x.cumsum(0)"), BATCH),
    "stock layers": ("import torch\nmine = torch.nn.BatchNorm2d(1, track_running_stats=False)", BATCH),
    "unseeded noise": ("mine = FunctionTransformer(lambda X: np.random.default_rng().normal(X))", EACH_TIME),
    "a running mean": (
        "seen = []\nmine = FunctionTransformer(lambda X: seen.append(X) or np.sum(seen, axis=0))",
        EACH_TIME,
    ),
}


@pytest.mark.parametrize(
    ("kind", "workers"), [*((kind, 1) for kind in NOT_FIXED), ("dropout", 2), ("unseeded noise", 2)]
)
def test_verify_refuses_a_step_that_is_not_fixed(study, kind, workers):
    source, message = NOT_FIXED[kind]
    if "torch" in source:
        pytest.importorskip("torch")
    study.write_pipeline(source + ENDING)
    with pytest.raises(InputError, match=f'step "mine" {message}'):
        study.verify(workers=workers)


@pytest.mark.parametrize(
    "source",
    [
        NETWORK.format("torch.nn.functional.dropout(x, 0.5, self.training)"),
        NETWORK.format("x + torch.tensor(np.random.normal(size=x.shape))"),
        "rng = np.random.default_rng(0)\n" + NETWORK.format("x + torch.tensor(rng.normal(size=x.shape))"),
        "import torch\nmine = FunctionTransformer(lambda X: X + torch.randn(X.shape).numpy())",
    ],
)
def test_a_network_in_eval_mode_and_seeded_noise_are_allowed(study, source):
    pytest.importorskip("torch")
    study.write_pipeline(source + ENDING)
    assert np.isfinite(study.scores()).all()


def test_the_check_leaves_a_steps_own_generator_as_it_was():
    generator = np.random.default_rng(0)
    step = FunctionTransformer(lambda X: generator.normal(X))
    require_fixed("noise", step, step.transform, [1.0, 2.0])
    assert generator.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize(
    ("scores", "message"), [("cosines - next(calls)", EACH_TIME), ("cosines - cosines.mean(axis=0)", BATCH)]
)
def test_verify_refuses_a_matcher_that_is_not_fixed(study, scores, message):
    study.write_pipeline(f"""
        import itertools
        calls = itertools.count()
        class Mine(CosineMatcher):
            def compare(self, references, probes):
                cosines = super().compare(references, probes)
                return {scores}
        pipeline = [Whole(), Mine()]
    """)
    with pytest.raises(InputError, match=f'step "mine" {message}'):
        study.verify()


class Ranking(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X):
        return X[:, 0] - X[:, 0].mean()


def test_pad_names_the_fitted_step_that_uses_its_batch():
    corner = FunctionTransformer(lambda X: X[:, ::100, ::100].reshape(len(X), -1))
    with pytest.raises(InputError, match=f'step "ranking" {BATCH}'):
        candy_bio.pad("dorsal/artefact1", [corner, StandardScaler(), Ranking()], subjects=4, workers=1)
