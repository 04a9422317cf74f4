"""`candy-bio inspect`. The work is in `candy_bio.inspection`."""

from pathlib import Path
from typing import Annotated, cast

from typer import Argument

from candy_bio.core import assignments
from candy_bio.core.anatomies import Anatomy
from candy_bio.core.errors import InputError
from candy_bio.experiments.request import DATA, METHOD, OTHER_MODEL
from candy_bio.scripts import options
from candy_bio.scripts.console import harmless, prints_to_stderr, progress_bar, say
from candy_bio.scripts.models.deciding import Criterion
from candy_bio.scripts.options import option

Samples = Annotated[
    list[str] | None,
    Argument(
        metavar="SAMPLE [PROBE]",
        help="One sample, or a reference and a probe. Each is an image file, a capture file, or the key or "
        "template id of a sample in the protocol. Default: the protocol's first sample.",
    ),
]
Protocol = Annotated[
    str | None,
    option(
        metavar="NAME",
        help="The protocol in which keys are looked up, and on which steps are trained. Default: the model's "
        "own, or else P5, or candy with --pad.",
        section=DATA,
    ),
]
Seed = Annotated[
    int | None,
    option(
        metavar="N",
        min=0,
        max=options.LARGEST_SEED,
        help="The seed of simulated data and of training. Default: the model's own, or else 0.",
        section=DATA,
    ),
]
Pad = Annotated[
    bool, option("--pad", help="Show what an attack detector sees, and why it decides.", section=METHOD)
]
Pipeline = Annotated[
    str | None,
    option(
        "--pipeline",
        "-p",
        metavar="PIPELINE",
        help="The method to show, as for `verify` or `pad`. With --model, it only supplies the code of your "
        "own steps. Default: the protocol's own.",
        section=METHOD,
    ),
]
ModelRun = Annotated[
    Path | None,
    option(
        metavar="RUN",
        help="Use the model of this run, and show its decision. Nothing is trained.",
        section=OTHER_MODEL,
    ),
]
Picture = Annotated[
    Path, option("--out", "-o", metavar="FILE", help="The picture to write: a .png, .svg or .pdf file.")
]


def inspect(
    samples: Samples = None,
    protocol: Protocol = None,
    data: options.Data = None,
    anatomy: options.Anatomy = None,
    subjects: options.Subjects = None,
    seed: Seed = None,
    pad: Pad = False,
    pipeline: Pipeline = None,
    settings: options.Settings = None,
    model: ModelRun = None,
    criterion: Criterion = None,
    allow_changed_code: options.AllowChangedCode = False,
    cache: options.Cache = None,
    out: Picture = Path("inspect.png"),
) -> None:
    """Draw what each step does to one sample, or to a pair.

    For an attack detector, it also shows why the detector decided as it did.
    """
    from candy_bio.inspection.api import examine
    from candy_bio.inspection.choices import Choices
    from candy_bio.metrics.plots.drawing import check_picture_name, save_figure

    check_picture_name(out)
    if any(out.resolve() == Path(sample).resolve() for sample in samples or ()):
        raise InputError(f"{out} is the image to inspect; choose another name for the picture")
    with prints_to_stderr(), progress_bar() as progress:
        choices = Choices(
            samples=samples or (),
            protocol=protocol,
            pad=pad,
            model=model,
            criterion=criterion,
            allow_changed_code=allow_changed_code,
            data=data,
            anatomy=cast("Anatomy | None", anatomy),
            pipeline=pipeline,
            settings=assignments.settings(settings),
            subjects=subjects,
            seed=seed,
            cache=cache,
            progress=progress,
            say=say,
        )
        inspection = examine(choices)
    for line in inspection.findings:
        print(harmless(line))
    save_figure(inspection.figure, out, dpi=130, overwrite=True)
    say(f"Wrote {out}")
