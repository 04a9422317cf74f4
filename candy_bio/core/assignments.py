"""Reading options of the form NAME=VALUE."""

import ast
import re
from collections.abc import Sequence
from typing import Any

from candy_bio.core.errors import InputError


def split(text: str, complaint: str) -> tuple[str, str]:
    """The two sides of NAME=VALUE."""
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(complaint)
    return name.strip(), value.strip()


def settings(texts: Sequence[str] | None) -> dict[str, Any]:
    """From texts such as "veins__sigma=3". A value is a Python literal, or else it is text."""
    found: dict[str, Any] = {}
    for text in texts or ():
        name, value = split(text, f'"{text}" sets nothing; write step__parameter=value')
        if name in found:
            raise InputError(f"{name} is given twice; give it once")
        found[name] = _literal(value)
    return found


def alternatives(texts: Sequence[str] | None) -> dict[str, list[Any]]:
    """From texts such as "veins__sigma=2,3"."""

    def listed(value: Any) -> list[Any]:
        if isinstance(value, str):
            return [_literal(item.strip()) for item in value.split(",")]
        return list(value) if isinstance(value, tuple | list) else [value]

    return {name: listed(value) for name, value in settings(texts).items()}


def levels(texts: Sequence[str] | None) -> dict[str, list[Any]]:
    """From KIND=A,B. The levels of a kind that is given twice add up."""
    found: dict[str, list[Any]] = {}
    for text in texts or ():
        kind, values = split(text, f'"{text}" has no levels; write a degradation like blur=1,2,4')
        found.setdefault(kind.lower(), []).extend(_literal(value.strip()) for value in values.split(","))
    return found


def variants(texts: Sequence[str] | None) -> dict[str, dict[str, Any]]:
    """From "[NAME:] A=X, B=Y". A variant with no name is called what it changes."""
    found = {}
    for text in texts or ():
        named = re.fullmatch(r"([^=:]+):(.*)", text, re.DOTALL)
        name, changes = (named[1], named[2]) if named else (text, text)
        if name.strip() in found:
            raise InputError(f'two variants are called "{name.strip()}"; rename one')
        found[name.strip()] = settings(re.split(r"[,\s]+(?=[\w.-]+\s*=)", changes.strip()))
    return found


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text
