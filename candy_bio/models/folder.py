"""A model's folder: model.json, which describes it, arrays.npz and weight files."""

import json
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from sklearn.pipeline import Pipeline

import candy_bio
from candy_bio.baselines.named import pipeline_file
from candy_bio.core.errors import CandyError, InputError
from candy_bio.core.names import first_few
from candy_bio.core.toml_files import require_version
from candy_bio.imaging.onnx_models import FINDERS_OF_RELEASE_0_2
from candy_bio.models import own_code, weights
from candy_bio.models.inputs import InputForm
from candy_bio.models.model import Model
from candy_bio.models.people import Seen, file_digest
from candy_bio.models.proof import Trial, disagreement
from candy_bio.models.storage.definitions import Definitions, NeedsPipelineError
from candy_bio.models.storage.states import Reader, Writer
from candy_bio.models.storage.steps import UnstorableError, read_steps, steps_in_use, written_steps
from candy_bio.pipelines.fitting import learns
from candy_bio.pipelines.loading import seeded_pipeline

FORMAT = "candy-bio model"
FORMAT_VERSION = 2
FOLDER, DESCRIPTION, ARRAYS = "model", "model.json", "arrays.npz"
_COPY_OF_CODE = "inputs/code"
"""Where a run folder has the user's files."""
_PLAIN_FIELDS = ("task", "name", "anatomy", "thresholds", "seed", "cached_steps", "scale")
_OVERRULE = "add --allow-changed-code (in Python, allow_changed_code=True)"

Description = dict[str, Any]
"""The content of model.json."""


def write_model(
    model: Model,
    folder: Path,
    trials: Sequence[Trial] = (),
    source: str | None = None,
    code: Mapping[str, bytes] | None = None,
) -> str:
    """Write a model into a new folder, and prove it by loading it back and scoring some of its run's trials.

    Parameters
    ----------
    model : Model
    folder : path
    trials : sequence of Trial
        What the stored model must score as the run did.
    source : str, optional
        How the user named the pipeline. A pipeline file is run anew for the proof, as it will be in use.
    code : mapping, optional
        The text of the user's files as they were run, by their names.

    Returns
    -------
    str
        "" if the model is kept. Otherwise the reason why it is not, which is then all that the folder holds.
    """
    folder.mkdir()
    modules = {module.__name__: module for module in Definitions(model.unfitted).modules}
    try:
        _write_and_prove(model, folder, trials, source, code or {})
    except UnstorableError as error:
        shutil.rmtree(folder)
        folder.mkdir()
        _write_description({"unstorable": str(error)}, folder)
        return str(error)
    finally:
        sys.modules.update(modules)  # the proof's run of the user's file must not displace the run's own
    return ""


def no_model_note(reason: str) -> str:
    """What a run says if its model cannot be kept."""
    return f"The run's folder holds no model: {reason}."


def _write_and_prove(
    model: Model, folder: Path, trials: Sequence[Trial], source: str | None, code: Mapping[str, bytes]
) -> None:
    """Write the model and load it back. Raises `UnstorableError` unless it then scores as its run did."""
    definitions = Definitions(model.unfitted)
    description = _write_steps(model, folder, Writer(definitions))
    named = None  # the pipeline that a user would name to load the model, if it needs one
    if model.unfitted is not None and definitions.used_pipeline:
        named, file = _run_anew(source, code, description), pipeline_file(source)
        if named is None:
            named, file = model.unfitted, None
        then = own_code.detail_digests(model.unfitted, file)
        now = own_code.detail_digests(named, file)
        description["code"] = {
            "files": own_code.file_digests(model.unfitted, code),
            # What differs each time that the file is run, such as the time of day, shows no change.
            "details": {what: digest for what, digest in then.items() if now.get(what) == digest},
        }
    _write_description(description, folder)

    try:
        with _naming_faults(folder):
            loaded = _read_model(_checked_description(folder), folder, Definitions(named))
    except CandyError as error:
        raise UnstorableError(f"once stored, it cannot be loaded: {error}") from None
    if difference := disagreement(loaded, model, trials):
        raise UnstorableError(difference)


def _run_anew(source: str | None, code: Mapping[str, bytes], description: Description) -> Pipeline | None:
    """The steps from a new run of the user's pipeline file, unless that is gone or has been edited since."""
    file = pipeline_file(source)
    if file is None or file.name not in code:
        return None
    with suppress(OSError, CandyError):
        beside = {name: file.parent / name for name in code if (file.parent / name).exists()}
        if all(path.read_bytes() == code[name] for name, path in beside.items()):
            return _named_pipeline(source, description)
    return None


