"""A picture of one sample or one pair, named as a user would name it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from candy_bio.baselines.named import pipeline_name
from candy_bio.baselines.steps import parts_of
from candy_bio.core.anatomies import ANATOMY_CHOICES, Anatomy
from candy_bio.core.errors import InputError
from candy_bio.core.samples import LitFrames
from candy_bio.core.tasks import Task
from candy_bio.database import ImageFile, presentations
from candy_bio.database.captures.folder import CaptureRows, capture_rows
from candy_bio.database.locations import any_simulated
from candy_bio.database.readers.images import HDF5_SUFFIXES
from candy_bio.database.readers.tree import to_catalogue
from candy_bio.experiments.library import Library
from candy_bio.inspection.picture import draw_capture, draw_stages
from candy_bio.inspection.stages import match, trace
from candy_bio.pipelines.fitting import learns, untrained
from candy_bio.pipelines.loading import seeded_pipeline
from candy_bio.pipelines.parameters import require_known, with_settings
from candy_bio.pipelines.preparation import fixed_start, prepare, with_training_group
from candy_bio.protocols import pad_protocols, verification_protocols
from candy_bio.runtime.chain import Sample
from candy_bio.runtime.engine import Engine
from candy_bio.transforms.training import only_protocol


def inspect(
    *samples: str | Path,
    protocol: Any = None,
    pad: bool = False,
    pipeline: Any = None,
    anatomy: Anatomy | None = None,
    settings: Mapping[str, Any] | None = None,
    cache: str | Path | None = None,
    data: Any = None,
    subjects: int | None = None,
    seed: int = 0,
) -> Figure:
    """Draw a sample through each step, or a reference and a probe with their templates overlaid.

    Parameters
    ----------
    *samples : str or path
        One sample, or a reference and a probe. Each is a file, or a key or template id of `protocol`.
    protocol : str, path or protocol, optional
        Where keys are looked up, and what steps that learn are fitted on. By default P5, or candy for `pad`.
    pad : bool
        Draw an attack detector's steps. With no `pipeline`, a photometric set is drawn with its normals,
        albedo, region and histogram.
    pipeline, anatomy, settings, cache, data, subjects, seed
        As for `verify`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if len(samples) > (1 if pad else 2):
        raise InputError(
            f"{len(samples)} samples were named; give one, or for verification a reference and a probe"
        )
    task: Task = "pad" if pad else "verification"
    opened = None
    if protocol is not None or not any(Path(name).is_file() for name in samples):
        named = protocol or ("candy" if pad else "P5")
        open_protocols = pad_protocols if pad else verification_protocols
        opened = only_protocol(
            open_protocols([named], anatomy=anatomy, data=data, subjects=subjects, seed=seed)
        )
    found, simulated = zip(*(_find(str(name), opened, pad) for name in samples or [""]), strict=True)
    label = " (simulated data)" * any(simulated)
    if pad and pipeline is None and not settings:
        [loaded] = trace(found[0].key, found[0].source, []).templates
        if isinstance(loaded, LitFrames):
            return draw_capture(loaded, found[0].key + label)

    anatomy = opened.anatomy if opened else anatomy or _anatomy_of(Path(samples[0]))
    spec = pipeline or (opened.pipeline if opened else "hog-svm" if pad else "ridge")
    built = seeded_pipeline(spec, anatomy, task, seed)
    require_known(list(settings or {}), [built])
    built = with_settings(built, settings or {})
    *steps, last = _usable_steps(built, None if pad else opened, cache, pad, seed)
    traces = [trace(sample.key, sample.source, steps) for sample in found]
    matches = match(*last, *traces) if len(traces) == 2 else []
    return draw_stages(traces, matches, parts_of(built), pipeline_name(spec) + label)


def _find(name: str, protocol: Any, pad: bool) -> tuple[Sample, bool]:
    """The sample that a name stands for, and whether it is simulated."""
    library = Library.of([protocol]) if protocol else None
    if Path(name).is_file() and not (library and library.has(name)):
        return _from_file(Path(name), pad)
    if library is None:
        raise InputError(f"there is no file {Path(name).resolve()}; for a key, give its --protocol")
    return library.find(name), protocol.origin.simulated


def _anatomy_of(path: Path) -> Anatomy:
    if path.suffix.lower() not in HDF5_SUFFIXES:
        raise InputError(f"say what the image shows with --anatomy, one of {ANATOMY_CHOICES}")
    return _capture_in(path).anatomy


def _capture_in(path: Path) -> CaptureRows:
    if found := capture_rows(path.resolve().parent, [path.name]):
        return found
    raise InputError(f"{path} is not a readable capture; name one of its frames with --protocol and --data")


def _from_file(path: Path, pad: bool) -> tuple[Sample, bool]:
    """A capture gives its first camera's first frames."""
    if path.suffix.lower() not in HDF5_SUFFIXES:
        return Sample(str(path), ImageFile(str(path))), any_simulated([str(path.resolve())])
    rows, simulated, _ = _capture_in(path)
    frames = to_catalogue(rows)
    pad = pad and bool((frames["role"] == "photometric").any())  # other rigs' detectors read the vein frame
    chosen = frames[frames["role"] == ("photometric" if pad else "vein")]
    if chosen.empty:
        raise InputError(f"{path} has no {'photometric' if pad else 'vein'} frames")
    row = (presentations(frames, chosen["camera"].iloc[0]) if pad else chosen).iloc[0]
    return Sample(row["key"], row["source"]), simulated


def _usable_steps(
    pipeline: Any, protocol: Any, cache: str | Path | None, pad: bool, seed: int
) -> list[tuple[str, Any]]:
    if protocol is not None:
        with Engine(cache=cache) as engine:
            engine.begin_run(seed)
            start = fixed_start(pipeline, "verification", engine.empty_chain)
            comparer = prepare(with_training_group(protocol, pipeline)[0], pipeline, start, engine)
        return [
            *((link.name, link.step) for link in comparer.chain.links),
            (comparer.matcher.name, comparer.matcher.step),
        ]
    steps = []
    for name, step in pipeline.steps:
        ready = None if learns(step) else untrained(name, step, seed)
        if ready is None and not pad:
            raise InputError(
                f'step "{name}" learns from data; give the protocol to fit it on with --protocol'
            )
        steps.append((name, ready))
        if ready is None:  # a detector is drawn as far as its features
            break
    return steps
