"""What a user asks of an experiment.

Each option is declared here once, with its type, its default and its help. The options of `candy-bio verify`,
`pad` and `vulnerability`, the keywords of their Python functions, and the documentation of both are all made
from these declarations. This module imports nothing heavy, so that `--help` is quick.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from candy_bio.core import assignments
from candy_bio.core.anatomies import ANATOMY_CHOICES, Anatomy
from candy_bio.core.progress import Progress
from candy_bio.core.tasks import Task
from candy_bio.runs.job import PipelineLike, ProtocolLike

if TYPE_CHECKING:
    from distributed import Client

    from candy_bio.database.dataset import Data
    from candy_bio.models.model import Model
    from candy_bio.runs.run import Run

COMMANDS: Mapping[str, Task] = {"verify": "verification", "pad": "pad", "vulnerability": "verification"}
"""The commands that run an experiment, and the task of each."""


@dataclass(frozen=True)
class Option:
    """How one field of a `Request` is explained, and how it is written on the command line."""

    help: str
    metavar: str | None = None
    """What stands for the value in `--help`. An option without one is a switch."""
    kind: Any = str
    """The type of the value on the command line. With `list[str]`, the option may be repeated."""
    parse: Callable[[Any], Any] | None = None
    """Turns the command line's text into the value that Python takes."""
    flags: Sequence[str] = ()
    """By default, the field's name with hyphens, as in --train-on."""
    in_python: str = ""
    """What the help adds for Python, if that takes the value in another form."""
    commands: Sequence[str] = tuple(COMMANDS)
    """The commands that take it. If none does, it is for Python alone."""
    limits: tuple[int, int | None] | None = None
    """The least and the greatest value of a whole number."""
    makes_several_runs: bool = False
    """If so, Python's `verify` and `pad` refuse it, and only `run_experiment` takes it."""

    def applies_to(self, task: Task) -> bool:
        """Whether an experiment of this task can use the option."""
        return not self.commands or task in {COMMANDS[command] for command in self.commands}


def option(default: Any, help: str, metavar: str | None = None, **more: Any) -> Any:
    """Declare a field of `Request` as an option. The arguments after its default are those of `Option`."""
    return field(default=default, metadata={"option": Option(help, metavar, **more)})


