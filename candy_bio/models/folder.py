"""A model's folder: model.json, which describes it, and arrays.npz. docs/models.md has the format."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash

import candy_bio
from candy_bio import arrays
from candy_bio.core.errors import CandyError, InputError
from candy_bio.core.toml_files import require_version
from candy_bio.models.inputs import InputForm
from candy_bio.models.model import Model
from candy_bio.models.people import Seen, file_digest
from candy_bio.models.storage.definitions import (
    Definitions,
    NeedsPipelineError,
)
from candy_bio.models.storage.states import Reader, Writer
from candy_bio.models.storage.steps import (
    UnstorableError,
    read_steps,
    steps_in_use,
    written_steps,
)
from candy_bio.models.witness import still_holds, witness_of
from candy_bio.runtime.digest import installation_digest

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

FORMAT = "candy-bio model"
FORMAT_VERSION = 1
FOLDER, DESCRIPTION, ARRAYS = "model", "model.json", "arrays.npz"
_PLAIN_FIELDS = ("task", "name", "anatomy", "thresholds", "seed", "cached_steps", "scale")


def write_model(model: Model, folder: Path) -> None:
    """Into a new folder. If a step cannot be stored, the folder holds only the reason."""
    folder.mkdir()
    description: dict[str, Any] = {"format": FORMAT, "format_version": FORMAT_VERSION}
    try:
        description |= _described(model, folder)
    except UnstorableError as error:
        description["unstorable"] = str(error)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    description["files"] = {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
    (folder / DESCRIPTION).write_text(json.dumps(description | {"checksum": _checksum(description)}), "utf-8")


def _described(model: Model, folder: Path) -> dict[str, Any]:
    writer = Writer(definitions := Definitions(model.unfitted))
    steps, witness = written_steps(model.pipeline.steps, writer, folder), witness_of(model)
    description = {name: getattr(model, name) for name in _PLAIN_FIELDS} | {
        "trained_on": list(map(asdict, model.trained_on)),
        "tuned_on": list(map(asdict, model.tuned_on)),
        "form": asdict(model.form),
        "release": candy_bio.__version__,
        "installation": installation_digest(),
        "own_code": _code_digests(definitions),
        "steps": steps,
        "unfitted": _unfitted_steps(model, steps, writer),
        "fusion": writer.write(model.fusion),
        "witness": writer.write(witness and arrays.dumps(witness)),
    }
    np.savez(folder / ARRAYS, *writer.arrays)
    return description


def _unfitted_steps(
    model: Model, fitted: list[dict[str, Any]], writer: Writer
) -> list[dict[str, Any]] | None:
    """For `rerun`. Only the steps that learn are stored a second time."""
    from candy_bio.pipelines.fitting import learns

    if model.unfitted is None or (writer.definitions.used_pipeline and writer.definitions.modules):
        return None
    learners = {name: [(name, step)] for name, step in model.unfitted.steps if learns(step)}
    return [
        written_steps(learners[entry["name"]], writer)[0] if entry["name"] in learners else entry
        for entry in fitted
    ]


def unfitted_pipeline(run: Path) -> "Pipeline | None":
    """A run's pipeline as it was before fitting, if it can be had without anyone's code."""
    from sklearn.pipeline import Pipeline

    folder = run / FOLDER
    if not (folder / DESCRIPTION).is_file():
        return None
    with _naming_faults(folder), suppress(NeedsPipelineError, UnstorableError):
        description = _checked_description(folder)
        if description["unfitted"]:
            with np.load(folder / ARRAYS, allow_pickle=False) as stored:
                reader = Reader(Definitions(), stored)
                return Pipeline(read_steps(description["unfitted"], reader, folder, description["seed"]))
    return None


def load_model(folder: str | PathLike[str], pipeline: Any = None) -> Model:
    """The model that a run kept. It needs neither the run's data nor the cache, and runs no code of its own.

    Parameters
    ----------
    folder : path
        A run folder, or the folder "model" from one.
    pipeline : str, path or Pipeline, optional
        The run's pipeline, such as "my.py", if its steps have classes or functions of your own. It supplies
        the code; what the steps have learnt comes from the folder.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the folder is damaged or too new, or if the model no longer gives the scores that it gave.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from candy_bio.reports import save_runs
    >>> run = candy_bio.verify("P5", "ridge", subjects=4)
    >>> with TemporaryDirectory() as folder:
    ...     model = load_model(save_runs(run, folder))
    >>> model.threshold == run.result("hand").threshold
    True
    """
    return open_model(Path(folder).expanduser(), pipeline)


def open_model(place: Path, pipeline: Any, option: str = "--pipeline") -> Model:
    """`option` is how the user names a pipeline."""
    folder = _model_folder(place)
    with _naming_faults(folder):
        description = _checked_description(folder)
        if pipeline is not None:
            from candy_bio.pipelines.loading import seeded_pipeline

            pipeline = seeded_pipeline(pipeline, *(description[key] for key in ("anatomy", "task", "seed")))
            pipeline = steps_in_use(pipeline, description["steps"])
        try:
            return _model(description, folder, Definitions(pipeline))
        except NeedsPipelineError as error:
            advice = (
                f"that is loaded only from a pipeline that you name; if you trust the run's, give {option}"
                if pipeline is None
                else "the pipeline that is named neither defines nor imports it; name the run's own"
            )
            raise InputError(f"the model in {place} holds {error}, and {advice}") from None


@contextmanager
def _naming_faults(folder: Path) -> Iterator[None]:
    try:
        yield
    except CandyError:
        raise
    except ImportError as error:
        raise InputError(
            f"the model in {folder} needs {error.name}; install it, or run `candy-bio rerun`"
        ) from None
    except Exception as error:  # classes are given states, and raise what they like
        raise _damaged(folder, f"{type(error).__name__}: {error}") from None


def _model_folder(place: Path) -> Path:
    for folder in (place / FOLDER, place):
        if (folder / DESCRIPTION).is_file():
            return folder
    if inside := sorted(path.parents[1] for path in place.glob(f"*/{FOLDER}/{DESCRIPTION}")):
        raise InputError(f"{place} holds {len(inside)} runs; give the subfolder of one, such as {inside[0]}")
    if (place / "results.json").is_file():
        raise InputError(
            f"the run in {place} has no model, as runs of release 0.1 and of score files have none; "
            f"to make one, run `candy-bio rerun {place} -o NEW`"
        )
    raise InputError(f"{place} is not a run folder or a model: it has no {FOLDER}/{DESCRIPTION}")


def _checked_description(folder: Path) -> dict[str, Any]:
    description = json.loads((folder / DESCRIPTION).read_text("utf-8-sig"))
    if not isinstance(description, dict) or description.get("format") != FORMAT:
        raise InputError(f"{folder / DESCRIPTION} is not a candy-bio model; give a run folder")
    require_version(description["format_version"], FORMAT_VERSION, folder / DESCRIPTION)
    if description.pop("checksum") != _checksum(description):
        raise _damaged(folder, f"{DESCRIPTION} has been changed")
    for name, digest in description["files"].items():
        if file_digest(folder / name) != digest:
            raise _damaged(folder, f"{name} is missing or has been changed")
    if "unstorable" in description:
        raise UnstorableError(f"the run in {folder.parent} kept no model: {description['unstorable']}")
    return description


def _model(description: dict[str, Any], folder: Path, definitions: Definitions) -> Model:
    with np.load(folder / ARRAYS, allow_pickle=False) as stored:
        reader = Reader(definitions, stored)
        model = Model(
            **{name: description[name] for name in _PLAIN_FIELDS},
            steps=read_steps(description["steps"], reader, folder, description["seed"]),
            fusion=reader.read(description["fusion"]),
            trained_on=tuple(Seen(**seen) for seen in description["trained_on"]),
            tuned_on=tuple(Seen(**seen) for seen in description["tuned_on"]),
            form=InputForm(**description["form"]),
            unfitted=definitions.pipeline,
        )
        if description["installation"] == installation_digest() and not definitions.used_pipeline:
            return model
        witness = reader.read(description["witness"])
    same_code = (description["release"], description["own_code"]) == (
        candy_bio.__version__,
        _code_digests(definitions),
    )
    if not (still_holds(model, arrays.loads(witness)) if witness else same_code):
        cause = "its code, a file that it reads, or candy-bio" if definitions.used_pipeline else "candy-bio"
        raise InputError(
            f"{cause} has changed since the model in {folder} was made, and {model.name} now gives other "
            "features or scores, so its threshold does not apply; make it again with `candy-bio rerun`"
        )
    return model


def _code_digests(definitions: Definitions) -> list[str]:
    modules = definitions.modules if definitions.used_pipeline else []
    return sorted(file_digest(Path(getattr(module, "__file__", ""))) for module in modules)


def _checksum(description: dict[str, Any]) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(description).encode())


def _damaged(folder: Path, why: str) -> InputError:
    return InputError(f"the model in {folder} is damaged ({why}); copy it again, or repeat the run")
