"""Reading TOML files, with messages that say where a file is wrong."""

import re
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from candy_bio.core.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_BYTES = 1_000_000
MAX_KEY_PARTS = 32
_KEY_PART = r"""\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = re.compile(f"(?:{_KEY_PART}){{{MAX_KEY_PARTS}}}")
"""The parser's time and memory grow with the square of a dotted key's length."""
Model = TypeVar("Model", bound="BaseModel")


def read_toml(path: Path, newest: int) -> dict[str, Any]:
    """Read a file's keys and values. It is refused if its `format_version` is above `newest`."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
        fields = None if _LONG_KEY.search(text) else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        escaped = "\\" in str(error) or "hex" in str(error)
        hint = "; put text with backslashes in 'single quotes'" if escaped else ""
        raise InputError(f"{path} is not TOML in UTF-8: {error}{hint}") from None
    if fields is None:
        raise InputError(f"{path} has a dotted key that is over the limit of {MAX_KEY_PARTS} parts")
    require_version(fields.get("format_version", newest), newest, path)
    return fields


def require_version(version: object, newest: int, path: Path | str) -> None:
    """Refuse a file whose format version is not a number, or is newer than this release reads."""
    if not isinstance(version, int):
        raise InputError(f"{path}: format_version is {version!r}, but must be a number such as {newest}")
    if version > newest:
        raise InputError(f"{path} has format version {version}, newer than {newest}; upgrade candy-bio")


def validated(model: type[Model], fields: dict[str, Any], path: Path | str) -> Model:
    """Check a file's keys against a pydantic `model`, and return the instance. An error names the key."""
    from pydantic import ValidationError

    try:
        return model.model_validate(fields)
    except ValidationError as error:
        # A misspelt key is both unknown and missing. Naming the unknown one helps more.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        place = " ".join(str(part + 1) if isinstance(part, int) else part for part in problem["loc"])
        value = "" if isinstance(problem["input"], dict) else f" = {problem['input']!r:.200}"
        where = f"{path}, {place}{value}" if place else path
        raise InputError(f"{where}: {problem['msg'].removeprefix('Value error, ')}") from None
