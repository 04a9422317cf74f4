"""Which classes and functions a stored model may name.

A model folder may come from anyone. By itself it can name only the building blocks below, which compute on
arrays. Any other name is looked up in the pipeline that the user has named, and is never imported.
"""

import importlib
import re
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np

from candy_bio.runtime.contents import is_definition, objects_in
from candy_bio.runtime.workers import is_users_module

_MODULES = re.compile(
    r"(?!.*\.(tests|conftest|externals|datasets|_build_utils|utils\._testing|__\w+)\b)"
    r"(candy_bio\.baselines|sklearn|torch\.nn\.modules)(\.\w+)+|candy_bio\.metrics\.fusion"
)
_FUNCTION_MODULES = ("sklearn.metrics.", "sklearn.feature_selection.")
_ACTIVATIONS = ("relu", "gelu", "silu", "elu", "leaky_relu", "tanh", "sigmoid")
_NUMBER_TYPES = {repr(kind): kind for kind in (bool, int, float, *np.sctypeDict.values())}
_GENERAL_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "torch", "sklearn", "candy_bio"}


class NeedsPipelineError(Exception):
    """A stored step holds something that only the user's own pipeline can supply. The message names it."""


class Definitions:
    """The building blocks, and the classes and functions of `pipeline` if there is one."""

    def __init__(self, pipeline: Any = None) -> None:
        self.pipeline = pipeline
        self.used_pipeline = False
        """Whether anything has been found that only the pipeline could supply."""
        self._own: dict[str, Any] = {}
        found = [one if is_definition(one) else type(one) for one in objects_in(pipeline)]
        self.modules = [
            sys.modules[name]
            for name in dict.fromkeys(str(getattr(one, "__module__", "")) for one in found)
            if name == "__main__" or (name in sys.modules and is_users_module(name))
        ]
        """The user's own modules that the pipeline has classes or functions from."""
        self._packages = {one.__module__.partition(".")[0] for one in found if isinstance(one, type)}
        defined = [
            one
            for module in self.modules
            for one in vars(module).values()
            if isinstance(one, type | types.FunctionType) and one.__module__ == module.__name__
        ]
        for definition in dict.fromkeys([*found, *defined]):
            name = _name(definition)
            while name in self._own:  # such as two lambdas, which are told apart by their order
                name += "'"
            self._own[name] = definition

    def name(self, definition: Any) -> str:
        """The name that `find` takes. Raises `NeedsPipelineError` if there is none."""
        name = _name(definition)
        if _building_block(name) is not definition:
            name = next((key for key, own in self._own.items() if own is definition), name)
        if self.find(name) is not definition and "<" in name:
            raise NeedsPipelineError(name.partition(":")[2])
        return name

    def find(self, name: str) -> Any:
        """The class or function of a stored name. Raises `NeedsPipelineError` if it is not to be had."""
        if (found := _building_block(name)) is not None:
            return found
        module, _, inner = name.partition(":")
        same_name = [own for key, own in self._own.items() if key.partition(":")[2] == inner]
        if name in self._own or len(same_name) == 1:  # the user's file may have been renamed
            found = self._own.get(name, same_name[0])
        elif self.pipeline is not None:  # such as a layer that a step makes only when it is fitted
            found = self._imported_class(module, inner)
        if found is None:
            raise NeedsPipelineError(f"{module}.{inner}")
        self.used_pipeline = True
        return found

    def _imported_class(self, module: str, name: str) -> type | None:
        """A class that is already imported, if it is an estimator, a layer, or from a step's own package."""
        found = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if not isinstance(found, type) or found.__module__ != module:
            return None
        from sklearn.base import BaseEstimator

        layer = sys.modules["torch"].nn.Module if "torch" in sys.modules else BaseEstimator
        is_part = issubclass(found, (BaseEstimator, layer)) and not module.startswith("torch.")
        return found if is_part or module.partition(".")[0] in self._packages - _GENERAL_LIBRARIES else None


def is_general_library(module: str) -> bool:
    """Whether a module is part of Python, of candy-bio, or of a large library that many steps build on."""
    return module.partition(".")[0] in _GENERAL_LIBRARIES


def _name(definition: Any) -> str:
    """The name under which a class or a function is stored, such as "sklearn.svm._classes:SVC"."""
    short = definition.__name__
    if isinstance(definition, np.ufunc) and vars(np).get(short) is definition:
        return f"ufunc:{short}"
    if _NUMBER_TYPES.get(repr(definition)) is definition:
        return f"number:{definition!r}"
    if (
        short in _ACTIVATIONS
        and "torch" in sys.modules
        and _building_block(f"activation:{short}") is definition
    ):
        return f"activation:{short}"
    module = str(getattr(definition, "__module__", ""))
    if module in sys.modules and is_users_module(module):  # the module's name depends on how it was loaded
        module = Path(str(sys.modules[module].__file__)).stem
    return f"{module}:{getattr(definition, '__qualname__', short)}"


def _building_block(name: str) -> Any:
    """The class or function of a stored name if any model may use it, and else None."""
    module, _, inner = name.partition(":")
    if module == "ufunc":
        return vars(np)[inner] if isinstance(vars(np).get(inner), np.ufunc) else None
    if module == "number":
        return _NUMBER_TYPES.get(inner)
    if module == "activation" and inner in _ACTIVATIONS:
        return getattr(importlib.import_module("torch.nn.functional"), inner)
    if not _MODULES.fullmatch(module):
        return None
    found = vars(importlib.import_module(module)).get(inner)
    if getattr(found, "__module__", None) != module:  # what a module has imported is not vouched for
        return None
    return found if isinstance(found, type) or module.startswith(_FUNCTION_MODULES) else None
