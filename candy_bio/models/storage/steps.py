"""A pipeline's steps in stored form."""

import hashlib
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from candy_bio.core.errors import InputError
from candy_bio.models.storage.definitions import NeedsPipelineError
from candy_bio.models.storage.states import Reader, Writer
from candy_bio.runtime.digest import is_ours, tensor_bytes

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

FILES = "files"
Steps = Sequence[tuple[str, Any]]
"""Each with its name."""


class UnstorableError(InputError):
    """A step holds something that has no stored form. The message names the step."""


def written_steps(steps: Steps, writer: Writer, folder: Path | None = None) -> list[dict[str, Any]]:
    """With a folder, the weight files that our own steps name are copied into it."""
    entries = []
    for place, (name, step) in enumerate(steps):
        entry: dict[str, Any] = {"name": name, "class": type(step).__name__} | _written(name, step, writer)
        if folder and is_ours(step):
            for parameter, file in named_files(step).items():
                copy = Path(FILES, f"{place}-{parameter}", file.name)
                (folder / copy).parent.mkdir(parents=True)
                shutil.copyfile(file, folder / copy)
                entry.setdefault("files", {})[parameter] = copy.as_posix()
        entries.append(entry)
    return entries


def named_files(step: Any) -> dict[str, Path]:
    """The files that a step's attributes name, such as its weights."""
    return {
        name: Path(value)
        for name, value in getattr(step, "__dict__", {}).items()
        if isinstance(value, str | Path) and Path(value).suffix and os.path.isfile(value)  # noqa: PTH113 - pathlib raises for long text
    }


def tensor_digest(step: Any) -> str:
    """SHA-256 of the weights of the torch modules that a step holds, or "" if it holds none."""
    torch, digest = sys.modules.get("torch"), hashlib.sha256()
    held = [step, *getattr(step, "__dict__", {}).values()]
    modules = [one for one in held if torch and isinstance(one, torch.nn.Module)]
    for module in modules:
        for tensor in module.state_dict().values():
            if torch and torch.is_tensor(tensor) and not torch.nn.parameter.is_lazy(tensor):
                digest.update(tensor_bytes(tensor))
    return digest.hexdigest() if modules else ""


def _written(name: str, step: Any, writer: Writer) -> dict[str, Any]:
    from candy_bio.pipelines.fitting import learns

    kept = len(writer.arrays)
    try:
        state = writer.write(step)
        Reader(writer.definitions, {f"arr_{n}": array for n, array in enumerate(writer.arrays)}).read(state)
    except Exception as error:  # a user's object is asked for its state, and may raise anything
        del writer.arrays[kept:]
        if learns(step) or writer.definitions.pipeline is None:
            held = f"it holds {error}" if isinstance(error, NeedsPipelineError) else str(error)
            raise UnstorableError(
                f'step "{name}" cannot be stored ({held}); give it __getstate__ and __setstate__ that turn '
                "what it has learnt into arrays"
            ) from None
        # It has learnt nothing, so the user's file can make it again.
        writer.definitions.used_pipeline = True
        return {"parameters": _plain_parameters(step, writer)}
    return {"state": state}


def _plain_parameters(step: Any, writer: Writer) -> Any:
    """Those that `--set` may have changed."""
    parameters = step.get_params() if hasattr(step, "get_params") else {}
    plain = bool | int | float | str
    return writer.write(
        {
            name: value
            for name, value in parameters.items()
            if value is None
            or all(isinstance(one, plain) for one in (value if isinstance(value, tuple) else [value]))
        }
    )


def steps_in_use(pipeline: "Pipeline", entries: list[dict[str, Any]]) -> "Pipeline":
    """Of a pipeline that the user names, the model's steps. A variant, for one, leaves some out."""
    stand_ins = "PreparedParts", "WholePicture"  # for the steps that are left out
    then = [(entry["name"], entry["class"]) for entry in entries if entry["class"] not in stand_ins]
    now = [(name, type(step).__name__) for name, step in pipeline.steps]
    if not set(then) <= set(now):
        had, has = (", ".join(f"{name} ({kind})" for name, kind in steps) for steps in (then, now))
        raise InputError(f"the model's steps are {had}, but the pipeline that is named has {has}")
    return type(pipeline)([(name, pipeline[name]) for name, _ in then])


def read_steps(entries: list[dict[str, Any]], reader: Reader, folder: Path, seed: int) -> Steps:
    """Raises `NeedsPipelineError` for what only the user's pipeline could supply."""
    steps = []
    for entry in entries:
        step = reader.read(entry["state"]) if "state" in entry else _made_again(entry, reader, seed)
        for parameter, file in entry.get("files", {}).items():
            setattr(step, parameter, (folder / file).resolve())
        steps.append((entry["name"], step))
    return steps


def _made_again(entry: dict[str, Any], reader: Reader, seed: int) -> Any:
    from candy_bio.baselines.named import fresh_copy
    from candy_bio.pipelines.fitting import untrained

    if reader.definitions.pipeline is None:
        raise NeedsPipelineError(entry["class"])
    reader.definitions.used_pipeline = True
    step = fresh_copy(reader.definitions.pipeline[entry["name"]])
    if parameters := reader.read(entry["parameters"]):
        step.set_params(**parameters)
    return untrained(entry["name"], step, seed)
