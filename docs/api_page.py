"""A MkDocs hook that makes a page of the Python reference for each package.

The packages are the headings of reference/api.md. Their names load lazily, so mkdocstrings cannot find them
in the source, and each is listed here.
"""

import importlib
import inspect
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

INDEX = "reference/api.md"


def on_files(files: Any, config: Any) -> Any:
    """MkDocs calls this once it has found the site's files."""
    index = Path(config.docs_dir, INDEX).read_text("utf-8")
    for package in re.findall(r"(?m)^## (candy_bio\S*)$", index):
        files.append(File.generated(config, f"reference/api/{package}.md", content=_page(package)))
    return files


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
