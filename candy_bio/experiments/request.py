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

# The headings under which --help groups the options.
DATA = "Data"
METHOD = "Method"
OTHER_MODEL = "A model that was trained elsewhere"
THRESHOLDS = "Thresholds"
DESIGN = "Design of the experiment"
REPORT = "Report"
WORK = "Where the work is done"


@dataclass(frozen=True)
class Option:
    """How one field of a `Request` is explained, and how it is written on the command line."""

    help: str
    metavar: str | None = None
    """What stands for the value in `--help`. An option without one is a switch."""
    section: str | None = None
    """The heading under which `--help` lists the option."""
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

    data: Data | None = option(
        None,
        "The dataset's folder. Without it, a protocol folder uses the data that it was made from. A paper's "
        "protocol uses the folder that you have configured, or else simulated hands.",
        "DIR",
        section=DATA,
        kind=Path,
        in_python="It may also be a sampleset.",
    )
    anatomy: Anatomy | None = option(None, f"What the images show: {ANATOMY_CHOICES}.", "NAME", section=DATA)
    subjects: int | None = option(
        None,
        "How many people to simulate, or to take from a built-in dataset. Default: all, which for simulated "
        "data is 120, or 52 for dorsal.",
        "N",
        section=DATA,
        kind=int,
    )
    impostors: int | str = option(
        3,
        "How many other subjects each probe is compared with, in the protocols P1 to P8. Default: 3.",
        "N|all",
        section=DATA,
        commands=["verify"],
    )
    level: str | None = option(
        None,
        "Evaluate only the attacks of this level. Training still uses all the attacks.",
        "A|B",
        section=DATA,
        commands=["pad"],
    )

    pipelines: Sequence[PipelineLike] | Mapping[str, PipelineLike] = option(
        (),
        "The method to run: a built-in name, file.py:object or module:object. If you give several, each is "
        "compared with the first. Default: the protocol's own.",
        "PIPELINE",
        section=METHOD,
        kind=list[str],
        flags=["--pipeline", "-p"],
    )
    settings: Mapping[str, object] | None = option(
        None,
        "Change a parameter of one of the pipeline's steps, as in veins__sigma=3.",
        "STEP__NAME=VALUE",
        section=METHOD,
        kind=list[str],
        parse=assignments.settings,
        flags=["--set"],
        in_python='Write ``{"veins__sigma": 3}``.',
    )
    sweep: Mapping[str, Sequence[object]] | None = option(
        None,
        "Try each of these values of a parameter, and use the best. The choice never sees the eval group.",
        "STEP__NAME=A,B",
        section=METHOD,
        kind=list[str],
        parse=assignments.alternatives,
        in_python='Write ``{"veins__sigma": [2, 3]}``.',
    )
    variants: Mapping[str, Mapping[str, object]] | None = option(
        None,
        "Also run the pipeline with other settings or with a step off, and compare the two. This is an "
        "ablation.",
        "[NAME:]STEP__NAME=VALUE,STEP=off",
        section=METHOD,
        kind=list[str],
        parse=assignments.variants,
        flags=["--variant"],
        in_python='Write ``{"wide": {"veins__sigma": 5}, "plain": {"contrast": "off"}}``.',
        makes_several_runs=True,
    )
    detector: PipelineLike | None = option(
        None,
        'The attack detector in front of the matcher. "default" is the protocol\'s own.',
        "PIPELINE",
        section=METHOD,
        commands=["vulnerability"],
    )

    model: str | PathLike[str] | Run | Model | None = option(
        None,
        "Evaluate the model of an earlier run, and train nothing. Rates are given at the model's own "
        "threshold, and at one that is set on the new data. If the model has steps of your own, name their "
        "pipeline too.",
        "RUN",
        section=OTHER_MODEL,
        kind=Path,
    )
    allow_changed_code: bool = option(
        False, "Use the model even if your code has changed since its run.", section=OTHER_MODEL
    )
    train_on: ProtocolLike | None = option(
        None,
        "Train the model and set its threshold on this other protocol, and then evaluate it.",
        "PROTOCOL",
        section=OTHER_MODEL,
    )
    train_data: Data | None = option(
        None, "The data of the protocol that the model is trained on.", "DIR", section=OTHER_MODEL, kind=Path
    )

    criterion: str | Sequence[str] = option(
        (),
        "How the threshold is set: eer (equal error rates), min-hter (the lowest mean error rate), or "
        "threshold=0.5. It may also be a limit on one rate: fmr=0.1% or fnmr=1% for a matcher, and apcer=1% "
        "(worst species), apcer-pooled=1% or bpcer=1% for a detector. Add :bob to a limit on FMR or APCER "
        "for exactly the rule of Idiap's Bob. Default: the protocol's or the run's own, or else eer.",
        "TEXT",
        section=THRESHOLDS,
        kind=list[str],
        flags=["--criterion", "-c"],
    )
    detector_criterion: str | None = option(
        None,
        "How the detector's threshold is set, as in bpcer=1%. Default: the criterion of its protocol.",
        "TEXT",
        section=THRESHOLDS,
        commands=["vulnerability"],
    )
    in_sample: bool = option(
        False,
        "Set the threshold of a detector, or of a hand's fused fingers, on the scores of its own training "
        "samples, as the Candy paper does. Default: on scores of people who were held out of training.",
        section=THRESHOLDS,
    )

    as_published: bool = option(
        False,
        "Run a paper's protocol wholly the paper's way, with its pipelines, segmentation, thresholds and "
        "tables.",
        section=DESIGN,
    )
    seed: int = option(
        0,
        "The seed of simulated data and of every random choice.",
        "N",
        section=DESIGN,
        kind=int,
        limits=(0, 2**32 - 1),
    )
    repeats: int = option(
        1,
        "Repeat the experiment with this many seeds, counting up from the first.",
        "N",
        section=DESIGN,
        kind=int,
        limits=(1, 100),
        makes_several_runs=True,
    )
    folds: int | None = option(
        None,
        "Cross-validate with this many folds of people. Each fold is evaluated once, with the training and "
        "the threshold from the other folds.",
        "K",
        section=DESIGN,
        kind=int,
        limits=(2, None),
        makes_several_runs=True,
    )
    degrade: Mapping[str, float | Sequence[float]] | None = option(
        None,
        "Also evaluate degraded probes, at the threshold for clean ones. The kinds are blur and shift (in "
        "pixels), noise and occlude (in percent), turn (in degrees), dim and shrink (by a factor), and jpeg "
        "(a quality).",
        "KIND=A,B",
        section=DESIGN,
        kind=list[str],
        parse=assignments.levels,
        in_python='Write ``{"blur": [1, 2], "jpeg": 20}``.',
        makes_several_runs=True,
    )
    fuse: bool = option(
        False,
        "Also evaluate whole people, by adding the scores of all their fingers or hands in these protocols.",
        section=DESIGN,
        commands=["verify"],
        makes_several_runs=True,
    )
    controls: bool | None = option(
        None,
        "Check whether the task can be done from what should not matter, such as the background. "
        "Default: on for pad, and off for verify.",
        section=DESIGN,
        flags=["--controls/--no-controls"],
        commands=["verify", "pad"],
    )

    by: str | Sequence[str] = option(
        (),
        "Also give the rates for each value of this column, such as gender, at one shared threshold.",
        "COLUMN",
        section=REPORT,
        kind=list[str],
    )
    rank: int | None = option(
        None,
        "Also give the rates of identification: how often the right subject is among the best N of all who "
        "are enrolled.",
        "N",
        section=REPORT,
        kind=int,
        commands=["verify"],
        limits=(1, None),
    )
    quality: str | None = option(
        None,
        "Also show how the errors fall when the samples that are worst in this column are discarded. The "
        "column vein_quality is built in.",
        "COLUMN",
        section=REPORT,
    )
    figures: str | Sequence[str] = option(
        (),
        "Print a paper's table of methods by protocols, with a column for this figure. Give a name (eer, "
        "fnmr, auc, rank-1, apcer ...), a point of the curve (fnmr@fmr=0.1%, tar@far=1%, bpcer@apcer=1%), "
        "or cost, which stands for picture-time, pair-time, template-size and parameters.",
        "NAME",
        section=REPORT,
        kind=list[str],
        flags=["--figure"],
    )
    details: bool = option(False, "Print every table and note that report.html has.", section=REPORT)
    images: bool = option(
        False, "Put pictures of the regions and of the hardest trials in report.html.", section=REPORT
    )
    out: str | PathLike[str] | None = option(
        None,
        "The run folder to write, which must be new or empty. A command's default is a new folder in runs/.",
        "DIR",
        section=REPORT,
        kind=Path,
        flags=["--out", "-o"],
        in_python="Python writes nothing without it.",
    )

    workers: int | None = option(
        None,
        "How many threads or processes work at once on this machine. Default: one for each core.",
        "N",
        section=WORK,
        kind=int,
        limits=(1, 1024),
    )
    scheduler: str | Client | None = option(
        None,
        "The address of a dask cluster to run on, or the word threads or processes.",
        "ADDRESS",
        section=WORK,
        in_python="It may also be a dask client.",
    )
    cache: str | Path | None = option(
        None,
        "The folder of cached intermediate results. Default: $CANDY_BIO_CACHE, or else your user's cache "
        "folder.",
        "DIR",
        section=WORK,
        kind=Path,
    )
    progress: Progress | None = option(
        None,
        "A function that is called with the name of a stage, how many of its items are done, and how many "
        "there are.",
        commands=[],
    )

    def is_given(self, name: str) -> bool:
        """Whether an option has been set to anything but its default."""
        value, default = getattr(self, name), DEFAULTS[name]
        if isinstance(value, str | int | float):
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
