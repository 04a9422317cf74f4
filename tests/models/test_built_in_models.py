"""The models of the built-in pipelines, on simulated files that are deleted before the models are used."""

import json
import shutil

import pytest
from sklearn.base import clone

import candy_bio
from candy_bio.baselines.named import BUILT_IN
from candy_bio.baselines.ridge import ridge
from candy_bio.core.errors import InputError
from candy_bio.database import Capture, Dorsal, write_capture
from candy_bio.imaging.veins.enhancement import SHIPPED_WEIGHTS
from candy_bio.reports import load_runs, save_runs
from candy_bio.rigs import load_rig
from candy_bio.simulation import Presentation


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder, rig = tmp_path_factory.mktemp("captures"), load_rig()
    camera = rig.camera("left")
    rig = rig.model_copy(update={"cameras": (camera,), "sequence": rig.steps_for(camera)})
    for person in range(1, 5):
        for number, species in ((1, ""), (2, ""), (3, ""), (1, "A2")):
            scene = Presentation(person, "right", number, species, rig=rig)
            frames = {"left": [scene.render(camera, step) for step in rig.sequence]}
            write_capture(folder, Capture(rig, frames, f"{person:03d}", "right", number, species, True))
    return folder


def stored(experiment, captures, tmp_path, *arguments, **options):
    data = shutil.copytree(captures, tmp_path / "data")
    run = experiment(*arguments, data=data, cache=tmp_path / "cache", workers=1, **options)
    save_runs(run, tmp_path / "run")
    shutil.rmtree(data)
    shutil.rmtree(tmp_path / "cache")
    return run


@pytest.mark.parametrize("name", ["ridge", "mc"])
def test_match_gives_the_fused_score_of_two_captures(captures, tmp_path, cli, name):
    run = stored(candy_bio.verify, captures, tmp_path, "P5", name)
    trials = run.scores("eval", "hand").sort_values("score").dropna(subset="score")
    for trial, status in ((trials.iloc[0], 3), (trials.iloc[-1], 0)):
        reference, probe = (captures / trial[key] for key in ("bio_ref_key", "probe_key"))
        result = cli("match", "run", str(reference).partition("#")[0], probe, "--json")
        assert json.loads(result.stdout)["score"] == pytest.approx(trial["score"], abs=1e-5)
        assert result.returncode == status
    assert "SIMULATED" in cli("match", "run", reference, probe).stdout
    assert load_runs("run")[0].model.threshold == run.result("hand").threshold
    model = candy_bio.load_model("run")
    score = model.compare(reference, probe)
    assert repr(clone(model.pipeline)) == repr(run.model.pipeline)
    assert model.compare(reference, probe) == score


@pytest.mark.parametrize("name", BUILT_IN["pad"])
def test_detect_gives_every_detectors_score(captures, tmp_path, cli, name):
    if name in ("resnet", "dinov2"):
        pytest.skip("needs a backbone; its own tests keep its model")
    run = stored(candy_bio.pad, captures, tmp_path, "candy", name)
    rows = run.scores("eval")
    result = cli("detect", "run", *(captures / key for key in rows["test_label"]), "--json")
    found = json.loads(result.stdout)
    assert [one["score"] for one in found["samples"]] == pytest.approx(
        list(rows["score"]), abs=1e-5, rel=1e-6
    )
    assert result.returncode == (0 if rows["score"].min() >= run.result().threshold else 3)


def test_weights_that_a_step_was_given_go_with_the_model(captures, tmp_path):
    weights = shutil.copy(SHIPPED_WEIGHTS, tmp_path / "mine.onnx")
    run = stored(
        candy_bio.verify, captures, tmp_path, "P5", "candy", settings={"enhancer__weights": str(weights)}
    )
    pair = [captures / f"001/right_{number}.h5" for number in (1, 2)]
    score = run.model.compare(*pair)
    weights.unlink()
    assert candy_bio.load_model(tmp_path / "run").compare(*pair) == score
    assert candy_bio.rerun(tmp_path / "run", data=captures, workers=1)[0].agrees


def test_a_model_takes_what_its_run_took_as_samplesets_or_single_samples():
    pictures = Dorsal(subjects=4).samples()
    regions = candy_bio.transform(ridge("dorsal")[:1], pictures)
    scores = []
    for data in (pictures, regions):
        model = candy_bio.verify("dorsal/vulnerability", "ridge", data=data, workers=1).model
        scores += [model.compare(data.isel(sample=0), data.isel(sample=1))]
        scores += [model.compare(data.isel(sample=[0]), data.isel(sample=[2, 1]))[0, 1]]
    assert scores == pytest.approx([scores[0]] * 4)
    with pytest.raises(InputError, match="ready-made regions"):
        model.compare(pictures.isel(sample=0), pictures.isel(sample=1))
