"""A pipeline's steps in stored form."""

import shutil
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.baselines.named import fresh_copy
from candy_bio.core.errors import InputError
from candy_bio.models.storage.definitions import Definitions, NeedsPipelineError
from candy_bio.models.storage.states import Reader, Writer
from candy_bio.models.weights import FILES, Steps, weight_files
from candy_bio.pipelines.fitting import learns, untrained
from candy_bio.pipelines.parameters import with_parameters
from candy_bio.runtime.digest import is_built_in


class UnstorableError(InputError):
    """A model cannot be kept. The message says why."""


def written_steps(steps: Steps, writer: Writer, folder: Path | None = None) -> list[dict[str, Any]]:
    """Each step's stored form. With a folder, the weight files that the steps name are copied into it."""
    entries = []
    for place, (name, step) in enumerate(steps):
        entry: dict[str, Any] = {"name": name, "class": type(step).__name__} | _written(name, step, writer)
        if folder:
            for attribute, file in weight_files(step).items():
                copy = Path(FILES, f"{place}-{attribute}", file.name)
                (folder / copy).parent.mkdir(parents=True)
                shutil.copyfile(file, folder / copy)
                entry.setdefault("files", {})[attribute] = copy.as_posix()
        entries.append(entry)
    return entries


def _written(name: str, step: Any, writer: Writer) -> dict[str, Any]:
    """A step's state. If that has no stored form and the user's file can make it again, its parameters."""
    fault = _fault_in_storing(step, writer.definitions)
    if not fault:
        return {"state": writer.write(step)}
    if learns(step) or writer.definitions.pipeline is None:
        raise UnstorableError(
            f'step "{name}" cannot be stored ({fault}); give it __getstate__ and __setstate__ that turn '
            "what it has learnt into arrays"
        )
    writer.definitions.used_pipeline = True
    return {"arguments": writer.write(_storable_parameters(step, writer.definitions))}


def _fault_in_storing(value: Any, definitions: Definitions) -> str:
    """Why the value cannot be written and read back, or "" if it can."""
    writer = Writer(definitions)
    try:
        node = writer.write(value)
        Reader(definitions, {f"arr_{n}": array for n, array in enumerate(writer.arrays)}).read(node)
    except NeedsPipelineError as error:
        return f"it holds {error}"
    except Exception as error:  # a user's object is asked for its state, and may raise anything
        return str(error) or type(error).__name__
    return ""


def _storable_parameters(step: Any, definitions: Definitions) -> dict[str, Any]:
    """Every parameter that has a stored form. One such as an OpenCV object comes from the user's file."""
    try:
        parameters = step.get_params()
    except AttributeError:  # it is no estimator, or it keeps its arguments under other names
        return {}
    stored: dict[str, Any] = {}
    for name in sorted(parameters):  # an estimator comes before its own parameters
        is_covered = any(name.startswith(f"{outer}__") for outer in stored)
        if not is_covered and not _fault_in_storing(parameters[name], definitions):
            stored[name] = parameters[name]
    return stored


def steps_in_use(pipeline: Pipeline, entries: list[dict[str, Any]]) -> Pipeline:
    """Of a pipeline that the user names, the model's steps. A variant, for one, leaves some out."""
    stand_ins = "PreparedParts", "WholePicture"  # for the steps that are left out
    then = [(entry["name"], entry["class"]) for entry in entries if entry["class"] not in stand_ins]
    now = [(name, type(step).__name__) for name, step in pipeline.steps]
    if not set(then) <= set(now):
        had, has = (", ".join(f"{name} ({kind})" for name, kind in steps) for steps in (then, now))
        raise InputError(f"the model's steps are {had}, but the pipeline that is named has {has}")
    return Pipeline([(name, pipeline[name]) for name, _ in then])


def read_steps(entries: list[dict[str, Any]], reader: Reader, folder: Path, seed: int) -> Steps:
    """The steps, with their weight files in `folder`.

    Raises `NeedsPipelineError` for what only the user's pipeline could supply.
    """
    steps = []
    for entry in entries:
        if "state" in entry:
            step = _with_own_files(reader.read(entry["state"]), entry, folder)
        else:
            step = _made_again(entry, reader, folder, seed)
        steps.append((entry["name"], step))
    return steps


def _with_own_files(step: Any, entry: dict[str, Any], folder: Path) -> Any:
    """The step, with its attributes pointing at the model's copies of its weight files."""
    for attribute, place in entry.get("files", {}).items():
        copy = (folder / place).resolve()
        needs_text = isinstance(getattr(step, attribute), str) and not is_built_in(step)
        setattr(step, attribute, str(copy) if needs_text else copy)
    return step


def _made_again(entry: dict[str, Any], reader: Reader, folder: Path, seed: int) -> Any:
    """A step that has no stored form: the named pipeline's own, with the run's parameters."""
    if reader.definitions.pipeline is None:
        raise NeedsPipelineError(entry["class"])
    reader.definitions.used_pipeline = True
    step = fresh_copy(reader.definitions.pipeline[entry["name"]])
    if "arguments" in entry:
        arguments = reader.read(entry["arguments"])
        for name in arguments.keys() & entry.get("files", {}).keys():  # its constructor may read the file
            arguments[name] = type(arguments[name])((folder / entry["files"][name]).resolve())
        step = with_parameters(step, arguments)
    elif parameters := reader.read(entry["parameters"]):  # format 1, whose runs called no constructor
        step.set_params(**parameters)
    return untrained(entry["name"], _with_own_files(step, entry, folder), seed)
