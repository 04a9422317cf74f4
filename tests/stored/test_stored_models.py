"""The models, gallery and live template of release 0.2 must go on giving the scores that they gave.

Release 0.2 wrote v2/deciding from simulated hands. Between them, the models hold every built-in kind of step,
so they guard the module paths and attribute names that a model records. scores.json has each model's inputs,
and its scores and threshold in that release. Never write these files again, and never edit own_steps.py.
"""

import json
from contextlib import suppress
from pathlib import Path

import pytest

from candy_bio import InputError, load_model
from candy_bio.baselines import MaterialCues, NormalHistogram, load_pipeline
from candy_bio.baselines.named import BUILT_IN
from candy_bio.database import read_image
from candy_bio.imaging.onnx_models import FINDERS_OF_RELEASE_0_2, SHIPPED_NETWORKS
from candy_bio.models.folder import write_model
from candy_bio.models.weights import networks_used

STORED = Path(__file__).with_name("v2") / "deciding"
MODELS, INPUTS = STORED / "models", STORED / "inputs"
EXPECTED = json.loads((STORED / "scores.json").read_text())
WITH_TORCH = ("cnn", "resnet", "torch", "pad-resnet")


def close_to(scores):
    """Another processor rounds otherwise, which can turn a few pixels of a binary vein map."""
    return pytest.approx(scores, rel=1e-3, abs=1e-3)


def opened(name, folder=None, **options):
    if name in WITH_TORCH:
        pytest.importorskip("torch")
    own_code = f"{STORED}/{EXPECTED[name]['pipeline']}" if "pipeline" in EXPECTED[name] else None
    return load_model(folder or MODELS / name, own_code, **options)


def scores_of(model, name):
    files = [INPUTS / file for file in EXPECTED[name]["inputs"]]
    return (model.detect(files) if model.task == "pad" else model.compare(files[0], files[1:])).tolist()


@pytest.fixture
def ship_other_networks(monkeypatch, tmp_path):
    """Call it, and any use of a shipped network fails."""

    def ship():
        (tmp_path / "other.onnx").write_bytes(b"retrained")
        for name in SHIPPED_NETWORKS:
            monkeypatch.setitem(SHIPPED_NETWORKS, name, tmp_path / "other.onnx")

    return ship


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_gives_the_scores_that_it_gave(name):
    model = opened(name)
    assert scores_of(model, name) == close_to(EXPECTED[name]["scores"])
    assert model.threshold == EXPECTED[name]["threshold"]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_that_is_saved_today_holds_every_network_that_it_runs(name, tmp_path, ship_other_networks):
    assert write_model(opened(name), tmp_path / "model") == ""
    ship_other_networks()
    assert scores_of(opened(name, tmp_path / "model"), name) == close_to(EXPECTED[name]["scores"])


@pytest.mark.parametrize("anatomy", ["hand", "finger", "dorsal", "palm", "crop"])
def test_each_built_in_step_that_finds_skin_names_its_networks(anatomy, ship_other_networks):
    names = [(task, name) for task in BUILT_IN for name in BUILT_IN[task]]
    first_steps = []
    for task, name in names:
        with suppress(InputError):  # it needs torch
            first_steps.append(load_pipeline(name, anatomy, task)[0])
    shipped = dict(SHIPPED_NETWORKS)
    ship_other_networks()
    picture = read_image(INPUTS / f"{anatomy}-reference.png")
    for step in {repr(step): step for step in first_steps}.values():
        if not isinstance(step, MaterialCues | NormalHistogram):  # these take a frame for each light
            step.networks = {name: shipped[name] for name in networks_used([("first", step)])}
            assert step.transform([picture])


def test_a_model_of_format_1_runs_the_finders_of_its_own_release(ship_other_networks):
    ship_other_networks()
    assert scores_of(opened("wld"), "wld") == close_to(EXPECTED["wld"]["scores"])


def test_a_model_of_format_1_notices_other_networks_if_it_runs_them(monkeypatch, tmp_path):
    (tmp_path / "other.onnx").write_bytes(b"retrained")
    monkeypatch.setitem(FINDERS_OF_RELEASE_0_2, "skin-finder", tmp_path / "other.onnx")
    with pytest.raises(InputError, match=r"skin-finder of release 0\.2.*--allow-changed-code"):
        opened("wld")
    assert opened("wld", allow_changed_code=True).changed == ("skin-finder",)
    assert opened("gabor").changed == ()


def test_a_model_of_format_1_notices_changed_code(tmp_path):
    (tmp_path / "edited.py").write_text((STORED / "own_steps.py").read_text().replace("(8, 8)", "(4, 16)"))
    with pytest.raises(InputError, match=r"edited\.py changed after"):
        load_model(MODELS / "own", tmp_path / "edited.py")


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
