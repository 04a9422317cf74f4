"""A model is refused once the user's code is no longer the code that set its threshold."""

import json
import shutil
import sys
import types

import numpy as np
import pytest

import candy_bio
from candy_bio import InputError
from candy_bio.reports import save_runs

OWN = """
import toy_constants
POWER = 2
WEIGHTS = np.load(Path(__file__).with_name("w.npy"))
def weighed(X):
    import toy_late
    return X**POWER * WEIGHTS * toy_constants.GAIN + toy_late.OFFSET + FROM_OUTSIDE
FROM_OUTSIDE = int(os.environ.get("TOY_OFFSET", 0))
STARTED, calls = time.time(), 0
def timed(X):
    global calls
    calls += time.time() > STARTED
    return X
pipeline = [Whole(), FunctionTransformer(weighed), FunctionTransformer(timed), CosineMatcher()]
"""


@pytest.fixture
def folder(study):
    (study.root / "toy_constants.py").write_text("GAIN = 1")
    (study.root / "toy_late.py").write_text("OFFSET = 0")
    np.save(study.root / "w.npy", np.arange(16))
    study.write_pipeline(OWN)
    return save_runs(study.verify(), study.root / "run")


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_each_kind_of_change_is_refused_by_name(study, folder, monkeypatch):
    def assert_refused(what):
        with pytest.raises(InputError, match=f"^{what} changed after .*inputs.code.*--allow-changed-code"):
            candy_bio.load_model(folder, study.root / "toy.py")

    monkeypatch.setenv("TOY_OFFSET", "1")
    assert_refused("FROM_OUTSIDE in weighed")
    monkeypatch.delenv("TOY_OFFSET")
    np.save(study.root / "w.npy", np.ones(16))
    assert_refused("WEIGHTS in weighed, w.npy")
    edit(study.root / "toy_late.py", "0", "1")
    assert_refused("toy_late.py")
    edit(study.root / "toy_late.py", "1", "0")
    edit(study.root / "toy_constants.py", "1", "2")
    assert_refused("toy_constants.py")
    edit(study.root / "toy.py", "POWER = 2", "POWER = 3")
    assert_refused("toy.py, toy_constants.py")


def test_the_same_code_may_be_renamed_and_have_other_line_ends(study, folder):
    text = (study.root / "toy.py").read_bytes().replace(b"\r\n", b"\n")
    (study.root / "renamed.py").write_bytes(text.replace(b"\n", b"\r\n"))
    edit(study.root / "toy.py", "POWER = 2", "POWER = 3")
    assert candy_bio.load_model(folder, study.root / "renamed.py").changed == ()


def test_match_takes_the_folders_copy_or_is_told_to_go_on(study, folder, cli):
    def match(*options):
        return cli("match", folder, study.image(4, 0), study.image(4, 1), "--pipeline", *options)

    score = json.loads(match("toy.py", "--json").stdout)["score"]
    edit(study.root / "toy.py", "POWER = 2", "POWER = 3")
    assert match("toy.py").returncode == 1
    assert "toy.py CHANGED since" in match("toy.py", "--allow-changed-code").stdout
    shutil.copy(study.root / "w.npy", folder / "inputs/code")
    assert json.loads(match(folder / "inputs/code/toy.py", "--json").stdout)["score"] == score


@pytest.mark.parametrize("change", [("POWER = 2", "POWER = 3"), ("X**", "X*"), ("'abs'", "'sqrt'")])
def test_code_in_a_notebook_has_no_file_and_is_compared_all_the_same(study, monkeypatch, change):
    def run_cell(source):
        monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
        exec(source, vars(notebook))
        return notebook.pipeline

    cell = """
import numpy as np
from sklearn.preprocessing import FunctionTransformer
from candy_bio.baselines import CosineMatcher, WholePicture
POWER = 2
LAST = 'abs'
def raised(X):
    return getattr(np, LAST)(X**POWER)
pipeline = [WholePicture(), FunctionTransformer(raised), CosineMatcher()]
"""
    options = {"anatomy": "finger", "data": study.root / "images", "workers": 1}
    folder = save_runs(
        candy_bio.verify(study.root / "protocol", run_cell(cell), **options), study.root / "run"
    )
    assert candy_bio.load_model(folder, run_cell(cell)).changed == ()
    with pytest.raises(InputError, match=r"raised.* changed after"):
        candy_bio.load_model(folder, run_cell(cell.replace(*change)))


def test_an_experiment_on_a_kept_model_refuses_it_too_unless_it_is_told_to_go_on(study, folder, cli):
    edit(study.root / "toy.py", "POWER = 2", "POWER = 3")
    study.write_group("eval", range(8, 12))
    judge = study.arguments("--model", folder, "--workers", 1)
    assert "toy.py changed after" in cli(*judge).stderr
    assert "toy.py CHANGED since" in " ".join(cli(*judge, "--allow-changed-code").stdout.split())
    assert "belongs to --model" in cli(*study.arguments("--allow-changed-code")).stderr
