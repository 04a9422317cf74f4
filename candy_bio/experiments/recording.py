"""What a run keeps so that it can be repeated on another machine: its job, its protocol and its code."""

import hashlib
import sys
from dataclasses import replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline

import candy_bio
from candy_bio.baselines.user_code import files_run_for
from candy_bio.core.json_values import json_ready
from candy_bio.database.locations import files_root
from candy_bio.experiments.opening import Opener
from candy_bio.experiments.request import OPTIONS, Request
from candy_bio.models.model import Model
from candy_bio.models.own_code import own_files
from candy_bio.models.people import file_digest
from candy_bio.models.weights import weight_digests
from candy_bio.protocols.folders.export import export_protocol
from candy_bio.protocols.folders.layout import PAD_FOLDER, is_protocol_folder
from candy_bio.protocols.model import Origin
from candy_bio.protocols.named import folder_of
from candy_bio.runs.folder import CODE, INPUTS, slug
from candy_bio.runs.job import IN_MEMORY, Job
from candy_bio.runs.run import InputFile, Run
from candy_bio.runtime.digest import versions
from candy_bio.runtime.machine import machine_record

_LIST_FOLDERS = (".", "train", "dev", "eval", PAD_FOLDER)
_NOT_RECORDED = ("out", "workers", "scheduler", "cache", "progress")
"""These options say where the work was done, and change nothing about it."""


def with_record(run: Run, job: Job, opener: Opener) -> Run:
    """The run with its job, with copies of its protocol and its code, and with the digests of its weights."""
    assert isinstance(run.kept, Model)
    pipeline = run.kept.unfitted or run.kept.pipeline
    inputs: dict[str, InputFile] = {}
    stored_job = _stored_job(job, opener, "protocol", inputs)
    code = _code(job, pipeline)
    inputs |= {f"{CODE}/{name}": text for name, text in code.items()}

    provenance = run.provenance.copy()
    provenance["seeds"] = {"protocol": job.seed, "pipeline": job.seed}
    provenance["code"] = {name: hashlib.sha256(text).hexdigest() for name, text in code.items()}
    provenance["weights"] = _shipped_weights() | weight_digests(pipeline.steps)
    provenance["versions"] = _imported_versions() | versions()
    provenance["machine"] = machine_record()
    return replace(run, job=stored_job, provenance=provenance, inputs=inputs)


def with_request(run: Run, request: Request) -> Run:
    """The run with a record of the command and the options that it was made with."""
    options = {name: getattr(request, name) for name in OPTIONS if name not in _NOT_RECORDED}
    record = json_ready({"task": request.task, "protocols": request.protocols, **options})
    return replace(run, provenance=run.provenance | {"command": request.command, "experiment": record})


def _stored_job(job: Job, opener: Opener, label: str, inputs: dict[str, InputFile]) -> Job:
    """The job with only names and paths in it. A copy of its protocol is added to `inputs`, under `label`."""
    protocol = opener.whole_protocol(job)
    source, data = job.protocol.source, _path_of(job.protocol.data)
    place = f"{INPUTS}/{label}"
    if not isinstance(source, str | PathLike):
        stored_source = f"{place}/{slug(source.name)}"
        inputs[stored_source] = partial(export_protocol, source)
    elif folder := folder_of(source):
        inputs |= _lists_of(folder, f"{place}/{folder.name}")
        # What follows the folder's name, as in mine/leave-one-out, is kept.
        ending = "" if is_protocol_folder(Path(source).expanduser()) else f"/{Path(source).name}"
        stored_source = f"{place}/{folder.name}{ending}"
    else:
        stored_source = str(source)
    if data is None and stored_source.startswith(place):  # a copy cannot find its data by itself
        data = _data_folder(protocol.origin)

    choice = job.pipeline
    return replace(
        job,
        protocol=replace(job.protocol, source=stored_source, data=data, anatomy=protocol.anatomy),
        pipeline=replace(
            choice,
            source=_name_of(choice.source),
            settings=json_ready(choice.settings),
            variant=json_ready(choice.variant),
            sweep={name: json_ready(list(values)) for name, values in choice.sweep.items()},
        ),
        detector=job.detector and job.detector._replace(source=_name_of(job.detector.source) or ""),
        model=_path_of(job.model),
        training=job.training and _stored_job(job.training, opener, "train-on", inputs),
    )


def _name_of(source: Any) -> str | None:
    """How a pipeline was named."""
    if source is None:
        return None
    return str(source) if isinstance(source, str | PathLike) else IN_MEMORY


def _path_of(place: Any) -> str | None:
    """A path that means the same from any directory."""
    return str(Path(place).expanduser().resolve()) if isinstance(place, str | PathLike) else _name_of(place)


def _lists_of(folder: Path, place: str) -> dict[str, bytes]:
    """The content of a protocol folder's files, by the names that their copies get."""
    files = [
        file
        for part in _LIST_FOLDERS
        for ending in ("csv", "toml")
        for file in (folder / part).glob(f"*.{ending}")
    ]
    return {f"{place}/{file.relative_to(folder).as_posix()}": file.read_bytes() for file in files}


def _data_folder(origin: Origin) -> str | None:
    """What `--data` would be. A protocol's own folder only says where the data is."""
    if origin.folder is None:
        return None
    return str((files_root(origin.folder) if is_protocol_folder(origin.folder) else origin.folder).resolve())


def _code(job: Job, pipeline: Pipeline) -> dict[str, bytes]:
    """The text of the user's files that define the job's steps, by their names."""
    code = files_run_for(job.detector.source) if job.detector else {}
    code |= files_run_for(job.pipeline.source)
    return code or {file.name: file.read_bytes() for file in own_files(pipeline)}


@cache
def _shipped_weights() -> dict[str, str]:
    return {path.name: file_digest(path) for path in sorted(Path(candy_bio.__file__).parent.rglob("*.onnx"))}


def _imported_versions() -> dict[str, str]:
    """The version of every library that has been imported, and that says it."""
    found = {}
    for name, module in sorted(sys.modules.copy().items()):
        is_library = name.isidentifier() and not name.startswith(("_", "candy_bio"))
        # `versions` has these three, under the names of their distributions.
        is_known = name in sys.stdlib_module_names or name in ("cv2", "sklearn", "skimage")
        version = getattr(module, "__dict__", {}).get("__version__")
        if is_library and not is_known and version:
            found[name] = str(version)
    return found
