"""`--model` and `--train-on`, on two toy datasets whose people have the same names."""

import json
import shutil

import cv2
import numpy as np
import pytest

import candy_bio
from candy_bio.core.errors import InputError
from candy_bio.reports import load_runs, save_runs

PCA = """
from sklearn.decomposition import PCA
pipeline = [Whole(), FunctionTransformer(lambda X: np.reshape(X, (len(X), -1))), PCA(6), CosineMatcher()]
"""


@pytest.fixture
def made(study):
    study.write_pipeline(PCA)
    rows = [f"{s}_{n}.png,s{s}" for s in range(8, 12) for n in range(3)]
    study.write_list("train/for_background_model.csv", rows, "path,subject_id")
    save_runs(run := study.verify(), study.root / "run")
    shutil.copytree(study.root / "protocol", study.root / "first")
    shutil.rmtree(study.root / "protocol/train")
    return run


@pytest.fixture
def other(study, made):
    """Other pictures, in which the people called s8 to s11 are judged."""
    (folder := study.root / "other").mkdir()
    for path in (study.root / "images").iterdir():
        cv2.imwrite(str(folder / path.name), cv2.imread(str(path), 0).T)
    study.write_group("eval", range(8, 12))
    return folder


def test_a_model_is_judged_at_its_own_threshold_and_at_the_new_devs(study, made, other, cli):
    arguments = study.arguments("--data", other, "--model", study.root / "run", "--workers", 1)
    printed = cli(*arguments, "-o", "judged").stdout
    assert f"data: images in {other}" in printed
    assert f"model: trained on 4 people of protocol (images in {study.root / 'images'})" in printed
    (run,) = load_runs("judged")
    kept, new = run.results
    assert (kept.criterion, kept.threshold, new.criterion) == ("kept", made.result().threshold, "fmr=0.1%")
    dev, trial = run.scores("dev"), run.scores("eval").iloc[0]
    assert new.threshold > dev["score"][dev["probe_subject_id"] != dev["bio_ref_subject_id"]].max()
    files = other / trial["bio_ref_key"], other / trial["probe_key"]
    assert trial["score"] == pytest.approx(made.model.compare(*files), abs=1e-5)
    assert candy_bio.load_model("judged", study.root / "toy.py").thresholds["finger"] == {
        "kept": kept.threshold,
        "fmr=0.1%": new.threshold,
    }
    assert cli("rerun", "judged", "-p", study.root / "toy.py", "--workers", 1).returncode == 0


def test_train_on_gives_what_a_kept_model_gives(study, made, other, cli):
    elsewhere = ("--train-on", study.root / "first", "--train-data", study.root / "images")
    assert (
        "model: trained on 4 people of first"
        in cli(*study.arguments("--data", other, *elsewhere, "--workers", 1, "-o", "both")).stdout
    )
    (run,), kept = load_runs("both"), study.verify(data=other, model=made)
    assert [one.threshold for one in run.results] == pytest.approx([one.threshold for one in kept.results])
    np.testing.assert_allclose(run.scores("eval")["score"], kept.scores("eval")["score"], atol=1e-6)
    assert cli("rerun", "both", "-p", study.root / "toy.py", "--workers", 1).returncode == 0


def test_new_pictures_of_a_training_person_are_a_leak_wherever_the_data_is(study, made):
    moved = shutil.move(study.root / "images", study.root / "moved")
    for name, shot in (("0", 0), ("1", 1), ("2", 2)):
        cv2.imwrite(f"{moved}/new_{name}.png", cv2.imread(f"{moved}/8_{shot}.png", 0) // 2)
    study.write_list("eval/for_enrolling.csv", ["new_0.png,s8,a", "4_0.png,s4,b"])
    study.write_list("eval/for_probing.csv", ["new_1.png,s8,a", "4_1.png,s4,b"])
    with pytest.raises(InputError, match="leak: the model was trained on person s8, now in eval"):
        study.verify(data=moved, model=study.root / "run")


def test_a_training_picture_under_another_name_is_a_leak(study, made, other):
    cv2.imwrite(str(other / "0_1.png"), cv2.imread(str(study.image(9, 2)), 0).astype(np.uint16) * 257)
    with pytest.raises(InputError, match=r"leak: the model was trained on the image 0_1\.png, now in dev"):
        study.verify(data=other, model=made.model)


def test_a_step_that_was_trained_elsewhere_may_say_on_whom(study):
    study.write_pipeline(
        "step = Centre()\nstep.trained_on = ['S5']\npipeline = [Whole(), step, CosineMatcher()]"
    )
    with pytest.raises(InputError, match='step "centre" was trained on person s5, now in eval'):
        study.verify()


@pytest.mark.parametrize("listed", ["['vol-5']", "'vol-5'"])
def test_a_training_person_whom_the_protocol_lacks_is_noted(study, listed):
    study.write_pipeline(
        f"step = Centre()\nstep.trained_on = {listed}\npipeline = [Whole(), step, CosineMatcher()]"
    )
    assert any("was trained on vol-5, but" in note for note in study.verify().notes)


def test_what_a_model_would_ignore_is_refused(study, made):
    with pytest.raises(InputError, match="cannot take --set"):
        study.verify(model=made, settings={"pca__n_components": 2})
    with pytest.raises(InputError, match="is for the anatomy finger, but P5 shows hand"):
        candy_bio.verify("P5", subjects=4, model=made)


def test_a_detector_is_not_tuned_on_the_people_who_trained_it(cli):
    options = ("--subjects", 4, "--workers", 1, "--json")
    cli("pad", "dorsal/artefact1", "-p", "lbp-svm", "-c", "eer", *options, "-o", "made")
    (made,) = load_runs("made")
    same = json.loads(cli("pad", "dorsal/artefact1", "--model", "made", *options).stdout)["results"]
    assert [(one["criterion"], one["threshold"]) for one in same] == [("kept", made.result().threshold)]
    assert same[0]["groups"]["eval"]["apcer"]["errors"] == made.result().groups["eval"]["apcer"].errors
    others = json.loads(cli("pad", "dorsal/artefact1", "--model", "made", "--seed", 1, *options).stdout)[
        "results"
    ]
    assert [one["criterion"] for one in others] == ["kept", "threshold=0", "eer"]
