"""Repeating a stored run, and saying whether its scores agree."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from candy_bio.baselines.named import BUILT_IN
from candy_bio.core.errors import InputError
from candy_bio.core.progress import Progress
from candy_bio.experiments.experiment import Experiment
from candy_bio.experiments.recording import CODE, IN_MEMORY
from candy_bio.metrics.blocks import blocks
from candy_bio.metrics.judging.comparison import align
from candy_bio.models.folder import FOLDER, unfitted_pipeline
from candy_bio.models.storage.steps import FILES
from candy_bio.protocols.builtin.table import BUILT_IN as PROTOCOLS
from candy_bio.runs.folder import INPUTS, load_runs
from candy_bio.runs.run import Run
from candy_bio.runtime.engine import Engine

TOLERANCE = 1e-4
"""As a share of the range of a table's scores: room for another processor's rounding."""


@dataclass(frozen=True)
class Repetition:
    """A stored run, and the same run made again.

    Attributes
    ----------
    then, now : Run
    scores, differing : int
        How many scores the stored run has, and how many differ by over 0.01% of their table's range. A
        failure agrees only with a failure.
    largest_difference : float
        Among the trials that both runs scored.
    changes : tuple of str
        What else differs: the data, code, weights, parameters and versions.
    """

    then: Run
    now: Run
    scores: int
    differing: int
    largest_difference: float
    changes: tuple[str, ...]

    @property
    def agrees(self) -> bool:
        return self.differing == 0

    def __repr__(self) -> str:
        verdict = (
            f"all {self.scores:,} scores agree"
            if self.agrees
            else f"{self.differing:,} of {self.scores:,} scores DIFFER"
        )
        heading = f"{self.then.name}: {verdict} (largest difference {self.largest_difference:.3g})"
        return "\n  ".join([heading + " [simulated]" * self.now.simulated, *self.changes])


def rerun(
    folder: str | PathLike[str],
    *,
    data: Any = None,
    train_data: Any = None,
    pipeline: Any = None,
    detector: Any = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> list[Repetition]:
    """Repeat the runs of a folder from the start, with an empty cache, and compare their scores.

    Parameters
    ----------
    folder : path
        A run folder.
    data, train_data : path or xarray.Dataset, optional
        Where the data, and that of `train_on`, is now. By default, where it was.
    pipeline, detector : str, path or Pipeline, optional
        The run's own, where they have your code. The copy in the folder runs only if you name it.
    workers, progress : optional
        As for `verify`.

    Returns
    -------
    list of Repetition

    Examples
    --------
    >>> from candy_bio import verify
    >>> from candy_bio.reports import save_runs
    >>> with TemporaryDirectory() as folder:
    ...     [again] = rerun(save_runs(verify("P5", "ridge", subjects=4), folder))
    >>> again.agrees
    True
    """
    given = {"data": data, "train_data": train_data, "detector": detector}
    runs = load_runs(Path(folder).expanduser())
    if "request" not in runs[0].provenance:
        raise InputError(
            f"{folder} records no experiment; only runs of `verify`, `pad` and `vulnerability` do"
        )
    try:  # all are checked before any work
        plans = [
            (run, _experiment(run, pipeline, given) if "request" in run.provenance else None) for run in runs
        ]
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"the request in {folder} is damaged ({error!r}); copy the run folder again"
        ) from None
    repetitions, made = [], dict[tuple[str, str], Run]()
    with TemporaryDirectory() as cache, Engine(workers, cache=cache, progress=progress) as engine:
        for then, experiment in plans:
            # One experiment may make several runs, such as folds.
            if experiment and (then.protocol, then.pipeline) not in made:
                runs = experiment.run(engine)
                runs = [replace(runs[0], protocol=then.protocol)] if len(runs) == 1 else runs
                made |= {(run.protocol, run.pipeline): run for run in runs}
            if (now := made.get((then.protocol, then.pipeline))) is None:
                raise InputError(f"the experiment no longer makes the run {then.name}; is this its data?")
            repetitions.append(_compared(then, now))
    return repetitions


def _experiment(run: Run, pipeline: Any, given: dict[str, Any]) -> Experiment:
    folder, request = vars(run)["kept"], run.provenance["request"]
    record = {"task": run.task, "criteria": run.criteria, **request, **run.provenance.get("experiment", {})}
    options = {f.name: record[f.name] for f in fields(Experiment) if f.name in record}
    options["anatomy"] = options.get("anatomy") or run.provenance.get("anatomy")
    if "pad_pipeline" in run.provenance:
        options.setdefault("detector", run.provenance["pad_pipeline"])
    if (
        options.get("detector")
        and not given["detector"]
        and options["detector"].lower() not in ("default", *BUILT_IN["pad"])
    ):
        raise _unnamed(run, options["detector"], "--detector")
    protocols = options["protocols"] if options.get("fuse") else _own_protocols(run, options["protocols"])
    options["protocols"] = [_located(one, folder) for one in protocols]
    options["train_on"] = options.get("train_on") and _located(options["train_on"], folder)
    if isinstance(options["protocols"][0], Path):  # the copy of a folder cannot find its data by itself
        options["data"] = options["data"] or run.provenance.get("data_folder")
    if isinstance(options["train_on"], Path):
        options["train_data"] = options["train_data"] or run.provenance["train_folder"]
    options |= {name: value for name, value in given.items() if value is not None}
    for name in ("data", "train_data"):
        if isinstance(place := options.get(name), str) and given[name] is None and not Path(place).exists():
            raise InputError(
                f"{run.name} ran on {place}, which is not here; give it with --{name.replace('_', '-')}"
            )
    for name in ("settings", "sweep"):  # the others were for another pipeline
        options[name] = {
            key: _with_weights(value, folder)
            for key, value in options.get(name, {}).items()
            if key in run.provenance["parameters"]
        }
    if "model" in run.provenance and not options["train_on"]:
        return Experiment(**options, model=folder, pipelines=[] if pipeline is None else [pipeline])
    name, variants = run.pipeline, options.get("variants", {})
    own = {variant: changes for variant, changes in variants.items() if name.endswith(f", {variant}")}
    if str(request["pipeline"]).lower() in BUILT_IN[run.task]:
        pipeline = request["pipeline"]
    elif pipeline is None:
        # The stored steps have the settings, the variant and the seed in them.
        if options.get("repeats", 1) > 1 or (pipeline := unfitted_pipeline(folder)) is None:
            raise _unnamed(run, request["pipeline"], "--pipeline")
        options["settings"], own = {}, {}
    name = name.removesuffix(f", {next(iter(own))}") if own else name
    options["variants"] = own
    return Experiment(**options, pipelines={name: pipeline})


def _own_protocols(run: Run, protocols: Sequence[str]) -> Sequence[str]:
    """Of an experiment's protocols, the one that gave this run, if that can be told."""
    name = run.provenance.get("part", {}).get("protocol", run.protocol)
    if own := [one for one in protocols if one.startswith(f"{INPUTS}/") and Path(one).name == name]:
        return own
    return (
        [name]
        if name in PROTOCOLS and not any(one.startswith(f"{INPUTS}/") for one in protocols)
        else protocols
    )


