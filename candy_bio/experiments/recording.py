"""What a run keeps so that it can be repeated on another machine: the request, its protocol and its code."""

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import candy_bio
from candy_bio.baselines.user_code import files_run_for
from candy_bio.experiments.provenance import plain
from candy_bio.models.people import file_digest
from candy_bio.models.storage.definitions import Definitions
from candy_bio.models.storage.steps import named_files, tensor_digest
from candy_bio.protocols.folders.export import export_protocol
from candy_bio.protocols.folders.layout import PAD_FOLDER, is_protocol_folder
from candy_bio.runs.folder import INPUTS, slug
from candy_bio.runs.run import Run

if TYPE_CHECKING:
    from candy_bio.experiments.experiment import Experiment

CODE = f"{INPUTS}/code"
IN_MEMORY = "(an object in memory)"
_NOT_REPEATED = ("pipelines", "command", "model", "out")
_LIST_FOLDERS = (".", "train", "dev", "eval", PAD_FOLDER)


def with_record(experiment: "Experiment", runs: Sequence[Run]) -> list[Run]:
    """The runs, with the request in their provenance, and with copies of its protocols and code."""
    inputs: dict[str, Any] = {}
    record = {
        f.name: plain(getattr(experiment, f.name)) for f in fields(experiment) if f.name not in _NOT_REPEATED
    }
    record |= {name: _data_place(getattr(experiment, name)) for name in ("data", "train_data")}
    record["protocols"] = [
        _copied(one, f"protocol-{n}", inputs) for n, one in enumerate(experiment.protocols, 1)
    ]
    record["train_on"] = experiment.train_on and _copied(experiment.train_on, "train-on", inputs)
    if not isinstance(experiment.detector, str | Path | None):
        record["detector"] = IN_MEMORY
    # The fusion of several runs has no request of its own.
    return [
        _with_code(run, record, inputs, experiment.detector) if "request" in run.provenance else run
        for run in runs
    ]


def _with_code(run: Run, record: dict[str, Any], inputs: dict[str, Any], detector: Any) -> Run:
    model = vars(run)["kept"]
    unfitted = model and (model.unfitted or model.pipeline)
    files = (getattr(module, "__file__", None) for module in Definitions(unfitted).modules)
    code = files_run_for(detector) | files_run_for(run.provenance["request"]["pipeline"])
    code = code or {file.name: file.read_bytes() for file in map(Path, filter(None, files)) if file.is_file()}
    weights = dict(_shipped_weights())
    for name, step in unfitted.steps if unfitted else ():
        weights |= {
            f"{name}__{parameter}": file_digest(file) for parameter, file in named_files(step).items()
        }
        weights |= {name: digest} if (digest := tensor_digest(step)) else {}
    provenance = {
        **run.provenance,
        "experiment": record,
        "code": {name: hashlib.sha256(text).hexdigest() for name, text in code.items()},
        "weights": weights,
        "versions": {**_imported_versions(), **run.provenance["versions"]},
    }
    return replace(
        run, provenance=provenance, inputs=inputs | {f"{CODE}/{n}": text for n, text in code.items()}
    )


def _data_place(data: Any) -> str | None:
    if data is None:
        return None
    return str(Path(data).expanduser().resolve()) if isinstance(data, str | os.PathLike) else IN_MEMORY


def _copied(protocol: Any, label: str, inputs: dict[str, Any]) -> str:
    """A built-in protocol's name, or the place in the run's folder of the copy that is added to `inputs`."""
    if not isinstance(protocol, str | os.PathLike):
        place = f"{INPUTS}/{label}/{slug(protocol.name)}"
        inputs[place] = partial(export_protocol, protocol)
        return place
    path = Path(protocol).expanduser()
    is_variant = len(path.parts) > 1 and not is_protocol_folder(path)  # such as mine/leave-one-out
    if not is_protocol_folder(folder := (path.parent if is_variant else path).resolve()):
        return str(protocol)
    place = f"{INPUTS}/{label}/{folder.name}"
    for part in _LIST_FOLDERS:
        for file in (*(folder / part).glob("*.csv"), *(folder / part).glob("*.toml")):
            inputs[f"{place}/{file.relative_to(folder).as_posix()}"] = file.read_bytes()
    return f"{place}/{path.name}" if is_variant else place


@cache
def _shipped_weights() -> dict[str, str]:
    return {path.name: file_digest(path) for path in sorted(Path(candy_bio.__file__).parent.rglob("*.onnx"))}


def _imported_versions() -> dict[str, str]:
    """Of every library that has been imported, and says its version."""
    found = {
        name: getattr(module, "__dict__", {}).get("__version__")
        for name, module in sorted(sys.modules.copy().items())
        if name.isidentifier()
        and not name.startswith(("_", "candy_bio"))
        and name not in sys.stdlib_module_names
    }
    return {
        name: str(version)
        for name, version in found.items()
        if version and name not in ("cv2", "sklearn", "skimage")
    }
