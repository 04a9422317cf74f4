import pickle

import numpy as np
import onnx
import pytest
import torch

from candy_bio.baselines.networks import TorchStep
from candy_bio.baselines.training.examples import simulated_examples
from candy_bio.baselines.verification.enhancer import Enhancer
from candy_bio.baselines.verification.learned import cnn
from candy_bio.core.errors import InputError, StepError
from candy_bio.core.samples import Region
from candy_bio.imaging import devices
from candy_bio.imaging.onnx_models import format_key
from candy_bio.imaging.veins.enhancement import SHIPPED_WEIGHTS, vein_probability
from candy_bio.runtime.digest import state_digest

PICTURE = np.random.default_rng(0).uniform(0.5, 1, (30, 41))


def test_the_shipped_enhancer_finds_the_veins_of_a_person_it_never_saw():
    examples = list(simulated_examples(person=1, seed=99))
    assert len(examples) == 4
    for example in examples:
        image, mask, veins = np.moveaxis(example, 2, 0)
        found = vein_probability(image, mask)
        assert found[veins > 0.5].mean() > 3 * found[(mask > 0) & (veins < 0.1)].mean()


def test_the_enhancer_only_darkens_the_region_and_takes_any_size():
    mask = np.tri(*PICTURE.shape, dtype=bool)
    ratio = Enhancer(strength=0.2).apply(Region(PICTURE, mask)) / (PICTURE / PICTURE.max())
    assert ratio.min() >= 0.8 - 1e-6
    assert ratio[mask].mean() < 0.9999
    np.testing.assert_allclose(ratio[~mask], 1, atol=1e-6)


def test_the_shipped_weights_are_small_and_name_no_folder():
    weights = SHIPPED_WEIGHTS.read_bytes()
    assert len(weights) < 2_000_000
    assert b".py" not in weights


@pytest.mark.parametrize("spelling", [str, lambda path: path], ids=["text", "path"])
def test_rewritten_weights_change_the_output_and_the_cache_key(tmp_path, spelling):
    model, path = onnx.load(SHIPPED_WEIGHTS), tmp_path / "mine.onnx"
    onnx.save(model, path)
    step = Enhancer(spelling(path))
    key, output = state_digest(step), step.apply(PICTURE)
    tensor = model.graph.initializer[0]
    tensor.raw_data = (-onnx.numpy_helper.to_array(tensor)).tobytes()
    onnx.save(model, path)
    assert state_digest(step) != key
    assert (step.apply(PICTURE) != output).any()


def test_unusable_weights_are_refused(tmp_path):
    model = onnx.load(SHIPPED_WEIGHTS)
    for name, properties in {"newer": {format_key("enhancer"): "2"}, "foreign": {}}.items():
        onnx.helper.set_model_props(model, properties)
        onnx.save(model, tmp_path / name)
    (tmp_path / "cut").write_bytes(SHIPPED_WEIGHTS.read_bytes()[:5000])
    (tmp_path / "pickled").write_bytes(pickle.dumps({}))
    messages = {"newer": "version 2", "missing": "no enhancer weights"}
    for name in "newer", "missing", "foreign", "cut", "pickled":
        with pytest.raises(InputError, match=messages.get(name, "damaged or holds no enhancer")):
            Enhancer(tmp_path / name).apply(PICTURE)


def test_a_module_gets_batches_in_eval_mode_and_an_image_keeps_its_mask():
    module, shapes = torch.nn.Dropout(), []
    module.register_forward_hook(lambda _, inputs, output: shapes.append(tuple(output.shape)))
    regions = [Region(PICTURE + i, 0.5 + i / 10 < PICTURE) for i in range(5)]
    outputs = TorchStep(module, batch_size=3).transform(regions)
    assert shapes == [(3, 1, 30, 41), (2, 1, 30, 41)]
    for output, region in zip(outputs, regions, strict=True):
        np.testing.assert_allclose(output, region, rtol=1e-6)
        assert output.mask is region.mask


def test_a_module_may_take_and_give_vectors():
    assert np.array(TorchStep(torch.nn.ReLU()).transform([[1, -2], [-3, 4]])).tolist() == [[1, 0], [0, 4]]


def test_a_module_that_loses_the_batch_is_named():
    with pytest.raises(StepError, match=r"Flatten returned shape \(2460,\) for a batch of 2"):
        TorchStep(torch.nn.Flatten(0)).transform([PICTURE, PICTURE])


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta"])
def test_a_device_that_cannot_be_used_is_named(name):
    with pytest.raises(InputError, match=f'device "{name}"'):
        TorchStep(torch.nn.ReLU(), device=name).transform([PICTURE])


def test_missing_torch_gets_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda module: None)
    with pytest.raises(InputError, match=r'pip install "\.\[torch\]"'):
        cnn("finger")
