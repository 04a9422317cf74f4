"""`candy-bio fuse`. The work is in `candy_bio.runs.fusing`."""

from typing import Annotated

from candy_bio.core.errors import InputError
from candy_bio.scripts import options, output
from candy_bio.scripts.options import option
from candy_bio.scripts.scores import options as score_options

_FUSION = "Fusion"
Method = Annotated[
    str | None,
    option(
        metavar="sum|logistic|svm",
        help="How the scores are combined. Default: logistic for systems, and sum for fingers or hands.",
        section=_FUSION,
    ),
]
Seed = Annotated[
    int | None,
    option(
        metavar="N",
        min=0,
        max=options.LARGEST_SEED,
        help="The seed that splits the people into dev and eval, if there are no eval scores. Default: 0.",
        section=_FUSION,
    ),
]


@options.with_options(files=score_options.ScoreFiles)
def fuse(
    systems: score_options.Systems = None,
    evals: score_options.Evals = None,
    label: score_options.SystemNames = None,
    method: Method = None,
    seed: Seed = None,
    *,
    files: score_options.ScoreFiles,
    figures: options.Figures = None,
    details: options.Details = False,
    format: options.Format = None,
    json: options.Json = False,
    out: score_options.Out = None,
) -> None:
    """Combine the scores of several systems, fingers or hands.

    Give several systems' scores of the same trials, or runs on several fingers or hands of the same people.
    The fusion is trained on dev, and is compared on eval with the system that was best on dev.
    """
    format = output.chosen_format(format, json)
    output.check_run_folder(out)
    output.check_table_options(format, figures, details, figures_have_other_use=out is not None)
    from candy_bio.reports.rendering import render
    from candy_bio.reports.study import Study
    from candy_bio.runs.fusing import fuse_runs
    from candy_bio.runs.sources import runs_of_systems

    sources, reading = files.inputs(systems, evals, keep=None)
    runs = runs_of_systems(sources, reading, labels=label or ())
    if seed is not None and all(len(run.score_tables[run.main_unit]) > 1 for run in runs):
        raise InputError(
            "--seed splits the people of a single group, and these scores have two; leave it out"
        )
    runs = fuse_runs(runs, method, seed or 0)
    study = Study.of(runs, figures=figures, details=details)
    text = render(study, format)
    output.save(study, out)
    output.show(text, runs, format)
