import numpy as np
import pytest

from candy_bio.baselines.learning import backbones


@pytest.fixture
def backbone(tmp_path):
    """A folder with a tiny colour ResNet, under timm's names."""
    from safetensors.numpy import save_file

    weights = backbones.small(4, np.random.default_rng(1))
    weights["conv1.weight"] = np.repeat(weights["conv1.weight"] / 3, 3, axis=1)
    (folder := tmp_path / "backbone").mkdir()
    save_file(weights | {"fc.weight": np.ones((2, 192), np.float32)}, folder / "model.safetensors")
    return folder
