"""A stored model gives its run's scores, without the data or the cache, and runs nothing by itself."""

import json
import shutil

import cv2
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler
from sklearn.random_projection import SparseRandomProjection
from sklearn.svm import SVC, OneClassSVM

import candy_bio
from candy_bio.core.errors import AcquisitionError, InputError
from candy_bio.models import folder as model_folder
from candy_bio.models.storage.definitions import Definitions
from candy_bio.models.storage.states import Reader, Writer
from candy_bio.reports import load_runs, save_runs

FLAT = """
from sklearn.decomposition import PCA
open(Path(__file__).with_name("ran"), "w").close()
flat = FunctionTransformer(lambda X: np.reshape(X, (len(X), -1)))
"""
OWN = {
    "pca": FLAT + "pipeline = [Whole(), flat, FunctionTransformer(lambda X: X**2), PCA(5), CosineMatcher()]",
    "opaque": FLAT
    + """
import cv2
class Equalise(Step):
    def __init__(self, power=1):
        self.power, self.clahe = power, cv2.createCLAHE(tileGridSize=(2, 2))
    def apply(self, region):
        return self.clahe.apply(np.uint8(255 * region)) ** float(self.power)
pipeline = [Whole(), Equalise(), Centre(), CosineMatcher()]
""",
    "sparse": FLAT
    + """
from sklearn.random_projection import SparseRandomProjection
pipeline = [Whole(), flat, SparseRandomProjection(8), CosineMatcher()]
""",
    "random": FLAT
    + """
noise = FunctionTransformer(lambda X: X + np.random.normal(0, 0.1, X.shape))
pipeline = [Whole(), flat, noise, CosineMatcher()]
""",
    "torch": FLAT
    + """
import torch
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(256, 8), torch.nn.BatchNorm1d(8))
        self.last = torch.nn.functional.gelu
    def forward(self, x):
        return self.last(self.layers(x))
class Learner(BaseEstimator, TransformerMixin):
    def fit(self, X, y):
        self.net_ = Net()
        self.net_(torch.tensor(X))
        self.net_.eval()
        return self
    def transform(self, X):
        return self.net_(torch.tensor(X))
pipeline = [Whole(), flat, Learner(), CosineMatcher()]
""",
}


def kept(study, ending, **options):
    study.write_pipeline(ending)
    study.write_list(
        "train/for_background_model.csv",
        [f"{s}_{n}.png,s{s}" for s in range(8, 12) for n in range(3)],
        "path,subject_id",
    )
    run = study.verify(**options)
    folder = save_runs(run, study.root / "run")
    (study.root / "ran").unlink(missing_ok=True)
    return run, folder


def first_trial(study, run):
    """Its files, with the data and the cache deleted, and its score."""
    trial = run.scores("eval").iloc[0]
    files = [
        shutil.copy(study.root / "images" / trial[key], study.root) for key in ("bio_ref_key", "probe_key")
    ]
    for name in ("images", "cache", "protocol"):
        shutil.rmtree(study.root / name)
    return files, trial["score"]


@pytest.mark.parametrize("kind", OWN)
def test_match_gives_the_runs_score_once_the_users_file_is_named(study, cli, kind):
    if kind == "torch":
        pytest.importorskip("torch")
    run, folder = kept(study, OWN[kind], settings={"equalise__power": 2} if kind == "opaque" else {})
    files, score = first_trial(study, run)
    refused = cli("match", folder, *files)
    assert refused.returncode == 1 and "give --pipeline" in refused.stderr
    assert not (study.root / "ran").exists()
    moved = shutil.move(study.root / "toy.py", study.root / "renamed.py")
    result = cli("match", folder, *files, "--pipeline", moved, "--json")
    found = json.loads(result.stdout)
    assert found["score"] == pytest.approx(score, abs=1e-5) == run.model.compare(*files)
    assert found["threshold"] == run.result().threshold
    assert result.returncode == (0 if score >= found["threshold"] else 3)


def test_a_step_with_no_stored_form_keeps_every_parameter(study):
    ending = """
import cv2
class Scale(Step):
    def __init__(self, rows=None, power=None, inner=None):
        self.rows, self.power, self.inner, self.clahe = rows, power, inner, cv2.createCLAHE()
    def apply(self, region):
        return self.inner.apply(region[self.rows] ** self.power["of"][0])
pipeline = [Whole(), Scale([0, 1], {"of": np.ones(1)}, Centre()), CosineMatcher()]
"""
    settings = {"scale__rows": [3, 4, 5], "scale__power": {"of": np.array([2])}, "scale__inner__power": 3}
    run, folder = kept(study, ending, settings=settings)
    files, score = first_trial(study, run)
    assert candy_bio.load_model(folder, study.root / "toy.py").compare(*files) == pytest.approx(score)


