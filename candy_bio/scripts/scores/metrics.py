"""`candy-bio metrics`."""

from typing import Annotated

from typer import Argument

from candy_bio.scripts import options, output
from candy_bio.scripts.scores import options as score_options

Scores = Annotated[
    score_options.Paths,
    Argument(
        metavar="DEV [EVAL]",
        help="A score file on which the threshold is set, and perhaps a second on which it is evaluated. Or "
        "one run folder.",
        show_default=False,
    ),
]


@options.with_options(files=score_options.ScoreFiles)
def metrics(
    scores: Scores = None,
    *,
    files: score_options.ScoreFiles,
    pad_threshold: score_options.PadThreshold = None,
    attacks: score_options.Attacks = None,
    pad_scores: score_options.PadScores = None,
    by: options.By = None,
    rank: options.Rank = None,
    quality: options.Quality = None,
    figures: options.Figures = None,
    intervals: score_options.Intervals = False,
    details: options.Details = False,
    format: options.Format = None,
    json: options.Json = False,
    out: score_options.Out = None,
) -> None:
    """Print the error rates of one system's scores.

    The scores may come from any program. Every rate is given with its count and its 95% interval.
    """
    format = output.chosen_format(format, json)
    output.check_run_folder(out)
    output.check_table_options(
        format, figures, details, intervals=intervals, figures_have_other_use=out is not None
    )
    from candy_bio.reports.rendering import dump_json, render
    from candy_bio.reports.study import Study
    from candy_bio.runs.sources import runs_of_one_system

    keep = score_options.needed_columns(by, quality, out)
    systems, reading = files.inputs(scores, keep=keep, pad_threshold=pad_threshold)
    groups = [source for [source] in systems]  # here the files are one system's groups
    runs = runs_of_one_system(groups, reading, attacks or (), pad_scores or ())
    study = Study.of(
        runs, by=by, rank=rank, quality=quality, figures=figures, details=details, intervals=intervals
    )
    if format == "json" and len(study.entries) == 1:
        text = dump_json(study.to_json()["results"][0])
    else:
        text = render(study, format)
    output.save(study, out)
    if files.criterion and not out:
        output.note_unused_criterion(study)
    output.show(text, runs, format)
