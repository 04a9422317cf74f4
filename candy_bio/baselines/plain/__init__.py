"""What the built-in steps compute, in classes that need no scikit-learn.

scikit-learn takes twice as long to import as all else that a decision needs. So each built-in estimator, such
as `FingerRegion`, inherits its parameters and its logic from a class here, `PlainFingerRegion`, and adds
only its docstring and any `fit`. A stored model is loaded as plain steps, which become estimators when its
pipeline is asked for.
"""

import copy
import importlib
from typing import Any

_ESTIMATOR_MODULES = {
    f"{__name__}.{module.rpartition('.')[2]}": f"candy_bio.baselines.{module}"
    for module in (
        *("regions", "ridge", "pad.features", "pad.classifiers"),
        *("verification.enhancer", "verification.extractors", "verification.matchers", "verification.sift"),
    )
}


def plain_class(module: str, name: str) -> type | None:
    """The plain base of a built-in estimator, if it has one."""
    for plain, estimators in _ESTIMATOR_MODULES.items():
        if estimators == module:
            return vars(importlib.import_module(plain)).get(f"Plain{name}")
    return None


def is_plain(step: Any) -> bool:
    """Whether the step is a plain one, or the estimator of one."""
    return any(kind.__module__ in _ESTIMATOR_MODULES for kind in type(step).__mro__)


def as_plain(step: Any) -> Any:
    """A copy of a built-in estimator, or of a plain step, that is plain."""
    plain = copy.copy(step)
    plain.__class__ = next(kind for kind in type(step).__mro__ if kind.__module__ in _ESTIMATOR_MODULES)
    return plain


def as_estimator(step: Any) -> Any:
    """The same step, which is an estimator from now on if it was plain."""
    if module := _ESTIMATOR_MODULES.get(type(step).__module__):
        step.__class__ = getattr(importlib.import_module(module), type(step).__name__.removeprefix("Plain"))
    return step
