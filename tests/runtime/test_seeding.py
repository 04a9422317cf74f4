"""A run's scores follow from its seed, under every scheduler."""

import random

import numpy as np
import pytest

from candy_bio.pipelines.loading import seeded_pipeline
from candy_bio.runtime.seeding import generators_put_back, seeded

FLAT = "FunctionTransformer(lambda X: X.reshape(len(X), -1))"
NOISY = """
class Noisy(Step):
    def __init__(self, seed=None):
        self.seed = seed
    def apply(self, region):
        return {}
pipeline = make_pipeline(Whole(), Noisy(), CosineMatcher())
"""
"""The template is noise alone, so two samples that get the same noise score 1."""


def fresh_scores(study, name, **options):
    run = study.verify(cache=study.root / name, **options)
    return np.concatenate([run.scores(group)["score"] for group in ("dev", "eval")])


@pytest.mark.parametrize(
    "source",
    [
        "from sklearn.random_projection import GaussianRandomProjection as Projection\n"
        f"pipeline = make_pipeline(Whole(), {FLAT}, Projection(8), CosineMatcher())",
        "W = np.random.normal(size=(16, 4))\n"
        "pipeline = make_pipeline(Whole(), FunctionTransformer(lambda X: X @ W), CosineMatcher())",
        "pipeline = make_pipeline(Whole(), FunctionMatcher(lambda r, p: np.random.rand() / 2))",
        NOISY.format("np.random.normal(size=64)"),
        NOISY.format("np.random.default_rng(self.seed).normal(size=64)"),
        "import random" + NOISY.format("np.array([random.gauss(0, 1) for _ in range(64)])"),
        "import torch" + NOISY.format("torch.randn(64)"),
    ],
)
def test_the_seed_fixes_the_scores_and_each_sample_gets_its_own_noise(study, source):
    if "torch" in source:
        pytest.importorskip("torch")
    study.write_pipeline(source)
    first, again, other = (
        fresh_scores(study, name, seed=seed) for name, seed in zip("abc", (1, 1, 2), strict=True)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert first.max() < 0.9999


@pytest.mark.parametrize(
    ("source", "scheduler"),
    [
        (NOISY.format("np.random.normal(size=64)"), "processes"),
        ("rng = np.random.default_rng(0)" + NOISY.format("rng.normal(size=64)"), "processes"),
        ("rng = np.random.default_rng(0)" + NOISY.format("rng.normal(size=64)"), "threads"),
        (NOISY.format("__import__('toy_noise').rng.normal(size=64)"), None),
        (
            "pipeline = make_pipeline(\n"
            "    Whole(), FunctionMatcher(lambda r, p: __import__('toy_noise').rng.random() / 2))",
            None,
        ),
    ],
)
def test_workers_give_the_scores_of_one_ordered_pass(large_study, source, scheduler):
    (large_study.root / "toy_noise.py").write_text("import numpy\nrng = numpy.random.default_rng(0)")
    large_study.write_pipeline(source)
    ordered = fresh_scores(large_study, "a")
    np.testing.assert_array_equal(fresh_scores(large_study, "b", workers=2, scheduler=scheduler), ordered)
    assert ordered.max() < 0.9


def test_the_callers_generators_are_left_as_they_were(study):
    study.write_pipeline(NOISY.format("np.random.normal(size=64)"))
    before = np.random.get_state()[1].tolist()  # noqa: NPY002
    study.verify()
    assert before == np.random.get_state()[1].tolist()  # noqa: NPY002


def test_a_seeded_call_within_another_leaves_its_numbers_alone():
    with generators_put_back(), seeded(1):
        with seeded(2):
            random.random()
        assert random.random() == random.Random(1).random()


def test_our_own_steps_take_the_seed():
    assert seeded_pipeline("normals-gmm", "hand", "pad", 7)["classifier"].seed == 7


def test_the_seed_reaches_the_cnn(study):
    pytest.importorskip("torch")
    study.write_pipeline("""
        import cv2
        from candy_bio.baselines import Cnn
        larger = FunctionTransformer(lambda X: [cv2.resize(x, (64, 64)) for x in X])
        pipeline = make_pipeline(Whole(), larger, Cnn(steps=2, batch_size=4), CosineMatcher())
    """)
    assert not np.allclose(study.scores(seed=0), study.scores(seed=1))
