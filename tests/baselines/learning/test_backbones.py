import pickle

import huggingface_hub
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from candy_bio import InputError
from candy_bio.baselines.learning import backbones
from candy_bio.baselines.learning.resnet import resnet


def test_only_the_first_stages_are_kept_and_colour_filters_become_grey(backbone):
    weights = backbones.pretrained(backbone, 2)
    assert {name.partition(".")[0] for name in weights} == {"conv1", "layer1", "layer2"}
    grey = backbones.small(4, np.random.default_rng(1))["conv1.weight"]
    np.testing.assert_allclose(weights["conv1.weight"], grey, atol=1e-7)


def test_the_names_of_transformers_are_understood(tmp_path):
    names = {
        "resnet.embedder.embedder.convolution.weight": "conv1.weight",
        "resnet.embedder.embedder.normalization.running_var": "bn1.running_var",
        "resnet.encoder.stages.0.layers.0.layer.1.convolution.weight": "layer1.0.conv2.weight",
        "resnet.encoder.stages.0.layers.1.shortcut.normalization.bias": "layer1.1.downsample.1.bias",
    }
    save_file({name: np.ones((1, 3, 1, 1), np.float32) for name in names}, tmp_path / "model.safetensors")
    assert set(backbones.pretrained(tmp_path, 1)) == set(names.values())


def test_what_is_no_backbone_is_named(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    (tmp_path / "pickled.pt").write_bytes(pickle.dumps({"conv1.weight": 1}))
    save_file({"cls_token": np.ones(2)}, tmp_path / "transformer")
    for backbone, message in {
        tmp_path: "holds no model.safetensors",
        tmp_path / "pickled.pt": "no safetensors file",
        tmp_path / "transformer": "is no ResNet",
        tmp_path / "missing": "neither a folder nor a model's name",
        "some/model": "download it where there is a network",
    }.items():
        with pytest.raises(InputError, match=message):
            backbones.pretrained(backbone, 2)


def test_the_hubs_resnet_18_fits_whole_and_its_statistics_suit_the_layers():
    try:
        weights = backbones.pretrained(backbones.RESNET_18, 4)
    except InputError as error:
        pytest.skip(str(error))
    network = resnet(weights | {"head.weight": np.ones((1, 512, 1, 1), np.float32)}, fresh=True).eval()
    assert sum(map(torch.numel, network[:-2].parameters())) == 11_176_512 - 2 * 64 * 7 * 7
    with torch.no_grad():
        features = network[:-2](torch.randn(1, 1, 64, 64, generator=torch.Generator().manual_seed(0)))
    assert features.shape == (1, 512, 2, 2) and 0 < features.max() < 100
