"""Making the variables of a sampleset of regions or templates, which are called prepared samples."""

import json
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from candy_bio import arrays
from candy_bio.core.errors import AcquisitionError, InputError, StepError
from candy_bio.core.samples import Prepared, Source, pixel_fingerprint
from candy_bio.database.samplesets.layouts import WHOLE, Layout, layout_of, spread
from candy_bio.database.samplesets.stacks import VariableView

_FAILURE = np.dtype("U200")
_MOST_TRIED = 100
_forms: WeakKeyDictionary[Prepared, set[str]] = WeakKeyDictionary()
"""The `form_of` each loaded sample's values. It is kept, because every variable checks it."""


def prepared_sample(values: list[Any]) -> Prepared:
    """Return the values of a sample's parts together with their fingerprint."""
    return Prepared(values, pixel_fingerprint(np.frombuffer(arrays.dumps(values), np.uint8)))


def views_and_facts(
    sources: Sequence[Source], ragged: bool, description: str
) -> tuple[list[tuple[tuple[str, ...], VariableView]], dict[str, Any]]:
    """Return each variable with its dimensions after `sample`, and the coordinates that explain them.

    One sample is loaded, since nothing else can tell what shape a step's results have.
    """
    history = sources[0].history
    assert history is not None
    example = first_usable(sources, description).values
    form, *others = set(map(form_of, example))
    layout = WHOLE if ragged or others else layout_of(example[0])
    parts = () if history.parts == ("",) else (len(history.parts),)
    views: list[tuple[tuple[str, ...], VariableView]] = [
        ((), VariableView("failure", _failure, (), _FAILURE))
    ]
    for name, array in spread(layout, example[0]):
        shape = (*parts, *array.shape)
        view = VariableView(
            name, partial(_variable, layout, form, name, shape, array.dtype), shape, array.dtype
        )
        views.append((("part",) * len(parts) + _dimensions(name, array.ndim), view))
    record = {
        "steps": history.steps,
        "kind": history.kind,
        "trained_on": history.trained_on,
        "layout": layout,
    }
    facts: dict[str, Any] = {"made_by": json.dumps(record)}
    return views, facts | ({"part": list(history.parts)} if parts else {})


def first_usable(sources: Sequence[Source], description: str) -> Prepared:
    """Return what the first source that does not fail loads. Up to 100, evenly spaced, are tried."""
    failures: Counter[str] = Counter()
    for source in sources[:: len(sources) // _MOST_TRIED + 1]:
        try:
            return source.load()
        except AcquisitionError as error:
            failures[str(error)] += 1
    raise InputError(
        f"all {failures.total()} samples that were tried of {description} failed; the commonest reason is "
        f'"{failures.most_common(1)[0][0]}". Check the anatomy and the steps'
    )


def form_of(value: Any) -> str:
    """Return text that two values share if they fit in the same variables."""
    layout = layout_of(value)
    return repr((layout, [(array.shape, array.dtype.str) for _, array in spread(layout, value)]))


def _dimensions(name: str, count: int) -> tuple[str, ...]:
    """Return the names of a variable's own `count` dimensions."""
    if name in ("image", "mask"):
        return "y", "x"
    if name == "template" and count == 1:
        return ("feature",)
    return tuple(f"{name}_axis{axis}" for axis in range(count))


def _failure(loaded: Any) -> NDArray[Any]:
    """Return a sample's entry in the coordinate `failure`: the reason, or empty text."""
    return np.array(str(loaded) if isinstance(loaded, AcquisitionError) else "", _FAILURE)


def _variable(
    layout: Layout, form: str, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], loaded: Any
) -> NDArray[Any]:
    """Return one sample of the variable `name`. A failed sample is filled with NaN, None or 0."""
    if isinstance(loaded, AcquisitionError):
        return np.full(shape, {"f": np.nan, "c": np.nan, "O": None}.get(dtype.kind, 0), dtype)
    if layout != WHOLE and loaded not in _forms:
        _forms[loaded] = set(map(form_of, loaded.values))
    if layout == WHOLE or _forms[loaded] == {form}:
        return np.stack([dict(spread(layout, value))[name] for value in loaded.values]).reshape(shape)
    raise StepError(
        f"the steps' results differ in shape or type, so they do not fit in one array of {shape} {dtype}; "
        "give ragged=True to candy_bio.transform, which keeps each result whole"
    )
