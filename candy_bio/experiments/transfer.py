"""Judging a model on another protocol than the one that it was made on."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from candy_bio.core.errors import InputError
from candy_bio.models.folder import load_model
from candy_bio.models.model import Model
from candy_bio.runs.run import Run
from candy_bio.runtime.engine import Engine

if TYPE_CHECKING:
    from candy_bio.experiments.experiment import Experiment


def check_options(experiment: "Experiment") -> None:
    """Refuse what `model` or `train_on` would otherwise ignore."""
    if experiment.train_data is not None and experiment.train_on is None:
        raise InputError("--train-data is the folder of --train-on's protocol; give that too")
    if experiment.model is None and experiment.train_on is None:
        return
    excluded: dict[str, Any] = {"--folds": experiment.folds, "--fuse": experiment.fuse}
    if experiment.model is None:
        option, excluded["--repeats"] = "--train-on", experiment.repeats > 1
    else:
        option = "--model"
        excluded |= {
            "--set": experiment.settings,
            "--sweep": experiment.sweep,
            "--variant": experiment.variants,
        }
        excluded |= {"--in-sample": experiment.in_sample, "--train-on": experiment.train_on}
        excluded["a second --pipeline"] = len(experiment.pipelines) > 1
    if given := [name for name, value in excluded.items() if value]:
        raise InputError(f"{option} judges one fitted model as it is, so it cannot take {' or '.join(given)}")


def given_model(experiment: "Experiment") -> Model:
    """The model that an experiment names, as a folder, a run or a model."""
    model = experiment.model
    if isinstance(model, str | Path):
        model = load_model(model, code_of(experiment))
    model = model.model if isinstance(model, Run) else model
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}; give a run folder, a Run or a Model")
    model.require_task(experiment.task)
    return model


def code_of(experiment: "Experiment") -> Any:
    """The pipeline that is named beside a model, if one is."""
    named = experiment.pipelines
    return next(iter(named.values() if hasattr(named, "values") else named), None)


def require_same_anatomy(model_anatomy: str, protocol: Any) -> None:
    if protocol.anatomy != model_anatomy:
        raise InputError(
            f"the model is for the anatomy {model_anatomy}, but {protocol.name} shows {protocol.anatomy}"
        )


def trained_elsewhere(experiment: "Experiment", engine: Engine) -> list[Run]:
    """Make each pipeline's model on `train_on`, and judge it on the experiment's own protocols."""
    judging = replace(
        experiment, train_on=None, train_data=None, settings={}, sweep={}, variants={}, in_sample=False
    )
    training, protocols = _training(experiment), judging.open_protocols()
    for protocol in protocols:
        require_same_anatomy(training.protocols[0].anatomy, protocol)
    by_model = []
    for made in training.run(engine):
        named = {made.pipeline: made.provenance["request"]["pipeline"]}
        record = {key: made.provenance[key] for key in ("sweep",) if key in made.provenance}
        record["train_folder"] = made.provenance["data_folder"]
        notes = [f"On {made.protocol}: {note}" for note in made.notes]
        by_model.append(
            [
                replace(run, provenance={**run.provenance, **record}, notes=(*notes, *run.notes))
                for run in replace(judging, model=made.model, pipelines=named).run(engine)
            ]
        )
    return [run for runs in zip(*by_model, strict=True) for run in runs]


def _training(experiment: "Experiment") -> "Experiment":
    """The part of the request that concerns fitting. The training protocol's eval is not scored."""
    kept = ("task", "pipelines", "anatomy", "seed", "criteria", "in_sample", "settings", "sweep", "variants")
    training = type(experiment)(
        protocols=[experiment.train_on],
        data=experiment.train_data,
        **{key: getattr(experiment, key) for key in kept},
    )
    protocols = training.open_protocols()
    if (
        protocols[0].origin.simulation
        and training.data is None
        and not Path(str(experiment.train_on)).is_dir()
    ):
        # Whoever gives real data does not mean to train on the simulator's.
        training = replace(training, data=experiment.data, subjects=experiment.subjects)
        protocols = training.open_protocols()
    if len(protocols) != 1:
        raise InputError(f"--train-on {experiment.train_on} stands for {len(protocols)} protocols; name one")
    [protocol] = protocols
    if not experiment.sweep and "dev" in protocol.groups:
        protocol = replace(
            protocol, groups={name: rows for name, rows in protocol.groups.items() if name != "eval"}
        )
    return replace(training, protocols=[protocol], data=None, subjects=None)