@dataclass(frozen=True, kw_only=True)
class Request:
    """Every pipeline on every protocol, with the options of the experiment."""

    task: Task
    protocols: Sequence[ProtocolLike]
    command: str | None = None
    """The command line that made the request, for the report."""
    runs_folder: Path | None = None
    """Where a new run folder is made if `out` is not given. With neither, nothing is written."""

    # The data
    data: Data | None = option(
        None,
        "The dataset's folder. If none is given or configured, a paper's protocol uses simulated data.",
        "DIR",
        kind=Path,
        in_python="It may also be a sampleset.",
    )
    anatomy: Anatomy | None = option(None, f"What the images show: {ANATOMY_CHOICES}.", "NAME")
    subjects: int | None = option(
        None, "How many people to simulate. Default: 120, or 52 for dorsal.", "N", kind=int
    )
    impostors: int | str = option(
        3, "Non-mated trials for each probe, where no list fixes them.", "N|all", commands=["verify"]
    )
    level: str | None = option(
        None, "Judge only this level's species. Training uses all.", "A|B", commands=["pad"]
    )

    # The algorithms
    pipelines: Sequence[PipelineLike] | Mapping[str, PipelineLike] = option(
        (),
        "A name, file.py:object or module:object. Several are compared with the first. "
        "Default: the protocol's.",
        "P",
        kind=list[str],
        flags=["--pipeline", "-p"],
    )
    settings: Mapping[str, object] | None = option(
        None,
        "Change a pipeline's parameter.",
        "STEP__NAME=VALUE",
        kind=list[str],
        parse=assignments.settings,
        flags=["--set"],
        in_python='Write ``{"veins__sigma": 3}``.',
    )
    sweep: Mapping[str, Sequence[object]] | None = option(
        None,
        "Choose a parameter's value without looking at eval.",
        "STEP__NAME=A,B",
        kind=list[str],
        parse=assignments.alternatives,
        in_python='Write ``{"veins__sigma": [2, 3]}``.',
    )
    variants: Mapping[str, Mapping[str, object]] | None = option(
        None,
        "Also run the pipeline with other settings, or with a step off.",
        "[NAME:]STEP__NAME=VALUE,STEP=off",
        kind=list[str],
        parse=assignments.variants,
        flags=["--variant"],
        in_python='Write ``{"wide": {"veins__sigma": 5}, "plain": {"contrast": "off"}}``.',
        makes_several_runs=True,
    )
    detector: PipelineLike | None = option(
        None,
        'The attack detector that guards the matcher. "default" is the protocol\'s own.',
        "P",
        commands=["vulnerability"],
    )
    model: str | PathLike[str] | Run | Model | None = option(
        None,
        "Judge this run's model, at its own threshold and at the new dev's. A pipeline only gives its code.",
        "RUN",
        kind=Path,
    )
    allow_changed_code: bool = option(False, "Use that model even if your code has changed since its run.")
    train_on: ProtocolLike | None = option(
        None, "Make the model on this protocol, and then judge it as a kept model.", "PROTOCOL"
    )
    train_data: Data | None = option(None, "The data of the protocol that makes the model.", "DIR", kind=Path)

    # The thresholds
    criterion: str | Sequence[str] = option(
        (),
        "How dev sets the threshold: eer, min-hter, fmr=0.1%, fnmr=1%, apcer=1% (worst species), "
        "apcer-pooled=1%, bpcer=1%, or threshold=0.5. fmr=0.1%:bob follows Bob exactly. "
        "Default: the protocol's or run's own, else eer.",
        "TEXT",
        kind=list[str],
        flags=["--criterion", "-c"],
    )
    detector_criterion: str | None = option(
        None,
        "How the detector's threshold is set, as in bpcer=1%. Default: its protocol's way.",
        "TEXT",
        commands=["vulnerability"],
    )
    in_sample: bool = option(
        False,
        "Set thresholds on the scores that a fusion or detector was fitted on, as the Candy paper does. "
        "Default: on out-of-fold scores.",
    )

    # The design of the experiment
    as_published: bool = option(
        False,
        "Run a paper's protocol wholly the paper's way: its pipelines, segmentation, in-sample thresholds "
        "and tables.",
    )
    seed: int = option(
        0, "Fixes simulated data and every random choice.", "N", kind=int, limits=(0, 2**32 - 1)
    )
    repeats: int = option(
        1,
        "Run this many seeds, from the given one up.",
        "N",
        kind=int,
        limits=(1, 100),
        makes_several_runs=True,
    )
    folds: int | None = option(
        None,
        "Judge each person once, in one of this many folds, with training and threshold on the others.",
        "K",
        kind=int,
        limits=(2, None),
        makes_several_runs=True,
    )
    degrade: Mapping[str, float | Sequence[float]] | None = option(
        None,
        "Also judge worse probes at the clean threshold: blur or shift (pixels), noise or occlude (%), "
        "turn (degrees), dim or shrink (a factor), or jpeg (quality).",
        "KIND=A,B",
        kind=list[str],
        parse=assignments.levels,
        in_python='Write ``{"blur": [1, 2], "jpeg": 20}``.',
        makes_several_runs=True,
    )
    fuse: bool = option(
        False,
        "Also judge people, by all their fingers or hands in these protocols.",
        commands=["verify"],
        makes_several_runs=True,
    )
    controls: bool | None = option(
        None,
        "Also try the task from what should not matter, such as the background. "
        "Default: on for pad, and off for verify.",
        flags=["--controls/--no-controls"],
        commands=["verify", "pad"],
    )

    # The report
    by: str | Sequence[str] = option(
        (), "Break the rates down by this column, at one shared threshold.", "COLUMN", kind=list[str]
    )
    rank: int | None = option(
        None,
        "Add identification within this rank, FNIR and FPIR.",
        "N",
        kind=int,
        commands=["verify"],
        limits=(1, None),
    )
    quality: str | None = option(
        None, "Add errors against discard by vein_quality, or by your own column.", "COLUMN"
    )
    figures: str | Sequence[str] = option(
        (),
        "Print methods by protocols, with this figure: a name such as eer, fnmr, auc, rank-1, fpir or "
        "apcer, or a point of the curve such as fnmr@fmr=0.1%, tar@far=1% or bpcer@apcer=1%. "
        "cost gives picture-time, pair-time, template-size and parameters.",
        "NAME",
        kind=list[str],
        flags=["--figure"],
    )
    details: bool = option(False, "Print every table and note, as in report.html.")
    images: bool = option(False, "Put the regions and the hardest trials in the report.")
    out: str | PathLike[str] | None = option(
        None,
        "The run folder, which must be new or empty. A command's default is a new one in runs/.",
        "DIR",
        kind=Path,
        flags=["--out", "-o"],
        in_python="Python writes nothing without it.",
    )

    # Where the work is done
    workers: int | None = option(
        None, "How many work at once. Default: one for each core.", "N", kind=int, limits=(1, 1024)
    )
    scheduler: str | Client | None = option(
        None, "A dask scheduler's address, or threads or processes.", "ADDRESS", in_python="Or give a client."
    )
    cache: str | Path | None = option(
        None,
        "The cache of intermediate results. Default: $CANDY_BIO_CACHE, else your user's cache folder.",
        "DIR",
        kind=Path,
    )
    progress: Progress | None = option(
        None,
        "Is told the name of a stage, how many of its items are done, and how many there are.",
        commands=[],
    )

    def is_given(self, name: str) -> bool:
        """Whether an option has been set to anything but its default."""
        value, default = getattr(self, name), DEFAULTS[name]
        if isinstance(value, str | int):
            return str(value) != str(default) and value != ""  # the command line gives --impostors as text
        is_empty = isinstance(value, list | tuple | dict) and not value
        return value is not None and not is_empty


OPTIONS: Mapping[str, Option] = {one.name: one.metadata["option"] for one in fields(Request) if one.metadata}
DEFAULTS: Mapping[str, Any] = {one.name: one.default for one in fields(Request) if one.metadata}


def flags_of(name: str) -> Sequence[str]:
    """How the command line spells an option, the long form first."""
    return OPTIONS[name].flags or ["--" + name.replace("_", "-")]


def listed(value: str | Sequence[str] | None) -> tuple[str, ...]:
    """The values of an option that Python may give as one text or as several."""
    return (value,) if isinstance(value, str) else tuple(value or ())
