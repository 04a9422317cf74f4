"""A MkDocs hook that lists each package's exports, which load lazily and so are not in the source."""

import importlib
import re
from typing import Any


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    def exports(heading: re.Match[str]) -> str:
        package = importlib.import_module(heading[1])
        names = (name for name in package.__all__ if callable(getattr(package, name)))
        return "\n\n".join(
            [heading[0], package.__doc__ or "", *(f"::: {heading[1]}.{name}" for name in names)]
        )

    return (
        re.sub(r"(?m)^## (candy_bio\S*)$", exports, markdown)
        if page.file.src_uri == "reference/api.md"
        else markdown
    )
