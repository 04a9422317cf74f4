"""Path patterns such as `{person}/{hand}/{finger}_{shot}.bmp`.

`{name}` is a field: some text within one folder or file name. `{name:d}` takes digits, `{name:3}` three
characters, and `{name:a|b}` one of those words. A field that is named twice has the same text both times.
`*` is any text within one name, and `**/` any number of folders. Letter case does not matter.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from candy_bio.core.errors import InputError
from candy_bio.core.names import first_few
from candy_bio.database.readers.tree import LIGHT_COLUMNS, NUMBER_COLUMNS

MAX_EXTRA_LEVELS = 4
"""How far above its files a dataset's folder may be given."""
MAX_OPEN_PARTS = 6
"""Fields of free text and stars in one name. Matching tries every way to share the name between them."""
_TOKEN = re.compile(r"(\{[^{}]*\}|\*\*/|\*+)")
_ANY_FOLDERS = "(?:[^/]+/)*"
_FIELD = re.compile(r"\{\s*([A-Za-z]\w*)\s*(?::(.+))?\}")
_ALIASES = {"side": "hand", "session": "visit", "attack_type": "species"}
_RESERVED = (
    *("key", "source", "path", "annotation", "subject_id", "template_id", "simulated", "anatomy"),
    *("image", "colour", "mask", "sample", "x", "y", "rgb", *LIGHT_COLUMNS),
)
"""Columns and sampleset variables of our own, which a user's field must not replace."""


def field_name(text: str) -> str:
    name = _ALIASES.get(text.lower(), text.lower())
    return f"{name}_name" if name in _RESERVED else name


def compile_pattern(pattern: str, *, at_any_depth: bool = False) -> re.Pattern[str]:
    """The pattern as an expression for whole paths, which `at_any_depth` may begin with more folders."""
    text = unicodedata.normalize("NFC", pattern.strip()).replace("\\", "/").removeprefix("./")
    if text.startswith("/") or ".." in text.split("/"):
        raise InputError(f"pattern {pattern} leads outside the data folder; make it relative to that folder")
    seen: set[str] = set()
    parts = [_part(token, seen, pattern) for token in _TOKEN.split(text)]
    names = "".join("*" if part.endswith(("+?)", "]*")) else "/" * ("/" in part) for part in parts).split("/")
    if max(map(len, names)) > MAX_OPEN_PARTS or text.count("**/") > 2:
        raise InputError(
            f"pattern {pattern} is too open; narrow some fields, as in {{name:d}} or {{name:a|b}}"
        )
    folders = [_ANY_FOLDERS] if at_any_depth else []
    return re.compile("".join(folders + parts), re.IGNORECASE)


def _part(token: str, seen: set[str], pattern: str) -> str:
    if token.startswith("*"):
        return _ANY_FOLDERS if token == "**/" else "[^/]*"
    if "{" not in token and "}" not in token:
        return re.escape(token)
    field = _FIELD.fullmatch(token)
    if field is None:
        raise InputError(f"pattern {pattern}: {token} is not a field; write it as {{name}} or {{name:d}}")
    name = field_name(field[1])
    if name in seen:
        return f"(?P={name})"
    seen.add(name)
    form = field[2] or ("d" if name in NUMBER_COLUMNS else "")
    if width := re.fullmatch(r"(\d{1,3})(d?)", form):
        return f"(?P<{name}>{'[0-9]' if width[2] else '[^/]'}{{{int(width[1])}}})"
    free = {"": "[^/]+?", "d": "[0-9]{1,18}"}
    return f"(?P<{name}>{free.get(form) or '|'.join(map(re.escape, form.split('|')))})"


def match_files(
    patterns: Sequence[str], files: Iterable[str], ignore: Sequence[str] = ()
) -> tuple[str, dict[str, dict[str, str]]]:
    """The subfolder in which the patterns fit ("" or ending in a slash), and each file's fields."""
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
                matches["".join(f"{name}/" for name in file.split("/")[:level])][file] = match.groupdict()
                break
    if len(matches) < 2:
        return next(iter(matches.items()), ("", {}))
    largest = max(matches, key=lambda folder: len(matches[folder]))
    if largest == "":
        return "", matches[""]
    raise InputError(
        f"pattern {patterns[0]} fits in several folders ({first_few(folder or './' for folder in matches)}); "
        "give one of them as the data folder, or add that level to the pattern"
    )


def fill(template: str, fields: dict[str, str]) -> str:
    """A pattern with the text of each field put in."""

    def text(field: re.Match[str]) -> str:
        if field_name(field[1]) not in fields:
            raise InputError(f"{template} uses {field[0]}, but the fields are {', '.join(fields)}")
        return fields[field_name(field[1])]

    return re.sub(r"\{(\w+)\}", text, template)


def common_patterns(files: Sequence[str]) -> list[tuple[str, int, str]]:
    """The forms that paths take, commonest first: each as a pattern, with its count and an example."""
    forms: defaultdict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for file in files:
        stem, dot, suffix = file.rpartition(".") if "." in file.rpartition("/")[2] else (file, "", "")
        parts = [*re.split(r"([0-9]+|[^\W\d_]+)", stem), dot + suffix]
        forms[(*parts[::2], parts[-1], *("d" * part.isdigit() for part in parts[1:-1:2]))].append(parts)
    counted = Counter({form: len(paths) for form, paths in forms.items()})
    return [
        (_generalise(forms[form]), count, "".join(forms[form][0])) for form, count in counted.most_common()
    ]


def _generalise(paths: list[list[str]]) -> str:
    names: dict[tuple[str, ...], str] = {}
    parts = []
    for column in zip(*paths, strict=True):
        words = sorted(set(column))
        if len(words) == 1:
            parts.append(words[0])
            continue
        form = ":d" if words[0].isdigit() else f":{'|'.join(words)}" if len(words) <= 4 else ""
        parts.append(f"{{{names.setdefault(column, f'field{len(names) + 1}')}{form}}}")
    return "".join(parts)