@pytest.mark.parametrize("option", ["settings", "sweep"])
def test_a_constructor_that_makes_an_opencv_object_sees_the_runs_values(study, option):
    ending = """
import cv2
class Equalise(Step):
    def __init__(self, tiles=1, file="none"):
        self.tiles, self.file = tiles, file
        self.clahe = cv2.createCLAHE(tileGridSize=(tiles, tiles))
        self.weights = 1 if file == "none" else np.load(file)
    def apply(self, region):
        return self.clahe.apply(np.uint8(255 * region)) * self.weights
pipeline = [Whole(), Equalise(), Centre(), CosineMatcher()]
"""
    np.save(weights := study.root / "w.npy", np.arange(16))
    values = {"equalise__tiles": 4, "equalise__file": str(weights)}
    values = values if option == "settings" else {name: [value] for name, value in values.items()}
    run, folder = kept(study, ending, **{option: values})
    files, score = first_trial(study, run)
    weights.unlink()
    model = candy_bio.load_model(folder, study.root / "toy.py")
    assert model.pipeline["equalise"].clahe.getTilesGridSize() == (4, 4)
    assert model.compare(*files) == pytest.approx(score)


def test_a_weight_file_that_a_users_step_names_goes_with_the_model(study):
    ending = """
class Weigh(Step):
    def __init__(self, file):
        self.file = file
    def apply(self, region):
        return region * np.load(self.file.strip())
pipeline = [Whole(), Weigh(str(Path(__file__).with_name("w").with_suffix(".npy"))), CosineMatcher()]
"""
    np.save(study.root / "w.npy", np.arange(16))
    run, folder = kept(study, ending)
    files, score = first_trial(study, run)
    np.save(study.root / "w.npy", np.ones(16))
    assert candy_bio.load_model(folder, study.root / "toy.py").compare(*files) == pytest.approx(score)


def test_a_model_records_who_trained_and_tuned_it(study):
    _, folder = kept(study, OWN["pca"])
    model = candy_bio.load_model(folder, study.root / "toy.py")
    assert set(model.trained_on[0].people) == {"s8", "s9", "s10", "s11"}
    assert set(model.tuned_on[0].people) == {"s0", "s1", "s2", "s3"}


def test_lists_give_an_axis_each_and_nan_for_what_cannot_be_used(study, cli):
    run, folder = kept(study, OWN["pca"])
    one, other, blank = study.image(4, 0), study.image(5, 0), np.zeros((16, 16), np.uint8)
    scores = run.model.compare([one, blank], [cv2.imread(str(one), 0), other, one])
    assert scores.shape == (2, 3) and np.isnan(scores[1]).all()
    assert scores[0] == pytest.approx([1, run.model.compare(one, other), 1], abs=1e-5)
    with pytest.raises(AcquisitionError, match="blank"):
        run.model.compare(one, blank)
    cv2.imwrite("blank.png", blank)
    named = ("--pipeline", study.root / "toy.py")
    assert cli("match", folder, one, "blank.png", *named).returncode == 3
    assert "none.png: file not found" in cli("match", folder, one, "none.png", *named).stderr
    assert "this needs one from a `pad` run" in cli("detect", folder, one, *named).stderr


def test_a_step_that_cannot_be_stored_is_named_and_the_run_is_kept(study):
    ending = FLAT + (
        "class Centring(BaseEstimator):\n"
        "    def fit(self, X, y): mean = X.mean(0); self.shift_ = lambda X: X - mean\n"
        "    def transform(self, X): return self.shift_(X)\n"
        "pipeline = [Whole(), flat, Centring(), CosineMatcher()]"
    )
    run, folder = kept(study, ending)
    assert any('step "centring" cannot be stored' in note for note in run.notes)
    assert load_runs(folder)[0].result().threshold == run.model.threshold
    with pytest.raises(InputError, match='kept no model: step "centring"'):
        candy_bio.load_model(folder, study.root / "toy.py")


