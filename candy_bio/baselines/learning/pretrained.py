"""Reading the first stages of a pretrained model from its files."""

from functools import lru_cache
from typing import Any

import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from candy_bio.baselines.learning import backbones, modules
from candy_bio.baselines.learning.backbones import STAGES, STEM, Backbone
from candy_bio.baselines.learning.hub import CONFIG, PREPROCESSOR, RESNET_18, BackboneFiles
from candy_bio.core.errors import InputError

_ONE_VALUE_A_STAGE = ("depths", "hidden_sizes", "num_heads")
_NOT_NEEDED = ("id2label", "label2id", "stage_names", "out_features", "out_indices", "_name_or_path")


@lru_cache(maxsize=1)  # each fold asks for the same one
def read_backbone(files: BackboneFiles, stages: int) -> Backbone:
    """The first stages of a pretrained model. Callers share the arrays, and must not change them."""
    try:
        tensors = load_file(files.weights)
    except SafetensorError:
        raise InputError(
            f"{files.weights} is damaged, or is no safetensors file; delete it, and download it again"
        ) from None
    if "model_type" in files.settings(CONFIG):
        return _configured_model(files, tensors, stages)
    return _bare_resnet(files, tensors, stages)


def _configured_model(files: BackboneFiles, tensors: dict[str, Tensor], stages: int) -> Backbone:
    """A model that transformers can open, with the normalisation of pixels that it was trained with."""
    with modules.quietly():
        settings = _first_stages(_vision_config(files), stages, files.name)
        model, report = modules.load_model(settings, tensors)
    of_another_shape = {name for name, *_ in report["mismatched_keys"]}
    modules.require_complete({*report["missing_keys"], *of_another_shape}, files.name)

    architecture = {"config": settings, "stages": stages}
    preprocessing = files.settings(PREPROCESSOR)
    if preprocessing.get("do_normalize", True) and "image_mean" in preprocessing:
        architecture |= {"mean": preprocessing["image_mean"], "std": preprocessing["image_std"]}
    return Backbone(architecture, modules.as_arrays(model.state_dict()))


def _vision_config(files: BackboneFiles) -> Any:
    """The model's configuration, or for a model of pictures and text that of its half for pictures."""
    settings = files.settings(CONFIG)
    try:
        config = transformers.AutoConfig.for_model(**settings)
        config = getattr(config, "vision_config", config)
        model_class: Any = transformers.MODEL_MAPPING[type(config)]
        takes_pictures = model_class.main_input_name == "pixel_values"
    except (KeyError, ValueError, ImportError):
        takes_pictures = False
    if not takes_pictures:
        raise InputError(
            f'backbone {files.name} is a "{settings["model_type"]}" model, which transformers cannot run on '
            "pictures; use one such as a ResNet, a ConvNeXt or a vision transformer"
        )
    return config


def _first_stages(config: Any, stages: int, name: str) -> dict[str, Any]:
    """The settings of a model that has only the first stages of this one."""
    settings = {key: value for key, value in config.to_dict().items() if key not in _NOT_NEEDED}
    if "depths" in settings:
        if stages > len(settings["depths"]):
            raise InputError(f"stages is {stages}, and backbone {name} has only {len(settings['depths'])}")
        settings |= {key: settings[key][:stages] for key in _ONE_VALUE_A_STAGE if key in settings}
        settings |= {key: stages for key in ("num_stages", "num_layers") if key in settings}
    elif "num_hidden_layers" in settings:
        settings["num_hidden_layers"] = max(1, round(settings["num_hidden_layers"] * stages / STAGES))
    return settings


def _bare_resnet(files: BackboneFiles, tensors: dict[str, Tensor], stages: int) -> Backbone:
    """A ResNet whose weights come without a configuration for transformers, as timm's do.

    The filters of its first layer are added up over the three colours, so that it takes grey pictures.
    """
    stored = {backbones.transformers_name(name): value.float().numpy() for name, value in tensors.items()}
    if STEM not in stored or backbones.convolution_name(stages - 1, 0, 1) not in stored:
        raise InputError(
            f"backbone {files.name} has no {CONFIG} for transformers, and is no ResNet of {stages} stages or "
            f"more; use a model that transformers can open, a ResNet of timm's such as {RESNET_18}, or run "
            "your own network with TorchStep"
        )
    kept = ("embedder.", *(f"encoder.stages.{stage}." for stage in range(stages)))
    weights = {name: value for name, value in stored.items() if name.startswith(kept)}
    weights[STEM] = weights[STEM].sum(axis=1, keepdims=True)
    return backbones.resnet_of(weights)
