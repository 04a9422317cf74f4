"""A Griffe extension that gives the Python reference the docstrings that `help()` shows.

mkdocstrings reads docstrings from the source. But `verify`, `pad` and `run_experiment` get the descriptions
of their options only when they are imported.
"""

import inspect
from typing import Any

import griffe

import candy_bio


class CompletedDocstrings(griffe.Extension):
    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        """Griffe calls this for each function that it reads."""
        if (
            func.module.path == "candy_bio.experiments.api"
            and func.name in candy_bio.__all__
            and func.docstring
        ):
            func.docstring.value = inspect.getdoc(getattr(candy_bio, func.name)) or ""
