"""Measuring a fitted pipeline's cost.

A run's own duration says little, since the cache may have done the work and the workers share it. So a few
samples are taken through the model again, with no cache, on one thread, and after a first call that warms up.
"""

import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pandas as pd

from candy_bio.baselines.steps import RegionStep
from candy_bio.baselines.verification.enhancer import Enhancer
from candy_bio.core.errors import AcquisitionError
from candy_bio.core.samples import Prepared
from candy_bio.models.model import Model
from candy_bio.pipelines.fitting import learns
from candy_bio.pipelines.matching import arrays_in
from candy_bio.protocols.model import without_attacks
from candy_bio.runs.cost import Cost
from candy_bio.runtime.machine import gpu_name, processor_name
from candy_bio.runtime.workers import one_thread_each

_TIMED = 15
"""How many pictures and pairs are timed. Their median is given, so that one interruption does not count."""


def measure_cost(model: Model, catalogue: pd.DataFrame) -> Cost:
    """The model's cost on bona fide samples from all over the catalogue."""
    sources = without_attacks(catalogue)["source"].sample(frac=1, random_state=0)
    with one_thread_each():
        timed = list(islice(_timed_pictures(model, sources), _TIMED + 1))
        picture_times = [seconds for seconds, _ in timed if seconds is not None]
        templates = [template for _, template in timed] if model.task == "verification" else []
        pair_times = [
            _timed(model.part_scores, [first], [second])[0] for first, second in pairwise(templates)
        ]

    sizes = [sum(array.nbytes for array in arrays_in(template)) for template in templates]
    return Cost(
        picture_seconds=_median_once_warm(picture_times),
        pair_seconds=_median_once_warm(pair_times),
        template_bytes=round(statistics.mean(sizes)) if sizes else None,
        parameters=count_parameters([step for _, step in model.steps]),
        machine=" with ".join(filter(None, [processor_name(), gpu_name()])),
    )


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def _timed_pictures(model: Model, sources: Sequence[Any]) -> Iterator[tuple[float | None, Any]]:
    """The time and the result of each usable sample. A ready-made one has no time: its work is done."""

    def process(picture: Any) -> Any:
        features = model.features(picture)
        return model.verdict(features) if model.task == "pad" else features

    for source in sources:
        with suppress(AcquisitionError):
            picture = source.load()
            seconds, result = _timed(process, picture)
            yield None if isinstance(picture, Prepared) else seconds, result


def _median_once_warm(seconds: Sequence[float]) -> float | None:
    """The median of all the times but the first, which includes loading and compiling."""
    return statistics.median(seconds[1:]) if len(seconds) > 1 else None


def count_parameters(steps: Sequence[Any]) -> int | None:
    """The weights of the steps' networks and the real numbers that they have fitted, or None if unknown.

    The region step is left out, since every pipeline has the same one.
    """
    total = 0.0
    for step in steps:
        if isinstance(step, Enhancer):
            total += _enhancer_weights(step)
        elif not isinstance(step, RegionStep):
            count = _numbers_in(step, is_fitted=False, seen=set())
            hides_what_it_learnt = count == 0 and learns(step)
            total += math.nan if hides_what_it_learnt else count
    return None if math.isnan(total) else int(total)


def _numbers_in(value: Any, is_fitted: bool, seen: set[int]) -> float:
    """The count for a step or a part of one, or NaN if it is made of trees.

    As in scikit-learn, the name of a fitted attribute ends with an underscore, and begins with none.
    """
    if type(value).__module__.startswith(("sklearn.tree", "sklearn.ensemble")):
        return math.nan
    if id(value) in seen:
        return 0
    seen.add(id(value))
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.nn.Module):
        return sum(weights.numel() for weights in value.parameters())
    if isinstance(value, np.ndarray):
        return value.size if is_fitted and value.dtype.kind == "f" else 0
    if isinstance(value, dict):
        # torch does not count a batch norm's running statistics among the parameters either.
        value = [item for name, item in value.items() if ".running_" not in str(name)]
    if isinstance(value, list | tuple):
        return sum(_numbers_in(item, is_fitted, seen) for item in value)
    if not (hasattr(value, "fit") or hasattr(value, "transform")):
        return 0
    attributes = getattr(value, "__dict__", {})
    fitted = {name for name in attributes if name.endswith("_") and not name.startswith("_")}
    return sum(_numbers_in(item, name in fitted, seen) for name, item in attributes.items())


def _enhancer_weights(step: Enhancer) -> float:
    """The number of weights in the enhancer's network, or NaN if they cannot be counted."""
    if not find_spec("onnx"):  # it comes with the torch extra
        return math.nan
    import onnx

    graph = onnx.load(step.weights or step.networks["enhancer"]).graph
    return sum(int(np.prod(one.dims)) for one in graph.initializer if one.data_type == onnx.TensorProto.FLOAT)