def _located(protocol: str, folder: Path) -> str | Path:
    return folder / protocol if protocol.startswith(f"{INPUTS}/") else protocol


def _with_weights(value: Any, folder: Path) -> Any:
    """A setting that names a file of weights is given the model's copy."""
    copies = (folder / FOLDER / FILES).glob("*/*") if isinstance(value, str) else ()
    return next((str(copy) for copy in copies if copy.name == Path(value).name), value)


def _unnamed(run: Run, spec: str | None, option: str) -> InputError:
    file, is_file, attribute = str(spec).rpartition(".py")
    copy = vars(run)["kept"] / CODE / f"{Path(file).name}.py"
    how = (
        f"read its copy, and if you trust it give {option} {copy}{attribute}"
        if is_file and copy.is_file()
        else f"if you trust it, name it with {option}"
    )
    return InputError(f"{run.name} used {spec or IN_MEMORY}, and a run never runs code by itself; {how}")


def _compared(then: Run, now: Run) -> Repetition:
    scores, differing, largest = 0, 0, 0.0
    for unit, groups in then.score_tables.items():
        for group, table in groups.items():
            other = now.score_tables.get(unit, {}).get(group)
            with suppress(InputError):  # other trials, which are compared as they stand
                other = other and align(table, other)
            for column in ("scores", "pad_scores"):
                if (old := getattr(table, column)) is None:
                    continue
                scores, new = scores + len(old), getattr(other, column, None)
                if new is None or len(new) != len(old):
                    differing += len(old)
                    continue
                count, difference = _differences(old, new)
                differing, largest = differing + count, max(largest, difference)
    changes = ["the data's files differ"] * (then.data_fingerprint != now.data_fingerprint)
    for kind in ("code", "weights", "parameters", "versions"):
        changes += _changes(kind, then.provenance.get(kind, {}), now.provenance.get(kind, {}))
    return Repetition(then, now, scores, differing, largest, tuple(changes))


def _differences(old: NDArray[Any], new: NDArray[Any]) -> tuple[int, float]:
    """How many scores differ by more than the tolerance, and the largest difference between two numbers."""
    low, high, largest = np.inf, -np.inf, 0.0
    for rows in blocks(old.size):
        both = np.isfinite(old[rows]) & np.isfinite(new[rows])
        then, now = old[rows][both], new[rows][both]
        low, high = then.min(initial=low), then.max(initial=high)
        largest = float(np.abs(now - then).max(initial=largest))
    room = TOLERANCE * max(high - low, 0)
    close = (np.isclose(new[rows], old[rows], 0, room, equal_nan=True) for rows in blocks(old.size))
    return old.size - int(sum(map(np.count_nonzero, close))), largest


def _changes(kind: str, then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for name in then:
        if name in now and then[name] != now[name]:
            is_digest = kind in ("code", "weights")
            yield f"{name} differs" if is_digest else f"{name} was {then[name]}, and is {now[name]}"
