"""What a run records about how it was made."""

from collections.abc import Mapping, Sequence
from typing import Any

from sklearn.pipeline import Pipeline

from candy_bio.core.tasks import Task
from candy_bio.database.locations import files_root
from candy_bio.protocols.folders.layout import is_protocol_folder
from candy_bio.protocols.model import Origin, PadProtocol, VerificationProtocol, is_condition
from candy_bio.runs.run import Run
from candy_bio.runtime.cache import key_of
from candy_bio.runtime.chain import Sample
from candy_bio.runtime.digest import versions


def parameters(pipeline: Pipeline) -> dict[str, Any]:
    """Each step's class and parameters, ready for JSON and under the names that `--set` takes."""
    described: dict[str, Any] = {}
    for name, step in pipeline.steps:
        described[name] = type(step).__name__
        described |= {full: plain(value) for full, (_, value) in settable(name, step).items()}
    return described


def settable(name: str, step: Any) -> dict[str, tuple[str, Any]]:
    """A step's parameters and values, by scikit-learn's names: a nested step "a.b" has "a__b__parameter"."""
    try:
        own = step.get_params()
    except AttributeError:  # it is no estimator, or it keeps its arguments under other names
        own = {}
    return {f"{name.replace('.', '__')}__{parameter}": (parameter, value) for parameter, value in own.items()}


def recorded_run(
    task: Task,
    protocol: VerificationProtocol | PadProtocol,
    pipeline: Pipeline,
    name: str,
    tables: Mapping[str, Mapping[str, Any]],
    samples: Mapping[str, Sequence[Sample]],
    notes: Sequence[str] = (),
    regions: Any = None,
    **learnt: Any,
) -> Run:
    """The score tables, with the data and the pipeline that they came from, and what fitting settled."""
    contents = sorted(
        {sample.fingerprint for group, own in samples.items() if not is_condition(group) for sample in own}
    )
    return Run(
        task=task,
        protocol=protocol.name,
        pipeline=name,
        data=protocol.origin.description,
        simulated=protocol.origin.simulated,
        tables=tables,
        criteria=protocol.criteria,
        data_fingerprint=key_of(*contents),
        published=protocol.origin.published,
        provenance={
            "parameters": parameters(pipeline),
            "versions": versions(),
            "anatomy": protocol.anatomy,
            "data_folder": _data_folder(protocol.origin),
            **learnt,
        },
        notes=tuple(notes),
        regions=regions,
    )


def _data_folder(origin: Origin) -> str | None:
    """What `--data` would be. A protocol's own folder only says where the data is."""
    if origin.folder is None:
        return None
    return str((files_root(origin.folder) if is_protocol_folder(origin.folder) else origin.folder).resolve())


def plain(value: Any) -> Any:
    """A value ready for JSON. An object is known by its name."""
    if isinstance(value, float) and not abs(value) < float("inf"):
        return str(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if getattr(value, "ndim", None) == 0:
        return plain(value.item())
    return getattr(value, "__name__", getattr(value, "name", type(value).__name__))
