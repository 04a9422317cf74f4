"""Noticing that a user's code is no longer the code that set a model's threshold.

A model records the digests of the user's files. Files do not tell everything, since a notebook has none and
code can read weights from elsewhere. So a model also records a digest of each of the user's functions, and of
the numbers, arrays and weight files that those read.
"""

import hashlib
import re
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from candy_bio.models.people import file_digest
from candy_bio.models.storage.definitions import Definitions, is_general_library
from candy_bio.models.weights import WEIGHT_ENDINGS, tensor_digest
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.contents import code_in, contents_of, is_definition, names_assigned_by, variables_of
from candy_bio.runtime.workers import is_users_module

_QUOTED_WEIGHT_FILE = re.compile(rf"""["']([^"'\n]+(?:{"|".join(map(re.escape, WEIGHT_ENDINGS))}))["']""")


def own_files(pipeline: Pipeline) -> list[Path]:
    """The user's files that define the classes and functions of a pipeline's steps."""
    files = [Path(getattr(module, "__file__", None) or "") for module in Definitions(pipeline).modules]
    return [file for file in files if file.is_file()]


def file_digests(pipeline: Pipeline, texts: Mapping[str, bytes]) -> dict[str, str]:
    """SHA-256 of the user's files by their names. `texts` has those that were run as a pipeline file."""
    digests: dict[str, str] = {}
    for file in own_files(pipeline):
        name = f"{file.parent.name}/{file.name}" if file.name in digests else file.name
        digests[name] = file_digest(file)
    return digests | {name: hashlib.sha256(text).hexdigest() for name, text in texts.items()}


def changed_files(recorded: Mapping[str, str], pipeline: Pipeline, named: Path | None) -> list[str]:
    """The names of the user's files that differ from the recorded ones. A file may be moved or renamed.

    `named` is the pipeline file, if the user named one.
    """
    unseen = dict(recorded)
    changed = []
    defining = own_files(pipeline)
    for file in dict.fromkeys([*defining, *filter(None, [named])]):
        digests = _digests_with_any_line_ends(file)
        if file in defining and digests.isdisjoint(recorded.values()):
            changed.append(file.name)
        unseen = {name: digest for name, digest in unseen.items() if digest not in digests}

    # The other modules may be imported only when a step is called, so they are looked for on the disk.
    folders = [named.parent] if named else [file.parent for file in defining]
    for name, digest in unseen.items():
        files = [folder / name for folder in folders if (folder / name).is_file()]
        if files and digest not in _digests_with_any_line_ends(files[0]):
            changed.append(name)
    return list(dict.fromkeys(changed))


def detail_digests(pipeline: Pipeline, named: Path | None) -> dict[str, str]:
    """Digests of what a pipeline's code depends on beside its files, each under words that say what it is."""
    digests: dict[str, str] = {}
    files = [*own_files(pipeline), *filter(None, [named])]
    for what, digest in (*_functions(pipeline), *_installed_steps(pipeline)):
        digests[what] = key_of(digests.get(what, ""), digest)  # lambdas share a name
    return digests | dict(_quoted_weight_files(files))


def _functions(pipeline: Pipeline) -> Iterator[tuple[str, str]]:
    """Each of the user's functions, and each constant that one of them reads."""
    functions = contents_of(pipeline).functions
    assigned = {name for function in functions for name in names_assigned_by(function)}
    for function in functions:
        # Each release of Python compiles in its own way, so its digests are compared only with its own.
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        yield f"the function {function.__qualname__} ({python})", _compiled_digest(function)
        has_file = "__file__" in function.__globals__
        for name, value in variables_of(function).items():
            # A file's digest covers its text, which is often a path that differs between machines.
            may_differ = name in assigned or (has_file and isinstance(value, str))
            if not may_differ and (digest := _constant_digest(value)):
                yield f"{name} in {function.__qualname__}", digest


def _compiled_digest(function: types.FunctionType) -> str:
    """A digest of a function's bytecode, which leaves out its comments and its line numbers."""
    parts: list[str | bytes] = []
    for code in code_in(function):
        constants = [one for one in code.co_consts if not isinstance(one, types.CodeType)]
        ordered = [sorted(map(repr, one)) if isinstance(one, frozenset) else one for one in constants]
        parts += [code.co_code, repr((code.co_names, ordered))]
    return key_of(*parts)


def _constant_digest(value: Any) -> str:
    """The digest of a number, text, array, torch module or tuple of those. Other values have none."""
    if isinstance(value, int | float | str | np.generic):
        return key_of(repr(value))
    if isinstance(value, np.ndarray) and value.dtype != object:
        return key_of(value.tobytes())
    if isinstance(value, tuple):
        return key_of(*(_constant_digest(one) for one in value if not isinstance(one, str)))
    return "" if is_definition(value) or isinstance(value, types.ModuleType) else tensor_digest(value)


def _installed_steps(pipeline: Pipeline) -> Iterator[tuple[str, str]]:
    """The modules of installed packages that define a step, or a function that a step was given."""
    for _, step in pipeline.steps:
        given = [value for value in getattr(step, "__dict__", {}).values() if is_definition(value)]
        for definition in (type(step), *given):
            module = str(getattr(definition, "__module__", ""))
            file = getattr(sys.modules.get(module), "__file__", None) or ""
            is_installed = module != "__main__" and not is_users_module(module)
            if file.endswith(".py") and is_installed and not is_general_library(module):
                yield f"the installed module {module}", file_digest(Path(file))


def _quoted_weight_files(files: list[Path]) -> Iterator[tuple[str, str]]:
    """The weight files that the user's files name in quotes, as in `torch.load("net.pt")`."""
    for file in files:
        for name in _QUOTED_WEIGHT_FILE.findall(file.read_text("utf-8", "replace")):
            if digest := file_digest(Path(name)) or file_digest(file.parent / name):
                yield name, digest


def _digests_with_any_line_ends(file: Path) -> set[str]:
    """A file's digests as it is, with Unix line ends and with Windows ones, since git converts those."""
    text = file.read_bytes()
    unix = text.replace(b"\r\n", b"\n")
    return {hashlib.sha256(one).hexdigest() for one in (text, unix, unix.replace(b"\n", b"\r\n"))}
