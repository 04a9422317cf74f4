import json
import pickle

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from torch.nn import functional

from candy_bio import InputError
from candy_bio.baselines.learning import backbones, hub
from candy_bio.baselines.learning.modules import run_network
from candy_bio.baselines.learning.pretrained import read_backbone

CPU = torch.device("cpu")
PICTURES = np.random.default_rng(0).normal(size=(2, 112, 224)).astype(np.float32)


def opened(backbone, stages=2):
    return read_backbone(hub.find_backbone(backbone), stages)


@pytest.mark.parametrize(
    ("kind", "layer"), [("dinov2", 2), ("vit", 2), ("resnet", 2), ("convnext", 2), ("mobilenet_v2", 8)]
)
def test_half_a_backbone_gives_what_the_whole_model_has_at_that_depth(save_model, kind, layer):
    model, folder = save_model(kind)
    mean, spread = torch.tensor([[0.4, 0.5, 0.6], [0.2, 0.3, 0.5]])[..., None, None]
    colour = (0.449 + 0.226 * torch.tensor(PICTURES)[:, None] - mean) / spread
    options = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    with torch.no_grad():
        expected = model.base_model(colour, output_hidden_states=True, **options).hidden_states[layer]
    maps = run_network(opened(folder), None, PICTURES, CPU)
    assert maps.shape[3] == 2 * maps.shape[2]
    if expected.ndim == 3:
        expected = expected[:, 1:].transpose(1, 2).reshape(maps.shape)
    np.testing.assert_allclose(maps, expected, atol=1e-4 * float(expected.abs().max()))


def test_a_swin_transformer_gives_maps(save_model):
    _, folder = save_model("swin")
    assert run_network(opened(folder), None, PICTURES, CPU).shape == (2, 16, 14, 28)


def test_a_wide_resnet_of_timms_computes_what_its_paper_says(tmp_path):
    random = np.random.default_rng(0)
    shapes = {"conv1": (8, 3, 7, 7), "layer1.0.conv1": (8, 8, 1, 1), "layer1.0.conv2": (8, 8, 3, 3)}
    shapes |= {"layer1.0.conv3": (16, 8, 1, 1), "layer1.0.downsample.0": (16, 8, 1, 1)}
    weights = {f"{name}.weight": backbones.random_filters(shape, random) for name, shape in shapes.items()}
    save_file(weights, tmp_path / "model.safetensors")

    def convolve(values, name, stride=1):
        filters = torch.tensor(weights[f"{name}.weight"])
        return functional.conv2d(values, filters, stride=stride, padding=filters.shape[2] // 2)

    colour = torch.tensor(PICTURES)[:, None].expand(-1, 3, -1, -1)
    stem = functional.max_pool2d(convolve(colour, "conv1", 2).relu(), 3, 2, 1)
    inner = convolve(convolve(stem, "layer1.0.conv1").relu(), "layer1.0.conv2").relu()
    expected = (convolve(inner, "layer1.0.conv3") + convolve(stem, "layer1.0.downsample.0")).relu()
    np.testing.assert_allclose(run_network(opened(tmp_path, 1), None, PICTURES, CPU), expected, atol=1e-4)


def test_a_resnet_of_transformers_needs_only_its_weights(save_model):
    _, folder = save_model("resnet")
    (folder / "config.json").unlink()
    assert run_network(opened(folder), None, PICTURES, CPU).shape == (2, 16, 14, 28)


def test_what_is_no_backbone_is_named(tmp_path):
    (tmp_path / "pickled.pt").write_bytes(pickle.dumps({"conv1.weight": 1}))
    save_file({"cls_token": np.ones(2)}, tmp_path / "transformer")
    (text := tmp_path / "text").mkdir()
    save_file({"words": np.ones(2)}, text / "model.safetensors")
    (text / "config.json").write_text(json.dumps({"model_type": "bert"}))
    for backbone, message in {
        tmp_path: "holds no model.safetensors",
        tmp_path / "pickled.pt": "no safetensors file",
        tmp_path / "transformer": "is no ResNet",
        tmp_path / "missing": "neither a folder nor a model's name",
        text: "cannot run on pictures",
    }.items():
        with pytest.raises(InputError, match=message):
            opened(backbone)


def test_missing_weights_are_not_filled_with_random_numbers(save_model):
    _, folder = save_model("dinov2")
    weights = load_file(folder / "model.safetensors")
    save_file({k: v for k, v in weights.items() if ".0.mlp." not in k}, folder / "model.safetensors")
    with pytest.raises(InputError, match="lacks 4 of the weights"):
        opened(folder)


@pytest.mark.parametrize("broken_file", [hub.WEIGHTS, hub.PREPROCESSOR])
def test_a_download_that_breaks_is_a_plain_error(tmp_path, monkeypatch, broken_file):
    class ProtocolError(Exception):
        """Like the HTTP client's errors, it is no OSError."""

    def download(name, file, revision):
        if file == broken_file:
            raise ProtocolError("peer closed connection without sending complete message body")
        return str(tmp_path / ("a" * 40) / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(InputError, match=r"could not be downloaded .*ProtocolError.*run the command again"):
        hub.find_backbone("some/model")


def test_the_hubs_resnet_18_fits_whole_and_its_statistics_suit_the_layers():
    try:
        files = hub.find_backbone(hub.RESNET_18)
    except InputError as error:
        pytest.skip(str(error))
    backbone = read_backbone(files, 4)
    learnt = [value.size for name, value in backbone.weights.items() if name.endswith(("weight", "bias"))]
    assert sum(learnt) == 11_176_512 - 2 * 64 * 7 * 7 and len(files.revision) == 40
    features = run_network(backbone, None, PICTURES[:1, :64, :64], CPU)
    assert features.shape == (1, 512, 2, 2) and 0 < features.max() < 100
