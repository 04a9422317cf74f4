"""Telling the steps that learn from those that do not, and fitting the first kind."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import psutil
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags

from candy_bio.baselines.named import fresh_copy
from candy_bio.baselines.steps import Stateless
from candy_bio.core.errors import InputError
from candy_bio.experiments.engine import Engine
from candy_bio.experiments.runtime import extraction
from candy_bio.experiments.runtime.calls import as_input, blame
from candy_bio.experiments.runtime.chain import Chain, Sample, encoded
from candy_bio.experiments.runtime.digest import digest


def training_values(
    engine: Engine, chain: Chain, samples: Sequence[Sample], name: str, label: str
) -> list[list[Any]]:
    """What step `name` is fitted on, if there is room for it and for the one array that is made of it."""
    needed = 2 * len(samples) * len(encoded(name, chain.values(samples[:1])[0])) if samples else 0
    if needed > (memory := psutil.virtual_memory().total):
        raise InputError(
            f'step "{name}" learns from data, and its {len(samples):,} training samples need '
            f"{needed / 1e9:.1f} GB of this machine's {memory / 1e9:.1f}; put the steps that learn nothing "
            "and make a sample smaller before it, and outside any search"
        )
    return extraction.gather(engine, chain, samples, label)


def fitted(name: str, step: Any, values: Sequence[Any], labels: Any) -> Any:
    """A copy of the step, fitted."""
    step = fresh_copy(step)
    if hasattr(step, "fit"):
        with blame(name, f"the {len(values)} training samples"):
            step.fit(as_input(step, values), np.asarray(labels))
    return step


def without_training(step: Any) -> Any | None:
    """The step ready for use, or None if it learns from data.

    Most hand-written transformers have a `fit` that only returns self, and do not say so in their tags.
    """
    if _declares_no_fit(step):
        return step
    ready, nothing = fresh_copy(step), _NoData()
    try:
        ready.fit(nothing, nothing)
        digest(ready)  # notices data that was only stored
    except Exception:  # if this is a fault in the step, fitting it in earnest will report it
        return _with_ready_members(step)
    return _with_ready_members(step) if nothing.used else ready


def _declares_no_fit(step: Any) -> bool:
    if isinstance(step, Stateless):  # a subclass inherits the tag, even if it has a `fit` of its own
        return type(step).fit is Stateless.fit
    if isinstance(step, Pipeline | FeatureUnion):
        return False
    return not hasattr(step, "fit") or (hasattr(step, "__sklearn_tags__") and not get_tags(step).requires_fit)


def _with_ready_members(step: Any) -> Any | None:
    """A union or a pipeline of steps that learn nothing learns nothing itself."""
    if not isinstance(step, Pipeline | FeatureUnion):
        return None
    parameter = "steps" if isinstance(step, Pipeline) else "transformer_list"
    members = [(name, without_training(member)) for name, member in getattr(step, parameter)]
    if any(member is None for _, member in members):
        return None
    return fresh_copy(step).set_params(**{parameter: members})


class _NoData:
    """Stands in for training data, and notices being used."""

    used = False

    def _use(self, *_: Any) -> NoReturn:
        self.used = True
        raise TypeError("no training data")

    __getattr__ = __len__ = __iter__ = __getitem__ = __reduce_ex__ = _use
