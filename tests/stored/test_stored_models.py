"""The models, gallery and live template of release 0.2 must go on giving the scores that they gave.

Release 0.2 wrote v2/deciding from simulated hands. Between them, the models hold every built-in kind of step,
so they guard the module paths and attribute names that a model records. scores.json has each model's inputs,
and its scores and threshold in that release. Never write these files again, and never edit own_steps.py.
"""

import json
from pathlib import Path

import pytest

from candy_bio import load_model

STORED = Path(__file__).with_name("v2") / "deciding"
MODELS, INPUTS = STORED / "models", STORED / "inputs"
EXPECTED = json.loads((STORED / "scores.json").read_text())
WITH_TORCH = ("cnn", "resnet", "torch", "pad-resnet")


def close_to(scores):
    """Another processor rounds otherwise, which can turn a few pixels of a binary vein map."""
    return pytest.approx(scores, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_gives_the_scores_that_it_gave(name):
    if name in WITH_TORCH:
        pytest.importorskip("torch")
    expected = EXPECTED[name]
    own_code = f"{STORED}/{expected['pipeline']}" if "pipeline" in expected else None
    model = load_model(MODELS / name, own_code)
    files = [INPUTS / file for file in expected["inputs"]]
    scores = model.detect(files) if model.task == "pad" else model.compare(files[0], files[1:])
    assert scores.tolist() == close_to(expected["scores"])
    assert model.threshold == expected["threshold"]


def test_a_gallery_of_ridge_templates_is_searched_as_it_was():
    model = load_model(MODELS / "ridge")
    gallery = model.load_gallery(STORED / "ridge.gallery")
    assert gallery.names == ("ann", "bob")
    assert model.compare(gallery, INPUTS / "hand-mated.h5").tolist() == close_to([78.158482, -1.486597])


def test_a_live_template_decides_as_it_did(cli):
    runs = "--run", MODELS / "ridge", "--pad-run", MODELS / "pad-multicue"
    verify = "live", "verify", "ann", *runs, "--templates", STORED / "templates", "--json", "--replay"
    report = json.loads(cli(*verify, INPUTS / "hand-mated.h5").stdout)
    assert report["decision"] == "accepted"
    assert [report["match"]["score"], report["pad"]["score"]] == close_to([78.158482, 0.788888])
    assert cli(*verify, INPUTS / "hand-attack.h5").returncode == 3
