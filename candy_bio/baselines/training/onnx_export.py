"""Writing a trained network as ONNX."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from candy_bio.core.files import atomic_file
from candy_bio.imaging.onnx_models import FORMAT_VERSION, format_key


def write_onnx(
    network: nn.Module, example: Tensor, path: Path, kind: str, recipe: dict[str, Any], **options: Any
) -> None:
    """Write a network to `path`, with its format version and the recipe that trained it.

    `kind` is what `open_network` will ask for, and `example` is an input. `options` go to the exporter.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional packages that it lacks
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network.eval(), (example,), opset_version=18, dynamo=True, verbose=False, **options
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")  # the exporter's stack traces name the user's folders
    model.metadata_props.add(key=format_key(kind), value=str(FORMAT_VERSION))
    model.metadata_props.add(key="recipe", value=json.dumps(recipe))
    with atomic_file(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
