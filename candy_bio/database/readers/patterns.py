"""Path patterns such as `{person}/{hand}/{finger}_{shot}.bmp`.

`{name}` is a field: some text within one folder or file name. `{name:d}` takes digits, `{name:3}` three
characters, and `{name:a|b}` one of those words. A field that is named twice has the same text both times.
`*` is any text within one name, and `**/` any number of folders. Letter case does not matter.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from candy_bio.core.errors import InputError
from candy_bio.core.labels import BONA_FIDE_WORDS, group_named
from candy_bio.core.names import first_few
from candy_bio.database.readers.tree import LIGHT_COLUMNS, NUMBER_COLUMNS

MAX_EXTRA_LEVELS = 4
"""How far above its files a dataset's folder may be given."""
MAX_OPEN_PARTS = 6
"""The most stars and fields of free text in one name. Matching tries every way to divide the name."""
ROLES = ("vein", "photometric", "colour")
USUAL_WORDS = {
    "hand": {"left": "left", "l": "left", "lh": "left", "right": "right", "r": "right", "rh": "right"},
    "species": dict.fromkeys(BONA_FIDE_WORDS, ""),
    "role": {role: role for role in ROLES} | {"color": "colour"},
}
"""For some fields, the value that each usual word in a path stands for."""
_TOKEN = re.compile(r"(\{[^{}]*\}|\*\*/|\*+)")
_ANY_FOLDERS, _ANY_TEXT, _SOME_TEXT = "(?:[^/]+/)*", "[^/]*", "[^/]+?"
_FIELD = re.compile(r"\{\s*([A-Za-z]\w*)\s*(?::(.+))?\}")
_ALIASES = {"side": "hand", "session": "visit", "attack_type": "species"}
_RESERVED = (
    *("key", "source", "path", "annotation", "subject_id", "template_id", "simulated", "anatomy"),
    *("image", "colour", "mask", "sample", "x", "y", "rgb", *LIGHT_COLUMNS),
)
"""The columns and sampleset variables that candy-bio makes, which a user's field must not replace."""


def field_name(text: str) -> str:
    """Return the column for a field that a user names: hand for {side}, or source_name for {source}."""
    name = _ALIASES.get(text.lower(), text.lower())
    return f"{name}_name" if name in _RESERVED else name


def compile_pattern(pattern: str, *, at_any_depth: bool = False) -> re.Pattern[str]:
    """Return the regular expression for a pattern. With `at_any_depth`, more folders may come before it."""
    text = unicodedata.normalize("NFC", pattern.strip()).replace("\\", "/").removeprefix("./")
    if text.startswith("/") or ".." in text.split("/"):
        raise InputError(f"pattern {pattern} leads outside the data folder; make it relative to that folder")
    fields_so_far: set[str] = set()
    parts = [_expression(token, fields_so_far, pattern) for token in _TOKEN.split(text)]
    if _most_open_parts(parts) > MAX_OPEN_PARTS or text.count("**/") > 2:
        raise InputError(
            f"pattern {pattern} is too open; narrow some fields, as in {{name:d}} or {{name:a|b}}"
        )
    folders = [_ANY_FOLDERS] if at_any_depth else []
    return re.compile("".join(folders + parts), re.IGNORECASE)


def _most_open_parts(parts: list[str]) -> int:
    """Return the largest number of parts that match any text, within one file or folder name."""
    most = in_this_name = 0
    for part in parts:
        if part == _ANY_TEXT or part.endswith(f">{_SOME_TEXT})"):
            in_this_name += 1
            most = max(most, in_this_name)
        elif "/" in part.replace("[^/]", ""):
            in_this_name = 0
    return most


def _expression(token: str, fields_so_far: set[str], pattern: str) -> str:
    """Return the regular expression for one star, field or piece of plain text of a pattern."""
    if token.startswith("*"):
        return _ANY_FOLDERS if token == "**/" else _ANY_TEXT
    if "{" not in token and "}" not in token:
        return re.escape(token)
    field = _FIELD.fullmatch(token)
    if field is None:
        raise InputError(f"pattern {pattern}: {token} is not a field; write it as {{name}} or {{name:d}}")
    name = field_name(field[1])
    if name in fields_so_far:
        return f"(?P={name})"
    fields_so_far.add(name)
    form = field[2] or ("d" if name in NUMBER_COLUMNS else "")
    return f"(?P<{name}>{_field_expression(form)})"


