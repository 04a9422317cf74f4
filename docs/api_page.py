"""A MkDocs hook that fills each page in reference/api/ with the names of the package that it is called after.

A package loads its names lazily, so mkdocstrings cannot find them in the source, and each is listed here.
"""

import importlib
import inspect
from typing import Any


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """MkDocs calls this with the text of each page."""
    return _page(page.file.name) if page.file.src_uri.startswith("reference/api/") else markdown


def _page(package: str) -> str:
    """The package's introduction, a table of its names, and the documentation of each."""
    module = importlib.import_module(package)
    names = sorted((name for name in module.__all__ if callable(getattr(module, name))), key=str.lower)
    table = ["| Name | What it is |", "|---|---|"]
    table += [f"| [`{name}`][{package}.{name}] | {_summary(getattr(module, name))} |" for name in names]
    blocks = [f"# {package}", module.__doc__ or "", "\n".join(table)]
    if constants := [f"`{name}`" for name in module.__all__ if name not in names]:
        blocks.append(f"The package also has these constants: {', '.join(constants)}.")
    return "\n\n".join(blocks + [f"::: {package}.{name}" for name in names])


def _summary(value: Any) -> str:
    """The first line of a docstring, as a cell of a table."""
    return (inspect.getdoc(value) or "").partition("\n")[0].replace("|", "&#124;")
