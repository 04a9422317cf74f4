import pickle
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from sklearn.base import clone

from candy_bio.baselines import load_pipeline
from candy_bio.baselines.named import BUILT_IN
from candy_bio.core.errors import InputError, StepError
from candy_bio.reports import render


def with_step(study, source, step="FunctionTransformer(step)", matcher="CosineMatcher()"):
    study.write_pipeline(
        f"{source}\npipeline = Pipeline([('region', Whole()), ('mine', {step}), ('matcher', {matcher})])"
    )


def test_a_plain_transformer_gets_one_array_and_needs_no_training_group(study):
    expected = study.scores()
    source = """
class Mine(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.offset_ = 0
        return self
    def transform(self, X):
        flat = X.reshape(len(X), -1)
        return flat - flat.mean(axis=1, keepdims=True) + self.offset_
"""
    with_step(study, source, "Mine()")
    run = study.verify()
    np.testing.assert_allclose(run.scores("dev")["score"], expected, atol=1e-6)
    assert not run.notes


def test_the_mask_survives_a_step_that_knows_nothing_of_it(study):
    with_step(
        study,
        "step = lambda X: [np.array(x) for x in X]",
        matcher="FunctionMatcher(lambda r, p: p.mask.sum())",
    )
    assert set(study.scores()) == {16 * 17 / 2}


LEARNER = """
class Mine(TransformerMixin, BaseEstimator):
    def __init__(self, unused=0):
        self.unused = unused
    def fit(self, X, y):
        self.mean_ = np.asarray(X).mean(axis=0)
        Path(__file__).with_name("labels.log").write_text(" ".join(sorted(set(y))))
        return self
    def transform(self, X):
        return X - self.mean_
"""


def test_a_step_that_learns_sees_only_the_training_group(study):
    study.write_list("train/for_background_model.csv", ["8_0.png,s8", "9_0.png,s9"], "path,subject_id")
    with_step(study, LEARNER, "Mine()")
    before = study.scores()
    assert (study.root / "labels.log").read_text() == "s8 s9"
    study.write_list("train/for_background_model.csv", ["8_1.png,s8", "9_0.png,s9"], "path,subject_id")
    assert not np.allclose(study.scores(), before)


@pytest.mark.parametrize("options", [{}, {"sweep": {"mine__unused": [1, 2]}}])
def test_with_no_training_group_some_of_dev_trains_and_the_rest_sets_the_threshold(study, options):
    with_step(study, LEARNER, "Mine()")
    run = study.verify(**options)
    assert "2 of dev's 4 people train" in run.notes[0]
    assert (study.root / "labels.log").read_text() == "s1 s3"
    dev = run.scores("dev")
    assert (len(dev), {*dev["probe_subject_id"], *dev["bio_ref_subject_id"]}) == (8, {"s0", "s2"})
    study.write_pipeline()
    assert "Paired difference" in render([study.verify(), run], details=True)


def test_a_copy_of_a_judged_image_does_not_train(study):
    study.save_again((5, 1), (9, 0))
    study.write_list("train/for_background_model.csv", ["8_0.png,s8", "9_0.png,s9"], "path,subject_id")
    with_step(study, LEARNER, "Mine()")
    study.verify()
    assert (study.root / "labels.log").read_text() == "s8"


def test_a_subclass_of_step_that_has_its_own_fit_is_fitted(study):
    with_step(study, LEARNER.replace("TransformerMixin, BaseEstimator", "Step"), "Mine()")
    study.verify()
    assert (study.root / "labels.log").read_text() == "s1 s3"


@pytest.mark.parametrize(
    "source",
    [
        LEARNER.replace(
            "        self.mean_ =",
            "        if not isinstance(X, np.ndarray):\n            return self\n        self.mean_ =",
        ),
        LEARNER.replace(
            "        self.mean_ =",
            "        if type(y) is not np.ndarray:\n            return self\n        self.mean_ =",
        ),
        LEARNER.replace("def fit(self, X, y):", "def fit(self, *given):\n        X, y = (lambda: given)()"),
        LEARNER.replace("TransformerMixin, BaseEstimator", "FunctionTransformer").replace(
            "unused = unused", "unused, self.func = unused, None"
        ),
    ],
)
def test_a_fit_that_can_see_its_data_is_given_the_real_data(study, source):
    with_step(study, source, "Mine()")
    study.verify()
    assert (study.root / "labels.log").read_text() == "s1 s3"


@pytest.mark.parametrize("source", ["import sys\nstep = lambda X: sys.exit()", "raise SystemExit(0)"])
def test_a_step_that_exits_is_a_fault(study, cli, source):
    with_step(study, source)
    result = cli(*study.arguments("--workers", 1))
    assert (result.returncode, "SystemExit" in result.stderr, "toy.py" in result.stderr) == (1, True, True)


