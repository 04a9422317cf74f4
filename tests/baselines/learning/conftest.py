import json

import numpy as np
import pytest

from candy_bio.baselines.learning import backbones

TINY = {
    "dinov2": {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "patch_size": 14},
    "vit": {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 16},
    "resnet": {"embedding_size": 8, "hidden_sizes": [16, 16, 32, 32], "depths": [1, 2, 1, 1]},
    "convnext": {"hidden_sizes": [8, 16, 16, 16], "depths": [1, 1, 1, 1]},
    "swin": {"embed_dim": 8, "depths": [1, 1, 1, 1], "num_heads": [1, 1, 1, 1], "window_size": 2},
    "mobilenet_v2": {"depth_multiplier": 0.1},
}


@pytest.fixture
def backbone(tmp_path):
    """A folder with only the weights of a tiny colour ResNet, under timm's names."""
    from safetensors.numpy import save_file

    random = np.random.default_rng(1)
    shapes = {"conv1": (16, 3, 7, 7), "layer1.0.conv1": (16, 16, 3, 3), "layer1.0.conv2": (16, 16, 3, 3)}
    shapes |= {"layer2.0.conv1": (32, 16, 3, 3), "layer2.0.conv2": (32, 32, 3, 3)}
    shapes |= {"layer2.0.downsample.0": (32, 16, 1, 1), "fc": (2, 32)}
    weights = {f"{name}.weight": backbones.random_filters(shape, random) for name, shape in shapes.items()}
    (folder := tmp_path / "backbone").mkdir()
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture
def save_model(tmp_path):
    """Call it for a tiny random classifier of transformers', and the folder in which it is saved."""
    import torch
    import transformers

    def save(kind):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **TINY[kind])
        model = transformers.AutoModelForImageClassification.from_config(config).eval()
        model.save_pretrained(folder := tmp_path / kind)
        preprocessing = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.5]}
        (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
        return model, folder

    return save
