"""A model is loaded back when it is saved, and is kept only if it gives its run's scores."""

import json
import shutil

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import candy_bio
from candy_bio import InputError
from candy_bio.reports import load_runs, save_runs

LEARNS_OUTSIDE_ITSELF = """
learnt = {"mean": 0}
class Centring(Step):
    def fit(self, X, y):
        learnt["mean"] = np.mean(X)
    def apply(self, region):
        return region - learnt["mean"]
pipeline = [Whole(), Centring(), CosineMatcher()]
"""


def test_verify_keeps_no_model_that_would_give_other_scores_and_says_why(study, cli):
    study.write_pipeline(LEARNS_OUTSIDE_ITSELF)
    done = cli(*study.arguments("--workers", 1, "-o", "run"))
    assert done.returncode == 0
    assert "holds no model: once stored and loaded, it scores" in " ".join(done.stdout.split())
    assert any("holds no model" in note for note in load_runs("run")[0].notes)
    assert [file.name for file in (study.root / "run/model").iterdir()] == ["model.json"]
    with pytest.raises(InputError, match="kept no model: once stored and loaded"):
        candy_bio.load_model("run", "toy.py")


class Forgetful(StandardScaler):
    def __setstate__(self, state):
        vars(self).update(state)
        if "mean_" in state:
            self.mean_ = np.zeros_like(self.mean_)


def corners(pictures):
    return pictures[:, ::100, ::100].reshape(len(pictures), -1)


def test_save_runs_warns_of_a_detector_that_would_give_other_scores(tmp_path):
    steps = [FunctionTransformer(corners), Forgetful(), LogisticRegression()]
    run = candy_bio.pad("dorsal/artefact1", steps, subjects=4, workers=1)
    assert len(run.proof) == 4
    with pytest.warns(UserWarning, match="holds no model"):
        save_runs(run, tmp_path / "run")


def test_the_proof_takes_both_classes_and_few_samples_and_minds_templates_of_several(study):
    rows = [f"{subject}_{shot}.png,s{subject},r{subject}" for subject in range(4) for shot in (0, 1)]
    study.write_list("dev/for_enrolling.csv", rows)
    study.write_list(
        "dev/for_probing.csv", [f"{subject}_2.png,s{subject},p{subject}" for subject in range(4)]
    )
    run = study.verify()
    assert [trial.reference[0].key[0] == trial.probe[0].key[0] for trial in run.proof] == [1, 1, 0, 0]
    study.calls()
    folder = save_runs(run, study.root / "run")
    assert len(study.calls()) == 2 * (2 + 1)
    assert "unstorable" not in json.loads((folder / "model/model.json").read_text())


def test_a_model_is_not_lost_if_its_files_change_before_it_is_saved(study):
    run, text = study.verify(), (study.root / "toy.py").read_text()
    study.write_pipeline("raise SystemExit('half edited')")
    shutil.copy(study.image(9, 0), study.image(0, 0))
    study.image(3, 0).unlink()
    folder = save_runs(run, study.root / "run")
    (study.root / "toy.py").write_text(text)
    assert candy_bio.load_model(folder, study.root / "toy.py").threshold == run.model.threshold