def test_training_samples_that_cannot_fit_in_memory_are_refused(study, monkeypatch):
    monkeypatch.setattr("candy_bio.pipelines.fitting._SURELY_IN_MEMORY", 0)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1000))
    with_step(study, LEARNER, "Mine()")
    with pytest.raises(InputError, match="6 training samples need"):
        study.verify()


def test_a_step_is_never_fitted_on_the_only_group(study):
    for path in (study.root / "protocol" / "eval").iterdir():
        path.unlink()
    (study.root / "protocol" / "eval").rmdir()
    with_step(study, LEARNER, "Mine()")
    with pytest.raises(InputError, match='"mine" learns from data'):
        study.verify()


@pytest.mark.parametrize(
    ("source", "matcher", "message"),
    [
        (
            "def step(X):\n    return 1 / 0",
            None,
            r'(?s)"mine" failed on sample 0_0.png.*toy.py.*1 / 0.*ZeroDiv',
        ),
        ("step = lambda X: X[0]", None, r'"mine" returned shape \(16, 16\) for sample 0_0.png'),
        ("step = lambda X: None", None, '"mine" returned a NoneType'),
        ("step = lambda X: [None]", None, "raise AcquisitionError"),
        ("step = lambda X: [object()]", None, "cannot be stored"),
        ("step = lambda X: np.ma.masked_less(np.asarray(X), 0.5)", None, "would lose its mask"),
        ("step = lambda X: [np.linalg.svd(x) for x in X]", None, "named tuple"),
        ("step = None", "FunctionMatcher(lambda r, p: np.nan)", '"matcher" returned NaN'),
        ("step = None", "FunctionMatcher(lambda r, p: r.fill(0) or 0)", "read-only"),
        ("step = None\nclass M:\n    compare = lambda self, r, p: [0.5]", "M()", r"shape \(1,\)"),
    ],
)
def test_a_faulty_step_stops_the_run_and_is_named(study, source, matcher, message):
    with_step(study, source, matcher=matcher or "CosineMatcher()")
    with pytest.raises(StepError, match=message):
        study.verify()


def test_one_rejected_sample_does_not_fail_its_batch(study):
    source = """
class Mine(Step):
    batch_size = 5
    def transform(self, X):
        if any(x[0, 0] == 1 and x[0, 1] == 0 for x in X):
            raise AcquisitionError("marked")
        return X
"""
    cv2.imwrite(str(study.image(2, 1)), np.eye(16, dtype=np.uint8))
    with_step(study, source, "Mine()")
    table = study.verify().scores("dev")
    assert set(table["probe_key"][table["probe_failure"] == "marked"]) == {"2_1.png"}
    assert table["score"].isna().sum() == 4


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("rigde", "did you mean ridge"),
        ("nowhere.py:pipeline", "no pipeline file"),
        ("toy.py:other", 'defines no "other"'),
        ("toy.py:Whole", "must end in a matcher"),
        ("nowhere:pipeline", 'no module "nowhere"'),
    ],
)
def test_a_wrong_pipeline_name_says_what_to_do(study, monkeypatch, spec, message):
    monkeypatch.chdir(study.root)
    with pytest.raises(InputError, match=message):
        load_pipeline(spec, "finger")


def test_an_unknown_parameter_is_refused_before_any_work(study):
    with pytest.raises(InputError, match=r'no parameter "centre__pwr".*centre__power'):
        study.verify(settings={"centre__pwr": 2})
    assert not study.calls()


def test_an_installed_entry_point_is_found_by_name(tmp_path, monkeypatch):
    (tmp_path / "lab-1.0.dist-info").mkdir()
    (tmp_path / "lab-1.0.dist-info" / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    (tmp_path / "lab-1.0.dist-info" / "entry_points.txt").write_text(
        "[candy_bio.verification]\nours = lab:make\n"
    )
    (tmp_path / "lab.py").write_text(
        "from candy_bio.baselines import CosineMatcher\ndef make(anatomy):\n    return CosineMatcher()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    steps = [type(step).__name__ for step in load_pipeline("ours", "dorsal")]
    del sys.modules["lab"]
    assert steps == ["DorsalRegion", "CosineMatcher"]


@pytest.mark.parametrize(("task", "name"), [(task, name) for task in BUILT_IN for name in BUILT_IN[task]])
def test_every_built_in_pipeline_loads_and_clones_for_every_anatomy(task, name):
    for anatomy in ("hand", "finger", "dorsal"):
        pipeline = load_pipeline(name, anatomy, task)
        assert repr(pickle.loads(pickle.dumps(clone(pipeline)))) == repr(pipeline)
