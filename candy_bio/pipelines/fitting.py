"""Telling the steps that learn from those that do not, and fitting a step on training samples.

A step is never changed in place. Fitting returns a copy, so one pipeline can serve every fold.
"""

import dis
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from candy_bio.baselines.learning.training_set import TrainingSet
from candy_bio.baselines.named import fresh_copy
from candy_bio.core.errors import InputError
from candy_bio.core.memory import memory_limit
from candy_bio.pipelines.randomness import noting_draws, training_seed
from candy_bio.runtime import extraction
from candy_bio.runtime.calls import as_input, naming_faults
from candy_bio.runtime.chain import Chain, Sample, encoded
from candy_bio.runtime.engine import Engine
from candy_bio.runtime.seeding import seed_for, seeded

_SURELY_IN_MEMORY = 100_000_000
"""In bytes. Below this, the memory limit is not worth the time that it takes to find."""
_MEMBERS = {Pipeline: "steps", FeatureUnion: "transformer_list"}
"""The kinds of step that hold other steps, and the attribute that lists them."""
_VALIDATION = ("X_val", "y_val")
_INDIRECT_ACCESS = {"locals", "vars", "eval", "exec", "f_locals"}
"""With these, a function can read its arguments without naming them."""


def training_values(
    engine: Engine, chain: Chain, samples: Sequence[Sample], name: str, label: str
) -> list[list[Any]]:
    """Load the values that step `name` is to be fitted on, or refuse if they would not fit in memory."""
    sample_bytes = len(encoded(name, chain.values(samples[:1])[0])) if samples else 0
    needed = 2 * len(samples) * sample_bytes  # the values, and the one array that is made of them
    if needed > _SURELY_IN_MEMORY and needed > (memory := memory_limit()):
        raise InputError(
            f'step "{name}" learns from data, and its {len(samples):,} training samples need '
            f"{needed / 1e9:.1f} GB of the {memory / 1e9:.1f} here; put the steps that learn nothing "
            "and make a sample smaller before it, and outside any search"
        )
    return extraction.gather(engine, chain, samples, label)


def fits_lazily(step: Any) -> bool:
    """Whether the step's `fit` takes a `TrainingSet`, in place of samples in memory."""
    return bool(getattr(step, "lazy_fit", False))