def _field_expression(form: str) -> str:
    """Return the regular expression for what follows a field's colon, such as "d", "3" or "a|b"."""
    if not form:
        return _SOME_TEXT
    if form == "d":
        return "[0-9]{1,18}"
    if fixed_width := re.fullmatch(r"(\d{1,3})(d?)", form):
        width, only_digits = fixed_width.groups()
        character = "[0-9]" if only_digits else "[^/]"
        return f"{character}{{{int(width)}}}"
    return "|".join(map(re.escape, form.split("|")))


def match_files(
    patterns: Sequence[str], files: Iterable[str], ignore: Sequence[str] = ()
) -> tuple[str, dict[str, dict[str, str]]]:
    """Return the subfolder in which the patterns fit, and the fields of each file that matches there.

    The subfolder is "" or ends in a slash. If the patterns fit in several subfolders, which may be copies of
    each other, they are refused.
    """
    expressions = [compile_pattern(pattern) for pattern in patterns]
    ignored = {name.casefold() for name in ignore}
    matches: defaultdict[str, dict[str, dict[str, str]]] = defaultdict(dict)
    for file in files:
        names = unicodedata.normalize("NFC", file).split("/")
        if ignored and not ignored.isdisjoint(name.casefold() for name in names):
            continue
        for level in range(min(len(names), MAX_EXTRA_LEVELS + 1)):
            rest = "/".join(names[level:])
            if match := next(filter(None, (pattern.fullmatch(rest) for pattern in expressions)), None):
                subfolder = "".join(f"{name}/" for name in file.split("/")[:level])
                matches[subfolder][file] = match.groupdict()
                break
    if len(matches) < 2:
        return next(iter(matches.items()), ("", {}))
    largest = max(matches, key=lambda folder: len(matches[folder]))
    if largest == "":
        return "", matches[""]
    advice = "give one of them as the data folder, or add that level to the pattern"
    if all(group_named(folder.rstrip("/").rpartition("/")[2]) for folder in matches):
        advice = "begin the pattern with {split}/ to use them as the groups"
    raise InputError(
        f"pattern {patterns[0]} fits in several folders ({first_few(folder or './' for folder in matches)}); "
        f"{advice}"
    )


def fill(template: str, fields: dict[str, str]) -> str:
    """Return a template such as "roi/{person}.txt" with the text of each field put in."""

    def text(field: re.Match[str]) -> str:
        if field_name(field[1]) not in fields:
            raise InputError(f"{template} uses {field[0]}, but the fields are {', '.join(fields)}")
        return fields[field_name(field[1])]

    return re.sub(r"\{(\w+)\}", text, template)


def common_patterns(files: Sequence[str]) -> list[tuple[str, int, str]]:
    """Suggest patterns for these files, commonest first. Each comes with its count and an example."""
    paths_by_form: defaultdict[tuple[Any, ...], list[list[str]]] = defaultdict(list)
    for file in files:
        has_ending = "." in file.rpartition("/")[2]
        stem, dot, ending = file.rpartition(".") if has_ending else (file, "", "")
        pieces = re.split(r"([0-9]+|[^\W\d_]+)", stem)
        separators, words = pieces[::2], pieces[1::2]
        form = tuple(separators), tuple(word.isdigit() for word in words), dot + ending
        paths_by_form[form].append([*pieces, dot + ending])
    commonest_first = sorted(paths_by_form.values(), key=len, reverse=True)
    return [(_generalise(paths), len(paths), "".join(paths[0])) for paths in commonest_first]


def _generalise(paths: list[list[str]]) -> str:
    """Return a pattern for paths that are cut into the same pieces. A piece that varies becomes a field."""
    names: dict[tuple[str, ...], str] = {}  # pieces that are equal in every path are one field
    parts = []
    for column in zip(*paths, strict=True):
        words = sorted(set(column))
        if len(words) == 1:
            parts.append(words[0])
            continue
        name = names.setdefault(column, f"field{len(names) + 1}")
        if words[0].isdigit():
            name += ":d"
        elif len(words) <= 4:
            name += ":" + "|".join(words)
        parts.append("{" + name + "}")
    return "".join(parts)
