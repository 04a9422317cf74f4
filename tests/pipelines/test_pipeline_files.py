"""Pipelines as people write them who know scikit-learn, and have not read our manual."""

import sys

import numpy as np
import pytest

import candy_bio
from candy_bio.baselines import load_pipeline
from candy_bio.core.errors import InputError
from candy_bio.database import Candy, values_of

START = """
import pandas, scipy.sparse
from sklearn.pipeline import make_union
F, cosine = FunctionTransformer, CosineMatcher()
flat = F(lambda X: X.reshape(len(X), -1))
"""


@pytest.mark.parametrize(
    "source",
    [
        "pipeline = make_pipeline(Whole(), Centre(), flat, F(scipy.sparse.csr_matrix), cosine)",
        "pipeline = make_pipeline(Whole(), Centre(), flat, F(pandas.DataFrame), cosine)",
        "pipeline = make_pipeline(Whole(), Centre(), F(lambda X: map(np.ravel, X)), cosine)",
        "pipeline = make_pipeline(Whole(), Centre(), make_union(flat, make_pipeline(F(), flat)), cosine)",
        "pipeline = make_pipeline(F(np.copy), Whole(), Centre(), cosine)",
        "class Mine(Centre):\n    def __init__(self, exponent=1):\n        self.power = exponent\n"
        "pipeline = make_pipeline(Whole(), Mine(), cosine)",
        "pipeline = [Whole(), Centre(), cosine]",
        "def pipeline(power=1):\n    return make_pipeline(Whole(), Centre(power), cosine)",
    ],
)
def test_each_way_of_writing_a_pipeline_gives_its_scores(study, source):
    expected = study.scores()
    study.write_pipeline(START + source)
    np.testing.assert_allclose(study.scores(), expected, atol=1e-6)


@pytest.mark.parametrize("step", ["torch.nn.Flatten()", "F(torch.from_numpy)"])
def test_torch_needs_no_wrapper(study, step):
    pytest.importorskip("torch")
    expected = study.scores()
    study.write_pipeline(f"import torch{START}pipeline = make_pipeline(Whole(), Centre(), {step}, cosine)")
    np.testing.assert_allclose(study.scores(), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("[('a', Centre), ('b', cosine)]", r"is a class; write Centre\(\)"),
        ("[('a', np.sqrt), ('b', cosine)]", "FunctionTransformer"),
        ("[('a', Centre()), ('a', cosine)]", 'two steps called "a"'),
        ("[]", "no steps"),
    ],
)
def test_a_slip_says_what_to_do(study, steps, message):
    study.write_pipeline(f"{START}pipeline = Pipeline({steps})")
    with pytest.raises(InputError, match=message):
        study.verify()


def test_a_nested_parameter_has_its_usual_name(study):
    expected = study.scores(settings={"centre__power": 3})
    study.write_pipeline(START + "pipeline = make_pipeline(make_pipeline(Whole(), Centre()), cosine)")
    np.testing.assert_array_equal(study.scores(settings={"pipeline__centre__power": 3}), expected)


def version(study, folder, power):
    """A pipeline file in a folder of its own, which takes its power from the toy_settings.py beside it."""
    study.write_pipeline(
        "import toy_settings\nstep = FunctionTransformer(lambda X: (X - X.mean()) ** toy_settings.POWER)\n"
        "pipeline = make_pipeline(Whole(), step, CosineMatcher())"
    )
    (study.root / folder).mkdir(exist_ok=True)
    (study.root / folder / "toy_settings.py").write_text(f"POWER = {power}")
    return (study.root / "toy.py").replace(study.root / folder / "toy.py")


def dev_scores(study, files, workers=1):
    places = {"data": study.root / "images", "anatomy": "finger", "workers": workers}
    places["scheduler"] = "processes"
    runs = candy_bio.run_experiment("verification", study.root / "protocol", files, **places)
    return [run.scores("dev")["score"] for run in runs]


def test_each_file_gets_its_own_neighbours_as_they_are_now(study):
    one, three = study.scores(), study.scores(settings={"centre__power": 3})
    both = dev_scores(study, [version(study, "v1", 1), version(study, "v2", 3)])
    np.testing.assert_allclose(both, [one, three], atol=1e-6)
    np.testing.assert_allclose(dev_scores(study, [version(study, "v2", 1)]), [one], atol=1e-6)


@pytest.mark.parametrize("workers", [1, 2])
def test_so_does_a_step_that_imports_only_when_it_is_called(large_study, workers):
    study = large_study
    expected = study.scores(), study.scores(settings={"centre__power": 3})
    files = [version(study, "v1", 1), version(study, "v2", 3)]
    for file in files:
        text = file.read_text().replace("import toy_settings\n", "")
        file.write_text(text.replace("toy_settings.", "__import__('toy_settings')."))
    np.testing.assert_allclose(dev_scores(study, files, workers), expected, atol=1e-6)


def test_a_neighbour_hidden_by_another_module_is_refused(study, monkeypatch):
    file = version(study, "v1", 1)
    load_pipeline(version(study, "v2", 3), "finger")
    (study.root / "toy_settings.py").write_text("POWER = 5")
    monkeypatch.syspath_prepend(study.root)
    with pytest.raises(InputError, match="give that file another name"):
        load_pipeline(file, "finger")
    del sys.modules["toy_settings"]


def test_a_whole_pipeline_transforms_a_sampleset():
    frames = Candy(subjects=2).samples().sel(person="001", hand="right", camera="left", role="vein")
    frames = frames.sel(wavelength=850, shot=1, capture=[1, 2])
    pipeline = load_pipeline("mc", "hand")
    expected = pipeline[:-1].transform(frames.image.values)
    assert len(expected) == 6
    np.testing.assert_array_equal(values_of(pipeline.transform(frames)), expected)
    np.testing.assert_array_equal(pipeline.transform(frames.image[0]), expected[:3])
