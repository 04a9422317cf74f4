"""How a step's result, which may be a region or a tuple or dict of arrays, is spread over variables.

A layout is JSON: ["array", variable], ["region", image, mask, size_in_picture], ["tuple" or "list", layouts],
["dict", pairs of key and layout], or ["object", variable] for a result that is kept whole.
A result that is one region also has the variable `to_picture`, which samplesets of earlier releases lack.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.core.samples import Region

Layout = list[Any]
WHOLE: Layout = ["object", "template"]
REGION: Layout = ["region", "image", "mask", "size_in_picture"]
_NOWHERE = np.full((2, 3), np.nan)
"""The `to_picture` of a region that has none."""


def layout_of(value: Any) -> Layout:
    """Return the layout of a step's result.

    A 2-D array goes into the variable `image`. Anything else goes into `template`, or if it has members, into
    a variable `template_KEY` for each. A result that fits none of these is kept whole, as an object.
    """
    if isinstance(value, np.ndarray) and value.ndim == 2:
        return REGION if _has_mask(value) else ["array", "image"]
    try:
        layout = _layout(value, "template")
    except TypeError:
        return WHOLE
    names = variables_of(layout)
    return layout if names and len(set(names)) == len(names) else WHOLE


def _layout(value: Any, name: str) -> Layout:
    """Return the layout of a value whose variables begin with `name`. Raise TypeError if it has none."""
    if _has_mask(value):
        return ["region", name, f"{name}_mask", f"{name}_size_in_picture"]
    if isinstance(value, np.ndarray | np.generic | int | float):
        return ["array", name]
    if isinstance(value, tuple | list):
        items = [_layout(item, f"{name}_{place}") for place, item in enumerate(value)]
        return [type(value).__name__, items]
    if isinstance(value, dict) and all(isinstance(key, str) and re.fullmatch(r"\w+", key) for key in value):
        return ["dict", [[key, _layout(item, f"{name}_{key}")] for key, item in value.items()]]
    raise TypeError


def _has_mask(value: Any) -> bool:
    """Say whether a value is a `Region` that still has its mask."""
    return isinstance(value, Region) and value.mask is not None


def variables_of(layout: Layout) -> list[str]:
    """Return the names of a layout's variables. Raise ValueError if it is not a layout."""
    if layout == REGION:
        return [*REGION[1:], "to_picture"]
    match layout:
        case ["array" | "object", str()] | ["region", str(), str(), str()]:
            return layout[1:]
        case ["tuple" | "list", list(items)]:
            return [name for item in items for name in variables_of(item)]
        case ["dict", list(pairs)]:
            return [name for _, item in pairs for name in variables_of(item)]
    raise ValueError("not a layout")


def spread(layout: Layout, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    """Yield each variable's name and its array, for a value of this layout."""
    match layout:
        case ["object", name]:
            holder = np.empty((), object)
            holder[()] = value
            yield name, holder
        case ["array", name]:
            yield name, np.asarray(value)
        case ["region", image, mask, size]:
            known = value.size_in_picture
            yield from [(image, np.asarray(value)), (mask, value.mask), (size, np.array(known or np.nan))]
            if layout == REGION:
                yield (
                    "to_picture",
                    _NOWHERE if value.to_picture is None else np.asarray(value.to_picture, float),
                )
        case ["dict", pairs]:
            for key, item in pairs:
                yield from spread(item, value[key])
        case [_, items]:
            for item, member in zip(items, value, strict=True):
                yield from spread(item, member)


def gathered(layout: Layout, arrays: Mapping[str, NDArray[Any]]) -> Any:
    """Return the value that `spread` was given. A region whose mask has been dropped is a plain image."""
    match layout:
        case ["region", image, mask, size] if mask in arrays:
            known = float(arrays.get(size, np.nan))
            matrix = arrays.get("to_picture", _NOWHERE)
            to_picture = matrix if matrix.shape == (2, 3) and np.isfinite(matrix).all() else None
            return Region(arrays[image], arrays[mask] > 0, None if np.isnan(known) else known, to_picture)
        case ["dict", pairs]:
            return {key: gathered(item, arrays) for key, item in pairs}
        case ["tuple" | "list" as kind, items]:
            return (tuple if kind == "tuple" else list)(gathered(item, arrays) for item in items)
    array = arrays[layout[1]]
    return array if array.ndim else array[()]


def required_variables(layout: Layout) -> list[str]:
    """Return the variables that `gathered` cannot do without."""
    return ["image"] if layout == REGION else variables_of(layout)
