import time
from dataclasses import replace

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC

import candy_bio
from candy_bio.baselines import Cnn, CosineMatcher, Enhancer, Step, TorchStep
from candy_bio.experiments.costs import count_parameters
from candy_bio.reports import load_runs, render

CLOCK = [0.0]


class Slow(Step):
    cache_version = 1

    def apply(self, sample):
        CLOCK[0] += 0.25
        return np.ravel(sample)[:10].astype(np.float64)


class SlowMatcher(CosineMatcher):
    cache_version = 1

    def compare(self, references, probes):
        CLOCK[0] += 0.002 * len(references) * len(probes)
        return super().compare(references, probes)


def test_a_warm_cache_changes_no_cost_and_the_run_folder_keeps_it(study, monkeypatch):
    monkeypatch.setattr("candy_bio.experiments.costs.time", type(time)("clock"))
    monkeypatch.setattr("candy_bio.experiments.costs.time.perf_counter", lambda: CLOCK[0], raising=False)
    steps = [("region", "passthrough"), Slow(), SlowMatcher()]
    options = {
        "data": study.root / "images",
        "anatomy": "finger",
        "workers": 1,
        "cache": study.root / "cache",
    }
    cold = candy_bio.verify(study.root / "protocol", steps, figures="cost", **options)
    candy_bio.verify(study.root / "protocol", steps, figures="pair-time", out=study.root / "run", **options)
    for run in (cold, *load_runs(study.root / "run")):
        assert run.cost[:4] == pytest.approx((0.25, 0.002, 80, 0))
        assert ["custom", "250", "2", "0.08", "0"] in map(str.split, render(run, figures="cost").splitlines())
    unmeasured = render(replace(cold, cost=None), figures=["eer", "parameters"])
    assert "measured only in a run that is made with --figure cost" in " ".join(unmeasured.split())


def test_parameters_are_counted_as_by_hand():
    X, y = np.random.default_rng(0).normal(size=(12, 5)), [0, 1] * 6
    # The axes, the mean, and three spectra.
    assert count_parameters([PCA(2).fit(X), CosineMatcher()]) == 2 * 5 + 5 + 3 * 2
    assert count_parameters([RandomForestClassifier(2).fit(X, y)]) is None
    svm = SVC().fit(X, y)
    # Each support vector with its weight, the intercept, and the weights of the two classes.
    assert count_parameters([svm]) == 6 * len(svm.support_) + 1 + 2


def test_a_networks_parameters_are_those_that_torch_counts():
    torch = pytest.importorskip("torch")
    from candy_bio.baselines.learning.backbones import Backbone
    from candy_bio.baselines.learning.modules import network_with_head

    network = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3))
    assert count_parameters([TorchStep(network)]) == 4 * 3 + 3 + 2 * 3
    cnn = Cnn(steps=2, size=32).fit(list(np.random.default_rng(0).random((4, 32, 32))), list("aabb"))
    built = network_with_head(Backbone(cnn.architecture_, cnn.weights_), cnn.head_)
    assert count_parameters([cnn]) == sum(one.numel() for one in built.parameters())
    assert 4 * count_parameters([Enhancer()]) == pytest.approx(
        Enhancer.networks["enhancer"].stat().st_size, rel=0.1
    )
