"""Parsing options of the form NAME=VALUE, such as `--set` and `--sweep`."""

import ast
import re
from collections.abc import Sequence
from typing import Any

from candy_bio.core.errors import InputError


def split(text: str, complaint: str) -> tuple[str, str]:
    """Split NAME=VALUE into its two sides. If there is no equals sign, raise the `complaint`."""
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(complaint)
    return name.strip(), value.strip()


def settings(texts: Sequence[str] | None) -> dict[str, Any]:
    """The value of each name, from texts such as "veins__sigma=3". A value is a Python literal, or text."""
    found: dict[str, Any] = {}
    for text in texts or ():
        name, value = split(text, f'"{text}" sets nothing; write step__parameter=value')
        if name in found:
            raise InputError(f"{name} is given twice; give it once")
        found[name] = _literal(value)
    return found


def alternatives(texts: Sequence[str] | None) -> dict[str, list[Any]]:
    """The list of values of each name, from texts such as "veins__sigma=2,3"."""

    def listed(value: Any) -> list[Any]:
        if isinstance(value, str):
            return [_literal(item.strip()) for item in value.split(",")]
        return list(value) if isinstance(value, tuple | list) else [value]

    return {name: listed(value) for name, value in settings(texts).items()}


def levels(texts: Sequence[str] | None) -> dict[str, list[Any]]:
    """The levels of each degradation, from texts such as "blur=1,2". A kind may be given more than once."""
    found: dict[str, list[Any]] = {}
    for text in texts or ():
        kind, values = split(text, f'"{text}" has no levels; write a degradation like blur=1,2,4')
        found.setdefault(kind.lower(), []).extend(_literal(value.strip()) for value in values.split(","))
    return found


def variants(texts: Sequence[str] | None) -> dict[str, dict[str, Any]]:
    """The settings of each variant, from texts such as "NAME: A=X, B=Y". The name defaults to the text."""
    found = {}
    for text in texts or ():
        named = re.fullmatch(r"([^=:]+):(.*)", text, re.DOTALL)
        name, changes = (named[1], named[2]) if named else (text, text)
        if name.strip() in found:
            raise InputError(f'two variants are called "{name.strip()}"; rename one')
        # A value may hold commas, so the text is split only where the next NAME= begins.
        assignments = re.split(r"[,\s]+(?=[\w.-]+\s*=)", changes.strip())
        found[name.strip()] = settings(assignments)
    return found


def _literal(text: str) -> Any:
    """The Python literal that a text spells, or else the text. True, False and None may have any case."""
    is_keyword = text.lower() in ("true", "false", "none")
    try:
        return ast.literal_eval(text.capitalize() if is_keyword else text)
    except (ValueError, SyntaxError):
        return text