def rewritten(folder, change):
    """As someone would who knows the format."""
    path = folder / "model/model.json"
    description = json.loads(path.read_text())
    del description["checksum"]
    change(description)
    path.write_text(json.dumps(description | {"checksum": model_folder._checksum(description)}))


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda f: (f / "model/arrays.npz").write_bytes(b"PK"), "arrays.npz is missing or has been changed"),
        (lambda f: (f / "model/arrays.npz").unlink(), "arrays.npz is missing"),
        (lambda f: (f / "model/model.json").write_text('{"format": "candy-bio mo'), "is damaged"),
        (lambda f: (f / "model/model.json").write_text("[]"), "is not a candy-bio model"),
        (
            lambda f: (p := f / "model/model.json").write_text(
                p.read_text().replace('"seed": 0', '"seed": 1')
            ),
            "changed",
        ),
        (lambda f: rewritten(f, lambda d: d.update(format_version=3)), "newer than 2; upgrade"),
        (lambda f: rewritten(f, lambda d: d.pop("form")), "is damaged"),
        (lambda f: shutil.rmtree(f / "model"), "has no model.*candy-bio rerun"),
        (shutil.rmtree, "is not a run folder"),
    ],
)
def test_a_damaged_foreign_or_newer_folder_is_refused(study, harm, message):
    _, folder = kept(study, OWN["pca"])
    harm(folder)
    with pytest.raises(InputError, match=message):
        candy_bio.load_model(folder, study.root / "toy.py")


def test_a_wrong_subfolder_is_answered_with_the_nearest_that_exist(tmp_path):
    for name in ("visits-fold-1-aaa", "visits-fold-1-mc"):
        (tmp_path / name / "model").mkdir(parents=True)
        (tmp_path / name / "model/model.json").touch()
    with pytest.raises(InputError, match=r"visits-mc does not exist; .* are \S+fold-1-mc"):
        candy_bio.load_model(tmp_path / "visits-mc")


@pytest.mark.parametrize(
    "name",
    [
        "planted:Step",
        "builtins:print",
        "pathlib:Path",
        "candy_bio.baselines.user_code:run_file",
        "sklearn.base:warnings",
    ],
)
def test_a_folder_cannot_name_other_code(study, name, monkeypatch):
    _, folder = kept(study, OWN["pca"])
    (study.root / "planted.py").write_text("raise AssertionError('imported')")
    monkeypatch.syspath_prepend(study.root)
    rewritten(folder, lambda d: d["steps"][0].update(state=["definition", name]))
    for pipeline in (None, study.root / "toy.py"):
        with pytest.raises(InputError, match=f"holds {name.replace(':', '.')}, and"):
            candy_bio.load_model(folder, pipeline)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(FunctionTransformer(np.tanh), StandardScaler(), PCA(2), LogisticRegression()),
        GridSearchCV(SVC(), {"C": [1, 2]}, cv=2, scoring="roc_auc"),
        RandomForestClassifier(3),
        KNeighborsClassifier(),
        OneClassSVM(),
        make_pipeline(SparseRandomProjection(3, density=0.8, random_state=0), LogisticRegression()),
        make_pipeline(KBinsDiscretizer(3, strategy="uniform"), SVC()),
        make_pipeline(KBinsDiscretizer(3, strategy="uniform"), KNeighborsClassifier()),
    ],
)
def test_scikit_learns_estimators_come_back_as_they_were(estimator):
    points = np.random.default_rng(0).normal(size=(40, 4))
    estimator.fit(points, points[:, 0] > 0)
    writer = Writer(Definitions(estimator))
    node = json.loads(json.dumps(writer.write(estimator)))
    back = Reader(Definitions(estimator), {f"arr_{n}": array for n, array in enumerate(writer.arrays)}).read(
        node
    )
    method = "decision_function" if hasattr(back, "decision_function") else "predict_proba"
    np.testing.assert_array_equal(getattr(back, method)(points), getattr(estimator, method)(points))


def test_what_a_step_prints_while_its_model_is_stored_stays_out_of_the_result(study, cli):
    study.write_pipeline(
        "pipeline = [Whole(), FunctionTransformer(lambda X: print('hi') or X), CosineMatcher()]"
    )
    assert json.loads(cli(*study.arguments("--json", "--workers", 1)).stdout)["results"]


def test_a_variant_without_a_step_loads_with_the_whole_file(study, cli):
    study.write_pipeline(
        "square, cube = FunctionTransformer(lambda X: X**2), FunctionTransformer(lambda X: X**3)\n"
        "pipeline = Pipeline([('region', Whole()), ('a', square), ('b', cube), ('m', CosineMatcher())])"
    )
    cli(*study.arguments("--variant", "a=off", "--workers", 1, "-o", "run"))
    for run in load_runs("run"):
        trial = run.scores("eval").iloc[0]
        files = (study.root / "images" / trial[key] for key in ("bio_ref_key", "probe_key"))
        assert candy_bio.load_model(run.kept, "toy.py").compare(*files) == pytest.approx(
            trial["score"], abs=1e-5
        )