def training_set(
    engine: Engine, chain: Chain, samples: Sequence[Sample], labels: Any, people: Any, name: str, step: Any
) -> TrainingSet:
    """A lazy set of the samples' values, on which `step` is to be fitted.

    The samples must have been extracted. `labels` has a label for each part of each sample, and `people` has
    a person for each sample.
    """
    labels = np.asarray(labels)
    parts = len(labels) // len(samples)
    people = np.repeat(np.asarray(people, str), parts)
    # The step's key covers those before it, and marks a checkpoint that only this run may use.
    fingerprints = [sample.fingerprint for sample in samples]
    entry = chain.link(name, step).entry(*fingerprints, repr((labels.tolist(), people.tolist())))

    def progress(detail: str, done: int, total: int) -> None:
        engine.progress(f"fitting {name}: {detail}", done, total)

    def cached(next_step: Any, rows: NDArray[np.intp]) -> Callable[[int], Any]:
        longer = chain.then(f"{name}, frozen part", next_step)
        needed = [samples[index] for index in np.unique(rows // parts)]
        extraction.extract(engine, longer, needed, f"fitting {name}: frozen features")
        return partial(_read_value, longer, samples, parts)

    read = partial(_read_value, chain, samples, parts)
    checkpoint = chain.cache.scratch_file(entry)
    return TrainingSet(read, np.arange(len(labels)), labels, people, progress, checkpoint, cached)


def _read_value(chain: Chain, samples: Sequence[Sample], parts: int, row: int) -> Any:
    """The value in one row of a training set, which has a row for each part of each sample."""
    index, part = divmod(row, parts)
    [values] = chain.values([samples[index]])
    return values[part]


def takes_validation(step: Any) -> bool:
    """Whether the step's `fit` is to be given `X_val` and `y_val`, as for early stopping.

    It is enough that `fit` names them. One of scikit-learn's own estimators, which works without them, must
    ask with `set_fit_request`.
    """
    parameters = inspect.signature(step.fit).parameters if hasattr(step, "fit") else {}
    if not all(name in parameters for name in _VALIDATION):
        return False
    if step.fit.__module__.partition(".")[0] == "sklearn":
        return bool(get_routing_for_object(step).consumes("fit", _VALIDATION))
    return True


def fit_copy(
    name: str,
    step: Any,
    values: Sequence[Any],
    labels: Any,
    seed: int,
    validation: tuple[Sequence[Any], Any] | None = None,
) -> Any:
    """A copy of the step, fitted. `validation` has the values and the labels for `X_val` and `y_val`."""

    def as_given(values: Sequence[Any], labels: Any) -> tuple[Any, Any]:
        X = values if isinstance(values, TrainingSet) else as_input(step, values)
        return X, np.asarray(labels)

    step = fresh_copy(step)
    if hasattr(step, "fit"):
        subject = f"the {len(values)} training samples"
        with naming_faults(name, subject), seeded(seed_for(seed, name), step), noting_draws(step):
            keywords = dict(zip(_VALIDATION, as_given(*validation), strict=True)) if validation else {}
            step.fit(*as_given(values, labels), **keywords)
    return step


def training_seeds(steps: Sequence[tuple[str, Any]], run_seed: int) -> dict[str, int]:
    """The seed of each fitted step whose training is random, by the step's name."""
    seeds = {name: training_seed(step, run_seed, has_learnt=learns(step)) for name, step in steps}
    return {name: seed for name, seed in seeds.items() if seed is not None}


def learns(step: Any) -> bool:
    """Whether the step needs training data. It does, unless it says otherwise or its `fit` cannot see any."""
    if members := _members(step):
        return any(learns(member) for _, member in members)
    return hasattr(step, "fit") and not _declares_no_fit(step) and _uses_its_arguments(step.fit)


def untrained(name: str, step: Any, seed: int) -> Any:
    """Make a step that learns nothing ready for use. Its `fit` gets no data, but may set something up."""
    if members := _members(step):
        ready = [(part, untrained(f"{name}.{part}", member, seed)) for part, member in members]
        return fresh_copy(step).set_params(**{_MEMBERS[type(step)]: ready})
    if not hasattr(step, "fit") or _declares_no_fit(step):
        return step
    step = fresh_copy(step)
    with naming_faults(name, "its fit"), seeded(seed_for(seed, name), step), noting_draws(step):
        step.fit(None, None)
    return step


def _members(step: Any) -> list[tuple[str, Any]]:
    """The named steps inside a pipeline or a feature union. Any other step has none."""
    return getattr(step, _MEMBERS[type(step)]) if type(step) in _MEMBERS else []


def _declares_no_fit(step: Any) -> bool:
    """Whether scikit-learn's tag says that the step needs no fitting.

    The tag does not count if it is inherited by a class that has since written its own `fit`.
    """
    for ancestor in type(step).__mro__:
        if _sets_requires_fit(ancestor):
            return not get_tags(step).requires_fit
        if "fit" in vars(ancestor):
            break
    return False


def _sets_requires_fit(kind: type) -> bool:
    """Whether the class's own `__sklearn_tags__` names that tag. Most only hand on their parent's."""
    code = getattr(vars(kind).get("__sklearn_tags__"), "__code__", None)
    return code is not None and "requires_fit" in repr((code.co_names, code.co_consts))


def _uses_its_arguments(fit: Any) -> bool:
    """Whether a `fit` method may read X or y, as far as its bytecode shows.

    Most hand-written transformers have a `fit` that never names them, and no tag to say so.
    """
    if not inspect.ismethod(fit) or not inspect.isfunction(fit.__func__):
        return True
    code = fit.__func__.__code__
    name_of_self = code.co_varnames[0] if code.co_argcount else ""
    arguments = set(inspect.signature(fit.__func__, follow_wrapped=False).parameters) - {name_of_self}
    named: set[str] = set()
    for instruction in dis.get_instructions(code):
        if instruction.opcode in (*dis.haslocal, *dis.hasfree):
            variables = instruction.argval  # from Python 3.13, one instruction may name two variables
            named.update(variables if isinstance(variables, tuple) else [variables])
    return bool(named & arguments or _INDIRECT_ACCESS.intersection(code.co_names))
