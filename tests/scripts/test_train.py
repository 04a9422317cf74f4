import json

import cv2
import numpy as np
import pytest
import torch

from candy_bio.baselines.regions import default_region
from candy_bio.baselines.training import autoencoder, loop, segmenter
from candy_bio.baselines.training.enhancer import read_examples, simulate_examples
from candy_bio.core.errors import InputError
from candy_bio.imaging.veins.enhancement import local_contrast, vein_probability
from candy_bio.simulation import DorsalPresentation, Presentation

OWN = "train", "enhancer", "--images", "images", "--masks", "masks", "--anatomy", "dorsal"


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(autoencoder, "BATCH_SIZE", 2)
    monkeypatch.setattr(loop, "STEPS_BETWEEN_CHECKPOINTS", 2)


def save_pair(folder, scene, name="a"):
    camera = scene.rig.cameras[0]
    picture = scene.render(camera, scene.rig.sequence[0])
    for kind, ending, values in ("images", "png", picture), ("masks", "bmp", scene.truth(camera).veins):
        (folder / kind).mkdir(exist_ok=True)
        cv2.imwrite(folder / kind / f"{name}.{ending}", values if kind == "images" else values.view(np.uint8))
    return picture


def fit(path, stop_at=None, seed=0):
    done = []

    def progress(step):
        done.append(step)
        if step == stop_at:
            raise KeyboardInterrupt

    checkpoint = loop.Checkpoint(path, {"seed": seed})
    network = autoencoder.fit(
        simulate_examples(1).regions, 5, seed, torch.device("cpu"), checkpoint, progress
    )
    return network.state_dict(), done


def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    unbroken, _ = fit(tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "stopped", stop_at=3)
    resumed, done = fit(tmp_path / "stopped")
    assert done == [3, 4, 5]
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    with pytest.raises(InputError, match="a run with seed 0, not 1"):
        fit(tmp_path / "stopped", seed=1)


def test_unusable_checkpoints_are_refused_and_kept(tmp_path):
    np.savez(tmp_path / "newer.npz", about=json.dumps({"format_version": 2}))
    np.savez(tmp_path / "pickled.npz", about=np.array({}, object))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "newer.npz").read_bytes()[:99])
    for name, message in {"newer": "version 2", "pickled": "damaged", "cut": "damaged"}.items():
        with pytest.raises(InputError, match=message):
            fit(tmp_path / f"{name}.npz")
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(("anatomy", "scene"), [("hand", Presentation(1)), ("dorsal", DorsalPresentation(1))])
def test_examples_are_the_pipelines_regions_with_their_veins(tmp_path, anatomy, scene):
    regions = default_region(anatomy).transform([save_pair(tmp_path, scene)])
    examples = read_examples(tmp_path / "images", tmp_path / "masks", anatomy).regions
    for example, region in zip(examples, regions, strict=True):
        np.testing.assert_allclose(example[..., 0], region, atol=1e-3)
        contrast = local_contrast(np.asarray(region), region.mask)
        assert contrast[example[..., 2] > 0.5].mean() < contrast[region.mask].mean() - 0.1


def test_the_command_writes_weights_that_compute_what_torch_does(cli, tmp_path, monkeypatch):
    save_pair(tmp_path, DorsalPresentation(1))
    save_pair(tmp_path, DorsalPresentation(2), "blank")
    cv2.imwrite("images/blank.png", np.zeros_like(cv2.imread("images/blank.png")))
    network = autoencoder.autoencoder()
    monkeypatch.setattr(autoencoder, "autoencoder", lambda: network)
    result = cli(*OWN, "--steps", 4, "--device", "cpu")
    assert result.returncode == 0
    assert "blank.png or its mask: blank image" in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["enhancer.onnx", "images", "masks"]

    image, mask = np.random.default_rng(0).random((20, 36), np.float32), np.ones((20, 36), bool)
    expected = network(torch.from_numpy(local_contrast(image, mask))[None, None]).sigmoid().detach()[0, 0]
    np.testing.assert_allclose(vein_probability(image, mask, tmp_path / "enhancer.onnx"), expected, atol=1e-5)
    assert "not overwritten" in cli(*OWN).stderr


@pytest.mark.parametrize("network", [["enhancer"], ["finder", "skin-finder"]])
def test_training_has_the_simulators_limit_on_people(cli, network):
    assert "takes 1 to 2,000" in cli("train", *network, "--out", "w.onnx", "--subjects", 2001).stderr


@pytest.mark.parametrize(("features", "used"), [("+avx2,-avx512bf16", False), ("+avx512bf16", True)])
def test_bfloat16_is_never_emulated(monkeypatch, features, used):
    monkeypatch.setattr(segmenter, "processor_features", lambda: features)
    assert segmenter.has_bfloat16(torch.device("cpu")) is used


def test_bad_training_data_is_explained(cli, tmp_path):
    assert "together" in cli(*OWN[:4]).stderr
    assert "no images in images" in cli(*OWN).stderr
    assert "overlap" in cli(*OWN[:4], "--masks", "images", *OWN[6:]).stderr
    save_pair(tmp_path, DorsalPresentation(1))
    mask = cv2.imread("masks/a.bmp")
    for wrong, message in (
        (1 - mask, "white on black"),
        (mask[1:], "must be equal"),
        (0 * mask, "cannot be used"),
    ):
        cv2.imwrite("masks/a.bmp", wrong)
        assert message in cli(*OWN).stderr
    (tmp_path / "masks/a.bmp").rename(tmp_path / "masks/b.bmp")
    assert "a.png has no mask" in cli(*OWN).stderr
