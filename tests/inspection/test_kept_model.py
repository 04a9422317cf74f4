"""`inspect --model`, and the cues that `detect` and `Model` name."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from skimage.feature import hog

import candy_bio
from candy_bio.baselines.steps import Step
from candy_bio.core.errors import InputError
from candy_bio.database import Dorsal
from candy_bio.imaging.cues import MATERIAL_CUES
from candy_bio.imaging.descriptors.texture import laplacian_of_gaussian
from candy_bio.pipelines import fitting
from candy_bio.reports import save_runs

STORED = Path(__file__).parents[1] / "stored/v2/deciding"
EXPECTED = json.loads((STORED / "scores.json").read_text())
LEARNER = """
from sklearn.decomposition import PCA
from candy_bio.baselines import CosineMatcher
flat = FunctionTransformer(lambda X: [np.ravel(x) for x in X])
pipeline = make_pipeline(Whole(), flat, PCA(3), CosineMatcher())
"""


def panel(figure, title):
    [axes] = [axes for axes in figure.get_axes() if axes.get_title().startswith(title)]
    return axes


def stored_input(name, place):
    return STORED / "inputs" / EXPECTED[name]["inputs"][place]


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr("candy_bio.inspection.saliency.ROUNDS", 2)
    monkeypatch.setattr("candy_bio.inspection.reasons.ROUNDS", 2)


def test_a_kept_matcher_gives_its_runs_score_by_key_and_is_not_fitted_again(study, cli, monkeypatch):
    study.write_pipeline(LEARNER)
    run = study.verify()
    save_runs(run, "run")
    trial = run.scores("eval").iloc[1]
    pair = trial["bio_ref_key"], trial["probe_key"], "-p", study.root / "toy.py"

    fitted = cli(
        "inspect",
        *pair,
        "--protocol",
        study.root / "protocol",
        "--data",
        study.root / "images",
        "--anatomy",
        "finger",
    )
    assert "Fitting toy on 6 training samples" in fitted.stderr
    assert "--model" in fitted.stderr

    monkeypatch.delattr(fitting, "fit_copy")
    shutil.rmtree(study.root / "protocol")  # the run has its own copy
    kept = cli("inspect", *pair, "--model", "run")
    assert "Fitting" not in kept.stderr
    words = kept.stdout.split()
    assert words[0] == ("ACCEPTED:" if trial["score"] >= run.model.threshold else "REJECTED:")
    assert [float(words[2]), float(words[5])] == pytest.approx([trial["score"], run.model.threshold], 1e-4)
    assert cli("inspect", *pair, "--model", "run", "-c", "threshold=2").stdout.startswith("REJECTED")


def test_a_hands_decision_is_on_its_fused_score():
    model = candy_bio.load_model(STORED / "models/ridge")
    assert model.fusion is not None
    pair = stored_input("ridge", 0), stored_input("ridge", 1)
    words = candy_bio.inspect(*pair, model=model).get_suptitle().splitlines()[1].split()
    assert [float(words[2]), float(words[5])] == pytest.approx([model.compare(*pair), model.threshold], 1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pad": True}, "needs one from a `pad` run"),
        ({"settings": {"veins__sigma": 2}}, "--set cannot change a kept model"),
        ({"anatomy": "crop"}, "--anatomy says crop"),
        ({"pipeline": "mc"}, "mc|pipeline that is named"),
        ({"criterion": "fmr=7%"}, "no threshold at"),
        ({"subjects": 3}, "--data and --subjects are for a protocol"),
        ({"model": None, "anatomy": "hand", "data": "."}, "--data and --subjects are for a protocol"),
        ({"model": None, "criterion": "eer"}, "--criterion is for a kept model"),
        ({"model": None, "allow_changed_code": True}, "--allow-changed-code is for a kept model"),
    ],
)
def test_an_option_that_cannot_apply_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        candy_bio.inspect(stored_input("ridge", 0), **{"model": STORED / "models/ridge"} | options)


def test_a_refused_sample_is_explained_in_words_and_rejected(cli):
    cv2.imwrite("noise.png", np.random.default_rng(0).integers(0, 9, (120, 160), np.uint8))
    result = cli("inspect", "noise.png", "--model", STORED / "models/pad-hog-svm", "--cache", "unused")
    assert result.stdout.startswith('noise.png: rejected by "region": ')
    assert "REJECTED: no score" in result.stdout
    assert "--cache is not used" in result.stderr


@pytest.mark.parametrize("name", ["pad-multicue", "pad-multicue-one-class"])
def test_a_multicue_model_of_0_2_names_one_furthest_cue_everywhere(name, cli):
    folder, attack = STORED / "models" / name, STORED / "inputs/hand-attack.h5"
    model = candy_bio.load_model(folder)
    cues = model.cues(attack)
    assert sorted(cue.name for cue in cues) == sorted(MATERIAL_CUES)
    distances = [abs(cue.value - (cue.low + cue.high) / 2) / (cue.high - cue.low) for cue in cues]
    assert np.argmax(distances) == 0

    assert f"(furthest cue: {cues[0]})" in cli("detect", folder, attack).stdout
    assert json.loads(cli("detect", folder, attack, "--json").stdout)["furthest_cue"] == cues[0]._asdict()
    figure = candy_bio.inspect(attack, model=model)
    assert f"furthest cue: {cues[0]}" in figure.get_suptitle()
    assert "(simulated data)" in figure.get_suptitle()
    labels = panel(figure, "each cue").get_yticklabels()
    assert [label.get_text() for label in labels] == [cue.name for cue in cues]


def test_textures_cues_in_the_picture_are_the_models_and_its_map_uses_the_runs_bona_fide(tmp_path):
    run = candy_bio.pad("dorsal/artefact1", "texture", subjects=4)
    picture = np.asarray(Dorsal(subjects=4).samples().isel(sample=-1)["image"])
    cv2.imwrite(tmp_path / "one.png", picture)
    figure = candy_bio.inspect(tmp_path / "one.png", model=save_runs(run, tmp_path / "run"))
    drawn = panel(figure, "each cue").collections[-1].get_offsets()[:, 0]
    assert list(drawn) == pytest.approx([cue.deviations for cue in run.model.cues(picture)])
    assert "bona fide pictures" in panel(figure, "which parts").get_xlabel()
    assert "simulated" in figure.get_suptitle()


def test_hog_svm_shows_the_filtered_image_and_the_histograms_of_the_outlined_blocks(cli):
    folder, sample = STORED / "models/pad-hog-svm", stored_input("pad-hog-svm", 0)
    figure = candy_bio.inspect(sample, model=folder)
    patch = np.asarray(panel(figure, "region").images[0].get_array())
    filtered = panel(figure, "Laplacian")
    np.testing.assert_allclose(filtered.images[0].get_array(), laplacian_of_gaussian(patch))
    for cell, outline in zip(
        candy_bio.load_model(folder).pipeline["features"].cells, filtered.patches, strict=True
    ):
        blocks = hog(laplacian_of_gaussian(patch), 12, (cell, cell), (2, 2), feature_vector=False)
        left, top = (round((edge + 0.5) / cell) for edge in outline.get_xy())
        bars = panel(figure, f"one block, with cells of {cell} ").patches
        np.testing.assert_allclose([bar.get_height() for bar in bars], blocks[top, left].ravel(), atol=1e-3)
    assert json.loads(cli("detect", folder, sample, "--json").stdout)["furthest_cue"] is None


def test_the_region_is_found_once_however_many_parts_are_replaced(tmp_path):
    calls = []

    class Middle(Step):
        def apply(self, sample):
            calls.append(sample)
            return sample[20:-20, 20:-20]

    class Corner(Step):
        def decision_function(self, X):
            return [-image[:10, :10].mean() for image in X]

    steps = [("region", Middle()), ("classifier", Corner())]
    picture = np.random.default_rng(0).integers(90, 110, (100, 120), np.uint8)
    picture[20:30, 20:30] = 200
    cv2.imwrite(tmp_path / "lit.png", picture)
    figure = candy_bio.inspect(tmp_path / "lit.png", pad=True, pipeline=steps, anatomy="crop")
    effects = panel(figure, "which parts").images[1].get_array()
    assert len(calls) == 1
    assert effects.shape == calls[0][20:-20, 20:-20].shape
    assert np.abs(effects[:, effects.shape[1] // 2 :]).max() < 1e-9 < -effects[2, 2]