def _write_steps(model: Model, folder: Path, writer: Writer) -> Description:
    """Write the arrays and the weight files, and give the description that goes with them."""
    steps = written_steps(model.steps, writer, folder)
    description: Description = {name: getattr(model, name) for name in _PLAIN_FIELDS} | {
        "trained_on": list(map(asdict, model.trained_on)),
        "tuned_on": list(map(asdict, model.tuned_on)),
        "form": asdict(model.form),
        "release": candy_bio.__version__,
        "code": {"files": {}, "details": {}},
        "networks": weights.copy_networks(model.steps, folder),
        "steps": steps,
        "unfitted": _unfitted_steps(model, steps, writer),
        "fusion": writer.write(model.fusion),
    }
    np.savez(folder / ARRAYS, *writer.arrays)
    return description


def _write_description(fields: Description, folder: Path) -> None:
    """Write model.json: these fields, a digest of every other file in the folder, and its own checksum."""
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    digests = {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
    description: Description = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **fields,
        "files": digests,
    }
    (folder / DESCRIPTION).write_text(json.dumps(description | {"checksum": _checksum(description)}), "utf-8")


def _unfitted_steps(
    model: Model, fitted: list[dict[str, Any]], writer: Writer
) -> list[dict[str, Any]] | None:
    """The stored form of the steps before fitting, for `rerun`. It is None if they need the user's code.

    Only the steps that learn are stored a second time.
    """
    if model.unfitted is None or (writer.definitions.used_pipeline and writer.definitions.modules):
        return None
    learners = {name: step for name, step in model.unfitted.steps if learns(step)}
    entries = []
    for entry in fitted:
        name = entry["name"]
        entries += written_steps([(name, learners[name])], writer) if name in learners else [entry]
    return entries


def unfitted_pipeline(run: Path) -> Pipeline | None:
    """A run's pipeline as it was before fitting, if it can be had without anyone's code."""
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


def load_model(
    folder: str | PathLike[str], pipeline: Any = None, *, allow_changed_code: bool = False
) -> Model:
    """The model that a run kept. It needs neither the run's data nor the cache, and runs no code of its own.

    Parameters
    ----------
    folder : path
        A run folder, or the folder "model" from one.
    pipeline : str, path or Pipeline, optional
        The run's pipeline, such as "my.py", if its steps have classes or functions of your own. It supplies
        the code; what the steps have learnt comes from the folder.
    allow_changed_code : bool
        Load the model even if your code is not the run's. Its threshold may then no longer apply.

    Returns
    -------
    Model

    Raises
    ------
    InputError
        If the folder is damaged or too new, or if your code has changed since the run.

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
    return open_model(Path(folder).expanduser(), pipeline, allow_changed_code)


def open_model(place: Path, pipeline: Any, allow_changed_code: bool, option: str = "--pipeline") -> Model:
    """`load_model`, where `option` is how the user names a pipeline."""
    folder = _model_folder(place)
    with _naming_faults(folder):
        description = _checked_description(folder)
        definitions = Definitions(None if pipeline is None else _named_pipeline(pipeline, description))
        try:
            model = _read_model(description, folder, definitions)
        except NeedsPipelineError as error:
            advice = (
                f"that is loaded only from a pipeline that you name; if you trust the run's, give {option}"
                if pipeline is None
                else "the pipeline that is named neither defines nor imports it; name the run's own"
            )
            raise InputError(f"the model in {place} holds {error}, and {advice}") from None

        changed = _changed_code(description, definitions, pipeline_file(pipeline))
        if changed and not allow_changed_code:
            raise _refusal_of_code(changed, folder, pipeline, option)
        # A model of format 1 holds no copy of the shipped networks.
        networks = weights.networks_changed_since_0_2(model.steps) if "networks" not in description else []
        if networks and not allow_changed_code:
            raise InputError(
                f"the model in {folder} was made with the {' and the '.join(networks)} of release 0.2, and "
                "this release ships another, so its threshold may not apply; make it again with "
                f"`candy-bio rerun`, or to use it as it is, {_OVERRULE}"
            )
    return replace(model, changed=(*changed, *networks))


def _named_pipeline(source: Any, description: Description) -> Pipeline:
    """The model's steps, as the pipeline that the user names makes them."""
    pipeline = seeded_pipeline(source, description["anatomy"], description["task"], description["seed"])
    return steps_in_use(pipeline, description["steps"])


def _changed_code(description: Description, definitions: Definitions, file: Path | None) -> list[str]:
    """The user's files that differ from the run's, or else whatever their code reads that does."""
    if not definitions.used_pipeline:
        return []
    recorded = description["code"]
    if files := own_code.changed_files(recorded["files"], definitions.pipeline, file):
        return files
    now = own_code.detail_digests(definitions.pipeline, file)
    return [what for what, digest in recorded["details"].items() if now.get(what, digest) != digest]


def _refusal_of_code(changed: list[str], folder: Path, source: Any, option: str) -> InputError:
    """The error for a model whose code has changed, with the ways to go on."""
    copies, file = folder.parent / _COPY_OF_CODE, pipeline_file(source)
    if file and (copies / file.name).is_file():
        attribute = str(source).rpartition(".py")[2]
        remedy = f"use the run's copy, with {option} {copies / file.name}{attribute}"
    else:
        remedy = f"use the run's copy in {copies}" if copies.is_dir() else "restore the run's code"
    return InputError(
        f"{', '.join(changed)} changed after the model in {folder} was made, so its threshold may not apply; "
        f"{remedy}, or make a new model. If the change cannot move a score, {_OVERRULE}"
    )


@contextmanager
def _naming_faults(folder: Path) -> Iterator[None]:
    """Turn any fault in reading a model into an error that names its folder."""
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
    """The folder that holds model.json, from a run folder or from that folder itself."""
    for folder in (place / FOLDER, place):
        if (folder / DESCRIPTION).is_file():
            return folder
    if inside := _runs_in(place):
        raise InputError(
            f"{place} holds {len(inside)} runs; give the subfolder of one, such as {first_few(inside, 4)}"
        )
    if not place.exists() and (beside := _runs_in(place.parent)):
        nearest = get_close_matches(str(place), beside, n=len(beside), cutoff=0)
        raise InputError(f"{place} does not exist; the runs beside it are {first_few(nearest, 4)}")
    if (place / "results.json").is_file():
        raise InputError(
            f"the run in {place} has no model, as runs of release 0.1 and of score files have none; "
            f"to make one, run `candy-bio rerun {place} -o NEW`"
        )
    raise InputError(f"{place} is not a run folder or a model: it has no {FOLDER}/{DESCRIPTION}")


def _runs_in(folder: Path) -> list[str]:
    """The paths of a folder's subfolders that have a model."""
    return sorted(str(path.parents[1]) for path in folder.glob(f"*/{FOLDER}/{DESCRIPTION}"))


def _checked_description(folder: Path) -> Description:
    """The content of model.json, once its version, its checksum and every file's digest have been checked."""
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
    if description["format_version"] == 1:
        description["code"] = {"files": _files_of_format_1(description, folder), "details": {}}
    return description


def _files_of_format_1(description: Description, folder: Path) -> dict[str, str]:
    """The digests of the user's files.

    Format 1 has only those that define a step, and not their names. The run's copies tell more, if the model
    still lies beside them.
    """
    copies = folder.parent / _COPY_OF_CODE
    copied = {file.relative_to(copies).as_posix(): file_digest(file) for file in copies.rglob("*.py")}
    if set(description["own_code"]) <= set(copied.values()):
        return copied
    return {digest: digest for digest in description["own_code"]}


def _read_model(description: Description, folder: Path, definitions: Definitions) -> Model:
    """Build the model that a checked description describes."""
    with np.load(folder / ARRAYS, allow_pickle=False) as stored:
        reader = Reader(definitions, stored)
        steps = read_steps(description["steps"], reader, folder, description["seed"])
        fusion = reader.read(description["fusion"])
    copies = {name: (folder / place).resolve() for name, place in description.get("networks", {}).items()}
    weights.use_networks(steps, copies if "networks" in description else FINDERS_OF_RELEASE_0_2)
    return Model(
        **{name: description[name] for name in _PLAIN_FIELDS},
        steps=steps,
        fusion=fusion,
        trained_on=tuple(Seen(**seen) for seen in description["trained_on"]),
        tuned_on=tuple(Seen(**seen) for seen in description["tuned_on"]),
        form=InputForm(**description["form"]),
        unfitted=definitions.pipeline,
    )


def _checksum(description: Description) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(description).encode())


def _damaged(folder: Path, why: str) -> InputError:
    return InputError(f"the model in {folder} is damaged ({why}); copy it again, or repeat the run")
